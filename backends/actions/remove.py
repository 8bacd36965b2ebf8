"""Forget ended jobs."""

from collections.abc import Sequence

from pitboard.backends.actions.action import Action, ActionContext, Outcome, Risk, Values
from pitboard.backends.actions.several import listed
from pitboard.backends.agent.protocol.storage import PLAN_REMOVE, REMOVE, Removal
from pitboard.backends.model.job import Job
from pitboard.backends.model.plan import Plan
from pitboard.backends.model.problem import Problem


def _objection(job: Job) -> Problem | None:
    if job.state == "unknown":
        return Problem(f"it is not known whether {job.name} has ended", f"try again once {job.host} answers")
    if not job.over or job.alive:
        return Problem(f"{job.name} has not ended, so nothing was removed", "kill it first")
    if job.found:
        return Problem(f"{job.name} was not started by pitboard, and has no record to remove")
    return None


def _by_host(jobs: Sequence[Job]) -> dict[str, Removal]:
    requests: dict[str, Removal] = {}
    for part in (part for job in jobs for part in job.parts):
        requests.setdefault(part.host, Removal(jobs=[]))["jobs"].append(part.id)
    return requests


def _placed(remarks: Sequence[str], host: str, hosts: int) -> list[str]:
    return [f"on {host}: " * (hosts > 1) + each for each in remarks]


async def plan_remove(context: ActionContext, values: Values) -> Plan:
    jobs: Sequence[Job] = list({job.id: job for job in values.get("jobs") or [values["job"]]}.values())
    for objection in filter(None, map(_objection, jobs)):
        raise objection
    requests, remarks = _by_host(jobs), []
    for host, request in requests.items():
        reply = await context.fleet.session(host).ask(PLAN_REMOVE, request)
        remarks += _placed(reply["remarks"], host, len(requests))
    names = [job.name for job in jobs]
    starred = [job.name for job in jobs if job.starred]
    return Plan(
        host=jobs[0].host,
        summary=f"Remove {listed(names)} from {', '.join(requests)}",
        steps=(
            *(f"forget {job.name} on {job.host}" for job in jobs if jobs[1:]),
            "delete the record, the log and the recorded source",
            "leave every file that was written",
            *remarks,
        ),
        warnings=(f"Starred: {listed(starred)}.",) if starred else (),
        details={"names": names, "ids": [job.id for job in jobs]},
        request=requests,
    )


async def run_remove(context: ActionContext, plan: Plan) -> Outcome:
    remarks = []
    for host, request in plan.request.items():
        session = context.fleet.session(host)
        remarks += _placed((await session.ask(REMOVE, request))["remarks"], host, len(plan.request))
        await session.read_jobs()
    names = plan.details["names"]
    said = ("\n" if names[1:] else "; ").join([f"Removed {listed(names)}", *remarks])
    return Outcome(said, document={**plan.details, "remarks": remarks})


REMOVE_JOBS = Action(
    name="remove",
    key="delete",
    title="Remove",
    help="forget ended jobs; what they wrote stays",
    example="pitboard remove seg-1 seg-2",
    risk=Risk.STOPS,
    planner=plan_remove,
    run=run_remove,
    subject="job",
    several=True,
    objection=_objection,
)
