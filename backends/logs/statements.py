"""Tells a script's print statements apart, since two that say `loss` seldom mean the same one."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from pitboard.backends.logs.collected import VARIANT, LogState
from pitboard.backends.logs.counters import Counters
from pitboard.backends.logs.line import Line
from pitboard.backends.logs.phrases import is_unit
from pitboard.backends.logs.tracks import Track
from pitboard.backends.logs.vocabulary import goal_of

_WORD = re.compile(r"[^\W\d_]{2,40}|^ ?\* ")
_DATES = {
    "jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec", "mon", "tue", "wed",
    "thu", "fri", "sat", "sun", "am", "pm", "nan", "inf", "none",
}  # fmt: skip
_MOST_STATEMENTS = 4096
_MOST_VARIANTS = 6
_MOST_EARLY = 20  # points
_LAG = 5.0  # seconds, by which one rank may print after another


class Wording(NamedTuple):
    """What stays the same in the lines of one statement, whatever is added at their ends."""

    opening: tuple[str, ...]  # the words up to the first metric's value
    counts: tuple[bool, bool]  # whether it gives an epoch, and a step
    names: frozenset[str]
    signed: bool  # A report's row is not the `accuracy = 0.9` after it.


def wording_of(opening: str, counters: Counters, names: Sequence[str], signed: bool) -> Wording:
    words = (word for word in _WORD.findall(opening.lower()) if word not in _DATES and not is_unit(word))
    counts = counters.epoch is not None, counters.step is not None
    return Wording(tuple(words), counts, frozenset(filter(goal_of, names)), signed)


@dataclass(eq=False)
class Statement:
    wording: Wording
    keys: dict[str, str | None] = field(default_factory=dict)  # each name's series, if it has one
    unit: str | None = None
    by_count: bool = False  # it began before the log gave any epoch or step
    home: str | None = None  # the phase in which it first came
    under: tuple[int, bool] | None = None  # the heading that it last came under
    trains: bool = False  # It comes again and again with no heading between, so headings are not about it.
    last: tuple[float | str, ...] = ()  # the counts in its latest line
    first: float | None = None  # the x of its first
    time: float | None = None  # the stamp of its latest
    line: int = 0  # and that line's number
    gap: int = 0  # lines since the one before that

    def is_said_anew(self, line: Line, x: float, last: tuple[float | str, ...]) -> bool:
        """Whether a count that has not gone on is another run's, even if its values are the same again.

        A second rank or logger repeats a line at once. Another run begins later, or after other output.
        """
        time, before, gap, usual = line.time, self.time, line.number - self.line, self.gap
        self.time, self.line, self.gap = time, line.number, gap
        self.first = x if self.first is None else self.first
        if line.source or not last or last[:1] < (x,):
            return False
        if time is not None and before is not None:
            return time - before > _LAG
        return last[:1] > (x,) and x <= self.first and gap > usual

    @property
    def held(self) -> bool:
        return self.home not in (None, "train")


class Statements:
    def __init__(self, log: LogState, owner: str) -> None:
        self._log, self._owner = log, owner
        self._known: dict[Wording, Statement] = {}
        self._variants: dict[tuple[str, str], list[Wording]] = {}  # the first to give each, by name and unit

    def of(self, wording: Wording) -> Statement:
        if wording not in self._known:
            if len(self._known) >= _MOST_STATEMENTS:
                self._known.clear()
            self._known[wording] = Statement(wording)
        return self._known[wording]

    def keyed(
        self, statement: Statement, values: Mapping[str, float], x: float | None, unit: str
    ) -> dict[str, float]:
        """The values under the names of their series."""
        keys = statement.keys
        if statement.unit != unit:
            self._change_unit(statement, x, unit)
        keyed = {}
        for name, y in values.items():
            if name not in keys and len(keys) < _MOST_STATEMENTS:
                keys[name] = self._choose(statement.wording, name, x, y, unit)
            if key := keys.get(name):
                keyed[key] = y
        return keyed

    def _change_unit(self, statement: Statement, x: float | None, unit: str) -> None:
        """A measurement from before the first epoch belongs to the same curve as the later ones."""
        before, tracks, keys = statement.unit, self._log.tracks, statement.keys
        for name, key in list(keys.items()):
            variants = self._variants.setdefault((name, unit), [])
            old, fresh = (self._owner, key or "", before or ""), _key(name, len(variants))
            early = old in tracks and tracks[old].points <= _MOST_EARLY and len(variants) < _MOST_VARIANTS
            if x is not None and early and (self._owner, fresh, unit) not in tracks:
                track = tracks[self._owner, fresh, unit] = tracks.pop(old)
                track.rebase(x, unit)
                variants.append(statement.wording)
                keys[name] = fresh
            else:
                del keys[name]
        statement.unit = unit

    def _choose(self, wording: Wording, name: str, x: float | None, y: float, unit: str) -> str | None:
        if (name, unit) not in self._variants and len(self._variants) >= _MOST_STATEMENTS:
            return name
        variants = self._variants.setdefault((name, unit), [])
        for i, other in enumerate(variants):
            track = self._log.tracks.get((self._owner, _key(name, i), unit))
            if other == wording or track is None or _continues(wording, other, track, x, y):
                return _key(name, i)
        if len(variants) >= _MOST_VARIANTS:
            spare = (i for i in range(1, len(variants)) if self._is_spare(name, i, unit))
            if (i := next(spare, 0)) == 0:
                return None
            self._free(name, i, unit)
            variants[i] = wording
            return _key(name, i)
        variants.append(wording)
        return _key(name, len(variants) - 1)

    def _is_spare(self, name: str, index: int, unit: str) -> bool:
        return self._log.tracks[self._owner, _key(name, index), unit].points == 1

    def _free(self, name: str, index: int, unit: str) -> None:
        del self._log.tracks[self._owner, _key(name, index), unit]
        if statement := self._known.get(self._variants[name, unit][index]):
            statement.keys.pop(name, None)


def _key(name: str, index: int) -> str:
    return f"{name}{VARIANT}{index + 1}" if index else name


def _continues(new: Wording, old: Wording, track: Track, x: float | None, y: float) -> bool:
    """Whether a statement that is new goes on with the series of an older one."""
    if new.counts != old.counts:
        return False
    if (new.opening, new.signed) != (old.opening, old.signed):
        return any(new.counts) and x is not None and x > track.x[-1]
    clashes = x == track.x[-1] and y != track.y[-1] and not track.tied
    return not clashes and (any(new.counts) or new.names <= old.names or old.names <= new.names)
