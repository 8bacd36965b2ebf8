"""Moves a job that waits to a host that has become free. The agent's `queue.verbs` says why that is safe."""

import asyncio
import contextlib
import tempfile
import time
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import cast

from pitboard.backends.actions import code
from pitboard.backends.actions.action import Action, ActionContext
from pitboard.backends.agent.protocol import JobRef, jobs
from pitboard.backends.agent.protocol.copying import PushEntry
from pitboard.backends.agent.protocol.queue import (
    ARRIVAL,
    HOLD,
    MODULE,
    READ_ORDER,
    SETTLE,
    Holding,
    Settling,
)
from pitboard.backends.agent.protocol.record import Launch, Marks, Move, Order
from pitboard.backends.agent.protocol.source import KEEP_SOURCE, OFFER_SOURCE, Offered, Sent
from pitboard.backends.hosts.pushing import Push
from pitboard.backends.hosts.session import HostSession
from pitboard.backends.kinds import own_copy
from pitboard.backends.kinds.command import new_job_id
from pitboard.backends.kinds.inputs import JobInputs
from pitboard.backends.kinds.placing import findings_of, free_cards, in_line
from pitboard.backends.model.job import Job
from pitboard.backends.model.plan import Plan
from pitboard.backends.model.problem import Problem, Unreachable

LOOK_EVERY = 1.0
SHORT_REST, REST = 5.0, 60.0  # seconds before a host that did not take a job is tried for it again


async def _relay_source(context: ActionContext, job: Job, target: HostSession, ticket: str) -> None:
    """The source as it was launched, whatever the user's folder holds by now."""
    record = await code.recorded(context, job)
    if not (record["manifest"] and job.code):
        raise Problem(f"its source is no longer on {job.host}")
    names = {file["hash"]: name for name, file in record["manifest"]["files"].items()}
    wanted = await target.ask(OFFER_SOURCE, Offered(hashes=names, near=None))
    if wanted["hashes"]:
        with tempfile.TemporaryDirectory() as scratch:
            await code.fetch(context, job, record, {names[each] for each in wanted["hashes"]}, Path(scratch))
            origins = {each: Path(scratch, names[each]) for each in wanted["hashes"]}
            files = [
                PushEntry(path=each, stamp=[path.stat().st_size, path.stat().st_mtime_ns], mode=0o600)
                for each, path in origins.items()
            ]
            await Push(target, Path(scratch), wanted["folder"], files, context.report, origins).run()
    sent = Sent(ticket=ticket, manifest=record["manifest"], commit=job.code.commit, dirty=job.code.dirty)
    await target.ask(KEEP_SOURCE, sent)


def _sweep_or_own_id(job: Job) -> str:
    return job.sweep.id if job.sweep else job.id


