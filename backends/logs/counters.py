"""Finds the epoch and the step that a line speaks of."""

import re
from typing import NamedTuple

from pitboard.backends.logs import languages
from pitboard.backends.logs.vocabulary import goal_of

Span = slice | None

_COUNT = r"\d{1,3}(?:,\d{3}){1,3}(?!\d)|\d{1,12}(?!\d)"
_WORDS = rf"""(?P<epoch>epochs?|epo|ep|pass(?==)|e(?=[:=\[]|\d+[\ /|,])|{languages.EPOCH})
    | (?P<episode>episodes?|game|{languages.EPISODE}) | (?P<round>round|generation|gen|cycle)
    | (?P<batch>(?:mini-?)?batch(?:es|_?idx|_id|_num)?)
    | (?P<step>(?:time|global)?steps?|iterations?|iters?|itr|it|updates?|sweep|{languages.STEP})"""
_COUNTER = re.compile(
    rf"""(?<![a-z_])(?<!\D-)(?<!per\ )(?<!s/)(?<!sec/)(?<!time/)
    (?:(?:global|train|training|current|cur|num|total|val|valid|test|eval|i|n)[_-])?
    (?:{_WORDS})(?:\ ?\((?:train|val|test)\)|[_\ ](?:no\.?|num|number|id|idx|is|i)(?![a-z]))?
    (?:[:=]?\ ?',(?=\ )|['"]|\.(?=\ ))?(?:[\ \t:：=\#\[('"]{{0,16}}+|[_-]|\]\ ?)
    (?P<at>(?>{_COUNT})(?:\.\d{{1,20}}+)?+)
    (?![:.]\d|%|(?!(?:th|st|nd|rd)\b)[a-z])
    (?:(?:\]?\ {{0,8}}/\ {{0,12}}\[?|\ (?:out\ )?of\ |\ ?\|\ ?(?=\d{{1,6}}\]))(?P<of>{_COUNT})(?!\.\d))?""",
    re.VERBOSE,
)
# 3rd epoch, after 200 steps, 第 3 轮
_COUNT_FIRST = re.compile(
    rf"""(?:^[\W_]{{0,12}}|(?<=after\ )|(?<=at\ )|(?<=[,|]\ )|(?<=第)\ ?
      |(?<![\w.])(?=\d{{1,9}}(?:th|st|nd|rd|-th)))
    (?P<at>{_COUNT})(?:\ ?/\ ?(?P<of>{_COUNT}))?(?:-?th|st|nd|rd)?\ ?(?:training\ |个|次(?=迭代|训练))?
    (?:(?P<epoch>epochs?|轮|{languages.EPOCH})|(?P<episode>episodes?|回合)|(?P<batch>batch(?:es)?|批)
      |(?P<step>steps?|iterations?|iters?|updates?|步|次|迭代|训练))(?![a-z_/]|\ ?[:=]?\ ?\d)""",
    re.VERBOSE,
)
_FRACTION = re.compile(
    r"(?:^ *|[\[()|:,\]] {0,12}|[=>.]{4} |(?<=\d) {1,12}|  |\t)(\d{1,12}) {0,8}/ {0,12}(\d{1,12})(?![\d/.])"
)
_SCORED = re.compile(r"(?:%|acc\w{0,5}|correct|\.\d{1,20} ?\()[ :=(]{0,4}$")  # before the 93/100 of a score
# [1, 2000] and [1/5][50/900], as the PyTorch tutorials write them
_EPOCH_AND_STEP = re.compile(
    r"(?<![=\[])(?<!\], )\[ {0,4}(?P<epoch>\d{1,6})(?:/ {0,4}(?P<epochs>\d{1,6}))?(?:, ?|\] ?\[| : ) {0,8}"
    r"(?P<step>\d{1,12})(?:/ {0,4}(?P<steps>\d{1,12}))?\]"
)
_STEP_AFTER_EPOCH = re.compile(r"(?:\] ?\[|, | ?\[) {0,8}(\d{1,12})\]")
_FIRST = re.compile(
    r"(?:train|test|val[a-z]{0,7})? {0,12}[\[(#]? {0,8}(\d{1,9})(?:[\])]|[:,]?(?=[ \t]))(?! \d\d:)"
)
_BEST = re.compile(r"(?<![a-z])best(?![a-z])(?!\W{0,3}[a-z_ ]{0,24}\W{1,3}[\d.]{3,24}%? ?[,|;\t])")
_WORDS_BEFORE = re.compile(r"(?:[a-z_]{1,20} ){1,4}$")
_DECIMAL = re.compile(r"\d\.\d")
_WHOLE_MEAN = re.compile(r"\b(?:(?:avg|average) ?=|loss ?[:=]) ?-?\d")
_OPENERS = {
    "", "train", "training", "starting", "start", "begin", "start of", "starting training", "running", "第",
    "start training", "current", "beginning", "now", "now training", "finished", "end of",
}  # fmt: skip
_NOTHING = (None, None)


class Counters(NamedTuple):
    epoch: float | None = None
    epochs: float | None = None
    step: float | None = None
    steps: float | None = None
    unit: str = "step"
    bare: bool = False  # the step was a fraction with no word before it
    leads: bool = False  # the line starts with its counter
    spans: tuple[Span, ...] = (None,) * 4  # where the four numbers stand
    batch: bool = False  # the step was called a batch

    @property
    def counted(self) -> bool:
        return self.step is not None or self.epoch is not None

    def on(self, text: str) -> "Counters":
        """With the numbers that stand in its spans of the text."""
        epoch, epochs, step, steps = [span and float(text[span].replace(",", "")) for span in self.spans]
        return Counters(epoch, epochs, step, steps, *self[4:])


