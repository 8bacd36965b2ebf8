"""Keeps our own stop from destroying a checkpoint that is being overwritten in place."""

import contextlib
import os
import time
from typing import List, Optional, Set

from ..core import handover, job_state, processes
from ..core.job_files import EXIT, STOP
from ..core.store import JobFolder
from ..shared.refusal import Refusal
from . import copies, integrity, naming, save_files
from .matching import Checkpoint
from .notes import KEPT, KeptNotes, Signature, as_signature
from .survey import Survey, modified

LONGEST_WAIT = 60.0  # for a write that is still under way
PLAN_WAIT = 20.0  # the same, where a user waits for a plan
AMPLE = 3  # times a checkpoint's size: its copy, the next save, and that save's temporary file
QUIET = 1.0  # A broken file that stays unchanged this long is not being written.


def _open_for_writing(folder: JobFolder) -> Set[str]:
    return {path for process in job_state.members(folder) for path in processes.table().writing(process.pid)}


def _is_open(path: str, writing: Set[str]) -> bool:
    files = [file for part in save_files.of(path) for file in integrity.files_in(part)]
    return any(os.path.realpath(file) in writing for file in files)


def settle(folder: JobFolder, pattern: str, longest: float = LONGEST_WAIT) -> Survey:
    """A survey taken at a moment when the job was not in the middle of writing its newest checkpoint."""
    began = changed = time.monotonic()
    before = None
    while True:
        survey = Survey(folder, pattern)
        # Our copy may be newer than a file that has just been opened to be written again.
        originals = (each for each in survey.candidates if not each.original)
        newest = next((each for each in originals if not integrity.is_temporary(each.path)), None)
        now = time.monotonic()
        if newest is None or now - began > longest or not job_state.view(folder)["alive"]:
            return survey
        current = newest.path, save_files.signature(newest.path)
        if current != before:
            before, changed = current, now
        usable = not survey.fault(newest)
        if usable and save_files.fault(newest.path) is None and not naming.around_rank(newest.path):
            return survey
        # A job that saves all the time is never quiet, and must be caught between two saves.
        between_saves = usable and now - began > 3 * QUIET
        if (between_saves or now - changed > QUIET) and not _is_open(newest.path, _open_for_writing(folder)):
            return survey
        time.sleep(0.01)


def keep(folder: JobFolder, survey: Survey, save: Checkpoint) -> Optional[copies.Copy]:
    """The copy that there is of it, or a new one. None if it changed while it was copied."""
    writer = survey.writer(save)
    return copies.find(survey.chain, save.path) or copies.make(
        folder, save, writer.id if writer else None, copies.at(survey.chain, save.path)
    )


def keep_others(folder: JobFolder, survey: Survey, main: str) -> List[copies.Copy]:
    """Where there is room, copies the job's other models, such as its best one or a GAN's generator."""
    kept, held = [], set(save_files.of(main))
    for save in survey.one_of_each():
        with contextlib.suppress(OSError):
            path = save.path
            if path not in held and copies.room_for(folder, path) >= AMPLE * copies.size_of(path):
                held.update(save_files.of(path))
                kept.append(keep(folder, survey, save))
    return [each for each in kept if each]


def no_room(folder: JobFolder, path: str, reason: str, hint: str) -> Refusal:
    return Refusal("cannot keep a copy of {} in {}: {}".format(path, folder.path, reason), hint)


class Backup:
    def __init__(self, folder: JobFolder, pattern: Optional[str]) -> None:
        self.folder = folder
        self.pattern = pattern

    def before_stop(self, longest: float = LONGEST_WAIT) -> None:
        """Let writes settle, then copy the newest whole checkpoint into the job's folder."""
        deadline = time.monotonic() + longest
        # A stop that is already under way has made its copy.
        while self.pattern and not self.folder.has(STOP):
            survey = settle(self.folder, self.pattern, deadline - time.monotonic())
            if not survey.whole:
                return
            try:
                if self._keep(survey, survey.whole[0]):
                    return
                reason = "it is overwritten faster than it can be copied"
            except OSError as error:
                reason, deadline = error.strerror or str(error), 0
            if time.monotonic() > deadline:
                if not all(map(survey.is_aside, survey.whole[1:])):  # There is an older one to fall back on.
                    return
                hint = "nothing was stopped; make room there, or copy it yourself and kill the job first"
                raise no_room(self.folder, survey.whole[0].path, reason, hint)

    def before_power_loss(self, longest: float = LONGEST_WAIT) -> None:
        """As `before_stop`, and syncs the disks. The next boot calls `after_power_loss`."""
        self.before_stop(longest)
        os.sync()

    def _keep(self, survey: Survey, save: Checkpoint) -> bool:
        if save.path not in survey.originals:
            return True
        if _is_open(save.path, _open_for_writing(self.folder)) and save_files.fault(save.path):
            return False
        earlier = self.folder.read(KEPT)
        with copies.locked(self.folder):
            copy = keep(self.folder, survey, save)
            if copy is None:
                return False
            self.folder.update(KEPT, KeptNotes(original=save.path, signature=copy.signature))
        needed = [each.path for each in (copy, *keep_others(self.folder, survey, save.path))]
        for each in copies.of(self.folder):  # of a notice or a stop that came to nothing
            if each.path not in needed and not earlier.get("starts"):
                each.remove()
        return True

    def after_stop(self) -> None:
        """Mark what the stop may have cut short. With no successor to come, drop a needless copy."""
        if not self.pattern:
            return
        self._mark_damage()
        if not (handover.is_pending(self.folder) or self.folder.read(KEPT).get("starts")):
            for copy in copies.of(self.folder):
                copy.remove_if_twin()

    def after_power_loss(self) -> None:
        """Mark what the cut may have left short."""
        if self._mark_damage() or self.folder.read(EXIT) or not self.pattern:
            return
        paths = [each.path for each in Survey(self.folder, self.pattern).whole]
        alike = [path for path in paths[1:] if naming.family(path) == naming.family(paths[0])]
        if alike:
            self._mark_since(alike[0], save_files.signature(alike[0]))

    def _mark_damage(self) -> bool:
        noted = self.folder.read(KEPT)
        if noted.get("original"):
            self._mark_since(noted["original"], as_signature(noted["signature"]))
        return bool(noted.get("original"))

    def _mark_since(self, original: str, before: Signature) -> None:
        """In a format that hides its end, the only signs come from comparing it with the last whole save."""
        assert self.pattern
        damaged = {}
        for each in Survey(self.folder, self.pattern).whole:
            after = save_files.signature(each.path)
            if each.generation or each.original or modified(after) <= modified(before):
                continue
            alike = naming.family(each.path) == naming.family(original)
            shorter = alike and save_files.is_shorter(each.path, after, before, 0.99)
            if shorter or (each.path == original and save_files.is_half_rewritten(before, after)):
                damaged[each.path] = modified(after)
        if damaged:
            earlier = self.folder.read(KEPT).get("damaged", {})
            self.folder.update(KEPT, KeptNotes(damaged={**earlier, **damaged}))
