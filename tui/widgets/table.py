"""A table that builds only its visible rows, drops columns to fit, and keeps its selection on an item."""

import itertools
from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass
from typing import Generic, TypeVar

from rich.cells import cell_len
from rich.segment import Segment
from rich.style import Style
from textual import events
from textual.binding import Binding
from textual.message import Message
from textual.strip import Strip

from pitboard.tui.look import LOOK
from pitboard.tui.terminal.internals import default_bindings
from pitboard.tui.widgets.outside_text import clip, ink, notice, tinted
from pitboard.tui.widgets.pane import Copied
from pitboard.tui.widgets.prompt import Prompt, Prompting
from pitboard.tui.widgets.sheet import FAR
from pitboard.tui.widgets.sorting import Rank, rank, sort_ranked

T = TypeVar("T")
GAP = 2
WIDE = 100  # Here there are too many columns to tell apart without their titles.
BLANK = Strip([])
PICTURES = ("TREND", "LAST MIN")  # columns with nothing to sort by
NO_MATCH = "Nothing matches."


@dataclass(frozen=True)
class Column:
    title: str
    need: int = 0  # The higher it is, the sooner the column is dropped.
    right: bool = False
    widest: int = 40
    keeps_end: bool = False  # A long cell is cut in its middle, and keeps its last word.
    least: int | None = None  # It is squeezed this far before it, or one needed more, is dropped.


@dataclass(frozen=True, eq=False)
class TableRow:
    cells: Mapping[str, Strip]  # by column title
    # What follows the last cell, to the end of the line. Later parts go if there is no room for them.
    remark: Sequence[Strip] = ()
    stale: bool = False


def _cut_in_middle(cell: Strip, room: int) -> Strip:
    """A name before a figure gives way to it, as in `mean_dice 0.76`."""
    word = cell_len(cell.text.rpartition(" ")[2])
    tail = word + 1 if 1 < word <= room and cell.text[0].isalnum() else max(0, room - 4)
    if room - tail < 4:
        return cell.crop(cell.cell_length - word) if word <= room else clip(cell, room)
    return clip(cell, room - tail) + cell.crop(cell.cell_length - tail)


