"""Stop every process of a job."""

from collections.abc import Sequence
from dataclasses import replace

from pitboard.backends.actions.action import Action, ActionContext, Outcome, Risk, Values
from pitboard.backends.actions.several import Several
from pitboard.backends.kinds.registry import KINDS, kind_of
from pitboard.backends.model.job import Job
from pitboard.backends.model.plan import Plan
from pitboard.backends.model.problem import Problem


def _objection(job: Job) -> Problem | None:
    if job.over and not (job.alive or job.resumes):
        return Problem(f"{job.name} has already ended ({job.state})")
    return None


async def plan_kill(context: ActionContext, values: Values) -> Plan:
    job: Job = values["job"]
    plan = await kind_of({"job": job}).plan_kill(context, job)
    return replace(plan, request=(job, plan.request))


async def _kill_wherever_it_is(context: ActionContext, plan: Plan, job: Job) -> Outcome:
    """One that waits may move to another host at any moment, also while it is being killed."""
    try:
        outcome = await KINDS[plan.kind].run_kill(context, plan)
    except Problem:
        await context.fleet.session(plan.host).read_jobs()
        if any(each.id == plan.details["id"] for each in context.fleet.session(plan.host).jobs()):
            raise
        outcome = Outcome(f"{job.name} has left {plan.host}")
    job = await context.fleet.follow_move(job)
    if job.id != plan.details["id"] and not job.over:
        return await run_kill(context, await plan_kill(context, {"job": job}))
    if job.moving_to:
        said = f"; if it has begun on {job.moving_to}, it is killed there once both hosts are reached"
        return replace(outcome, message=outcome.message + said)
    return replace(outcome, job=job)


async def run_kill(context: ActionContext, plan: Plan) -> Outcome:
    job, request = plan.request
    plan = replace(plan, request=request)
    if job.may_move_to and not job.started:
        return await _kill_wherever_it_is(context, plan, job)
    return await KINDS[plan.kind].run_kill(context, plan)


def _waiting_first(jobs: Sequence[Job]) -> list[list[Job]]:
    """Or they would start on the cards that the others leave."""
    return [[job for job in jobs if (job.state == "waiting") == waits] for waits in (True, False)]


EACH = Several("Kill", plan_kill, run_kill, _objection, _waiting_first)

KILL = Action(
    name="kill",
    key="K",
    title="Kill",
    help="stop every process of a job, and no other",
    example="pitboard kill seg-2 --host marvin",
    risk=Risk.STOPS,
    planner=EACH.plan,
    run=EACH.run,
    subject="job",
    several=True,
    follows_restarts=True,
    objection=_objection,
)
