"""Rows of nothing but numbers: decimals, which are curves with no name, and perhaps counts before them."""

import re

from pitboard.backends.logs.collected import LogState
from pitboard.backends.logs.formats import Format
from pitboard.backends.logs.line import Line
from pitboard.backends.logs.vocabulary import goal_of, tidy

_DECIMAL = r"-?\d{1,12}\.\d{1,30}(?:[eE][-+]?\d{1,3})?|nan"
_GAP = r"(?:[ \t]*[,;:|][ \t]*|[ \t]+)"
_COUNT = rf"\[?(\d{{1,9}})(?:/\d{{1,9}})?\]?{_GAP}"
_ROW = re.compile(rf"[-\s]*?(?:{_COUNT})??(?:{_COUNT})?((?:{_DECIMAL})(?:{_GAP}(?:{_DECIMAL})){{0,3}})\s*")
_TITLE = re.compile(r"[^\W\d][\w ()/@-]{0,60}")
_FEWEST = 5  # rows, before they are taken for curves
_PATIENCE = 200  # lines without a row


class Columns(Format):
    """Its rows hold no cue, so it follows a log from its start, while they may be all that there is."""

    name = "columns"
    order = 110
    general = stopgap = True

    def __init__(self, log: LogState) -> None:
        super().__init__(log)
        self._waiting: list[tuple[Line, list[float], list[float]]] = []
        self._rows = self._others = 0
        self._latest = 0  # the number of the last row's line
        self._title = ""
        self._shape = (0, 0)  # how many counts, and how many values
        log.follow(self)

    def read(self, line: Line) -> bool:
        if not line.raw.strip():
            return False
        row, title = _ROW.fullmatch(line.text), line.text.strip("%# \t")
        if not (row or self._rows or self._others) and _TITLE.fullmatch(title) and goal_of(tidy(title)):
            self._title = self._title or tidy(title)
            return False
        counts = [float(each) for each in row.groups()[:2] if each] if row else []
        values = list(map(float, re.findall(_DECIMAL, row[3]))) if row else []
        if any(key[0] != self.name and track.trusted for key, track in self.log.tracks.items()):
            self.log.follow(self, False)
        elif row and self._fits(counts, values):
            self._rows, self._latest = self._rows + 1, line.number
            self._waiting.append((line, counts, values))
            if self._rows >= _FEWEST:
                self._record()
        else:
            self._others += 1
            self.log.follow(self, line.number - self._latest < _PATIENCE)
        return False  # A table may know the names.

    def _fits(self, counts: list[float], values: list[float]) -> bool:
        shape = len(counts), len(values)
        if self._title and shape != (0, 1):  # That is a table's header.
            return False
        if not counts and (len(values) > 1 or self._others):  # or a matrix, or anything that was printed
            return False
        if self._rows < _FEWEST and (shape != self._shape or (counts and counts <= self._waiting[-1][1])):
            self._shape, self._rows, self._waiting = shape, 0, []
        return shape == self._shape

    def _record(self) -> None:
        names, clock = (self._title or "value", "value_2", "value_3", "value_4"), self.log.clock
        for row, (line, counts, values) in enumerate(self._waiting, self._rows - len(self._waiting) + 1):
            if counts[1:]:
                clock.at_epoch(counts[0])
            x = clock.at_step(counts[-1] if counts else row)
            self.record(line, dict(zip(names, values, strict=False)), x)
        self.lines += len(self._waiting)
        self._waiting.clear()
