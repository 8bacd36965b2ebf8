"""What a job's own processes do about its allocation: its steps, and why Slurm is ending it."""

import contextlib
import functools
import os
import re
import signal
import threading
import time
from typing import Dict, Iterator, List, Optional

from ...core import job_state, processes, store
from ...core.job_files import RECORD
from ...core.machine import read_bytes
from ...core.processes import Process
from ...core.store import JobFolder
from ...resuming import interruption
from ...shared.refusal import Refusal
from ...stopping.programs import LAUNCHERS, name_of
from ...stopping.sequence import send_each
from . import client, endings, on_node
from .files import ALLOCATION, SUBMISSION
from .probe import Probe

OWN_TAG = "PITBOARD_SLURM"  # in the environment of the batch script's process, and of the supervisors
LAST_LINES = 3.0  # seconds for srun to pass them on
TERMINATED = 128 + signal.SIGTERM
_KILLED_BY = {
    "Aborted": 134,
    "Bus error": 135,
    "Killed": 137,
    "Out Of Memory": 137,
    "Segmentation fault": 139,
}


def is_inside(folder: JobFolder) -> bool:
    own = os.environ.get(OWN_TAG)
    return bool(own) and own == folder.read(SUBMISSION).get("id")


def _name(process: Process) -> str:
    return name_of(processes.table().command(process.pid))


def _is_srun(process: Process) -> bool:
    return _name(process) == "srun"


def has_steps(folder: JobFolder) -> bool:
    return any(map(_is_srun, job_state.members(folder)))


def _above_srun(folder: JobFolder) -> List[Process]:
    members = {each.pid: each for each in job_state.members(folder)}
    found: Dict[int, Process] = {}
    for process in filter(_is_srun, members.values()):
        while process.parent in members:
            process = found[process.parent] = members[process.parent]
    # mpirun has to pass its ranks' last lines on.
    return [each for each in found.values() if _name(each) not in ("srun", *LAUNCHERS)]


@contextlib.contextmanager
def scripts_held(folder: JobFolder) -> Iterator[None]:
    """Ranks that save and leave with 0 must not let a script go on to what follows a finished training."""
    scripts = _above_srun(folder)
    send_each(scripts, signal.SIGSTOP)
    try:
        yield
    finally:
        send_each(scripts, signal.SIGTERM)  # It is pending when they wake, so they run nothing else first.
        send_each(scripts, signal.SIGCONT)


def probe_of(folder: JobFolder) -> Probe:
    agent = store.agent_copy(folder.read(RECORD)["agent"])
    return Probe(folder.id, folder.read(SUBMISSION)["id"], folder.read(ALLOCATION)["nodes"], agent)


def _signal_steps(folder: JobFolder, number: int, seconds: float) -> None:
    """On each node. srun itself would pass a signal to every loader too, and answer SIGTERM with SIGKILL."""
    with contextlib.suppress(Refusal, OSError), contextlib.closing(probe_of(folder)) as probe:
        probe.ask({"do": "signal", "signal": number, "seconds": seconds}, seconds)
    deadline = time.monotonic() + LAST_LINES
    while has_steps(folder) and time.monotonic() < deadline:
        time.sleep(0.05)


def _local_ranks(folder: JobFolder, seen: processes.Keys) -> List[Process]:
    """mpirun starts the first node's itself, and only the others' with srun."""
    found = ((each, processes.table().environment(each.pid)) for each in job_state.members(folder, seen))
    return [each for each, env in found if "OMPI_COMM_WORLD_RANK" in env and "SLURM_STEP_ID" not in env]


def ask_to_save(folder: JobFolder, number: int, seconds: float) -> None:
    if not has_steps(folder):
        return on_node.ask_to_save(folder.id, functools.partial(job_state.members, folder), number, seconds)
    steps = threading.Thread(target=_signal_steps, args=(folder, number, seconds))
    steps.start()
    on_node.ask_to_save(folder.id, functools.partial(_local_ranks, folder), number, seconds)
    return steps.join()


def _log_tail(folder: JobFolder) -> str:
    return os.fsdecode(read_bytes(folder.file("log"), endings.TAIL, folder.size("log") - endings.TAIL))


def true_code(folder: JobFolder, code: Optional[int]) -> Optional[int]:
    """When one task fails srun ends the others, and then gives their status."""
    if code != TERMINATED:
        return code
    tail = _log_tail(folder)
    ends = re.findall(r"srun: error: \S+ tasks? \S+ (?:Exited with exit code (\d+)|([A-Z][\w ]*\w))", tail)
    codes = (int(number) if number else _KILLED_BY.get(words, TERMINATED) for number, words in ends)
    return next((each for each in codes if each != TERMINATED), code)


def _asked(folder: JobFolder, is_terminated: bool, code: Optional[int]) -> Optional[str]:
    """For want of a line from Slurm, as when a preemption's grace begins with SIGTERM to the steps."""
    allocation, row = folder.read(ALLOCATION), client.row_of(folder.read(SUBMISSION)["id"])
    if row and row["preempted"] and (code != 0 or is_terminated or " CANCELLED AT " in _log_tail(folder)):
        return endings.PREEMPTED
    if client.is_requeued(row, allocation["restarts"]):
        return endings.REQUEUED
    is_late = time.time() >= (allocation["ends"] or float("inf"))
    return (endings.TIMEOUT if is_late else endings.CANCELLED) if is_terminated else None


def note_why(folder: JobFolder, is_terminated: bool, code: Optional[int] = None) -> Optional[str]:
    """Marks the job if it is Slurm that ends it, and returns how. Only a cancel overrules an earlier mark."""
    allocation = folder.read(ALLOCATION)
    marked = interruption.read(folder).get("cause")
    said = endings.state_in(allocation["errors"], allocation["errors_from"])
    if said == endings.OUT_OF_MEMORY:  # That is a crash.
        return marked
    if not said and (is_terminated or not marked):
        said = _asked(folder, is_terminated, code)
    if said and (not marked or said == endings.CANCELLED):
        interruption.mark(folder, said)
    return interruption.read(folder).get("cause")
