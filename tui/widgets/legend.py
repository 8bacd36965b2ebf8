"""A chart's legend, abbreviated until it fits."""

from collections.abc import Iterator
from os.path import commonprefix
from typing import NamedTuple

from rich.cells import cell_len
from rich.segment import Segment
from rich.style import Style
from textual.strip import Strip

from pitboard.backends.logs.sanitise import plain
from pitboard.tui.look import LOOK
from pitboard.tui.widgets.outside_text import shorten

LEVEL = "╌"


class LegendEntry(NamedTuple):
    swatch: str
    style: Style
    label: str
    value: str


def legend(entries: list[LegendEntry], cursor: str, width: int, rows: int) -> list[Strip]:
    """With a cursor the values matter most; without one, the names."""
    lead = [[Segment(cursor, LOOK.key)]] if cursor else []
    entries = [entry._replace(label=plain(entry.label, 60)) for entry in entries]
    items: list[list[Segment]] = []
    for version in _briefer(entries, keep_values=bool(cursor)):
        items = [_item(entry) for entry in version]
        if strips := _pack(lead + items, width, rows):
            return strips
    for count in reversed(range(min(len(items), width))):
        more = [Segment(f"+{len(items) - count}", LOOK.muted)]
        if strips := _pack([*lead, *items[:count], more], width, rows):
            return strips
    return [Strip(lead[0] if lead else [])]


def _briefer(entries: list[LegendEntry], keep_values: bool) -> Iterator[list[LegendEntry]]:
    yield entries
    # Zones and runs differ at the end of their names: us-east-1a and us-east-1b become 1a and 1b.
    names = [entry.label for entry in entries if entry.swatch != LEVEL]
    shared = commonprefix(names) if len(set(names)) > 1 else ""  # noqa: RUF071 (not paths)
    start = max(shared[: min(map(len, names), default=1) - 1].rfind(mark) for mark in "-_/ ") + 1
    if start and all(name[start:].isdigit() for name in names):
        start = 0
    entries = [e if e.swatch == LEVEL else e._replace(label=e.label[start:]) for e in entries]
    yield entries
    if not keep_values:
        entries = [e if e.swatch == LEVEL else e._replace(value="") for e in entries]
    for longest in (60, 24, 16, 12, 9, 6, 4, *((0,) if keep_values else ())):
        cut = [entry._replace(label=shorten(entry.label, longest)) for entry in entries]
        if not keep_values and len({each.label for each in cut}) < len({each.label for each in entries}):
            return  # A few names that can be told apart say more.
        yield cut


def _item(entry: LegendEntry) -> list[Segment]:
    words = [(entry.label, LOOK.muted), (entry.value, LOOK.muted if entry.swatch == LEVEL else LOOK.text)]
    return [
        Segment(entry.swatch, entry.style),
        *(Segment(f" {text}", style) for text, style in words if text),
    ]


def _pack(items: list[list[Segment]], width: int, rows: int) -> list[Strip] | None:
    lines: list[list[Segment]] = []
    room = 0
    for item in items:
        length = sum(cell_len(segment.text) for segment in item)
        if length + 2 <= room:
            lines[-1] += [Segment("  "), *item]
            room -= length + 2
        elif length <= width and len(lines) < rows:
            lines.append(list(item))
            room = width - length
        else:
            return None
    return [Strip(line) for line in lines]
