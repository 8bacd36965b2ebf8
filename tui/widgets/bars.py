"""The lines at the top and bottom of the screen."""

from collections.abc import Callable, Sequence

from rich.style import Style
from textual import events
from textual.binding import ActiveBinding, Binding
from textual.strip import Strip

from pitboard.tui.look import LOOK
from pitboard.tui.widgets.outside_text import clip, ink, line_of
from pitboard.tui.widgets.picture import Picture

ALWAYS = ("question_mark", "q")


class Bar(Picture, can_focus=False):
    """Words that can be clicked in place of their keys."""

    DEFAULT_CSS = "Bar { height: 1; }"
    _keys: Sequence[tuple[int, str | None]] = ()  # where each word ends, and its key

    def compose_line(
        self, left: Sequence[tuple[Strip, str | None]], right: Sequence[tuple[Strip, str | None]], width: int
    ) -> list[Strip]:
        gap = width - sum(strip.cell_length for strip, _ in [*left, *right])
        line, self._keys = Strip([]), []
        for strip, key in [*left, (ink(" " * gap), None), *right]:
            line += strip
            self._keys.append((line.cell_length, key))
        return [clip(line, width)]

    def on_click(self, event: events.Click) -> None:
        if key := next((key for end, key in self._keys if event.x < end), None):
            self.app.simulate_key(key)


class TitleBar(Bar):
    _tabs: Sequence[str] = ()
    _current = ""
    _summary: Sequence[Strip] = ()

    def show(self, tabs: Sequence[str], current: str, summary: Sequence[Strip]) -> None:
        """The summary's most important part comes last, and is the last to go."""
        self._tabs, self._current, self._summary = tabs, current, summary
        self.redraw()

    def _tab(self, number: int, title: str, short: bool) -> Strip:
        if title == self._current:
            return ink(f" {number} {title} ", LOOK.strong + LOOK.selection)
        return line_of(ink(f" {number}", LOOK.accent), " " if short else f" {title} ")

    def draw(self, width: int, height: int) -> list[Strip]:
        name = ink(" pitboard ", LOOK.busy + Style(bold=True))
        parts = list(self._summary)
        for short in (False, True):
            tabs = [
                (self._tab(number, title, short), str(number)) for number, title in enumerate(self._tabs, 1)
            ]
            room = width - name.cell_length - sum(tab.cell_length for tab, _ in tabs)
            if not parts or parts[-1].cell_length + 1 <= room:
                break
        while parts[1:] and sum(part.cell_length + 3 for part in parts) > room:
            del parts[0]
        summary = line_of(*[piece for part in parts for piece in (" · ", part)][1:], " ")
        return self.compose_line([(name, None), *tabs], [(summary, None)], width)


class KeyBar(Bar):
    """The focused pane's keys. One that does not apply is dimmed, and says why if pressed."""

    def __init__(self, applies: Callable[[Binding], bool] = lambda binding: True) -> None:
        super().__init__()
        self._applies = applies

    def on_mount(self) -> None:
        self.screen.bindings_updated_signal.subscribe(self, lambda _: self.redraw())

    def _word(self, binding: Binding) -> tuple[Strip, str]:
        applies = self._applies(binding)
        key = ink(f" {self.app.get_key_display(binding)}", LOOK.key if applies else LOOK.stale)
        return key + ink(f" {binding.description} ", LOOK.text if applies else LOOK.stale), binding.key

    def _rank(self, active: ActiveBinding) -> int:
        """The actions on what the pane shows come first, then its other keys, then the app's."""
        acts, in_pane = "act(" in active.binding.action, active.node is not self.app
        if not in_pane:
            return 1 if acts and getattr(self.screen.focused, "about_a_job", False) else 4
        return 0 if acts else 3 if active.binding.id else 2  # Only the general widgets' keys have ids.

    def draw(self, width: int, height: int) -> list[Strip]:
        shown: dict[str, ActiveBinding] = {}
        for active in self.screen.active_bindings.values():
            if active.binding.show:
                shown.setdefault(active.binding.action, active)
        ranked = sorted(shown.values(), key=self._rank)
        right = [self._word(each.binding) for each in ranked if each.binding.key in ALWAYS]
        bindings = [each.binding for each in ranked if each.binding.key not in ALWAYS]
        room = width - sum(strip.cell_length for strip, _ in right)
        while bindings and sum(self._word(binding)[0].cell_length for binding in bindings) > room:
            bindings.pop()
        left = [self._word(binding) for binding in bindings]
        return self.compose_line(left, right, width)
