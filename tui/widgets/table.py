"""A table that builds only its visible rows, drops columns to fit, and keeps its selection on an item."""

import itertools
from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Generic, TypeVar

from textual import events
from textual.binding import Binding
from textual.message import Message
from textual.strip import Strip

from pitboard.tui.look import LOOK
from pitboard.tui.widgets.outside_text import clip, ink, notice, tinted
from pitboard.tui.widgets.pane import Pane
from pitboard.tui.widgets.prompt import Prompt, Prompting
from pitboard.tui.widgets.sheet import FAR

T = TypeVar("T")
GAP = 2


@dataclass(frozen=True)
class Column:
    title: str
    need: int = 0  # The higher it is, the sooner the column is dropped.
    right: bool = False
    widest: int = 40


@dataclass(frozen=True)
class Row:
    cells: Mapping[str, Strip]  # by column title
    # What follows the last cell, to the end of the line. Later parts go if there is no room for them.
    remark: Sequence[Strip] = field(default=())
    stale: bool = False


class Table(Prompting, Pane, Generic[T]):
    BINDINGS = [
        Binding("slash", "filter", "Filter", key_display="/"),
        Binding("escape", "clear", "Clear filter"),
        Binding("c", "copy", "Copy the row", show=False),
        Binding("up,k", "move(-1)", "Up", show=False),
        Binding("down,j", "move(1)", "Down", show=False),
        Binding("pageup", "move(-10)", "Page up", show=False),
        Binding("pagedown", "move(10)", "Page down", show=False),
        Binding("g,home", f"move(-{FAR})", "First", show=False),
        Binding("G,end", f"move({FAR})", "Last", show=False),
    ]

    class Moved(Message):
        """The selection, or something else that other panes depend on, has changed."""

    @dataclass
    class Copied(Message):
        text: str

    def __init__(self, *, id: str | None = None) -> None:
        super().__init__(id=id)
        self.columns: Sequence[Column] = ()
        self.items: Sequence[T] = ()  # those that pass the filter
        self.shortest_remark = 28  # Columns are dropped to leave a remark this much room.
        self.marked: list[Hashable] = []
        self.banner: Strip | None = None  # a line that stays at the foot
        self._all: Sequence[T] = ()
        self._key: Hashable = None
        self._index = self._top = self._header_rows = 0
        self._filter = self._placeholder = ""
        self._widths: dict[str, int] = {}

    def key_of(self, item: T) -> Hashable:
        raise NotImplementedError

    def row_of(self, item: T) -> Row:
        raise NotImplementedError

    def words_of(self, item: T) -> str:
        """What the filter searches, and what is copied."""
        row = self.row_of(item)
        return "  ".join(strip.text.strip() for strip in [*row.cells.values(), *row.remark])

    @property
    def selected(self) -> T | None:
        return self.items[self._index] if self.items else None

    @property
    def in_view(self) -> Sequence[T]:
        return self.items[self._top : self._top + self.size.height] if self.display else ()

    @property
    def wanted_height(self) -> int:
        return max(2, len(self._all) + 1 + (self.banner is not None))

    def show(self, items: Sequence[T], placeholder: str = "") -> None:
        self._all, self._placeholder = items, placeholder
        wanted = (self._prompt.text if self._prompt else self._filter).lower().split()
        self.items = [item for item in items if self._passes(item, wanted)] if wanted else items
        keys = [self.key_of(item) for item in self.items]
        self._index = keys.index(self._key) if self._key in keys else max(0, min(self._index, len(keys) - 1))
        hidden = len(keys) > self.size.height - self._header_rows - (self.banner is not None) > 0
        place = f"{self._index + 1} of {len(keys)}" if hidden else ""
        self.show_status(f"filter: {' '.join(wanted)} · {len(keys)} of {len(items)}" if wanted else place)
        self.redraw()

    def _passes(self, item: T, wanted: list[str]) -> bool:
        words = self.words_of(item).lower()
        return all(word in words for word in wanted)

    def select(self, key: Hashable) -> None:
        """The item need not be there yet."""
        self._key, self._filter = key, ""
        self.show(self._all, self._placeholder)

    def hold_selection(self) -> None:
        """From now on the selection follows its item, and no longer stays on the first row."""
        if (item := self.selected) is not None:
            self._key = self.key_of(item)

    # Drawing

    def _fit(self, rows: Sequence[Row], width: int) -> list[Column]:
        # Widths only grow, so that columns do not jitter as readings change or rows scroll.
        for row in rows:
            for title, cell in row.cells.items():
                self._widths[title] = max(self._widths.get(title, len(title)), cell.cell_length)
        known = [column for column in self.columns if column.title in self._widths]
        kept: list[Column] = []
        for column in sorted(known, key=lambda column: column.need):
            tried = [each for each in known if each is column or each in kept]
            if not column.need or self._room_for(tried, rows) <= width:
                kept = tried
        return kept

    def _room_for(self, columns: Sequence[Column], rows: Sequence[Row]) -> int:
        ends = list(itertools.accumulate(self._width(column) + GAP for column in columns))
        before_remark = {title for row in rows if row.remark for title in row.cells}
        starts = [end for column, end in zip(columns, ends, strict=True) if column.title in before_remark]
        return max(ends[-1] - GAP, starts[-1] + self.shortest_remark if starts else 0)

    def _width(self, column: Column) -> int:
        return min(self._widths[column.title], column.widest)

    def _line(self, row: Row, columns: Sequence[Column], width: int) -> Strip:
        filled = max((index for index, column in enumerate(columns) if column.title in row.cells), default=-1)
        parts = []
        for column in columns[: filled + 1]:
            cell = clip(row.cells.get(column.title, Strip([])), self._width(column))
            room = " " * (self._width(column) - cell.cell_length)
            parts += [ink(room), cell, ink(" " * GAP)] if column.right else [cell, ink(room + " " * GAP)]
        line = Strip.join(parts)
        for index, part in enumerate(row.remark):
            if index and line.cell_length + part.cell_length > width:
                break
            line = line + part + ink(" " * GAP)
        line = clip(line.crop(0, line.cell_length - GAP), width)
        return tinted(line, LOOK.stale) if row.stale else line

    def draw(self, width: int, height: int) -> list[Strip]:
        foot = (
            [self._prompt.draw(width)] if self._prompt else [clip(self.banner, width)] if self.banner else []
        )
        room = height - len(foot)
        self._header_rows = int(room > min(len(self.items), 5))
        room -= self._header_rows
        self._top = max(0, min(self._top, self._index, len(self.items) - room), self._index - room + 1)
        items = self.items[self._top : self._top + room]
        rows = [self.row_of(item) for item in items]
        if rows:
            columns = self._fit(rows, width - 1)
            header = Row({column.title: ink(column.title.strip(), LOOK.muted) for column in columns})
            lines = [ink(" ") + self._line(header, columns, width - 1)] * self._header_rows
            for index, (item, row) in enumerate(zip(items, rows, strict=True), self._top):
                chosen = index == self._index
                sign = "✚" if self.key_of(item) in self.marked else "▌" if chosen else " "
                line = ink(sign, LOOK.accent) + self._line(row, columns, width - 1)
                lines.append(
                    line.adjust_cell_length(width).apply_style(LOOK.selection)
                    if chosen and self.lit
                    else line
                )
        else:
            text = "Nothing matches. Esc shows everything." if self._all else self._placeholder
            lines = notice(text, width, height - len(foot))
        return lines + [Strip([])] * (height - len(foot) - len(lines)) + foot

    @property
    def lit(self) -> bool:
        return self.has_focus or not self.can_focus

    def watch_has_focus(self, _has_focus: bool) -> None:
        super().watch_has_focus(_has_focus)
        self.redraw()

    # Keys and mouse

    def action_move(self, count: int) -> None:
        self._index = max(0, min(self._index + count, len(self.items) - 1))
        self.hold_selection()
        self.redraw()
        self.post_message(self.Moved())

    def action_mark(self) -> None:
        if (item := self.selected) is not None:
            key = self.key_of(item)
            self.marked = (
                [each for each in self.marked if each != key] if key in self.marked else [*self.marked, key]
            )
            self.action_move(0)

    def action_filter(self) -> None:
        self.ask(Prompt("/", "show only rows with these words", self._set_filter, self._filter))

    def action_clear(self) -> None:
        self._set_filter("")
        self.prompt_changed()

    def _set_filter(self, text: str) -> None:
        self._filter = text

    def prompt_changed(self) -> None:
        self.show(self._all, self._placeholder)
        self.refresh_bindings()
        self.post_message(self.Moved())

    def action_copy(self) -> None:
        if (item := self.selected) is not None:
            self.app.copy_to_clipboard(self.words_of(item))
            self.post_message(self.Copied(self.words_of(item)))

    def check_action(self, action: str, parameters: tuple[object, ...]) -> bool | None:
        return action != "clear" or bool(self._filter)

    def on_click(self, event: events.Click) -> None:
        if (place := event.get_content_offset(self)) and place.y >= self._header_rows:
            self.action_move(self._top + place.y - self._header_rows - self._index)

    def on_mouse_scroll_up(self, event: events.MouseScrollUp) -> None:
        self.action_move(-1)

    def on_mouse_scroll_down(self, event: events.MouseScrollDown) -> None:
        self.action_move(1)
