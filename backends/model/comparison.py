"""Runs side by side: what differed, which did best, and what each took to reach a target."""

import math
import os
import re
import shlex
from collections.abc import Callable, Sequence
from dataclasses import asdict, dataclass, field, replace
from functools import cached_property, lru_cache
from operator import methodcaller
from typing import NamedTuple

from pitboard.backends.model import units
from pitboard.backends.model.chain import GPU_USE, Chain, metrics_of, state_word
from pitboard.backends.model.code import Code
from pitboard.backends.model.curves import jsonable
from pitboard.backends.model.job import Job
from pitboard.backends.model.problem import Problem, UsageProblem
from pitboard.backends.model.ranking import best_first, standings, usual_metric
from pitboard.backends.model.waste import CAUSES, Waste

_SETTING = re.compile(r"[+~]{0,2}[A-Za-z_][\w./]*=")
_FLAG = re.compile(r"--?[A-Za-z]")
_OWN_TITLES = ("#", "job", "state", "last", "gpus", "cost", "speed-up", "efficiency", "code", "stalled")


class MetricTarget(NamedTuple):
    metric: str
    value: float

    @classmethod
    def parse(cls, text: str) -> "MetricTarget":
        metric, _, number = text.rpartition("=")
        try:
            value = float(number)
        except ValueError:
            value = math.nan
        if not metric.strip(" <>") or not math.isfinite(value):
            raise UsageProblem(f"{text!r} is not a target", "write it like mean_dice=0.8")
        return cls(metric.strip(" <>"), value)


@dataclass(frozen=True)
class ComparedJob:
    id: str
    name: str
    state: str
    gpus: int | None
    flags: dict[str, str | None]  # only those that differ; None where this job lacks one
    code: Code | None = None
    code_differs: bool = False
    ignored: dict[str, str] = field(default_factory=dict)  # what it was given of the flags that it ignores
    last: float | None = None
    best: float | None = None
    diverged: bool = False
    reached: bool | None = None
    step_to_target: float | None = None
    seconds_to_target: float | None = None
    cost_to_target: float | None = None
    speedup: float | None = None  # against the run with the fewest GPUs
    efficiency: float | None = None  # the speed-up divided by the multiple of GPUs
    rank: int | None = None  # from 1, by the score
    score: float | None = None  # its best, after any smoothing
    values: dict[str, str] = field(default_factory=dict)  # that its sweep gave it
    continued: bool = False
    wasted: Waste | None = None

    def lost_to(self, cause: str) -> str:
        parts = self.wasted.parts if self.wasted else ()
        return "".join(part.amount for part in parts if part.cause == cause) or units.DASH

    def given(self, name: str) -> str:
        """A flag or a sweep's value, in words."""
        if name not in self.flags:
            return self.values.get(name, units.DASH)
        if (value := self.flags[name]) is None:
            return units.DASH
        return (value or "yes") + f" (not {self.ignored.get(name)})" * (name in self.ignored)


def _repeats_sweep(flag: str, entries: Sequence[ComparedJob]) -> bool:
    """Whether the flag differs only as it holds each run's name, or one of its sweep's values."""
    if not all(entry.values and flag not in entry.ignored for entry in entries):
        return False
    texts = [entry.flags.get(flag) or "" for entry in entries]
    held = [[entry.name for entry in entries]]
    held += ([entry.values.get(name, "") for entry in entries] for name in entries[0].values)
    return any(
        len(set(words)) > 1 and all(word and word in text for word, text in zip(words, texts, strict=True))
        for words in held
    )


