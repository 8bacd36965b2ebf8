"""The checkpoints that a chain of jobs wrote, newest first, and which of them are whole."""

import itertools
import os
from typing import Dict, List, Optional, Sequence, Tuple

from ..core.job_files import RECORD
from ..core.store import JobFolder
from . import copies, integrity, layouts, matching, naming, rllib_layout, save_files
from .matching import Checkpoint
from .naming import counters, family
from .notes import KEPT, Signature

NOT_OURS = "not written by this chain of jobs"
MOST_WHOLE, MOST_COMPARED, MOST_KINDS = 6, 12, 8


def newest_first(found: Sequence[Checkpoint]) -> List[Checkpoint]:
    """By job, then by time; but of names that differ only in a step number, the higher is the newer."""

    def group(each: Checkpoint) -> Tuple[int, str]:
        return each.generation, family(each.saved_as)

    order: Dict[str, float] = {}
    for _, grouped in itertools.groupby(sorted(found, key=group), key=group):
        alike = sorted(grouped, key=lambda each: (counters(each.saved_as), each.written))
        numbers = [counters(each.saved_as) for each in alike]
        varying = [list(column) for column in zip(*numbers) if len(set(column)) > 1]
        # Small numbers may be slots that are written in turn, and a step may start again with each epoch.
        counts_steps = any(max(column) >= 10 for column in varying) and all(c == sorted(c) for c in varying)
        times = [each.written for each in alike]
        order.update(zip((each.path for each in alike), sorted(times) if counts_steps else times))
    return sorted(found, key=lambda c: (-c.generation, order[c.path], counters(c.saved_as)), reverse=True)


def without_notes(paths: List[str]) -> List[str]:
    """A wide pattern also matches logs and settings. They count only if there is nothing else."""
    for notes in (naming.SETTINGS, naming.NOTES):
        others = [path for path in paths if not all(map(notes.search, integrity.files_in(path)))]
        if others:
            return others
    return paths


def _one_for_all_ranks(paths: List[str]) -> List[str]:
    lowest: Dict[Tuple[str, str], Tuple[int, str]] = {}
    splits = {path: naming.around_rank(path) for path in paths}
    for path, split in splits.items():
        if split:
            lowest[split[::2]] = min(lowest.get(split[::2], (split[1], path)), (split[1], path))
    # With no rank 0 or 1 among them, the numbers mean something else.
    return [
        path
        for path, split in splits.items()
        if not split or lowest[split[::2]][0] > 1 or lowest[split[::2]][1] == path
    ]


def _saves_at(cwd: str, pattern: str) -> List[str]:
    named = {layouts.pointed_to(path) or path for path in matching.matches(cwd, pattern)}
    return _one_for_all_ranks(without_notes(sorted(filter(os.path.exists, named))))


def modified(files: Signature) -> float:
    """The latest modification time, not corrected for skew, so that it changes only when a file does."""
    return max((mtime for _, _, mtime in files), default=0) / 1e9


