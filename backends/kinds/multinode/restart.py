"""Restarts an interrupted job on several hosts, which none of its nodes can do alone."""

import asyncio
import contextlib
from collections.abc import AsyncIterator, Iterable, Sequence

from pitboard.backends.actions.action import ActionContext
from pitboard.backends.actions.increment import INCREMENT
from pitboard.backends.agent.protocol import Empty, JobRef
from pitboard.backends.agent.protocol.ec2 import LIMIT_STATUS, STAY_ON
from pitboard.backends.agent.protocol.multinode import ABANDON, DUE, Abandonment
from pitboard.backends.hosts.session import HostSession
from pitboard.backends.kinds.multinode.group_increment import conclude, plan_increment, run_increment
from pitboard.backends.kinds.multinode.group_kill import tell
from pitboard.backends.model.job import Job
from pitboard.backends.model.plan import Plan
from pitboard.backends.model.problem import Problem

REMINDER = 2.0  # seconds between two requests that a node stay on


async def read_jobs(sessions: Iterable[HostSession]) -> None:
    """Of those that answer."""

    async def read_one(session: HostSession) -> None:
        with contextlib.suppress(Problem):
            await session.read_jobs()

    await asyncio.gather(*map(read_one, sessions))


@contextlib.asynccontextmanager
async def kept_on(context: ActionContext, hosts: Sequence[str]) -> AsyncIterator[None]:
    """A node that is up before the others would take itself for stranded, and power off."""

    async def remind(host: str) -> None:
        while True:
            session = context.fleet.sessions.get(host)
            if session and session.reachable:
                with contextlib.suppress(Problem):
                    await session.ask(STAY_ON, Empty())
            await asyncio.sleep(REMINDER)

    reminders = [asyncio.create_task(remind(host)) for host in hosts if hosts[1:]]
    try:
        yield
    finally:
        for each in reminders:
            each.cancel()


def can_restart(context: ActionContext, job: Job) -> bool:
    """Whether it is due a restart, and every node is there for it."""
    sessions = [context.fleet.sessions.get(host) for host in job.hosts]
    there = all(each and each.reachable and not each.host.problem for each in sessions)
    ended = job.group and not job.group.leaving and all(n.resumes and not n.alive for n in job.nodes)
    return there and bool(
        (job.resumes and ended and not job.awaits_restart)
        or (job.nodes and job.pending and job.over and not job.alive)
    )


async def _discard_failed_starts(context: ActionContext, job: Job) -> None:
    """A node that was lost in the middle of a restart still has its part, which the others have dropped."""
    await asyncio.gather(*(context.fleet.session(host).read_jobs() for host in job.hosts))
    parts = {node.id for node in job.nodes}
    for heir in context.fleet.jobs():
        left = [node for node in heir.nodes if node.seen]
        if heir.parent_id in parts and heir.over and not heir.alive and len(left) < len(heir.nodes):
            for node in left:
                await tell(context, node.host, ABANDON, Abandonment(job=node.id, discard=True))


async def plan_restart(context: ActionContext, job: Job) -> Plan | None:
    """None if the job turns out to have been continued, or cannot be. Its note then says why."""
    for host in job.hosts:
        if (await context.fleet.session(host).ask(LIMIT_STATUS, Empty())).get("over_limit"):
            note = f"it waits, as {host} is past its limit: raise that to restart it"
            await conclude(context, job, {"note": note, "final": False})
            return None
    await _discard_failed_starts(context, job)
    due = await context.fleet.session(job.host).ask(DUE, JobRef(job=job.id))
    if "note" in due:
        await conclude(context, job, {"note": due["note"]})
    if "request" not in due:
        return None
    return INCREMENT.labelled(await plan_increment(context, job, due["request"]), {"job": job})


async def restart_on(context: ActionContext, hosts: Sequence[str]) -> list[str]:
    """For hosts that have just been started. Returns what came of each job."""
    notes = []
    await read_jobs(map(context.fleet.session, hosts if hosts[1:] else ()))
    for job in context.fleet.jobs():
        if job.host in hosts and can_restart(context, job):
            try:
                if plan := await plan_restart(context, job):
                    notes.append((await run_increment(context, plan)).message)
            except Problem as problem:
                notes.append(f"{job.name} was not restarted: {problem}")
    return notes
