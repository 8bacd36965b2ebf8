"""The log of commands."""

import time
from collections.abc import Sequence

from pitboard.backends.model.plan import Done
from pitboard.tui.dialogs.dialog import Page
from pitboard.tui.look import LOOK
from pitboard.tui.widgets.outside_text import ink, line_of


def history_page(history: Sequence[Done]) -> Page:
    lines = []
    for done in reversed(history):
        lines.append(
            line_of(time.strftime("%H:%M:%S ", time.localtime(done.at)), ink(done.plan.command, LOOK.strong))
        )
        lines += [line_of(f"         {done.plan.host}: {step}") for step in done.plan.steps]
        sign, style = ("✗", LOOK.danger) if done.failed else ("✓", LOOK.good)
        lines.append(ink(f"       {sign} {done.outcome}", style))
    none = line_of("None yet. Each launch, increment and kill is listed here.")
    return Page("Commands run for you", lines or [none], indent=9)
