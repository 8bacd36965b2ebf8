"""A dialog of fields, made from options."""

import asyncio
import re
import shlex
from collections.abc import Awaitable, Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from textual.binding import Binding
from textual.suggester import SuggestFromList
from textual.widget import Widget
from textual.widgets import Input

from pitboard.backends.actions.action import Values
from pitboard.backends.agent.shared import secrets
from pitboard.backends.logs.sanitise import plain
from pitboard.backends.model.option import Option, command
from pitboard.backends.model.problem import Problem
from pitboard.backends.model.sweep_options import grid
from pitboard.tui.dialogs.dialog import Dialog, problem_lines
from pitboard.tui.dialogs.fields import Fields, Fold, SuggestionLine, labelled
from pitboard.tui.dialogs.text_fields import TextField, WrappedField, value_spans
from pitboard.tui.widgets.picker import Picker

LONGEST = 100_000
TYPING_PAUSE = 0.3
WORD_KEYS = "^r ^f select the value before or after · ^w deletes a word"
TALL = 44  # rows of a screen on which nothing needs folding
Source = Callable[..., Awaitable[Sequence[str]]]


def _field(option: Option) -> Input | Picker:
    if option.is_switch:
        return Picker(["no", "yes"], id=option.name, remark=option.help)
    return (WrappedField if option.parse in (command, grid) else TextField)(option.name, option.help)


def _joined(words: Sequence[str]) -> str:
    """As `shlex.join`, but a {placeholder} needs no quotes here."""
    bare = (re.sub(r"\{[\w.-]+\}", "x", word) for word in words)
    return " ".join(w if shlex.quote(b) == b else shlex.quote(w) for w, b in zip(words, bare, strict=True))


@dataclass
class _Suggestions:
    source: Source
    after: Sequence[str]
    asked_for: tuple[str, ...] | None = None
    offers: Sequence[str] = ()
    remark: str = ""


