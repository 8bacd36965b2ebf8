"""Keeping, showing and understanding logs."""
