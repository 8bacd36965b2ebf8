"""Walks places for the files that are new in them, and says what it could not look at."""

import contextlib
import heapq
import os
import re
import stat
import time
from typing import Callable, Dict, FrozenSet, Iterator, List, NamedTuple, Optional, Sequence, Tuple

from ..core import machine
from ..shared.safe_paths import is_within
from . import folders, pushed
from .drafts import is_draft
from .folders import ALL, CACHE, DATA, LIKELY, MODELS, Folders
from .places import Place, place_of

LONGEST_SEARCH = 30.0
MOST_FOUND, MOST_LINKS = 200000, 100
# Once so many old files have been looked at, a folder that has gained no entry is judged by a sample.
OLD_FILES, SAMPLE = 100000, 200
SKEW = 300.0  # seconds by which a file server's clock may differ from this host's
_SERVED = re.compile(r"nfs|cifs|smb|lustre|gpfs|ceph|beegfs|wekafs|afs|9p|fuse\.")


class Found(NamedTuple):
    path: str  # as the job knows it
    real: str
    status: os.stat_result
    mode: int


def served_devices() -> FrozenSet[int]:
    """Those of the file systems that are on another machine."""
    lines = re.findall(r"^\S+ \S+ (\d+):(\d+) .* - (\S+)", machine.read_text("/proc/self/mountinfo"), re.M)
    return frozenset(
        os.makedev(int(major), int(minor)) for major, minor, kind in lines if _SERVED.match(kind)
    )


