"""Ends every process of a job, and no other."""

import contextlib
import errno
import functools
import os
import signal
import threading
import time
from typing import Callable, List

from .. import registry
from ..checkpoints.backup import Backup
from ..protocol.record import JobView, StopPlan, Stored
from ..resuming import boot_line, interruption
from ..shared.endings import Reason, Why
from ..shared.refusal import Refusal
from ..stopping.sequence import Stop, send_each
from . import handover, job_state, processes, store
from .job_files import EXIT, RECORD, RESTART, RUN, SECRETS, STOP, Exit, Processes, StopIntent
from .processes import Process
from .store import JobFolder

KILL_WAIT = 15.0  # Releasing many GB of GPU memory takes a while even after SIGKILL.
BEFORE_RESTART = 3.0  # seconds between SIGTERM and SIGKILL
RECORD_WAIT = 10.0  # for the supervisor to record the exit


def check_here(job: JobView) -> None:
    if job["foreign"] and not job["imaged"]:
        raise Refusal(
            "{} belongs to another host that shares this folder".format(job["name"]), "name that host"
        )


def plan_for(job: JobView, record: Stored, pids: List[int]) -> StopPlan:
    """The part of a stop's plan that is the same for every runner."""
    check_here(job)
    if not (job["alive"] or job["resumes"]):
        raise Refusal("{} has already ended ({})".format(job["name"], job["state"]))
    return {"pids": pids, "grace": registry.grace_of(record), "waiting": bool(record.get("waiting"))}


def plan(folder: JobFolder) -> StopPlan:
    job, record = job_state.view(folder), folder.read(RECORD)
    common = plan_for(job, record, sorted(process.pid for process in job_state.members(folder)))
    return {**common, **registry.parts_of(record).runner.plan_stop(folder)}


def _note_intent(folder: JobFolder, reason: Reason, leftovers: bool) -> None:
    if not folder.read(STOP):
        intent = StopIntent(time=time.time(), reason=reason.words, why=reason.why, leftovers=leftovers)
        try:
            folder.update(STOP, intent)
        except OSError as error:
            # A job that has filled the disk is the one that most needs stopping.
            if error.errno not in (errno.ENOSPC, errno.EDQUOT):
                raise
            if not leftovers:
                store.touch(folder.json_path(STOP))


def stop_holding_lock(folder: JobFolder, keeping: Backup, reason: Reason) -> None:
    job = job_state.view(folder)
    if not job["alive"]:
        return
    _note_intent(folder, reason, leftovers=job["state"] in ("succeeded", "failed"))
    end(folder)
    keeping.after_stop()


def _grace(folder: JobFolder) -> float:
    """What is to be restarted has nothing worth saving, and a hung rank may never act on its signal."""
    usual = registry.grace_of(folder.read(RECORD))
    return (
        min(usual, BEFORE_RESTART)
        if folder.read(STOP).get("why") in (*Why.TROUBLES, Why.RESTARTING)
        else usual
    )


def end_leftovers(folder: JobFolder) -> None:
    """Of a job that is to be restarted."""
    with store.locked(folder.file("stop.lock")), contextlib.suppress(Refusal, OSError):
        _note_intent(folder, Reason(why=Why.RESTARTING), leftovers=True)
        end(folder)


def end(folder: JobFolder) -> None:
    runner, grace = registry.parts_of(folder.read(RECORD)).runner, _grace(folder)
    runner.stop_outside(folder, grace)  # First, while something is still there to capture its last words.
    _end_processes(folder)
    runner.stop_outside(folder, grace)  # A start that was under way may have got that far since.


def _users_processes(folder: JobFolder, seen: processes.Keys) -> List[Process]:
    """Without the launcher's entrypoint, which ends after them, and without those under sudo."""
    ours = [registry.parts_of(folder.read(RECORD)).launcher.entrypoint, folder.path]
    return [
        process
        for process in job_state.members(folder, seen)
        if processes.may_signal(process.pid) and processes.table().command(process.pid)[5:7] != ours
    ]


def _ask_to_end(folder: JobFolder, living: List[Process], grace: float) -> None:
    parts, seen = registry.parts_of(folder.read(RECORD)), [process.key for process in living]
    if parts.trainer.saves_files and parts.runner.is_direct:
        Stop(folder, grace, lambda more: _users_processes(folder, [*seen, *more])).run()
    else:  # The processes are our own, or programs that save nothing.
        send_each(living, signal.SIGTERM)
        send_each(living, signal.SIGCONT)


def _await_replacement(run: Processes) -> None:
    """A supervisor that was started only to see the job out is gone too when the stop returns."""
    deadline = time.monotonic() + 3
    supervisor = run.get("supervisor")
    if run.get("replaced") and supervisor and supervisor[0] != os.getpid():
        while processes.is_alive(supervisor) and time.monotonic() < deadline:
            time.sleep(0.02)


