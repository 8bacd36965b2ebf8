"""Finds a job's step and loss in its log, or else in its metric files: at its start, its end and a save."""

import contextlib
import itertools
import os
import re
from collections import Counter
from typing import Iterator, List, NamedTuple, Optional, Tuple

from ..core.job_files import LOSSES
from ..core.machine import read_bytes
from ..core.store import JobFolder
from ..shared import divergence, wire
from .matching import Checkpoint
from .notes import Position
from .position import EPOCH, STEP, UNNAMED
from .readings import LONGEST_LINE, LogReading, ProgressReader, is_held_out

PIECE = 32 * 1024
FURTHEST = 8 * 1024 * 1024  # that is searched for a reading
FEW = 10
UNSURE, LIKELY, PROVEN = range(3)  # The loss was a number before a save, at its step, or after it.
OF_SCALARS = "scalars: "  # before a shape that is of the lines made from metric files
_SAVED = re.compile(rb"sav|wr[io]t", re.I)


class Window(NamedTuple):
    """The readings around a save. Those in `during` may have come before it or after it."""

    before: List[LogReading]
    during: List[LogReading]
    after: List[LogReading]
    named: List[str]  # the paths, ending in the save's name, that the log says were saved there

    def place(self, position: Position) -> Position:
        """The save's position in the units of the log, as far as the two agree."""
        placed: Position = {}
        for unit in (EPOCH, STEP):
            stated = position.get(unit, None if placed else position.get(UNNAMED))
            near = [each.position.get(unit) for each in [*self.before[-2:], *self.during, *self.after[:1]]]
            values = [each for each in near if each is not None]
            if stated is not None and values:
                stride = max([1, *(later - earlier for earlier, later in zip(values, values[1:]))])
                if min(values) - stride <= stated <= max(values) + stride:
                    placed[unit] = stated
        return placed

    def assurance(self, position: Position) -> int:
        """How well the readings show that a save at that position holds no NaN."""
        if any(each.is_clean for each in self.after):
            return PROVEN
        placed = self.place(position)
        near = [each for each in [*self.before, *self.during] if placed and each.loss is not None]
        level = [e for e in near if all(e.position.get(unit, -1) >= placed[unit] for unit in placed)]
        is_later = any(e.is_clean and any(e.position[unit] > placed[unit] for unit in placed) for e in level)
        return PROVEN if is_later else LIKELY if level and all(e.is_clean for e in level[:1]) else UNSURE

    def up_to(self, placed: Position) -> List[LogReading]:
        """All that may have come before a save at that place."""
        reached = [e for e in self.during if all(e.position.get(unit, 0) <= placed[unit] for unit in placed)]
        return [*self.before, *reached]


class FirstReadings:
    """The first readings of one shape in a log that may still be growing."""

    def __init__(self, folder: JobFolder, shape: str) -> None:
        self._log = folder.file(LOSSES if shape.startswith(OF_SCALARS) else "log")
        self._shape, self._reader, self._offset = shape.replace(OF_SCALARS, "", 1), ProgressReader(), 0
        self._found: List[LogReading] = []

    def read(self) -> List[LogReading]:
        while len(self._found) < FEW and self._offset < FURTHEST:
            text = read_bytes(self._log, 8 * PIECE, self._offset)
            whole = max(text.rfind(b"\n"), text.rfind(b"\r")) + 1 or len(text) * (len(text) == 8 * PIECE)
            if not whole:
                break
            found = self._reader.read(text[:whole], self._offset)
            self._found += [each for each in found if each.shape == self._shape]
            self._offset += whole
        return self._found[:FEW]


