"""Continues a job on several hosts, all from one checkpoint."""

import asyncio
import contextlib
import os
from collections.abc import AsyncIterator
from typing import TypedDict

from pitboard.backends.actions.action import ActionContext, Outcome
from pitboard.backends.agent.protocol.jobs import Increment
from pitboard.backends.agent.protocol.kinds import GroupInfo
from pitboard.backends.agent.protocol.multinode import (
    CHECKPOINT,
    CLAIM,
    CONCLUDE,
    HOLD,
    INCREMENT_NODE,
    PLAN_NODE_INCREMENT,
    CheckpointRef,
    Conclusion,
    HaltRequest,
    LockRequest,
)
from pitboard.backends.agent.protocol.record import Launch
from pitboard.backends.agent.shared.endings import Why
from pitboard.backends.agent.shared.nodes import following
from pitboard.backends.kinds.command import increment_details
from pitboard.backends.kinds.multinode import group_kill, preflight
from pitboard.backends.kinds.multinode.checkpoint_copy import CheckpointCopy
from pitboard.backends.kinds.multinode.group_kill import tell
from pitboard.backends.kinds.multinode.group_launch import details_of, start, steps_of
from pitboard.backends.kinds.multinode.layout import everywhere, for_nodes, lay_out, sessions_of
from pitboard.backends.kinds.steps import CHOOSE_AGAIN, inferred_steps, keeping_step
from pitboard.backends.model.job import Job
from pitboard.backends.model.plan import Plan
from pitboard.backends.model.problem import Problem


class Contested(Problem):
    """Another cockpit is continuing the job."""


class GroupIncrement(TypedDict):
    """The request of an increment's plan."""

    job: Job
    group: GroupInfo  # of its successor
    asked: Increment
    planned: list[Launch]


async def _plan_successors(
    context: ActionContext, job: Job, group: GroupInfo, request: Increment, taken: list[str]
) -> tuple[list[Increment], list[Launch], CheckpointCopy | None]:
    """The first node chooses the checkpoint and the name, and the others follow."""
    head, *others = sessions_of(context, group)
    requests: list[Increment] = [{**request, "job": node.id} for node in job.nodes]
    requests, copy = for_nodes(group, requests), None
    first = await head.ask(PLAN_NODE_INCREMENT, requests[0] | {"for_node": {"taken": taken}})
    requests = [requests[0] | {"name": first["name"]}, *(following(first, each) for each in requests[1:])]
    if path := first.get("checkpoint"):
        checkpoint = await head.ask(CHECKPOINT, CheckpointRef(job=job.id, path=path))
        copy = CheckpointCopy(head, checkpoint, {n.id: s for n, s in zip(job.nodes[1:], others, strict=True)})
        requests[0]["checkpoint"] = path
        for each in requests[1:]:
            each["for_node"] = {"origin": checkpoint["origin"]}
    planned = await everywhere(
        s.ask(PLAN_NODE_INCREMENT, r) for s, r in zip(others, requests[1:], strict=True)
    )
    return requests, [first, *planned], copy


async def plan_increment(context: ActionContext, job: Job, request: Increment) -> Plan:
    try:
        group, taken = await lay_out(context, job.hosts, [job.cwd] * len(job.hosts))
    except Problem as problem:
        raise type(problem)(
            f"{job.name} needs all of its nodes, but {problem.message}", problem.hint
        ) from None
    _, planned, copy = await _plan_successors(context, job, group, request, taken)
    first, stops, steps = planned[0], any(plan["stops"] for plan in planned), []
    if stops:
        steps = group_kill.steps(job, [plan["stops"] or None for plan in planned])
        if copy and not request.get("checkpoint"):
            steps.append(CHOOSE_AGAIN)
    if copy and (lacking := await copy.lacking()):
        steps.append(f"copy the checkpoint from {job.host} to {', '.join(lacking)}")
    origin = f", from {os.path.basename(first['checkpoint'] or '')}" if copy else ""
    return Plan(
        host=job.host,
        summary=f"{'Stop' if stops else 'Continue'} {job.name} on {', '.join(job.hosts)}"
        f"{' and continue it' if stops else ''} as {first['name']}{origin}",
        steps=(
            *inferred_steps(first),
            *steps,
            *steps_of(group, planned),
            *[keeping_step(first)] * bool(copy),
        ),
        warnings=(*first.get("warnings", ()), *await preflight.check(context, group, planned)),
        details=increment_details(first) | details_of(group, planned),
        kind="multinode",
        request=GroupIncrement(
            job=job, group=group, asked={**request, "name": first["name"]}, planned=planned
        ),
    )


@contextlib.asynccontextmanager
async def _claimed(context: ActionContext, job: Job) -> AsyncIterator[None]:
    """Keeps the job from other cockpits, and its GPUs from the jobs that wait for them."""

    async def hold(release: bool) -> None:
        told = (
            tell(context, node.host, HOLD, LockRequest(job=node.id, release=release)) for node in job.nodes
        )
        await asyncio.gather(*told)

    head = context.fleet.session(job.host)
    if not (await head.ask(CLAIM, LockRequest(job=job.id, release=False)))["held"]:
        raise Contested(f"{job.name} is being continued by another cockpit")
    try:
        await hold(release=False)
        yield
    finally:
        await hold(release=True)
        with contextlib.suppress(Problem):
            await head.ask(CLAIM, LockRequest(job=job.id, release=True))


async def conclude(context: ActionContext, job: Job, outcome: Conclusion) -> None:
    """Leaves on each node what came of the job."""
    await asyncio.gather(*(tell(context, n.host, CONCLUDE, outcome | {"job": n.id}) for n in job.nodes))


async def run_increment(context: ActionContext, plan: Plan) -> Outcome:
    request: GroupIncrement = plan.request
    job, group, asked, planned = request["job"], request["group"], request["asked"], request["planned"]
    head, continued = context.fleet.session(job.host), f"continued as {asked['name']}"
    stops = any(each["stops"] for each in planned)
    async with _claimed(context, job):
        try:
            if stops:
                context.report(f"Stopping {job.name} on every node", None)
                halt: HaltRequest = {
                    "reason": "stopped for an increment that has not started",
                    "why": Why.INCREMENT_PENDING,
                    "checkpoints": planned[0].get("checkpoints"),
                    "intent": asked,
                }
                await group_kill.halt(context, job, halt)
            # The stop may have saved a newer checkpoint, and another cockpit may have gone first.
            requests, _, copy = await _plan_successors(context, job, group, asked, [])
            remarks = await copy.run(context.report) if copy else []
            successor = await start(context, group, INCREMENT_NODE, requests)
        except Problem as problem:
            continued_by_another = any(each.parent_id == job.id for each in head.jobs())
            if continued_by_another or not (stops and context.fleet.find_job(job.id).over):
                raise
            failed = "stopped for an increment that did not start"
            await conclude(context, job, {"reason": failed, "why": Why.INCREMENT_FAILED})
            raise Problem(f"{job.name} was stopped, but {problem.message}", problem.hint) from None
        await conclude(context, job, {"note": continued, "reason": continued, "why": Why.CONTINUED})
    origin = f", from {successor.checkpoint}" if successor.checkpoint else ""
    message = f"{job.name} continues as {successor.name} on {', '.join(successor.hosts)}{origin}"
    return Outcome("; ".join([message, *remarks[:5]]), successor)
