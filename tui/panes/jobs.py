"""Jobs, with how far each has come and what ended it."""

import functools
import math
import os
from collections.abc import Hashable, Iterator, Mapping, Sequence
from dataclasses import replace

from rich.style import Style
from textual.binding import Binding
from textual.strip import Strip

from pitboard.backends.model import units
from pitboard.backends.model.chain import state_word
from pitboard.backends.model.curves import Failure
from pitboard.backends.model.job import TROUBLE_WORDS, Job
from pitboard.backends.model.run import Run
from pitboard.backends.model.snapshot import Snapshot
from pitboard.tui.job_rows import JobRow, rows_of
from pitboard.tui.keyboard.hints import key_now
from pitboard.tui.kinds import KINDS
from pitboard.tui.layout import WIDE
from pitboard.tui.look import LOOK
from pitboard.tui.panes.job_table import JobTable, signs_of
from pitboard.tui.panes.sweeps import Leader, Leaders, sweep_row
from pitboard.tui.widgets.meter import meter
from pitboard.tui.widgets.outside_text import ink, line_of
from pitboard.tui.widgets.sparkline import sparkline
from pitboard.tui.widgets.table import Column, TableRow

SPARK_POINTS = 400
MOST_KEPT = 100  # rows


def state_look(job: Job) -> tuple[str, Style]:
    return {
        "continued": ("↳", LOOK.muted),
        "restarting": ("↳", LOOK.warning),
        "running": ("●", LOOK.busy),
        "waiting": ("◌", LOOK.muted),
        "succeeded": ("✓", LOOK.good),
        "failed": ("✗", LOOK.danger),
        "killed": ("■", LOOK.muted),
        "interrupted": ("↯", LOOK.warning),
        "lost": ("!", LOOK.danger),
        "unknown": ("?", LOOK.warning),
    }[state_word(job)]


def cause_text(failure: Failure) -> str:
    return failure.message if failure.rank is None else f"rank {failure.rank}: {failure.message}"


def bad_resume_text(job: Job) -> str:
    checkpoint = os.path.basename(job.checkpoint or "")
    return f"no progress from {checkpoint}; {key_now('I')} offers the checkpoint before"


def cost_text(job: Job, run: Run, now: float) -> str:
    """So far, and in all by the time it ends."""
    seconds = job.runtime(now)
    left = run.time_left if job.state == "running" else None
    forecast = (
        f" → {units.dollars(job.cost(seconds + left))}" if seconds is not None and left is not None else ""
    )
    return units.dollars(job.cost(seconds)) + forecast


