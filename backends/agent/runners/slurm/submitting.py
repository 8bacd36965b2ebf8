"""Hands a job to Slurm, exactly once, and takes it back."""

import contextlib
import os
import re
import time

from ... import registry
from ...core import handover, job_state, programs, stop, store
from ...core.job_files import EXIT, RECORD, SECRETS, STOP
from ...core.store import JobFolder
from ...protocol.record import Record
from ...resuming import interruption
from ...shared.refusal import Refusal
from . import client, files, planning, readings, tracking
from .files import ALLOCATION, SCRIPT, SUBMISSION, VERDICT, Submission, info_of, slurm_id
from .refusals import UNANSWERED, refused
from .script import BatchScript

SBATCH_PATIENCE = 150.0  # It tries again by itself while the controller is busy.
GONE_WAIT = 180.0


def _has_allocation(parent: JobFolder, cluster: str) -> bool:
    """Whether Slurm will still run something for it."""
    key, allocation = parent.read(SUBMISSION).get("id"), parent.read(ALLOCATION)
    if not key or not allocation or os.path.lexists(parent.file(files.HEIR)):
        return False
    if key == os.environ.get("SLURM_JOB_ID"):
        return True
    row = tracking.refresh(cluster, 0, is_urgent=True).get("rows", {}).get(key)
    is_dying = row and row["state"] == "COMPLETING" and row["restarts"] == allocation["restarts"]
    return bool(row and not is_dying and not parent.has(VERDICT))


def _sbatch(folder: JobFolder, record: Record, agent: str) -> None:
    awaited = planning.awaited_id(record, job_state.JobList().read()) if record.get("after") else None
    script = BatchScript(record, awaited)
    store.replace_file(folder.file(SCRIPT), script.whole(agent))
    command = ["sbatch", "--parsable", *script.flags(), folder.file(SCRIPT)]
    env = script.environment(folder.read(SECRETS)["inherited"])
    done = programs.run(command, env, SBATCH_PATIENCE, info_of(record).get("submitted_in") or record["cwd"])
    numbers = re.findall(r"(?m)^(?:Submitted batch job )?(\d+)(?:;.*)?$", done.output)
    if numbers:
        return folder.update(SUBMISSION, Submission(id=numbers[-1]))
    # The job may be there though its reply was lost. One that turns up later finds no folder, and ends.
    if UNANSWERED.search(done.said) or done.status <= 0 or not done.errors.strip():
        tracking.refresh(info_of(record)["cluster"], 0, is_urgent=True)
    if not folder.has(SUBMISSION):
        raise refused(done.said)
    return None


def submit(folder: JobFolder, agent: str) -> None:
    """A successor takes over its parent's allocation, or its place in the queue, if there still is one."""
    record = folder.read(RECORD)
    cluster, parent = info_of(record)["cluster"], JobFolder(record.get("parent_id") or folder.id)
    folder.update(RECORD, Record(machine={"hostname": cluster}, launcher=None))
    if _has_allocation(parent, cluster) and files.name_heir(parent, folder.id):
        folder.update(SUBMISSION, parent.read(SUBMISSION))
    else:
        _sbatch(folder, record, agent)
    handover.complete(folder)


def _await_stop(folder: JobFolder, record: Record) -> None:
    """By its own allocation, which lets it save as any kill does."""
    with contextlib.suppress(OSError):  # Failing that, scancel does it.
        store.touch(folder.file(files.TOLD))
        deadline = time.monotonic() + 2 * registry.grace_of(record) + stop.KILL_WAIT
        while time.monotonic() < deadline and job_state.view(folder)["supervised"]:
            os.listdir(folder.path)  # NFS then sees new files at once.
            if folder.read(EXIT).get("clean"):
                return
            time.sleep(0.1)


def _scancel(key: str) -> None:
    """The bare id of an array would cancel its running tasks too."""
    words = ["--state=PENDING", key[: -len(client.REST)]] if key.endswith(client.REST) else [key]
    done = client.run("scancel", *words)
    if (done.status or done.errors) and not re.search("Invalid job id|already", done.errors):
        raise refused(done.said)


def _await_gone(folder: JobFolder, cluster: str) -> None:
    deadline, pause = time.monotonic() + GONE_WAIT, 0.5
    while not folder.has(VERDICT) and folder.exists():
        error = tracking.refresh(cluster, pause, is_urgent=True).get("error")
        if folder.has(VERDICT):
            return
        said = "Slurm has been told to cancel it, but "
        if error:
            raise Refusal(said + "does not answer: " + error, "look again later")
        if time.monotonic() > deadline:
            raise Refusal(said + "still lists it", "it goes once its nodes have let go of it")
        time.sleep(pause)
        pause = min(5.0, pause * 1.5)


def take_back(folder: JobFolder) -> None:
    """Returns when Slurm says that it is gone. An increment keeps the allocation for its successor."""
    record = folder.read(RECORD)
    key, cluster = slurm_id(folder, record), info_of(record)["cluster"]
    if folder.has(VERDICT) or files.heir_of(folder):
        return None
    row = readings.queue_of(cluster).read().get("rows", {}).get(key or "")
    if folder.has(ALLOCATION) and not (
        folder.read(EXIT).get("clean") or (row and row["state"] in client.FROZEN)
    ):
        _await_stop(folder, record)
    if handover.is_pending(folder) and folder.read(EXIT).get("clean"):
        return None
    if not key:  # Should Slurm start it after all, it sees that it was killed.
        return folder.update(VERDICT, client.Verdict(state=None))
    try:
        _scancel(key)
    except Refusal:
        if info_of(record).get("by_hand"):  # Nothing will carry that intent out.
            for path in (folder.json_path(STOP), folder.file(interruption.UNWANTED)):
                with contextlib.suppress(FileNotFoundError):
                    os.unlink(path)
        raise
    return _await_gone(folder, cluster)
