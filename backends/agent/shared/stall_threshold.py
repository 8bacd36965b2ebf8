"""How long a job may stay quiet, judged from how it has behaved so far. Times are seconds on any clock."""

import re
from collections import deque
from typing import Deque, Optional, Tuple

from .progress import shows_progress

SLACK = 3  # times its longest pause
DOUBT = (
    6  # times the shortest stall: for an unknown pace, for being busy, and for a silent phase; twice at most
)
STEPS, OUTPUTS = 3, 30  # After either, its pace is known.
_STAMP = re.compile(rb"\d{4}[-/]\d\d[-/]\d\d|\d\d?:\d\d:\d\d(?:[.,]\d+)?|\b1\d{9}(?:\.\d+)?")


def span(seconds: float) -> str:
    if seconds < 120:
        return "{:.0f} s".format(seconds)
    return "{:.0f} min".format(seconds / 60) if seconds < 7200 else "{:.1f} h".format(seconds / 3600)


class StallThreshold:
    def __init__(self, now: float, shortest: float, inherited: float = 0) -> None:
        self.shortest = shortest
        self.last = self.last_step = now  # the latest sign of life, and of training
        self._inherited, self._longest = inherited, 0.0
        self._steps = self._outputs = 0
        self._busy_at: Optional[float] = None
        self._phase: Tuple[float, str] = (float("-inf"), "")
        self._recent: Deque[bytes] = deque(maxlen=20)

    @property
    def trains(self) -> bool:
        return self._steps >= STEPS

    @property
    def known(self) -> bool:
        return self.trains or self._outputs >= OUTPUTS

    @property
    def longest(self) -> float:
        """Of its pauses, and those of the job that it continues."""
        return max(self._longest, self._inherited)

    def sign(self, now: float, step: bool = False) -> None:
        first = step and not self._steps  # Loading the data says nothing of the pace of training.
        self._longest = 0 if first else max(self._longest, now - self.last)
        self._steps += step
        self._outputs += 1
        self.last = max(self.last, now)
        self.last_step = self.last if step else self.last_step

    def output(self, now: float, text: bytes) -> None:
        """Once it trains, lines that only repeat recent ones do not count as progress."""
        lines = [_STAMP.sub(b"", line) for line in text.splitlines()[-20:]]
        step = shows_progress(text)
        repeats = text.endswith(b"\n") and all(line in self._recent for line in lines)
        self._recent.extend(line for line in dict.fromkeys(lines) if line not in self._recent)
        if step or not repeats or not self.trains:
            self.sign(now, step)
        else:
            self.busy(now)

    def busy(self, now: float) -> None:
        """Only delays the verdict: it may be validating, or spinning in a collective that will never end."""
        self._busy_at = now

    def occupied(self, now: float, phase: str) -> None:
        """Its stacks show it validating, saving or compiling. It may hang there too."""
        self._phase = now, phase

    def phase(self, now: float) -> str:
        return self._phase[1] if self._phase[0] > max(self.last, now - self.shortest) else ""

    def is_busy(self, now: float) -> bool:
        return self._busy_at is not None and self._busy_at > max(self.last, now - self.shortest)

    def verdict(self, now: float) -> Optional[str]:
        """Why it counts as stalled, if it does."""
        quiet, busy = now - self.last, self.is_busy(now)
        least = self.shortest * DOUBT ** min(2, (not self.known) + busy + bool(self.phase(now)))
        if quiet <= max(least, SLACK * self.longest):
            return None
        said = "No progress for " + span(quiet) + (", though it is not idle" if busy else "")
        return said + ("; its longest pause before was " + span(self.longest) if self.known else "")
