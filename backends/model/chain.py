"""A job and the jobs that it continues, as one curve."""

import bisect
import math
import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal, NamedTuple

from pitboard.backends.agent.shared.endings import Why
from pitboard.backends.model.curves import Series, terms_of
from pitboard.backends.model.job import Job
from pitboard.backends.model.problem import Problem
from pitboard.backends.model.run import Run

Axis = Literal["step", "time", "dollars"]
AXES: tuple[Axis, ...] = ("step", "time", "dollars")
GPU_USE = "GPU use"
FILES = "an event file, a trainer_state.json or a metrics.csv"


def state_word(job: Job) -> str:
    """For people. To programs, a job that was stopped so as to be continued is killed."""
    if job.awaits_restart:
        return "restarting"
    if job.is_queued_again:
        return "requeued"
    return "continued" if job.state == "killed" and job.why == Why.CONTINUED else job.state


class Leg(NamedTuple):
    """A job's part of a chain, or a log file with no job."""

    name: str
    run: Run
    job: Job | None = None

    @property
    def mark(self) -> str:
        """Where it takes over a curve. A restart's cause comes first, as the chart may cut the end."""
        trouble = self.job and self.job.restarted_for
        return f"{trouble['kind'].replace('nan', 'NaN')}: {self.name}" if trouble else self.name

    def why_no_curves(self) -> str:
        """And what would give some."""
        job, run = self.job, self.run
        if run.problem:
            return str(run.problem)
        if job and job.state == "waiting":
            return "It has not started yet."
        if run.read < 1:
            return "Reading…"
        if run.digest.failure or (job and job.failure):
            return "It failed before it reported any metric."
        if run.scalars and not job:
            return " ".join([*(f"{each}." for each in run.digest.warnings), f"It has no scalars in {FILES}."])
        has_printed = job.log_size if job else True
        why = "Nothing in its log reads as a metric" if has_printed else "It has printed nothing"
        why += f", and it has written no scalars to {FILES}" * bool(job)
        yet = " so far" if job and not job.over else ""
        cure = (
            "A line such as `step 10 loss=0.31` gives a curve, as does a pattern under [logs] in the config."
        )
        return " ".join([*(f"{each}." for each in run.digest.warnings), f"{why}{yet}.", cure])


class Spent(NamedTuple):
    seconds: float | None
    dollars: float | None


@dataclass(frozen=True)
class Curve:
    x: Sequence[float]
    y: Sequence[float]
    joins: tuple[tuple[float, str], ...]  # where each later job takes over, and its name


def _words(name: str) -> set[str]:
    return set(re.findall(r"[^\W_]+", name.lower()))


@dataclass(frozen=True)
class Chain:
    legs: tuple[Leg, ...]  # oldest first

    @property
    def name(self) -> str:
        return self.legs[-1].name

    @property
    def metrics(self) -> list[str]:
        """The names of its series, the headline first."""
        digests = [leg.run.digest for leg in reversed(self.legs)]
        names = [
            *(digest.headline for digest in digests),
            *(name for each in digests for name in each.series),
        ]
        if any(leg.run.usage.cards for leg in self.legs):
            names.append(GPU_USE)
        return list(dict.fromkeys(filter(None, names)))

    def series(self, metric: str) -> list[Series]:
        return [series for leg in self.legs if (series := leg.run.digest.find(metric))]

    def best(self, metric: str) -> float | None:
        parts = self.series(metric)
        better = max if parts and parts[-1].goal == "max" else min
        return better((part.best for part in parts if part.best is not None), default=None)

    def find_metric(self, wanted: str) -> str | None:
        """Finds a metric by its name in any spelling, or by words that only it has: `dice`, `mean_dice`."""
        found = [name for name in self.metrics if name == wanted]
        found = found or [name for name in self.metrics if _words(name) == _words(wanted)]
        found = found or [name for name in self.metrics if _words(name) >= _words(wanted)]
        if len(found) > 1:
            raise Problem(f"{wanted} could be {' or '.join(found)}", "name one of them")
        return found[0] if found else None

    def spent(self, leg: int, seconds: float | None) -> Spent:
        """From the start of the chain to so many seconds into one leg. Pauses between jobs do not count."""
        jobs = [each.job for each in self.legs[: leg + 1]]
        times = [job.runtime(job.started or 0) if job else None for job in jobs[:-1]] + [seconds]
        costs = [job.cost(time) if job else None for job, time in zip(jobs, times, strict=True)]
        return Spent(*(None if None in parts else sum(filter(None, parts)) for parts in (times, costs)))

    def reached(self, metric: str, target: float) -> tuple[float, Spent] | None:
        """The step at which the metric first reached the target, and what had been spent by then."""
        for index, leg in enumerate(self.legs):
            if (series := leg.run.digest.find(metric)) and (point := series.reached(target)):
                return point.x, self.spent(index, leg.run.seconds_at(series, point))
        return None

    def curve(self, metric: str, axis: Axis) -> Curve | None:
        """None if the axis is unknown: a log with no clock, or a host with no price."""
        xs: list[float] = []
        ys: list[float] = []
        joins = []
        for index, leg in enumerate(self.legs):
            steps, seconds, values = _points(leg.run, metric, timed=axis != "step")
            if not values:
                continue
            x = steps if axis == "step" else self._scale(index, seconds, axis)
            if x is None:
                return None
            if xs and axis == "step" and x[0] <= xs[0]:  # It counts from the start again.
                x = [xs[-1] + each for each in x]
            elif xs and axis == "step":  # It went back to its checkpoint, and what followed that is void.
                kept = bisect.bisect_left(xs, x[0])
                del xs[kept:], ys[kept:]
            if xs:
                joins.append((x[0], leg.mark))
            xs.extend(x)
            ys.extend(values)
        return Curve(xs, ys, tuple(joins))

    def _scale(self, leg: int, seconds: Sequence[float] | None, axis: Axis) -> Sequence[float] | None:
        start, next_ = (self.spent(leg, time)[axis == "dollars"] for time in (0, 1))
        if seconds is None or start is None or next_ is None:
            return None
        return [start + (next_ - start) * time for time in seconds]


def _points(
    run: Run, metric: str, timed: bool
) -> tuple[Sequence[float] | None, Sequence[float] | None, Sequence[float]]:
    if series := run.digest.find(metric):
        return series.x, run.seconds(series) if timed else None, series.y
    if metric != GPU_USE or not run.usage.cards:
        return None, None, ()
    usage, headline = run.usage, run.digest.series.get(run.digest.headline or "")
    kept = [index for index, use in enumerate(usage.gpu) if not math.isnan(use)]
    steps = None
    if headline:  # Each sample is placed at the step that the run had reached.
        by_time = headline.own_clock and run.seconds(headline)
        reached, samples = (by_time, usage.seconds) if by_time else (headline.offsets, usage.sizes)
        steps = [headline.x[max(0, bisect.bisect_left(reached, samples[index]) - 1)] for index in kept]
    return steps, [usage.seconds[index] for index in kept], [usage.gpu[index] for index in kept]


def metrics_of(chains: Sequence[Chain]) -> list[str]:
    """Of a metric that runs spell differently, only the first spelling."""

    def found(name: str) -> set[int]:
        return {id(series) for chain in chains for series in chain.series(name)}

    spellings: dict[frozenset[str], list[str]] = {}
    names = []
    for name in dict.fromkeys(name for chain in chains for name in chain.metrics):
        earlier = spellings.setdefault(terms_of(name), [])
        if not any(found(name) <= found(other) for other in earlier):
            earlier.append(name)
            names.append(name)
    return names
