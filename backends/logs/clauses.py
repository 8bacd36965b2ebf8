"""Cuts a line into its values, each with the words that go with it."""

import re
from collections.abc import Iterator
from typing import NamedTuple

from pitboard.backends.logs.counters import Span
from pitboard.backends.logs.numerals import find_values, is_whole
from pitboard.backends.logs.phrases import Phrase, after_value, before_value, is_unit
from pitboard.backends.logs.vocabulary import (
    goal_of,
    is_accuracy,
    is_bare_phase,
    kind_of,
    phase_of,
    tidy,
    words_of,
)

_NO_VALUE = re.compile(r"[.:-]\d|_|\.[a-z]{2,4}\b(?![:=])")  # a version, a time, a range or a file
_SUFFIX = re.compile(r"[A-Za-z]\w{0,30}")
_DURATION = re.compile(r"(?:[mu]?s|m|h| ?(?:sec|min)[a-z]{0,5}| m?s)(?![\w:=])")
_MEAN = re.compile(r"%? {0,4}\( {0,8}(?:(?:avg|mean)[:=]? {0,2})?")
_SLASH = re.compile(r"%? ?/ ?")
_SLASHED = re.compile(
    r"(?<![\w@-])(?:([\w@-]{1,30})(?: \(?|\())?((?:[\w@-]{1,30} ?/ ?){1,5}[\w@-]{1,30})"
    r"\)?( \w{1,30})?\W{0,9}$"
)
_COMMA = re.compile(r"%?, ?|%? +")
_LISTED = re.compile(
    r"((?:[\w@-]{1,30}(?: [\w@-]{1,30})?, ?){1,5}[\w@-]{1,30}(?: [\w@-]{1,30})?)[\s:=()\[\]]{1,9}$"
)
_ASIDE = re.compile(r" \(([A-Za-z]{2,20})\) ?[:=] ?$")
_SHORT_LIST = re.compile(r"\d\.\d{1,20}(?:(?:, ?| +)\d\.\d{1,20}){1,3} {0,8}\]")
_AT_CUT_OFFS = {"recall", "precision", "ndcg", "hit", "hits", "hr", "mrr"}
_MOST_VALUES = 200


class Clause(NamedTuple):
    """A value and the words that go with it."""

    phrase: Phrase
    span: slice
    before: str  # all the text since the value before
    of: Span = None
    mean: Span = None


def clauses_of(text: str, counts: set[int]) -> Iterator[Clause]:
    """`counts` are where the line's epoch and step start."""
    values, masked = find_values(text, counts)
    del values[_MOST_VALUES:]
    ends = [0, *(span.stop for span in values)]
    starts = [*(span.start for span in values), len(text)]
    since = skip = 0  # `since` is where the words start that a count has interrupted
    for i, span in enumerate(values):
        if i < skip:
            continue
        phrase, before = before_value(text, masked, ends[i], span.start), text[ends[i] : span.start]
        whole, after = is_whole(text[span]), text[span.stop : starts[i + 1]]
        if since < ends[i] and not goal_of(phrase.name) and span.start not in counts:
            phrase = _across_counts(text, masked, since, values[:i], span) or phrase
        named = phrase.signed or goal_of(phrase.words.rpartition(" ")[2])
        interrupts = span.start in counts or (whole and not named and after[:1] == " ")
        since = since if interrupts and span.start - since < 120 else span.stop
        if span.start in counts:
            yield Clause(phrase if kind_of(phrase.name) == "setting" else Phrase(""), span, before)
            continue
        if listed := _listed(text, ends[i], values[i : i + 6]):
            yield from listed
            skip = i + len(listed)
            continue
        if not (goal_of(phrase.name) or (phrase.signed and phrase.name)):
            following, closed = after_value(text, masked, span.stop, starts[i + 1])
            decimal = not whole or after.startswith("%")
            if decimal and goal_of(following.name) and (closed or i + 1 == len(values)):
                yield Clause(following._replace(start=span.start), span, before + following.words)
                ends[i + 1] += after.find(following.words) + len(following.words)
                continue
        slashed = [span]
        for later in values[i + 1 : i + 6]:
            if not _SLASH.fullmatch(text, slashed[-1].stop, later.start):
                break
            slashed.append(later)
        skip = i + len(slashed)
        if len(slashed) > 1 and (names := _slashed_names(text[ends[i] : span.start], len(slashed))):
            for name, each in zip(names, slashed, strict=True):
                yield Clause(Phrase(name, True, name, phrase.start), each, before if each is span else "")
        elif len(slashed) == 2 and goal_of(phrase.name) and not (whole or is_whole(text[slashed[1]])):
            yield from (Clause(phrase, span, before), Clause(phrase, slashed[1], ""))
        elif _MEAN.fullmatch(after) and (both := _with_second_name(phrase, before)) and values[i + 1 :]:
            yield from (Clause(both[0], span, before), Clause(both[1], values[i + 1], ""))
            skip = i + 2
        elif goal_of(phrase.name) and (of_classes := _short_list(text, before, phrase, values[i : i + 5])):
            yield from of_classes
            skip = i + len(of_classes)
        elif not _is_value(text, span, phrase.name) or _is_of_classes(phrase, before, after):
            yield Clause(Phrase(""), span, before)
        elif len(slashed) == 2 and whole and is_accuracy(phrase.name) and is_whole(text[slashed[1]]):
            yield _ratio(text, Clause(phrase, span, before, of=slashed[1]), values[i + 2 : i + 3])
        else:
            averaged = i + 1 < len(values) and _MEAN.fullmatch(after) and not is_whole(text[values[i + 1]])
            yield Clause(phrase, span, before, mean=values[i + 1] if averaged else None)


