"""Where the small files of a push wait until they are on the disk.

A new folder is filled under another name, since one rename costs far less than one for each file.
"""

import contextlib
import itertools
import os
import shutil
from typing import Callable, Dict, List, NamedTuple, Tuple

from ..shared import file_io

DRAFT = "{}/.pitboard-{}.part"


class Arrived(NamedTuple):
    """A file that is whole, but not yet in its place."""

    name: str
    path: str
    draft: str
    stamp: Tuple[int, int]  # as this file system keeps it


class NewFolder(NamedTuple):
    path: str
    draft: str
    files: List[Arrived]


def is_draft(name: str) -> bool:
    return name.startswith(".pitboard-") and name.endswith(".part")


def remove(draft: str) -> None:
    with contextlib.suppress(FileNotFoundError):
        os.unlink(draft)


def _place_folder(folder: NewFolder) -> bool:
    """False if it has been made meanwhile, as by the batch before."""
    if not os.path.lexists(folder.path):
        with contextlib.suppress(OSError):
            os.rename(folder.draft, folder.path)
            return True
    return False


class Drafts:
    """Those of one request. `exists` is asked about folders."""

    def __init__(self, exists: Callable[[str], bool]) -> None:
        self._exists = exists
        self._numbers = itertools.count(int.from_bytes(os.urandom(7), "big"))
        self._loose: List[Arrived] = []
        self._folders: List[NewFolder] = []
        self._drafted: Dict[str, Tuple[str, List[Arrived]]] = {}

    def of_file(self, path: str) -> Tuple[str, List[Arrived]]:
        """Where to write it, and the list that it joins once it is whole."""
        parent, _, name = path.rpartition("/")
        if self._exists(parent):
            return DRAFT.format(parent, next(self._numbers)), self._loose
        if parent not in self._drafted:
            draft, files = self.of_file(parent)
            if files is self._loose:  # It is the uppermost of the new folders.
                files = []
                self._folders.append(NewFolder(parent, draft, files))
            os.mkdir(draft)
            self._drafted[parent] = draft, files
        draft, files = self._drafted[parent]
        return draft + "/" + name, files

    def flush(self) -> None:
        """Together, so that one flush serves them all."""
        within = (file for folder in self._folders for file in folder.files)
        file_io.flush(file.draft for file in itertools.chain(self._loose, within))

    def place_folders(self) -> Tuple[List[Arrived], List[Arrived]]:
        """The files that are thereby in their places, and those that are left to place one by one."""
        placed: List[Arrived] = []
        left = list(self._loose)
        for folder in self._folders:
            (placed if _place_folder(folder) else left).extend(folder.files)
        return placed, left

    def drop_files(self) -> None:
        for file in self._loose:
            remove(file.draft)

    def drop_folders(self) -> None:
        for folder in self._folders:
            shutil.rmtree(folder.draft, ignore_errors=True)
