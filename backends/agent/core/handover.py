"""What a job that was stopped for an increment says of its successor.

The increment is written down before the stop, and stays until its successor's own supervisor claims the
succession. So the note is true, and the increment can be finished, whenever the agent dies or the power goes.
"""

import contextlib
import os
from typing import Optional, Sequence

from ..protocol.jobs import Increment
from ..shared.endings import Reason, Why
from . import old_notes, store
from .job_files import RECORD, RESTART, STOP, SUCCESSOR, Heir, Restart, StopIntent, Successor
from .store import JobFolder

PENDING = Reason("stopped for an increment that has not started", Why.INCREMENT_PENDING)
FAILED = "stopped for an increment that did not start"
UNFINISHED = (Why.INCREMENT_PENDING, Why.INCREMENT_FAILED)


def intend(folder: JobFolder, request: Increment) -> None:
    folder.update(SUCCESSOR, Successor(request=request))


def intended(folder: JobFolder) -> Increment:
    return folder.read(SUCCESSOR).get("request") or {}


def is_pending(folder: JobFolder) -> bool:
    return folder.has(SUCCESSOR)


def cancel(folder: JobFolder) -> None:
    with contextlib.suppress(FileNotFoundError):
        os.unlink(folder.json_path(SUCCESSOR))
        store.sync_folder(folder.path)


def _restate(folder: JobFolder, among: Sequence[str], words: str, why: str) -> None:
    stop = folder.read(STOP)
    if old_notes.why_of(stop, stop.get("reason")) in among:
        with contextlib.suppress(OSError):
            folder.update(STOP, StopIntent(reason=words, why=why))


def give_up(folder: JobFolder, because: str = "") -> None:
    _restate(folder, UNFINISHED, FAILED + (because and ": " + because), Why.INCREMENT_FAILED)
    cancel(folder)


def _name_heir(folder: JobFolder, heir: Optional[Heir]) -> None:
    if folder.has(RESTART):
        with contextlib.suppress(OSError):
            folder.update(RESTART, Restart(next=heir))


def complete(heir: JobFolder) -> None:
    record = heir.read(RECORD)
    parent = record.get("parent_id")
    if parent:
        _restate(JobFolder(parent), UNFINISHED, "continued as {}".format(record.get("name")), Why.CONTINUED)
        cancel(JobFolder(parent))
        _name_heir(
            JobFolder(parent),
            Heir(id=heir.id, name=record["name"], automatic=bool(record.get("restarted_for"))),
        )


def withdraw(heir: JobFolder) -> None:
    """Undoes `complete` for a successor that never ran, unless the parent has another successor."""
    parent = heir.read(RECORD).get("parent_id")
    if parent and not any(
        each.id != heir.id and each.read(RECORD).get("parent_id") == parent for each in store.job_folders()
    ):
        _restate(JobFolder(parent), [Why.CONTINUED], FAILED, Why.INCREMENT_FAILED)
        _name_heir(JobFolder(parent), None)
