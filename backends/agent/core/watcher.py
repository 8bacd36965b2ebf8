"""What a supervisor does beside running its job."""

from typing import Callable, NamedTuple, Optional, Sequence

from ..protocol.stacks import Stacks
from ..shared.metrics.stream import MetricFile
from .job_files import RECORD
from .shell import Start
from .store import JobFolder


class Hang(NamedTuple):
    words: str
    stacks: Optional[Stacks]


class Supervised:
    """What a job's watchers see of it, and share with each other."""

    def __init__(self, folder: JobFolder, tick: Callable[[], None]) -> None:
        self.folder, self.record = folder, folder.read(RECORD)
        self.tick = tick  # The supervisor's own work, for a watcher that keeps it waiting.
        self.code: Optional[int] = None  # once the first process has ended
        self.log = "log"  # the file for the program's output
        self.metric_files: Sequence[
            MetricFile
        ] = ()  # if its trainer knows them, so that none are searched for
        self.own_notice: Callable[[], Optional[float]] = lambda: None  # when EC2 will take this host
        self.relayed_notice: Optional[float] = None  # the same, of any node of the job
        self.own_stacks: Callable[[], Optional[Stacks]] = lambda: None  # of its ranks on this host
        self.stacks: Callable[[], Optional[Stacks]] = lambda: self.own_stacks()  # of all
        self.hang: Optional[Hang] = None  # while it has stalled, and nothing suggests that it is at work
        self.diverged = False  # while some loss of it is no number


class Watcher:
    """Made before the job starts. Each hook is called on every watcher, in the registry's order."""

    needs_child = False  # A supervisor that did not start the job goes without it.

    def __init__(self, job: Supervised) -> None:
        self.job, self.folder, self.record = job, job.folder, job.record

    def may_start(self) -> bool:
        """It may wait."""
        return True

    def equip(self, start: Start) -> None:
        """May change how the command starts."""

    def started(self) -> None:
        """Called also if the command could not start."""

    def job_ended(self) -> None:
        """The output has been drained, and the exit is not yet recorded."""

    def after_exit(self) -> None:
        """The supervisor lives until this returns."""
