"""Fits a job's supervisor into its allocation."""

import contextlib
import signal
import socket
import threading
from typing import Optional

from ...core import launch
from ...core.job_files import STOP
from ...core.shell import Start
from ...core.watcher import Supervised, Watcher
from ...protocol.stacks import Stacks
from ...shared.endings import Why
from ...shared.refusal import Refusal
from . import client, going_on, inside, spreading
from .endings import CUTS
from .files import ALLOCATION, SUBMISSION


class SlurmWatcher(Watcher):
    def __init__(self, job: Supervised) -> None:
        super().__init__(job)
        self._probe = inside.probe_of(self.folder)  # It starts nothing until it is asked.
        self._terminated = threading.Event()
        job.stacks = self._stacks
        # Slurm signals every process of a job, and someone must stay to say how it ended.
        signal.signal(signal.SIGTERM, lambda *_: self._terminated.set())
        for number in (signal.SIGUSR1, signal.SIGUSR2):
            signal.signal(number, lambda *_: None)

    def equip(self, start: Start) -> None:
        given = {name: each for name, each in launch.own_environment().items() if name != inside.OWN_TAG}
        if "SLURM_CPUS_PER_TASK" in given:  # Some releases of srun do not take it over.
            given.setdefault("SRUN_CPUS_PER_TASK", given["SLURM_CPUS_PER_TASK"])
        start.inherited = {**given, "PATH": client.environment()["PATH"]}
        nodes, tasks = self.folder.read(ALLOCATION)["nodes"], int(given.get("SLURM_NTASKS") or 1)
        start.command = spreading.command_of(self.record, start.command, nodes, tasks, _free_port())

    def _stacks(self) -> Optional[Stacks]:
        """Asked for only once the job has gone quiet. One node's ranks may only be waiting for another's."""
        if not inside.has_steps(self.folder):
            return self.job.own_stacks()
        with contextlib.suppress(Refusal, OSError):
            return self._probe.stacks()
        return None

    def job_ended(self) -> None:
        self._probe.close()
        if self.folder.has(STOP) and self.folder.read(STOP).get("why") != Why.QUEUED_AGAIN:
            return
        self.job.code = inside.true_code(self.folder, self.job.code)
        cut = inside.note_why(self.folder, self._terminated.is_set(), self.job.code)
        if cut in CUTS:
            row = client.row_of(self.folder.read(SUBMISSION)["id"]) if self._terminated.is_set() else None
            is_requeued = client.is_requeued(row, self.folder.read(ALLOCATION)["restarts"])
            going_on.judge(self.folder, cut, is_requeued)


def _free_port() -> int:
    """Other jobs may share the first node."""
    with socket.socket() as taken:
        taken.bind(("", 0))
        return int(taken.getsockname()[1])
