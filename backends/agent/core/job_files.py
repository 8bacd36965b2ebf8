"""The JSON files of a job's folder that the core reads and writes. `store` lists them all."""

from typing import Any, Dict, Generic, List, Mapping, Optional, TypeVar

from ..protocol.jobs import Increment
from ..protocol.kinds import PaceReading
from ..protocol.record import Cause, Marks, Move, Order, ProcessKey, Record, Sensitive, Trouble
from ..protocol.source import Code
from ..protocol.stacks import Stacks
from ..shared.typed import TypedDict

Content = TypeVar("Content", bound=Mapping[str, object])


class JsonFile(str, Generic[Content]):
    """A file's name without .json. The type is for mypy."""


class Secrets(Sensitive, total=False):
    inherited: Dict[str, str]  # the environment of its launch
    environment: Dict[str, str]  # after the shell's start-up files and the set-up line
    token: Optional[str]  # by which its nodes know each other
    order: Optional[Order]


class Processes(TypedDict, total=False):
    supervisor: Optional[ProcessKey]
    leader: Optional[ProcessKey]  # the first process
    members: List[ProcessKey]  # those that nothing else ties to the job
    bystanders: List[ProcessKey]  # daemons of the user's shell
    ready: float  # when the command began
    joined: float  # when all its nodes were there
    replaced: float  # when it was given a new supervisor


class Exit(TypedDict, total=False):
    code: Optional[int]
    time: Optional[float]
    clean: bool  # No process of it is left.
    forking: bool
    untraced: bool
    progressed: bool


class StopIntent(TypedDict, total=False):
    time: float
    reason: Optional[str]
    why: Optional[str]
    leftovers: bool  # The job had ended by itself.


class Successor(TypedDict, total=False):
    request: Increment


class Interruption(TypedDict, total=False):
    cause: str
    time: float
    boot: str
    signalled: bool
    prepared: bool
    void: bool  # The notice came to nothing.


class ResumeOutcome(TypedDict, total=False):
    note: str
    final: bool


class Heir(TypedDict):
    id: str
    name: str
    automatic: bool  # It is a restart.


class Restart(TypedDict, total=False):
    left_alone: Optional[str]  # why a job in trouble is not ended
    paused: bool  # The user has sent one of its processes SIGSTOP.
    due: bool
    trouble: Optional[Trouble]
    pause: float
    refusal: str
    next: Optional[Heir]


class ContainerStart(TypedDict, total=False):
    first: Optional[ProcessKey]


class MetricNotes(TypedDict, total=False):
    files: Dict[str, int]  # those that it wrote. Once it has ended, with the rows of each table.
    first: float  # the time of its first scalar


class CodeNotes(TypedDict, total=False):
    code: Optional[Code]
    at_launch: str  # the version that a job in place had when it began to wait
    warning: Optional[str]


class Packages(TypedDict, total=False):
    versions: Dict[str, str]


class RateVerdict(TypedDict, total=False):
    used: Optional[float]  # None if it is the one that the job was given
    warning: Optional[str]


METRICS, LOSSES = "metrics", "losses"
METRIC_NOTES: JsonFile[MetricNotes] = JsonFile("metrics")
RECORD: JsonFile[Record] = JsonFile("record")
SECRETS: JsonFile[Secrets] = JsonFile("secrets")
RUN: JsonFile[Processes] = JsonFile("run")
EXIT: JsonFile[Exit] = JsonFile("exit")
STOP: JsonFile[StopIntent] = JsonFile("stop")
CAUSE: JsonFile[Cause] = JsonFile("cause")
SUCCESSOR: JsonFile[Successor] = JsonFile("successor")
INTERRUPTION: JsonFile[Interruption] = JsonFile("interruption")
RESUME: JsonFile[ResumeOutcome] = JsonFile("resume")
RESTART: JsonFile[Restart] = JsonFile("restart")
SAVED_STACKS: JsonFile[Stacks] = JsonFile("stacks")
CONTAINER: JsonFile[ContainerStart] = JsonFile("container")
PACE: JsonFile[PaceReading] = JsonFile("pace")
CODE: JsonFile[CodeNotes] = JsonFile("code")
PACKAGES: JsonFile[Packages] = JsonFile("packages")
RATE: JsonFile[RateVerdict] = JsonFile("rate")
MARKS: JsonFile[Marks] = JsonFile("marks")
MOVE: JsonFile[Move] = JsonFile("move")
CHECKED: Dict[str, Any] = {RECORD: Record, RUN: Processes, EXIT: Exit, STOP: StopIntent, MARKS: Marks}
