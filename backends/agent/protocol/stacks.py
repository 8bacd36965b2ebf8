"""The stacks of a job's ranks on one host."""

from typing import List, Optional

from ..shared.typed import TypedDict
from . import JobRef, Verb


class Frame(TypedDict):
    file: str
    line: int
    function: str


class Stack(TypedDict):
    """Of a process's main thread, or of another thread of a rank."""

    role: str  # rank, loader, worker or thread
    pid: int
    name: str
    state: str  # running, stopped, blocked or waiting
    waits_on: Optional[str]  # in words, as the kernel has it
    frames: List[Frame]  # the innermost first; none if it runs no Python
    unread: Optional[str]  # why its Python could not be read


class Rank(TypedDict):
    rank: int
    is_local: bool  # Its number counts only the ranks of its node.
    host: Optional[str]
    stack: Stack
    waits_in: Optional[str]  # a collective, or a call that waits for its card
    workers: List[Stack]
    cpu: float  # seconds so far, with all its descendants
    began: float
    own_cpu: float  # of its main thread


class Stacks(TypedDict):
    ranks: List[Rank]
    time: float
    cpu: float  # of all the job's processes
    missing: List[str]  # nodes that did not answer


STACKS = Verb[JobRef, Stacks]("stacks.read")  # Of a job that was ended for hanging, as they were saved.