def _listed(text: str, start: int, values: list[slice]) -> list[Clause]:
    """Those of `loss, acc: 0.3, 0.9`, where all the names come first."""
    spans = values[:1]
    for later in values[1:]:
        if not _COMMA.fullmatch(text, spans[-1].stop, later.start):
            break
        spans.append(later)
    end = spans[0].start
    found = _LISTED.search(text, max(start, end - 160), end) if len(spans) > 1 else None
    said = [words.strip() for words in found[1].split(",")][-len(spans) :] if found else []
    if not found or len(said) != len(spans) or not all(goal_of(tidy(words)) for words in said):
        return []
    return [
        Clause(
            Phrase(tidy(words), True, words, found.start(), " " in words), span, "" if i else text[start:end]
        )
        for i, (words, span) in enumerate(zip(said, spans, strict=True))
    ]


def _with_second_name(phrase: Phrase, before: str) -> tuple[Phrase, Phrase] | None:
    """The two names of `accuracy (loss): 0.9 (0.3)`."""
    aside = _ASIDE.search(before)
    second = tidy(aside[1]) if aside else ""
    first = phrase.name.removesuffix(f"_{second}")
    if first == phrase.name or not (goal_of(first) and goal_of(second)):
        return None
    return phrase._replace(name=first), phrase._replace(name="_".join([*first.split("_")[:-1], second]))


def _short_list(text: str, before: str, phrase: Phrase, values: list[slice]) -> list[Clause]:
    """`IoU: [0.9, 0.4]` gives a score for each of a few classes."""
    found = _SHORT_LIST.match(text, values[0].start) if before.rstrip().endswith("[") else None
    if not found or goal_of(phrase.name) != "max" or not _AT_CUT_OFFS.isdisjoint(words_of(phrase.name)):
        return []
    return [
        Clause(phrase, span, "" if i else before) for i, span in enumerate(values) if span.stop < found.end()
    ]


def _ratio(text: str, clause: Clause, following: list[slice]) -> Clause:
    """`900/1000`, or the percentage after it if that has decimals."""
    for span in following:
        near = clause.of and text[clause.of.stop : span.start].strip() in ("(", "=")
        if near and not is_whole(text[span]):
            return clause._replace(span=span, of=None)
    return clause


def _across_counts(text: str, masked: str, since: int, earlier: list[slice], span: slice) -> Phrase | None:
    """The name in `loss at step 100: 0.3` or `accuracy on the 500 test images: 93%`."""
    said, blanked = list(text), list(masked)
    for count in earlier:
        if count.start >= since:
            start = len(text[: count.start].rstrip(" [#/"))
            stop = span.start - len(text[count.stop : span.start].lstrip(" ]"))
            said[start:stop], blanked[start:stop] = " " * (stop - start), "_" * (stop - start)
    phrase = before_value("".join(said), "".join(blanked), since, span.start)
    return phrase if phrase.signed and (goal_of(phrase.name) or is_bare_phase(phrase.name)) else None


def _is_value(text: str, span: slice, name: str) -> bool:
    duration = _DURATION.match(text, span.stop)
    if duration and duration[0] == " min" and goal_of(name) and "cost" not in name:
        duration = None  # the minimum, which comes next
    if duration or _NO_VALUE.match(text, span.stop):
        return False
    suffix = _SUFFIX.match(text, span.stop)
    return not suffix or is_unit(suffix[0]) or (len(suffix[0]) > 1 and "." in text[span])


def _is_of_classes(phrase: Phrase, before: str, after: str) -> bool:
    """Whether it opens a list. That of a ranking's cut-offs is the exception: its first is the one quoted."""
    listed = "[" in before[-3:] and after[:1] in (",", " ", "") and "]" not in after[:2] and len(after) < 4
    return listed and _AT_CUT_OFFS.isdisjoint(words_of(phrase.name))


def _slashed_names(before: str, count: int) -> list[str]:
    """The names in `train/val loss`, `P/R/F1` or `loss (train/val)`."""
    found = _SLASHED.search(before[-120:])
    parts = found[2].split("/") if found else []
    if not found or len(parts) != count:
        return []
    shared = [word for word in (found[1], found[3]) if word and (goal_of(word) or phase_of(word))]
    return [tidy(" ".join([part, *shared])) for part in parts]
