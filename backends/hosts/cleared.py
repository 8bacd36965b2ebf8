"""Remembers which files of a folder hold no credentials, so that each version of one is read only once."""

import contextlib
import hashlib
import os
import stat
import time
from collections.abc import Iterable
from pathlib import Path

from pitboard.backends import paths
from pitboard.backends.agent.shared import credentials as rules
from pitboard.backends.agent.shared.file_io import SETTLED
from pitboard.backends.agent.shared.masking import OTHER_NAME
from pitboard.backends.hosts import credentials

FEWEST_FILES = 200  # that are worth remembering
MOST_FOLDERS = 20
WORTH_FORKING = 2000  # files


def _rules() -> str:
    """Changes with what counts as a credential."""
    return hashlib.sha1(Path(rules.__file__).read_bytes() + repr(OTHER_NAME).encode()).hexdigest()


class ClearedFiles:
    def __init__(self, source: Path) -> None:
        # Not in the cache folder, which a push of the home folder would send.
        self._file = paths.state_dir() / "cleared" / hashlib.sha1(bytes(source)).hexdigest()
        self._skip, self._settled = len(str(source)), time.time() - SETTLED
        self._before: set[str] = set()
        self._now: list[str] = []
        self._found_clear: set[str] = set()
        self._has_news = False
        with contextlib.suppress(OSError):
            made_by, *versions = os.fsdecode(self._file.read_bytes()).split("\0")
            self._before = set(versions) if made_by == _rules() else set()

    def read_ahead(self, entries: Iterable[tuple[str, os.stat_result]]) -> None:
        """Reads a large, new folder on several cores. It forks, so the process must have no other thread."""
        files = [] if self._before else [each for each in entries if stat.S_ISREG(each[1].st_mode)]
        if len(files) >= WORTH_FORKING:
            self._found_clear = credentials.find_clear(files)

    def is_credential(self, path: str, status: os.stat_result) -> bool:
        if not stat.S_ISREG(status.st_mode):
            return credentials.is_credential(path, status)
        version = (
            f"{status.st_ino} {status.st_size} {status.st_mtime_ns} {status.st_ctime_ns} {path[self._skip :]}"
        )
        if version in self._before:
            self._now.append(version)
        elif path not in self._found_clear and credentials.is_credential(path, status):
            return True
        elif status.st_ctime < self._settled:
            self._now.append(version)
            self._has_news = True
        return False

    def save(self) -> None:
        """And lets go of the lists. Failing costs only time."""
        if self._has_news and len(self._now) >= FEWEST_FILES:
            with contextlib.suppress(OSError):
                paths.replace_file(self._file, os.fsencode("\0".join([_rules(), *self._now])))
                for old in sorted(self._file.parent.iterdir(), key=os.path.getmtime)[:-MOST_FOLDERS]:
                    old.unlink()
        self._before, self._found_clear, self._now = set(), set(), []
