"""Works out what a chain of jobs has wasted, from its alerts and from the saves that it went back to."""

import itertools
import math
from collections.abc import Iterable, Sequence
from dataclasses import replace

from pitboard.backends.model import units
from pitboard.backends.model.cost import Span, joined
from pitboard.backends.model.job import Job
from pitboard.backends.model.waste import CAUSES, Waste, WastePart

LARGE_SHARE, LARGE_SECONDS = 0.1, 10  # of the chain's time


def _alerted(job: Job, kind: str) -> list[Span]:
    """A loss that became a number again had not spoilt the weights."""
    raised = [each for each in (job.alerts.raised if job.alerts else ()) if each.kind == kind]
    return [
        ((each.since or each.time) + job.skew, (each.cleared or math.inf) + job.skew)
        for each in raised
        if kind == "stall" or not each.cleared
    ]


def _gone_back_to(job: Job) -> float:
    began_again = any(each.kind == "began_again" for each in job.troubles)
    return 0 if began_again else (job.redoes_from or math.inf) + job.skew


def _within(spans: Iterable[Span], start: float, end: float) -> float:
    return sum(last - first for first, last in joined((max(start, a), min(end, b)) for a, b in spans))


def _seconds_by_cause(job: Job, undone_from: float, now: float) -> list[float]:
    start, spans, counted, parts = job.started or 0, list[Span](), 0.0, []
    for more in (_alerted(job, "stall"), _alerted(job, "nan"), [(undone_from, math.inf)]):
        spans += more
        parts.append(_within(spans, start, start + (job.runtime(now) or 0)) - counted)
        counted += parts[-1]
    return parts


def _advice(chain: Sequence[Job], seconds: Sequence[Sequence[float]]) -> str | None:
    """For the largest cause. `seconds` has each job's, by cause."""
    totals = [sum(each) for each in zip(*seconds, strict=True)]
    cause, may_restart = list(CAUSES)[totals.index(max(totals))], chain[-1].restarts
    if cause == "stalls":
        alerts = [
            e for job in chain if job.alerts for e in job.alerts.raised if e.kind == "stall" and e.since
        ]
        unnoticed = sum(each.time - (each.since or 0) for each in alerts)
        if not may_restart and totals[0] > 2 * unnoticed:
            saved = units.duration(totals[0] - unnoticed)
            return f"--restarts would have ended each stall at its alert, and saved {saved}"
        took = units.duration(unnoticed)
        return f"Noticing its stalls took {took}; a lower stall_minutes is quicker" if alerts else None
    if cause == "divergence":
        saved = units.duration(totals[1])
        return None if may_restart else f"--restarts would have rolled it back at once, and saved {saved}"
    if any(each.kind == "began_again" for job in chain for each in job.troubles):
        return f"A resume that loads its checkpoint would have saved {units.duration(totals[2])}"
    # Saving more often does not help a job that was undone for another's sake, or failed as it started.
    ends = [(job, (heir.redoes_from or 0) + heir.skew) for job, heir in itertools.pairwise(chain)]
    losses = [spent[2] for (job, at), spent in zip(ends, seconds, strict=False) if at >= (job.started or 0)]
    usual = max((job.saves_every or 0 for job in chain), default=0)
    every = min(usual or math.inf, 2 * max(losses, default=0)) / 4
    saved_seconds = sum(
        max(0.0, each - every / 2) for each in losses
    )  # A stop loses half of that on average.
    if every < 1 or saved_seconds < totals[2] / 4:
        return None
    before = f", not every {units.duration(usual)}," if usual else ""
    return (
        f"Saving every {units.duration(every)}{before} would have saved about {units.duration(saved_seconds)}"
    )


def waste_of(chain: Sequence[Job], now: float) -> Waste:
    """Of jobs that continue each other, the oldest first."""
    undone_from, seconds = math.inf, list[list[float]]()
    for job in reversed(chain):
        seconds.insert(0, _seconds_by_cause(job, undone_from, now))
        undone_from = min(undone_from, _gone_back_to(job)) if job.started else undone_from
    parts = []
    for cause, each in zip(CAUSES, zip(*seconds, strict=True), strict=True):
        costs = [job.cost(spent) for job, spent in zip(chain, each, strict=True)]
        parts.append(WastePart(cause, sum(each), None if None in costs else sum(filter(None, costs))))
    total, ran = sum(part.seconds for part in parts), sum(job.runtime(now) or 0 for job in chain)
    is_large = total >= max(LARGE_SECONDS, LARGE_SHARE * ran)
    return Waste(tuple(parts), _advice(chain, seconds) if is_large else None)


def with_waste(jobs: Sequence[Job], now: float) -> list[Job]:
    """Each with that of its chain so far."""
    by_id = {job.id: job for job in jobs}

    def of(job: Job) -> Job:
        chain, seen = [job], {job.id}
        while (parent := by_id.get(chain[-1].parent_id or "")) and parent.id not in seen:
            chain.append(parent)
            seen.add(parent.id)
        return replace(job, wasted=waste_of(chain[::-1], now))

    return [
        of(job) if job.parent_id or _alerted(job, "stall") or _alerted(job, "nan") else job for job in jobs
    ]
