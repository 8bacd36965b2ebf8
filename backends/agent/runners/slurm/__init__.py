"""Jobs that Slurm runs, as seen from a login node and from within their allocation."""
