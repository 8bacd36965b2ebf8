"""Decides whether a job that Slurm has cut short goes on. If so, that is an increment like any other."""

import contextlib
import os
from typing import Tuple

from ...checkpoints import position, resume_check
from ...checkpoints.backup import Backup
from ...checkpoints.resume_option import BY_ITSELF
from ...core import increment, inference, job_state
from ...core.job_files import RECORD, SECRETS
from ...core.store import JobFolder
from ...protocol.jobs import Increment
from ...protocol.record import Record
from ...restarts import decision
from ...restarts.decision import Saves
from ...resuming import aside, interruption, resume
from ...shared.endings import CRASH
from ...shared.refusal import Refusal
from ...shared.slurm import EVERY, MOST_RUNS
from . import tracking
from .endings import REQUEUED, TIMEOUT
from .files import ALLOCATION, info_of
from .resumability import requeues_itself


def is_resumable(folder: JobFolder) -> bool:
    """Whether it is worth stopping before its time is up. It need not have saved yet."""
    record, private = folder.read(RECORD), folder.read(SECRETS)
    if info_of(record).get("no_requeue"):
        return False
    is_own_way = "SLURM_NTASKS" in os.environ and requeues_itself(record, private["arguments"], None)
    return bool(private["resume_with"] or is_own_way) or not inference.why_not_resumable(
        record, private["arguments"], None
    )


def _got_further(folder: JobFolder, saves: Saves) -> bool:
    before = resume_check.start_of(folder).get("baseline", {}).get("stated") or {}
    return saves.has_own() and position.compare(position.of_save(saves.sound[0].path), before) not in (0, -1)


def _check_progress(folder: JobFolder, record: Record, began_again: bool, cut: str, stalls: int) -> None:
    if began_again:
        raise Refusal("it began again, and did not go on from its checkpoint")
    if stalls and cut == TIMEOUT and folder.read(ALLOCATION).get("is_first"):
        said = "it got no further than its checkpoint" if record["checkpoint"] else "it saved no checkpoint"
        raise Refusal(said, "have it save more often, or ask for more --time")
    if stalls >= resume.MOST_STALLS:
        raise Refusal("{} runs in a row saved no checkpoint".format(stalls), "increment it to try again")
    if (record.get("resumed") or 0) >= MOST_RUNS:
        raise Refusal("it has gone on {} times".format(MOST_RUNS), "increment it to go further")


def _way_on(folder: JobFolder, record: Record, cut: str, is_requeued: bool) -> Tuple[Increment, int]:
    """And how many runs in a row have got no further."""
    # One that asks for its own requeue has its own rules, and a batch script is written to be run again.
    info = info_of(record)
    knows_how = cut == REQUEUED or (is_requeued and (info.get("script") or cut == TIMEOUT))
    knows_how = knows_how or (cut != TIMEOUT and bool(info.get("asks_requeue")))
    saves, stalls = None, (record.get("stalls") or 0) + 1
    try:
        saves = Saves(folder)
        stalls *= not _got_further(folder, saves)
        request = decision.way_to_resume(folder, saves, {"kind": CRASH})
    except Refusal:
        if not knows_how:
            raise
        best = saves.best() if saves else None
        request = {"job": folder.id, "checkpoint": best, "afresh": not best, "resume_with": BY_ITSELF}
    if cut != REQUEUED:
        _check_progress(folder, record, bool(saves and saves.began_again), cut, stalls)
    return request, stalls


def request_for(folder: JobFolder, cut: str, is_requeued: bool) -> Increment:
    """It changes nothing, and refuses with the reason if the job is not to go on."""
    record = folder.read(RECORD)
    objection = info_of(record).get("no_requeue")
    if objection and not is_requeued:
        raise Refusal(objection)
    tracking.refresh(info_of(record)["cluster"], EVERY)  # Other jobs' saves are told apart by their records.
    request, stalls = _way_on(folder, record, cut, is_requeued)
    return {
        **request,
        "id": os.urandom(6).hex(),
        "may_wait": True,
        "unplanned": True,
        "automatic": {
            "resumed": (record.get("resumed") or 0) + 1,
            "stalls": stalls,
            "spent": resume.time_spent(record, job_state.view(folder)),
            "restarted": record.get("restarted"),
        },
    }


def _give_up(folder: JobFolder, error: Exception) -> None:
    interruption.conclude(folder, "it does not go on, as " + resume.said(error))


def judge(folder: JobFolder, cut: str, is_requeued: bool) -> None:
    """As it ends, so that one with no way on does not wait in the queue for nothing."""
    try:
        request_for(folder, cut, is_requeued)
    except (Refusal, OSError) as error:
        _give_up(folder, error)


def go_on(folder: JobFolder, cut: str) -> None:
    """Only now, when no node can still be writing one, is the checkpoint chosen."""
    try:
        with contextlib.suppress(OSError, Refusal):
            Backup(folder, inference.pattern_of(folder, None, unattended=True)).after_power_loss()
        request = request_for(folder, cut, is_requeued=True)
        if request.get("afresh"):
            aside.set_aside(folder)
        increment.increment(resume.own_starter(folder, await_cards=False), request)
        if request.get("resume_with") == BY_ITSELF:
            name = JobFolder(request["id"]).read(RECORD)["name"]
            interruption.conclude(
                folder, "run again unchanged as {}, to find its own checkpoint".format(name)
            )
    except (Refusal, OSError) as error:
        _give_up(folder, error)
