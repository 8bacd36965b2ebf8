"""Gives a job whose supervisor has died a new one, so that its limit, its alerts and a begun stop hold."""

import contextlib
import time

from .. import registry
from ..protocol.record import JobView, Record
from ..shared.refusal import Refusal
from . import job_state, launch, machine, store
from .job_files import RECORD, RUN, Processes
from .polling_supervisor import PollingSupervisor
from .store import JobFolder


def _seconds_run(record: Record) -> float:
    return max(0.0, time.time() - float(record["created"])) + float(record.get("spent") or 0)


def _needs_one(record: Record, job: JobView) -> bool:
    if job["supervised"] or not job["alive"] or not machine.is_this_boot(record.get("machine") or {}):
        return False
    if record.get("waiting") or not record.get("created") or store.is_from_newer_release(record):
        return False
    # A new supervisor could not take up a group's heartbeat either, so it only ends such a job.
    if record.get("group") or not registry.parts_of(record).runner.survives_supervisor:
        return _seconds_run(record) > (record.get("max_hours") or float("inf")) * 3600
    return True


def see_to(bundle: bytes, folder: JobFolder, job: JobView) -> None:
    record = folder.read(RECORD) if job["alive"] else {}
    if not _needs_one(record, job):
        return
    with contextlib.suppress(OSError, Refusal), store.locked(folder.file("supervisor.lock")):
        if _needs_one(record, job_state.view(folder)):  # Another cockpit may have been first.
            folder.update(RUN, Processes(replaced=time.time()))
            launch.supervise(folder, launch.keep_copy(bundle), launch.own_environment())


class Replacement(PollingSupervisor):
    def __init__(self, folder: JobFolder) -> None:
        super().__init__(folder, folder.read(RUN).get("leader") or (0, 0))
        self.began = time.monotonic() - _seconds_run(self.record)
