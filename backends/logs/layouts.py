"""Understands each shape of line once: which of its numbers count the run, and which are metrics."""

import re
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from pitboard.backends.logs.counters import Counters, Span, find_counters
from pitboard.backends.logs.numerals import NUMERAL
from pitboard.backends.logs.pairs import Pair, find_pairs, is_metric, number, share
from pitboard.backends.logs.phases import find_phase
from pitboard.backends.logs.sorting import sort_pairs, splits_of
from pitboard.backends.logs.statements import Wording, wording_of
from pitboard.backends.logs.vocabulary import (
    Split,
    goal_of,
    held_out,
    is_like_a_loss,
    is_reward,
    kind_of,
    phase_of,
)

_DUMP = re.compile(
    r"(?i)^\W{0,8}(?:\w+ )?(?:namespace\(|(?:args|arguments|config|configuration|cfg|options|opts"
    r"|settings|params|hparams|hyper-?parameters|flags|command|overriding)\b)|^(?:\+ |export |\* /)|\s--[a-z]"
)
_SWITCH = re.compile(r"[=:] ?(?:True|False|None|true|false|null)\b")
_NOT_OURS = re.compile(
    r"wandb:|COMET |(?i:\W{0,8}(?:new best|best |sav(?:ing|ed?) (?!dict )|load(?:ing|ed) |resum))"
)
_NO_HEADING = re.compile(
    r"(?i)wandb|load|resum|sav|size|number|found|path|dir\b|creat|build|prepar|done|finish|complet|end\b|shape|split"
)
_TRAIN = re.compile(r"(?i)\W{0,8}train(?:ing)?\W{1,12}\d")
_ALTERNATING = re.compile(r"(?:[A-Za-z][\w/@ ]{0,60},[-+.\d][-+.\de]{0,30}(?:, ?|$))++")
_ASIDE = re.compile(
    r"(?i)^ {0,8}[\[(*]{1,3} ?(?:new )?best!? ?[\])*]{1,3}(?= (?:epoch|step|iter))"
    r"|\(\* \S{1,20} = \S{1,30} loss\)"  # Caffe's, of the value times its weight
)
_OF_A_CLASS = re.compile(r"(?i)\W{0,8}(?:class|label) ?#?(\d{1,4})\W")
_DIGIT = re.compile(r"\d")
_MOST_LAYOUTS = 2048
_LONGEST_HEADING = 8  # words


class Slot(NamedTuple):
    """A named value, by its place among the line's numerals."""

    name: str
    at: int
    of: int | None = None
    mean: int | None = None


@dataclass(eq=False)
class Layout:
    counters: Counters = field(default_factory=Counters)
    counts: tuple[int | None, ...] = (None,) * 4  # the places of the epoch, the step and their totals
    sure: Sequence[Slot] = ()
    unsure: Sequence[Slot] = ()  # metrics only if their values go on to change
    plans: Sequence[Slot] = ()  # settings that may give the length of the run
    wholes: Sequence[int] = ()  # other counts, which tell one line of an epoch from the next
    spelt: Sequence[int] = ()  # numerals that are part of a name, as in top5
    splits: dict[str, Split] = field(default_factory=dict)
    phase: str | None = None  # of all its metrics, or of what follows if it has none
    tagged: bool = False  # A held-out phase stands before the step, as in `Test: [3/50]`.
    says_train: bool = False  # as `Train: [3/50]` does, whose names stay as they are
    episodes_end: bool = False  # It gives only rewards, of which several may come at one step.
    only_scores: bool = False
    wording: Wording | None = None

    def counters_in(self, numerals: Sequence[str]) -> Counters:
        counts: list[float | None] = [None] * 4
        for i, at in enumerate(self.counts):
            if at is not None:
                counts[i] = count = number(numerals[at])
                if not 0 <= count < 1e15:
                    return Counters()
        return Counters._make((*counts, *self.counters[4:]))


def values_in(slots: Sequence[Slot], numerals: Sequence[str]) -> dict[str, float]:
    return {
        name: number(numerals[at]) if of is None else share(number(numerals[at]), number(numerals[of]))
        for name, at, of, _ in slots
    }


class Layouts:
    """Texts have one shape if they differ only in their numbers, and the same ones are whole."""

    def __init__(self, understand: Callable[[str], Layout]) -> None:
        self._understand = understand
        self._spelt: dict[tuple[object, ...], Sequence[int]] = {}
        self._layouts: dict[tuple[object, ...], Layout] = {}

    def of(self, text: str) -> tuple[Layout, list[str]]:
        """A text's layout, and its numerals."""
        parts = NUMERAL.split(text)
        numerals = parts[1::2]
        parts[1::2] = map(str.isdigit, numerals)
        shape = tuple(parts)
        spelt = self._spelt.get(shape)
        layout = self._layouts.get((shape, *[numerals[at] for at in spelt]) if spelt else shape)
        if layout is None:
            if len(self._layouts) >= _MOST_LAYOUTS:
                self._layouts.clear()
                self._spelt.clear()
            layout = self._understand(text)
            spelt = layout.spelt = self._spelt.setdefault(shape, layout.spelt)
            self._layouts[(shape, *[numerals[at] for at in spelt]) if spelt else shape] = layout
        return layout, numerals


