"""On PYTHONPATH during tests, so that child processes are held to loopback too."""

import os
import runpy

runpy.run_path(os.path.join(os.path.dirname(__file__), "..", "loopback.py"))["install"]()
