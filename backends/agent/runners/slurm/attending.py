"""Stands between Slurm and a running job: warns it in time, passes signals on, and carries out a kill."""

import contextlib
import os
import signal
import subprocess
import threading
import time
from typing import Callable, List, Optional

from ... import registry
from ...checkpoints.backup import Backup
from ...core import processes, stop, store
from ...core.job_files import EXIT, RECORD, RUN, STOP
from ...core.machine import names_in, read_bytes
from ...core.store import JobFolder
from ...protocol.record import ProcessKey
from ...resuming import interruption
from ...shared.endings import Reason, Why
from ...shared.refusal import Refusal
from ...shared.slurm import WARNING
from . import client, endings, files, going_on, inside, probe, spreading
from .files import ALLOCATION, Allocation, info_of

TICK, ASK_AGAIN = 0.25, 60.0
LEFTOVERS = 10.0  # seconds that they may hold the allocation, after the job's first process has ended
SPARE = 0.1  # of a warning's time is kept for the requeue


class Signals:
    """Those that the batch script has been sent."""

    def __init__(self) -> None:
        self.terminated = False
        self.others: List[int] = []
        signal.signal(signal.SIGTERM, lambda *_: setattr(self, "terminated", True))
        for number in (signal.SIGUSR1, signal.SIGUSR2, signal.SIGINT, signal.SIGURG):
            signal.signal(number, lambda sent, _: self.others.append(sent))


class Attendant:
    def __init__(self, folder: JobFolder, number: str, signals: Signals, requeue: Callable[[], bool]) -> None:
        self._folder, self._record = folder, folder.read(RECORD)
        self._number, self._signals, self._requeue = number, signals, requeue
        self.ends: Optional[float] = None
        self._warn_at, self._is_preempted, self._copied = 0.0, False, 0
        self._canary: Optional["subprocess.Popen[bytes]"] = None
        self._done: List[str] = []
        self._ask_slurm()

    def _ask_slurm(self) -> None:
        row = client.row_of(self._number)
        self._warn_at = float("inf") if row else time.time() + ASK_AGAIN
        if row and row["start"] and row["end"]:
            self.ends, self._is_preempted = row["end"], row["preempted"]
            lead = min(max(WARNING, 2 * registry.grace_of(self._record)), (row["end"] - row["start"]) / 4)
            self._warn_at = 0 if row["preempted"] else row["end"] - lead

    def is_late(self) -> bool:
        return bool(self.ends) and time.time() >= self._warn_at

    def _once(self, work: Callable[[], None]) -> None:
        def guarded() -> None:
            with contextlib.suppress(Refusal, OSError):
                work()

        if work.__name__ not in self._done:
            self._done.append(work.__name__)
            threading.Thread(target=guarded, daemon=True).start()

    def _start_canary(self) -> None:
        """Slurm tells only a job's steps that its time of grace has begun, so one with none is given one."""
        alone = self._folder.read(ALLOCATION)["nodes"] == 1 and int(os.environ.get("SLURM_NTASKS") or 1) == 1
        if alone and not spreading.starts_own_steps(self._record) and going_on.is_resumable(self._folder):
            command, none = probe.step(self._number, 1, "head", "-c1"), subprocess.DEVNULL
            env = probe.step_environment()
            self._canary = subprocess.Popen(command, env=env, stdin=subprocess.PIPE, stdout=none, stderr=none)

    def _warn(self) -> None:
        """Has it save and leave. One that could not go on is left its last minutes, to finish in."""
        folder, name = self._folder, self._record.get("on_notice")
        number, left = getattr(signal, name or "SIGUSR1"), ((self.ends or 0) - time.time()) * (1 - SPARE)
        deadline = time.monotonic() + left
        if not going_on.is_resumable(folder):
            return inside.ask_to_save(folder, number, left) if name else None
        with store.locked(folder.file("stop.lock"), wait=False) as held:
            if not held or folder.has(STOP) or folder.read(EXIT):
                return None
            keeping = Backup(folder, self._record["checkpoints"])
            with contextlib.suppress(Refusal, OSError):
                keeping.before_stop(left / 4)
            interruption.mark(folder, endings.PREEMPTED if self._is_preempted else endings.TIMEOUT)
            had_steps = inside.has_steps(folder)
            with inside.scripts_held(folder):
                for each, share in ((number, 2), (signal.SIGTERM, 1)):
                    if not self._signals.terminated and inside.has_steps(folder) == had_steps:
                        inside.ask_to_save(folder, each, max(1.0, deadline - time.monotonic()) / share)
            if not self._signals.terminated:  # Slurm has signalled all, and a second may cut a save short.
                stop.stop_holding_lock(folder, keeping, Reason(why=Why.QUEUED_AGAIN))
        return None

    def _note_termination(self) -> None:
        """SIGKILL may come before the job has left, so the requeue cannot wait for that."""
        is_killed = self._folder.has(STOP) and not interruption.read(self._folder)
        if not (is_killed or self._folder.read(EXIT)):
            cut = inside.note_why(self._folder, is_terminated=True)
            if cut in endings.CUTS and going_on.is_resumable(self._folder):
                self._requeue()

    def _stop(self) -> None:
        """The login node that has asked for it holds the lock."""
        stop.end(self._folder)

    def _end_leftovers(self) -> None:
        stop.end_leftovers(self._folder)

    def _copy_log(self) -> None:
        """To the file that the user has named with --output."""
        while info_of(self._record).get("own_output") and self._copied < self._folder.size("log"):
            data = read_bytes(self._folder.file("log"), 1 << 20, self._copied)
            self._copied += len(data) or self._folder.size("log")
            with contextlib.suppress(OSError):
                os.write(1, data)

    def _pass_on(self, number: int) -> None:
        """As `--signal=B:USR1@60` means it for the user's script."""
        leader = self._folder.read(RUN).get("leader")
        if leader and processes.is_alive(leader):
            with contextlib.suppress(OSError):
                os.kill(int(leader[0]), number)

    def _look(self) -> None:
        folder, exit_ = self._folder, self._folder.read(EXIT)
        self._copy_log()
        while self._signals.others:
            self._pass_on(self._signals.others.pop(0))
        if self._signals.terminated:
            return self._once(self._note_termination)
        if files.TOLD in names_in(folder.path):  # NFS shows a new file sooner in a listing.
            return self._once(self._stop)
        if exit_ and not exit_["clean"] and time.time() - (exit_["time"] or 0) > LEFTOVERS:
            self._once(self._end_leftovers)
        if self._canary and self._canary.poll() is not None:
            self._canary, self._warn_at = None, 0
        if time.time() >= self._warn_at and self._warn.__name__ not in self._done:
            self._ask_slurm()  # Its limit may have been raised.
            with contextlib.suppress(OSError):
                folder.update(ALLOCATION, Allocation(ends=self.ends))
            if self.is_late():
                self._once(self._warn)
        return None

    def attend(self, supervisor: Optional[ProcessKey]) -> None:
        self._once(self._start_canary)
        while processes.is_alive(supervisor):
            self._look()
            time.sleep(TICK)
        self._copy_log()
        if self._canary and self._canary.stdin:
            self._canary.stdin.close()
