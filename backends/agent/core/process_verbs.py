"""Answers for listing a host's processes, and for signalling one that is still what it was."""

import os
import signal
import time

from ..protocol import Empty
from ..protocol.processes import (
    LIST_PROCESSES,
    PLAN_SIGNAL,
    SEND_SIGNAL,
    ProcessRef,
    ProcessRows,
    SignalOutcome,
    SignalRequest,
    SignalTarget,
    StrandedMemory,
)
from ..resuming import interruption
from ..shared.refusal import Refusal
from ..telemetry import process_list, vitals
from . import processes, store
from .handlers import AgentState, Handlers
from .job_files import RECORD, RESTART, Restart

SIGNAL_WAIT = 3.0
ENDING = ("SIGTERM", "SIGKILL", "SIGINT", "SIGHUP", "SIGQUIT")
_lister = process_list.ProcessLister()


def find(request: ProcessRef) -> vitals.Vitals:
    """The process that a request means, if the user may act on it."""
    pid = request["pid"]
    found = vitals.of(pid) if pid > 0 else None
    if request["identity"] and not (found and process_list.identity_of(found.process) == request["identity"]):
        now = "; its pid now belongs to {}".format(found.name) if found else ""
        raise Refusal("process {} has ended{}".format(pid, now), "nothing was done to it")
    if found is None:
        raise Refusal("there is no process {}".format(pid), "`pitboard processes` lists them")
    if pid == 1 or found.kernel:
        raise Refusal("process {} ({}) is part of the system".format(pid, found.name))
    if pid == os.getpid() or pid in process_list.ancestors(os.getpid()):
        raise Refusal("process {} ({}) carries this connection to the host".format(pid, found.name))
    if processes.SUPERVISOR_TAG in processes.table().environment(pid):
        raise Refusal("process {} looks after a job".format(pid), "kill the job instead")
    if not processes.may_signal(pid):
        raise Refusal(
            "process {} belongs to {}".format(pid, processes.owner(pid)), "log in as that user, or use sudo"
        )
    return found


def list_processes(agent: AgentState, request: Empty) -> ProcessRows:
    gpus = agent.cards.sample()["gpus"]
    sizes = [(gpu["index"], gpu.get("stranded_memory")) for gpu in gpus]
    stranded = [StrandedMemory(gpu=index, memory=size) for index, size in sizes if size]
    return {"processes": _lister.read(gpus, agent.job_list.read()), "stranded": stranded}


def plan_signal(agent: AgentState, request: ProcessRef) -> SignalTarget:
    found = find(request)
    pid = found.process.pid
    return {
        "identity": process_list.identity_of(found.process),
        "name": found.name,
        "user": processes.owner(pid),
        "command": process_list.shown_command(found),
        "age": time.time() - vitals.started(found.process),
        "job": process_list.job_name(pid, agent.job_list.read()),
        "children": sum(each.process.parent == pid for each in process_list.everyone().values()),
    }


def _tell_restarts(pid: int, name: str) -> None:
    """What the user ends is no crash, and what they pause is no hang."""
    job = processes.job_of(pid) or ""
    folder = store.JobFolder(job) if store.JOB_ID.match(job) else None
    if folder and folder.read(RECORD).get("restarts"):
        if name in ENDING:
            interruption.forbid_resume(folder)
        elif name in ("SIGSTOP", "SIGTSTP"):
            folder.update(RESTART, Restart(paused=True))


def send_signal(agent: AgentState, request: SignalRequest) -> SignalOutcome:
    process = find(request).process
    _tell_restarts(process.pid, request["signal"])
    processes.send(process, getattr(signal, request["signal"]))
    deadline = time.monotonic() + (SIGNAL_WAIT if request["signal"] in ENDING else 0.1)
    while processes.is_alive(process.key) and time.monotonic() < deadline:
        time.sleep(0.02)
    return {"alive": processes.is_alive(process.key)}


HANDLERS = Handlers()
HANDLERS.add(LIST_PROCESSES, list_processes)
HANDLERS.add(PLAN_SIGNAL, plan_signal)
HANDLERS.add(SEND_SIGNAL, send_signal)
