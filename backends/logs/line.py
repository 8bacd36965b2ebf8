"""One line of a log, split from the prefixes that launchers, containers and loggers put in front of it."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from datetime import UTC, datetime
from functools import lru_cache
from itertools import repeat
from operator import add
from typing import Any, NamedTuple

from pitboard.backends.agent.shared.log_prefixes import MONTHS, prefixes_of

WIDTH = 4096  # characters of a line that patterns see, which bounds their cost
LONGEST = 1 << 19  # bytes; a longer line is read as several
_HOLE = bytes(8)

_ESCAPES = re.compile(r"\x1b(?:\[[0-?]*+[ -/]*+[@-~]|\][^\a\x1b]*+(?:\a|\x1b\\)?|[(-/]?.?)|[\0-\x08\ufeff]")
_MONTH = "|".join(MONTHS)
_SECONDS = re.compile(r"(?<=\d\d:\d\d:)\d\d(?:[.,]\d{1,9})?")
_DAY = re.compile(rf"(?:({_MONTH}) +|(\d\d)/?)(\d\d?)(?:/(\d{{4}}))? (?=\d\d:)")
_TIME = re.compile(r"(\d\d):(\d\d):([\d.,]+)(?: (\d{4}))?")


class TimeOfDay(float):
    """Seconds since midnight, from a stamp that does not say which day."""


class Stamp(NamedTuple):
    """A line's time as it is written, in three parts."""

    kind: str
    minute: str  # with the date
    seconds: str
    zone: str  # or the year


class Lines(NamedTuple):
    """A block of the log, for formats that take many lines at once."""

    raws: list[bytes]
    routes: Sequence[
        object
    ]  # Lines with equal routes go to the same formats, and those with none to no format.
    lengths: list[int]  # of all the lines before each, without their line ends
    start: int

    def offsets(self, places: list[int]) -> list[int]:
        return list(map(add, map(self.lengths.__getitem__, places), map(add, places, repeat(self.start))))


def clean(raw: bytes) -> str:
    text = raw.decode(errors="replace")
    return text if text.isprintable() else _ESCAPES.sub("", text).replace("\xa0", " ")


@dataclass(slots=True, eq=False, repr=False)
class Line:
    """What lies between two line ends or carriage returns. It is taken apart only when asked."""

    raw: bytes
    offset: int
    number: int
    text: str = field(init=False)  # the message, with its indentation
    said: str = field(init=False)  # the message, with a warning's or an error's level still in front
    lead: str = field(init=False)  # everything before the message
    level: str = field(init=False)  # I, W or E, or empty
    source: str = field(init=False)  # the rank or container, or empty
    tag: str = field(init=False)  # the last word in brackets, such as a logger's name, or empty
    rank: int | None = field(init=False)
    stamp: Stamp | None = field(init=False)

    def __getattr__(self, name: str) -> Any:
        # Only reached while the slots are empty; dense formats read .raw and never pay for this.
        if name not in Line.__slots__:
            raise AttributeError(name)
        self._parse()
        return object.__getattribute__(self, name)

    def _parse(self) -> None:
        self.raw = self.raw.rpartition(_HOLE)[2]  # what precedes a run of zeros is a line that was cut off
        text = clean(self.raw[: 4 * WIDTH])[:WIDTH].rstrip()
        at, said, self.level, self.source, self.tag, self.rank, stamp = prefixes_of(text)
        self.stamp = _stamp(*stamp) if stamp else None
        self.lead, self.text, self.said = text[:at], text[at:], text[said:].strip()

    @property
    def node(self) -> bytes:
        """The `[@HOST]` that leads each line of a job on several hosts, or nothing."""
        return self.raw[: self.raw.find(b"]", 0, 128) + 1] if self.raw.startswith(b"[@") else b""

    def whole(self) -> str:
        """The message however long it is, for JSON and CSV."""
        return self.text if len(self.raw) <= WIDTH else clean(self.raw)[len(self.lead) :].rstrip()

    @property
    def time(self) -> float | None:
        """The line's own stamp. One with no zone counts as UTC, and one with no year from New Year."""
        if self.stamp is None:
            return None
        kind, minute, seconds, zone = self.stamp
        start = 0.0 if kind == "unix" else minute_of(kind, minute, zone)
        return None if start is None else type(start)(start + float(seconds.replace(",", ".")))

    @property
    def finely_stamped(self) -> bool:
        """With parts of a second, so that two lines with one stamp are one message."""
        return self.stamp is not None and not self.stamp.seconds.isdigit()


def _stamp(kind: str, text: str) -> Stamp:
    found = _SECONDS.search(text)
    return (
        Stamp(kind, text[: found.start()], found[0], text[found.end() :])
        if found
        else Stamp(kind, "", text, "")
    )


@lru_cache(maxsize=64)
def minute_of(kind: str, minute: str, zone: str) -> float | None:
    return (iso_time if kind == "iso" else _loose_time)(f"{minute}00{zone}")


def iso_time(text: str) -> float | None:
    try:
        moment = datetime.fromisoformat(text.replace("/", "-"))
        return (moment if moment.tzinfo else moment.replace(tzinfo=UTC)).timestamp()
    except (ValueError, OverflowError):
        return None


def _loose_time(text: str) -> float | None:
    clock, day = _TIME.search(text), _DAY.search(text)
    if not clock:
        return None
    hour = int(clock[1]) % 12 + 12 * text.endswith("PM") if text.endswith("M") else int(clock[1])
    seconds = hour * 3600 + int(clock[2]) * 60 + float(clock[3].replace(",", "."))
    if not day:
        return TimeOfDay(seconds)
    month = MONTHS.index(day[1]) + 1 if day[1] else int(day[2])
    year = day[4] or clock[4]
    try:
        midnight = datetime(int(year or 1972), month, int(day[3]), tzinfo=UTC)  # 1972 has a 29 February
    except ValueError:
        return None
    return midnight.timestamp() + seconds - (0 if year else datetime(1972, 1, 1, tzinfo=UTC).timestamp())
