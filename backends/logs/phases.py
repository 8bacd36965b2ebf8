"""Completes a line's names by what it has said before them, above all the split: train, val or test."""

import re
from itertools import count

from pitboard.backends.logs.clauses import Clause
from pitboard.backends.logs.languages import in_english
from pitboard.backends.logs.numerals import is_whole
from pitboard.backends.logs.phrases import before_value
from pitboard.backends.logs.vocabulary import (
    PHASES,
    goal_of,
    is_accuracy,
    is_bare_phase,
    is_loss,
    kind_of,
    phase_of,
    words_of,
)

_PHASE = re.compile(
    r"(?<![a-z/.\\])(train|val|eval|test|dev)(?:ing|id|idation|idating|idate|uation|uating|uate)?"
    r"(?![a-z\\]|[/.]\w|[ _]?(?:time|size|took|speed))"
)
_TRAILING_PHASE = re.compile(r"%? ?[(\[]([A-Za-z]{2,10})(?:\)|\](?! ?[A-Za-z]))")
_RECALLED = re.compile(
    r"(?<![\w/])(?:best|better|improv(?:ed?|ing|ement)|decreased|increased|saving(?! dict)|saved|previous"
    r"|early.?stop(?:ping|ped)?)(?:_(?:epoch|step|iter))?(?![\w/])"
)
_LATE_PHASE = re.compile(r"^%? (?:on|in|for) |\b(?:mode|phase|split|stage)\W{1,4}\w")
_EPISODE = re.compile(r"(?i)\bepisode|\b[pv]_?loss")
_BESIDE_F = ("p", "r", "precision", "recall")


def find_phase(text: str) -> str | None:
    """train, val, eval or test, if the text names just one of them, or only such as are held out."""
    phases = _PHASE.findall(
        in_english(text.lower().replace("saving dict for", "eval").replace("evl", "eval"))
    )
    if not phases or ("train" in phases and len(set(phases)) > 1):
        # "Evaluating on the train set" is about training data.
        return "train" if set(phases) == {"eval", "train"} and phases[-1] == "train" else None
    return str(next((phase for phase in reversed(phases) if phase != "eval"), "eval"))


def in_phase(name: str, phase: str | None) -> str:
    """Keeps the loss of `Test set: loss 0.3` apart from the training loss."""
    return name if phase in (None, "train") or not goal_of(name) or phase_of(name) else f"{phase}_{name}"


def names_of(text: str, clauses: list[Clause]) -> list[str]:
    """A name for each clause, or an empty one where it gives no point."""
    line = _LineSoFar(_trailing_phase(text, clauses))
    for clause in clauses:
        line.take(text, clause)
    return line.names


class _LineSoFar:
    def __init__(self, phase: str | None) -> None:
        self.names: list[str] = []
        self._phase = phase
        self._spoken = True  # The phase stood apart, and not inside a name such as val_loss.
        self._tagged = False  # It stood apart from any name, as in `[train] loss 0.3`.
        self._measure = ""  # the `loss` of `loss: train 0.3, val 0.4`
        self._latest = ""  # name, as it was written
        self._recalling = False  # What follows "best" or "saving" was reported before.

    def take(self, text: str, clause: Clause) -> None:
        name, whole = clause.phrase.name, is_whole(text[clause.span])
        self._latest = name or self._latest
        heading = clause.before
        if name and not (whole and (kind_of(name) in ("ignored", "setting") or _is_tag(name))):
            heading = heading[: max(heading.rfind(clause.phrase.words.partition(" ")[0]), 0)]
        if _RECALLED.search(in_english(heading.lower())):
            # With a value of its own, the word covers no more, unless it opens the line as `Best epoch: 3`.
            opens = not self.names or "best so far" in heading.lower()
            self._recalling |= opens if whole else bool(name)
        if phase := find_phase(heading):
            self._phase, self._spoken, self._tagged = phase, True, True
        if heading.rstrip(" '\"").endswith(tuple(":]([{")) and (name or whole):
            title = before_value(heading, heading, 0, len(heading.rstrip(" '\"{"))).name
            self._measure = title if goal_of(title) else self._measure
        name = self._with_phase(self._with_measure(name, text, clause), clause, whole)
        if goal_of(name) and name in self.names:
            numbered = (f"{name}_{n}" for n in count(2) if f"{name}_{n}" not in self.names)
            name = next(numbered) if clause.phrase.start < clause.span.start else ""
        self.names.append("" if self._recalling else name)

    def _with_measure(self, name: str, text: str, clause: Clause) -> str:
        """Where only the phase is given for a value, what was measured stands earlier."""
        trailing = _TRAILING_PHASE.match(text, clause.span.stop)
        if trailing and trailing[1].lower() in PHASES:
            return f"{PHASES[trailing[1].lower()]}_{self._latest}" if goal_of(self._latest) else name
        if is_bare_phase(name) and not self._measure and self.names and _opens_a_list(self.names[-1]):
            self._measure = "_".join(word for word in self.names[-1].split("_") if word not in PHASES)
        if is_bare_phase(name) and self._measure:
            return f"{name}_{self._measure}"
        if name == "f" and any(each.rpartition("_")[2] in _BESIDE_F for each in self.names):
            return "f1"
        if name == "r" and "p" not in self.names and _EPISODE.search(text):
            return "reward"
        if is_loss(self._measure) and 0 < len(name) < 12 and kind_of(name) == "unknown":
            return f"{self._measure}_{name}"
        return name

    def _with_phase(self, name: str, clause: Clause, whole: bool) -> str:
        phase = self._phase
        if not goal_of(name):
            if not whole and clause.phrase.spaced and phase_of(name):
                self._phase, self._spoken, self._tagged = phase_of(name), True, False
            unknown = name and kind_of(name) == "unknown" and not (whole or phase_of(name))
            covered = self._tagged or (phase and name in self.names)
            return f"{phase}_{name}" if unknown and covered and phase != "train" else name
        if own := phase_of(name) or phase_of(clause.phrase.words):
            self._phase, self._spoken, self._tagged = own, clause.phrase.spaced, False
            return name if phase_of(name) else f"{own}_{name}"
        if not phase or not (self._spoken or name in self.names):
            return name
        if phase != "train":
            return f"{phase}_{name}"
        # In `train Loss: 0.5 Acc: 0.7` the first word covers both, but seldom in `train loss 0.5, mAP 0.7`.
        covered = (
            is_loss(name) or is_accuracy(name) or sum(each.startswith("train") for each in self.names) > 1
        )
        return f"train_{name}" if covered and not self._tagged else name


def _is_tag(name: str) -> bool:
    """Whether it is the `Test summary` of `Test summary: 3 loss 0.3`, before a count."""
    return phase_of(name) is not None and not goal_of(name)


def _opens_a_list(name: str) -> bool:
    """Whether it is the `loss train` of `loss train 0.3 val 0.4`."""
    return bool(goal_of(name)) and words_of(name)[-1] in PHASES


def _trailing_phase(text: str, clauses: list[Clause]) -> str | None:
    """That of `accuracy 0.93 on the test set`, or of `loss=0.3 mode=val`."""
    tail = text[clauses[-1].span.stop :] if clauses else ""
    return find_phase(tail) if _LATE_PHASE.search(tail) else None
