"""Asks a job's hosts for its checkpoints and its use of the disk, and prunes the checkpoints."""

import asyncio
from collections import Counter

from pitboard.backends.actions.action import Action, ActionContext, Outcome, Risk, Values
from pitboard.backends.actions.several import Several
from pitboard.backends.agent.protocol import JobRef
from pitboard.backends.agent.protocol.storage import DISK_USE, PRUNE, SAVES, Pruning
from pitboard.backends.model import option, units
from pitboard.backends.model.job import Job
from pitboard.backends.model.option import Option
from pitboard.backends.model.plan import Plan
from pitboard.backends.model.problem import Problem
from pitboard.backends.model.saves import Checkpoints, DiskUse, judged
from pitboard.backends.model.snapshot import Snapshot

USUAL = ("best", "last")
KEEP = Option(
    "keep", "Keep", "best, last or paths; by default best,last", "WHICH", option.names, repeats=True
)


async def checkpoints_of(context: ActionContext, job: Job) -> Checkpoints:
    def snapshot() -> Snapshot:
        return Snapshot(0, (), tuple(context.fleet.jobs()), context.following.runs(), None, None)

    reply = await context.fleet.session(job.host).ask(SAVES, JobRef(job=job.id))
    if reply["saves"]:
        await asyncio.gather(
            *(context.following.follower(each).catch_up() for each in snapshot().ancestry(job))
        )
    return judged(reply, snapshot().chain(job))


async def disk_use_of(context: ActionContext, job: Job) -> DiskUse:
    total = Counter[str]()
    for part in job.parts:
        total.update(await context.fleet.session(part.host).ask(DISK_USE, JobRef(job=part.id)))
    return DiskUse(**total)


async def plan_prune(context: ActionContext, values: Values) -> Plan:
    job: Job = values["job"]
    found = await checkpoints_of(context, job)
    kept: dict[str, list[str]] = {}
    for word in values.get("keep") or USUAL:
        try:
            kept.setdefault(found.named(word).path, []).append(word if word in USUAL else "it was named")
        except Problem as problem:
            hint = problem.hint and "say which to keep with --keep, such as --keep last"
            raise Problem(f"nothing was deleted, as {problem.message}", hint) from None
    chosen = [each for each in found.each if each.path in kept]
    for each in found.each:
        if each not in chosen and (why := each.save["needed"] or found.why_not_spare(each, chosen)):
            kept[each.path] = [why]
    doomed = [each for each in found.each if each.path not in kept]
    size = sum(each.save["size"] for each in doomed)
    count = f"{len(doomed)} checkpoint{'s' * (len(doomed) != 1)}"
    writers = ", ".join(dict.fromkeys(each.job or job.name for each in reversed(doomed))) or job.name
    return Plan(
        host=job.host,
        summary=f"Delete {count} of {writers} on {job.host}, which frees {units.size(size)}",
        steps=(
            *(f"keep {each.name}: {', '.join(kept[each.path])}" for each in found.each if each.path in kept),
            *(f"delete {each.name} ({units.size(each.save['size'])})" for each in doomed),
        ),
        warnings=found.remarks,
        details={
            "name": job.name,
            "delete": [each.path for each in doomed],
            "keep": list(kept),
            "bytes": size,
        },
        request=Pruning(
            job=job.id,
            stamps={each.path: each.save["stamp"] for each in doomed},
            kept=[each.path for each in chosen if not (each.save["needed"] or each.save["fault"])],
        ),
    )


async def run_prune(context: ActionContext, plan: Plan) -> Outcome:
    done = await context.fleet.session(plan.host).ask(PRUNE, plan.request)
    count = f"{len(done['deleted'])} checkpoint{'s' * (len(done['deleted']) != 1)}"
    said = f"Deleted {count}, which freed {units.size(done['freed'])}"
    return Outcome("; ".join([said, *done["spared"]]), document={"name": plan.details["name"], **done})


EACH = Several("Prune", plan_prune, run_prune)
PRUNE_SAVES = Action(
    name="prune",
    key="%",
    title="Prune",
    help="delete a job's checkpoints, apart from the best and the last",
    example="pitboard prune seg-2 --keep best,last",
    risk=Risk.STOPS,
    planner=EACH.plan,
    run=EACH.run,
    subject="job",
    several=True,
    options=(KEEP,),
)
