"""What runs on a host: Python 3.6, the standard library and relative imports only."""
