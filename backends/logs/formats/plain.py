"""Any script's own way of printing: `name=value`, `Val loss: 0.31`, `93% accuracy`."""

import re
from collections.abc import Mapping, Sequence
from functools import partial

from pitboard.backends.logs import languages
from pitboard.backends.logs.bulk import Bulk, Recorded
from pitboard.backends.logs.collected import LogState
from pitboard.backends.logs.formats import Format
from pitboard.backends.logs.layouts import Layout, Layouts, message_in, values_in
from pitboard.backends.logs.line import LONGEST, Line, Lines, clean
from pitboard.backends.logs.pairs import Counters, Pair, number
from pitboard.backends.logs.sections import Sections
from pitboard.backends.logs.sorting import sort_pairs, splits_of
from pitboard.backends.logs.statements import Statement, Statements
from pitboard.backends.logs.vocabulary import (
    AMBIGUOUS,
    FALLING,
    RISING,
    Split,
    goal_of,
    held_out,
    is_reward,
    phase_of,
)

_ALARMING = ("W", "E")
_NO_DIGITS = str.maketrans("", "", "0123456789")
_OPENING = re.compile(
    r"(?:\W{0,4}(?:[A-Za-z]{1,12} )?(?i:epoch|step|iter[a-z]{0,5}|batch|episode|train)\W{1,4}|\[)(?=\d)"
)
_ENDED_BAR = re.compile(r"\[[=>.#]{10,80}\][^:]{0,30}?(?:s/step|s/it|it/s)(?=[A-Z\[{])")
_NAMES = sorted(name for name in FALLING | RISING if name.isalpha() and "loss" not in name)
_ZEROS = bytes.maketrans(b"123456789", b"000000000")
_MOST_BARREN, _LONGEST_BARREN = 2048, 1000
_GLUED = 100  # characters, under which a line is not looked at for being several


