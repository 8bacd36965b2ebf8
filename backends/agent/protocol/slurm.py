"""What Slurm adds to a launch, a job's view and a host's readings."""

from typing import List, Optional

from ..shared.typed import TypedDict
from . import Empty, JobRef, Verb


class NodeCard(TypedDict):
    node: str
    index: int
    name: Optional[str]
    utilization: Optional[int]
    memory_used: Optional[int]
    memory_total: Optional[int]
    temperature: Optional[int]
    power: Optional[float]
    error: Optional[str]


class SlurmInfo(TypedDict, total=False):
    # As asked for:
    partition: Optional[str]
    nodes: Optional[int]
    gpus: Optional[int]  # on each node
    time: Optional[str]
    args: List[str]  # more for sbatch
    # From planning:
    cluster: str
    script: Optional[str]  # the user's own batch script
    submitted_in: str  # a folder, if its script names another to run in
    asks_requeue: bool  # The user has, so it is fit to be run again.
    own_output: bool  # The user has named a file for Slurm to write.
    no_requeue: Optional[str]  # why pitboard must not queue it again
    # Of one that was submitted by hand:
    by_hand: bool
    array: Optional[str]
    outputs: List[str]
    # In a view:
    id: Optional[str]
    state: Optional[str]  # in Slurm's words
    reason: Optional[str]
    node_list: Optional[str]
    starts: Optional[float]  # Slurm's estimate
    ends: Optional[float]  # when its allocation runs out
    cards: List[NodeCard]  # while someone looks
    cards_error: Optional[str]


class BatchPlan(TypedDict):
    lines: List[str]  # for sbatch, in the script
    command: List[str]  # as the first node runs it
    starts: Optional[float]


class Partition(TypedDict):
    name: str
    default: bool
    up: bool
    time_limit: Optional[str]
    nodes: int
    idle_nodes: int
    gpus: int
    gpus_used: int
    gpus_free: int  # The rest are on nodes that take no jobs.
    gpu_kinds: List[str]


class Cluster(TypedDict):
    name: Optional[str]
    error: Optional[str]
    partitions: List[Partition]


LOOK_AT_CARDS = Verb[JobRef, Empty]("slurm.look")
