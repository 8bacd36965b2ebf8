"""The parts that a job is made of. Each base class is also the plainest part of its sort.

The core gets them from `registry`, and imports no other.
"""

import os
from typing import Callable, Dict, List, NamedTuple, Optional, Sequence, Tuple

from ..protocol.host import Looking
from ..protocol.jobs import Increment
from ..protocol.record import JobView, Launch, Record, StopPlan, Stored
from ..protocol.slurm import Cluster
from ..protocol.stacks import Stacks
from ..telemetry.gpus import Gpus
from .processes import Keys, Process
from .store import JobFolder

Known = Sequence[JobView]  # the host's jobs
Signalling = Tuple[Callable[[Keys], List[Process]], Callable[[Sequence[Process], int], None]]  # find, send


class Part:
    name: str
    grace: Optional[float] = None  # seconds between SIGTERM and SIGKILL
    entrypoint: Optional[str] = None  # the flag of `boot` that runs the job's first process, if that is ours

    def detect(self, launch: Launch) -> bool:
        """Whether to choose it. `launch["parts"]` has those chosen so far: runner, launcher, trainer."""
        return True

    def before_start(self, launch: Launch, known: Known) -> None:
        """Called under the host's lock, before the job has a record."""

    def describe(self, folder: JobFolder, job: JobView) -> JobView:
        """What to add to the job's view."""
        return {}


class Mounts(NamedTuple):
    writable: Sequence[Tuple[str, str]] = ()  # a path of the host, and where the program sees it
    options: Sequence[str] = ()  # the user's arguments for the runner, which may name more


class OutsideLog(NamedTuple):
    read: Callable[[int, int], bytes]  # takes an offset and a length
    size: Callable[[], int]


class Runner(Part):
    """Owns a job's processes."""

    name = "process"
    is_direct = True  # The training program is one of the supervisor's own processes.
    starts_processes = True  # Otherwise they ran before the job had a record, and stay where they are.
    runs_typed_command = True  # so placeholders and stray flags in it are dealt with
    sets_up_inside = False  # The set-up line and the variables are not for the host's shell.
    shows_processes = True  # Those that do its work can be measured.
    survives_supervisor = True  # A new supervisor can take the job up, and not only end it.
    is_scheduled = False  # Something else decides where and when it runs, so it has `place` and `submit`.
    supervisor: Optional[str] = None  # where its own class of supervisor is, as in the registry

    def lay_out(self, launch: Launch) -> Launch:
        """What to add to a first launch, before its folders are checked."""
        return {}

    def place(self, launch: Launch, known: Known) -> Launch:
        """What to add to a launch, in place of this host's cards and line."""
        raise NotImplementedError

    def submit(self, folder: JobFolder, agent: str) -> None:
        """Has its supervisor started some day, from that kept copy of the agent."""
        raise NotImplementedError

    def own_devices(self, launch: Launch) -> Optional[str]:
        """If it ignores CUDA_VISIBLE_DEVICES, the cards that its own settings name. Empty for any."""
        return None

    def plan(self, launch: Launch, cards: Gpus) -> Launch:
        """What to add to a launch that has its cards."""
        return {}

    def is_ready(self, record: Record, env: Optional[Dict[str, str]]) -> bool:
        """At boot, whether what it needs has come up."""
        return True

    def confirm(self, folder: JobFolder) -> None:
        """Waits until training has really begun, and refuses if it does not."""

    def is_stalled(self, folder: JobFolder) -> Optional[bool]:
        """For one whose log is never quiet. None leaves it to the log."""
        return None

    def lost_workers(self, folder: JobFolder) -> Optional[str]:
        """For one that runs on when some of them die: how many have."""
        return None

    def outside(self, folder: JobFolder) -> int:
        """How many parts of the job are alive that are not its processes. It must not block."""
        return 0

    def plan_stop(self, folder: JobFolder) -> StopPlan:
        """What to add to the plan of a stop."""
        return {}

    def stop_outside(self, folder: JobFolder, grace: float) -> None:
        """Ends those parts, and refuses if any remains."""

    def signalling(self, folder: JobFolder) -> Optional[Signalling]:
        """How to reach the training program, where the usual way does not."""
        return None

    def stacks_inside(self, folder: JobFolder, bundle: bytes) -> Optional[Stacks]:
        """Its ranks' stacks, where the host's user may not read its processes."""
        return None

    def log(self, folder: JobFolder) -> Optional[OutsideLog]:
        """If that is not one file."""
        return None

    def environment(self, folder: JobFolder) -> Optional[Dict[str, str]]:
        """Variables that it adds to the job's, for their secrets. None if they cannot be read yet."""
        return {}

    def to_host(self, record: Stored, request: Increment) -> Increment:
        """The request, with its paths as the host sees them."""
        return request

    def to_program(self, record: Stored, path: str) -> str:
        """A path of the host, as the program sees it."""
        return path

    def host_paths(self, record: Stored, path: str, folders: Sequence[str]) -> List[str]:
        """Where on the host a path of the program's may be, if it works in one of these folders."""
        return list({os.path.join(folder, os.path.expanduser(path)) for folder in folders})

    def mounts(self, record: Stored) -> Mounts:
        """They are searched for the job's results."""
        return Mounts()


