"""The lines at the top and bottom of the screen."""

from collections.abc import Callable, Iterator, Sequence
from itertools import accumulate

from rich.style import Style
from textual import events
from textual.binding import Binding
from textual.strip import Strip

from pitboard.tui.keyboard.footer import in_footer
from pitboard.tui.keyboard.hints import key_now
from pitboard.tui.look import LOOK
from pitboard.tui.terminal.internals import default_bindings
from pitboard.tui.widgets.cached_pane import CachedPane
from pitboard.tui.widgets.outside_text import clip, ink, line_of

ALWAYS = ("help", "quit")
NAME = " pitboard "
SHORT_TITLES = {"Instances": "EC2", "DeepRacer": "Race"}


class Bar(CachedPane, can_focus=False):
    """Words that can be clicked in place of their keys."""

    DEFAULT_CSS = "Bar { height: 1; }"
    _keys: Sequence[tuple[int, str | None]] = ()  # where each word ends, and its key

    def compose_line(
        self, left: Sequence[tuple[Strip, str | None]], right: Sequence[tuple[Strip, str | None]], width: int
    ) -> list[Strip]:
        gap = width - sum(strip.cell_length for strip, _ in [*left, *right])
        words = [*left, (ink(" " * gap), None), *right]
        ends = accumulate(strip.cell_length for strip, _ in words)
        self._keys = [(end, key) for end, (_, key) in zip(ends, words, strict=True)]
        return [clip(Strip.join(strip for strip, _ in words), width)]

    def on_click(self, event: events.Click) -> None:
        if key := next((key for end, key in self._keys if event.x < end), None):
            self.press(key)

    def press(self, key: str) -> None:
        self.app.simulate_key(key)


class Shortcuts(Bar):
    """A dialog's other keys."""

    _words: Sequence[tuple[str, str]] = ()

    def show(self, words: Sequence[tuple[str, str]]) -> None:
        self._words = words
        self.redraw()

    def draw(self, width: int, height: int) -> list[Strip]:
        words = [
            (ink(key.replace("ctrl+", "^"), LOOK.key) + ink(f" {text}  "), key) for key, text in self._words
        ]
        return self.compose_line(words, [], width)


class TitleBar(Bar):
    _tabs: Sequence[str] = ()
    _current = ""
    _summary: Sequence[Strip] = ()
    _brief: Strip | None = None

    def show(
        self, tabs: Sequence[str], current: str, summary: Sequence[Strip], brief: Strip | None = None
    ) -> None:
        """The summary's most important part comes last, and never goes; `brief` may stand for it."""
        self._tabs, self._current, self._summary, self._brief = tabs, current, summary, brief
        self.redraw()

    def _tab(self, number: int, title: str, shown: str, pad: str) -> Strip:
        key = key_now(str(number))
        key = "" if " " in key else key  # It has been taken away.
        if title == self._current:
            title = shown if shown == SHORT_TITLES.get(title) else title
            name = ink(
                f"{pad}{key} {title}{pad}" if key else f"{pad}{title}{pad}", LOOK.strong + LOOK.selection
            )
            return name if pad else ink(" ") + name
        return line_of(
            ink(f" {key}", LOOK.accent), f"{' ' * bool(key and shown)}{shown or title * (not key)}{pad}"
        )

    def _tab_rows(self) -> Iterator[list[tuple[Strip, str | None]]]:
        """Ever narrower. The product's name goes before any tab's does."""
        short = [SHORT_TITLES.get(title, title) for title in self._tabs]
        forms = [(NAME, self._tabs, " "), (NAME, self._tabs, ""), ("", self._tabs, ""), ("", short, "")]
        forms += [("", [title[:letters] for title in short], "") for letters in (4, 3, 0)]
        for name, titles, pad in forms:
            numbered = enumerate(zip(self._tabs, titles, strict=True), 1)
            yield [
                (ink(name, LOOK.busy + Style(bold=True)), None),
                *((self._tab(number, *both, pad), str(number)) for number, both in numbered),
            ]

    def press(self, key: str) -> None:
        """Runs the digit's default action, since the key itself may have been remapped."""
        if binding := next((each for each in default_bindings(type(self.app)) if each.key == key), None):
            self.app.call_later(self.app.run_action, binding.action)

    def draw(self, width: int, height: int) -> list[Strip]:
        parts = list(self._summary)
        for tabs in self._tab_rows():
            room = width - sum(tab.cell_length for tab, _ in tabs)
            if not parts or parts[-1].cell_length + 2 <= room:
                break
            if not tabs[0][0].cell_length and self._brief and self._brief.cell_length + 2 <= room:
                parts = [self._brief]
                break
        while parts[1:] and sum(part.cell_length + 3 for part in parts) > room:
            del parts[0]
        summary = line_of(*[piece for part in parts for piece in (" · ", part)][1:], " ")
        return self.compose_line(tabs, [(summary, None)], width)


class KeyBar(Bar):
    """The focused pane's keys. One that does not apply is dimmed, and says why if pressed."""

    def __init__(self, judge: Callable[[], Callable[[Binding], bool]]) -> None:
        """`judge` gives the test of whether a key applies just now."""
        super().__init__()
        self._judge = judge

    def on_mount(self) -> None:
        self.screen.bindings_updated_signal.subscribe(self, lambda _: self.redraw())

    def _word(self, binding: Binding, applies: bool) -> tuple[Strip, str]:
        key = ink(f" {self.app.get_key_display(binding)}", LOOK.key if applies else LOOK.stale)
        return key + ink(f" {binding.description} ", LOOK.text if applies else LOOK.stale), binding.key

    def draw(self, width: int, height: int) -> list[Strip]:
        ranked, applies = in_footer(self.screen.active_bindings.values(), self.screen.focused), self._judge()
        right = [self._word(each, True) for each in ranked if each.action in ALWAYS]
        room = width - sum(strip.cell_length for strip, _ in right)
        left = []
        for binding in (each for each in ranked if each.action not in ALWAYS):
            word = self._word(binding, applies(binding))
            if word[0].cell_length > room + 2:  # The blank at each end of the line can go.
                break
            room -= word[0].cell_length
            left.append(word)
        if room < 0 and left and right:
            left[0] = left[0][0].crop(1), left[0][1]
            right[-1] = right[-1][0].crop(0, right[-1][0].cell_length - 1), right[-1][1]
        return self.compose_line(left, right, width)