class Table(Prompting, Generic[T]):
    BINDINGS = [
        Binding("slash", "filter", "Filter", key_display="/"),
        Binding(
            "less_than_sign", "sort", "Sort", id="table.sort", tooltip="By the next column, or as at first"
        ),
        Binding("tilde", "reverse", "Reverse", show=False, tooltip="Turn the order round"),
        Binding("escape", "clear", "Clear filter"),
        Binding("c", "copy", "Copy the row", show=False),
        Binding("up,k", "move(-1)", "Up", show=False),
        Binding("down,j", "move(1)", "Down", show=False),
        Binding("pageup", "move(-10)", "Page up", show=False),
        Binding("pagedown", "move(10)", "Page down", show=False),
        Binding("g,home", f"move(-{FAR})", "First", show=False),
        Binding("G,end", f"move({FAR})", "Last", show=False),
    ]
    columns: Sequence[Column] = ()
    stale = False  # Every row is then dimmed.
    always_titled = False  # Otherwise a short pane gives its titles' line to one more row.
    filter_hint = "show only rows with these words"

    class Moved(Message):
        """The selection, or something else that other panes depend on, has changed."""

    def __init__(self, *, id: str | None = None) -> None:
        super().__init__(id=id)
        self.items: Sequence[T] = ()  # those that pass the filter
        self.shortest_remark = 28  # Columns are dropped to leave a remark this much room.
        self.marked: list[Hashable] = []
        self.banner: Strip | None = None  # a line that stays at the foot
        self._all: Sequence[T] = ()
        self._key: Hashable = None
        self._index = self._top = self._header_rows = 0
        self._filter = self._placeholder = ""
        self._widths: dict[str, int] = {}
        self._lines: tuple[object, dict[TableRow, Strip]] = None, {}  # as last drawn, and for what columns
        self._squeezed: dict[str, int] = {}
        self.no_match = NO_MATCH
        self._spare = 0  # room that no column needs, which a clipped one may take
        self._sorted_by: str | None = None
        self._reversed = False
        self._ends: list[tuple[int, str]] = []  # of the columns on the screen

    def key_of(self, item: T) -> Hashable:
        raise NotImplementedError

    def row_of(self, item: T) -> TableRow:
        raise NotImplementedError

    def belongs_above(self, item: T) -> bool:
        """Whether it is part of the item before, and stays under it in any order."""
        return False

    def words_of(self, item: T) -> str:
        """What the filter searches, and what is copied."""
        row = self.row_of(item)
        return "  ".join(strip.text.strip() for strip in [*row.cells.values(), *row.remark])

    def passing(self, items: Sequence[T], query: str) -> Sequence[T]:
        wanted = query.lower().split()
        return [item for item in items if all(map(self.words_of(item).lower().__contains__, wanted))]

    def arranged(self, items: Sequence[T], query: str) -> tuple[Sequence[T], str]:
        """The items to show, in order, and how many passed the filter of how many."""
        shown = self.passing(items, query) if query else items
        if self._sorted_by or self._reversed:
            passed = set(map(self.key_of, shown))
            shown = [item for item in self._in_order(items) if self.key_of(item) in passed]
        return shown, f"{len(shown)} of {len(items)}"

    def is_marked(self, item: T) -> bool:
        return self.key_of(item) in self.marked

    def remarks(self) -> Sequence[str]:
        """For the bottom border."""
        return ()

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
        query = " ".join((self._prompt.text if self._prompt else self._filter).split())
        self.no_match = NO_MATCH
        self.items, passed = self.arranged(items, query)
        keys = [self.key_of(item) for item in self.items]
        self._index = keys.index(self._key) if self._key in keys else max(0, min(self._index, len(keys) - 1))
        hidden = len(keys) > self.size.height - self._header_rows - (self.banner is not None) > 0
        place = f"{self._index + 1} of {len(keys)}" if hidden else ""
        if query:  # A change of the border repaints the whole pane, so it does not echo what is being typed.
            place = passed if self._prompt else f"filter: {query} · {passed}"
        order = (
            f"by {self._sorted_by.lower()} {self._arrow}" if self._sorted_by else "reversed" * self._reversed
        )
        marks = f"{len(self.marked)} marked" * bool(self.marked)
        self.show_status(" · ".join(filter(None, [*self.remarks(), marks, order, place])))
        self.redraw()

    @property
    def _arrow(self) -> str:
        return "↓" if self._reversed else "↑"

    def _in_order(self, items: Sequence[T]) -> list[T]:
        """A missing reading comes last either way. A family goes where its first reading does."""
        families: list[list[tuple[Rank, T]]] = []
        for item in items:
            cell = self.row_of(item).cells.get(self._sorted_by) if self._sorted_by else None
            if not (families and self.belongs_above(item)):
                families.append([])
            families[-1].append((rank(cell.text) if cell else (), item))
        if not self._sorted_by:
            return [item for family in reversed(families) for _, item in family]
        ranked = []
        for head, *members in families:
            family = [head, *sort_ranked(members, self._reversed)]
            ranked.append((next((each for each, _ in family if each), ()), family))
        return [item for _, family in sort_ranked(ranked, self._reversed) for _, item in family]

    def select(self, key: Hashable) -> None:
        """The item need not be there yet."""
        self._key, self._filter = key, ""
        self.show(self._all, self._placeholder)

    def hold_selection(self) -> None:
        """From now on the selection follows its item, and no longer stays on the first row."""
        if (item := self.selected) is not None:
            self._key = self.key_of(item)

    # Drawing

    def _fit(self, rows: Sequence[TableRow], width: int) -> list[Column]:
        # Widths only grow, so that columns do not jitter as readings change or rows scroll.
        for row in rows:
            for title, cell in row.cells.items():
                if cell.cell_length > self._widths.get(title, -1):
                    self._widths[title] = max(len(title), cell.cell_length)
        known = [column for column in self.columns if column.title in self._widths]
        before_remark = {title for row in rows if row.remark for title in row.cells}
        self._spare, self._squeezed = 0, {}
        give = {each.title: max(0, self._width(each) - each.least) for each in known if each.least}
        kept: list[Column] = []
        for column in sorted(known, key=lambda column: column.need):
            self._squeezed = give if column.least or column.need < 2 else {}
            tried = [each for each in known if each is column or each in kept]
            if not column.need or self._room_for(tried, before_remark) <= width:
                kept = tried
        self._squeezed = {}
        for column in reversed(kept):  # Names come first, and so are cut last.
            if give.get(column.title) and (over := self._room_for(kept, before_remark) - width) > 0:
                self._squeezed[column.title] = min(over, give[column.title])
        clipped = sum(self._widths[column.title] > column.widest for column in kept)
        if clipped and kept == known:
            self._spare = max(0, width - self._room_for(kept, before_remark)) // clipped
        return kept

    def forget_widths(self) -> None:
        self._widths = {}

    def dropped(self) -> list[str]:
        """The titles of the columns that there was no room for."""
        drawn = {title for _, title in self._ends}
        return [column.title for column in self.columns if drawn and column.title not in drawn]

    def _room_for(self, columns: Sequence[Column], before_remark: set[str]) -> int:
        ends = list(itertools.accumulate(self._width(column) + GAP for column in columns))
        starts = [end for column, end in zip(columns, ends, strict=True) if column.title in before_remark]
        return max(ends[-1] - GAP, starts[-1] + self.shortest_remark if starts else 0)

    def _width(self, column: Column) -> int:
        return min(self._widths[column.title], column.widest + self._spare) - self._squeezed.get(
            column.title, 0
        )

    def _line(self, row: TableRow, columns: Sequence[Column], width: int) -> Strip:
        filled = max((index for index, column in enumerate(columns) if column.title in row.cells), default=-1)
        # One strip for the row, since making strips is most of the cost of an update.
        segments: list[Segment] = []
        length, gap = 0, Segment(" " * GAP, LOOK.text)
        for column in columns[: filled + 1]:
            room, cell = self._width(column), row.cells.get(column.title, BLANK)
            if column.keeps_end and cell.cell_length > (room := min(room, width)):
                cell = _cut_in_middle(cell, room)
            cell = clip(cell, room)
            padding = Segment(" " * (room - cell.cell_length), LOOK.text)
            segments += [padding, *cell, gap] if column.right else [*cell, padding, gap]
            length += room + GAP
        for index, part in enumerate(row.remark):
            if index and length + part.cell_length > width:
                break
            segments += [*part, gap]
            length += part.cell_length + GAP
        line = clip(Strip(segments[:-1], max(0, length - GAP)), width)
        return tinted(line, LOOK.stale) if row.stale or self.stale else line

    def _header(self, columns: Sequence[Column], width: int) -> Strip:
        parts = [ink(" ")]
        for column in columns:
            title, room = column.title.strip(), self._width(column)
            title = title[:room].rjust(room) if column.right else title[:room]
            chosen = column.title == self._sorted_by
            text = f"{title}{self._arrow * chosen}".ljust(room + GAP)
            parts.append(ink(text, LOOK.key if chosen else LOOK.muted))
        return Strip.join(parts).crop(0, width)

    def draw(self, width: int, height: int) -> list[Strip]:
        foot = (
            [self._prompt.draw(width)] if self._prompt else [clip(self.banner, width)] if self.banner else []
        )
        room = height - len(foot)
        fewest = 2 if self.always_titled else 5 if width < WIDE else 3
        self._header_rows = int(room > min(len(self.items), fewest))
        room -= self._header_rows
        self._top = max(0, min(self._top, self._index, len(self.items) - room), self._index - room + 1)
        items = self.items[self._top : self._top + room]
        rows = [self.row_of(item) for item in items]
        if rows:
            columns = self._fit(rows, width - 1)
            ends = itertools.accumulate(self._width(column) + GAP for column in columns)
            self._ends = [(end, column.title) for end, column in zip(ends, columns, strict=True)]
            lines = [self._header(columns, width)] * self._header_rows
            shape, drawn = (self._ends, width, self.stale, LOOK.version), self._lines[1]
            drawn = drawn if shape == self._lines[0] else {}
            drawn = {row: drawn.get(row) or self._line(row, columns, width - 1) for row in rows}
            self._lines = shape, drawn
            for index, (item, row) in enumerate(zip(items, rows, strict=True), self._top):
                chosen = index == self._index
                sign = "✚" if self.is_marked(item) else "▌" if chosen else " "
                style = LOOK.accent + Style(reverse=True) if chosen and sign == "✚" else LOOK.accent
                line = ink(sign, style) + drawn[row]
                if chosen and (self.has_focus or not self.can_focus):
                    line = line.adjust_cell_length(width).apply_style(LOOK.selection)
                lines.append(line)
        else:
            text = f"{self.no_match} Esc shows everything." if self._all else self._placeholder
            lines = notice(text, width, height - len(foot))
        return lines + [BLANK] * (height - len(foot) - len(lines)) + foot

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

    def _sort(self, title: str | None, reverse: bool) -> None:
        self.hold_selection()
        self._sorted_by, self._reversed = title, reverse
        self.prompt_changed()

    def _first_sort(self, title: str | None) -> None:
        """Figures start with the largest."""
        self._sort(title, any(column.right for column in self.columns if column.title == title))

    def action_sort(self) -> None:
        titles = [None, *(title for _, title in self._ends if title.strip() not in ("", *PICTURES))]
        at = titles.index(self._sorted_by) if self._sorted_by in titles else -1
        self._first_sort(titles[(at + 1) % len(titles)])

    def action_reverse(self) -> None:
        self._sort(self._sorted_by, not self._reversed)

    def action_filter(self) -> None:
        self.ask(Prompt("/", self.filter_hint, self._set_filter, self._filter))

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
            self.post_message(Copied(self.words_of(item)))

    def check_action(self, action: str, parameters: tuple[object, ...]) -> bool | None:
        return action != "clear" or bool(self._filter)

    async def on_click(self, event: events.Click) -> None:
        if (place := event.get_content_offset(self)) is None:
            return
        if place.y < self._header_rows:
            title = next((title for end, title in self._ends if place.x < end), "")
            if title.strip() not in ("", *PICTURES):
                self.action_reverse() if title == self._sorted_by else self._first_sort(title)
        elif (index := self._top + place.y - self._header_rows) < len(self.items):
            self.action_move(index - self._index)
            for binding in default_bindings(type(self)) if event.chain == 2 else ():
                if binding.key == "enter":
                    await self.run_action(binding.action)

    def on_mouse_scroll_up(self, event: events.MouseScrollUp) -> None:
        self.action_move(-1)

    def on_mouse_scroll_down(self, event: events.MouseScrollDown) -> None:
        self.action_move(1)