class Launcher(Part):
    """Starts a job's ranks."""

    name = "direct"
    others_idle = False  # On several hosts only the first runs the command, which reaches the others.

    def own_restarts(self, job: Stored) -> int:
        """How many times the command has it start the ranks again after a crash."""
        return 0

    def for_node(self, launch: Launch) -> Launch:
        """One node's launch, of a job on several hosts."""
        return launch


class Saves(NamedTuple):
    paths: Sequence[str] = ()  # absolute, on the host
    disputed: Sequence[Tuple[str, str]] = ()  # those that another job may have written, each with the reason


class Trainer(Part):
    """Knows where a job saves, and how it resumes."""

    name = "command"
    saves_files = True  # Its checkpoints are files on the host.
    uses_gpus = True
    writes_metrics = True  # It may write event files and the like, so they are searched for.
    finds_checkpoints = False  # It has `checkpoints`, so `prepare` may set `matching.AUTOMATIC`.
    # If it calls its launcher itself, in place of a command: where its `run(folder, record) -> status` is,
    # as in the registry. The launcher's entrypoint calls that.
    driver: Optional[str] = None

    def prepare(self, launch: Launch, known: Known) -> Launch:
        """The launch that a request stands for, as with defaults for checkpoints. It changes nothing."""
        return launch

    def checkpoints(self, chain: Sequence[JobFolder]) -> Saves:
        """What a job and its ancestors may have saved. The caller judges which are whole, and their order."""
        return Saves()

    def path_to_resume(self, checkpoint: str) -> str:
        """What the program is given, for a checkpoint that this trainer found."""
        return checkpoint

    def resume_warnings(self, folder: JobFolder, checkpoint: str) -> List[str]:
        """For a checkpoint that this trainer found."""
        return []

    def take_over(self, request: Increment, known: Known, start: Callable[[Launch], None]) -> Increment:
        """The request, naming the recorded job that it follows. `start` can give a run a record first."""
        return request

    def successor(self, request: Increment, known: Known) -> Optional[Launch]:
        """The launch that an increment would make, unless that is the command with a checkpoint file."""
        return None

    def await_resume(self, folder: JobFolder) -> bool:
        """Without checkpoint files: waits for what a resume needs, and says whether the job got anywhere."""
        return False


class Parts(NamedTuple):
    runner: Runner
    launcher: Launcher
    trainer: Trainer


def words_of(launch: Launch) -> List[str]:
    """Its command, as far as a request tells it."""
    return [*(launch.get("arguments") or ()), *(launch.get("args") or ())]


def label_of(parts: Parts) -> str:
    """The one word that users see. A job that pitboard starts is not named after its runner."""
    if not parts.runner.runs_typed_command:
        return parts.runner.name
    is_plain = parts.trainer.name == Trainer.name and parts.launcher.name != Launcher.name
    return parts.launcher.name if is_plain else parts.trainer.name


class Site:
    """What the host itself adds to a job's life. This one is the user's own machine."""

    def rentals(self) -> List[str]:
        """Those that this disk has been through, oldest first. The last is the present one."""
        return []

    def first_start(self) -> Optional[float]:
        """When the present rental first ran, by this host's clock."""
        return None

    def driver_wait(self) -> float:
        """Seconds to wait at boot for the GPUs to appear."""
        return 120.0

    def check(self, launch: Launch) -> None:
        """Refuses a launch that is not safe here."""

    def warnings(self, launch: Launch, parts: Parts) -> List[str]:
        unheard = "This host gets no Spot notices, so --on-notice does nothing."
        return [unheard] if launch.get("on_notice") else []

    def before_start(self) -> None:
        """Called under the host's lock."""

    def is_over_limit(self) -> bool:
        return False


class Scheduler:
    """What gives out the nodes of the cluster that this host is a login node of."""

    def look(self, request: Looking, partitions: bool, wait: bool) -> None:
        """Brings the jobs' folders up to date, if a question is due."""
        raise NotImplementedError

    def words(self) -> Callable[[JobView], object]:
        """What its last answer says of a job, to tell whether that has changed."""
        raise NotImplementedError

    def cluster(self) -> Cluster:
        raise NotImplementedError

    def warning(self) -> str:
        """For a launch that would run on this host itself."""
        raise NotImplementedError


class Finder:
    """Lists runs that were started some other way, and have no record."""

    def unrecorded(self, known: Known) -> List[JobView]:
        raise NotImplementedError

    def has(self, job_id: str) -> bool:
        raise NotImplementedError

    def plan_stop(self, job_id: str, known: Known) -> StopPlan:
        raise NotImplementedError

    def record(self, job_id: str, known: Known, start: Callable[[Launch], None]) -> None:
        """Gives the run a record, after which it is a job like any other."""
        raise NotImplementedError

    def log(self, job_id: str) -> Tuple[int, int, List[str]]:
        """A descriptor of its log, the log's size, and the secrets to mask in it."""
        raise NotImplementedError

    def close(self) -> None:
        """Called as the agent ends."""
