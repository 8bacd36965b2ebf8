"""Reads the step, the epoch and the training loss from the lines of a log."""

import math
import re
from typing import Iterator, NamedTuple, Optional

from ..shared import divergence
from .notes import Position
from .position import EPOCH, STEP

LONGEST_LINE = 4096
_LINE = re.compile(rb"[^\r\n]+")
_WORTH_READING = re.compile(divergence.NAMES + rb"|step|epoch|episode|iter|update|batch")
_VALUE = rb"""['"]?[\s:=\[(#|]{0,40}['"]?(\d{1,12}(?:,\d{3})*%s)(?![\w:]\d|[a-z]|\.\d|[\d%%]| ?m?s\b)"""
_COUNTERS = {
    STEP: re.compile(
        rb"(?<![\w./-])(?:(?:train|trainer|training|global|num)[_/ ]?){0,2}"
        rb"(?:steps?|iters?|iteration|itr|updates?|batch)" + _VALUE % b""
    ),
    EPOCH: re.compile(rb"(?<![\w./-])(?:train[_/ ])?(?:epoch|episode)" + _VALUE % rb"(?:\.\d{1,20})?"),
}
# "Resuming from step 1000" is a claim, and "saved step 1000" adds nothing.
_RECALLED = re.compile(rb"resum|restor|\bload(?:ed|ing)?\b|checkpoint|\bsav(?:e|ed|ing)\b")
_HELD_OUT = re.compile(rb"val|test")
_NEXT_WORD = re.compile(rb"[^a-z]*([a-z]*)")


class LogReading(NamedTuple):
    offset: int  # of its line
    shape: str  # the same for lines of one kind
    position: Position
    loss: Optional[float]
    has_bad_gradient: bool = False

    @property
    def diverged(self) -> bool:
        return self.loss is not None and not math.isfinite(self.loss)

    @property
    def is_clean(self) -> bool:
        """Hugging Face leaves NaN out of its mean loss, so that at first only the gradient shows it."""
        return self.loss is not None and not (self.diverged or self.has_bad_gradient)


def _number(text: bytes) -> Optional[float]:
    try:
        return float(text.rstrip(b"."))
    except ValueError:
        return None


class ProgressReader:
    """A counter on a line of its own, such as Keras's epoch, holds for the losses after it."""

    def __init__(self) -> None:
        self._heading: Position = {}

    def read(self, text: bytes, offset: int) -> Iterator[LogReading]:
        """`text` is whole lines that begin at that offset of the log."""
        for line in _LINE.finditer(text.lower()):
            if _WORTH_READING.search(line.group()):
                reading = self._read_line(line.group()[:LONGEST_LINE], offset + line.start())
                if reading:
                    yield reading

    def _read_line(self, line: bytes, offset: int) -> Optional[LogReading]:
        line = divergence.COLOUR.sub(b"", line)
        recalled = _RECALLED.search(line)
        line = line[: recalled.start()] if recalled else line
        found = {unit: pattern.search(line) for unit, pattern in _COUNTERS.items()}
        position = {unit: float(each.group(1).replace(b",", b"")) for unit, each in found.items() if each}
        values = divergence.values_in(line)
        losses = [(name, value) for name, value in values if b"grad" not in name]
        if not losses:
            self._heading.update(position)
            last = max((each.end() for each in found.values() if each), default=0)
            word = _NEXT_WORD.match(line, last)
            if recalled or not (position and word):
                return None
            return LogReading(offset, " ".join([*sorted(position), word.group(1).decode()]), position, None)
        name, value = min(
            losses, key=lambda each: (bool(_HELD_OUT.search(each[0])), not divergence.MAIN.fullmatch(each[0]))
        )
        loss = _number(value)
        is_bad = any(b"grad" in each and not text[:1].isdigit() for each, text in values)
        if loss == 0 and is_bad:
            loss = math.nan  # Hugging Face prints a loss of NaN as 0.0.
        return LogReading(offset, name.decode(), {**self._heading, **position}, loss, is_bad)


def is_held_out(shape: str) -> bool:
    return bool(_HELD_OUT.search(shape.encode()))
