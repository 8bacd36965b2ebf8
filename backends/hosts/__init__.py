"""Reaching the agent on this machine and over SSH."""
