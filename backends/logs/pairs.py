"""Finds `name=value`, `name: value` and `loss 0.31` in a line, and the epoch and step that they belong to."""

import re
from typing import NamedTuple

from pitboard.backends.logs.vocabulary import held_out, kind_of, tidy

NUMBER = (
    r"[-+]?(?:(?:\d{1,3}(?:,\d{3})++(?![\d])|\d++)(?:\.\d++|\.(?=[\s,\])]|$))?|\.\d++)(?:[eE][-+]?\d{1,3})?"
    r"|[-+]?(?i:nan|inf(?:inity)?)\b"
)
_PAIR = re.compile(
    rf"""(?<![\w/@.-])(?P<name>[A-Za-z][\w/@.-]{{0,79}}+(?:\([\w@.:%]{{1,12}}\))?)
    (?:(?P<sign>['"]?\ {{0,30}}+[:=]\s{{0,30}}+['"]?(?:(?:tensor|array|np\.float\d\d)\(\[?)?)|\s{{1,12}}+)
    (?P<value>(?>{NUMBER}))
    (?:\ ?/\ ?(?P<of>\d{{1,12}})(?![\d./]))?
    (?![.:/-]\d|_|(?!(?:[KMGT]i?B|[mu]?s)\b)[A-Za-z])""",
    re.VERBOSE,
)
_QUALIFIERS = re.compile(
    r"(?:(?<![\w/])(?:train|training|val|valid|validation|eval|test|dev|avg\.?|average|mean|total|running|best"
    r"|learning|grad|gradient|policy|value|lm|top-?\d|cross|max|min|target|initial|num|step|batch|loss|time"
    r"|generator|discriminator|[dg]|weight|episode|reward) ){1,3}$",
    re.IGNORECASE,
)
_COUNT = r"\d{1,3}(?:,\d{3}){1,3}(?!\d)|\d{1,12}(?!\d)"
_COUNTER = re.compile(
    rf"""(?<![a-z_-])(?<!per\ )(?:(?:global|train|training|current|num)_)?
    (?P<word>epoch|ep|step|iteration|iter|itr|it|batch(?:_idx)?|update|episode|round)
    ['"]?[\ :=\#\[('"]{{0,16}}+(?P<at>(?>{_COUNT})(?:\.\d{{1,20}}+)?+)(?![:.]\d|[a-z%])
    (?:(?:\ {{0,8}}/\ {{0,12}}|\ of\ )(?P<of>{_COUNT}))?""",
    re.VERBOSE,
)
_FRACTION = re.compile(r"(?:^ *|[\[(] {0,12})(\d{1,12}) ?/ {0,12}(\d{1,12})(?![\d/.])")
_EPOCH_AND_STEP = re.compile(r"\[(\d{1,6}), {1,8}(\d{1,12})\]")
_PHASE = re.compile(r"(?<![\w/.-])(train|val|eval|test)(?:ing|id|idation|idating|uation|uating)?(?![\w/.-])")


class Pair(NamedTuple):
    name: str
    value: float
    signed: bool  # written with = or :, so not just a word that a number follows
    whole: bool  # written as an integer


class Place(NamedTuple):
    epoch: float | None = None
    epochs: float | None = None
    step: float | None = None
    steps: float | None = None
    unit: str = "step"
    bare: bool = False  # the step was a fraction with no word before it
    leads: bool = False  # the line starts with its counter


def number(text: str) -> float:
    return float(text.replace(",", ""))


def find_pairs(text: str) -> list[Pair]:
    pairs = []
    end = 0
    for found in _PAIR.finditer(text):
        name, digits, start = found["name"], found["value"], found.start()
        if start - end > 1 and text[start - 2].isalnum() | (text[start - 2] == "."):
            before = _QUALIFIERS.search(text, max(end, start - 40), start)
            if before and kind_of(name) != "ignored":
                name = before[0].replace(".", "") + name
        end = found.end()
        name, value = tidy(name), number(digits)
        if found["of"] and "acc" in name and int(found["of"]):
            value, digits = 100 * value / int(found["of"]), "."
        pairs.append(
            Pair(name, value, found["sign"] is not None, digits.lstrip("+-").replace(",", "").isdigit())
        )
    return pairs


def find_metrics(text: str) -> dict[str, float]:
    """The pairs of a text that is known to hold metrics."""
    return {
        pair.name: pair.value
        for pair in find_pairs(text)
        if kind_of(pair.name) in ("min", "max", "gauge") or (pair.signed and kind_of(pair.name) == "unknown")
    }


def find_place(text: str) -> Place:
    text = text.lower()
    counts: dict[str, tuple[float, float | None]] = {}
    leads = False
    for found in _COUNTER.finditer(text):
        word = {"ep": "epoch", "batch_idx": "batch"}.get(found["word"], found["word"])
        word = word if word in ("epoch", "episode", "batch", "round") else "step"
        if word == "epoch" or "." not in found["at"]:
            leads = leads or text[: found.start()].strip(" \t-=*#[(|>") in ("", "train", "starting", "start")
            counts.setdefault(word, (number(found["at"]), number(found["of"]) if found["of"] else None))
    if "episode" in counts:
        return Place(None, None, *counts["episode"], unit="episode", leads=leads)
    epoch, epochs = counts.get("epoch") or counts.get("round") or (None, None)
    if count := counts.get("step") or counts.get("batch"):
        return Place(epoch, epochs, *count, leads=leads)
    for found in _FRACTION.finditer(text):
        step, steps = float(found[1]), float(found[2])
        if step <= steps and not text[: found.start()].rstrip(" :").endswith(("epoch", "ep", "round")):
            return Place(epoch, epochs, step, steps, bare=True, leads=leads)
    if epoch is None and (both := _EPOCH_AND_STEP.match(text)):
        return Place(float(both[1]), None, float(both[2]))
    return Place(epoch, epochs, leads=leads)


def find_phase(text: str) -> str | None:
    """train, val, eval or test, if the text names just one of them."""
    phases = set(_PHASE.findall(text.lower()))
    return phases.pop() if len(phases) == 1 else None


def in_phase(name: str, phase: str | None) -> str:
    """Keeps the loss of `Test set: loss 0.3` apart from the training loss."""
    if phase in (None, "train") or kind_of(name) not in ("min", "max") or held_out(name) or "train" in name:
        return name
    return f"{phase}_{name}"
