"""A job's place under Slurm, and a cluster's partitions."""

import time
from dataclasses import dataclass
from typing import Any

from pitboard.backends.model import units
from pitboard.backends.model.fields import iso_time


@dataclass(frozen=True)
class NodeCard:
    node: str
    index: int
    name: str | None = None
    utilization: int | None = None
    memory_used: int | None = None
    memory_total: int | None = None
    temperature: int | None = None
    power: float | None = None
    error: str | None = None


def moment(at: float, now: float) -> str:
    return time.strftime("%H:%M" if abs(at - now) < 12 * 3600 else "%a %d %b %H:%M", time.localtime(at))


@dataclass(frozen=True)
class SlurmJob:
    """As `protocol.slurm.SlurmInfo`."""

    id: str | None = None
    cluster: str | None = None
    partition: str | None = None
    state: str | None = None
    reason: str | None = None
    node_list: str | None = None
    starts: float | None = None
    ends: float | None = None
    array: str | None = None
    by_hand: bool = False
    outputs: tuple[str, ...] = ()
    nodes: int | None = None
    gpus: int | None = None
    time: str | None = None
    args: tuple[str, ...] = ()
    script: str | None = None
    cards: tuple[NodeCard, ...] = ()
    cards_error: str | None = None

    def forecast(self, now: float) -> str | None:
        if self.starts and self.starts > now:
            return f"expected to start at {moment(self.starts, now)}"
        return f"{units.duration(max(0, self.ends - now))} left of its allocation" if self.ends else None

    def to_json(self) -> dict[str, Any]:
        same = ("id", "cluster", "partition", "state", "reason", "node_list", "by_hand")
        return {key: getattr(self, key) for key in same} | {
            "starts": iso_time(self.starts),
            "ends": iso_time(self.ends),
        }


@dataclass(frozen=True)
class Partition:
    name: str
    default: bool = False
    up: bool = True
    time_limit: str | None = None
    nodes: int = 0
    idle_nodes: int = 0
    gpus: int = 0
    gpus_used: int = 0
    gpus_free: int = 0
    gpu_kinds: tuple[str, ...] = ()

    @property
    def label(self) -> str:
        return self.name + "*" * self.default

    @property
    def figures(self) -> list[str]:
        """The most wanted first."""
        out = self.gpus - self.gpus_used - self.gpus_free
        cards = [f"{self.gpus_free} GPUs free, {self.gpus_used} used" + f", {out} out" * (out > 0)]
        return [
            *["down"] * (not self.up),
            *cards * bool(self.gpus),
            f"{self.idle_nodes} of {self.nodes} nodes idle",
            *filter(None, [", ".join(self.gpu_kinds), self.time_limit and f"up to {self.time_limit}"]),
        ]


@dataclass(frozen=True)
class Cluster:
    name: str | None = None
    error: str | None = None  # why Slurm does not answer
    partitions: tuple[Partition, ...] = ()
