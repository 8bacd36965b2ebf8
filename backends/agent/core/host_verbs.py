"""Answers for a host's jobs and readings, once or as a stream."""

import functools
import threading
import time
from typing import Dict, List, Set

from .. import registry
from ..logind import host, scope
from ..protocol import Empty
from ..protocol.host import JOBS, SAMPLE, WATCH, HostReport, HostSample, Looking
from ..protocol.record import JobView
from ..telemetry import gpus
from ..telemetry.changes import GpuChanges
from ..telemetry.system import System
from . import job_state, store
from .handlers import AgentState, Handlers
from .job_files import RECORD

_anchored: Set[str] = set()
_system = functools.lru_cache(maxsize=None)(System)


def _anchor(known: List[JobView]) -> None:
    """Keeps a login open for a job that cron may have started, or logind would delete its shared memory."""
    for job in known:
        if job["resume_after_reboot"] and job["supervised"] and job["id"] not in _anchored:
            _anchored.add(job["id"])
            if host.is_used():
                folder = store.JobFolder(job["id"])
                scope.anchor(folder, store.agent_copy(folder.read(RECORD)["agent"]))


def _with_found(agent: AgentState, known: List[JobView]) -> List[JobView]:
    _anchor(known)
    finder = agent.finder()
    return known + finder.unrecorded(known) if finder else known


def jobs(agent: AgentState, request: Looking) -> HostReport:
    scheduler = registry.scheduler()
    if scheduler:
        scheduler.look(request, partitions=False, wait=True)
    return {"jobs": _with_found(agent, agent.job_list.read())}


def sample(agent: AgentState, request: Looking, wait: bool = True) -> HostReport:
    system, scheduler = _system(), registry.scheduler()
    if scheduler:
        scheduler.look(request, partitions=True, wait=wait)
    reading, known = agent.cards.sample(), agent.job_list.read()
    claims, names = gpus.claims_of(known), {job["id"]: job["name"] for job in known}
    untagged = job_state.names_by_pid(known)
    for gpu in reading["gpus"]:
        gpu.update({"free": not gpus.why_taken(gpu, claims), "job": claims.get(gpu.get("uuid", ""))})
        gpu["can_share"] = not gpus.why_taken(gpu, claims, share=True)
        for process in gpu.get("processes") or ():
            process["job"] = names.get(process.get("job_id") or "") or untagged.get(process["pid"])
    figures: HostSample = {**reading, **system.sample(), "slurm": scheduler.cluster() if scheduler else None}
    return {"host": figures, "jobs": _with_found(agent, known)}


def _stream(agent: AgentState, request: Looking) -> None:
    """A sample each second, with only the jobs and GPU readings that changed."""
    readings = GpuChanges()
    sent: Dict[str, JobView] = {}
    while True:
        try:
            report = sample(agent, request, wait=False)
        except Exception as error:
            agent.push({"event": "error", "message": "{}: {}".format(type(error).__name__, error)})
        else:
            report["host"]["gpus"] = readings.shorten(report["host"]["gpus"])
            current = {job["id"]: job for job in report["jobs"]}
            changed = [job for job_id, job in current.items() if sent.get(job_id) != job]
            agent.push(
                {**report, "event": "sample", "jobs": changed, "gone": sorted(set(sent) - set(current))}
            )
            sent = current
        # On the whole second, so that a cockpit with many hosts wakes once for them all.
        time.sleep(1.3 - (time.time() + 0.3) % 1)


def watch(agent: AgentState, request: Looking) -> Empty:
    threading.Thread(target=_stream, args=(agent, request), daemon=True).start()
    return {}


HANDLERS = Handlers()
HANDLERS.add(JOBS, jobs)
HANDLERS.add(SAMPLE, sample)
HANDLERS.add(WATCH, watch)
