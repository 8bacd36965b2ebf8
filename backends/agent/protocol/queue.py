"""Trying a host for a job, and moving a waiting job to another."""

from typing import List, Optional

from ..shared.typed import TypedDict
from . import Empty, JobRef, Verb
from .record import Launch, Move, Order, Place


class Trial(TypedDict):
    launch: Launch
    modules: List[str]  # to look for, beside those that its script imports there


class Findings(TypedDict):
    has: List[str]  # such as "the program python3" and "the module torch"
    place: Place


class Holding(JobRef):
    move: Move


class Arrival(TypedDict):
    began: Optional[bool]  # None while it is starting. False is final: it never will.


class Settling(Holding):
    began: bool
    killed: bool  # The cockpit knows that it was killed here, and has killed it there.


MODULE = "the module "
TRY_HOST = Verb[Trial, Findings]("queue.try")
READ_ORDER = Verb[JobRef, Order]("queue.order")
HOLD = Verb[Holding, Empty]("queue.hold")
ARRIVAL = Verb[Move, Arrival]("queue.arrival")
SETTLE = Verb[Settling, Empty]("queue.settle", finish_after_hangup=True)
