"""Keeps copies of a running job's last sound saves, which its script may delete or overwrite after a NaN."""

import contextlib
import itertools
import os
import time
from typing import Container, Dict, List, Optional

from ..core import inference
from ..core.job_files import RECORD
from ..core.store import JobFolder
from . import backup, copies, matching, save_files
from .choice import CheckpointChooser
from .copies import Copy
from .log_position import PROVEN
from .matching import Checkpoint
from .notes import PROOF
from .resume_check import WENT_ON, start_of
from .survey import Survey

ROOM = 4  # times a checkpoint's size, below which none is copied; below half of that, copies are given up
REST = 10  # times as long as it took to look and to copy
UNNOTICED = 0.1  # seconds of that, which call for no rest


def held(folder: JobFolder) -> List[Copy]:
    """Those of its chain, the oldest first."""
    spare = [copy for job in matching.chain_of(folder) for copy in copies.of(job) if copy.facts.get("spare")]
    return sorted(spare, key=lambda each: each.facts["written"])


def release(folder: JobFolder, but: Container[Optional[str]] = ()) -> None:
    """Once a restart has shown that it went on, also what was kept of the jobs that failed before it."""
    chain, needless = matching.chain_of(folder), held(folder)
    if folder.read(PROOF).get("verdict") == WENT_ON:
        failed = itertools.takewhile(
            lambda pair: pair[0].read(RECORD).get("restarted_for"), zip(chain, chain[1:])
        )
        needless += [copy for _, job in failed for copy in copies.of(job) if copy not in needless]
    else:  # It may have ignored its checkpoint, and overwritten it.
        given = {path for job in chain for path in start_of(job).get("copies", ())}
        needless = [each for each in needless if each.path not in given]
    for copy in needless:
        if not (copy.path in but or copy.facts.get("pinned")):
            with copies.locked(copy.folder):
                copy.forget()


def put_back(folder: JobFolder, survey: Survey, path: str) -> str:
    """Returns where the save is now. Given a copy, many scripts would save beside it, in our own folder."""
    copy = copies.at(survey.chain, path)
    if not copy or copies.room_for(folder, path) < ROOM * copies.size_of(path):
        return path
    original = copy.facts["original"]
    with contextlib.suppress(OSError), copies.locked(folder):
        if os.path.lexists(original):
            there = survey.checkpoint(original)
            is_alike = {name for name, _, _ in save_files.signature(original)} <= {
                e[0] for e in copy.signature
            }
            if not (is_alike and there.generation >= 0 and backup.keep(folder, survey, there)):
                return path
        copy.put_back()
    return original if copy.is_twin() else path


class RollbackCopies:
    """Of the newest save, and of the newest at which, and after which, the loss was still a number."""

    def __init__(self, folder: JobFolder) -> None:
        self._folder, self._record = folder, folder.read(RECORD)
        self._pattern: Optional[str] = None
        self._seen: object = None
        self._began = self._inferred_at = time.monotonic()
        self._not_before = 0.0

    def _has_news(self) -> bool:
        now = time.monotonic()
        # Searching its files is slow, and a later save may show more of the pattern.
        if now - self._inferred_at >= (self._inferred_at - self._began) / (2 if self._pattern else 10):
            self._pattern, self._inferred_at = inference.pattern_of(self._folder, None), now
        paths = matching.of_job(
            {"id": self._folder.id, "cwd": self._record["cwd"], "checkpoints": self._pattern}
        )
        seen, self._seen = self._seen, (len(paths), max(map(matching.written_at, paths), default=0))
        return bool(paths) and seen != self._seen

    def look(self, is_urgent: bool = False) -> None:
        began = time.monotonic()
        if is_urgent or began >= self._not_before:
            with contextlib.suppress(OSError):
                if self._has_news() or (is_urgent and self._pattern):
                    self._keep(Survey(self._folder, self._pattern or ""))
            self._not_before = time.monotonic() + REST * (time.monotonic() - began - UNNOTICED)

    def _newest(self, survey: Survey, chooser: CheckpointChooser) -> Optional[Checkpoint]:
        """Until it has saved, the one that it was given."""
        own = (each for each in survey.whole if not (each.generation or chooser.after_nan(each)))
        given = (each for each in survey.whole if each.path == self._record["checkpoint"])
        return next(itertools.chain(own, given), None)

    def _in_use(self, newest: Checkpoint) -> List[Optional[str]]:
        """What it was given, until it has saved."""
        given = [self._record["checkpoint"], *start_of(self._folder).get("copies", ())]
        return given if newest.generation else []

    def _keep(self, survey: Survey) -> None:
        chooser, folder = CheckpointChooser(survey, [], by_hand=False), self._folder
        save, ids = self._newest(survey, chooser), [each.id for each in survey.chain]
        if not save:
            return
        room = copies.room_for(folder, save.path) / (copies.size_of(save.path) or 1)
        if room >= ROOM and not any(
            e.path == save.path or (e.facts["original"] == save.path and e.is_twin()) for e in held(folder)
        ):
            with copies.locked(folder):
                copies.make(
                    folder, save, ids[save.generation], copies.at(survey.chain, save.path), spare=True
                )
        wanted: Dict[int, str] = {}  # the newest of each assurance, or of a better one
        for copy in (each for each in held(folder) if each.facts["writer"] in ids):
            writer = ids.index(copy.facts["writer"] or "")
            saved = Checkpoint(copy.path, copy.facts["written"], writer, copy.facts["original"])
            wanted.update(dict.fromkeys(range(chooser.assurance(saved) + 1), copy.path))
        # Until a save is proven, the first is the best hope.
        kept = [*wanted.values(), *(each.path for each in held(folder)[: PROVEN not in wanted])]
        release(folder, [*kept * (room >= ROOM / 2), *self._in_use(save)])
