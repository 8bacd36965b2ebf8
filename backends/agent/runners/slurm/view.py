"""The state of a job under Slurm, from its files and Slurm's last answer. It asks Slurm nothing."""

import os
from typing import Any, List, Mapping, Optional, Tuple

from ...core import alert_files, handover, job_state, machine, processes
from ...core.job_files import CAUSE, EXIT, RECORD, RESUME
from ...core.store import JobFolder
from ...protocol.record import Cause, JobView, Record
from ...protocol.slurm import SlurmInfo
from ...resuming import interruption
from ...resuming.interruption import Standing
from ...shared.endings import Why
from . import client, endings, readings
from .client import Row
from .endings import CANCELLED, CAUSES, CUTS
from .files import ALLOCATION, VERDICT, heir_of, info_of, slurm_id
from .output_files import MergedLog

NO_OUTPUT_FILE = -53  # as an exit code
SINCE = 120.0  # seconds after a job's end, from which on whatever writes its log is another job


class Facts:
    def __init__(self, folder: JobFolder, record: Record) -> None:
        self.folder, self.record, self.info = folder, record, info_of(record)
        self.id, self.is_ours = slurm_id(folder, record), not self.info.get("by_hand")
        self.allocation = folder.read(ALLOCATION) if self.is_ours else {}
        self.heir = heir_of(folder) if self.allocation else None
        self.verdict = {} if self.heir else folder.read(VERDICT)
        self.is_listed = not (self.verdict or self.heir)  # Slurm has it, as far as is known.
        self.is_inside = machine.is_this_boot(record["machine"]) and processes.is_alive(
            self.allocation.get("process")
        )
        self.is_elsewhere = not self.is_inside and readings.cluster_here() != self.info["cluster"]
        reading = readings.queue_of(self.info["cluster"]).read() if self.is_listed else {}
        self.row: Optional[Row] = reading.get("rows", {}).get(self.id or "")
        self.error = None if self.is_inside else reading.get("error")
        self.exit, self.stop = folder.read(EXIT) if self.is_ours else {}, job_state.stop_of(folder)
        self.has_run = not record.get("waiting")
        self.is_requeued = bool(self.allocation) and client.is_requeued(self.row, self.allocation["restarts"])
        self.is_unwanted = os.path.exists(folder.file(interruption.UNWANTED))
        # It has its nodes, or is waiting for them.
        self.is_held = self.is_listed and not (
            self.allocation.get("left") or (self.is_requeued and not self.is_inside)
        )

    def slurms_end(self) -> Optional[str]:
        """How Slurm ended it, if it was Slurm that did."""
        marked = interruption.read(self.folder).get("cause")
        if marked or (self.exit.get("code") == 0 and self.verdict.get("state") != "FAILED"):
            return marked
        state = self.verdict.get("state")
        written = self.allocation and not self.heir and (self.verdict or self.is_requeued)
        said = (
            endings.state_in(self.allocation["errors"], self.allocation["errors_from"]) if written else None
        )
        if self.exit:  # It failed by itself, and what Slurm did afterwards is no cause.
            return endings.OUT_OF_MEMORY if endings.OUT_OF_MEMORY in (state, said) else None
        return said or state or (endings.NODE_FAIL if self.is_requeued else None)

    def code(self) -> Optional[int]:
        if self.exit:
            return self.exit.get("code")
        return self.verdict.get("code") if self.verdict.get("state") in ("COMPLETED", "FAILED") else None


def _never_started(facts: Facts) -> Standing:
    verdict, after = facts.verdict, facts.record.get("after")
    if facts.is_ours and verdict.get("reason") == endings.NEVER:
        return Standing("killed", "it never started, as {} did not succeed".format(after or "a dependency"))
    if verdict.get("state"):
        return _cancelled(facts)
    return Standing("lost", "Slurm no longer lists it, and it has left no sign of a start", Why.EXIT_UNKNOWN)


def _cancelled(facts: Facts) -> Standing:
    by = facts.verdict.get("by")
    return Standing("killed", "it was cancelled " + ("by " + by if by else "outside pitboard"), Why.CANCELLED)


def _cut_short(facts: Facts, end: str) -> Tuple[Standing, Optional[Cause]]:
    outcome, words = facts.folder.read(RESUME), CUTS[end]
    if facts.heir:
        return Standing("interrupted", "{}; {}".format(words, outcome.get("note") or "continued")), None
    if facts.is_unwanted:
        return Standing("killed"), None
    if facts.is_listed and not outcome.get("final"):
        row = facts.row if facts.is_requeued else None
        note = "{}; it is to go on{}".format(words, ", and waits " + endings.waits_for(row) if row else "")
        return Standing("interrupted", note, Why.QUEUED_AGAIN, resumes=True), None
    if facts.verdict.get("state") == CANCELLED and facts.is_ours and not outcome:
        return _cancelled(facts), None
    note = "; ".join(filter(None, [words, outcome.get("note")]))
    if end in CAUSES:
        return Standing("failed", outcome.get("note")), {**CAUSES[end], "message": note}
    return Standing("interrupted", note), None


