"""Keeps copies of a running job's last sound saves, which its script may delete or overwrite after a NaN."""

import contextlib
import time
from typing import List, Optional

from ..core import inference
from ..core.job_files import RECORD
from ..core.store import JobFolder
from . import copies, matching
from .choice import CheckpointChooser
from .copies import Copy
from .log_position import progress_of
from .matching import Checkpoint
from .notes import KEPT
from .survey import Survey

ROOM = 4  # times a checkpoint's size, below which none is copied; below half of that, copies are given up
REST = 10  # times as long as it took to look and to copy
UNNOTICED = 0.1  # seconds of that, which call for no rest


def held(folder: JobFolder) -> List[Copy]:
    """Those that nothing else relies on, the oldest first."""
    relied_on = {path for start in folder.read(KEPT).get("starts", {}).values() for path in start["copies"]}
    own = [each for each in copies.of(folder) if each.facts.get("spare") and each.path not in relied_on]
    return sorted(own, key=lambda each: each.facts["written"])


def release(folder: JobFolder, but: Optional[str] = None) -> None:
    with copies.locked(folder):
        for copy in held(folder):
            if copy.path != but:
                copy.forget()


class RollbackCopies:
    """There are two: the newest save, and the newest after which the loss was still a number."""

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

    def _is_proven(self, copy: Copy) -> bool:
        """Whether the loss was a number after it."""
        log, save = (
            progress_of(self._folder),
            Checkpoint(copy.path, copy.facts["written"], 0, copy.facts["original"]),
        )
        later = log.around(save).after if copy.facts["writer"] == self._folder.id else log.last()
        return any(each.loss is not None and not each.diverged for each in later)

    def _newest_sound(self, survey: Survey) -> Optional[Checkpoint]:
        """Until it has saved, the one that it was given."""
        chooser = CheckpointChooser(survey, [], by_hand=False)
        own = (each for each in survey.whole if not (each.generation or chooser.after_nan(each)))
        given = (each for each in survey.whole if each.path == self._record["checkpoint"])
        return next(own, None) or (None if held(self._folder) else next(given, None))

    def _keep(self, survey: Survey) -> None:
        save, folder = self._newest_sound(survey), self._folder
        if not save:
            return
        with copies.locked(folder):
            ours, room = held(folder), copies.room_for(folder, save.path) / (copies.size_of(save.path) or 1)
            wanted = [*filter(self._is_proven, ours)][-1:] or ours[:1]
            newest = [
                e for e in ours if e.path == save.path or (e.facts["original"] == save.path and e.is_twin())
            ]
            if not newest and room >= ROOM:
                writer, source = survey.writer(save), copies.at(survey.chain, save.path)
                newest = [
                    *filter(
                        None, [copies.make(folder, save, writer.id if writer else None, source, spare=True)]
                    )
                ]
            for copy in ours:
                if room < ROOM / 2 or copy not in [*wanted, *(newest or ours[-1:])]:
                    copy.forget()
