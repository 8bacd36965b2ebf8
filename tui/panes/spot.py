"""Spot prices: a table of zones, and the history of the selected type."""

import bisect

from textual.binding import Binding

from pitboard.backends.model import units
from pitboard.backends.model.price import DAY, PriceHistory
from pitboard.backends.model.snapshot import Snapshot
from pitboard.tui.look import LOOK
from pitboard.tui.panes import aws_notes
from pitboard.tui.panes.plots import ChartPane
from pitboard.tui.widgets.chart import Line, Plot
from pitboard.tui.widgets.outside_text import ink, line_of
from pitboard.tui.widgets.sparkline import sparkline
from pitboard.tui.widgets.table import Column, Row, Table

KEYS = [
    Binding("d", "app.days", "Days", tooltip="1, 7, 30 or 90 days of history"),
    Binding("e", "app.edit_prices", "Types", tooltip="Choose the types, regions and days"),
    Binding("enter", "app.tab('spot')", "All prices", show=False),
]
NO_PRICES = "AWS has no Spot prices for these types. e changes them."
TREND = 14


def _days(history: PriceHistory) -> str:
    return f"{(history.end - history.start) / DAY:.0f} d"


def _trend(history: PriceHistory) -> str:
    moments = (history.start + (history.end - history.start) * step / (TREND - 1) for step in range(TREND))
    places = (bisect.bisect_right(history.steps, moment, key=lambda step: step[0]) for moment in moments)
    return sparkline([history.steps[place - 1][1] if place else None for place in places], TREND)


class PricesPane(Table[PriceHistory]):
    BINDINGS = [*KEYS]

    def __init__(self) -> None:
        super().__init__(id="prices")
        self.columns = (
            Column("TYPE"),
            Column("ZONE", 1),
            Column("NOW", right=True),
            Column("LOW", 3, right=True),
            Column("HIGH", 3, right=True),
            Column("MEAN", 2, right=True),
            Column("ON-DEMAND", 2, right=True),
            Column("SAVING", 4, right=True),
            Column("TREND", 5),
        )
        self._stale = False

    def update(self, snapshot: Snapshot, every_zone: bool) -> None:
        """Cheapest first within each type; with little room, only the cheapest."""
        reading = snapshot.prices
        found = reading.value if reading else ()
        types = list(dict.fromkeys(each.type for each in found))
        rows = sorted(found, key=lambda each: (types.index(each.type), each.current))
        if not every_zone:
            rows = [next(each for each in rows if each.type == kind) for kind in types]
        self._stale = bool(reading and reading.stale)
        self.banner = aws_notes.banner(reading, snapshot.now, every_zone)
        self.caption(f"Spot prices · {_days(found[0])}" if found else "Spot prices")
        self.show(rows, aws_notes.placeholder(reading, "Spot prices", NO_PRICES))

    def key_of(self, history: PriceHistory) -> tuple[str, str]:
        return history.type, history.zone

    def row_of(self, history: PriceHistory) -> Row:
        prices = {
            "LOW": history.min,
            "HIGH": history.max,
            "MEAN": history.mean,
            "ON-DEMAND": history.on_demand,
        }
        cells = {
            "TYPE": ink(history.type),
            "ZONE": line_of(history.zone),
            "NOW": ink(units.dollars(history.current, 4), LOOK.strong),
            **{title: ink(units.dollars(price, 4)) for title, price in prices.items()},
            "SAVING": ink(units.whole(history.saving and history.saving * 100, "%"), LOOK.good),
            "TREND": ink(_trend(history), LOOK.busy),
        }
        return Row(cells, stale=self._stale)


class PriceChartPane(ChartPane):
    BINDINGS = [
        *KEYS,
        Binding("down,j", "other(1)", "Type", key_display="↑↓"),
        Binding("up,k", "other(-1)", "Previous type", show=False),
    ]

    def __init__(self, table: PricesPane) -> None:
        super().__init__(id="price-chart")
        self._table = table
        self._shown: object = None

    def action_other(self, count: int) -> None:
        self._table.action_move(count)

    def update(self, snapshot: Snapshot) -> None:
        reading, chosen = snapshot.prices, self._table.selected
        if reading is None or chosen is None:
            self.caption("Spot prices")
            self.show(None, aws_notes.placeholder(reading, "Spot prices", NO_PRICES))
            self._shown = None
            return
        stale = f" · stale {units.duration(snapshot.now - chosen.end)}" if reading.stale else ""
        saving = f", {chosen.saving:.0%} below on-demand" if chosen.saving and chosen.saving > 0 else ""
        self.caption(
            f"Spot {chosen.type} · {chosen.region} · {_days(chosen)}{stale}",
            self.status or f"{chosen.zone} {units.dollars(chosen.current, 3)}/h{saving}",
        )
        zones = [each for each in reading.value if (each.type, each.region) == (chosen.type, chosen.region)]
        if zones != self._shown:
            self._shown = zones
            lines = [
                Line(
                    each.zone.rpartition("-")[2],
                    [at for at, _ in each.steps],
                    [price for _, price in each.steps],
                    steps=True,
                )
                for each in zones
            ]
            if chosen.on_demand:
                lines.append(Line("on-demand", [chosen.end], [chosen.on_demand], reference=True))
            key = chosen.type, chosen.region, _days(chosen)
            self.show(Plot(key, lines, "date", "dollars", x_range=(chosen.start, chosen.end)))
