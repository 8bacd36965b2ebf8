"""The process that Slurm runs. It gives each job of a chain its supervisor, and sees to the requeue."""

import contextlib
import ctypes
import os
import signal
import sys
import time
from typing import Optional

from ...core import handover, job_state, launch, machine, processes, store
from ...core.job_files import EXIT, RECORD, RUN, STOP, Exit
from ...core.store import JobFolder
from ...core.supervisor import PR_SET_CHILD_SUBREAPER
from ...protocol.record import Record
from ...resuming import interruption
from . import client, endings, files, going_on, inside
from .attending import Attendant, Signals
from .files import ALLOCATION, SUBMISSION, VERDICT, Allocation, Submission, info_of

LONGEST_INCREMENT = 600.0  # seconds for which the allocation is kept for a successor


def _last(folder: JobFolder) -> JobFolder:
    heir = files.heir_of(folder)
    return _last(heir) if heir and heir.exists() else folder


def _find(first: JobFolder, number: str) -> Optional[JobFolder]:
    """The job that is due. The first of its chain may have been removed."""
    if first.exists():
        return _last(first) if first.read(SUBMISSION).get("id", number) == number else None
    cluster = os.environ.get("SLURM_CLUSTER_NAME")
    found = (each for each in store.job_folders() if each.read(SUBMISSION).get("id") == number)
    return next((_last(each) for each in found if info_of(each.read(RECORD))["cluster"] == cluster), None)


class Batch:
    def __init__(self, number: str) -> None:
        self._number, self._restarts = number, int(os.environ.get("SLURM_RESTART_COUNT") or 0)
        self._signals, self._is_first = Signals(), True

    def _allocation(self, ends: Optional[float]) -> Allocation:
        errors = os.path.realpath("/proc/self/fd/2")
        return {
            "process": processes.key_of(os.getpid()),
            "restarts": self._restarts,
            "partition": os.environ.get("SLURM_JOB_PARTITION"),
            "node_list": os.environ.get("SLURM_JOB_NODELIST"),
            "nodes": int(os.environ.get("SLURM_JOB_NUM_NODES") or 1),
            "ends": ends,
            "is_first": self._is_first,
            "errors": errors,
            "errors_from": os.fstat(2).st_size,
        }

    def _run(self, folder: JobFolder, attendant: Attendant) -> None:
        folder.update(SUBMISSION, Submission(id=self._number))
        folder.update(ALLOCATION, self._allocation(attendant.ends))
        self._is_first = False
        if not folder.has(STOP):
            folder.update(RECORD, Record(waiting=None, created=time.time(), machine=machine.identity()))
            command = [*store.PYTHON, store.agent_copy(folder.read(RECORD)["agent"]), folder.path]
            if launch.run_supervisor(folder, command, launch.own_environment()):
                attendant.attend(folder.read(RUN)["supervisor"])
            else:
                sys.stderr.write(launch.last_lines(folder, "supervisor.log") + "\n")
                folder.update(EXIT, Exit(code=1, time=time.time(), clean=True))
        folder.update(ALLOCATION, Allocation(left=True))

    def _after_requeue(self, folder: JobFolder) -> Optional[JobFolder]:
        """For a job that ran in an earlier allocation. Slurm may have left it no time to note anything."""
        before = folder.read(ALLOCATION)
        folder.update(ALLOCATION, Allocation(left=True))
        with contextlib.suppress(FileNotFoundError):
            os.unlink(folder.json_path(VERDICT))
        if not (interruption.read(folder) or folder.read(EXIT)):
            said = endings.state_in(before["errors"], before["errors_from"])
            interruption.mark(folder, said if said in endings.CUTS else endings.NODE_FAIL)
        if job_state.view(folder)["state"] == "interrupted" and job_state.view(folder)["resumes"]:
            going_on.go_on(folder, interruption.read(folder)["cause"])
        return self._heir(folder)

    def _heir(self, folder: JobFolder) -> Optional[JobFolder]:
        """Without one, the allocation is closed to any."""
        deadline = time.monotonic() + LONGEST_INCREMENT
        while handover.is_pending(folder) and time.monotonic() < deadline and not self._signals.terminated:
            time.sleep(0.2)
            os.listdir(folder.path)
        with contextlib.suppress(OSError):
            files.name_heir(folder, files.NOBODY)
        return files.heir_of(folder)

    def _is_requeued(self) -> bool:
        return client.is_requeued(client.row_of(self._number), self._restarts)

    def _requeue(self) -> bool:
        """Slurm may have done so, or the job itself, as Lightning does."""
        return self._is_requeued() or not client.run("scontrol", "requeue", self._number).status

    def _await_end(self) -> None:
        """A script that left before the requeue had taken hold would have finished."""
        deadline = time.monotonic() + 10
        while not self._signals.terminated and time.monotonic() < deadline:
            time.sleep(0.1)

    def _go_on_later(self, folder: JobFolder) -> None:
        row = client.row_of(self._number)
        if row and row["state"] != "RUNNING" and inside.note_why(folder, True) == endings.CANCELLED:
            return None  # A requeue would bring it back.
        if self._requeue():
            return self._await_end()
        if files.name_heir(folder, files.NOBODY):  # The site allows no requeue, so it is submitted anew.
            going_on.go_on(folder, interruption.read(folder)["cause"])
        return None

    def run(self, folder: JobFolder) -> int:
        due: Optional[JobFolder] = self._after_requeue(folder) if folder.has(ALLOCATION) else folder
        while due:
            folder, attendant = due, Attendant(due, self._number, self._signals, self._requeue)
            is_late = attendant.is_late() and not info_of(folder.read(RECORD)).get("no_requeue")
            if not self._is_first and (self._signals.terminated or (is_late and self._requeue())):
                self._await_end()
                return 1
            self._run(folder, attendant)
            job = job_state.view(folder)
            if job["state"] == "interrupted" and job["resumes"] and not job["pending"]:
                self._go_on_later(folder)
                return 1
            due = self._heir(folder)
        was_cut = self._signals.terminated and interruption.read(folder).get("cause") in endings.CUTS
        if was_cut and self._is_requeued():  # It would wait its turn, only to end at once.
            client.run("scancel", self._number)
        code = folder.read(EXIT).get("code") or 1
        return 0 if job_state.view(folder)["state"] == "succeeded" else code if code > 0 else 128 - code


def main(path: str) -> None:
    number = os.environ[inside.OWN_TAG] = os.environ["SLURM_JOB_ID"]
    root = os.path.dirname(os.path.dirname(path))
    if root != store.root():  # as after --export=NONE
        os.environ["XDG_STATE_HOME"] = os.path.dirname(root)
    ctypes.CDLL(None).prctl(PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)  # Slurm may know a job only by descent.
    signal.signal(signal.SIGHUP, lambda *_: None)
    folder = _find(JobFolder(os.path.basename(path)), number)
    if not folder:
        sys.exit("pitboard: this job has been withdrawn, or this node does not see " + path)
    sys.exit(Batch(number).run(folder))