class Plain(Format):
    name = "plain"
    cues = (
        *("=.", ":.", "：", ':".', ":'.", "=nan", ":nan", "=inf", "is 0.0", "tensor(", "| 0.0 |", "> 0.0"),
        *("epoch", "step", "iter", "episode", "round", "loss", "reward", "acc", "score", "return"),
        *("f1 0.0", "top1 0.0", "win:", "err:", "error rate", "cost=", "cost:", "train 0.0", "val 0.0"),
        *("avg=", "average="),
        *languages.CUES,
        *(name for name in _NAMES if len(name) > 3 and name not in AMBIGUOUS),
        # The short names also occur inside other words, so they count only with a decimal after them.
        *(f"{name}{end} 0.0" for name in _NAMES if len(name) <= 3 or name in AMBIGUOUS for end in ("", "@")),
    )
    heading_cues = ("train", "valid", "val:", "val]", "eval", "test")
    order = 100
    general = True

    def __init__(self, log: LogState) -> None:
        super().__init__(log)
        self._previous = Line(b"", -1, 0)
        self._usual, self._alarming = Layouts(message_in), Layouts(partial(message_in, alarming=True))
        self._barren: set[bytes] = set()  # lines that are cued and give nothing, with their digits as zeros
        self._glued = (0, "", "")  # a line's number, how its parts open, and the one that was cut
        self._bulk = Bulk(log, self.name)
        log.open_section = self._open_section
        self.restart()

    def restart(self) -> None:
        self._statements = Statements(self.log, self.name)
        self._sections = Sections(self.log)
        self._passes = 0
        self._batch: tuple[object, float] = (None, 0.0)  # where training stood, and the held-out batch

    def read(self, line: Line) -> bool:
        if self._barren and line.raw.translate(_ZEROS) in self._barren:
            self._previous = line
            self._bulk.interrupt()
            return False
        text = line.text
        if not text or self._echoes(line):
            self._bulk.interrupt()
            return False
        if self.log.series_limit.overflowed:
            text = self.log.series_limit.without_rejected(text)
        bar = _ENDED_BAR.search(text) if "s/" in text or "/s" in text else None
        if frames := [text[bar.end() :]] if bar else self._frames(line) if len(text) > _GLUED else []:
            taken = [self._take(line, frame) for frame in frames]
            self._bulk.interrupt()
            return any(taken)
        return self._take(line, text)

    def _open_section(self, phase: str) -> None:
        self._sections.open(phase)

    def skim(self, lines: Lines, start: int) -> int:
        stop, count, last = self._bulk.take(lines, start)
        if last:
            self._previous = last
            self.lines += count
        return stop

    def _take(self, line: Line, text: str) -> bool:
        layout, numerals = (self._alarming if line.level in _ALARMING else self._usual).of(text)
        if layout.plans and not self.log.work:
            for name, value in values_in(layout.plans, numerals).items():
                self.log.clock.plan(name, value)
        if layout.wording is None:
            self._bulk.interrupt()
            self._heading(line, layout, numerals)
            if (
                not (layout.plans or layout.phase or layout.counters.leads or layout.spelt)
                and text is line.text
            ):
                self._note_barren(line)
            return False
        wording = layout.wording
        if line.tag:  # such as [teacher] and [student]
            wording = wording._replace(opening=(line.tag, *wording.opening))
        counters, statement = layout.counters_in(numerals), self._statements.of(wording)
        sure = values_in(layout.sure, numerals)
        unsure = values_in(layout.unsure, numerals) if layout.unsure else {}
        if phase := self._sections.phase_of_batch(layout, statement, counters, line.number):
            self._bulk.interrupt()
            return self._held_out_batch(line, layout, statement, numerals, phase)
        x, unit, counted = _advance(self.log, counters, sure, unsure)
        splits: Mapping[str, Split] = layout.splits
        if counted and counters.step is not None:
            statement.home = "train"
            if layout.phase is None and not line.source and (phase := self._sections.title):
                sure, unsure = _in_phase(sure, phase), _in_phase(unsure, phase)
        elif layout.phase is None:
            held, phase = self._sections.place(statement)
            if statement.held and not counted and layout.only_scores:  # No line of training looks like this.
                phase = phase or statement.home
            if phase:
                sure, unsure = _in_phase(sure, phase), _in_phase(unsure, phase)
            elif held and not any(map(phase_of, sure)):
                splits = dict.fromkeys([*sure, *unsure], "held")
        every, behind = not counted, False
        if x is None:
            x, unit = self._last_step(statement, sure or unsure)
        elif counted:
            # Equal values at one x are no repeat if some other count differs.
            others = layout.wholes if counters.step is None else layout.counts[:1]
            last, statement.last = statement.last, (x, *[numerals[at] for at in others if at is not None])
            behind, anew = last[:1] > (x,) and not line.source, statement.is_said_anew(line, x, last)
            every = (layout.episodes_end and not line.source) or (last[:1] == (x,) and last != statement.last)
            if anew:
                self.log.restart()
        sure = self._statements.keyed(statement, sure, x, unit)
        unsure = unsure and self._statements.keyed(statement, unsure, x, unit)
        if behind and x is not None:
            self.log.begin_again(self.name, {**sure, **unsure}, x, unit)
        taken = _record(self, line, sure, unsure, x, unit, counted, every, splits)
        if taken and not phase and (counted or not layout.counters.counted):
            self._bulk.note(Recorded(line, layout, statement, x, unit))
        else:
            self._bulk.interrupt()
        return taken

    def _note_barren(self, line: Line) -> None:
        if len(self._barren) >= _MOST_BARREN:
            self._barren.clear()
        if len(line.raw) <= _LONGEST_BARREN:
            self._barren.add(line.raw.translate(_ZEROS))

    def _heading(self, line: Line, layout: Layout, numerals: Sequence[str]) -> None:
        if layout.counters.leads:
            counters = layout.counters_in(numerals)
            if layout.phase not in (None, "train") and counters.epoch is not None:
                counters = Counters(counters.epoch, counters.epochs, leads=True)
            _advance(self.log, counters, {}, {})
            self.log.clock.headings += counters.epochs is not None
            self.log.tick(line)
        if layout.phase:
            self._sections.open(layout.phase, titled=line.text.endswith(":") and not numerals)

    def _last_step(self, statement: Statement, values: Mapping[str, float]) -> tuple[float | None, str]:
        """Where a line with no count of its own belongs, in a log that has no epochs."""
        clock = self.log.clock
        if statement.unit is None:
            # Episodes end many times between two steps that a log mentions.
            statement.by_count = clock.step is None or (clock.unit == "step" and any(map(is_reward, values)))
            statement.by_count &= not any(map(held_out, values))
        if clock.step is None or statement.by_count:
            return None, "step"
        return clock.x, clock.unit

    def _held_out_batch(
        self, line: Line, layout: Layout, statement: Statement, numerals: Sequence[str], phase: str
    ) -> bool:
        """A pass over held-out data is one point: the last value shown, or the running mean beside it."""
        clock, counters, wording = self.log.clock, layout.counters_in(numerals), statement.wording
        batch = self._batch[1] if counters.step is None else counters.step
        if counters.epoch is not None:
            clock.at_epoch(counters.epoch, counters.epochs)
        self._sections.open(phase, batch_line=line.number)
        at = (clock.epoch, clock.step)
        self._passes += at != self._batch[0] or batch < self._batch[1]
        self._batch = (at, batch)
        if counters.counted:
            statement.home = statement.home or phase
        means = {slot.name: number(numerals[slot.mean]) for slot in layout.sure if slot.mean is not None}
        values = {name: y for name, y in (values_in(layout.sure, numerals) | means).items() if goal_of(name)}
        x, unit = clock.place()
        of_the_pass = self._statements.of(wording._replace(opening=(phase, *wording.opening)))
        values = self._statements.keyed(of_the_pass, _in_phase(values, phase), x, unit)
        self.log.record(self.name, line, values, x, unit, slot=self._passes, interim=True)
        return bool(values)

    def _echoes(self, line: Line) -> bool:
        """Whether it repeats the message before, from a second logger or rank."""
        before = self._previous
        if line.text == before.text and (
            line.source != before.source
            or line.lead.translate(_NO_DIGITS) != before.lead.translate(_NO_DIGITS)
            or (line.lead == before.lead and line.finely_stamped)
        ):
            if before.offset == self.log.worked_at:
                self.log.writers.note(line)
            return True
        self._previous = line
        return False

    def _frames(self, line: Line) -> list[str]:
        """The parts of a line that was printed again and again with nothing between, if it was."""
        if line.number == self._glued[0]:  # It is so long that it comes in pieces.
            start, text = self._glued[1], self._glued[2] + clean(line.raw)
        elif (opening := _OPENING.match(line.text)) and line.text.count(opening[0].lstrip()) > 1:
            start, text = opening[0].lstrip(), clean(line.raw)[len(line.lead) :]
        else:
            return []
        frames = [start + rest for rest in text.split(start)[1:]]
        words = [re.findall(r"[A-Za-z]{3,40}", frame[:400])[:3] for frame in frames[:2]]
        if not words or not words[0] or words[0] != words[-1]:
            return []
        if len(line.raw) >= LONGEST:
            self._glued = (line.number, start, frames.pop())
        return [frame[:1000].rstrip() for frame in frames]


