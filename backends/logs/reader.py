"""Parses a log into a digest as it streams by.

Logs repeat themselves. With its digits and spaces taken out a line has one of few shapes, and the shape
says once and for all which formats could want it. A line that none wants never reaches Python code.
"""

import copy
import re
from collections.abc import Sequence
from functools import cache
from itertools import accumulate, compress, count

from pitboard.backends.agent.shared.progress import shows_progress
from pitboard.backends.logs.collected import Listener, LogState
from pitboard.backends.logs.failures.detect import FailureDetector
from pitboard.backends.logs.formats import Format, discover
from pitboard.backends.logs.line import LONGEST, WIDTH, Line, Lines
from pitboard.backends.logs.naming import Shown, headline, shown_tracks
from pitboard.backends.logs.patterns import Patterns
from pitboard.backends.logs.sweep import Sweep
from pitboard.backends.model.curves import Digest, Progress

MAX_POINTS = 20_000
_MANY_LOOKS = 20_000  # for a cue in a shape, beyond which a pattern is worth compiling
_HEADING = 40  # bytes of a shape
_MAX_SHAPES = 20_000
_MAX_SHAPE_BYTES = 4 << 20

_FOLD = bytes.maketrans(b"ABCDEFGHIJKLMNOPQRSTUVWXYZ\r", b"abcdefghijklmnopqrstuvwxyz\n")
_NOISE = b"0123456789+- \t\xc2\xa0"  # the last two are a no-break space, as in a log pasted from a page
_COLOUR = re.compile(rb"\x1b\[[;?]*+[a-z]")

Route = tuple[Listener, ...]


