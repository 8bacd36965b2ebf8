"""Makes a name of the words that stand before a value, or after it."""

import re
from typing import NamedTuple

from pitboard.backends.logs.numerals import MASK
from pitboard.backends.logs.vocabulary import (
    PHASES,
    goal_of,
    is_bare_phase,
    is_spread,
    kind_of,
    phase_of,
    tidy,
    words_of,
)

_BREAK = re.compile(
    r"""[,;|\t:=\[\]{}()<>'"`*#!?~+±&│┃，；：、。（）【】]| -+ |--| {2}|\.\.|(?<=\w{6})\. | / """
)
_WRAPPER = re.compile(r"(?:tf\.)?(?:[tT]ensor|[aA]rray|(?:np\.|numpy\.)?float\S\S)\([\[ ]{0,4}$")
_ITEM = re.compile(r"(?:[(\[]|, )u?'[^']{1,60}(', )$")  # of a tuple, which is how Python 2 prints
_BRACKETS = re.compile(r"[(\[<【]([^()\[\]]{1,60})[)\]>】]$")
_BEFORE_A_VALUE = " \t'\"[(=:：>≈→-|│~为是"
_COPULAS = {"is", "was", "are", "of", "reached", "reaches", "equals", "now", "es", "est", "ist", "de"}
# Words that are no part of a name, and end one.
_FILLERS = _COPULAS | {
    "the", "an", "on", "in", "at", "for", "after", "over", "with", "and", "per", "this", "that", "to", "from",
    "by", "has", "have", "had", "got", "get", "gets", "as", "so", "far", "during", "across", "we", "our",
    "done", "finished", "complete", "completed", "ended", "end", "achieved", "achieves", "info", "debug",
    "results", "result", "summary", "stats", "en", "del", "la", "le", "du", "sur", "der", "im", "на", "no",
    "ok", "not", "be", "when", "if", "than", "using", "or", "my", "until",
}  # fmt: skip
_SILENT = {"current", "cur", "epoch", "set", "data", "dataset", "its", "s", "-", "/", "%"}
_GENERIC = _SILENT | {
    "network", "model", "images", "samples", "examples", "last", "all", "whole", "entire", "split", "batch",
    "batches", "step", "steps", "iteration", "iterations", "iter", "episode", "episodes", "epochs", "round",
    "net", "a", "point", "value", "games", "timesteps", "runs", "past", "recent", "full",
}  # fmt: skip
UNITS = {
    "s", "ms", "us", "sec", "secs", "second", "seconds", "m", "min", "mins", "minutes", "h", "hours", "day",
    "days", "mb", "gb", "mib", "gib", "db", "k", "th", "st", "nd", "rd", "it", "g", "x",
}  # fmt: skip
_RATE = re.compile(r"\w{0,12}/(?:s|sec|second|it|step|batch|iter|epoch)\.?")
# What the number before counts, as in `after 200 steps loss 0.3`
_COUNTED = re.compile(
    r"^ ?(?:个(?i:epoch|batch)的?|个?轮次?|次?迭代|次训练|回合|[步批次]"
    r"|(?i:epochs|steps|iterations|iters|batches|episodes)\b)"
)
_WORD = re.compile(r"\S+")
_MOST_WORDS = 4
_PROSE = 12


class Phrase(NamedTuple):
    name: str  # empty if the words make none
    signed: bool = False  # by a sign, or a word such as "is"
    words: str = ""  # that it was made from
    start: int = 0
    spaced: bool = False  # its phase is a word of its own, which covers the names after it too


def is_unit(word: str) -> bool:
    return word.lower() in UNITS or _RATE.fullmatch(word) is not None


def before_value(text: str, masked: str, start: int, end: int) -> Phrase:
    """The phrase that ends a stretch of text with no value in it."""
    if wrapper := _WRAPPER.search(masked, max(start, end - 24), end):
        end = wrapper.start()
    if item := _ITEM.search(masked, max(start, end - 70), end):
        end = item.start(1)
    stop = start + len(masked[start:end].rstrip(_BEFORE_A_VALUE))
    tail = masked[stop:end].replace("->", "=").replace("=>", "=")
    if (tail.strip() in (">", ">=") and tail[0] == " ") or ">=" in tail:  # a threshold
        return Phrase("")
    signed = bool(wrapper) or any(sign in tail for sign in "=:：≈→为是")
    if "|" in tail or "│" in tail:
        signed = False
    elif tail.count("[") and not signed and start and stop == start:
        return Phrase("")
    if bracketed := _BRACKETS.search(masked, max(start, stop - 62), stop):  # [loss] 0.3, or loss (val) 0.3
        inner = _phrase(text, masked, *bracketed.span(1), signed, False)
        if goal_of(inner.name):
            return inner
        outer = start + len(masked[start : bracketed.start()].rstrip())
        phrase = _phrase(text, masked, start, outer, signed, start > 0)
        named = phrase.name and len(bracketed[1].split()) == 1 and inner.name and goal_of(phrase.name)
        return phrase._replace(name=f"{phrase.name}_{inner.name}") if named else phrase
    return _phrase(text, masked, start, stop, signed, start > 0)


