"""Fields of text that move by a shell's words, and one that shows all of a long command."""

import re
from bisect import bisect_right

from rich.cells import cell_len
from rich.text import Text
from textual import events
from textual.actions import SkipAction
from textual.binding import Binding
from textual.geometry import Offset, Region, Size
from textual.strip import Strip
from textual.widgets import Input
from textual.widgets.input import Selection

WORD = re.compile(r"""(?:'[^']*'|"(?:\\.|[^"\\])*"|\\.|\S)+""")
FLAG = re.compile(r"--?[A-Za-z][\w.-]*")
NAMED = re.compile(r"[-+~]*[A-Za-z_][\w./@-]*=")


def value_spans(text: str) -> list[tuple[int, int]]:
    """What one would change in a command: each word but a flag, and of lr=1e-4 only the number."""
    spans = []
    for word in WORD.finditer(text):
        if not FLAG.fullmatch(word[0]):
            name = NAMED.match(word[0])
            spans.append((word.start() + (name.end() if name else 0), word.end()))
    return spans


def row_starts(text: str, width: int) -> list[int]:
    """Rows break after a space, and not between a flag and its value. A cell is left for the cursor."""
    starts, used = [0], 0
    for piece in re.finditer(rf"(?:{FLAG.pattern} (?=[^\s-]|-\d))?\S+ *| +", text):
        if used and used + cell_len(piece[0].rstrip()) >= width > cell_len(piece[0].rstrip()):
            starts.append(piece.start())
            used = 0
        for index, size in enumerate(map(cell_len, piece[0]), piece.start()):
            if used and used + size > width:
                starts.append(index)
                used = 0
            used += size
    return starts + [len(text)] * (used >= width)


class TextField(Input):
    # ^r and ^f arrive through any terminal, tmux and ssh. macOS keeps ctrl with an arrow for itself.
    BINDINGS = [
        Binding("ctrl+r", "value(-1)", "Select the value before"),
        Binding("ctrl+f", "value(1)", "Select the next value"),
        Binding("alt+left", "cursor_left_word", show=False),
        Binding("alt+right", "cursor_right_word", show=False),
        Binding("ctrl+backspace,alt+backspace", "delete_left_word", show=False),
    ]

    def __init__(self, id: str, placeholder: str = "") -> None:
        super().__init__(placeholder=placeholder, id=id, compact=True, select_on_focus=False)
        self.cursor_blink = False  # It would cost a repaint twice a second.

    def _word_before(self) -> int:
        starts = (word.start() for word in re.finditer(r"\S+", self.value[: self.cursor_position]))
        return max(starts, default=0)

    def _move(self, index: int, select: bool = False) -> None:
        self.selection = Selection(self.selection.start if select else index, index)

    def action_cursor_left_word(self, select: bool = False) -> None:
        self._move(self._word_before(), select)

    def action_cursor_right_word(self, select: bool = False) -> None:
        word = re.compile(r"\S+").search(self.value, self.cursor_position)
        self._move(word.end() if word else len(self.value), select)

    def action_delete_left_word(self) -> None:
        start, end = sorted(self.selection)
        self.delete(self._word_before() if start == end else start, end)

    def action_value(self, way: int) -> None:
        """Selects it, so that typing replaces it. Past either end it comes round."""
        if spans := value_spans(self.value)[::way]:
            start, end = sorted(self.selection)
            ahead = (span for span in spans if (span[1] > end if way > 0 else span[0] < start))
            self.selection = Selection(*next(ahead, spans[0]))


class WrappedField(TextField):
    """It grows to hold its text. The arrows move among its rows, and then on to the next field."""

    BINDINGS = [Binding("up", "row(-1)", show=False), Binding("down", "row(1)", show=False)]
    _laid_out: tuple[str, int, list[int]] = "", 0, [0]

    def _starts(self, width: int | None = None) -> list[int]:
        width = max(2, self.size.width if width is None else width)
        if self._laid_out[:2] != (self.value, width):
            self._laid_out = self.value, width, row_starts(self.value, width)
        return self._laid_out[2]

    def _place(self, index: int) -> Offset:
        starts = self._starts()
        row = bisect_right(starts, index) - 1
        return Offset(cell_len(self.value[starts[row] : index]), row)

    def _index(self, place: Offset) -> int:
        starts = self._starts()
        row = max(0, min(place.y, len(starts) - 1))
        index, last = starts[row], [*starts, len(self.value) + 1][row + 1] - 1
        while index < last and cell_len(self.value[starts[row] : index + 1]) <= place.x:
            index += 1
        return index

    def get_content_height(self, container: Size, viewport: Size, width: int) -> int:
        return len(self._starts(width))

    @property
    def content_width(self) -> int:
        return 1  # so that it never scrolls sideways

    @property
    def cursor_screen_offset(self) -> Offset:
        return self.content_region.offset + self._place(self.cursor_position)

    def watch_selection(self) -> None:
        if self.has_focus:
            self.call_after_refresh(self._show_cursor)

    def _show_cursor(self) -> None:
        """A command can be taller than the room for all the fields."""
        for fields in self.screen.query("Fields"):
            top = self.cursor_screen_offset.y - fields.content_region.y + fields.scroll_offset.y
            fields.scroll_to_region(Region(0, top, 1, 1), animate=False)

    def render_line(self, y: int) -> Strip:
        starts = self._starts()
        if not self.value or y >= len(starts):
            return super().render_line(y)
        start, end = [*starts, len(self.value)][y : y + 2]
        text = Text(self.value[start:end] + " ", end="")
        if self.has_focus:
            low, high = (max(0, min(each, end) - start) for each in sorted(self.selection))
            text.stylize(self.get_component_rich_style("input--selection"), low, high)
            if self._place(self.cursor_position).y == y:
                cursor = self.cursor_position - start
                text.stylize(self.get_component_rich_style("input--cursor"), cursor, cursor + 1)
        strip = Strip(text.render(self.app.console)).adjust_cell_length(self.size.width)
        return strip.apply_style(self.rich_style)

    def action_row(self, count: int) -> None:
        place = self._place(self.cursor_position) + Offset(0, count)
        if not 0 <= place.y < len(self._starts()):
            raise SkipAction
        self._move(self._index(place))

    def _point(self, event: events.MouseEvent, select: bool) -> None:
        event.prevent_default()  # which knows of one row only
        self._move(self._index(event.get_content_offset_capture(self)), select)

    def on_mouse_down(self, event: events.MouseDown) -> None:
        self._point(event, select=False)

    def on_mouse_move(self, event: events.MouseMove) -> None:
        if event.button:
            self._point(event, select=True)

    def on_paste(self, event: events.Paste) -> None:
        """All of a command that was copied from a script, and not only its first line."""
        event.prevent_default()
        event.stop()
        lines = re.sub(r"[ \t]*\\(?:\r\n?|\n)\s*", " ", event.text).strip("\r\n").splitlines()
        self.replace("⏎".join(lines).replace("\t", " "), *self.selection)
