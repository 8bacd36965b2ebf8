"""The fields of a job, each declared once, in the class that says how far it travels.

All are optional, since a host also holds the records of earlier releases.
"""

from typing import Dict, List, Optional, Sequence

from ..shared.typed import TypedDict
from .kinds import (
    AdoptedInfo,
    AlertsView,
    CardBounds,
    ExportReport,
    ExportRequest,
    ForNode,
    GroupInfo,
    LiblinearOptions,
    OwnFiles,
    PaceReading,
    RaceInfo,
    RaceRequest,
    StageInfo,
)
from .slurm import BatchPlan, SlurmInfo
from .source import Code, Copy

ProcessKey = Sequence[float]  # a pid and its start


class SweepInfo(TypedDict):
    id: str
    name: str
    values: Dict[str, str]  # this job's


class Marks(TypedDict, total=False):
    """The user's own."""

    starred: bool
    comment: Optional[str]


class Inherited(TypedDict, total=False):
    """What a successor takes over from the job that it continues."""

    cwd: str
    shell: Optional[bool]  # It starts through the user's shell.
    max_hours: Optional[float]
    restarts: Optional[int]  # that its chain may have
    grace: Optional[float]
    on_notice: Optional[str]
    resume_after_reboot: Optional[bool]
    cuda: Optional[CardBounds]
    image: Optional[str]
    mounts: Optional[List[str]]
    workdir: Optional[str]
    docker_args: Optional[List[str]]
    copy: Optional[Copy]
    sweep: Optional[SweepInfo]
    slurm: Optional[SlurmInfo]
    share: Optional[bool]  # It may have a card on which something small is idle.


class Sensitive(TypedDict, total=False):
    """What may hold secrets. A record has it masked, and secrets.json in clear."""

    command: List[str]  # as run
    arguments: List[str]  # the same without what resumes it
    setup: Optional[str]
    resume_with: Optional[str]
    env: Dict[str, str]


class Rate(TypedDict, total=False):
    """A learning rate that a successor was given in place of its parent's."""

    flag: str
    asked: str  # as typed
    base: Optional[float]  # that its parent trained with
    last: Optional[float]  # where its parent's schedule stood
    peak: Optional[float]  # from which its parent's scheduler went
    is_restored: bool  # by a framework, whatever the script is given


class Trouble(TypedDict, total=False):
    """Why a job is restarted."""

    kind: str  # crash, hang or nan
    message: str
    words: str  # as in "crashed at step 25: ValueError"
    failure: Optional[str]  # the kind of a crash's cause
    position: Dict[str, float]  # its step and epoch
    at_once: bool  # Its very first loss was NaN.
    node: Optional[int]
    rank: Optional[int]


class Listed(Inherited, Sensitive, total=False):
    """What is in a launch, its record and its view."""

    id: str
    name: str
    trainer: str  # the one word that users see for its parts
    gpus: Optional[List[str]]  # UUIDs; None if it was given no particular cards
    gpu_count: Optional[int]
    checkpoints: Optional[str]
    checkpoint: Optional[str]  # the one that it started from
    parent: Optional[str]
    parent_id: Optional[str]
    resumed: Optional[int]  # how many times in a row its chain has continued by itself
    restarted: Optional[int]  # how many of its chain's restarts are used
    restarted_for: Optional[Trouble]  # its parent's
    redoes_from: Optional[float]  # when its checkpoint was saved: what its chain did since is done again
    saves_every: Optional[float]  # seconds between its parent's saves
    queued: Optional[float]
    after: Optional[str]
    after_id: Optional[str]
    written: Optional[Dict[str, object]]  # the options that held {name}, as typed
    liblinear: Optional[LiblinearOptions]
    adopted: Optional[AdoptedInfo]
    inferred: Optional[List[str]]  # which of checkpoints and resume_with nobody gave
    rate: Optional[Rate]
    may_move_to: Optional[List[str]]  # hosts, while it waits
    moved_from: Optional[str]  # the id that it had on the host where it waited


class PartNames(TypedDict):
    runner: str
    launcher: str
    trainer: str


