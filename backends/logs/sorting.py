"""Sorts a line's named values into metrics, possible metrics, and the rest."""

import re
from collections.abc import Sequence

from pitboard.backends.logs.counters import Counters
from pitboard.backends.logs.pairs import Pair
from pitboard.backends.logs.vocabulary import (
    Split,
    goal_of,
    held_out,
    is_accuracy,
    is_ambiguous,
    is_bare_phase,
    is_like_a_loss,
    is_vague,
    kind_of,
    phase_of,
    words_of,
)

_CALL = re.compile(r"\s*(?:\(\w+\): )?[A-Z]\w+\(.{0,400}[,)]$")  # a layer of a printed model
_OF_A_POLICY = {"p", "pi", "pg", "q", "policy", "actor"}  # Beside these, v is for value.
_TALLIES = {"count", "number"}  # of what a result was measured on


def sort_pairs(
    text: str, pairs: list[Pair], counters: Counters, alarming: bool
) -> tuple[list[Pair], list[Pair]]:
    """The pairs that are metrics for certain, and those that are only if their values go on to change."""
    counted = counters.counted
    kinds = [kind_of(pair.name) for pair in pairs]
    scored = [pair for pair in pairs if _is_scored(pair, counted)]
    settings = sum(kind == "setting" for kind in kinds)
    measured = any(not (pair.whole or is_ambiguous(pair.name)) for pair in scored)
    tallies = sum(pair.whole and not _TALLIES.isdisjoint(words_of(pair.name)) for pair in pairs if measured)
    if (not counted and settings - tallies > max(len(scored), 1)) or (_CALL.match(text) and not scored):
        return [], []
    if text and not counters.leads and settings > max(len(scored), 4):
        return [], []
    if alarming and not (counted and scored):  # Some scripts print everything as a warning.
        return [], [pair for pair in scored if pair.signed and not (pair.whole or is_ambiguous(pair.name))]
    if not (counted or scored) and {"min", "max"} <= {pair.name for pair in pairs}:
        return [], []  # the range of some array
    # an item of a printed structure
    listed = len(pairs) == 1 and (text.startswith((" ", "\t", '"', "'")) or text.endswith(","))
    training = counted and any(not (pair.whole and is_ambiguous(pair.name)) for pair in scored)
    sure: list[Pair] = []
    unsure: list[Pair] = []
    for pair, kind in zip(pairs, kinds, strict=True):
        decimal = not pair.whole
        if pair in scored:
            vague = (is_ambiguous(pair.name) and "mAP" not in text) or not goal_of(pair.name)
            doubtful = listed or pair.whole or settings or vague
            (unsure if doubtful and not counted else sure).append(pair)
        elif kind == "gauge" and (pair.signed or decimal) and (counted or not listed):
            (sure if training else unsure).append(pair)
        elif kind == "setting" and counted and decimal:
            unsure.append(pair)  # such as weight_norm
        elif kind != "unknown" or 1e9 < pair.value < 3e9 or (listed and not (counted or is_vague(pair.name))):
            continue  # a number of that size is a time
        elif pair.whole and is_bare_phase(pair.name):
            continue  # a count of its steps or examples
        elif training and pair.signed and decimal:
            sure.append(pair)
        elif (pair.signed and (counted or decimal)) or (
            decimal and (training or (counted and phase_of(pair.name)) or counters.leads)
        ):
            unsure.append(pair)
    return sure, unsure


def _is_scored(pair: Pair, counted: bool) -> bool:
    if not pair.whole:
        return bool(goal_of(pair.name)) or is_bare_phase(pair.name)
    return bool(goal_of(pair.name)) and not pair.name.startswith("err") and (pair.signed or counted)


def splits_of(metrics: Sequence[Pair], counters: Counters) -> dict[str, Split]:
    """What the scores with no split in their names were measured on, by the company that they keep."""
    names = [pair.name for pair in metrics if goal_of(pair.name)]
    splits: dict[str, Split] = {}
    lettered = _by_letter(names) | _by_order(names, counters)
    for i, name in enumerate(names):
        if name in lettered:
            splits[name] = lettered[name]
        if name in lettered or phase_of(name) or is_like_a_loss(name):
            continue
        losses = any(map(is_like_a_loss, names))
        if any(map(held_out, names[:i])) or not losses or counters.unit == "episode":
            splits[name] = "held"
        else:
            inner = is_accuracy(name) or counters.epoch is not None or counters.bare
            batch = counters.step is not None and inner
            splits[name] = "train" if batch or any(map(held_out, names[i:])) else "held"
    return splits


def _by_order(names: Sequence[str], counters: Counters) -> dict[str, Split]:
    """Where an epoch's line gives a name twice, as in `loss 0.3/0.4`, training comes first."""
    splits: dict[str, Split] = {}
    of_an_epoch = counters.step is None or (counters.bare and counters.epoch is None)
    if counters.counted and of_an_epoch and not any(map(phase_of, names)):
        for name in names:
            if f"{name}_2" in names and f"{name}_3" not in names and f"{name}_1" not in names:
                splits |= {name: "train", f"{name}_2": "held"}
    return splits


def _by_letter(names: Sequence[str]) -> dict[str, Split]:
    """A `v_loss` beside a `t_loss` or a `loss` is that of validation."""
    splits: dict[str, Split] = {}
    if all(_OF_A_POLICY.isdisjoint(words_of(name)) and not held_out(name) for name in names):
        for name in names:
            twins = [twin for twin in (name[1:].lstrip("_"), f"t{name[1:]}") if twin in names]
            if name.startswith("v") and twins:
                splits |= {name: "held", twins[0]: "train"}
    return splits
