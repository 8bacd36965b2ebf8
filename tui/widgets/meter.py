"""A share of something, as a bar."""

from rich.style import Style
from textual.strip import Strip

from pitboard.tui.look import LOOK
from pitboard.tui.widgets.outside_text import ink


def meter(share: float | None, width: int, style: Style | None = None) -> Strip:
    """Unknown is blank, which an empty bar is not."""
    if share is None:
        return ink(" " * width)
    whole, half = divmod(round(min(1, max(0, share)) * width * 2), 2)
    return ink("━" * whole + "╸" * half, style or LOOK.busy) + ink("─" * (width - whole - half), LOOK.faint)
