"""What has been read from a log so far. Formats write to it, and the reader makes its digest from it."""

import math
from collections.abc import Callable, Mapping, Sequence
from typing import Protocol

from pitboard.backends.agent.shared.writers import Writers
from pitboard.backends.logs.clock import Clock, ProgressHistory
from pitboard.backends.logs.diverged import DivergedStretches, role_of
from pitboard.backends.logs.line import Line
from pitboard.backends.logs.series_limit import SeriesLimit
from pitboard.backends.logs.tracks import Track
from pitboard.backends.logs.vocabulary import Split, goal_if_it_varies, goal_of, is_usual, is_vague
from pitboard.backends.model.curves import Fact, Goal

MAX_SERIES = 64  # and as many again that have yet to show that they are metrics
MAX_WARNINGS = 20
VARIANT = "\n"  # stands between a name and a number, where a script gives two things the same name


class Listener(Protocol):
    def read(self, line: Line) -> bool: ...


def _no_runs(number: int, count: int) -> None:
    pass


def _no_sections(phase: str) -> None:
    pass


class LogState:
    def __init__(self, command: Sequence[str], max_points: int | None) -> None:
        self.command = tuple(command)
        self.clock = Clock(command)
        self.tracks: dict[tuple[str, str, str], Track] = {}  # by format, name and unit
        self.facts: dict[str, Fact] = {}
        self.warnings: dict[str, str] = {}
        self.followers: tuple[Listener, ...] = ()  # these get every line, cued or not
        self.counted = ProgressHistory()  # by the clock
        self.reported = ProgressHistory()  # by a format with a measure of its own, which takes precedence
        self.estimate: float | None = None
        self.work = 0.0  # signs of training going on, which tell a survived error from a fatal one
        self.writers, self.divergence, self.series_limit = Writers(), DivergedStretches(), SeriesLimit()
        # Every node of a job may print the same series. Only the first node whose values change is read.
        self.metrics_node = b""
        self.worked_at = -1
        self.begin_run: Callable[[int, int], None] = _no_runs  # in a sweep: its number from 0, and how many
        self.open_section: Callable[[str], None] = _no_sections  # What follows is about this phase.
        self._max_points = max_points

    def follow(self, listener: Listener, on: bool = True) -> None:
        if on != (listener in self.followers):
            others = tuple(other for other in self.followers if other is not listener)
            self.followers = (*others, listener) if on else others

    def warn(self, topic: str, text: str) -> None:
        if len(self.warnings) < MAX_WARNINGS:
            self.warnings.setdefault(topic, text)

    def worked(self, line: Line, weight: float = 1.0) -> None:
        if weight and line.offset != self.worked_at:
            self.worked_at = line.offset
            self.work += weight
            self.writers.note(line)

    def tick(self, line: Line, weight: float = 1.0) -> None:
        """Notes where the clock stands after this line."""
        position = self.clock.position()
        if position and self.counted.move(line.offset, position):
            self.worked(line, weight)

    def report(self, line: Line, unit: str, done: float, total: float | None = None) -> None:
        self.reported.move(line.offset, (unit, done, total, done))

    def restart(self) -> None:
        for track in self.tracks.values():
            track.forget()

    def begin_again(self, owner: str, values: Mapping[str, float], x: float, unit: str) -> None:
        """In a further fold or run, a value that happens to equal that of the one before is no repeat."""
        known = {track: y for name, y in values.items() if (track := self.tracks.get((owner, name, unit)))}
        if any(track.goes_back(x, y) for track, y in known.items()):
            self.restart()

    def forget_unless_all_repeat(self, owner: str, values: Mapping[str, float], x: float, unit: str) -> None:
        """Beside a value that is new for this x, one that is not is a point too."""
        known = {track: y for name, y in values.items() if (track := self.tracks.get((owner, name, unit)))}
        if not all(track.remembers(x, y) for track, y in known.items()):
            for track, y in known.items():
                track.forget_one(x, y)

    def clear(self) -> None:
        """Another run begins, which has nothing to do with the one before."""
        self.clock, self.counted, self.reported = Clock(self.command), ProgressHistory(), ProgressHistory()
        self.divergence, self.series_limit = DivergedStretches(), SeriesLimit()
        self.tracks.clear()

    def record(
        self,
        owner: str,
        line: Line,
        values: Mapping[str, float],
        x: float | None,
        unit: str = "step",
        *,
        time: float | None = None,
        slot: object = None,
        every: bool = False,
        trusted: bool = True,
        goal: Goal | None = None,
        log_scale: bool = False,
        weight: float = 1.0,
        splits: Mapping[str, Split] | None = None,
        counted: bool = True,
        interim: bool = False,
    ) -> list[Track]:
        """Adds a point to each named series, and returns those that grew.

        With no x the points are counted. A value that repeats for the same x is one point, unless `every`
        is set; a point with the `slot` of the one before replaces it. `time` serves if the line has no stamp.
        `splits` say what scores were measured on, where their names do not. Unless `counted`, x is not the
        line's own. `interim` values are shown on the way to a result, which may be printed too.
        """
        stamp, node = line.time, line.node
        grown = []
        signs: dict[str, float] = {}
        for name, y in values.items():
            track = self.tracks.get((owner, name, unit))
            if track is None:
                if not self._make_room(name, trusted):
                    continue
                aim = goal or goal_of(name) or (None if trusted else goal_if_it_varies(name))
                track = Track(aim, log_scale, unit, self._max_points, self.divergence)
                track.split = splits.get(name.partition(VARIANT)[0]) if splits else None
                track.counted, track.interim = counted, interim
                track.goal_by_trend = is_vague(name)
                self.tracks[owner, name, unit] = track
                self.series_limit.keep(name for _, name, _ in self.tracks)
            track.node = track.node or node
            track.trusted = track.trusted or trusted
            if (node and node != track.node and not self.metrics_node) or (
                x is not None and slot is None and not every and track.repeats(x, y)
            ):
                if track.shown:
                    self.writers.note(line)
                continue
            at = x if x is not None else track.x[-1] + 1 if track.points else 1
            before = track.y[-1] if track.points else 0.0
            added = track.add(at, y, line.offset, time if stamp is None else stamp, slot)
            if added:
                grown.append(track)
                if track.shown:
                    self.worked(line, weight)
                    if track.varies:
                        self.metrics_node = self.metrics_node or node
            if role_of(name) and track.trusted and (added or repr(y) != repr(before)):
                signs[name] = y
            if not math.isfinite(y) and track.goal == "min":
                what = "NaN" if math.isnan(y) else "infinite"
                said = name.partition(VARIANT)[0]
                self.warn(f"{said} {what}", f"{said} became {what} at {unit} {at:.12g} (line {line.number})")
        if signs:
            self.divergence.take(signs, line.offset, line.number)
        return grown

    def _make_room(self, name: str, trusted: bool) -> bool:
        series_limit = self.series_limit
        if not series_limit.considers(name):
            return False
        peers = {key: track for key, track in self.tracks.items() if track.trusted == trusted}
        if len(peers) < MAX_SERIES and len(self.tracks) < 2 * MAX_SERIES:
            return True
        if trusted:
            # A usual name takes the place of any other, and one that comes again of one that came once.
            others = [key for key in reversed(peers) if not is_usual(key[1])]
            once = [key for key in others if peers[key].points == 1]
            spare = once + others if is_usual(name) else once if series_limit.has_seen(name) else []
        else:
            spare = [key for key, track in peers.items() if not track.varies]
        if spare:
            del self.tracks[spare[0]]
        overflowed = series_limit.overflowed
        series_limit.reject(spare[0][1] if spare else name)
        if series_limit.overflowed != overflowed:
            series_limit.keep(name for _, name, _ in self.tracks)
        if trusted or series_limit.overflowed:
            self.warn("series", f"only the first {MAX_SERIES} series are kept")
        return bool(spare)
