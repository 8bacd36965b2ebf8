"""Log formats, one to a file. Every Format subclass in this folder is found and used."""

import importlib
import pkgutil
from collections.abc import Mapping, Sequence
from functools import cache
from typing import Any

from pitboard.backends.logs.collected import LogState
from pitboard.backends.logs.line import Line, Lines
from pitboard.backends.logs.tracks import Track
from pitboard.backends.model.curves import Fact
from pitboard.backends.model.driving import Driving


class Format:
    name: str
    # Texts of which every line for this format holds one. Case, digits, signs and spaces do not count.
    cues: tuple[str, ...] = ()
    heading_cues: tuple[str, ...] = ()  # These count only among the last words of a line, and not in a path.
    headline: tuple[str, ...] = ()  # series for the job row, best first; reading may change it
    order = 50  # lower is offered a line earlier
    general = False  # names the log only if no particular format does
    stopgap = False  # Its series are shown only if no other format finds a curve.

    def __init__(self, log: LogState) -> None:
        self.log = log
        self.lines = 0

    def read(self, line: Line) -> bool:
        """Takes what the line holds. Returns True if it is this format's, so that no other sees it."""
        raise NotImplementedError

    def record(
        self, line: Line, values: Mapping[str, float], x: float | None, unit: str = "step", **how: Any
    ) -> list[Track]:
        """LogState.record under this format's name, which also notes where the clock stands."""
        grown = self.log.record(self.name, line, values, x, unit, **how) if values else []
        self.log.tick(line, how.get("weight", 1.0))
        return grown

    def skim(self, lines: Lines, start: int) -> int:
        """For very dense formats: takes the lines from `start` on in one go, and returns where it stopped.

        The line before was this format's. Only lines with its route may be taken, to the effect that
        `read` would have had, and only those with no route passed over.
        """
        return start

    def restart(self) -> None:
        """Another run of a sweep begins in the same log."""

    def facts(self) -> Mapping[str, Fact]:
        return {}

    def driving(self) -> Driving | None:
        return None

    def warnings(self) -> Sequence[str]:
        return ()


@cache
def discover() -> tuple[type[Format], ...]:
    found = []
    for entry in pkgutil.iter_modules(__path__):
        module = importlib.import_module(f"{__name__}.{entry.name}")
        for value in vars(module).values():
            if isinstance(value, type) and issubclass(value, Format) and value.__module__ == module.__name__:
                found.append(value)
    return tuple(sorted(found, key=lambda kind: (kind.order, kind.name)))
