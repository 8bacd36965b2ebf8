"""Answers for launching, continuing, killing and marking a job."""

import os

from .. import registry
from ..protocol import Empty, JobRef, jobs
from ..protocol.record import JobView, Launch, StopPlan
from ..resuming import resume
from . import increment, inference, job_state, replacement, stop, store
from .handlers import AgentState, Handlers
from .job_files import MARKS
from .launch import Starter, masked


def plan_launch(agent: AgentState, request: Launch) -> Launch:
    planned = Starter(agent).plan(request)
    plan = masked(planned)
    plan["warnings"] += inference.doubts_about_restarts(planned, request)
    plan["warnings"] += registry.site().warnings(request, registry.parts_of(plan))
    scheduler = registry.scheduler()
    if scheduler and not registry.parts_of(plan).runner.is_scheduled and "SLURM_JOB_ID" not in os.environ:
        plan["warnings"].insert(0, scheduler.warning())
    return plan


def plan_kill(agent: AgentState, request: JobRef) -> StopPlan:
    finder = agent.finder_of(request["job"])
    if finder:
        return finder.plan_stop(request["job"], agent.job_list.read())
    folder = store.existing(request["job"])
    heir = job_state.view(folder).get("restarted_as")  # since the cockpit last looked
    return plan_kill(agent, {"job": heir}) if heir and store.JobFolder(heir).exists() else stop.plan(folder)


def kill(agent: AgentState, request: JobRef) -> JobView:
    finder = agent.finder_of(request["job"])
    if finder:
        finder.record(request["job"], agent.job_list.read(), Starter(agent).lock_and_start)
    return stop.kill(store.existing(request["job"]))


def mark(agent: AgentState, request: jobs.Marking) -> Empty:
    store.existing(request["job"]).update(MARKS, request["marks"])
    return {}


def catch_up(agent: AgentState, request: Empty) -> Empty:
    """Does what fell due while nothing of ours was running to do it."""
    for job in agent.job_list.read():
        folder = store.JobFolder(job["id"])
        if job["pending"] and not job.get("group"):  # A cockpit continues those on all their nodes.
            resume.finish_increment(folder, Starter(agent))
        replacement.see_to(agent.bundle, folder, job)
    return {}


HANDLERS = Handlers()
HANDLERS.add(jobs.PLAN_LAUNCH, plan_launch)
HANDLERS.add(jobs.LAUNCH, lambda agent, request: Starter(agent).launch(request))
HANDLERS.add(jobs.PLAN_INCREMENT, lambda agent, request: masked(increment.plan(Starter(agent), request)))
HANDLERS.add(jobs.INCREMENT, lambda agent, request: increment.increment(Starter(agent), request))
HANDLERS.add(jobs.PLAN_KILL, plan_kill)
HANDLERS.add(jobs.KILL, kill)
HANDLERS.add(jobs.MARK, mark)
HANDLERS.add(jobs.CATCH_UP, catch_up)
