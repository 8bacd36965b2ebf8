"""What a test needs from the machine. A missing part skips it with the reason; in CI a skip fails."""

import os
import shutil
from pathlib import Path

import pytest


def program(name, package):
    found = shutil.which(name) or shutil.which(name, path="/usr/sbin:/usr/local/sbin")
    if not found:
        pytest.skip(f"{name} is missing: install {package}")
    return found


def corpus(*parts):
    folder = os.environ.get("PITBOARD_CORPUS")
    if not folder or not Path(folder).is_dir():
        pytest.skip("PITBOARD_CORPUS does not name the folder of recorded logs and prices")
    return Path(folder, *parts)
