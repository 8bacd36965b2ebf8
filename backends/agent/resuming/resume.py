"""Decides whether an interrupted job continues by itself. If so, that is an increment like any other."""

import contextlib
import os
import shutil
import time
from typing import Optional, Tuple

from .. import registry
from ..checkpoints.backup import Backup
from ..checkpoints.survey import Survey
from ..core import handover, increment, inference, job_state, launch, machine, processes, store
from ..core.handlers import AgentState
from ..core.job_files import RECORD, RESTART, RUN, SECRETS, Processes
from ..core.launch import Starter
from ..core.store import JobFolder
from ..protocol.jobs import Increment
from ..protocol.record import JobView, Record
from ..shared.refusal import Refusal
from ..telemetry import gpus
from . import aside, interruption

AFRESH = ""  # in place of a checkpoint
MOST_STALLS = 5  # resumes in a row that saved no checkpoint


def _await_cards(count: int) -> gpus.Gpus:
    """At boot the driver may load after we do."""
    deadline = time.monotonic() + registry.site().driver_wait()
    while True:
        cards = gpus.Gpus()
        if not count or len(cards.sample(wait=gpus.PATIENCE)["gpus"]) >= count or time.monotonic() > deadline:
            return cards
        time.sleep(2)


def _survey(folder: JobFolder, job: JobView, record: Record) -> Tuple[bool, Optional[str]]:
    """Whether the job saved a checkpoint, and what to continue from if none can be found."""
    pattern = inference.pattern_of(folder, None, unattended=True)
    if not pattern:
        raise Refusal("it was launched without --checkpoints, and no file that it wrote looks like one")
    with contextlib.suppress(OSError):
        Backup(folder, pattern).after_power_loss()
    whole = Survey(folder, pattern).whole
    if job["bad_resume"] and job["checkpoint"] not in [each.path for each in whole[:-1]]:
        raise Refusal("it died before any progress, and there is no earlier checkpoint")
    # It may have been started from a file that no job of its chain wrote.
    return bool(whole) and whole[0].generation == 0, None if whole else record["checkpoint"] or AFRESH


def time_spent(record: Record, job: JobView) -> float:
    """By the chain, since a user last started it. It refuses if that is all that it may have."""
    spent = (record.get("spent") or 0) + max(0, (job["ended"] or 0) - (job["started"] or 0))
    if record["max_hours"] and spent >= record["max_hours"] * 3600:
        raise Refusal("it has used its {:g} h".format(record["max_hours"]))
    return spent


def request_for(folder: JobFolder, job: JobView) -> Increment:
    record = folder.read(RECORD)
    spent, trainer = time_spent(record, job), registry.parts_of(record).trainer
    saved, checkpoint = (
        _survey(folder, job, record) if trainer.saves_files else (trainer.await_resume(folder), None)
    )
    stalls = record.get("stalls") or 0
    if saved:
        stalls = 0
    elif record.get("resumed") and interruption.read(folder).get("cause") not in ("limit", "stop"):
        stalls += 1
    if stalls >= MOST_STALLS:
        raise Refusal("{} resumes in a row saved no checkpoint".format(stalls), "increment it to try again")
    if checkpoint == AFRESH:
        aside.set_aside(folder)
    return {
        "job": folder.id,
        "id": os.urandom(6).hex(),
        "checkpoint": checkpoint or None,
        "afresh": checkpoint == AFRESH,
        "automatic": {
            "resumed": (record.get("resumed") or 0) + 1,
            "stalls": stalls,
            "spent": spent,
            "restarted": record.get("restarted"),
        },
    }


def own_starter(folder: JobFolder, await_cards: bool = True) -> Starter:
    """With no cockpit, a job goes on under the copy of the agent that started it."""
    record = folder.read(RECORD)
    cards = _await_cards(len(record["gpus"] or ()) if await_cards else 0)
    return Starter(AgentState(store.read_agent(record["agent"]), cards))


def _rejoin(folder: JobFolder) -> None:
    """After a restart, a job that had not started takes up its old place."""
    record = folder.read(RECORD)
    with launch.host_lock():
        launcher = processes.key_of(os.getpid())
        # In this order it reads as interrupted or as waiting throughout, never as lost.
        interruption.mark(folder, "shutdown")
        folder.update(RUN, Processes(supervisor=launcher))
        folder.update(RECORD, Record(machine={**record["machine"], **machine.identity()}))
        for name in ("exit.json", "resume.json", "interruption.json"):
            with contextlib.suppress(FileNotFoundError):
                os.unlink(folder.file(name))
        launch.supervise(folder, store.agent_copy(record["agent"]), folder.read(SECRETS)["inherited"])


def said(error: Exception) -> str:
    return error.with_hint if isinstance(error, Refusal) else str(error)


def finish_increment(folder: JobFolder, starter: Optional[Starter] = None) -> None:
    """Starts the successor of a job whose increment was cut off between the stop and the start."""
    with store.locked(folder.file("stop.lock"), wait=False) as held:
        # Whoever holds the lock is still at it.
        if not (held and handover.is_pending(folder)) or registry.site().is_over_limit():
            return None
        request = handover.intended(folder)
        try:
            if not request or os.path.exists(folder.file(interruption.UNWANTED)):
                raise Refusal("it was killed meanwhile" if request else "its record of that is damaged")
            heir = JobFolder(request["id"])
            if heir.read(RUN):
                return handover.complete(heir)
            pattern = request.get("checkpoints") or folder.read(RECORD)["checkpoints"]
            Backup(folder, pattern).after_power_loss()
            shutil.rmtree(heir.path, ignore_errors=True)  # The cut came before its supervisor.
            request["unplanned"] = True
            increment.increment_holding_lock(starter or own_starter(folder), folder, request)
        except (Refusal, OSError) as error:
            handover.give_up(folder, said(error))


def resume(folder: JobFolder) -> None:
    """Continues an interrupted job if it may, and leaves the outcome in its note."""
    if folder.read(RECORD).get("group"):  # One node of several cannot resume alone; a cockpit restarts all.
        return None
    if handover.is_pending(folder):
        return finish_increment(folder)
    if folder.read(RESTART).get("due"):  # It failed, and that has rules of its own.
        return None
    with store.locked(folder.file("resume.lock")):
        job = job_state.view(folder)
        if not (job["resumes"] or job["bad_resume"]):
            return None
        for record in (each.read(RECORD) for each in store.job_folders()):
            if record.get("parent_id") == folder.id:
                return interruption.conclude(folder, "continued as " + record["name"])
        if registry.site().is_over_limit():
            note = "it waits, as the instance is past its limit: raise that to resume it"
            return interruption.conclude(folder, note, final=False)
        try:
            if folder.read(RECORD).get("waiting"):
                return _rejoin(folder)
            request = request_for(folder, job)
            increment.increment(own_starter(folder), request)
        except (Refusal, OSError) as error:
            # For good: weeks later, another job may be using its folder.
            interruption.conclude(folder, "not resumed: " + said(error))
