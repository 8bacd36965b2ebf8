"""A job's state, derived each time from its files and the process table."""

import os
import signal
import time
from typing import Dict, List, Optional, Sequence, Tuple

from .. import registry
from ..protocol.kinds import PaceReading
from ..protocol.record import JobView, Listed, Marks, Record
from ..resuming import interruption
from ..resuming.interruption import Standing
from ..shared.typed import pick
from . import alert_files, full_disk, handover, job_secrets, machine, old_notes, processes, store
from .job_files import (
    CAUSE,
    CODE,
    CONTAINER,
    EXIT,
    MARKS,
    METRIC_NOTES,
    METRICS,
    MOVE,
    PACE,
    RATE,
    RECORD,
    RUN,
    STOP,
    Exit,
    StopIntent,
)
from .processes import Process
from .store import JobFolder

ESSENTIALS = ("id", "name", "version", "created", "machine", "command", "cwd", "gpus", "parent", "parent_id")


def members(folder: JobFolder, seen: processes.Keys = ()) -> List[Process]:
    """Those `seen` before count too: once its parent is gone, nothing else may tie a process to the job."""
    run = folder.read(RUN)
    if not machine.is_this_boot(folder.read(RECORD).get("machine") or machine.identity()):
        return []
    known = [run.get("leader"), folder.read(CONTAINER).get("first"), *run.get("members", ()), *seen]
    return processes.of_job(folder.id, known, run.get("bystanders") or ())


def names_by_pid(known: Sequence[JobView]) -> Dict[int, str]:
    """For the jobs whose processes carry no tag."""
    return {pid: job["name"] for job in known for pid in job.get("pids") or ()}


def pace_of(folder: JobFolder) -> Optional[PaceReading]:
    reading = folder.read(PACE)
    return reading if abs(time.time() - reading.get("time", 0)) < 60 else None


def _first_scalar(folder: JobFolder, record: Record) -> Optional[float]:
    first = folder.read(METRIC_NOTES).get("first") if folder.has(METRIC_NOTES) else None
    seconds = (first or 0) - (record.get("created") or 0)
    return round(seconds, 1) if first and seconds >= 0 else None


def last_sign_of_life(folder: JobFolder) -> Optional[float]:
    paths = [folder.file(name) for name in ("record.json", "log", "usage")]
    return max((os.stat(path).st_mtime for path in paths if os.path.exists(path)), default=None)


def signal_name(code: int) -> Optional[str]:
    """The signal behind an exit code, whether the process or a shell above it reported it."""
    try:
        return signal.Signals(-code if code < 0 else code - 128).name
    except ValueError:
        return None


def _count(number: int) -> str:
    return "1 process remains" if number == 1 else "{} processes remain".format(number)


def _standing(
    exit_: Exit, stop: Optional[StopIntent], supervised: bool, replaced: bool, remaining: int
) -> Standing:
    code = exit_.get("code")
    if stop and (remaining or (supervised and not exit_)):
        return Standing("running", "stopping")
    if stop:
        return Standing("killed", stop.get("reason"), old_notes.why_of(stop, stop.get("reason")))
    if code is None:
        if supervised and not replaced:
            return Standing("running")
        if remaining or (supervised and not exit_):
            return Standing("running", "its supervisor died, so its exit code may not be known")
        return Standing("lost", "it ended without a record of how")
    if remaining and signal_name(code):
        return Standing("running", "its launcher died of {}; {}".format(signal_name(code), _count(remaining)))
    if remaining and exit_.get("forking"):
        return Standing("running", "its first process has ended; the others keep forking and exiting")
    return Standing("succeeded" if code == 0 else "failed", _count(remaining) if remaining else None)


def stop_of(folder: JobFolder) -> Optional[StopIntent]:
    """None also if the job had ended by itself, since that stands."""
    stop = folder.read(STOP)
    if not stop and folder.has(STOP):
        return {"reason": None}  # On a full disk the intent is an empty file.
    return None if stop.get("leftovers") else stop


def _while_waiting(standing: Standing, waits_for: str, this_boot: bool) -> Standing:
    if standing.state == "running":
        return Standing("waiting", standing.note or waits_for)
    if standing.state == "lost":
        event = "its supervisor died" if this_boot else "the host restarted"
        return Standing("lost", "it never started: {} while it waited".format(event))
    return standing


def _note(folder: JobFolder, record: Record, note: Optional[str]) -> Optional[str]:
    if not record:
        return "its record is damaged: " + folder.json_path(RECORD)
    if store.is_from_newer_release(record):
        return note or "it was started by a newer pitboard"
    return note or full_disk.log_note(folder)


def view(folder: JobFolder) -> JobView:
    record = folder.read(RECORD)
    try:
        return job_secrets.masked_view(folder, _view(folder, record))
    except (AttributeError, LookupError, TypeError, ValueError) as error:
        # One odd record must not hide the host's other jobs, nor make its own job unstoppable.
        # Nothing that it printed is passed on, since that could not be masked.
        job = _view(folder, pick(Record, {key: value for key, value in record.items() if key in ESSENTIALS}))
        unquoted = pick(JobView, {key: each for key, each in job.items() if key not in job_secrets.QUOTING})
        return {**unquoted, "note": "its record is not understood ({})".format(type(error).__name__)}


