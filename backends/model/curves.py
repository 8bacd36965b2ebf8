"""What a log says about its run: curves, progress and the cause of death."""

import math
import re
from bisect import bisect_right
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, lru_cache
from typing import Literal, NamedTuple

from pitboard.backends.model.driving import Driving

Goal = Literal["min", "max"]
Fact = int | float | str | None
_SAME = {
    **dict.fromkeys(("valid", "validation", "eval", "evaluation", "dev"), "val"),
    **dict.fromkeys(("train", "training", "metrics", "learning"), ""),
    "acc": "accuracy",
    "rate": "lr",
    "losses": "loss",
}


@lru_cache(maxsize=4096)
def terms_of(name: str) -> frozenset[str]:
    """`Loss/train`, `train_loss`, `loss` and Keras's `train/epoch_loss` have the same."""
    words = re.findall(r"[^\W_]+", re.sub(r"^(train|validation)/epoch_", r"\1/", name.lower()))
    return frozenset(filter(None, (_SAME.get(word, word) for word in words)))


class Point(NamedTuple):
    x: float
    y: float
    offset: int
    time: float | None


def is_void(offset: int, edges: Sequence[int]) -> bool:
    return bisect_right(edges, offset) % 2 == 1


@dataclass(frozen=True)
class Series:
    """One curve. The summary covers every point; the parallel arrays may have been thinned."""

    name: str
    goal: Goal | None
    log_scale: bool
    unit: str  # what x counts: step, epoch, episode or iteration
    points: int
    first: float
    last: float
    best: float | None  # None without a goal, or a finite point outside a divergence
    mean: float | None
    x: Sequence[float]
    y: Sequence[float]
    offsets: Sequence[int]  # where each point's line starts in the decoded stream
    times: Sequence[float] | None  # epoch seconds, or seconds into the run
    records: tuple[Point, ...] = ()  # new lows and highs, which thinning may have dropped from the arrays
    void: tuple[int, ...] = ()  # the offsets at which the run diverged and recovered, by turns
    own_clock: bool = False  # It is from a metric file: its offsets are steps, and its times are the host's.

    @property
    def diverged(self) -> bool:
        return len(self.void) % 2 == 1

    @cached_property
    def _best_medians(self) -> dict[int, float | None]:
        return {}

    def best_median(self, window: int) -> float | None:
        """The best that it held: the median of so many points in a row, or of a quarter of a short run."""
        if window not in self._best_medians:
            sound = list(filter(math.isfinite, self.y))
            if self.void:
                points = zip(self.y, self.offsets, strict=True)
                sound = [y for y, offset in points if math.isfinite(y) and not is_void(offset, self.void)]
            size = min(window, max(3, len(sound) // 4), len(sound))
            starts = range(len(sound) - size, -1, -max(1, size // 4)) if sound and self.goal else ()
            # Of two middle values, the worse.
            medians = (sorted(sound[at : at + size], reverse=self.goal == "max")[size // 2] for at in starts)
            self._best_medians[window] = (max if self.goal == "max" else min)(medians, default=None)
        return self._best_medians[window]

    def point(self, index: int) -> Point:
        time = None if self.times is None else self.times[index]
        return Point(self.x[index], self.y[index], self.offsets[index], time)

    def reached(self, target: float) -> Point | None:
        """The first point at or beyond the target. With no goal, beyond is away from the first value."""
        start = next(filter(math.isfinite, self.y), target)
        falling = self.goal == "min" or (self.goal is None and target < start)

        def beyond(y: float) -> bool:
            return math.isfinite(y) and (y <= target if falling else y >= target)

        found = (self.point(i) for i, y in enumerate(self.y) if beyond(y))
        kept = next((point for point in found if not is_void(point.offset, self.void)), None)
        record = next((point for point in self.records if beyond(point.y)), None)
        if kept and record:
            return record if (record.offset, record.x) < (kept.offset, kept.x) else kept
        return kept or record

    def to_json(self) -> dict[str, object]:
        return {
            "points": self.points,
            "first": jsonable(self.first),
            "last": jsonable(self.last),
            "best": jsonable(self.best),
            "mean": jsonable(self.mean),
            "goal": self.goal,
            "first_x": _whole(self.x[0]),
            "last_x": _whole(self.x[-1]),
        }


@dataclass(frozen=True)
class Failure:
    kind: str
    message: str  # the original error's text
    rank: int | None = None
    line: int | None = None  # from 1, as grep -n counts
    offset: int | None = None
    hint: str | None = None  # what to try

    def to_json(self) -> dict[str, object]:
        return {
            "kind": self.kind,
            "message": self.message,
            "rank": self.rank,
            "line": self.line,
            "hint": self.hint,
        }


@dataclass(frozen=True)
class Progress:
    label: str  # such as "epoch 217/300"
    done: float
    total: float | None
    unit: str
    fraction: float | None
    estimated: bool = False  # the fraction comes from a stop rule, not from a count
    history: tuple[tuple[int, float], ...] = ()  # (offset, done), since the count last started again
    speed: float | None = None  # units a second, if a metric file gives it

    def of_total(self, total: float | None) -> "Progress":
        label = self.label.partition("/")[0] + (f"/{total:.12g}" if total else "")
        return replace(self, label=label, total=total, fraction=total and min(self.done / total, 1.0))

    def to_json(self) -> dict[str, object]:
        return {"done": _whole(self.done), "total": self.total and _whole(self.total), "unit": self.unit}


@dataclass(frozen=True)
class Digest:
    format: str = "text"
    series: Mapping[str, Series] = field(default_factory=dict)
    headline: str | None = None  # the series for the job row
    progress: Progress | None = None
    facts: Mapping[str, Fact] = field(default_factory=dict)
    failure: Failure | None = None
    warnings: tuple[str, ...] = ()
    driving: Driving | None = None  # DeepRacer only
    suspect: Failure | None = None  # an error that the program may have outlived; it can be the failure too

    def find(self, name: str) -> Series | None:
        """Also under a metric file's spelling: another run's log may call `eval/loss` `eval_loss`."""
        if name in self.series:
            return self.series[name]
        alike = [each for other, each in self.series.items() if terms_of(other) == terms_of(name)]
        alike = [each for each in alike if each.points > 1] or alike
        return alike[0] if len(alike) == 1 and (alike[0].own_clock or "/" in name) else None

    def to_json(self) -> dict[str, object]:
        return {
            "format": self.format,
            "series": {name: series.to_json() for name, series in self.series.items()},
            "headline": self.headline,
            "progress": self.progress and self.progress.to_json(),
            "facts": {name: jsonable(value) for name, value in self.facts.items()},
            "failure": self.failure.to_json() if self.failure else None,
            "warnings": list(self.warnings),
        }


def _whole(count: float) -> Fact:
    return int(count) if float(count).is_integer() else jsonable(count)


def jsonable(value: Fact) -> Fact:
    """JSON has no non-finite numbers, so they travel as "nan", "inf" and "-inf"."""
    return str(value) if isinstance(value, float) and not math.isfinite(value) else value
