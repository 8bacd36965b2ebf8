"""A series while it grows: exact totals, and a bounded sample that keeps the spikes."""

import math
from array import array
from bisect import bisect_left
from collections.abc import Sequence
from itertools import groupby, islice, repeat
from operator import add, itemgetter
from typing import NamedTuple

from pitboard.backends.logs.diverged import DivergedStretches
from pitboard.backends.logs.line import TimeOfDay
from pitboard.backends.logs.records import Records
from pitboard.backends.logs.vocabulary import Split
from pitboard.backends.model.curves import Goal, Point, Series, is_void

_DAY = 86_400
_RECENT = 64  # how far a second logger or rank may lag and still count as a repeat


class Stretch(NamedTuple):
    """The places of many points, which several series share."""

    xs: "array[float] | None"  # or else they are counted
    offsets: "array[int]"
    times: "array[float] | None"
    of_day: bool  # The times do not say which day.

    @classmethod
    def of(
        cls, xs: list[float] | None, offsets: list[int], times: list[float] | None, of_day: bool
    ) -> "Stretch":
        return cls(
            array("d", xs) if xs else None, array("q", offsets), array("d", times) if times else None, of_day
        )


class Track:
    def __init__(
        self, goal: Goal | None, log_scale: bool, unit: str, limit: int | None, divergence: DivergedStretches
    ) -> None:
        self._divergence = divergence
        self.goal, self.log_scale, self.unit = goal, log_scale, unit
        self.trusted = False  # known to be a metric; any other is shown only once its value changes
        self.varies = False
        self.split: Split | None = None
        self.counted = True  # Its lines give their own epoch or step.
        self.interim = False
        self.goal_by_trend = False  # It is a loss or a score, and only the way that it goes says which.
        self.node = b""  # that gave its first point, in the log of a job on several
        self.points = 0
        self.x, self.y, self._times = array("d"), array("d"), array("d")
        self._offsets, self._indexes = array("q"), array("q")
        self._limit = None if limit is None else max(limit, 16)
        self._timed = False
        self.tied = False  # Some points share an x.
        self._recent: dict[tuple[float, float | None], None] = {}
        self._slot: object = None
        self._series: Series | None = None
        # Points before _settled are already counted in the totals and records.
        self._settled = 0
        self._sum, self._finite = 0.0, 0
        self._lows, self._highs = Records(-1), Records(1)
        self._shift = 0  # Buckets of 2 ** shift points have been thinned to their extremes.

    @property
    def shown(self) -> bool:
        """Whether it is a metric. An unknown name must vary, over two points with a step or three without."""
        return self.trusted or (self.varies and self.points >= (2 if self._recent else 3))

    @property
    def first_offset(self) -> int:
        return self._offsets[0]

    @property
    def last_offset(self) -> int:
        return self._offsets[-1]

    def is_behind(self, x: float) -> bool:
        """Whether no point from this x on could be a repeat."""
        return self.x[-1] < x and max(map(itemgetter(0), self._recent), default=-1) < x

    def repeats(self, x: float, y: float) -> bool:
        """Whether this value was given for this step a moment ago."""
        key = (x, None if math.isnan(y) else y)
        if key in self._recent:
            return True
        self._recent[key] = None
        if len(self._recent) > _RECENT:
            del self._recent[next(iter(self._recent))]
        return False

    def goes_back(self, x: float, y: float) -> bool:
        """Whether it is a new value for an earlier x, which a second logger or rank would not give."""
        return self.points > 0 and x < self.x[-1] and not self.remembers(x, y)

    def remembers(self, x: float, y: float) -> bool:
        return (x, None if math.isnan(y) else y) in self._recent

    def forget_one(self, x: float, y: float) -> None:
        self._recent.pop((x, None if math.isnan(y) else y), None)

    def forget(self) -> None:
        """The run has restarted, so steps that come again were really done again."""
        self._recent.clear()
        self._slot = None

    def add(self, x: float, y: float, offset: int, time: float | None, slot: object = None) -> bool:
        """Adds a point and returns True, or redraws the last one if that has the same slot."""
        self._series = None
        if slot is not None and slot == self._slot:
            if y != self.y[-1]:
                self.y[-1], self._offsets[-1] = y, offset
            return False
        if self.points:
            self.varies = self.varies or (y != self.y[-1] and not math.isnan(self.y[-1]))
            self.tied = self.tied or x == self.x[-1]
        else:
            self._timed = time is not None
        if self._limit and len(self.x) >= self._limit:
            self._thin(self._limit)
        self._slot = slot
        self.x.append(x)
        self.y.append(y)
        self._offsets.append(offset)
        before = self._times[-1] if self._times else 0.0
        if isinstance(time, TimeOfDay):
            time += _DAY * round((before - time) / _DAY) if self.points else 0
        self._times.append(before if time is None else time)
        self._indexes.append(self.points)
        self.points += 1
        return True

    def extend(self, stretch: Stretch, ys: list[float], remember: bool) -> None:
        """As `add` for each of these finite values, after a first point; with `remember`, `repeats` too."""
        count, last = len(ys), self.x[-1]
        xs = stretch.xs or array("d", map(add, range(1, count + 1), repeat(last)))
        times = stretch.times or array("d", self._times[-1:]) * count
        if stretch.of_day and (days := round((self._times[-1] - times[0]) / _DAY)):
            times = array("d", map(add, times, repeat(_DAY * days)))
        changed = ys[0] != self.y[-1] and not math.isnan(self.y[-1])
        self.varies = self.varies or changed or ys.count(ys[0]) < count
        self.tied = self.tied or xs[0] == last or (count > 1 and xs[0] == xs[1])
        self._series = self._slot = None
        if remember:
            latest = [*self._recent, *zip(xs[-_RECENT:], ys[-_RECENT:], strict=True)]
            self._recent = dict.fromkeys(latest[-_RECENT:])
        start = 0
        while start < count:
            if self._limit and len(self.x) >= self._limit:
                self._thin(self._limit)
            end = min(count, start + max(self._limit - len(self.x), 1)) if self._limit else count
            self.x += xs[start:end]
            self.y.fromlist(ys[start:end])
            self._offsets += stretch.offsets[start:end]
            self._times += times[start:end]
            self._indexes.fromlist(list(range(self.points, self.points + end - start)))
            self.points += end - start
            start = end

    def rebase(self, x: float, unit: str) -> None:
        """Puts its points just before an x of another unit."""
        self.x = array("d", [max(x - back, 0) for back in range(len(self.x), 0, -1)])
        self.unit, self._series = unit, None

    def move_last(self, x: float) -> None:
        self.x[-1] = x
        self._series = None

    def series(self, name: str) -> Series:
        void = self._divergence.edges
        if self._series is None or (self._series.name, self._series.void) != (name, void):
            fresh = list(filter(math.isfinite, self._unsettled(void)))
            count = self._finite + len(fresh)
            goal = self.goal or self._trend()
            best = None
            if count and goal == "min":
                best = min(fresh + [point.y for point in self._lows.points[-1:]])
            elif count and goal == "max":
                best = max(fresh + [point.y for point in self._highs.points[-1:]])
            self._series = Series(
                name=name,
                goal=goal,
                log_scale=self.log_scale,
                unit=self.unit,
                points=self.points,
                first=self.y[0],
                last=self.y[-1],
                best=best,
                mean=(self._sum + sum(fresh)) / count if count else None,
                x=_spread(self.x) if self.tied and self.unit == "epoch" else self.x[:],
                y=self.y[:],
                offsets=self._offsets[:],
                times=self._times[:] if self._timed else None,
                records=(*self._lows.points, *self._highs.points),
                void=void,
            )
        return self._series

    def _trend(self) -> Goal | None:
        finite = sorted(filter(math.isfinite, self.y[1:])) if self.goal_by_trend else []
        if not finite or not self.varies:
            return None
        usual = finite[len(finite) // 2]
        start = max(self.y[: 1 + min(len(finite) // 10, 2)], key=lambda y: abs(y - usual))
        return "min" if usual < start else "max"

    def _unsettled(self, void: tuple[int, ...]) -> Sequence[float]:
        ys, offsets = self.y[self._settled :], self._offsets[self._settled :]
        return [y for y, offset in zip(ys, offsets, strict=True) if not is_void(offset, void)] if void else ys

    def _thin(self, limit: int) -> None:
        end = len(self.y)
        since = self._divergence.undecided
        if since is not None:  # Points that may turn out void wait, within reason.
            end = max(bisect_left(self._offsets, since), end - limit // 4, self._settled)
        settled, indexes = self._settled, self._indexes
        self._settle(end)
        # Widths are powers of two, so a bucket is always a union of earlier ones and keeps their extremes.
        shift = (6 * self.points // limit).bit_length()
        done = 0
        if shift == self._shift and settled:
            done = bisect_left(indexes, indexes[settled - 1] >> shift << shift)
        keep = self._extremes(done, end, shift)
        if len(keep) < end - done:
            kept = itemgetter(*keep)
            for numbers in (self.x, self.y, self._times):
                numbers[done:end] = array("d", kept(numbers))
            for wholes in (self._offsets, indexes):
                wholes[done:end] = array("q", kept(wholes))
        self._settled, self._shift = done + len(keep), shift

    def _extremes(self, start: int, end: int, shift: int) -> list[int]:
        """The first point, the last, and each bucket's lowest, highest and first that is not finite."""
        y, indexes, width = self.y[start:end].tolist(), self._indexes[start:end].tolist(), 1 << shift
        if not y:
            return []
        edges = range((indexes[0] | width - 1) + 1, indexes[-1] + 1, width)
        starts = sorted({0, *map(bisect_left, repeat(indexes), edges)})
        buckets = list(map(y.__getitem__, map(slice, starts, [*starts[1:], len(y)])))
        keep, finite = {0, len(y) - 1}, buckets
        if not math.isfinite(sum(y)):
            for at, bucket in zip(starts, buckets, strict=True):
                keep.update(islice((i for i, each in enumerate(bucket, at) if not math.isfinite(each)), 1))
            finite = [list(filter(math.isfinite, bucket)) or bucket[:1] for bucket in buckets]
        for extreme in (min, max):
            keep.update(map(add, starts, map(list.index, buckets, map(extreme, finite))))
        return list(map(add, sorted(keep), repeat(start)))

    def _settle(self, end: int) -> None:
        void, places = self._divergence.edges, range(self._settled, end)
        ys = self.y[self._settled : end].tolist()
        counting: Sequence[int] = places
        if void or not math.isfinite(sum(ys)):
            counting = [i for i in places if math.isfinite(self.y[i]) and not is_void(self._offsets[i], void)]
            ys = [self.y[i] for i in counting]
        self._sum += sum(ys)
        self._finite += len(ys)

        def point(at: int) -> Point:
            i = counting[at]
            return Point(self.x[i], self.y[i], self._offsets[i], self._times[i] if self._timed else None)

        if self.goal != "max":
            self._lows.take(ys, point)
        if self.goal != "min":
            self._highs.take(ys, point)


def _spread(xs: "array[float]") -> "array[float]":
    """Several values in one epoch and no step: share out the way to the next epoch among them."""
    runs = [(x, len(list(group))) for x, group in groupby(xs)]
    spread, gap = array("d"), 1.0
    for i, (x, count) in enumerate(runs):
        if i + 1 < len(runs) and runs[i + 1][0] > x:
            gap = min(runs[i + 1][0] - x, 1.0)
        spread.extend(x + gap * k / count for k in range(count))
    return spread
