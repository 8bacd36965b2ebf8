"""The figures of a job's life under Slurm, which a plan also states."""

EVERY = 10.0  # seconds between two questions about the queue
WARNING = 120.0  # seconds before its time limit, or a quarter of that limit
MOST_RUNS = 100  # for which a chain goes on by itself