def _in_phase(values: Mapping[str, float], phase: str) -> dict[str, float]:
    return {name if phase_of(name) else f"{phase}_{name}": y for name, y in values.items()}


def take(
    owner: Format,
    line: Line,
    pairs: list[Pair],
    counters: Counters,
    time: float | None = None,
    every: bool = False,
) -> bool:
    """Records those pairs that are metrics, and returns whether any is. With `every`, none is a repeat."""
    sure, unsure = (
        {pair.name: pair.value for pair in each}
        for each in sort_pairs("", pairs, counters, line.level in _ALARMING)
    )
    x, unit, counted = _advance(owner.log, counters, sure, unsure)
    return _record(
        owner, line, sure, unsure, x, unit, counted, every or not counted, splits_of(pairs, counters), time
    )


def _advance(
    log: LogState, counters: Counters, sure: Mapping[str, float], unsure: Mapping[str, float]
) -> tuple[float | None, str, bool]:
    """Moves the clock to a line's counts. Returns its x and unit, and whether they are its own."""
    clock, counted = log.clock, counters.counted
    if not (sure or counters.leads or (counted and unsure and not counters.bare)):
        counters, counted = Counters(), False
    if counters.epoch is not None:
        clock.at_epoch(counters.epoch, counters.epochs, ended=bool(sure or unsure) and counters.step is None)
    if counters.step is not None:
        per_epoch = True if counters.bare and clock.epoch is not None and counters.epoch is None else None
        return clock.at_step(counters.step, counters.steps, per_epoch, counters.unit), counters.unit, counted
    if clock.epoch is not None and (sure or counted or any(map(goal_of, unsure))):
        clock.at_epoch(clock.epoch, ended=any(map(held_out, sure)))
        return clock.epoch, "epoch", counted
    return None, counters.unit, counted


def _record(
    owner: Format,
    line: Line,
    sure: Mapping[str, float],
    unsure: Mapping[str, float],
    x: float | None,
    unit: str,
    counted: bool,
    every: bool,
    splits: Mapping[str, Split],
    time: float | None = None,
) -> bool:
    log, name = owner.log, owner.name
    # Several lines may give one count, as those of an epoch's batches do, and a value can stay the same.
    as_a_whole = not (every or line.source)
    if as_a_whole and x is not None and len(sure) > 1:
        log.forget_unless_all_repeat(name, sure, x, unit)
    if sure:
        log.record(name, line, sure, x, unit, every=every, time=time, splits=splits, counted=counted)
    grown = []
    if unsure:
        # Lines with no count surround crashes too, so they are weak evidence that training goes on.
        grown = log.record(
            *(name, line, unsure, x, unit),
            every=every,
            trusted=False,
            time=time,
            weight=1.0 if counted else 0.5,
            splits=splits,
            counted=counted,
        )
    if x is not None:
        log.tick(line)
    return bool(sure) or any(track.shown for track in grown)
