"""A dialog of one-line fields, made from options."""

import shlex
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any

from textual.binding import Binding
from textual.containers import Horizontal, VerticalScroll
from textual.widget import Widget
from textual.widgets import Input, Label

from pitboard.backends.agent.rules import secrets
from pitboard.backends.logs.sanitise import plain
from pitboard.backends.model.option import Option
from pitboard.backends.model.problem import Problem
from pitboard.tui.dialogs.dialog import Dialog, problem_lines
from pitboard.tui.widgets.choice import Choice

LONGEST = 100_000


def labelled(label: str, widget: Widget) -> Horizontal:
    return Horizontal(Label(label), widget, classes="field")


def _field(option: Option) -> Input | Choice:
    if option.is_switch:
        return Choice(["no", "yes"], id=option.name, remark=option.help)
    return Input(placeholder=option.help, id=option.name, compact=True, select_on_focus=False)


class Fields(VerticalScroll, can_focus=False, inherit_bindings=False):
    """Scrolls to the field with the focus, and leaves the arrow keys to the form."""


class Form(Dialog[None]):
    BINDINGS = [Binding("enter", "accept", "Accept")]
    keys = "↑↓ fields · Enter accepts · Esc cancels"

    def __init__(
        self,
        title: str,
        verb: str,
        options: Sequence[Option],
        values: Mapping[str, Any],
        accept: Callable[[dict[str, Any]], None] = lambda values: None,
    ) -> None:
        super().__init__(title, verb)
        self.options, self._start, self._accept = options, values, accept
        self.fields = {option.name: _field(option) for option in options}
        self._filled: dict[str, tuple[str, str]] = {}  # each field's real text, and what was shown for it

    def rows(self) -> list[Widget]:
        return [labelled(option.label, self.fields[option.name]) for option in self.options]

    def body(self) -> Iterable[Widget]:
        return [Fields(*self.rows()), self.note]

    def on_mount(self) -> None:
        self.fill(self._start)

    def fill(self, values: Mapping[str, Any]) -> None:
        for option in self.options:
            value, field = values.get(option.name), self.fields[option.name]
            written = option.write(value)
            text = shlex.join(written) if isinstance(value, list | tuple | Mapping) else "".join(written)
            if written[:2] == ["bash", "-c"] and option.read(written[-1]) == written:
                text = written[-1]  # as it was typed, so that words added to it reach the script
            # A script's lines are shown on one, in a way that can be undone.
            shown = plain(secrets.mask(text).replace("\n", "⏎"), LONGEST)
            self._filled[option.name] = text, shown
            if isinstance(field, Input):
                field.value, field.cursor_position = shown, len(shown)
            elif text:
                field.value = shown

    def values(self) -> dict[str, Any]:
        values = {}
        for option in self.options:
            typed, (text, shown) = self.fields[option.name].value, self._filled[option.name]
            if typed != shown:
                text = secrets.reveal(typed.replace("⏎", "\n").strip(), text)
            values[option.name] = option.read(text, option.label)
        return values

    def on_input_submitted(self) -> None:
        self.action_accept()

    def action_accept(self) -> None:
        try:
            self._accept(self.values())
        except Problem as problem:
            self.note.show(problem_lines(problem))
        else:
            self.close(None)
