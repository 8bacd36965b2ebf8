"""What single kinds of job add to a launch, a record and a view."""

from typing import Dict, List, Optional

from ..shared.typed import TypedDict

# DeepRacer


class RaceRequest(TypedDict, total=False):
    """What a launch or an increment asks for. Whatever is not given stays as run.env has it."""

    folder: Optional[str]  # or a run.env in it
    evaluate: Optional[str]  # the job whose model is to be evaluated
    prefix: Optional[str]
    pretrained: Optional[str]
    checkpoint: Optional[str]  # last or best
    track: Optional[str]
    race_type: Optional[str]
    workers: Optional[int]
    upload: Optional[bool]
    files: Optional[Dict[str, str]]  # custom files to save first, by name
    # From planning:
    as_configured: bool  # It continues what run.env names, rather than the job's own model.
    changes: Dict[str, str]  # to write to the env files


class RaceInfo(TypedDict, total=False):
    folder: str  # This and its run.env are missing if a run that was found could not be traced to them.
    config: str
    run_id: Optional[str]
    bucket: Optional[str]
    prefix: str
    pretrained: Optional[str]
    kind: str  # of the checkpoint that it starts from: last or best
    wanted_kind: str  # The other is used if this one is incomplete.
    track: Optional[str]
    race_type: Optional[str]
    workers: int
    style: Optional[str]  # swarm or compose
    upload: bool  # It uploads the custom files.
    evaluation: bool
    clone: Optional[str]  # the copy of a live model that is evaluated
    adopted: bool  # It was found running.
    # In race.json and the view:
    containers: List[str]
    workers_alive: Optional[int]
    workers_seen: int  # alive or not
    phase: str
    stalled: bool
    updated: bool  # It has trained its policy.
    confirmed: bool  # It has driven an episode.
    quiet: bool  # Its containers are up, and silent.
    trouble: Optional[str]
    coach: List[str]  # the coach's last lines, after a failed start


# Several hosts


class GroupNode(TypedDict, total=False):
    id: str  # of its part of the job
    host: str
    address: str  # by which the other nodes reach it
    interface: Optional[str]
    hostname: str
    user: str
    cwd: str
    cpus: Optional[int]
    aliases: List[str]  # its other addresses
    ssh: str  # the name by which the first node logs in to it


class GroupInfo(TypedDict, total=False):
    id: str  # the job's, and that of the first node's part
    nodes: List[GroupNode]
    port: int  # of the heartbeat, on the first node
    rendezvous: int  # the port of torch.distributed there
    subnet: Optional[str]  # that all nodes share
    span: str  # with no such subnet, the smallest network that holds them
    rekey: bool  # The nodes need new keys for each other.
    # Of one node's part:
    index: int
    idle: bool  # Only the first node runs the command.
    slots: Optional[int]  # its ranks
    env: Dict[str, str]
    defaults: Dict[str, str]  # variables that yield to the user's
    # In a view, as in `model.group.Group`:
    supervised: bool
    ending: Optional[str]
    culprit: Optional[int]
    interruption: str
    leaving: bool


class CheckpointPlace(TypedDict):
    """Where a checkpoint is, in terms that hold on every node."""

    under: str  # cwd, home, root, or kept
    path: str


class ForNode(TypedDict, total=False):
    """What a node's request adds, and its record must not have."""

    token: str  # by which the job's supervisors know each other
    taken: List[str]  # the names of jobs on all nodes
    origin: CheckpointPlace  # of the first node's checkpoint


# MPI LIBLINEAR


class LiblinearOptions(TypedDict, total=False):
    liblinear: str  # the data file
    solver: int
    cost: float
    tolerance: float
    folds: int
    test: str
    machinefile: str
    program: str
    train_args: str
    mpi_args: str
    folder: str  # where the first node found the programs


class OwnFiles(TypedDict, total=False):
    """Of a trainer that finds its programs and places its data itself. Its command then names no file."""

    program: str  # its name, for people
    folder: str  # of its programs, which must be the same on every node
    room: Dict[str, int]  # in the first node's plan: the bytes that it will write on each, by address


class StageInfo(TypedDict, total=False):
    name: str
    state: str
    detail: str
    seconds: float


# RLlib


class ExportRequest(TypedDict, total=False):
    job: Optional[str]  # that trained the policy
    checkpoint: str  # Planning makes both paths exact. Empty ones stand for the defaults.
    output: str
    overwrite: bool
    quick: bool
    policy: Optional[str]
    python: Optional[str]
    script: Optional[str]  # with its arguments, for the old API
    sources: Dict[str, str]  # the exporter's files, by name
    replaces: bool  # The output exists.


class ExportReport(TypedDict, total=False):
    checkpoint: str
    output: str
    # The exporter adds these once it has succeeded.
    script: str
    bytes: int
    largest_difference: float
    cold_start: Dict[str, Optional[float]]
    summary: str


# Adopted processes


class OutputFile(TypedDict):
    path: str
    handle: str  # what to open: the path, or a descriptor in /proc


class AdoptedInfo(TypedDict):
    pid: int
    start: float
    logs: List[OutputFile]


# The queue


class CardBounds(TypedDict, total=False):
    """CUDA_VISIBLE_DEVICES and CUDA_DEVICE_ORDER, as the user set them in each place."""

    shell: Dict[str, str]
    setup: Dict[str, Optional[str]]  # None where the line unsets one
    script: Dict[str, str]
    bound: Dict[str, str]  # what results, once --env and the command have had their say
    pinned: bool  # No --gpus was given.
    may_wait: bool


# Watchers


class RaisedAlert(TypedDict):
    kind: str
    serial: int  # counts those of its kind
    message: str
    time: float
    since: Optional[float]  # when a stall began
    cleared: Optional[float]
    webhook: Optional[str]  # sending, sent or failed
    error: Optional[str]


class AlertsView(TypedDict):
    raised: List[RaisedAlert]
    watching: bool
    webhook: bool  # The job's folder holds the address.


class PaceReading(TypedDict, total=False):
    time: float
    gpu_percent: Optional[float]
    cpu_percent: Optional[float]
    iowait_percent: Optional[float]
    disk_read: Optional[float]
    disk_write: Optional[float]
    limit: Optional[str]
    evidence: Optional[str]
