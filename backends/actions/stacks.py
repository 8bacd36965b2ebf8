"""Asks each of a job's nodes where its ranks are."""

import asyncio

from pitboard.backends.actions.action import ActionContext
from pitboard.backends.agent.protocol import JobRef
from pitboard.backends.agent.protocol.stacks import STACKS, Stacks
from pitboard.backends.agent.shared.stacks import joined
from pitboard.backends.model.group import Node
from pitboard.backends.model.job import Job
from pitboard.backends.model.problem import Problem
from pitboard.backends.model.stacks import JobStacks


async def stacks_of(context: ActionContext, job: Job) -> JobStacks:
    problems: list[Problem] = []

    async def ask(node: Node) -> Stacks | None:
        try:
            return await context.fleet.session(node.host).ask(STACKS, JobRef(job=node.id))
        except Problem as problem:  # The node that is out of reach may be why the others wait.
            problems.append(problem)
            return None

    is_saved = job.over and not job.alive
    nodes = job.parts[:1] if is_saved else job.parts  # The first has saved those of all.
    parts = await asyncio.gather(*map(ask, nodes))
    if not any(parts):
        raise problems[0]
    return JobStacks(joined([(node.host, part) for node, part in zip(nodes, parts, strict=True)]), is_saved)
