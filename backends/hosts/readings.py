"""Turns what an agent reports of its host into the model's classes, and keeps each card's history."""

import time
from collections.abc import Mapping
from dataclasses import replace
from typing import TypeVar

from pitboard.backends.agent.protocol.host import GpuReading, HostSample
from pitboard.backends.model.fields import build, checked
from pitboard.backends.model.host import Figures, Gpu, Host
from pitboard.backends.model.problem import Problem

HISTORY = 300  # seconds of GPU use
T = TypeVar("T")


def from_reply(model: type[T], reply: Mapping[str, object], host: str) -> T:
    try:
        return build(model, reply)
    except TypeError as error:
        raise Problem(f"the agent's reply was refused: {error}").at(host) from None


class Readings:
    def __init__(self) -> None:
        self._streamed: dict[int, Gpu] = {}  # by place in the last sample of the agent's stream

    def figures(self, sample: HostSample, host: Host, streamed: bool) -> Figures:
        cards = [self._card(place, row) for place, row in enumerate(sample["gpus"])]
        if streamed:
            self._streamed = dict(enumerate(cards))
        # Seconds with no reading are blanks, so that the history keeps to the clock.
        missed = round(time.time() - host.at) - 1 if host.is_stale(time.time()) and host.at else 0
        past = {gpu.index: gpu.history + (None,) * min(missed, HISTORY) for gpu in host.figures.gpus}
        shared = {"memory_used": sample.get("memory_used"), "memory_total": sample.get("memory_total")}
        cards = [replace(gpu, **checked(Gpu, shared)) if gpu.shared_memory else gpu for gpu in cards]
        gpus = tuple(
            replace(
                gpu, history=(*past.get(gpu.index, ())[1 - HISTORY :], None if gpu.error else gpu.utilization)
            )
            for gpu in cards
        )
        return replace(build(Figures, {**sample, "gpus": None}), gpus=gpus)

    def _card(self, place: int, row: GpuReading) -> Gpu:
        if not row.get("partial"):
            return build(Gpu, {**row, "processes_known": row.get("processes") is not None})
        known = {"processes_known": True} if row.get("processes") is not None else {}
        return replace(self._streamed[place], **{**checked(Gpu, row), **known})