class ProgressLog:
    """Reads those stretches of a job's log that are needed, since it may be huge."""

    name, mark = "log", ""

    def __init__(self, folder: JobFolder) -> None:
        self.folder, self._path = folder, folder.file(self.name)
        self._last: Optional[List[LogReading]] = None
        self._sizes: List[Tuple[float, int]] = []

    def _between(self, start: int, end: int) -> List[LogReading]:
        start = max(0, start)
        text = read_bytes(self._path, end - start, start)
        cut = start and len(re.split(rb"[\r\n]", text, maxsplit=1)[0])
        return list(ProgressReader().read(text[cut:], start + cut))

    def _back_from(self, end: int, shape: Optional[str]) -> List[LogReading]:
        reach = PIECE
        while True:
            found = [each for each in self._between(end - reach, end) if shape in (None, each.shape)]
            enough = len(found) >= FEW and (shape or any(each.loss is not None for each in found))
            if enough or reach >= min(end, FURTHEST // (8 if found else 1)):
                return found
            reach *= 4

    def last(self) -> List[LogReading]:
        """The latest readings of the kind of line that tells of its training."""
        if self._last is None:
            found = self._back_from(self.folder.size(self.name), None)
            counts = Counter(each.shape for each in found)
            has_loss = {each.shape for each in found if each.loss is not None}
            ranks = {
                each: (each in has_loss and n > 1, not is_held_out(each), n) for each, n in counts.items()
            }
            shape = max(ranks, key=lambda each: ranks[each], default=None)
            self._last = [each for each in found if each.shape == shape]
        return self._last

    def since_divergence(self) -> Tuple[List[LogReading], bool]:
        """The readings since its loss was last a number, and whether it never was one."""
        last, size, reach = self.last(), self.folder.size(self.name), PIECE
        while last and last[-1].diverged:
            found = [each for each in self._between(size - reach, size) if each.shape == last[-1].shape]
            bad = list(itertools.takewhile(lambda each: each.diverged, reversed(found)))[::-1]
            if len(bad) < len(found) or reach >= min(size, FURTHEST):
                return bad, len(bad) == len(found) and reach >= size
            reach *= 4
        return [], False

    def validates_after(self, offset: int) -> bool:
        """Whether the latest loss on held-out data comes after that place, and is a number."""
        size = self.folder.size(self.name)
        text = read_bytes(self._path, min(size - offset, 8 * PIECE), max(offset, size - 8 * PIECE)).lower()
        values = (pair for line in text.splitlines() for pair in divergence.values_in(line[:LONGEST_LINE]))
        held_out = [value for name, value in values if is_held_out(name.decode())]
        return bool(held_out) and bool(re.match(rb"[0.]*[1-9]", held_out[-1]))

    def shape(self) -> Optional[str]:
        """By which `FirstReadings` finds the same kind of line."""
        return self.mark + self.last()[-1].shape if self.last() else None

    def _read_sizes(self) -> Iterator[Tuple[float, int]]:
        with contextlib.suppress(OSError), open(self.folder.file("usage"), "rb") as file:
            for line in file:
                with contextlib.suppress(ValueError, LookupError, TypeError):
                    sample = wire.loads(line)
                    yield float(sample["time"]), int(sample["log"])
        with contextlib.suppress(OSError):
            status = os.stat(self._path)
            yield status.st_mtime, status.st_size

    def size_between(self, moment: float) -> Tuple[int, int]:
        """The least and the most that the log can have held at that moment."""
        self._sizes = self._sizes or list(self._read_sizes())
        size = self.folder.size(self.name)
        # A line takes a moment to reach the log, and a file's stamp comes from a coarse clock.
        least = max((held for at, held in self._sizes if at < moment - 0.02), default=0)
        most = min((held for at, held in self._sizes if at > moment + 0.1), default=size)
        return min(least, most, size), min(most, size)

    def _told_of(self, name: str, start: int, end: int) -> List[Tuple[int, str]]:
        """The end of each line that says that a file of this name was saved, and the path that it gives."""
        wanted, found = os.fsencode(name), []
        mention = re.compile(rb"""(?<![^\s'"=:(\[])((?:[^\s'"]*/)?%s)(?![\w-])""" % re.escape(wanted))
        for line in read_bytes(self._path, end - start, start).splitlines(True):
            start += len(line)
            path = wanted in line and _SAVED.search(line) and mention.search(line[:LONGEST_LINE])
            if path:
                found.append((start, os.fsdecode(path.group(1))))
        return found

    def around(self, save: Checkpoint) -> Window:
        least, most = self.size_between(save.written)
        most = min(most, least + FURTHEST)
        told = self._told_of(os.path.basename(save.saved_as), max(0, least - 1024), most + 1024)
        named = [path for _, path in told]
        if len(told) == 1 and least < told[0][0] <= most:
            least = most = told[0][0]
        if not self.last():
            return Window([], [], [], named)
        shape = self.last()[-1].shape
        later = [each for each in self._between(least - PIECE, most + PIECE) if each.shape == shape]
        return Window(
            self._back_from(least, shape),
            [each for each in later if least <= each.offset < most],
            [each for each in later if each.offset >= most],
            named,
        )


class ScalarLog(ProgressLog):
    """The lines that were made from its metric files."""

    name, mark = LOSSES, OF_SCALARS

    def _read_sizes(self) -> Iterator[Tuple[float, int]]:
        """By the time in each line, since a metric file may be written long after the step."""
        size = 0
        with contextlib.suppress(OSError, ValueError), open(self._path, "rb") as file:
            for line in file:
                at = float(line.partition(b" ")[0])
                yield at, size
                size += len(line)
                yield at, size

    def around(self, save: Checkpoint) -> Window:
        return super().around(save)._replace(named=ProgressLog(self.folder).around(save).named)


def progress_of(folder: JobFolder) -> ProgressLog:
    """The log, unless it shows next to nothing of the training and the metric files show more."""
    log, scalars = ProgressLog(folder), ScalarLog(folder)
    if not folder.size(LOSSES):
        return log
    shown = [
        (min(3, sum(e.loss is not None for e in each.last())), min(3, len(each.last())))
        for each in (log, scalars)
    ]
    return scalars if shown[1] > shown[0] else log