def lowered(text: str) -> str:
    """In lower case, with every character where it was."""
    lower = text.lower()
    return lower if len(lower) == len(text) else "".join(each.lower()[0] for each in text)


def find_counters(text: str) -> Counters:
    lower = lowered(text)
    counts: dict[str, tuple[Span, Span]] = {}
    leads = outer = False
    best = _BEST.search(lower)  # The epoch of `acc 0.8 (best 0.9 at epoch 3)` is not the line's.
    recalled = best.start() if best else len(lower)
    for found in (*_COUNTER.finditer(lower), *_COUNT_FIRST.finditer(lower)):
        word = next(name for name, said in found.groupdict().items() if said and name not in ("at", "of"))
        plural = found[word] in ("epochs", "episodes", "steps", "iterations", "iters", "batches", "updates")
        if found.start() > recalled:
            continue
        if "." in found["at"] and (word != "epoch" or len(found[word]) == 1 or _ends_a_name(lower, found)):
            continue
        # `epochs: 10` is a setting, and `steps: 200` beside an episode is its length.
        if (
            plural
            and found.re is _COUNTER
            and not (found["of"] or (found[word] == "iters" and "epoch" in lower))
        ):
            counts.setdefault(f"{word}s", (_span(found, "at"), None))
            continue
        if word == "step" and found["of"] and outer and "epoch" not in counts and "step" in counts:
            counts["epoch"] = counts.pop("step")  # iteration 3, step 50/900
        outer = found[word].startswith("iter")
        heading = word != "batch" and "=" not in found[0].replace("==", "")  # unlike `epoch = 10`
        opener = lower[: found.start()].rpartition("info")[2].strip(" \t-=*#[(|>~_+<:]")
        leads = leads or (heading and not plural and opener in _OPENERS)
        counts.setdefault(word, (_span(found, "at"), _span(found, "of")))
    return _choose(lower, counts)._replace(leads=leads).on(text)


def _ends_a_name(lower: str, found: re.Match[str]) -> bool:
    """Whether it is the `epoch: 0.31` of `loss of the epoch: 0.31`."""
    before = _WORDS_BEFORE.search(lower, max(found.start() - 40, 0), found.start())
    alone = not _DECIMAL.search(lower, found.end()) or ":" in found[0] or "=" in found[0]
    return before is not None and alone and goal_of(before[0]) is not None


def _choose(lower: str, counts: dict[str, tuple[Span, Span]]) -> Counters:
    if "episode" in counts:
        return Counters(unit="episode", spans=(*_NOTHING, *counts["episode"]))
    epoch = counts.get("epoch") or counts.get("round") or _NOTHING
    step, batch = counts.get("step"), counts.get("batch")
    if step:
        if (
            epoch == _NOTHING
            and (outer := _fraction(lower, step))
            and step[0]
            and outer[0].stop < step[0].start
        ):
            epoch = outer if step[1] else _NOTHING  # [2/10] step 50/900
        return Counters(spans=(*epoch, *step))
    if batch and batch[1]:
        return Counters(spans=(*epoch, *batch), batch=True)
    both = _EPOCH_AND_STEP.search(lower)
    if both and epoch[0] in (None, _span(both, "epoch")):
        spans = [_span(both, name) for name in ("epoch", "epochs", "step", "steps")]
        return Counters(spans=tuple(spans), batch=True)
    # Beside a fraction, `batch 32` is as likely to be a size.
    if fraction := _fraction(lower, epoch):
        return Counters(bare=True, spans=(*epoch, *fraction))
    if batch:
        return Counters(spans=(*epoch, *batch), batch=True)
    last = epoch[1] or epoch[0]
    if last and (after := _STEP_AFTER_EPOCH.match(lower, last.stop)):
        return Counters(spans=(*epoch, _span(after, 1), None), batch=True)
    return _doubtful(lower, counts) if epoch == _NOTHING else Counters(spans=(*epoch, *_NOTHING))


def _doubtful(lower: str, counts: dict[str, tuple[Span, Span]]) -> Counters:
    """A count in the plural, or a number that opens the line, where a measurement follows."""
    if "." not in lower and not _WHOLE_MEAN.search(lower):
        return Counters()
    if "episodes" in counts:
        return Counters(unit="episode", spans=(*_NOTHING, *counts["episodes"]))
    if "steps" in counts or "epochs" in counts:
        return Counters(spans=(*counts.get("epochs", _NOTHING), *counts.get("steps", _NOTHING)))
    first = _FIRST.match(lower)
    return Counters(bare=True, spans=(*_NOTHING, _span(first, 1), None)) if first else Counters()


def _fraction(lower: str, taken: tuple[Span, Span]) -> tuple[slice, slice] | None:
    for found in _FRACTION.finditer(lower):
        at, of = slice(*found.span(1)), slice(*found.span(2))
        scored = _SCORED.search(lower, max(at.start - 30, 0), at.start)
        other = lower[: at.start].rstrip(" :[(").endswith(("fold", "run", "trial", "patience", "counter"))
        if int(found[1]) <= int(found[2]) and at != taken[0] and not (scored or other):
            return at, of
    return None


def _span(found: re.Match[str], group: str | int) -> Span:
    return slice(*found.span(group)) if found[group] else None
