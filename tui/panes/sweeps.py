"""A sweep as a whole: its best run, its row in the jobs table and its details."""

from collections import Counter
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from textual.strip import Strip

from pitboard.backends.model import units
from pitboard.backends.model.chain import Chain, Leg
from pitboard.backends.model.job import STATES, Job
from pitboard.backends.model.ranking import best_first, standings, usual_metric
from pitboard.backends.model.run import Run
from pitboard.backends.model.snapshot import Snapshot
from pitboard.tui.job_rows import JobRow
from pitboard.tui.keyboard.hints import key_now
from pitboard.tui.look import LOOK
from pitboard.tui.widgets.outside_text import ink, line_of
from pitboard.tui.widgets.sheet import field
from pitboard.tui.widgets.table import TableRow

UNREAD = Run()
TROUBLED = ("failed", "lost", "unknown", "interrupted")


class Leader(NamedTuple):
    job_id: str
    metric: str
    score: float


class _Judged(NamedTuple):
    asked: object  # the jobs and the smoothing
    runs: list[int]  # Runs are replaced, never changed, so the same objects mean the same result.
    digests: object  # held, so that those ids are not given to others
    leader: Leader | None
    final: bool


def _is_read(job: Job, run: Run) -> bool:
    has_all = run.read >= 1 and (run.scalars is not None or not job.metrics_size)
    return job.over and not job.alive and has_all


class Leaders:
    """Each sweep's best run. That of an ended sweep is remembered, so that its logs need not be kept."""

    def __init__(self) -> None:
        self.window = 1
        self._judged: dict[str, _Judged] = {}

    def _asked(self, row: JobRow) -> object:
        return self.window, row.jobs

    def is_final(self, row: JobRow) -> bool:
        return bool((known := self._judged.get(row.id)) and known.final and known.asked == self._asked(row))

    def of(self, row: JobRow, snapshot: Snapshot) -> Leader | None:
        jobs = row.jobs
        runs = [snapshot.runs.get(job.id, UNREAD) for job in jobs]
        known, asked, ids = self._judged.get(row.id), self._asked(row), list(map(id, runs))
        if known and known.asked == asked and known.runs == ids:
            return known.leader
        final = all(map(_is_read, jobs, runs))
        if known and known.asked == asked and known.final and not final:  # Some have been let go.
            self._judged[row.id] = known._replace(runs=[], digests=None)
            return known.leader
        chains = [
            Chain(tuple(Leg("", snapshot.runs.get(job.id, UNREAD)) for job in reversed(run.jobs)))
            for run in row.inside
        ]
        ranked = standings(chains, metric := usual_metric(chains), self.window)
        score = ranked[first := best_first([each.rank for each in ranked])[0]].score
        leader = Leader(row.inside[first].id, metric, score) if metric and score is not None else None
        self._judged[row.id] = _Judged(asked, ids, runs, leader, final)
        return leader

    def forget_others(self, keys: set[str]) -> None:
        self._judged = {key: each for key, each in self._judged.items() if key in keys}


def values_text(job: Job) -> str:
    return " ".join(f"{name}={value}" for name, value in job.sweep.values.items()) if job.sweep else ""


def _state(runs: Sequence[Job]) -> Strip:
    counts = Counter(job.state for job in runs)
    wrong = sum(job.state in TROUBLED or (bool(job.troubles) and not job.over) for job in runs)
    if all(job.over for job in runs):
        if state := next((each for each in TROUBLED if counts[each]), None):
            return ink(f"{wrong} {state if counts[state] == wrong else 'failed'}", LOOK.danger)
        return ink("done", LOOK.good) if counts["succeeded"] else ink("killed", LOOK.muted)
    state = next(each for each in ("running", "waiting", "unknown") if counts[each])
    style = {"running": LOOK.busy, "waiting": LOOK.muted, "unknown": LOOK.warning}[state]
    return ink(f"{counts[state]} {state}", style) + ink(f" ✗{wrong}" * bool(wrong), LOOK.danger)


def sweep_row(row: JobRow, name: Strip, leader: Leader | None, now: float, wide: bool) -> TableRow:
    runs = row.runs
    hosts = list(dict.fromkeys(host for job in runs for host in job.hosts))
    remark = ink(f"{sum(job.over for job in runs)}/{len(runs)} done")
    if leader and (best := next((job for job in runs if job.id == leader.job_id), None)):
        score = f"{leader.metric} " * wide + units.number(leader.score)
        which = f"{best.name}  {values_text(best)}" if wide else values_text(best) or best.name
        remark = line_of(remark, "  best ", ink(score, LOOK.good), " ", ink(which))
    host = ink(f"{len(hosts)} hosts" if hosts[1:] else hosts[0])
    began = min((job.started for job in row.jobs if job.started), default=None)
    ended = max((job.ended or 0) if job.over else now for job in runs)
    time = (
        {"TIME": ink(units.duration(began and ended - began))} if wide else {}
    )  # Its best run needs the room.
    return TableRow({"JOB": name, "STATE": _state(runs), "HOST": host, **time}, [remark])


def sweep_lines(row: JobRow, leader: Leader | None) -> Iterator[Strip]:
    runs = row.runs
    counts = Counter(job.state for job in runs)
    states = ", ".join(f"{counts[state]} {state}" for state in STATES if counts[state])
    yield field("Runs", line_of(ink(states), f" · {key_now('→')} unfolds; press {key_now('6')} to rank them"))
    if leader and (best := next((job for job in runs if job.id == leader.job_id), None)):
        yield field("Best", f"{best.name}, with {leader.metric} {units.number(leader.score)}")
    values: dict[str, dict[str, None]] = {}
    for job in runs:
        for name, value in job.sweep.values.items() if job.sweep else ():
            values.setdefault(name, {})[value] = None
    if values:
        yield field("Values", "  ".join(f"{name}={','.join(each)}" for name, each in values.items()))
    hosts = Counter(host for job in runs for host in job.hosts)
    yield field("Hosts", ", ".join(f"{count} on {host}" for host, count in hosts.items()))