class Reader:
    """Takes UTF-8 bytes in any cuts. `patterns` are the user's own; `command` is the job's, if known."""

    def __init__(
        self, patterns: Sequence[str] = (), command: Sequence[str] = (), max_points: int | None = MAX_POINTS
    ) -> None:
        self._log = LogState(command, max_points)
        self._detector = FailureDetector(self._log)
        self._formats = [Patterns(self._log, patterns), *(kind(self._log) for kind in discover())]
        listeners: list[FailureDetector | Format] = [self._detector, *self._formats]
        self._cues = [(listener, list(map(_folded, listener.cues))) for listener in listeners]
        self._any_cue = _compiled(frozenset(cue for _, cues in self._cues for cue in cues))
        self._sweep = Sweep()
        self._log.begin_run = self._begin_run
        self._routes: dict[bytes, Route] = {}
        self._shape_bytes = 0
        self._pending = bytearray()
        self._offset = 0
        self._number = 1
        self._too_long = 0  # the first such line
        self._ahead: tuple[int, Digest] | None = None

    def feed(self, chunk: bytes) -> None:
        pending = self._pending
        for start in range(0, len(chunk), LONGEST):
            piece = chunk[start : start + LONGEST]
            pending += piece
            if len(pending) < LONGEST and b"\n" not in piece and b"\r" not in piece:
                continue
            while True:
                end = pending.rfind(b"\n", 0, LONGEST) + 1
                end = max(end, pending.rfind(b"\r", end, LONGEST) + 1)
                if not end and len(pending) < LONGEST:
                    break
                self._too_long = self._too_long or (0 if end else self._number)
                self._scan(bytes(pending[: end or LONGEST]))
                del pending[: end or LONGEST]

    def finish(self, flaw: str | None = None) -> None:
        """The input has ended, so a last line with no line end is whole, unless a flaw cut it short."""
        if flaw:  # `loss=0.` is not a loss of 0.
            self._log.warnings = {"flaw": flaw, **self._log.warnings}
        else:
            self._scan(bytes(self._pending))
        self._pending.clear()
        self._detector.ended = not flaw

    def digest(self) -> Digest:
        if self._pending.endswith(b"}") and b'"completion_percentage"' in self._pending:
            # DeepRacer's metrics file has no line end, and a follower never learns that it is whole.
            size = self._offset + len(self._pending)
            if self._ahead is None or self._ahead[0] != size:
                self._ahead = None
                ahead = copy.deepcopy(self, {id(self._routes): {}})
                ahead.finish()
                self._ahead = (size, ahead.digest())
            return self._ahead[1]
        log = self._log
        used, main = [found for found in self._formats if found.lines], self._main()
        shown, first = self._shown()
        series = self._sweep.series({name: each.series for name, each in shown.items()})
        warnings = [*log.warnings.values(), *(text for found in used for text in found.warnings())]
        warnings += filter(None, [log.divergence.warning, *self._detector.warnings()])
        if self._too_long and not series:
            warnings.append(f"line {self._too_long} is over {LONGEST >> 10} KiB, so it was not read whole")
        facts = log.facts | self._sweep.facts()
        for found in used:
            facts.update(found.facts())
        if restarts := self._detector.restarts():
            facts["restarts"] = restarts
        return Digest(
            format=main.name if main else "text",
            series=series,
            headline=self._sweep.headline(first),
            progress=self._sweep.progress(self._progress()),
            facts=facts,
            failure=self._detector.failure(),
            suspect=self._detector.suspect(),
            warnings=tuple(warnings),
            driving=next(filter(None, (found.driving() for found in used)), None),
        )

    def _main(self) -> Format | None:
        used = (found for found in self._formats if found.lines)
        return max(used, key=lambda found: (not found.general, not found.stopgap, found.lines), default=None)

    def _shown(self) -> tuple[dict[str, Shown], str | None]:
        """The present run's series, and its headline."""
        order = {found.name: found.order for found in self._formats}
        shown = shown_tracks(self._log.tracks, order)
        stopgaps = {found.name for found in self._formats if found.stopgap}
        if any(
            each.track.goal and each.track.points > 1 and each.owner not in stopgaps
            for each in shown.values()
        ):
            shown = shown_tracks({k: v for k, v in self._log.tracks.items() if k[0] not in stopgaps}, order)
        main = self._main()
        return shown, headline(shown, main.name, main.headline) if main else headline(shown, "", ())

    def _progress(self) -> Progress | None:
        return self._log.reported.progress(self._log.estimate) or self._log.counted.progress()

    def _begin_run(self, number: int, count: int) -> None:
        shown, first = self._shown()
        self._sweep.begin(number, count, {name: each.series for name, each in shown.items()}, first)
        self._log.clear()
        for found in self._formats:
            found.restart()

    def _scan(self, block: bytes) -> None:
        shaped = block.translate(_FOLD, _NOISE)
        if b"\x1b" in shaped:
            shaped = _COLOUR.sub(b"", shaped)
        routes = self._route(shaped.split(b"\n"))
        if self._log.followers or any(routes):
            self._visit(block, routes)
        self._offset += len(block)
        self._number += block.count(b"\n") if b"\r" in block else len(routes) - 1

    def _route(self, shapes: list[bytes]) -> list[Route]:
        try:
            return list(map(self._routes.__getitem__, shapes))
        except KeyError:
            pass
        if len(self._routes) > _MAX_SHAPES or self._shape_bytes > _MAX_SHAPE_BYTES:
            self._routes.clear()
            self._shape_bytes = 0
        new = list(set(shapes).difference(self._routes))
        text = b"\n".join(new).replace(b"::.", b"")  # all that is left of a clock time, and not `name:0.5`
        self._shape_bytes += len(text)
        self._routes.update(dict.fromkeys(new, ()))
        wanted = [pair for pair in zip(new, text.split(b"\n"), strict=True) if self._any_cue.search(pair[1])]
        text = b"\n".join(bare for _, bare in wanted)
        for listener, cues in self._cues:
            present = [cue for cue in cues if cue in text]
            if len(present) * len(wanted) > _MANY_LOOKS:
                search = _compiled(frozenset(cues)).search
                cued = {shape for shape, bare in wanted if search(bare)}
            else:
                cued = {shape for cue in present for shape, bare in wanted if cue in bare}
            for shape in cued:
                self._routes[shape] += (listener,)
        self._route_headings(new)
        return list(map(self._routes.__getitem__, shapes))

    def _route_headings(self, shapes: list[bytes]) -> None:
        for found in self._formats:
            if found.heading_cues:
                search = _compiled(frozenset(map(_folded, found.heading_cues))).search
                for shape in shapes:
                    end = shape if len(shape) <= _HEADING else shape[-_HEADING:].rpartition(b"/")[2]
                    if search(end) and found not in self._routes[shape]:
                        self._routes[shape] += (found,)

    def _visit(self, block: bytes, routes: list[Route]) -> None:
        returns = b"\r" in block
        raws = (block.replace(b"\r", b"\n") if returns else block).split(b"\n")
        lengths = list(accumulate(map(len, raws), initial=0))  # so line i starts at lengths[i] + i
        numbers: Sequence[int] = range(self._number, self._number + len(raws))
        if returns:
            ends = (block[lengths[i + 1] + i] == 10 for i in range(len(raws) - 1))
            numbers = list(accumulate(ends, initial=self._number))
        log, offset = self._log, self._offset
        lines = Lines(raws, routes, lengths, offset)
        cued = compress(count(), routes)
        i = -1
        while True:
            if log.followers:
                i += 1
                if i >= len(raws):
                    return
                route = log.followers + tuple(other for other in routes[i] if other not in log.followers)
            else:
                done = i
                for i in cued:
                    if i > done:
                        break
                else:
                    return
                route = routes[i]
            if raws[i]:
                line = Line(raws[i], offset + lengths[i] + i, numbers[i])
                if log.metrics_node and line.node not in (log.metrics_node, b""):
                    if shows_progress(line.raw[len(line.node) : WIDTH].lstrip()):
                        log.writers.note(line)
                    route = tuple(listener for listener in route if not isinstance(listener, Format))
                for listener in route:
                    if listener.read(line):
                        if isinstance(listener, Format):
                            listener.lines += 1
                            if not log.followers and route is routes[i] and route[0] is not self._detector:
                                i = listener.skim(lines, i + 1) - 1
                        break


@cache
def _folded(cue: str) -> bytes:
    return cue.encode().translate(_FOLD, _NOISE)


@cache
def _compiled(words: frozenset[bytes]) -> re.Pattern[bytes]:
    return re.compile(_any_of(set(words)))


def _any_of(words: set[bytes]) -> bytes:
    """A pattern for any of the words, with their shared beginnings factored out so that it fails fast."""
    if b"" in words:
        return b""
    starts = sorted({word[:1] for word in words})
    branches = [
        re.escape(first) + _any_of({word[1:] for word in words if word[:1] == first}) for first in starts
    ]
    return branches[0] if len(branches) == 1 else b"(?:" + b"|".join(branches) + b")"