def _curve_cells(job: Job, run: Run) -> dict[str, Strip]:
    cells = {}
    if progress := run.digest.progress:
        if progress.estimated and job.state == "succeeded":  # A solver never prints the step that passes.
            progress = replace(progress, fraction=1.0, estimated=False)
        cells["PROGRESS"] = ink(progress.label)
        if progress.fraction is not None:
            cells[" "] = line_of(
                meter(progress.fraction, 8), f"{'~' * progress.estimated}{progress.fraction:.0%}".rjust(5)
            )
    if series := run.digest.series.get(run.digest.headline or ""):
        sound = math.isfinite(series.last)
        # A long name is cut to its last part, since the value must fit.
        name = series.name if len(series.name) <= 22 else series.name.rpartition("/")[2]
        cells["METRIC"] = line_of(
            f"{name} ", ink(units.number(series.last), LOOK.text if sound else LOOK.danger)
        )
        values = series.y[:: max(1, len(series.y) // SPARK_POINTS)]
        if series.log_scale:
            values = [math.log(value) if value > 0 else math.nan for value in values]
        cells["TREND"] = ink(sparkline(values, 8), LOOK.busy)
    if run.read < 1 and run.digest.series:
        cells[" "] = line_of(f"reading {run.read:.0%}")
    return cells


@functools.cache
def _columns(wide: bool) -> tuple[Column, ...]:
    """On a narrow screen, what is needed most is squeezed rather than dropped."""
    return (
        Column("JOB", widest=36, keeps_end=True, least=16),
        Column("STATE"),
        Column("HOST", 1, widest=20, least=7),
        Column("TIME", 4, right=True),
        Column("COST", 3, right=True),
        Column("PROGRESS", 1, widest=40 if wide else 22, keeps_end=not wide, least=9),
        Column(" ", 6),
        Column("METRIC", 1, widest=30, keeps_end=True, least=12),
        Column("TREND", 3),
        Column("LEFT", 1, right=True),
        Column("SPEED", 7, right=True),
        Column("1ST STEP", 8, right=True),
        Column("TRAINER", 9),
        Column("NOTE", 5, widest=24),
    )


class JobsPane(JobTable[JobRow]):
    BINDINGS = [
        Binding("enter", "open", "Details", show=False, tooltip="Or unfold a sweep"),
        Binding(
            "right", "fold(False)", "Unfold", id="spare.unfold", show=False, tooltip="A sweep or a chain"
        ),
        Binding("left", "fold(True)", "Fold", id="spare.fold", show=False),
    ]
    _snapshot: Snapshot | None = None

    def __init__(self, *, id: str) -> None:
        super().__init__(id=id)
        self.leaders = Leaders()
        self.rows: dict[Hashable, JobRow] = {}  # by key, whether on the screen or not
        self._jobs: Sequence[Job] = ()
        self._outermost: Sequence[JobRow] = ()
        self._around: dict[Hashable, JobRow] = {}  # the row that holds each
        self._unfolded: set[Hashable] = set()
        self._folded: set[Hashable] = set()  # among what a filter has found, where all starts unfolded
        self._query, self._wide = "", True
        self._found: tuple[Sequence[Job], Sequence[JobRow]] = (), ()
        self._asked: object = None
        self._to_reveal: Hashable = None
        self._made: dict[str, tuple[object, Run | None, TableRow]] = {}
        self._leading: dict[JobRow, Leader | None] = {}  # in this snapshot

    def update(self, snapshot: Snapshot) -> None:
        self._snapshot, self.now, self._leading = snapshot, snapshot.now, {}
        if snapshot.jobs != self._jobs:
            self._jobs, self._outermost = snapshot.jobs, rows_of(snapshot.jobs)
            self.rows = {each.id: each for row in self._outermost for each in row.walk()}
            self._around = {each.id: row for row in self.rows.values() for each in row.inside}
            self.marked = [key for key in self.marked if key in self.rows]
            self.leaders.forget_others({row.id for row in self._outermost})
        if self._wide != (wide := self.app.size.width >= WIDE):
            self._wide = wide
            self.forget_widths()
        self.columns, self.shortest_remark = _columns(wide), 28 if wide else 24
        self.caption("Jobs")
        self.show(self._outermost, f"No jobs yet. {key_now('L')} launches any command, here or on a host.")

    def follow(self, new_ids: Mapping[Hashable, Hashable]) -> None:
        if self.selected and self.selected.id in new_ids and self._key is None:
            self.hold_selection()
        super().follow(new_ids)
        self._unfolded |= {new for old, new in new_ids.items() if old in self._unfolded}

    def select(self, key: Hashable) -> None:
        self._to_reveal = key
        super().select(key)

    def leader_of(self, row: JobRow) -> Leader | None:
        if row.sweep and self._snapshot and row not in self._leading:
            self._leading[row] = self.leaders.of(row, self._snapshot)
        return self._leading.get(row)

    @property
    def job(self) -> Job | None:
        """The selected one, or the selected sweep's best."""
        if (row := self.selected) and (leader := self.leader_of(row)):
            return self.rows[leader.job_id].job
        return row.job if row else None

    def wanted_logs(self) -> Iterator[str]:
        """The ids of the jobs whose logs the visible rows need."""
        for row in self.in_view:
            if not row.sweep:
                yield row.id
            elif not self.leaders.is_final(row):
                yield from (job.id for job in row.jobs)

    @property
    def wanted_height(self) -> int:
        return max(2, 1 + max(len(self._all), len(self.items)) + bool(self._query or self._prompt))

    def _is_unfolded(self, row: JobRow) -> bool:
        return row.id not in self._folded if self._query else row.id in self._unfolded

    def _flat(self, rows: Sequence[JobRow]) -> Iterator[JobRow]:
        for row in self._in_order(rows) if self._sorted_by or self._reversed else rows:
            yield row
            if row.inside and self._is_unfolded(row):
                yield from self._flat(row.inside)

    def _matching(self, query: str) -> tuple[int, Sequence[JobRow]]:
        """The rows stay the same objects while the same jobs match, so that they are not made again."""
        if self._asked != (asked := (query, self._outermost, self.now // 60)) or not self._found[0]:
            self._asked, found = asked, list(filter(self.job_test(query), self._jobs))
            if found != self._found[0]:
                self._found = found, self._outermost if len(found) == len(self._jobs) else rows_of(found)
        return len(self._found[0]), self._found[1]

    def arranged(self, rows: Sequence[JobRow], query: str) -> tuple[Sequence[JobRow], str]:
        """Under a filter a sweep holds only the runs that match, and its keys act only on those."""
        if query != self._query:
            if not query and self._key in self.rows:
                self._to_reveal = self._key
            self._query, self._folded = query, set()
            if not query:
                self.forget_widths()
        if self._to_reveal in self.rows:
            key, self._to_reveal = self._to_reveal, None
            while around := self._around.get(key):
                self._unfolded.add(key := around.id)
        count = len(self._jobs)
        if query:
            count, rows = self._matching(query)
        shown = list(self._flat(rows))
        if self._key in self._around and not query:  # It has been folded away, as by joining a chain.
            keys = {row.id for row in shown}
            while self._key not in keys:
                self._key = self._around[self._key].id
        return shown, f"{count} of {len(self._jobs)}"

    def remarks(self) -> Sequence[str]:
        row = self.selected
        if row and not row.sweep and row.job.comment:
            return self.note_on_border(row.job)
        if row and row.inside and not self._is_unfolded(row):
            return [f"{key_now('→')} unfolds" + f" · press {key_now('6')} to rank" * bool(row.sweep)]
        return [f"{key_now('/')} filters · {key_now('Space')} marks"] * (
            bool(row) and not (self._wide or self._query)
        )

    def key_of(self, row: JobRow) -> str:
        return row.id

    def keys_in(self, row: JobRow) -> Sequence[Hashable]:
        return [job.id for job in row.runs]

    def words_of(self, row: JobRow) -> str:
        if row.sweep:
            return "  ".join(job.name for job in row.runs)
        job = row.job
        return "  ".join([job.name, job.id, state_word(job), *job.hosts, job.trainer, job.command_line])

    def action_fold(self, shut: bool) -> None:
        if (row := self.selected) is None:
            return
        if shut and not (row.inside and self._is_unfolded(row)):
            row = next((each for each in self.items[self._index :: -1] if each.depth < row.depth), row)
        if row.inside:
            turned = self._folded if self._query else self._unfolded
            turned.add(row.id) if shut == bool(self._query) else turned.discard(row.id)
        self._key = row.id
        self.forget_widths()
        self.prompt_changed()

    async def action_open(self) -> None:
        if (row := self.selected) and row.sweep:
            self.action_fold(self._is_unfolded(row))
        else:
            await self.app.run_action("tab('jobs')")

    def _short_name(self, row: JobRow) -> str:
        """Where room is scarce, the sweep's row above has said the start of a long one."""
        name, sweep = row.job.name, row.job.sweep
        is_cut = row.depth and len(name) > 14 and not self._wide
        return name.removeprefix(f"{sweep.name}-") if sweep and is_cut else name

    def row_of(self, row: JobRow) -> TableRow:
        """Made once for each snapshot, and an ended job's only when its log has been read further."""
        assert self._snapshot
        run, leader = self._snapshot.runs.get(row.id), self.leader_of(row)
        now = None if all(job.over for job in row.runs) else self.now
        look = row, leader, now, self._is_unfolded(row), self._wide, LOOK.version
        if not (made := self._made.get(row.id)) or made[0] != look or made[1] is not run:
            if len(self._made) > MOST_KEPT:  # They hold on to their runs.
                del self._made[next(iter(self._made))]
            made = self._made[row.id] = look, run, self._new_row(row)
        return made[2]

    def _new_row(self, row: JobRow) -> TableRow:
        job, indent, fold = row.job, "  " * row.depth, "▾" if self._is_unfolded(row) else "▸"
        if row.sweep:
            name = ink(f"{fold} ", LOOK.accent) + ink(row.sweep.name, LOOK.strong)
            stars = ink(" ★" * any(each.starred for each in row.runs), LOOK.warning)
            return sweep_row(row, name + stars, self.leader_of(row), self.now, self._wide)
        symbol, style = state_look(job)
        name = ink(f"{indent}{symbol} ", style) + ink(
            self._short_name(row), LOOK.text if job.over else LOOK.strong
        )
        name += signs_of(job) + ink(f" {fold}{len(row.inside)}" * bool(row.inside), LOOK.accent)
        drawn = self._job_row(job, name)
        if drawn.remark:
            return drawn
        last = {"TRAINER": line_of(job.trainer)}
        if job.first_step_seconds is not None:
            last["1ST STEP"] = ink(units.duration(round(job.first_step_seconds)))
        if job.comment:
            last["NOTE"] = ink(job.comment, LOOK.accent)
        return replace(drawn, cells={**drawn.cells, **last})

    def _job_row(self, job: Job, name: Strip) -> TableRow:
        assert self._snapshot
        run, now = self._snapshot.runs.get(job.id) or Run(), self._snapshot.now
        cells = {
            "JOB": name,
            "STATE": ink("stopping" if job.note == "stopping" else state_word(job), state_look(job)[1]),
            "HOST": ink(next(filter(None, (kind.host_label(job) for kind in KINDS.values())), job.host)),
            "TIME": ink(units.duration(job.runtime(now))),
        }
        if job.troubles:
            cells["STATE"] += ink(f" ⚠ {TROUBLE_WORDS[job.troubles[0].kind]}", LOOK.danger)
        elif job.state == "running" and job.pace and job.pace.wording:
            cells["STATE"] += ink(f" ↓{job.pace.wording[0]}", LOOK.warning)
        if job.hourly_cost is not None:
            cells["COST"] = ink(cost_text(job, run, now))
        if failure := job.failure or (run.digest.failure if job.state == "running" else None):
            offer = [ink(bad_resume_text(job), LOOK.warning)] if job.bad_resume else []
            return TableRow(cells, [ink(cause_text(failure), LOOK.danger), *offer])
        if job.export and job.note and job.state == "succeeded":
            return TableRow(cells, [ink(job.note, LOOK.good)])
        unfinished = job.stopped_in_vain
        if job.note and (job.state != "killed" or unfinished) and job.note != "stopping":
            note = next(filter(None, (kind.note(job) for kind in KINDS.values())), job.note)
            return TableRow(cells, [ink(note, LOOK.muted if job.state == "waiting" else LOOK.warning)])
        curves = _curve_cells(job, run)
        for kind in KINDS.values():
            if remark := kind.remark(job, run):
                return TableRow(cells, [remark])
            curves = kind.figures(job, run, curves)
        if not self._wide and (label := curves.get("PROGRESS")):
            count = label.text.partition(" · ")[0]
            curves["PROGRESS"] = ink(count.rpartition(" ")[2] if len(count) > 12 and "/" in count else count)
        if job.state == "running" and (progress := run.digest.progress) and (speed := run.speed):
            curves["SPEED"] = ink(units.pace(speed, progress.unit))
            curves["LEFT"] = ink("~" * progress.estimated + units.duration(run.time_left))
        if (run.digest.warnings or job.cautions) and not job.troubles:
            cells["STATE"] += ink(" ⚠", LOOK.warning)
        host = self._snapshot.host(job.host)
        stale = not job.over and host is not None and host.is_stale(now)
        return TableRow(cells | curves, [] if curves else [line_of(job.note or job.command_line)], stale)