@dataclass(frozen=True)
class Comparison:
    metric: str | None
    target: float | None
    entries: tuple[ComparedJob, ...]  # in the order given
    window: int = 1  # of the smoothing, in points

    def to_json(self) -> dict[str, object]:
        jobs = [
            asdict(entry)
            | {"last": jsonable(entry.last), "code": entry.code and entry.code.to_json()}
            | {"wasted": entry.wasted and entry.wasted.to_json()}
            for entry in self.entries
        ]
        return {"metric": self.metric, "target": self.target, "smooth": self.window, "jobs": jobs}

    @property
    def order(self) -> list[int]:
        return best_first([entry.rank for entry in self.entries])

    @cached_property
    def differing(self) -> dict[str, Callable[[ComparedJob], str]]:
        """A column for each value that differs, by its title: the sweep's first."""
        jobs = [entry for entry in self.entries if entry.state != "file"]
        swept = dict.fromkeys(name for entry in jobs for name in entry.values)
        names = [name for name in swept if len({entry.values.get(name) for entry in jobs}) > 1]
        names += [flag for flag in (jobs[0].flags if jobs else ()) if not _repeats_sweep(flag, jobs)]
        columns: dict[str, Callable[[ComparedJob], str]] = {
            name + "=" * (name.lower() in _OWN_TITLES): methodcaller("given", name) for name in names
        }
        if any(entry.code_differs for entry in jobs):
            columns["code"] = lambda entry: entry.code.label if entry.code else units.DASH
        return columns

    def columns(self) -> dict[str, Callable[[ComparedJob], str]]:
        """How to write each cell, by its column's title."""
        columns: dict[str, Callable[[ComparedJob], str]] = {
            "#": lambda entry: units.whole(entry.rank),
            "job": lambda entry: entry.name,
            "state": lambda e: ("continued" if e.continued else e.state) + ", diverged" * e.diverged,
            **self.differing,
            f"best {self.metric or 'metric'}": lambda entry: units.number(entry.score),
            "last": lambda entry: units.number(entry.last),
            "GPUs": lambda entry: units.whole(entry.gpus),
        }
        if self.target is not None:
            columns |= {
                f"to {self.target:g}": lambda e: (
                    units.duration(e.seconds_to_target) if e.reached else "not reached"
                ),
                "cost": lambda entry: units.dollars(entry.cost_to_target),
                "speed-up": lambda entry: f"{entry.speedup:.2f}×" if entry.speedup else units.DASH,
                "efficiency": lambda entry: units.whole(entry.efficiency and entry.efficiency * 100, "%"),
            }
        for cause, title in CAUSES.items():
            if any(entry.lost_to(cause) != units.DASH for entry in self.entries):
                columns[title] = methodcaller("lost_to", cause)
        return columns

    def table(self) -> list[list[str]]:
        """The header, then a row for each job, the best first."""
        columns = self.columns()
        header = [title if title in self.differing else title.upper() for title in columns]
        return [header, *([cell(self.entries[index]) for cell in columns.values()] for index in self.order)]


@lru_cache(maxsize=1024)
def _flags_in(words: tuple[str, ...]) -> dict[str, str]:
    arguments = list(words)
    if len(arguments) > 2 and os.path.basename(arguments[0]).endswith("sh") and arguments[1].endswith("c"):
        lexer = shlex.shlex(arguments[2], posix=True, punctuation_chars=True)
        lexer.whitespace_split = True
        try:
            arguments = list(lexer)
        except ValueError:
            arguments = arguments[2].split()
    flags: dict[str, str] = {}
    bare, open_flag = [], None
    for word in arguments:
        name, equals, value = word.partition("=")
        if _FLAG.match(word) or _SETTING.match(word):
            name = name.replace("nproc-per-node", "nproc_per_node")
            flags[name], open_flag = value, None if equals else name
        elif open_flag and not word.endswith(".py") and word.strip("&|;<>()"):
            flags[open_flag] = f"{flags[open_flag]} {word}".lstrip()
        else:
            bare.append(word)
            open_flag = None
    return {"command": " ".join(bare), **flags}


def flags_of(job: Job) -> dict[str, str]:
    """`--lr 1`, `--lr=1` and `lr=1` are each one setting. As in argparse, the last of a name wins."""
    settings = {f"${name}": value for name, value in job.env.items()}
    return {**_flags_in(tuple(job.arguments)), **settings, **({"set-up": job.setup} if job.setup else {})}


def _ignored(job: Job) -> dict[str, str]:
    flag = job.rate["flag"] if job.rate and job.rate_used else None
    return {name: value for name, value in flags_of(job).items() if name.lstrip("+") == flag}


