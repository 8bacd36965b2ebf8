"""Launching, continuing, killing and marking a job."""

from typing import Dict, List, Optional

from ..shared.typed import TypedDict
from . import Empty, JobRef, Verb
from .kinds import ForNode, GroupInfo, RaceRequest
from .record import JobView, Launch, Marks, StopPlan, Trouble
from .source import Copy


class Automatic(TypedDict, total=False):
    """What a chain that resumes by itself has used up."""

    resumed: int
    stalls: int
    spent: float
    restarted: Optional[int]
    restarted_for: Optional[Trouble]


class Increment(TypedDict, total=False):
    job: str  # empty if the trainer is to find the run
    id: str  # of the successor, so that a retry cannot start a second
    name: Optional[str]
    arguments: Optional[List[str]]
    extra: Optional[List[str]]
    checkpoint: Optional[str]
    checkpoints: Optional[str]
    resume_with: Optional[str]
    may_wait: bool
    unplanned: bool
    group: GroupInfo
    for_node: ForNode
    automatic: Optional[Automatic]
    changes: Optional[Dict[str, object]]  # to the trainer's own options, by name; None unsets one
    afresh: bool  # It saved no checkpoint, so it starts again.
    avoid: List[int]  # the places, among its cards, of those that may be faulty
    race: RaceRequest
    copy: Optional[Copy]  # new code


class Marking(JobRef):
    marks: Marks


PLAN_LAUNCH = Verb[Launch, Launch]("jobs.plan_launch")
LAUNCH = Verb[Launch, JobView]("jobs.launch", starts_job=True)
PLAN_INCREMENT = Verb[Increment, Launch]("jobs.plan_increment")
INCREMENT = Verb[Increment, JobView]("jobs.increment", starts_job=True)
PLAN_KILL = Verb[JobRef, StopPlan]("jobs.plan_kill")
KILL = Verb[JobRef, JobView]("jobs.kill", finish_after_hangup=True)
MARK = Verb[Marking, Empty]("jobs.mark")
CATCH_UP = Verb[Empty, Empty]("jobs.catch_up", finish_after_hangup=True)