class Form(Dialog[None]):
    BINDINGS = [Binding("enter", "accept", "Accept"), Binding("ctrl+n", "next_offer", "Next suggestion")]
    keys = "↑↓ fields · Enter accepts · Esc cancels"
    unfolded = 8  # A long form shows its first fields, and any other that holds something.

    def __init__(
        self,
        title: str,
        verb: str,
        options: Sequence[Option],
        values: Values,
        accept: Callable[[Values], None] = lambda values: None,
    ) -> None:
        super().__init__(title, verb)
        self.options, self._start, self._accept = options, values, accept
        self.fields = {option.name: _field(option) for option in options}
        self._filled: dict[str, tuple[str, str]] = {}  # each field's real text, and what was shown for it
        self._rows: dict[str, Widget] = {}
        self._fold, self._suggestion_line = Fold(id="fold"), SuggestionLine()
        long = len(options) > self.unfolded + 1
        rare = options[self.unfolded :] if long else ()
        self._folded = [each for each in rare if f"#{each.name}" != self.AUTO_FOCUS]
        self._suggestions: dict[str, _Suggestions] = {}

    def rows(self) -> list[Widget]:
        self._rows = {
            option.name: labelled(option.label, self.fields[option.name]) for option in self.options
        }
        return [*self._rows.values(), self._fold]

    def body(self) -> Iterable[Widget]:
        return [Fields(*self.rows()), self._suggestion_line, self.note]

    def on_mount(self) -> None:
        if self.app.size.height >= TALL:
            self._folded = []
        self.fill(self._start)

    # The fold

    def _show_fold(self) -> None:
        for option in self.options:
            self._rows[option.name].display = option not in self._folded
        self._fold.show([option.label for option in self._folded])

    def on_fold_opened(self) -> None:
        first, self._folded = self._folded[:1], []
        self._show_fold()
        for option in first:
            self.set_focus(self.fields[option.name])
            self.call_after_refresh(self.fields[option.name].scroll_visible, animate=False)

    # Suggestions

    def suggest(self, name: str, source: Source, after: Sequence[str] = ()) -> None:
        """Offer what `source` finds. It is given the text of the `after` fields, whenever that changes."""
        self._suggestions[name] = _Suggestions(source, after)

    def _show_suggestions(self) -> None:
        for name, each in self._suggestions.items():
            given = tuple(self.fields[other].value for other in each.after)
            if given != each.asked_for:
                pause = 0 if each.asked_for is None else TYPING_PAUSE
                each.asked_for = given
                self._offer(name, (), "looking for suggestions…")
                # The line's own worker, since the form's are cancelled at each new plan.
                self._suggestion_line.run_worker(
                    self._look_up(name, given, pause), group=name, exclusive=True
                )
        option = next((each for each in self.options if self.fields[each.name] is self.focused), None)
        if option is None or not isinstance(self.focused, Input):
            self._suggestion_line.show("")
        elif (found := self._suggestions.get(option.name)) and (found.offers or found.remark):
            self._suggestion_line.show(found.remark, found.offers, self.focused.value)
        elif option.parse is command and value_spans(self.focused.value)[1:]:
            self._suggestion_line.show(WORD_KEYS)
        else:
            self._suggestion_line.show(
                f"{option.label}: {option.help}"
                if self.focused.value or len(option.help) > self.focused.size.width
                else ""
            )

    async def _look_up(self, name: str, given: Sequence[str], pause: float) -> None:
        await asyncio.sleep(pause)
        try:
            self._offer(name, [plain(each, LONGEST) for each in await self._suggestions[name].source(*given)])
        except Problem as problem:
            self._offer(name, (), f"no suggestions: {problem.message}")
        self._show_suggestions()

    def _offer(self, name: str, offers: Sequence[str], remark: str = "") -> None:
        self._suggestions[name].offers, self._suggestions[name].remark = list(dict.fromkeys(offers)), remark
        if isinstance(field := self.fields[name], Input):
            field.suggester = SuggestFromList(offers)

    def action_next_offer(self) -> None:
        field = self.focused
        if isinstance(field, Input) and (found := self._suggestions.get(field.id or "")) and found.offers:
            index = found.offers.index(field.value) + 1 if field.value in found.offers else 0
            self.on_suggestion_line_picked(SuggestionLine.Picked(found.offers[index % len(found.offers)]))

    def on_suggestion_line_picked(self, event: SuggestionLine.Picked) -> None:
        if isinstance(field := self.focused, Input):
            field.value, field.cursor_position = event.text, len(event.text)

    def on_descendant_focus(self) -> None:
        self._show_suggestions()

    def on_input_changed(self, event: Input.Changed) -> None:
        self._show_suggestions()

    def on_picker_changed(self, event: Picker.Changed) -> None:
        self._show_suggestions()

    # Values

    def fill(self, values: Values) -> None:
        for option in self.options:
            value, field = values.get(option.name), self.fields[option.name]
            written = option.write(value)
            text = _joined(written) if isinstance(value, list | tuple | Mapping) else "".join(written)
            if written[:2] == ["bash", "-c"] and option.read(written[-1]) == written:
                text = written[-1]  # as it was typed, so that words added to it reach the script
            # A script's lines are shown on one, in a way that can be undone.
            shown = plain(secrets.mask(text).replace("\n", "⏎"), LONGEST)
            self._filled[option.name] = text, shown
            if isinstance(field, Input):
                field.value, field.cursor_position = shown, len(shown)
            elif text:
                field.value = shown
            elif option.is_switch:
                field.value = "no"
        self._folded = [each for each in self._folded if self._filled[each.name][0] in ("", "no")]
        self._show_fold()
        self._show_suggestions()

    def put(self, name: str, text: str) -> None:
        """Fills one field as `fill` would, and shows it."""
        self._filled[name] = text, plain(text, LONGEST)
        self.fields[name].value = self._filled[name][1]
        self._folded = [each for each in self._folded if not (text and each.name == name)]
        self._show_fold()

    def typed(self, option: Option) -> str:
        typed, (text, shown) = self.fields[option.name].value, self._filled[option.name]
        return text if typed == shown else secrets.reveal(typed.replace("⏎", "\n").strip(), text)

    def values(self) -> dict[str, Any]:
        return {option.name: option.read(self.typed(option), option.label) for option in self.options}

    def on_input_submitted(self) -> None:
        self.action_accept()

    def action_accept(self) -> None:
        try:
            self._accept(self.values())
        except Problem as problem:
            self.note.show(problem_lines(problem))
        else:
            self.close(None)