def _view(folder: JobFolder, record: Record) -> JobView:
    run, parts = folder.read(RUN), registry.parts_of(record)
    origin = record.get("machine") or machine.identity()
    rental = origin.get("rental")
    rentals = registry.site().rentals() if rental else []
    rented, imaged = rental in rentals, rental in rentals[:-1]
    this_boot, foreign = machine.is_this_boot(origin), not (rented or machine.is_this_machine(origin))
    # Liveness before the exit file: the other way round, a job that ends in between would look lost.
    supervised = this_boot and processes.is_alive(run.get("supervisor") or record.get("launcher"))
    exit_, stop = folder.read(EXIT), stop_of(folder)
    settled = not this_boot or exit_.get("clean") or (supervised and not exit_)
    remaining = 0 if settled else len(members(folder))
    if supervised and not settled:  # A count can miss one that keeps forking; its reaper cannot.
        remaining = remaining or 1
    if this_boot and (exit_ or not supervised):
        remaining += parts.runner.outside(folder)
    standing = _standing(exit_, stop, supervised, bool(run.get("replaced")), remaining)
    waits_for = record.get("waiting")
    move = folder.read(MOVE) if waits_for else {}
    if move:
        waits_for = "for its move to {}, which a cockpit that reaches both hosts finishes".format(
            move["host"]
        )
    if foreign and not exit_:
        note = "it was started on {}, which shares this folder".format(origin.get("hostname"))
        standing = Standing("unknown", note)
    elif standing.state == "lost" and not this_boot:
        standing = Standing("lost", "the host restarted while it ran")
    if waits_for:
        standing = _while_waiting(standing, waits_for, this_boot)
    lingers = False
    if rented:
        standing = interruption.judge(folder, standing, exit_, this_boot, imaged)
        # Until a notice has run out the supervisor stays, and the job keeps its cards and can be killed.
        lingers = standing.resumes and supervised and interruption.has_notice(folder)
    elif not rental:
        standing = interruption.judge_own_host(folder, record, standing, exit_, this_boot)
    state, pending = standing.state, not (foreign or imaged) and handover.is_pending(folder)
    over = state not in ("waiting", "running", "unknown")
    no_progress = exit_.get("progressed") is False  # It is noted only for a failure after a resume.
    code, rate = folder.read(CODE), folder.read(RATE) if record.get("rate") else {}
    job: JobView = {
        **pick(JobView, record, only=Listed),
        **pick(JobView, folder.read(MARKS), only=Marks),
        "id": folder.id,
        "move": move or None,
        "name": record.get("name") or folder.id,
        "state": state,
        "note": _note(folder, record, standing.note),
        "why": standing.why,
        "exit_code": None if state == "running" else exit_.get("code"),
        "alive": state in ("waiting", "running") or remaining > 0 or lingers,
        "resumes": standing.resumes or pending,
        "pending": pending,
        "supervised": supervised,
        "untraced": bool(exit_.get("untraced")) and parts.runner.is_direct and not waits_for,
        "alerts": alert_files.describe(folder, supervised),
        "foreign": foreign or imaged,  # The instance that the image was made of may still be running it.
        "imaged": imaged,
        "started": None if waits_for else record.get("created"),
        "ended": (exit_.get("time") or last_sign_of_life(folder)) if over else None,
        "bad_resume": state == "failed" and no_progress and bool(record.get("checkpoint")),
        "log_size": folder.size("log"),
        "usage_size": folder.size("usage"),
        "metrics_size": folder.size(METRICS),
        "code": code.get("code"),
        "rate_used": rate.get("used"),
        "cautions": [*filter(None, [code.get("warning"), rate.get("warning")])],
        "first_scalar": _first_scalar(folder, record),
        "pace": pace_of(folder) if state == "running" and supervised else None,
    }
    judges = [registry.load(place) for key, place in registry.JUDGES.items() if record.get(key)]
    if state == "failed" and not record.get("group"):
        job["cause"] = folder.read(CAUSE) or None  # as stated by its entrypoint
    for judge in judges:
        job = judge(folder, record, job)
    for part in parts:
        job.update(part.describe(folder, job))
    return job


class JobList:
    """Lists jobs. One that has ended, or waits for a scheduler, is read again only after a change."""

    def __init__(self) -> None:
        self._ended: Dict[str, Tuple[float, JobView]] = {}
        self._queued: Dict[str, Tuple[float, JobView, object]] = {}  # with the scheduler's word on it
        self._has_seen_queued = False  # Until then, no listing pays for looking for a scheduler.

    def read(self) -> List[JobView]:
        views: List[JobView] = []
        scheduler = registry.scheduler() if self._has_seen_queued else None
        word_on = scheduler.words() if scheduler else None
        for folder in store.job_folders():
            try:
                changed = os.stat(folder.path).st_mtime
                seen, job = self._ended.get(folder.id) or (0.0, JobView())
                queued = self._queued.get(folder.id)
                if queued and word_on and not seen and queued[2] == word_on(queued[1]):
                    seen, job, _ = queued
                if seen != changed:
                    if not folder.exists():
                        continue
                    job = view(folder)
                    # A second change within the clock's resolution would go unnoticed.
                    quiet = abs(time.time() - changed) > 2
                    if quiet and job["ended"] and not (job["alive"] or job["supervised"] or job["resumes"]):
                        self._ended[folder.id] = changed, job
                    elif quiet and job["state"] == "waiting" and job.get("slurm"):
                        self._has_seen_queued = True
                        if word_on:
                            self._queued[folder.id] = changed, job, word_on(job)
            except FileNotFoundError:
                continue
            views.append(job)
        return views