class Stored(Listed, total=False):
    """What is in a launch and its record."""

    parts: PartNames
    created: float
    spent: Optional[float]  # seconds that its chain ran before it resumed by itself
    stalls: Optional[int]  # resumes in a row that saved no checkpoint
    saved_at: Optional[float]  # when its checkpoint was written
    waiting: Optional[str]  # for what, in words
    prefer: Optional[List[str]]  # cards
    avoid: Optional[List[str]]  # cards that may be faulty
    boot_line: Optional[str]  # in the crontab
    all_gpus: Optional[bool]
    podman: Optional[bool]
    group: Optional[GroupInfo]
    drfc: Optional[RaceInfo]


class Origin(TypedDict, total=False):
    hostname: str
    id: str
    boot: str
    rental: Optional[str]


class Place(Origin, total=False):
    root: str  # where it keeps its jobs


class Order(TypedDict):
    """What a cockpit needs to launch a waiting job on another host. It may hold secrets."""

    values: Dict[str, object]  # by option name
    needs: List[str]  # what that host must have
    places: Dict[str, Place]  # what the hosts' names meant at its launch


class Move(TypedDict, total=False):
    """While it stands, the job does not start where it waits."""

    host: str
    id: str  # that it has there
    place: Place


class Record(Stored, total=False):
    version: int
    agent: str  # the kept copy that runs it
    machine: Origin
    launcher: Optional[ProcessKey]  # the agent that started its supervisor


class StopPlan(TypedDict, total=False):
    pids: List[int]
    grace: float
    waiting: bool
    container: str
    name: str
    call: str  # DRFC's command


class LogindNeeds(TypedDict):
    linger: Optional[str]  # the step that switches it on, if that is needed
    warnings: List[str]


class Launch(Stored, total=False):
    """A request to launch, which planning fills in."""

    args: Optional[List[str]]  # more for the training program, such as a variant's
    copy_of: Optional[str]  # the job whose secrets stand for the masks
    inherited: Optional[Dict[str, str]]  # the environment, if it is not the agent's
    may_wait: Optional[bool]
    unplanned: Optional[bool]  # No user has seen its plan.
    planned: List["JobView"]  # launches that will have been made before it
    for_node: ForNode
    export: ExportRequest
    marks: Optional[Marks]
    order: Optional[Order]
    race: RaceRequest
    # From planning:
    warnings: List[str]
    steps: List[str]  # of a trainer that words its own
    own_files: OwnFiles
    makes: List[str]  # folders
    cards: List[str]  # in words
    visible: Optional[Dict[str, str]]  # the variables that give it its cards
    docker: Optional[List[str]]
    batch: Optional[BatchPlan]
    needs: Optional[LogindNeeds]
    linger: Optional[str]
    stops: Optional[StopPlan]  # of the job that it continues
    choices: List[str]  # other checkpoints


class Cause(TypedDict, total=False):
    """Why a job ended, where its exit code cannot say."""

    kind: str
    message: str
    why: Optional[str]
    hint: Optional[str]
    node: Optional[int]
    rank: Optional[int]
    code: Optional[int]


class JobView(Listed, Marks, total=False):
    state: str
    note: Optional[str]  # what the state alone does not say, for people
    why: Optional[str]  # the same for programs: see `endings.Why`
    exit_code: Optional[int]
    alive: bool  # Some process of it exists, perhaps only a leftover.
    resumes: bool  # It was cut short, and is still to be continued.
    restarted_as: Optional[str]  # the id of the job that a restart made of it
    pending: bool  # An increment has stopped it, and has yet to start the next.
    supervised: bool
    untraced: bool  # Nothing followed all of its processes.
    foreign: bool  # This host sees its folder, but another runs it.
    imaged: bool  # It came with a saved image.
    found: bool  # It was started some other way, and has no record.
    started: Optional[float]
    ended: Optional[float]
    bad_resume: bool  # It died before making any progress from its checkpoint.
    log_size: int
    usage_size: int
    metrics_size: int
    code: Optional[Code]
    rate_used: Optional[float]  # if that is not the one that it was given
    cautions: List[str]  # sentences about what it ran, which raise no alert
    first_scalar: Optional[float]  # seconds from its start to the first value in a metric file
    cause: Optional[Cause]
    alerts: Optional[AlertsView]
    pace: Optional[PaceReading]
    pids: List[int]  # its processes, if they carry no tag
    exit_hidden: bool  # This host will probably not tell its exit code.
    group: GroupInfo
    drfc: RaceInfo
    stages: List[StageInfo]
    model: Optional[str]
    export: ExportReport
    move: Optional[Move]
