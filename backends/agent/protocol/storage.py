"""What jobs hold on their host's disk, and deleting it."""

from typing import Dict, List, Optional

from ..shared.typed import TypedDict
from . import JobRef, Verb


class Save(TypedDict):
    path: str
    files: List[str]  # the save itself, and those of its other ranks and its optimiser
    real: List[str]  # the same with no link in their paths, and where links within them lead
    count: int  # of the files at or under those
    size: int
    written: float
    position: Dict[str, float]  # by unit: step, epoch or count
    job: str  # the id of the one that wrote it
    log_sizes: List[int]  # the least and the most that that job had printed by then
    series: str  # the same for the saves of one model, with # for each number that counts them
    stepped: bool  # Its name or its content shows that number to be a step.
    fault: Optional[str]
    last: bool  # An increment would take it.
    named_best: bool  # by its name, or by its trainer
    needed: Optional[str]  # why it may not be deleted
    stamp: str  # changes with any of its files


class Saves(TypedDict):
    pattern: Optional[str]
    saves: List[Save]  # newest first
    remarks: List[str]


class DiskUse(TypedDict):
    results: int
    kept: int  # our copies of checkpoints
    record: int  # its log and the rest of its own folder
    source: int  # in its own copy


class Pruning(TypedDict):
    job: str
    stamps: Dict[str, str]  # of the saves to delete, by path
    kept: List[str]  # Nothing is deleted if one of these has gone.


class Pruned(TypedDict):
    deleted: List[str]
    freed: int
    spared: List[str]  # sentences


class Removal(TypedDict):
    jobs: List[str]


class Leaves(TypedDict):
    remarks: List[str]  # what stays, and where


SAVES = Verb[JobRef, Saves]("storage.saves")
DISK_USE = Verb[JobRef, DiskUse]("storage.disk_use")
PRUNE = Verb[Pruning, Pruned]("storage.prune", finish_after_hangup=True)
PLAN_REMOVE = Verb[Removal, Leaves]("storage.plan_remove")
REMOVE = Verb[Removal, Leaves]("storage.remove", finish_after_hangup=True)
