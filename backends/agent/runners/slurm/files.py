"""What Slurm adds to a job's folder.

submission.json  its Slurm id
allocation.json  where and since when it runs
verdict.json     how Slurm says that it ended, which Slurm soon forgets
heir             a link that names the next job of the same allocation, or says that there is to be none
told             a login node has asked its allocation to stop it
batch.sh, slurm.out   the script that was submitted, and what Slurm itself had to say
"""

import contextlib
import os
from typing import Optional

from ...core import store
from ...core.job_files import JsonFile
from ...core.store import JobFolder
from ...protocol.record import Listed, ProcessKey
from ...protocol.slurm import SlurmInfo
from ...shared.typed import TypedDict
from .client import Verdict

SCRIPT, OUTPUT, TOLD, HEIR, NOBODY = "batch.sh", "slurm.out", "told", "heir", "nobody"


class Submission(TypedDict, total=False):
    id: str


class Allocation(TypedDict, total=False):
    process: Optional[ProcessKey]  # the batch script's
    restarts: int  # how often Slurm had requeued it before
    partition: Optional[str]
    node_list: Optional[str]
    nodes: int
    ends: Optional[float]
    is_first: bool  # It has had the allocation from its start.
    errors: str  # the file in which Slurm says why it ends a job
    errors_from: int
    left: bool  # Its supervisor has gone.


SUBMISSION: JsonFile[Submission] = JsonFile("submission")
ALLOCATION: JsonFile[Allocation] = JsonFile("allocation")
VERDICT: JsonFile[Verdict] = JsonFile("verdict")


def info_of(job: Listed) -> SlurmInfo:
    return job.get("slurm") or {}


def slurm_id(folder: JobFolder, record: Listed) -> Optional[str]:
    return info_of(record).get("id") or folder.read(SUBMISSION).get("id")


def heir_of(folder: JobFolder) -> Optional[JobFolder]:
    with contextlib.suppress(OSError):
        name = os.readlink(folder.file(HEIR))
        return JobFolder(name) if store.JOB_ID.match(name) else None
    return None


def name_heir(folder: JobFolder, name: str) -> bool:
    """The first to name one wins, also on a file system whose locks do not reach from node to node."""
    try:
        os.symlink(name, folder.file(HEIR))
    except FileExistsError:
        return False
    return True