def _end_processes(folder: JobFolder) -> None:
    kill_at = time.monotonic() + _grace(folder)
    living: List[Process] = []
    asked, seen_at = False, time.monotonic()
    while True:
        living = job_state.members(folder, [process.key for process in living])
        now, run = time.monotonic(), folder.read(RUN)
        if not living:
            exit_ = folder.read(EXIT)
            if exit_.get("clean"):
                return _await_replacement(run)
            if not job_state.view(folder)["supervised"] and not folder.read(EXIT).get("clean"):
                with contextlib.suppress(OSError):
                    folder.update(EXIT, Exit(time=time.time(), clean=True, untraced=True))
                return None
            # The supervisor may not have started the command yet, or not recorded its exit.
            if now > seen_at + RECORD_WAIT and not exit_.get("forking"):
                return None
        if now > kill_at + KILL_WAIT and (living or now > seen_at + RECORD_WAIT):
            pids = ", ".join("{} ({})".format(each.pid, processes.owner(each.pid)) for each in living)
            raise Refusal(
                "these processes survived SIGKILL: {}".format(pids or "some that keep forking"),
                "they belong to another user or are stuck in a driver; try sudo kill, or reboot",
            )
        # An interactive shell that is still running the set-up line ignores SIGTERM.
        if now >= kill_at or (run and not run.get("ready")):
            for process in sorted(living, key=lambda each: -each.start):  # The newest may be about to fork.
                processes.send(process, signal.SIGKILL)
        elif living and not asked:
            asked = True
            _ask_to_end(folder, living, kill_at - now)
        seen_at = time.monotonic() if living else seen_at
        time.sleep(0.05)


def warn(folder: JobFolder, number: int, in_force: Callable[[], bool]) -> None:
    """Sends a notice's signal to the savers. Should they exit while it is in force, the job ends there."""
    record = folder.read(RECORD)
    # For a container that cannot be seen into, the usual way finds the process that relays to it.
    usual = functools.partial(_users_processes, folder), send_each
    find, send = registry.parts_of(record).runner.signalling(folder) or usual
    warning = Stop(folder, registry.grace_of(record), find, send)
    warning.signal_savers(number)
    if not warning.savers:
        return warning.signal_outermost(number)

    def attend() -> None:
        while True:
            time.sleep(0.2)
            with store.locked(folder.file("stop.lock"), wait=False) as held:
                if not held:  # A stop is under way.
                    continue
                if not in_force():
                    return warning.let_go()
                warning.tend()
                if not warning.is_saving():
                    return warning.finish(time.monotonic() + warning.grace)

    return threading.Thread(target=attend, daemon=True).start()


def pause(folder: JobFolder, cause: str) -> bool:
    """Stop a job so that it can be resumed. Returns whether it was running."""
    with store.locked(folder.file("stop.lock")):
        job = job_state.view(folder)
        if job["state"] == "lost" and not folder.read(EXIT):
            with contextlib.suppress(OSError):  # After the reboot it would look like a power loss.
                folder.update(EXIT, Exit(time=job["ended"], clean=True))
        if job["state"] == "running":
            with contextlib.suppress(Refusal, OSError):
                Backup(folder, job["checkpoints"]).before_power_loss()
            job = job_state.view(folder)  # It may have finished meanwhile.
        if not (job["state"] == "running" or (job["alive"] and job["resumes"])):
            return False
        noticed = cause == "shutdown" and interruption.read(folder).get("cause") == "notice"
        interruption.mark(folder, "notice" if noticed else cause, {"signalled": True})
        with contextlib.suppress(Refusal):  # What will not die goes with the power.
            end(folder)
        if job["checkpoints"]:  # An increment by hand may come before the next boot.
            with contextlib.suppress(OSError):
                Backup(folder, job["checkpoints"]).after_power_loss()
        return True


def kill(folder: JobFolder) -> JobView:
    job = job_state.view(folder)
    check_here(job)
    record = folder.read(RECORD)
    resumes_at_boot = job["resume_after_reboot"] or (record.get("machine") or {}).get("rental")
    may_go_on = resumes_at_boot or job["restarts"] or registry.parts_of(record).runner.is_scheduled
    if job["resumes"] or (job["alive"] and may_go_on):
        interruption.forbid_resume(folder)  # At once: the power may go while the checkpoint is copied.
    with store.locked(folder.file("stop.lock")):
        handover.cancel(folder)
        _keep_and_stop(folder, Reason())
    heir = folder.read(RESTART).get("next")
    heir_id = heir["id"] if heir and heir["automatic"] else job_state.view(folder).get("restarted_as")
    if heir_id and JobFolder(heir_id).exists():  # It was restarted meanwhile.
        return kill(JobFolder(heir_id))
    if job["resume_after_reboot"]:
        boot_line.tidy(folder.read(SECRETS).get("inherited"))
    return job_state.view(folder)


def stop_unless_under_way(folder: JobFolder, reason: Reason) -> None:
    with store.locked(folder.file("stop.lock"), wait=False) as held, contextlib.suppress(Refusal):
        if held:
            _keep_and_stop(folder, reason)


def _keep_and_stop(folder: JobFolder, reason: Reason) -> None:
    keeping = Backup(folder, folder.read(RECORD).get("checkpoints"))
    if job_state.view(folder)["alive"]:
        with contextlib.suppress(Refusal):  # Having no room for a copy must not make a job unstoppable.
            keeping.before_stop()
    stop_holding_lock(folder, keeping, reason)
