"""Chooses which tracks are shown as series, under what names, and which is the headline."""

import math
from collections.abc import Collection, Iterator, Mapping, Sequence
from operator import lt, ne
from typing import NamedTuple

from pitboard.backends.logs.collected import VARIANT
from pitboard.backends.logs.tracks import Track
from pitboard.backends.logs.vocabulary import (
    HELD_OUT_LOSS,
    HELD_OUT_SCORE,
    LIKELY_SCORE,
    TRAINING_LOSS,
    TRAINING_SCORE,
    goal_of,
    held_out,
    is_accuracy,
    is_ambiguous,
    is_bare_phase,
    is_loss,
    kind_of,
    prominence,
    standing,
)
from pitboard.backends.model.curves import Series

Key = tuple[str, str, str]  # the format, the name that it gave, and the unit
_SAMPLE = 200  # points


class Shown(NamedTuple):
    owner: str
    name: str  # as its format knows it
    track: Track
    series: Series


def shown_tracks(tracks: Mapping[Key, Track], order: Mapping[str, int]) -> dict[str, Shown]:
    """By the names of their series. The earlier format keeps a shared name."""
    shown: dict[str, Shown] = {}
    for (owner, name, unit), track in sorted(_real(tracks), key=lambda item: order[item[0][0]]):
        choices = [name, f"{name}_per_{unit}", f"{name}_{owner}", f"{name}_{owner}_per_{unit}"]
        if unit == "epoch" and track.tied and track.points > 2 * len(set(track.x)):
            choices[1] = f"{name}_per_batch"
        if any(each[:2] == (owner, name) and each.track.unit == unit for each in shown.values()):
            choices = [f"{name}_{number}" for number in range(2, 100)]
        elif name in shown and shown[name].track.unit == unit:
            del choices[1]
        if track.split == "held" and is_loss(name):
            choices = [name, f"val_{name}", *choices]
        free = next((choice for choice in choices if choice not in shown), choices[-1])
        shown[free] = Shown(owner, name, track, track.series(free))
    return shown


def _real(tracks: Mapping[Key, Track]) -> Iterator[tuple[Key, Track]]:
    """Leaves out settings that looked like metrics, and mentions of a value that a series already has."""
    starts = [track.first_offset for track in tracks.values() if track.counted and track.goal and track.shown]
    began = min(starts, default=0)
    variants: dict[Key, list[Track]] = {}
    for (owner, name, unit), track in tracks.items():
        doubtful = track.points < 3 or not (track.goal and track.varies)
        in_the_run = track.counted or not doubtful or track.last_offset > began
        if track.shown and in_the_run and (track.goal or not _is_bookkeeping(name, track)):
            variants.setdefault((owner, name.partition(VARIANT)[0], unit), []).append(track)
    for key, alike in variants.items():
        main, *others = sorted(alike, key=lambda track: (track.points < 2, track.interim, not track.counted))
        yield key, main
        for other in others:
            if other.points > 1 and not set(other.y) <= set(main.y):
                yield key, other


def _is_bookkeeping(name: str, track: Track) -> bool:
    """A name of unknown meaning that only counts up, or a setting that each run in the log prints again."""
    early = track.y[:_SAMPLE].tolist()
    if track.trusted or len(early) < 4:
        return False
    counts_up = all(y.is_integer() for y in early) and all(map(lt, early, early[1:]))
    steady = not track.counted and 4 * sum(map(ne, early, early[1:])) < len(early)
    return kind_of(name) != "gauge" and (counts_up or steady)


def headline(shown: Mapping[str, Shown], owner: str, favourites: Sequence[str]) -> str | None:
    """A format's favourite, unless that is a loss and the log has something that says more."""
    ranks = {name: _rank(each, shown.values()) for name, each in shown.items()}
    best = max(ranks, key=ranks.__getitem__, default=None)
    for favourite in favourites:
        for name, each in shown.items():
            if (each.owner, each.name) == (owner, favourite):
                return best if best and is_loss(favourite) and ranks[best][:2] > ranks[name][:2] else name
    return best


def _rank(one: Shown, every: Collection[Shown]) -> tuple[int, ...]:
    name, track = one.name, one.track
    curves = [each for each in every if each.track.points > 1]
    # One value is the start of a curve if training went on, and otherwise a closing test.
    went_on = any(
        c.track.first_offset <= track.last_offset < c.track.last_offset for c in curves if c.track.goal
    )
    curve = track.points > 1 or (went_on and not any(held_out(each.name) for each in curves))
    summary = track.unit == "epoch" and track.points > 2 and not (track.tied or held_out(name))
    _, first, before_test, *finer, mean = prominence(name, track.split)
    moves = track.varies or track.points < 3
    never_a_number = math.isnan(one.series.first) and one.series.mean is None and not is_loss(name)
    return (
        curve and not never_a_number,
        _standing(one, every),
        moves,
        held_out(name),
        track.unit == "episode",
        first,
        before_test,
        not track.interim,
        *finer,
        track.points > 1,
        not any(_takes_over(each, one) for each in curves),
        summary,
        mean,
    )


def _takes_over(later: Shown, one: Shown) -> bool:
    """Whether it is the same measure in a later part of the log, as after the script was edited."""
    alike = (later.owner, later.name, later.track.unit) == (one.owner, one.name, one.track.unit)
    return alike and later.track.first_offset > one.track.last_offset and later.track.counted


def _standing(one: Shown, every: Collection[Shown]) -> int:
    """What the name says, corrected by what the rest of the log shows."""
    name, track, goal = one.name, one.track, one.series.goal
    if not goal and not track.varies and track.points > 2:
        return 0
    if goal and not goal_of(name):  # Its trend or its format gave the goal.
        if goal == "min":
            return HELD_OUT_LOSS if held_out(name) else TRAINING_LOSS
        if not held_out(name):
            return LIKELY_SCORE if name == "metric" else TRAINING_SCORE
        if is_bare_phase(name):
            return HELD_OUT_SCORE
        # What rises may as well be a term of the loss that gets worse.
        guessed = track.goal is None and any(is_loss(each.name) and held_out(each.name) for each in every)
        return TRAINING_LOSS if guessed else LIKELY_SCORE
    if is_accuracy(name) and not held_out(name):
        losses = [each for each in every if is_loss(each.name)]
        training = [each.track for each in losses if not held_out(each.name)]
        as_often = track.tied and any(
            abs(loss.points - track.points) <= track.points / 50 for loss in training
        )
        beside = any(loss.last_offset == track.last_offset for loss in training)
        apart = any(held_out(each.name) and each.track.last_offset != track.last_offset for each in losses)
        if as_often or (beside and apart):
            return TRAINING_SCORE
    if is_ambiguous(name) and not track.counted and all(y.is_integer() for y in track.y[:_SAMPLE]):
        return TRAINING_SCORE  # a tally
    results = [each.track for each in every if track.interim and each.name == name.partition("_")[2]]
    after = [each for each in results if each.split == "held" and each.first_offset > track.first_offset]
    if any(result.points <= 2 * track.points + 1 for result in after):
        return min(standing(name), HELD_OUT_LOSS)
    return standing(name, track.split)
