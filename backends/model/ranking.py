"""Which runs did best at a metric, with a score that one lucky point cannot move."""

import math
from collections.abc import Sequence
from typing import NamedTuple

from pitboard.backends.model.chain import GPU_USE, Chain, metrics_of


class Standing(NamedTuple):
    rank: int | None = None  # from 1, and shared by equals; None with no score
    score: float | None = None


def usual_metric(chains: Sequence[Chain]) -> str | None:
    """The headline of a log may have another name in an event file, or be missing from one of the runs."""
    known = [name for name in metrics_of(chains) if name != GPU_USE]
    return max(known, key=lambda name: sum(bool(each.series(name)) for each in chains), default=None)


def _score(chain: Chain, metric: str, window: int) -> float | None:
    parts = chain.series(metric)
    if window < 2 or not parts:
        return chain.best(metric)
    # A job of a chain that logged only a point or two has nothing to smooth them with.
    parts = [part for part in parts if part.points > 2] or [max(parts, key=lambda part: part.points)]
    scores = [score for part in parts if (score := part.best_median(window)) is not None]
    return (max if parts[-1].goal == "max" else min)(scores, default=None)


def standings(chains: Sequence[Chain], metric: str | None, window: int = 1) -> list[Standing]:
    """By the best value, or the best median of `window` points in a row. A metric with no goal ranks none."""
    if metric is None:
        return [Standing()] * len(chains)
    sign = -1 if any(part.goal == "max" for chain in chains for part in chain.series(metric)) else 1
    scores = [_score(chain, metric, window) for chain in chains]
    ranks: dict[float | None, int] = {}
    for rank, score in enumerate(sorted(sign * each for each in scores if each is not None), 1):
        ranks.setdefault(sign * score, rank)
    return [Standing(ranks.get(score), score) for score in scores]


def best_first(ranks: Sequence[int | None]) -> list[int]:
    """The places of these ranks, in order. Those with none come last."""
    return sorted(range(len(ranks)), key=lambda index: ranks[index] or math.inf)
