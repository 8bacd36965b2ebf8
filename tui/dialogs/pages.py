"""Dialogs that are only read: help, and the log of commands."""

import time
from collections.abc import Iterable, Iterator, Sequence

from textual.app import App
from textual.binding import Binding
from textual.strip import Strip
from textual.widget import Widget

from pitboard.backends.model.plan import Done
from pitboard.tui.dialogs.dialog import Dialog
from pitboard.tui.look import LOOK
from pitboard.tui.widgets.outside_text import ink, line_of

KEY_WIDTH = 17


class Page(Dialog[None]):
    BINDINGS = [Binding("q,question_mark,at,enter", "cancel", "Close")]
    keys = "↑↓ scroll · Esc closes"

    def __init__(self, title: str, lines: Sequence[Strip], indent: int) -> None:
        super().__init__(title)
        self.note.can_focus, self.note.indent = True, indent
        self._lines = lines

    def body(self) -> Iterable[Widget]:
        return [self.note]

    def on_mount(self) -> None:
        self.note.show(self._lines)


def _key_lines(app: App[None], bindings: Iterable[Binding]) -> Iterator[Strip]:
    grouped: dict[str, list[Binding]] = {}
    for binding in bindings:
        grouped.setdefault(binding.action, []).append(binding)
    for same in grouped.values():
        keys = " ".join(dict.fromkeys(app.get_key_display(each.with_key(each.key)) for each in same))
        more = f": {same[0].tooltip[0].lower()}{same[0].tooltip[1:]}" if same[0].tooltip else ""
        yield line_of(ink(f"  {keys} ".ljust(KEY_WIDTH), LOOK.key), ink(same[0].description), more)


def help_page(app: App[None]) -> Page:
    active = list(app.screen.active_bindings.values())
    here = [each.binding for each in active if each.node is app.focused]
    here.sort(key=lambda binding: not binding.show)
    everywhere = [each.binding for each in active if each.node is app]
    everywhere.sort(key=lambda binding: "act(" not in binding.action)
    everywhere.append(Binding("tab", "next", "Next pane"))
    lines = [
        line_of("Capitals change things; lower case only looks. Jobs outlive the cockpit."),
        ink(""),
        ink("In this pane", LOOK.strong),
        *_key_lines(app, here),
        ink(""),
        ink("Everywhere", LOOK.strong),
        *_key_lines(app, everywhere),
    ]
    return Page("Help", lines, KEY_WIDTH)


def history_page(history: Sequence[Done]) -> Page:
    lines = []
    for done in reversed(history):
        lines.append(
            line_of(time.strftime("%H:%M:%S ", time.localtime(done.at)), ink(done.plan.command, LOOK.strong))
        )
        lines += [line_of(f"         {done.plan.host}: {step}") for step in done.plan.steps]
        sign, style = ("✗", LOOK.danger) if done.failed else ("✓", LOOK.good)
        lines.append(ink(f"       {sign} {done.outcome}", style))
    return Page(
        "Commands run for you",
        lines or [line_of("None yet. Each launch, increment and kill is listed here.")],
        9,
    )
