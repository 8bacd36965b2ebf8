"""Runs side by side, the best first."""

from collections.abc import Hashable, Mapping, Sequence
from typing import NamedTuple

from textual.binding import Binding

from pitboard.backends.model.chain import Chain
from pitboard.backends.model.comparison import ComparedJob, Comparison, MetricTarget, compare
from pitboard.backends.model.job import Job
from pitboard.backends.model.problem import Problem
from pitboard.backends.model.waste import CAUSES
from pitboard.tui.keyboard.hints import key_now
from pitboard.tui.look import LOOK
from pitboard.tui.panes.curves import CurvesPane, foremost
from pitboard.tui.panes.job_table import JobTable, signs_of
from pitboard.tui.panes.jobs import state_look
from pitboard.tui.panes.metrics import MetricsPane
from pitboard.tui.widgets.outside_text import ink, line_of
from pitboard.tui.widgets.table import Column, TableRow

NEEDS = {"state": 1, "last": 4, "GPUs": 5, "cost": 3, "speed-up": 3, "efficiency": 3}
NEEDS |= dict.fromkeys(CAUSES.values(), max(NEEDS.values()))
VALUE = 2  # the need of a column for a value that differs


def how_to_compare() -> str:
    return f"Mark jobs with {key_now('Space')} in the Jobs view, or select a sweep there, to rank them here."


def _column(title: str, differs: bool) -> Column:
    if differs:
        return Column(title, VALUE, widest=24, least=10, keeps_end=True)
    if title == "job":
        return Column("JOB", widest=36, least=16, keeps_end=True)
    least = 13 if title.startswith("best ") else None
    return Column(title.upper(), NEEDS.get(title, 0), right=title != "state", least=least)


class Contender(NamedTuple):
    key: Hashable
    place: int  # among the chains
    job: Job | None
    entry: ComparedJob


