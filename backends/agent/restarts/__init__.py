"""Continues a job that crashed, hung or diverged, for `launch --restarts`."""