class Mover:
    def __init__(self, context: ActionContext, launch: Action, tell: Callable[[Problem], None]) -> None:
        self._context, self._fleet, self._launch, self._tell = context, context.fleet, launch, tell
        self._moving: str | None = None  # the job that this cockpit is moving now
        self._refused: dict[tuple[str, str], float] = {}  # until when, by job or sweep, and host
        self._told: set[tuple[str, str]] = set()

    async def watch(self) -> None:
        while True:
            if not await self.move_one():
                await asyncio.sleep(LOOK_EVERY)

    def _has_room(self, host: str, job: Job) -> bool:
        rests_until = max(self._refused.get((key, host), 0) for key in (job.id, _sweep_or_own_id(job)))
        if host == job.host or time.monotonic() < rests_until:
            return False
        return free_cards(self._fleet.session(host), job.share) >= (job.gpu_count or 0)

    def _choose(self) -> tuple[Job, str] | None:
        """The one that has waited longest, unless its own host is about to start it."""
        lines = {name: in_line(session) for name, session in self._fleet.sessions.items() if session.host.up}
        for job in self._fleet.jobs():
            if (
                job.state == "waiting"
                and job.may_move_to
                and job.host in lines
                and not (job.move or job.foreign)
            ):
                free = [
                    host for host in job.may_move_to if lines.get(host) == [] and self._has_room(host, job)
                ]
                if free and not self._is_about_to_start(job, lines[job.host]):
                    return job, max(free, key=lambda host: free_cards(self._fleet.session(host), job.share))
        return None

    def _is_about_to_start(self, job: Job, line: list[Job]) -> bool:
        is_next = job.queued == min((each.queued or 0 for each in line), default=None)
        return is_next and free_cards(self._fleet.session(job.host), job.share) >= (job.gpu_count or 0)

    def _note_refusal(self, job: Job, host: str, problem: Problem) -> None:
        """The first is not told: most often the job has just started, or another cockpit is moving it."""
        is_again, about = (job.id, host) in self._refused, (_sweep_or_own_id(job), host)
        self._refused[about] = time.monotonic() + SHORT_REST  # The others of its sweep would fare alike.
        lasts = is_again and not isinstance(problem, Unreachable)
        self._refused[job.id, host] = time.monotonic() + (REST if lasts else SHORT_REST)
        if is_again and about not in self._told:
            self._told.add(about)
            self._tell(Problem(f"{job.name} did not move to {host}: {problem.message}", problem.hint))

    async def move_one(self) -> bool:
        """Whether a job was moved."""
        if not (choice := self._choose()):
            return False
        job, host = choice
        self._moving = job.id
        try:
            await self._move(job, self._fleet.session(host))
            return True
        except Problem as problem:
            self._note_refusal(job, host, problem)
            return False
        finally:
            self._moving = None

    async def _plan(self, job: Job, order: Order, target: HostSession) -> Plan:
        values = cast(JobInputs, dict(order["values"]))
        if target.is_local and not job.copy:
            values["cwd"] = str(order["values"].get("local_cwd"))
        values |= {"host": target.name, "no_wait": True, "planned": [], "moved_from": job.id}
        values["marks"] = Marks(starred=job.starred, comment=job.comment)
        if job.copy:
            values = own_copy.for_move(self._context, values, job, target.name)
        return await self._launch.plan(self._context, values)

    async def _move(self, job: Job, target: HostSession) -> None:
        origin = self._fleet.session(job.host)
        order = await origin.ask(READ_ORDER, JobRef(job=job.id))
        plan = await self._plan(job, order, target)
        modules = [need.removeprefix(MODULE) for need in order["needs"] if need.startswith(MODULE)]
        found, meant = await findings_of(target, plan, modules), order["places"].get(target.name)
        if (meant or target.is_local) and {**(meant or {}), "boot": ""} != {**found["place"], "boot": ""}:
            raise Problem("it is not the machine that had this name at the launch")
        if lacking := [need for need in order["needs"] if need not in found["has"]]:
            raise Problem(f"it lacks {lacking[0]}")
        if job.copy:
            await _relay_source(self._context, job, target, plan.request["copy"]["ticket"])
        move = Move(host=target.name, id=new_job_id(), place=found["place"])
        await origin.ask(HOLD, Holding(job=job.id, move=move))
        try:
            await target.ask(jobs.LAUNCH, cast(Launch, {**plan.request, "id": move["id"], "answer": None}))
        finally:
            await self._settle(replace(job, move=move))
        await target.read_all()

    async def _settle(self, job: Job) -> None:
        assert job.move
        origin, target = self._fleet.session(job.host), self._fleet.session(job.move["host"])
        began = (await target.ask(ARRIVAL, job.move))["began"]
        await origin.read_jobs()
        killed = any(each.id == job.id and each.state == "killed" for each in origin.jobs())
        if killed and began is not False:
            await target.ask(jobs.KILL, JobRef(job=job.move["id"]))
        await target.read_jobs()  # First, so that the job is always in the list.
        if began is not None:
            await origin.ask(SETTLE, Settling(job=job.id, move=job.move, began=began, killed=killed))
            await origin.read_jobs()

    async def finish_moves(self) -> None:
        """Those that a lost link or a closed cockpit has cut off."""
        for session in list(self._fleet.sessions.values()):
            for job in session.jobs() if session.reachable else ():
                if job.move and not job.foreign and job.id != self._moving:
                    with contextlib.suppress(Problem):
                        await self._settle(job)
