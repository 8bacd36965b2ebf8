"""What the panes of AWS data say when it is missing or old."""

from typing import Any

from textual.strip import Strip

from pitboard.backends.model import units
from pitboard.backends.model.reading import Reading
from pitboard.tui.look import LOOK
from pitboard.tui.widgets.outside_text import ink


def placeholder(reading: Reading[Any] | None, what: str, none: str) -> str:
    if reading is None:
        return f"For {what}, run `aws configure` or set AWS_PROFILE."
    if reading.problem:
        return str(reading.problem)
    return f"Reading {what}…" if reading.at is None else "\n".join(reading.warnings) or none


def banner(reading: Reading[Any] | None, now: float, roomy: bool) -> Strip | None:
    if reading is None or not reading.value or reading.at is None:
        return None
    if problem := reading.problem:
        # The cure first, since a narrow pane cuts the line short.
        text = " · ".join(
            filter(None, [f" ! stale {units.duration(now - reading.at)}", problem.hint, problem.message])
        )
        return ink(text, LOOK.warning)
    return ink(f" {reading.warnings[0]}", LOOK.muted) if reading.warnings and roomy else None
