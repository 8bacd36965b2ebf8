"""Answers for a job's stacks."""

import socket

from .. import registry
from ..core import job_state, stop, store
from ..core.handlers import AgentState, Handlers
from ..core.job_files import RECORD, SAVED_STACKS
from ..protocol import JobRef
from ..protocol.stacks import STACKS, Stacks
from ..shared.refusal import Refusal
from . import of_job


def stacks(agent: AgentState, request: JobRef) -> Stacks:
    folder = store.existing(request["job"])
    job = job_state.view(folder)
    if not job["alive"] and folder.read(SAVED_STACKS):
        return folder.read(SAVED_STACKS)
    stop.check_here(job)
    if job["state"] == "waiting" or not job["alive"]:
        raise Refusal("{} has no processes to look at ({})".format(job["name"], job["state"]))
    runner = registry.parts_of(folder.read(RECORD)).runner
    if not runner.shows_processes:
        raise Refusal(
            "the work of {} is not done by processes of its own".format(job["name"]), "read its log"
        )
    try:
        elsewhere = runner.stacks_inside(folder, agent.bundle) if runner.is_scheduled else None
        return elsewhere or of_job.ask_supervisor(folder) or of_job.read(folder, lambda: agent.bundle)
    except socket.timeout:
        hint = "one may be stuck in a driver or on a file server: see `pitboard processes` and dmesg"
        raise Refusal("the processes of {} cannot be read at present".format(job["name"]), hint) from None


HANDLERS = Handlers()
HANDLERS.add(STACKS, stacks)
