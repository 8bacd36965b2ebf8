"""Rows of numbers under a header, set apart by spaces, tabs or bars."""

import re
from typing import NamedTuple

from pitboard.backends.logs.collected import LogState
from pitboard.backends.logs.formats import Format
from pitboard.backends.logs.formats.plain import take
from pitboard.backends.logs.line import Line
from pitboard.backends.logs.numerals import is_whole
from pitboard.backends.logs.pairs import NUMBER, Counters, Pair, number
from pitboard.backends.logs.phases import in_phase
from pitboard.backends.logs.vocabulary import PHASES, goal_of, is_bare_phase, kind_of, tidy, words_of

_CELL = re.compile(r"[^\s|│┃]++(?: [^\s|│┃]++)*+")
_WORD = re.compile(r"[^\s|│┃]++")
_VALUE = re.compile(rf"\*?({NUMBER})(?:/(\d{{1,12}}))?(?: ?%|\*|[,:])?(?: ?(?:[(±*]|\+/?-).*)?")
_NOT_A_HEADER = re.compile(r"(?<![\w@.:(-])\d(?![dD][_ ])|[:=] ?-?\d{1,12}(?:\.\d{3}|\s|,|$)|[{}]")
_STEPS = {
    "step",
    "steps",
    "iter",
    "iters",
    "iteration",
    "iterations",
    "itr",
    "it",
    "batch",
    "update",
    "updates",
}
_EPOCHS = {"epoch", "epochs", "ep", "e", "round", "gen", "generation"}
_WHOLE_SET = {"all", "overall", "mean", "average", "avg", "global", "total"}
_FOLLOWED = 4  # lines after a header or a row, in which a row needs no cue
_MOST_COLUMNS = 60


class _Column(NamedTuple):
    name: str
    start: int
    end: int


class Table(Format):
    name = "table"
    cues = (
        *("epoch", "loss", "acc", "miou", "| iou", "reward |", "step train", "iter train", "episode reward"),
        *("train val", "train | val", "train test", "train | test", "training val", "training | val"),
        *("0.0 0.0", "0.0 | 0.0", "0.0% 0.0", "0.0 │ 0.0"),
    )
    order = 85
    general = True

    def __init__(self, log: LogState) -> None:
        super().__init__(log)
        self._headers: list[list[_Column]] = []  # the ways in which the header's words may make columns
        self._rows = self._lines_left = 0
        self._above = Line(b"", -1, -1)

    def read(self, line: Line) -> bool:
        text = line.text if " " in line.text else line.text.replace(",", "\t")  # over rows with tabs
        if self._headers and (self._rows or self._lines_left) and self._row(line):
            self._rows, self._lines_left = self._rows + 1, _FOLLOWED
            self.log.follow(self)
            return True
        headers = [] if _NOT_A_HEADER.search(text) else _headers(text)
        if headers and line.number - self._above.number <= 2:
            headers = [_with_splits(header, self._above.text) for header in headers]
        self._above = line
        # Prose can look like a header, so a table with a count and rows gives way only to another such.
        if headers and (not self._rows or not _has_count(self._headers[0]) or _has_count(headers[0])):
            self._headers, self._rows, self._lines_left = headers, 0, _FOLLOWED + 1
        if self._lines_left:
            self._lines_left -= 1
            self.log.follow(self, self._lines_left > 0)
        return False

    def _row(self, line: Line) -> bool:
        for pattern in (_CELL, _WORD):
            cells = [
                cell for cell in pattern.finditer(line.text) if cell[0].strip("*+-=<>✓✔") or cell[0] == "-"
            ]
            if not 2 <= len(cells) <= _MOST_COLUMNS or 2 * sum(cell[0][0].isalpha() for cell in cells) > len(
                cells
            ):
                continue
            for header in self._headers:
                if (named := _under(header, cells)) and self._take(line, named, _has_count(header)):
                    return True
        return False

    def _take(self, line: Line, cells: dict[str, str], has_count: bool) -> bool:
        values = {name: found for name, cell in cells.items() if (found := _VALUE.fullmatch(cell))}
        labels = [cell.lower() for name, cell in cells.items() if name not in values and cell[0].isalpha()]
        phase = next((PHASES[label] for label in labels if label in PHASES), None)
        metrics = [name for name in cells if goal_of(name) or is_bare_phase(name)]
        if any(
            name not in values and cells[name].lower() not in ("-", "n/a", "no log", "none")
            for name in metrics
        ):
            return False
        counters = _counters(values)
        if has_count != counters.counted or not any(name in values for name in metrics):
            return False
        # With no count, rows are classes or models, unless one speaks for them all.
        if not has_count and (not (phase or _WHOLE_SET.intersection(labels)) if labels else _is_list(values)):
            return False
        pairs = [
            Pair(in_phase(name, phase), number(found[1]), True, is_whole(found[1]))
            for name, found in values.items()
            if name and _counts(name) not in ("step", "epoch")
        ]
        return take(self, line, pairs, counters)