def _true_flags(job: Job) -> dict[str, str]:
    """With the learning rate that it trains with."""
    return flags_of(job) | dict.fromkeys(_ignored(job), f"{job.rate_used or 0:g}")


def _gpus(chain: Chain, job: Job) -> int | None:
    """How many cards it used; if none was seen, how many ranks torchrun was asked for."""
    if job.group:
        return sum(len(node.gpus or node.ranks) for node in job.nodes) or None
    if job.slurm and (job.slurm.gpus or job.slurm.nodes):  # Only its first node's cards are seen.
        return (job.slurm.gpus or chain.legs[-1].run.usage.cards) * (job.slurm.nodes or 1) or None
    ranks = flags_of(job).get("--nproc_per_node", "")
    return (
        len(job.gpus or ()) or chain.legs[-1].run.usage.cards or (int(ranks) if ranks.isdecimal() else None)
    )


def _entry(chain: Chain, differing: list[str], metric: str | None, target: float | None) -> ComparedJob:
    entry = ComparedJob(chain.name, chain.name, "file", None, {})
    if job := chain.legs[-1].job:
        given = _true_flags(job)
        flags = {name: given.get(name) for name in differing}
        entry = ComparedJob(
            job.id,
            job.name,
            job.state,
            _gpus(chain, job),
            flags,
            job.code,
            ignored=_ignored(job),
            wasted=job.waste,
        )
        entry = replace(
            entry,
            values=dict(job.sweep.values if job.sweep else {}),
            continued=state_word(job) == "continued",
        )
    if metric and (parts := chain.series(metric)):
        entry = replace(entry, last=parts[-1].last, best=chain.best(metric), diverged=parts[-1].diverged)
    if not metric or target is None:
        return entry
    if not (found := chain.reached(metric, target)):
        return replace(entry, reached=False)
    step, (seconds, cost) = found
    return replace(entry, reached=True, step_to_target=step, seconds_to_target=seconds, cost_to_target=cost)


def _with_speedups(entries: list[ComparedJob]) -> tuple[ComparedJob, ...]:
    timed = [entry for entry in entries if entry.seconds_to_target]
    base = min(timed, key=lambda entry: entry.gpus or math.inf, default=None)

    def against_base(entry: ComparedJob) -> ComparedJob:
        if not (base and base.seconds_to_target and entry.seconds_to_target):
            return entry
        speedup = base.seconds_to_target / entry.seconds_to_target
        return replace(
            entry, speedup=speedup, efficiency=base.gpus and entry.gpus and speedup * base.gpus / entry.gpus
        )

    return tuple(map(against_base, entries))


def metric_named(chains: Sequence[Chain], wanted: str) -> str:
    metric = next(filter(None, (chain.find_metric(wanted) for chain in chains)), None)
    if metric is None or metric == GPU_USE:
        known = [name for name in metrics_of(chains) if name != GPU_USE]
        raise Problem(f"no log has a metric {wanted}", f"they have {', '.join(known) or 'none yet'}")
    return metric


def compare(
    chains: Sequence[Chain], target: MetricTarget | None = None, metric: str | None = None, window: int = 1
) -> Comparison:
    if target:
        metric = metric_named(chains, target.metric)
    metric = metric or usual_metric(chains)
    jobs = [job for chain in chains if (job := chain.legs[-1].job)]
    settings, ignored = list(map(_true_flags, jobs)), {name for job in jobs for name in _ignored(job)}
    names = dict.fromkeys(name for flags in settings for name in flags)
    differing = [
        name for name in names if name in ignored or len({flags.get(name) for flags in settings}) > 1
    ]
    value = target.value if target else None
    entries = [
        replace(_entry(chain, differing, metric, value), rank=rank, score=score)
        for chain, (rank, score) in zip(chains, standings(chains, metric, window), strict=True)
    ]
    if len({job.code.digest for job in jobs if job.code}) > 1:
        entries = [replace(entry, code_differs=bool(entry.code)) for entry in entries]
    return Comparison(metric, value, _with_speedups(entries), window)
