"""What a job's own processes do about its allocation: its steps, and why Slurm is ending it."""

import contextlib
import functools
import os
import time
from typing import Optional

from ...core import job_state, processes, store
from ...core.job_files import RECORD
from ...core.machine import read_bytes
from ...core.store import JobFolder
from ...resuming import interruption
from ...shared.refusal import Refusal
from ...stopping.programs import name_of
from . import client, endings, on_node
from .files import ALLOCATION, SUBMISSION
from .probe import Probe

OWN_TAG = "PITBOARD_SLURM"  # in the environment of the batch script's process, and of the supervisors


def is_inside(folder: JobFolder) -> bool:
    own = os.environ.get(OWN_TAG)
    return bool(own) and own == folder.read(SUBMISSION).get("id")


def has_steps(folder: JobFolder) -> bool:
    return any(name_of(processes.table().command(each.pid)) == "srun" for each in job_state.members(folder))


def probe_of(folder: JobFolder) -> Probe:
    agent = store.agent_copy(folder.read(RECORD)["agent"])
    return Probe(folder.id, folder.read(SUBMISSION)["id"], folder.read(ALLOCATION)["nodes"], agent)


def signal_steps(folder: JobFolder, number: int, seconds: float) -> None:
    """On each node. srun itself would pass a signal to every loader too, and answer SIGTERM with SIGKILL."""
    with contextlib.suppress(Refusal, OSError), contextlib.closing(probe_of(folder)) as probe:
        probe.ask({"do": "signal", "signal": number, "seconds": seconds}, seconds)


def ask_to_save(folder: JobFolder, number: int, seconds: float) -> None:
    if has_steps(folder):
        signal_steps(folder, number, seconds)
    else:
        on_node.ask_to_save(folder.id, functools.partial(job_state.members, folder), number, seconds)


def _asked(folder: JobFolder, code: Optional[int]) -> Optional[str]:
    """A preemption's time of grace begins with SIGTERM to a job's steps, and no word of why."""
    row = client.row_of(folder.read(SUBMISSION)["id"])
    tail = read_bytes(folder.file("log"), endings.TAIL, folder.size("log") - endings.TAIL)
    if row and row["preempted"] and (code != 0 or b" CANCELLED AT " in tail):
        return endings.PREEMPTED
    return endings.REQUEUED if row and row["restarts"] > folder.read(ALLOCATION)["restarts"] else None


def note_why(folder: JobFolder, is_terminated: bool, code: Optional[int] = None) -> Optional[str]:
    """Marks the job if it is Slurm that ends it, and returns how."""
    allocation = folder.read(ALLOCATION)
    marked = interruption.read(folder).get("cause")
    said = endings.state_in(allocation["errors"], allocation["errors_from"])
    if said == endings.OUT_OF_MEMORY:  # That is a crash.
        return marked
    if not (marked or said):
        is_late = time.time() >= (allocation["ends"] or float("inf"))
        told = (endings.TIMEOUT if is_late else endings.CANCELLED) if is_terminated else None
        said = _asked(folder, code) or told
    if said and (not marked or said == endings.CANCELLED):
        interruption.mark(folder, said)
    return interruption.read(folder).get("cause")