class Search:
    """`wanted` is asked about each file that has changed since `kinds.since`, unless a push wrote it."""

    def __init__(
        self, kinds: Folders, wanted: Callable[[Found], bool], guesses: float, local_only: bool = False
    ) -> None:
        self.found: Dict[str, Found] = {}  # by real path
        self.gaps: List[str] = []  # why there may be more
        self.remarks: List[str] = []
        self._kinds, self._wanted, self._local_only = kinds, wanted, local_only
        self._guesses = guesses  # how many more entries to look at where nothing says that a job wrote
        self._served = served_devices()
        self._pending: List[Tuple[int, bool, bool, int, str, str]] = []
        self._searched: Dict[str, int] = {}
        self._given: Dict[str, int] = {}
        self._own: List[Place] = []  # the main place, and the folders that links in it lead to
        self._old_files = 0
        self._deadline = time.monotonic() + LONGEST_SEARCH

    def run(self, places: Sequence[Place]) -> None:
        """The first place is the main one: what lies in it is known by its path there."""
        self._own = list(places[:1])
        for place in places:
            if place.mode != MODELS:
                self._given[place.real] = min(place.mode, self._given.get(place.real, CACHE))
        for place in places:
            self._enter(place, 0)
        while self._pending:
            mode, _, unchanged, depth, real, path = entry = heapq.heappop(self._pending)
            if self._searched.get(real, CACHE + 1) <= mode:
                continue
            self._searched[real] = mode
            try:
                if not self._list(path, real, mode, unchanged, depth):
                    self._give_up([entry, *sorted(self._pending)])
                    return
            except (FileNotFoundError, NotADirectoryError):
                continue
            except OSError as error:
                self._unreadable(path, real, mode, error)

    def _give_up(self, left: Sequence[Tuple[int, bool, bool, int, str, str]]) -> None:
        needed = [path for mode, _, old, _, _, path in left if mode == ALL or (mode == DATA and not old)]
        if needed:
            self.gaps.append("the search gave up at {}, as there are too many files".format(needed[0]))
        else:
            self.remarks.append("the search for models outside its own folders gave up at " + left[0][-1])

    def _unreadable(self, path: str, real: str, mode: int, error: OSError) -> None:
        try:
            status = os.stat(real)
        except OSError:
            may_hold = mode <= DATA
        else:  # An unchanged one may still have a changed one in it.
            named = real in self._given or folders.is_named_as_output(os.path.basename(real))
            deeper = mode == ALL and (named or os.access(real, os.X_OK))
            may_hold = deeper or (mode <= DATA and self._is_changed(status))
        if may_hold:
            self.gaps.append("{} cannot be read ({})".format(path, error.strerror))

    def _is_changed(self, status: os.stat_result) -> bool:
        """By the change time, which `cp -p`, `tar` and `touch` cannot set back."""
        since = self._kinds.since - SKEW * (status.st_dev in self._served)
        return status.st_ctime >= (int(since) if status.st_ctime_ns % 10**9 == 0 else since)

    def _enter(self, place: Place, depth: int) -> None:
        path, real = place.path, place.real
        own = next((each for each in self._own if is_within(real, each.real)), None)
        if own:
            path = os.path.normpath(os.path.join(own.path, os.path.relpath(real, own.real)))
        elif is_within(path, self._own[0].path) and len(self._own) < MOST_LINKS and os.path.isdir(real):
            self._own.append(place)
        try:
            status = os.stat(real)
        except (FileNotFoundError, NotADirectoryError):
            return
        except OSError as error:
            self._unreadable(path, real, place.mode, error)
            return
        if stat.S_ISDIR(status.st_mode):
            self._queue(path, real, place.mode, status, depth)
        elif self._is_changed(status) and (place.mode <= LIKELY or folders.is_model(real)):
            self._take(Found(path, real, status, place.mode))

    def _queue(self, path: str, real: str, mode: int, status: os.stat_result, depth: int) -> None:
        """Changed folders come first, so that a huge data set can only cost the end of the search."""
        if not (self._local_only and status.st_dev in self._served):
            outside = not is_within(path, self._own[0].path)
            heapq.heappush(self._pending, (mode, outside, not self._is_changed(status), depth, real, path))

    def _take(self, file: Found) -> None:
        if file.real in self.found or not stat.S_ISREG(file.status.st_mode):
            return
        if self._local_only and file.status.st_dev in self._served:
            return
        if self._wanted(file) and not pushed.is_unchanged(file.path, file.real):
            self.found[file.real] = file

    def _entries(self, real: str) -> Iterator["os.DirEntry[str]"]:
        """In a folder such as /tmp, those of other users are left out. Root's may be from a container."""
        open_to_all = os.stat(real).st_mode & stat.S_ISVTX
        with os.scandir(real) as entries:
            for entry in entries:
                with contextlib.suppress(FileNotFoundError):
                    owner = entry.stat(follow_symlinks=False).st_uid if open_to_all else None
                    if owner in (None, os.getuid()) or (owner == 0 and not self._is_systems(entry.path)):
                        yield entry

    def _is_systems(self, path: str) -> bool:
        return self._kinds.is_shared(os.path.dirname(path)) and not os.access(path, os.R_OK)

    def _list(self, path: str, real: str, mode: int, unchanged: bool, depth: int) -> bool:
        """False if the search has to end."""
        new: List[Found] = []
        old, finished = 0, True
        for entry in self._entries(real):
            self._guesses -= mode >= LIKELY
            out_of_time = time.monotonic() > self._deadline or (mode >= LIKELY and self._guesses < 0)
            if out_of_time or len(self.found) + len(new) > MOST_FOUND:
                finished = False
                break
            inner = os.path.join(path, entry.name)
            sampled = unchanged and not new and old >= SAMPLE and self._old_files >= OLD_FILES
            if sampled and old == SAMPLE and os.stat(real).st_nlink == 2:  # It has no folders in it.
                break
            try:
                if entry.is_dir(follow_symlinks=False):
                    self._descend(inner, entry, mode, depth + 1)
                elif self._is_a_setting(real, entry.name) or (sampled and not folders.is_model(entry.name)):
                    old += sampled
                elif entry.is_symlink():
                    self._follow(inner, entry, mode, depth + 1)
                elif self._is_changed(entry.stat()):
                    new.append(Found(inner, entry.path, entry.stat(), mode))
                else:
                    old, self._old_files = old + 1, self._old_files + 1
            except FileNotFoundError:
                continue
        is_model = folders.is_model if "/." in real else folders.may_be_model  # Programs keep such files too.
        beside_model = mode >= MODELS and any(is_model(file.real) and self._wanted(file) for file in new)
        others_too = (mode == LIKELY or beside_model) and real != self._kinds.home
        for file in new:
            if mode <= DATA or is_model(file.real) or (others_too and not file.real.endswith(".py")):
                self._take(file)
        return finished

    def _is_a_setting(self, folder: str, name: str) -> bool:
        """Or a file that a push has begun."""
        at_home = folder == self._kinds.home and name[0] == "." and not folders.is_model(name)
        return at_home or is_draft(name)

    def _descend(self, path: str, entry: "os.DirEntry[str]", around: int, depth: int) -> None:
        if entry.name == ".pitboard":
            name = os.path.basename(pushed.REPLACED)
            self._enter(Place(os.path.join(path, name), os.path.join(entry.path, name), around, False), depth)
            return
        if is_draft(entry.name):
            return
        mode: Optional[int] = self._given.get(entry.path)
        if mode is None:
            mode = self._kinds.mode_of(entry.path, around)
        if mode is not None:
            self._queue(path, entry.path, mode, entry.stat(), depth)

    def _follow(self, path: str, entry: "os.DirEntry[str]", around: int, depth: int) -> None:
        is_output = folders.is_named_as_output(entry.name)
        if around >= MODELS and not is_output:
            return
        try:
            status = entry.stat()
        except OSError as error:
            if is_output and around == ALL:
                told = self.remarks if isinstance(error, FileNotFoundError) else self.gaps
                told.append("the link {} cannot be followed ({})".format(path, error.strerror))
            return
        if stat.S_ISDIR(status.st_mode) or self._is_changed(status):
            place = place_of(entry.name, path, self._kinds)
            if place and self._kinds.mode_of(entry.path, around) is not None:
                mode = self._given.get(place.real, max(place.mode, LIKELY if around > DATA else ALL))
                self._enter(place._replace(mode=mode if place.is_output else max(mode, around)), depth)
