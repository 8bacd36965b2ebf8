"""Building blocks that know nothing of hosts or jobs."""