def _headers(text: str) -> list[list[_Column]]:
    if len(text) > 1000:
        return []
    words = [_Column(_name(found[0]), *found.span()) for found in _WORD.finditer(text)]
    known = sum(kind_of(word.name) != "unknown" or is_bare_phase(word.name) for word in words)
    measured = any(goal_of(word.name) for word in words)
    familiar = 2 * known >= len(words) - 1 or (measured and _has_count(words[:1]))
    if not 2 <= len(words) <= _MOST_COLUMNS or not familiar or text.endswith((".", ":")):
        return []
    if not measured and not (_has_count(words) and any(is_bare_phase(word.name) for word in words)):
        return []
    joined: list[_Column] = []
    for word in words:  # `Epoch Train Loss Val Loss`, with single spaces
        if joined and is_bare_phase(joined[-1].name) and goal_of(word.name):
            joined[-1] = _Column(f"{joined[-1].name}_{word.name}", joined[-1].start, word.end)
        else:
            joined.append(word)
    return [[_Column(_name(found[0]), *found.span()) for found in _CELL.finditer(text)], joined, words]


def _with_splits(header: list[_Column], above: str) -> list[_Column]:
    """A row such as `Train | Valid` gives its split to the metrics that stand nearest under each word."""
    splits = [_Column(PHASES.get(found[0].lower(), ""), *found.span()) for found in _WORD.finditer(above)]
    if len(splits) < 2 or not all(split.name for split in splits):
        return header

    def named(column: _Column) -> _Column:
        nearest = min(splits, key=lambda split: abs(split.start + split.end - column.start - column.end))
        return column._replace(name=in_phase(column.name, nearest.name))

    return list(map(named, header))


def _name(cell: str) -> str:
    return tidy(cell.replace("(%)", "").strip(" %:,[]"))[:120]


def _under(header: list[_Column], cells: list[re.Match[str]]) -> dict[str, str]:
    """Each cell by the name of its column. Where some are blank, the others stand under their names."""
    if len(cells) == len(header):
        names = [column.name for column in header]
    else:
        above = [[c.name for c in header if c.start == cell.start() or c.end == cell.end()] for cell in cells]
        if len(cells) < 3 or any(len(each) != 1 for each in above):
            return {}
        names = [each[0] for each in above]
    names = [
        f"{name}_{names[:i].count(name) + 1}" if name in names[:i] else name for i, name in enumerate(names)
    ]
    return {name: cell[0] for name, cell in zip(names, cells, strict=True)}


def _counts(name: str) -> str:
    words = [word for word in words_of(name) if word not in ("global", "total", "num", "no", "train")]
    word = words[0] if len(words) == 1 else ""
    return "step" if word in _STEPS or name == "#" else "epoch" if word in _EPOCHS else word.removesuffix("s")


def _has_count(header: list[_Column]) -> bool:
    return any(_counts(column.name) in ("step", "epoch", "episode") for column in header)


def _is_list(values: dict[str, re.Match[str]]) -> bool:
    return any(name in ("class", "label", "id", "fold", "seed", "k", "run") for name in values)


def _counters(values: dict[str, re.Match[str]]) -> Counters:
    counts: dict[str, tuple[float | None, float | None]] = {}
    for name, found in values.items():
        if 0 <= number(found[1]) < 1e15:
            counts.setdefault(_counts(name), (number(found[1]), float(found[2]) if found[2] else None))
    if "episode" in counts:
        return Counters(None, None, *counts["episode"], unit="episode")
    return Counters(*counts.get("epoch", (None, None)), *counts.get("step", (None, None)))
