"""All the hosts that a cockpit knows, and the jobs on them."""

import asyncio
import contextlib
import re
import time
from collections.abc import Awaitable, Callable, Iterable, Sequence

from pitboard.backends.agent.shared.refusal import Code
from pitboard.backends.hosts.connect import Connector
from pitboard.backends.hosts.session import HostSession
from pitboard.backends.model.alert_settings import AlertSettings
from pitboard.backends.model.chain_waste import with_waste
from pitboard.backends.model.host import HostAddress
from pitboard.backends.model.job import Job
from pitboard.backends.model.merge_nodes import merge_nodes
from pitboard.backends.model.problem import Problem, UsageProblem

SHORTEST_ID = 4


def _under_slurm(jobs: Sequence[Job], wanted: str) -> list[Job]:
    """The jobs of a chain share an id there, which means the last."""
    found = [job for job in jobs if job.slurm and job.slurm.id == wanted]
    return [job for job in found if not any(each.parent_id == job.id for each in found)]


class Fleet:
    def __init__(
        self, connector: Connector, configured: Iterable[HostAddress], on_change: Callable[[], None]
    ) -> None:
        self.connector = connector
        self.alerts = AlertSettings()
        self.configured = {address.name: address for address in configured}
        self.sessions: dict[str, HostSession] = {}
        self._on_change = on_change
        self._watchers: dict[str, asyncio.Task[None]] | None = None

    def address(self, name: str) -> HostAddress:
        if not re.fullmatch(r"[^\s\0-\x1f-][^\s\0-\x1f]*", name):
            raise UsageProblem(
                f"{name!r} is not a host", "give an SSH alias, user@address, an instance id or local"
            )
        if name in self.sessions:
            return self.sessions[name].address
        return self.configured.get(name, HostAddress(name))

    def session(self, name: str, ssh: str | None = None) -> HostSession:
        """A host need not be configured: naming it is enough."""
        if name not in self.sessions:
            address = HostAddress(name, ssh) if ssh else self.address(name)
            self.sessions[name] = HostSession(address, self.connector, self._on_change)
            self.sessions[name].alerts = self.alerts
            if self._watchers is not None:
                self.watch()
        return self.sessions[name]

    async def drop(self, name: str) -> None:
        if self._watchers and (watcher := self._watchers.pop(name, None)):
            watcher.cancel()
        if session := self.sessions.pop(name, None):
            await session.close()

    def watch(self) -> None:
        self._watchers = self._watchers or {}
        for name, session in self.sessions.items():
            if name not in self._watchers:
                self._watchers[name] = asyncio.create_task(session.watch())

    async def read(
        self, reading: Callable[[HostSession], Awaitable[None]], only_reached: bool = False
    ) -> None:
        """Ask every host once. One that fails says so in its own row."""

        async def read_one(session: HostSession) -> None:
            with contextlib.suppress(Problem):
                await reading(session)

        await asyncio.gather(
            *(read_one(each) for each in self.sessions.values() if each.reachable or not only_reached)
        )

    async def close(self) -> None:
        await asyncio.gather(*map(self.drop, list(self.sessions)))

    def jobs(self) -> list[Job]:
        """Each once, even if two names reach its host or two hosts share its folder."""
        best: dict[str, tuple[tuple[bool, ...], Job]] = {}
        for session in self.sessions.values():
            for job in session.jobs():
                rank = job.foreign, session.host.problem is not None, session.is_local
                if job.id not in best or rank < best[job.id][0]:
                    best[job.id] = rank, job
        moved = {job.moved_from for _, job in best.values()}
        return sorted(
            with_waste(merge_nodes(job for _, job in best.values() if job.id not in moved), time.time()),
            # Those that wait come after those that run, in the order of the queue.
            key=lambda job: (
                job.over,
                -(job.started or job.ended or 0) or job.queued or 0,
                job.id,
            ),
        )

    async def follow_move(self, job: Job) -> Job:
        """The job as it was last read, or as another host has it if it has left its own."""
        if job.may_move_to and not any(job.id in (each.id, each.moved_from) for each in self.jobs()):
            for host in job.may_move_to:
                self.session(host)
            await self.read(HostSession.read_jobs)
        return self.find_job(job.id)

    def follow_restarts(self, job: Job) -> Job:
        """The job, or the last that restarts have made of it."""
        jobs = {each.id: each for each in self.jobs()} if job.restarted_as else {}
        while heir := jobs.pop(job.restarted_as or "", None):
            job = heir
        return job

    def find_sweep(self, wanted: str) -> list[Job]:
        """Its jobs, the first launched first. Empty if there is none, or if that names a job."""
        jobs = self.jobs()
        if any(wanted in (job.name, job.id) for job in jobs):
            return []
        found = [(job.sweep.id, job) for job in jobs if job.sweep and job.is_of_sweep(wanted)]
        if len(hosts := {key: job.host for key, job in found}) > 1:
            choices = ", ".join(f"{key} on {host}" for key, host in hosts.items())
            raise Problem(f"{wanted} is ambiguous: it names the sweeps {choices}", "give the id, or --host")
        return sorted((job for _, job in found), key=lambda job: job.queued or job.started or 0)

    def has_job(self, wanted: str) -> bool:
        with contextlib.suppress(Problem):
            return bool(self.find_sweep(wanted) or self.find_job(wanted))
        return False

    def find_job(self, wanted: str) -> Job:
        jobs = self.jobs()
        found = [job for job in jobs if wanted in (job.name, job.id, job.moved_from)]
        found = found or _under_slurm(jobs, wanted)
        is_array = any(job.slurm and job.slurm.array == wanted for job in jobs)
        found = found or [
            job for job in jobs if not is_array and len(wanted) >= SHORTEST_ID and job.id.startswith(wanted)
        ]
        if len(found) == 1:
            return found[0]
        if found:
            choices = ", ".join(f"{job.slurm.id if job.slurm else job.id} on {job.host}" for job in found)
            raise Problem(f"{wanted} is ambiguous: it names {choices}", "give the id, or --host")
        if members := self.find_sweep(wanted):
            raise Problem(f"{wanted} is a sweep", f"name one of its jobs, such as {members[0].name}")
        for session in self.sessions.values():
            if problem := session.host.problem:
                raise Problem(f"no job {wanted} was found, but {session.name} did not answer: {problem}")
        raise Problem(
            f"there is no job {wanted} on {', '.join(self.sessions)}",
            "list them with `pitboard jobs`, or name its host with --host",
            Code.NO_SUCH_JOB,
        )