def after_value(text: str, masked: str, start: int, end: int) -> tuple[Phrase, bool]:
    """The phrase that opens a stretch, and whether a mark closes it."""
    start = end - len(masked[start:end].lstrip("% "))
    closed = _BREAK.search(masked, start, end)
    if closed and closed[0] in ":=：":
        return Phrase(""), False
    end = closed.start() if closed else end
    filler = next((word for word in _WORD.finditer(masked, start, end) if word[0].lower() in _FILLERS), None)
    return _phrase(text, masked, start, filler.start() if filler else end, False, False), bool(
        closed or filler
    )


def _phrase(text: str, masked: str, start: int, end: int, signed: bool, follows: bool) -> Phrase:
    first = max(start, end - 160)
    for mark in _BREAK.finditer(masked, first, end):
        first = mark.end()
    said = text[first:end]
    if masked[end - 1 : end] == MASK and said.endswith(")") and "(" in said:
        said = _with_aside(*said[:-1].rsplit("(", 1))
    said = _COUNTED.sub("", said) if follows and first == start else said
    words = re.sub(r"(?i)(?<=\btop) (?=\d)|(?<=@) |-set\b", "", said).split()
    if follows and first == start and words and (len(words) > 1 or masked[start] != " "):
        one_letter = (
            len(words[0]) == 1 and masked[start] == " " and words[0] not in "smh"
        )  # the G of `G loss`
        if is_unit(words[0]) and not one_letter:
            del words[0]
    name, said_is = _name([word.strip(".%-/") if word[-1] != ")" else word for word in words], signed)
    spaced = len(words) > 1 and any(word.lower().strip(".") in PHASES for word in words)
    return Phrase(name, signed or said_is, " ".join(words), first, spaced)


def _with_aside(words: str, aside: str) -> str:
    """`mean(payoff)` is a name. Of `loss (mean of 20 batches)` only the first word is."""
    if " " not in aside and not words.endswith(" "):
        return f"{words}({aside})"
    if goal_of(aside) and not goal_of(words):
        return f"{words} {aside}" if " " not in aside else aside
    kept = " " not in aside and words_of(aside) and not is_unit(aside)
    return f"{words} {aside}" if kept else f"{words} {phase_of(aside) or ''}"


def _name(words: list[str], signed: bool) -> tuple[str, bool]:
    """The name, and whether a word joins it to the value."""
    lower = [word.lower() for word in words if any(map(str.isalnum, word))]
    if words[-1:] == ["PER"]:  # the phoneme error rate
        return tidy(" ".join(lower[-2:])), False
    said_is = bool(lower) and lower[-1] in _COPULAS
    parts: list[list[str]] = [[]]
    for word in lower:
        if word in _FILLERS or _is_path(word, signed) or len(word) > 80:
            parts.append([])
        elif word not in _SILENT or len(lower) == 1:
            parts[-1].append(word)
    names = [tidy(" ".join(part[-_MOST_WORDS:])) for part in parts]
    metric = next((name for name in reversed(names) if goal_of(name)), None)
    if metric is None:
        last = next(filter(None, reversed(names)), "")
        if signed and is_bare_phase(names[0]) and all(map(_GENERIC.issuperset, parts[1:])):
            return names[0], False  # Evaluation over 10 episodes: 31.2
        if said_is and is_bare_phase(last) and not any(names[: names.index(last)]):
            return last, True  # on the validation set is 0.4
        if kind_of(last) == "gauge" or (lower and names[-1] and kind_of(last) != "unknown"):
            return last, said_is
        if not names[-1] or len(lower) > _MOST_WORDS + 1:
            return "", False
        return (names[-1] if signed or is_bare_phase(names[-1]) else tidy(parts[-1][-1])), False
    at = len(names) - 1 - names[::-1].index(metric)
    earlier = [name for name in names[:at] if name and not _GENERIC.issuperset(name.split("_"))]
    later = [word for part in parts[at + 1 :] for word in part if word not in _GENERIC]
    # "time for the loss", "weight of the loss", "loss so far" and "loss fell to" give no point.
    spoilt = [name for name in earlier if kind_of(name) in ("setting", "ignored") or is_spread(name)]
    moved = not {"to", "from", "by", "than", "not", "if", "until", "when"}.isdisjoint(lower[-3:])
    loose = names[-1] != metric and not (signed or said_is or lower[-1] == "at")
    if spoilt or moved or loose or len(lower) > _PROSE or len(later) > 3:
        return "", False
    return tidy(" ".join([metric, *(word for word in later if word not in PHASES)])), said_is


def _is_path(word: str, signed: bool) -> bool:
    if word.endswith((".py", ".cc", ".cpp", ".cu", ".png", ".jpg", ".pth", ".pt")):
        return True
    return (word.count("/") > 1 or "\\" in word) and not (signed and goal_of(word))