class Survey:
    """`whole` holds the first few usable checkpoints; `skipped` says why any newer one is not among them."""

    def __init__(self, folder: JobFolder, pattern: str) -> None:
        self.chain = matching.chain_of(folder)
        self.lives = [matching.lifetime(each) for each in self.chain]
        self._damaged = {
            path: mark for each in self.chain for path, mark in each.read(KEPT).get("damaged", {}).items()
        }
        self._faults: Dict[str, Optional[str]] = {}
        self._signatures: Dict[str, Signature] = {}  # of the earlier saves
        finder = matching.finder(folder, pattern)
        saves = finder.checkpoints(self.chain)
        self.originals = list(saves.paths)
        self.strangers = list(saves.disputed)  # what other jobs wrote, with the reason
        if not finder.finds_checkpoints:
            self.originals = _saves_at(folder.read(RECORD)["cwd"], pattern)
        self._above = os.path.commonpath([os.path.dirname(path) for path in self.originals] or ["/"])
        self._named = bool(self.originals)
        kept = [copy for each in self.chain for copy in copies.of(each)]
        self.originals += _one_for_all_ranks(without_notes([p for copy in kept for p in copy.new_saves()]))
        found = self._find()
        own = newest_first([each for each in found if each.generation >= 0])
        self.candidates = sorted(own, key=self.is_aside)
        usable = (each for each in self.candidates if not self.fault(each))
        self.whole = list(itertools.islice(usable, MOST_WHOLE))
        newest = self.whole[0].written if self.whole else -1
        others = sorted(((c.written, c.path) for c in found if c.generation < 0), reverse=True)
        self.strangers += [(path, NOT_OURS) for written, path in others if written > newest][:3]
        passed = itertools.takewhile(self.fault, self.candidates)
        self.skipped = [*((each.path, self.fault(each) or "") for each in passed), *self.strangers]

    def checkpoint(self, path: str) -> Checkpoint:
        """Its generation is -1 if no job of the chain wrote it."""
        written = matching.written_at(path)
        during = [matching.written_during(written, life) for life in self.lives]
        return Checkpoint(path, written, during.index(True) if any(during) else -1)

    def _find(self) -> List[Checkpoint]:
        found = list(map(self.checkpoint, self.originals))
        ids = [each.id for each in self.chain]
        for folder in self.chain:
            found += map(self.checkpoint, copies.undescribed(folder, self.originals))
            for copy in copies.of(folder):
                facts, writer = copy.facts, copy.facts["writer"]
                if writer in ids and copy.is_as_made() and not copy.is_twin():
                    generation = ids.index(writer)
                    found.append(Checkpoint(copy.path, facts["written"], generation, facts["original"]))
        return found

    def writer(self, save: Checkpoint) -> Optional[JobFolder]:
        return self.chain[save.generation] if save.generation >= 0 else None

    def is_aside(self, save: Checkpoint) -> bool:
        """Whether its name makes it the best or an averaged model, or an optimiser alone."""
        inside = save.saved_as.startswith(os.path.join(self._above, "")) and self._named
        name = os.path.relpath(save.saved_as, self._above) if inside else os.path.basename(save.path)
        return bool(naming.ASIDE.search(name) or naming.OPTIMISER.search(name))

    def one_of_each(self) -> List[Checkpoint]:
        """The newest whole save under each kind of name, as a script that began again would overwrite."""
        newest: Dict[str, Checkpoint] = {}
        for each in self.candidates:
            is_new = len(newest) < MOST_KINDS and family(each.path) not in newest
            if is_new and each.path in self.originals and not self.fault(each):
                newest[family(each.path)] = each
        return list(newest.values())

    def pause_between_saves(self) -> Optional[float]:
        """The median, of the last job that saved more than once. None if too few are left to tell."""
        own = [each for each in self.candidates if not self.is_aside(each)]
        for _, alike in itertools.groupby(own, key=lambda each: (each.generation, family(each.saved_as))):
            times = sorted({each.written for each in alike})
            pauses = sorted(later - earlier for earlier, later in zip(times, times[1:]))
            if pauses:
                return pauses[len(pauses) // 2]
        return None

    def is_short(self, save: Checkpoint) -> bool:
        files = save_files.signature(save.path)
        older = self._older(save, files)
        return bool(older) and save_files.is_shorter(save.path, files, older[0], 0.9)

    def fault(self, save: Checkpoint) -> Optional[str]:
        if save.path not in self._faults:
            self._faults[save.path] = self._fault(save)
        return self._faults[save.path]

    def _fault(self, save: Checkpoint) -> Optional[str]:
        fault, files = save_files.fault(save.path), save_files.signature(save.path)
        if self._damaged.get(save.path) == modified(files):
            return "the stop caught it half written"
        if fault not in (None, integrity.UNCHECKED):
            return fault
        if save.original:  # It was judged when it was copied.
            return None
        if rllib_layout.is_half_rewritten(save.path):
            return "a newer save over it is unfinished"
        older = self._older(save, files)
        command = self.chain[save.generation].read(RECORD).get("command") or []
        return (
            layouts.unannounced(save.path)
            or save_files.lacking(files, older)
            or save_files.lacking_rank(files, 0 if older[1:] else save_files.processes_in(command))
            or save_files.of_two_steps(save.path, files)
        )

    def _older(self, save: Checkpoint, files: Signature) -> List[Signature]:
        """The earlier saves that show what this one should hold."""
        if len(files) == 1 and not os.path.isdir(save.path) and not counters(os.path.basename(save.path)):
            return []
        later = self.candidates[self.candidates.index(save) + 1 :]
        kin = (each for each in later if family(each.saved_as) == family(save.path))
        alike = list(itertools.islice(kin, MOST_COMPARED))
        # A job may save other files than the job before it, as it has fewer ranks.
        own = [each for each in alike if each.generation == save.generation]
        for each in own or alike:
            if each.path not in self._signatures:
                self._signatures[each.path] = save_files.signature(each.path)
        return [self._signatures[each.path] for each in own or alike]
