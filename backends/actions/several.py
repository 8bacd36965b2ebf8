"""Makes an action on one job act on several, with one plan that lists them."""

import asyncio
from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass, replace

from pitboard.backends.actions.action import ActionContext, Outcome, Values
from pitboard.backends.model.job import Job
from pitboard.backends.model.plan import Plan
from pitboard.backends.model.problem import Problem, Unreachable

MOST_NAMED = 4


def listed(names: Sequence[str]) -> str:
    if len(names) <= MOST_NAMED:
        return ", ".join(names)
    return f"{', '.join(names[: MOST_NAMED - 1])} and {len(names) - MOST_NAMED + 1} more"


def counted(count: int) -> str:
    return f"{count} job{'s' * (count != 1)}"


def last_of_chains(jobs: Sequence[Job]) -> list[Job]:
    """Without those that another of them continues, which covers them."""
    continued = {job.parent_id for job in jobs}
    return [job for job in jobs if job.id not in continued]


@dataclass(frozen=True)
class Several:
    verb: str  # as a summary begins
    plan_one: Callable[[ActionContext, Values], Awaitable[Plan]]
    run_one: Callable[[ActionContext, Plan], Awaitable[Outcome]]
    objection: Callable[[Job], Problem | None] = lambda job: None
    # The jobs in the batches to act on. Those of one batch are acted on at once.
    batches: Callable[[Sequence[Job]], list[list[Job]]] = lambda jobs: [[job] for job in last_of_chains(jobs)]
    # A job's values, where it is one of several
    values_for: Callable[[Values, Job], Values] = lambda values, job: values

    async def plan(self, context: ActionContext, values: Values) -> Plan:
        jobs = list({job.id: job for job in values.get("jobs") or ()}.values())
        if not (jobs[1:] or values.get("as_list")):
            return await self.plan_one(context, values)

        async def plan_of(job: Job) -> Plan | Problem:
            try:
                own = {**self.values_for(values, job), "job": job, "jobs": [job]}
                return self.objection(job) or await self.plan_one(context, own)
            except Problem as problem:
                return problem

        batches = self.batches(jobs)
        order = [job for batch in batches for job in batch]
        answers = dict(
            zip((job.id for job in order), await asyncio.gather(*map(plan_of, order)), strict=True)
        )
        plans = {key: each for key, each in answers.items() if isinstance(each, Plan)}
        problems = [(job, each) for job in order if isinstance(each := answers[job.id], Problem)]
        reasons = [(job.name, problem.message) for job, problem in problems[:MOST_NAMED]]
        left_out = [said if name in said else f"{name}: {said}" for name, said in reasons]
        left_out += [f"{len(problems) - MOST_NAMED} more"] * (len(problems) > MOST_NAMED)
        if not plans:
            said = "; ".join(left_out)
            raise Problem(f"there is nothing to {self.verb.lower()}: {said}", problems[0][1].hint)
        names = [job.name for job in order if job.id in plans]
        # Nothing is known of these, so the run as a whole cannot succeed.
        failed = [f"{job.name}: {each.message}" for job, each in problems if isinstance(each, Unreachable)]
        return Plan(
            host=next(iter(plans.values())).host,
            summary=f"{self.verb} {counted(len(plans))}: {listed(names)}",
            steps=tuple(each.summary for each in plans.values()),
            warnings=(
                *(f"Left out: {each}." for each in left_out),
                *dict.fromkeys(warning for each in plans.values() for warning in each.warnings),
            ),
            details={"names": names, "jobs": [each.to_json() for each in plans.values()]},
            kind="several",
            request=([[plans[job.id] for job in batch if job.id in plans] for batch in batches], failed),
        )

    async def run(self, context: ActionContext, plan: Plan) -> Outcome:
        """One that fails does not hold up the others."""
        if plan.kind != "several":
            return await self.run_one(context, plan)
        batches, failed = plan.request[0], list(plan.request[1])

        async def outcome_of(one: Plan) -> Outcome | None:
            try:
                context.report(one.summary, None)
                return await self.run_one(context, replace(one, action=plan.action))
            except Problem as problem:
                failed.append(f"{one.details['name']}: {problem}")
                return None

        outcomes = [
            each for batch in batches for each in await asyncio.gather(*map(outcome_of, batch)) if each
        ]
        said = "\n".join(each.message for each in outcomes)
        if failed:
            done = f"it was done for {counted(len(outcomes))}, but not for " if outcomes else ""
            raise Problem(done + "; ".join(failed))
        return Outcome(
            said, document=[each.job.to_json() if each.job else each.document for each in outcomes]
        )
