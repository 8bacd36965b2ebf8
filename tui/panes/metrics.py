"""The metrics of a run, from which the curves are chosen."""

import itertools
import math
from collections.abc import Sequence

from pitboard.backends.model import units
from pitboard.backends.model.chain import Chain, metrics_of
from pitboard.backends.model.curves import Series
from pitboard.tui.widgets.outside_text import ink, line_of
from pitboard.tui.widgets.table import Column, Table, TableRow


def _fills_the_chart(series: Series) -> bool:
    """As a noisy reading for each episode does, which would hide any line drawn with it."""
    recent = [value for value in series.y[-100:] if math.isfinite(value)]
    jumps = sum(abs(after - before) for before, after in itertools.pairwise(recent))
    span = [value for value in series.y[:: max(1, len(series.y) // 200)] if math.isfinite(value)]
    return len(recent) > 50 and bool(span) and jumps / len(recent) > (max(span) - min(span)) / 8


def _belong_together(one: Series, other: Series) -> bool:
    """As train and validation loss do, or the Dice of each label: alike in kind and in size."""
    if one.goal is None or (one.goal, one.unit, one.log_scale) != (other.goal, other.unit, other.log_scale):
        return False
    sizes = [abs(each.mean or math.nan) for each in (one, other)]
    return sizes[0] / 3 <= sizes[1] <= sizes[0] * 3 and not _fills_the_chart(other)


class MetricsPane(Table[str], can_focus=False):
    """It never has the focus: the keys of the chart beside it move its selection."""

    columns = (
        Column("METRIC", widest=26, keeps_end=True),
        Column("LAST", 1, right=True),
        Column("BEST", 2, right=True),
    )
    _chains: Sequence[Chain] = ()
    _current: Chain | None = None

    def update(self, chains: Sequence[Chain], current: int | None) -> None:
        """The figures are those of the chain in the `current` place."""
        self._chains, self._current = chains, chains[current] if chains and current is not None else None
        is_named = chains[1:] and self.size.width >= 30
        self.caption(f"Metrics · {self._current.name}" if self._current and is_named else "Metrics")
        self.show(metrics_of(chains), "None yet.")

    def offer(self, chains: Sequence[Chain]) -> None:
        """Only so that there is a selection, before the figures are known."""
        if not self.items or [each.name for each in chains] != [each.name for each in self._chains]:
            self.update(chains, None)

    def key_of(self, name: str) -> str:
        return name

    def row_of(self, name: str) -> TableRow:
        cells = {"METRIC": ink(name)}
        if self._current and (parts := self._current.series(name)):
            cells |= {
                "LAST": ink(units.number(parts[-1].last)),
                "BEST": line_of(units.number(self._current.best(name))),
            }
        return TableRow(cells)

    def chosen(self) -> list[str]:
        """The selected metric with the marked ones, or if none is marked, with those like it."""
        if self.selected is None:
            return []
        others = [name for name in self.items if name in self.marked]
        if not others and len(self._chains) == 1:
            latest = {name: parts[-1] for name in self.items if (parts := self._chains[0].series(name))}
            if series := latest.get(self.selected):
                others = [name for name, other in latest.items() if _belong_together(series, other)][:5]
        return list(dict.fromkeys([self.selected, *others]))
