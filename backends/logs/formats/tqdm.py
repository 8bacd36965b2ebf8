"""tqdm bars, with metrics in their postfix or description. Every redraw is a line."""

import re
from functools import lru_cache

from pitboard.backends.logs.collected import LogState
from pitboard.backends.logs.counters import find_counters
from pitboard.backends.logs.formats import Format
from pitboard.backends.logs.layouts import Layouts, metrics_in, values_in
from pitboard.backends.logs.line import WIDTH, Line
from pitboard.backends.logs.pairs import find_metrics
from pitboard.backends.logs.phases import find_phase, in_phase
from pitboard.backends.logs.vocabulary import goal_of, held_out

_FRAME = re.compile(
    r"(?<![\d.])(?P<n>\d{1,12})(?:/(?P<total>\d{1,12}|\?)|it) \[(?P<elapsed>\d{1,4}(?::\d\d){1,2})(?=[<,])"
    r"(?P<rest>(?:[^\[\]]|\[[^\[\]]{0,200}\]){0,1000}+)\]"
)
_PERCENT = re.compile(r"(?:\d{1,3}%)?\|")
_TRAINING = re.compile(r"(?i)\b(?:train|step|iter)")
_EPOCHS = re.compile(r"(?i)(?:training )?epochs?")
# A bar is drawn once more as its program dies, so one frame does not show that training goes on.
_WEIGHT = 0.5

# Titles repeat from frame to frame.
_titled = lru_cache(64)(find_metrics)
_counters = lru_cache(64)(find_counters)
_phase = lru_cache(64)(find_phase)


class Tqdm(Format):
    name = "tqdm"
    cues = ("[00:00<", "[00:00:00<", "it [00:00", "/? [")
    order = 10
    general = True

    def __init__(self, log: LogState) -> None:
        super().__init__(log)
        self._layouts = Layouts(metrics_in)
        self.restart()

    def restart(self) -> None:
        self._values: dict[str, float] = {}
        self._blank = False  # the frame before was a new bar's first, with no values
        self._ahead = False  # the loop sets a step's values before the bar counts that step
        self._n = self._at = 0
        self._rounds = 0
        self._elapsed = self._earlier = 0.0

    def read(self, line: Line) -> bool:
        # Where carriage returns were lost, all the frames of a bar are one line.
        text, end = line.whole(), 0
        for found in _FRAME.finditer(text):
            self.lines += self._frame(line, text[max(end, found.start() - WIDTH) : found.start()], found)
            end = found.end()
        if end:
            line.text = text[end : end + WIDTH]  # whatever was printed next is glued on
        return False

    def _frame(self, line: Line, before: str, frame: re.Match[str]) -> bool:
        """Returns whether it is a frame of training, or has metrics."""
        title = _PERCENT.split(before, maxsplit=1)[0].strip(" :")
        n, total = int(frame["n"]), int(frame["total"]) if (frame["total"] or "").isdigit() else None
        postfix = frame["rest"].partition(", ")[2].partition(", ")[2]  # after the time left and the rate
        values = {**_titled(title), **self._postfix(postfix)}
        clock = self.log.clock
        phase = _phase(title)
        if phase and not values:
            self.log.open_section(phase)
        if phase not in (None, "train") or title.startswith(("Sanity", "Predict")):
            # A pass over held-out data is one point: the last that its bar shows.
            values = {in_phase(name, phase or "val"): y for name, y in values.items() if goal_of(name)}
            if n:
                unit = "step" if clock.epoch is None else "epoch"
                slot = clock.epoch, self._rounds, self._at
                self.record(line, values, clock.epoch, unit, slot=slot, weight=_WEIGHT, interim=True)
            return bool(values)
        counters = _counters(f"{title}, {postfix}" if "epoch" in postfix else title)
        if _EPOCHS.fullmatch(title):
            if n:
                clock.at_epoch(n - 1 + clock.first_epoch, total, ended=True)
                self.record(line, values, n, "epoch", slot=n, weight=_WEIGHT)
            return True
        if counters.epoch is None and not any(map(goal_of, values)) and len(values) <= bool(title):
            self._blank = self._blank or n == 0
            if total and (not title or _TRAINING.search(title)) and self._is_main(total):
                clock.bar = (n, total)
                self.log.tick(line, _WEIGHT)
            return False
        if counters.epoch is not None:
            clock.at_epoch(counters.epoch, counters.epochs)
        self._steps(line, n, total, values, self._time(frame["elapsed"]))
        return True

    def _postfix(self, text: str) -> dict[str, float]:
        layout, numerals = self._layouts.of(text)
        return values_in(layout.sure, numerals)

    def _is_main(self, total: int) -> bool:
        """Whether a bar of this length counts the run. Bars with no title nest, and the outer one does."""
        bar = self.log.clock.bar
        return (
            bar is None
            or bar[1] == total
            or (bar[0] in (0, bar[1]) and total > bar[1])
            or (bar[0] == bar[1] and not self.log.clock.bar_is_training)
        )

    def _steps(self, line: Line, n: int, total: int | None, values: dict[str, float], time: float) -> None:
        clock = self.log.clock
        changed = {name for name, y in values.items() if repr(self._values.get(name)) != repr(y)}
        if n < self._n or (self._blank and n == 0):
            self._rounds += n < self._n
            self._at = 0
        if n == 0 and changed and self._blank:
            self._ahead = True
        redrawn, self._n = n == self._n, n
        self._blank = not values and n == 0
        self._values = values or self._values
        if self._ahead:
            if not changed and not (redrawn and values and self._at <= n < (total or n + 1)):
                return
            self._at = max(n, self._at) + 1
            self._at = min(self._at, total or self._at)
        else:
            self._at = n
        x = clock.at_step(self._at, total)
        if clock.epoch is None:
            x += self._rounds * (total or 0)
        # Lightning goes on showing an epoch's results all through the next.
        slow = {name for name in values if held_out(name) or name.endswith("_epoch")}
        if self._at:
            each = {name: y for name, y in values.items() if name not in slow}
            splits = dict.fromkeys(each, "train")
            self.record(line, each, x, slot=(self._rounds, x), time=time, weight=_WEIGHT, splits=splits)
        results = {name: y for name, y in values.items() if name in slow and name in changed}
        if not results:
            return
        if clock.epoch is None:
            self.record(line, results, x, time=time, weight=_WEIGHT)
        else:
            self.record(line, results, clock.epoch, "epoch", time=time, weight=_WEIGHT)

    def _time(self, elapsed: str) -> float:
        """Seconds over all bars, each of which counts from zero."""
        seconds = float(sum(int(part) * 60**i for i, part in enumerate(reversed(elapsed.split(":")))))
        if seconds < self._elapsed:
            self._earlier += self._elapsed
        self._elapsed = seconds
        return self._earlier + seconds
