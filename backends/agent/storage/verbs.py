"""Answers for a job's checkpoints and its use of the disk, and for deleting."""

import contextlib
import os
from typing import Iterable

from ..checkpoints import integrity
from ..checkpoints.notes import KEPT
from ..core import store
from ..core.handlers import AgentState, Handlers
from ..core.job_files import RECORD
from ..protocol import JobRef, storage
from ..results.chain import ASIDE, JobChain, Results
from ..shared.safe_paths import is_within
from ..source import own_copy
from . import removal, saves


def _size(paths: Iterable[str]) -> int:
    total = 0
    for path in paths:
        with contextlib.suppress(OSError):
            total += os.lstat(path).st_size
    return total


def disk_use(agent: AgentState, request: JobRef) -> storage.DiskUse:
    folder = store.existing(request["job"])
    own, record = os.path.realpath(folder.path), folder.read(RECORD)
    written = [path for path in Results(JobChain([folder])).files if not is_within(path, own)]
    kept = _size(path for name in (KEPT, ASIDE) for path in integrity.files_in(folder.file(name)))
    copy = (record.get("copy") or {}).get("folder")
    source = [os.path.join(copy, name) for name in own_copy.unchanged(copy)] if copy else []
    rest = _size(integrity.files_in(folder.path)) - kept
    return {"results": _size(written), "kept": kept, "record": max(rest, 0), "source": _size(source)}


def plan_remove(agent: AgentState, request: storage.Removal) -> storage.Leaves:
    return {"remarks": [remark for each in removal.plan(request["jobs"]) for remark in each.remarks()]}


HANDLERS = Handlers()
HANDLERS.add(
    storage.SAVES, lambda agent, ref: saves.listing(store.existing(ref["job"]), agent.job_list.read())
)
HANDLERS.add(storage.DISK_USE, disk_use)
HANDLERS.add(
    storage.PRUNE, lambda agent, ask: saves.prune(store.existing(ask["job"]), ask, agent.job_list.read())
)
HANDLERS.add(storage.PLAN_REMOVE, plan_remove)
HANDLERS.add(storage.REMOVE, lambda agent, request: {"remarks": removal.remove(request["jobs"])})
