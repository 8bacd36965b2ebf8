"""Answers for moving a waiting job, which must run exactly once whichever link drops.

Its host holds it back, the other host launches it, and the first then forgets it. After a cut only the other
host can say whether it began. Saying no also bars it for good, so the first may then let it go on waiting.
"""

import contextlib
import os
import shutil

from ..core import arrivals, job_state, launch, machine, store
from ..core.handlers import AgentState, Handlers
from ..core.job_files import MOVE, RECORD, RUN, SECRETS, STOP
from ..core.store import JobFolder
from ..protocol import Empty, JobRef, queue
from ..protocol.record import Move, Order, Place
from ..shared.refusal import Refusal
from ..source import versions
from . import trial


def try_host(agent: AgentState, request: queue.Trial) -> queue.Findings:
    return {"has": trial.findings(request), "place": Place(**machine.identity(), root=store.root())}


def read_order(agent: AgentState, request: JobRef) -> Order:
    order = store.existing(request["job"]).read(SECRETS).get("order")
    if not order:
        raise Refusal("it was not launched with --any-host")
    return order


def hold(agent: AgentState, request: queue.Holding) -> Empty:
    folder = store.existing(request["job"])
    with launch.host_lock():  # A waiting job starts only under it.
        job, known = job_state.view(folder), agent.job_list.read()
        if job["state"] != "waiting" or folder.has(STOP) or folder.has(MOVE):
            raise Refusal("{} no longer waits".format(job["name"]))
        if any(each["state"] == "waiting" and each["after_id"] == folder.id for each in known):
            raise Refusal("another job waits here for {}".format(job["name"]))
        folder.update(MOVE, request["move"])
    return {}


def arrival(agent: AgentState, request: Move) -> queue.Arrival:
    if not machine.is_this_machine(request["place"]) or request["place"]["root"] != store.root():
        raise Refusal("it is not the machine that the job was moving to")
    folder = JobFolder(request["id"])
    with launch.host_lock():
        if folder.exists():
            job, run = job_state.view(folder), folder.read(RUN)
            failed_early = job["state"] == "failed" or (job["state"] == "lost" and not run.get("leader"))
            if run.get("ready") or not (job["alive"] or failed_early):
                return {"began": True}
            if job["alive"]:
                return {"began": None}
            launch.discard(folder)
        if not arrivals.answer(folder.id):
            arrivals.conclude(folder.id, arrivals.NEVER)
        return {"began": arrivals.answer(folder.id) == arrivals.BEGAN}


def settle(agent: AgentState, request: queue.Settling) -> Empty:
    folder = JobFolder(request["job"])
    if not folder.exists():
        return {}
    with store.locked(folder.file("stop.lock")), launch.host_lock():
        if folder.read(MOVE).get("id") != request["move"]["id"]:  # Another cockpit has settled it.
            return {}
        if not request["began"]:
            os.unlink(folder.json_path(MOVE))
            store.sync_folder(folder.path)
            return {}
        if folder.has(STOP) and not request["killed"]:
            raise Refusal("it was killed while it moved")
        record, code, gone = folder.read(RECORD), versions.versions_of(folder), folder.path + ".gone"
        os.rename(folder.path, gone)  # At once, since a folder that had lost only move.json would start.
        store.sync_folder(os.path.dirname(gone))
        shutil.rmtree(gone, ignore_errors=True)
        with contextlib.suppress(OSError):
            launch.discard(folder, record)
            versions.forget(code)
    return {}


HANDLERS = Handlers()
HANDLERS.add(queue.TRY_HOST, try_host)
HANDLERS.add(queue.READ_ORDER, read_order)
HANDLERS.add(queue.HOLD, hold)
HANDLERS.add(queue.ARRIVAL, arrival)
HANDLERS.add(queue.SETTLE, settle)
