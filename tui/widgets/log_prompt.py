"""The line at the foot of a log where a search, a filter or a line number is typed."""

from collections.abc import Callable
from dataclasses import dataclass

from rich.cells import cell_len
from rich.segment import Segment
from rich.style import Style
from textual.strip import Strip

from pitboard.backends.logs.sanitise import plain
from pitboard.tui.look import LOOK

LONGEST = 200


@dataclass
class Prompt:
    sign: str
    hint: str
    submit: Callable[[str], None]
    before: str = ""  # the text on each side of the caret
    after: str = ""

    @property
    def text(self) -> str:
        return self.before + self.after

    def insert(self, text: str) -> None:
        self.before += plain(text)[: LONGEST - len(self.text)]

    def edit(self, key: str) -> bool:
        """Whether this is an editing key."""
        before, after = self.before, self.after
        outcomes = {
            "backspace": (before[:-1], after),
            "delete": (before, after[1:]),
            "left": (before[:-1], before[-1:] + after),
            "right": (before + after[:1], after[1:]),
            "home": ("", self.text),
            "end": (self.text, ""),
            "ctrl+u": ("", after),
            "ctrl+w": (before[: before.rstrip().rfind(" ") + 1], after),
        }
        self.before, self.after = outcomes.get(key, (before, after))
        return key in outcomes

    def draw(self, width: int) -> Strip:
        strip = Strip(
            [
                Segment(f"{self.sign} ", LOOK.key),
                Segment(self.before, LOOK.text),
                Segment(self.after[:1] or " ", LOOK.text + Style(reverse=True)),
                Segment(self.after[1:], LOOK.text),
                Segment("" if self.text else f" {self.hint}", LOOK.muted),
            ]
        )
        hidden = max(0, cell_len(self.before) + 3 - width)
        return strip.crop(hidden, hidden + width).adjust_cell_length(width).apply_style(LOOK.selection)
