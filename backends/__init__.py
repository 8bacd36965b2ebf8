"""Everything behind the screen."""