class _Places:
    """Turns where things stand in one text into places among the numerals, which hold for its whole shape."""

    def __init__(self, text: str) -> None:
        self.spans = {found.span(1): i for i, found in enumerate(NUMERAL.finditer(text))}

    def of(self, span: Span) -> int | None:
        return self.spans.get((span.start, span.stop)) if span else None

    def slots(self, pairs: Iterable[Pair]) -> list[Slot]:
        found = ((pair, self.of(pair.span)) for pair in pairs)
        return [
            Slot(pair.name, at, self.of(pair.of), self.of(pair.mean)) for pair, at in found if at is not None
        ]

    def in_names(self, pairs: Iterable[Pair]) -> list[int]:
        names = [(pair.start, pair.span.start) for pair in pairs if pair.span and _DIGIT.search(pair.name)]
        return [at for (at_start, _), at in self.spans.items() if any(a <= at_start < b for a, b in names)]


def metrics_in(text: str) -> Layout:
    """Of a text that is known to hold metrics."""
    places, pairs = _Places(text), list(filter(is_metric, find_pairs(text)))
    return Layout(sure=places.slots(pairs), spelt=places.in_names(pairs))


def _heading(text: str) -> str | None:
    short = len(text.split()) <= _LONGEST_HEADING
    return find_phase(text) if short and not (_NO_HEADING.search(text) or _DUMP.search(text)) else None


def _plainly(text: str) -> str:
    """With every number where it was, but no asides, and signs for the commas of `a,1,b,2`."""
    if _ALTERNATING.fullmatch(text):
        return re.sub(r",(?=[-+.\d])", "=", text)
    return _ASIDE.sub(lambda mark: " " * len(mark[0]), text)


def message_in(text: str, alarming: bool = False) -> Layout:
    """Of any line. One that is `alarming` has the level of a warning or an error."""
    places = _Places(text)
    if not places.spans:
        return Layout(phase=_heading(text))
    text = _plainly(text)
    counters = find_counters(text)
    counters = counters._replace(spans=tuple(None if places.of(s) is None else s for s in counters.spans)).on(
        text
    )
    counts = tuple(map(places.of, counters.spans))
    pairs, of_a_class = find_pairs(text, counters), _OF_A_CLASS.match(text)
    if of_a_class:
        pairs = [
            pair._replace(name=f"class{of_a_class[1]}_{pair.name}", start=0)
            for pair in pairs
            if not pair.whole
        ]
    dump = not counters.leads and (_DUMP.search(text) is not None or len(_SWITCH.findall(text)) > 2)
    planning = dump or counters.step is None or not any(goal_of(pair.name) for pair in pairs)
    plans = places.slots(pair for pair in pairs if pair.whole and pair.signed and planning)
    if dump or (_NOT_OURS.match(text) and "current" not in text.lower()):
        return Layout(plans=plans)
    sure, unsure = sort_pairs(text, pairs, counters, alarming)
    if "averaged" in text.lower():  # In `Averaged stats: loss 0.3 (0.4)` the first is of the last batches.
        sure = [pair._replace(span=pair.mean or pair.span) for pair in sure]
    layout = Layout(counters, counts, places.slots(sure), places.slots(unsure), plans)
    metrics = sorted(sure + unsure, key=lambda pair: pair.start)
    if not metrics:
        layout.phase = None if any(pair.signed for pair in pairs) else _heading(text)
        # `Rank-5` is no metric, but `Rank-1` has its shape.
        layout.spelt = places.in_names(pair for pair in pairs if "rank" in pair.name and not pair.whole)
        return layout
    phases = {phase_of(pair.name) for pair in metrics if goal_of(pair.name)}
    layout.phase = phases.pop() if len(phases) == 1 else None
    if step := counters.spans[2]:
        layout.tagged = held_out(find_phase(text[: step.start]) or "") and held_out(layout.phase or "")
        layout.says_train = layout.phase is None and _TRAIN.match(text) is not None
        layout.episodes_end = counters.unit == "step" and all(is_reward(pair.name) for pair in sure or unsure)
    layout.only_scores = not any(is_like_a_loss(pair.name) or is_reward(pair.name) for pair in metrics)
    layout.splits = splits_of(metrics, counters)
    first = next((pair for pair in metrics if goal_of(pair.name)), metrics[0])
    opening, signed = text[: first.span and first.span.start], first.signed or counters.counted
    layout.wording = wording_of(opening, counters, [pair.name for pair in sure], signed)
    layout.spelt = [at for at in places.in_names(metrics) if at not in counts]
    idle = {
        places.of(pair.span) for pair in pairs if kind_of(pair.name) == "ignored" and "step" not in pair.name
    }
    idle.update(slot.at for slot in (*layout.sure, *layout.unsure))
    layout.wholes = [
        at for span, at in places.spans.items() if text[slice(*span)].isdigit() and at not in idle
    ]
    return layout
