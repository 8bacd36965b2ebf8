"""The parts of a form: its rows, the fold that hides rare ones, and the line of suggestions."""

from collections.abc import Sequence
from dataclasses import dataclass

from textual import events
from textual.binding import Binding
from textual.containers import Horizontal, VerticalScroll
from textual.message import Message
from textual.strip import Strip
from textual.widget import Widget
from textual.widgets import Label

from pitboard.tui.look import LOOK
from pitboard.tui.widgets.cached_pane import CachedPane
from pitboard.tui.widgets.outside_text import clip, ink, line_of


class Labelled(Horizontal):
    def on_click(self) -> None:
        self.children[-1].focus()


def labelled(label: str, widget: Widget) -> Horizontal:
    return Labelled(Label(label, markup=False), widget, classes="field")


class Fields(VerticalScroll, can_focus=False, inherit_bindings=False):
    """Scrolls to the field with the focus, and leaves the arrow keys to the form."""


class Fold(CachedPane):
    """Stands for the hidden fields. Moving down through it opens it; Tab passes it by."""

    DEFAULT_CSS = "Fold { height: 1; }"
    BINDINGS = [Binding("down,right,space,enter", "open", "More fields")]
    _labels: Sequence[str] = ()

    class Opened(Message):
        pass

    def show(self, labels: Sequence[str]) -> None:
        self._labels, self.display = labels, bool(labels)
        self.redraw()

    def draw(self, width: int, height: int) -> list[Strip]:
        count = ink(f"▸ {len(self._labels)} more", LOOK.chosen if self.has_focus else LOOK.accent)
        return [clip(line_of(count, " " * (17 - count.cell_length), ", ".join(self._labels)), width)]

    def action_open(self) -> None:
        self.post_message(self.Opened())

    def on_click(self) -> None:
        self.action_open()


class SuggestionLine(CachedPane, can_focus=False):
    """Under the fields: what could go in the one that has the focus."""

    DEFAULT_CSS = "SuggestionLine { height: 1; }"
    _remark = _typed = ""
    _offers: Sequence[str] = ()
    _ends: Sequence[tuple[int, str]] = ()

    @dataclass
    class Picked(Message):
        text: str

    def show(self, remark: str, offers: Sequence[str] = (), typed: str = "") -> None:
        self._remark, self._offers, self._typed = remark, offers, typed
        self.redraw()

    def draw(self, width: int, height: int) -> list[Strip]:
        self._ends = []
        if not self._offers:
            return [clip(line_of(" " * 17 if len(self._remark) + 17 <= width else "", self._remark), width)]
        first = self._offers.index(self._typed) if self._typed in self._offers else 0
        line = ink("^n", LOOK.key) + line_of(f" {first + 1} of {len(self._offers)}".ljust(14))
        self._ends.append((line.cell_length, self._offers[first]))
        for offer in [*self._offers[first:], *self._offers[:first]]:
            line += ink(f" {offer} ", LOOK.strong + LOOK.selection if offer == self._typed else LOOK.accent)
            self._ends.append((line.cell_length, offer))
            line += ink("·", LOOK.faint)
        return [clip(line.crop(0, line.cell_length - 1), width)]

    def on_click(self, event: events.Click) -> None:
        if offer := next((offer for end, offer in self._ends if event.x < end), None):
            self.post_message(self.Picked(offer))