class ComparePane(JobTable[Contender]):
    BINDINGS = [
        Binding("enter", "app.open_job", "Details", show=False),
        Binding("right", "metric(1)", "Metric", id="spare.metric", key_display="←→", tooltip="To rank by"),
        Binding("left", "metric(-1)", "Previous metric", id="spare.previous", show=False),
        Binding("m", "chart('smooth')", "Smooth", id="spare.smooth", tooltip="The curves and the ranking"),
        Binding("x", "chart('axis')", "X axis", id="spare.axis", tooltip="Step, time or dollars"),
        Binding("y", "chart('log_scale')", "Log scale", id="spare.log_scale"),
        Binding(
            "E", "app.export", "Export", id="spare.export", tooltip="Write the series to a CSV or JSON file"
        ),
    ]
    target: MetricTarget | None = None
    _charted: MetricTarget | None = None

    def __init__(self, metrics: MetricsPane, curves: CurvesPane) -> None:
        super().__init__(id="compare")
        self.subjects: list[Hashable] = []  # the keys of rows of the jobs table
        self._metrics, self._curves = metrics, curves
        self._result = Comparison(None, None, ())
        self._cells = self._result.columns()
        self._chains: Sequence[Chain] = ()
        self._asked: object = None
        self._problem: Problem | None = None
        self._colours: dict[int, int] = {}

    @property
    def job(self) -> Job | None:
        return self.selected.job if self.selected else None

    def choose(self, subjects: Sequence[Hashable]) -> None:
        if list(subjects) != self.subjects:
            self.subjects, self.marked = list(subjects), []
            self._index = 0
            self.forget_widths()
            self.select(None)

    def follow(self, new_ids: Mapping[Hashable, Hashable]) -> None:
        self.subjects = list(dict.fromkeys(new_ids.get(key, key) for key in self.subjects))
        super().follow(new_ids)

    def _compare(self, chains: Sequence[Chain]) -> None:
        legs = [(id(leg.run), leg.job) for chain in chains for leg in chain.legs]
        metric, window = self._metrics.selected, self._curves.window
        if self._asked == (asked := (legs, self.target, metric, window)):
            return
        self._asked, self._chains, self._problem = asked, chains, None
        try:
            self._result = compare(chains, self.target, metric, window)
        except Problem as problem:
            self._result, self._problem = compare(chains, None, metric, window), problem
        self._cells = self._result.columns()

    def update(self, chains: Sequence[Chain], now: float) -> None:
        self.now = now
        self._metrics.offer(chains)
        self._compare(chains)
        result, values = self._result, self._result.differing
        # Once, so that others can be looked at.
        if result.target is not None and self._charted != self.target:
            self._charted = self.target
            self._metrics.select(result.metric)
        self.columns = [_column(title, title in values) for title in self._cells]
        self._caption()
        jobs = [chain.legs[-1].job for chain in chains]
        rows = [
            Contender(job.id if (job := jobs[place]) else place, place, job, result.entries[place])
            for place in result.order
        ]
        present = {row.key for row in rows}
        self.marked = [key for key in self.marked if key in present]
        self.show(rows, how_to_compare())
        chosen = self.selected.place if self.selected else None
        self._colours = foremost([row.place for row in self.items or rows], chosen)
        level = (result.metric, result.target) if result.metric and result.target is not None else None
        self._curves.update(chains, how_to_compare(), level, chosen, self._colours)
        self._explain()

    def _caption(self) -> None:
        result = self._result
        parts = [
            f"{key_now('t')} sets a target"
            if result.target is None
            else f"time to {result.metric} {result.target:g}"
        ]
        if any(entry.code_differs for entry in result.entries):
            parts.append(f"their code differs: {key_now('d')} shows how")
        self.caption(" · ".join(["Compare", *parts]))

    def _explain(self) -> None:
        """The line at the foot: what is wrong, or else the selected run's values that have no column."""
        self.banner, result = None, self._result
        if behind := next((leg for chain in self._chains for leg in chain.legs if leg.run.problem), None):
            self.banner = ink(f" {behind.name} is not up to date: {behind.run.problem}", LOOK.warning)
        elif self._problem and self._chains:
            self.banner = ink(f" {self._problem}", LOOK.warning)
        elif (row := self.selected) and (hidden := [t for t in self.dropped() if t in result.differing]):
            more = " ".join(f"{title}={self._cells[title](row.entry)}" for title in hidden)
            self.banner = line_of(" ", ink(row.entry.name), f" also has {more}")
        self.redraw()

    def remarks(self) -> Sequence[str]:
        result, said = self._result, list(self.note_on_border(self.job))
        if result.window > 1:
            said.append(f"ranked by the median of up to {result.window}")
        if result.metric and result.entries and not any(each.rank for each in result.entries):
            said.append(f"{result.metric} has no known best")
        return said

    def key_of(self, row: Contender) -> Hashable:
        return row.key

    def keys_in(self, row: Contender) -> Sequence[Hashable]:
        return [row.key] if row.job else []

    def is_marked(self, row: Contender) -> bool:
        return row.key in self.marked

    def passing(self, rows: Sequence[Contender], query: str) -> Sequence[Contender]:
        test, by_words = self.job_test(query), {row.key for row in super().passing(rows, query)}
        return [row for row in rows if row.key in by_words or (row.job and test(row.job))]

    def row_of(self, row: Contender) -> TableRow:
        texts = (cell(row.entry) for cell in self._cells.values())
        cells = {column.title: ink(text) for column, text in zip(self.columns, texts, strict=True)}
        colour = self._colours.get(row.place)
        cells["JOB"] = ink(row.entry.name, LOOK.text if colour is None else LOOK.series[colour])
        if row.job:
            cells["JOB"] += signs_of(row.job)
            cells["STATE"] = ink(cells["STATE"].text, state_look(row.job)[1])
        return TableRow(cells)

    def action_metric(self, count: int) -> None:
        self._curves.action_metric(count)

    async def action_chart(self, action: str) -> None:
        await self.app.run_action(action, self._curves)