def _while_held(facts: Facts) -> Standing:
    row = facts.row
    if facts.is_elsewhere:
        return Standing("unknown", "it belongs to the cluster " + facts.info["cluster"])
    if facts.error:
        return Standing("unknown", "Slurm does not answer: " + facts.error)
    if not (facts.is_ours or row):
        return Standing("unknown", "Slurm no longer lists it, and its accounting has yet to say how it ended")
    if facts.stop or interruption.read(facts.folder):
        return Standing("running" if facts.has_run else "waiting", "stopping")
    if not facts.has_run:
        count = len(client.tasks_in(row["tasks"])) if row else 0
        return Standing("waiting", endings.waits_for(row) + " ({} tasks)".format(count) * (count > 1))
    return Standing("running", "Slurm has suspended it" if row and row["state"] in client.FROZEN else None)


def _standing(facts: Facts) -> Tuple[Standing, Optional[Cause]]:
    stop, code = facts.stop, facts.code()
    # What it leaves behind keeps it running only while a stop is under way.
    if facts.is_held and (not facts.exit or (stop and not facts.exit["clean"])):
        return _while_held(facts), None
    end = facts.slurms_end()
    if stop and not (stop.get("why") == Why.QUEUED_AGAIN and end):
        return Standing("killed", stop.get("reason"), stop.get("why")), None
    if end in CUTS:
        return _cut_short(facts, end)
    if end in CAUSES:
        return Standing("failed"), CAUSES[end]
    if end in (CANCELLED, "REVOKED") and facts.has_run:  # It may well have saved, and left with 0.
        return _cancelled(facts), None
    if code == NO_OUTPUT_FILE:
        return Standing("failed"), endings.NO_OUTPUT
    if code is not None:
        note = None if facts.has_run else "it could not start on its node: see its log"
        return Standing("failed" if code or note else "succeeded", note), None
    if not facts.has_run:
        return _never_started(facts), None
    if facts.is_ours:
        return Standing("lost", "it ended without a record of how"), None
    return Standing("lost", "it has ended, and Slurm has forgotten how", Why.EXIT_UNKNOWN), None


def _shown(facts: Facts, state: str) -> SlurmInfo:
    """Its own allocation knows better than a reading of the queue, which may be older."""
    row, shown = facts.row, facts.info.copy()
    sources: List[Mapping[str, Any]] = [facts.allocation, row or {}, facts.verdict, facts.info]
    for key in ("partition", "node_list"):
        shown[key] = next(filter(None, (each.get(key) for each in sources)), None)
    shown["id"], shown["state"] = facts.id, row["state"] if row else facts.verdict.get("state")
    if row and row["key"].endswith(client.REST):
        shown["id"] = "{}_[{}]".format(row["array"], row["tasks"])
    if state == "running":
        is_current = row and row["state"] not in client.WAITING
        shown["state"] = shown["state"] if is_current else "RUNNING"
        shown["ends"] = row["end"] if row and is_current else facts.allocation.get("ends")
    elif row and row["state"] in client.WAITING and (state == "waiting" or facts.is_requeued):
        shown["reason"], shown["starts"] = row["reason"], client.estimate(row["start"])
    return shown


def _of_output(facts: Facts, job: JobView) -> JobView:
    paths = facts.info["outputs"]
    if not facts.has_run:
        return {"log_size": 0}
    news: JobView = {"log_size": MergedLog(facts.folder, paths).size()} if paths[1:] else {}
    ended = job["ended"]
    if ended and any(os.path.isfile(each) and os.path.getmtime(each) > ended + SINCE for each in paths):
        news["cautions"] = ["Its output file has been written since it ended, perhaps by another job."]
    return news


def judge(folder: JobFolder, record: Record, job: JobView) -> JobView:
    facts = Facts(folder, record)
    standing, cause = _standing(facts)
    state, exit_ = standing.state, facts.exit
    is_over = state not in ("waiting", "running", "unknown")
    # Its allocation may outlast it: for a successor, or back in the queue.
    lingers = facts.is_listed and (facts.is_unwanted or bool(facts.is_held and exit_ and not exit_["clean"]))
    has_own_cause = state == "failed" and not cause
    pending = not facts.is_elsewhere and handover.is_pending(folder)
    heir = facts.heir if state == "interrupted" else None
    ended = is_over and (exit_.get("time") or facts.verdict.get("end") or job_state.last_sign_of_life(folder))
    job = {
        **job,
        "state": state,
        "note": standing.note,
        "why": standing.why,
        "cause": folder.read(CAUSE) or None if has_own_cause else cause,
        "exit_code": facts.code() if is_over else None,
        "alive": not is_over or lingers,
        "resumes": standing.resumes or pending,
        "pending": pending,
        "supervised": facts.is_held,
        "untraced": False,
        "foreign": facts.is_elsewhere and facts.is_listed,
        "alerts": alert_files.describe(folder, facts.is_held and facts.has_run),
        "ended": ended or None,
        "bad_resume": has_own_cause and exit_.get("progressed") is False and bool(record.get("checkpoint")),
        "pace": job_state.pace_of(folder) if state == "running" and facts.is_ours else None,
        "restarted_as": heir.id if heir and heir.read(RECORD).get("resumed") else None,
        "slurm": _shown(facts, state),
    }
    return job if facts.is_ours else {**job, **_of_output(facts, job)}
