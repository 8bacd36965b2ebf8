"""One host as the cockpit knows it: its link, its latest figures and its jobs."""

import asyncio
import contextlib
import random
import time
from collections.abc import Callable, Iterable
from dataclasses import replace

from pitboard.backends.agent.protocol import Empty, Reply, Request, Verb
from pitboard.backends.agent.protocol.host import JOBS, SAMPLE, WATCH, HostReport, Looking
from pitboard.backends.agent.protocol.jobs import CATCH_UP
from pitboard.backends.agent.protocol.processes import LIST_PROCESSES
from pitboard.backends.agent.protocol.record import JobView
from pitboard.backends.fault_guard import as_problem
from pitboard.backends.hosts import last_known
from pitboard.backends.hosts.connect import Connector
from pitboard.backends.hosts.link import Link
from pitboard.backends.hosts.prompter import NeedsUser
from pitboard.backends.hosts.readings import Readings, from_reply
from pitboard.backends.model.alert_settings import AlertSettings
from pitboard.backends.model.fields import build
from pitboard.backends.model.host import LOCAL, Host, HostAddress
from pitboard.backends.model.instance import Instance
from pitboard.backends.model.job import Job
from pitboard.backends.model.problem import Problem, Unreachable
from pitboard.backends.model.process import ProcessList

LONGEST_PAUSE = 15.0  # between attempts to reconnect


class HostSession:
    gone: Problem | None = None  # what to say of a host that is no more, whose jobs are only remembered

    def __init__(self, address: HostAddress, connector: Connector, on_change: Callable[[], None]) -> None:
        self.address = address
        self.name = address.name
        self.alerts = AlertSettings()
        self.is_local = address.destination == LOCAL
        self.host = Host(address.name, hourly_cost=address.hourly_cost)
        self._jobs = {} if self.is_local else last_known.load(self.name)
        self._jobs_current = False
        self._readings = Readings()
        self._looking = Looking(slurm_every=address.slurm_every) if address.slurm_every else Looking()
        self._connector, self._on_change = connector, on_change
        self._link: Link | None = None
        self._connecting = asyncio.Lock()
        self._wake = asyncio.Event()

    @property
    def reachable(self) -> bool:
        return self._link is not None and self._link.problem is None

    def jobs(self) -> list[Job]:
        if self._jobs_current and self.host.problem is None:
            return list(self._jobs.values())
        note = f"{self.name} is unreachable" if self.host.problem else f"connecting to {self.name}"
        return [job if job.over else replace(job, state="unknown", note=note) for job in self._jobs.values()]

    async def link(self) -> Link:
        async with self._connecting:
            if self._link is None or self._link.problem:
                await self.close()
                try:
                    self._link = await self._connector.connect(self.address)
                except Problem as problem:
                    self._fail(problem)
                    raise
                self._wake.set()
            return self._link

    async def ask(self, verb: Verb[Request, Reply], request: Request) -> Reply:
        # Added only now, so that no plan holds the webhook.
        name = None if self.is_local else self.name
        alerts = self.alerts.for_host(name, self.host.hourly_cost) if verb.starts_job else None
        try:
            return await (await self.link()).ask(verb, request, alerts)
        except Problem as problem:
            if isinstance(problem, Unreachable):
                self._fail(problem)
            raise problem.at(self.name) from None

    async def change(self, verb: Verb[Request, JobView], request: Request) -> Job:
        """Launch, increment or kill. Each names its job by id, so repeating one cannot do it twice."""
        await self.ask(JOBS, self._looking)  # A host that was never reached has certainly done nothing.
        for pause in (1, 2, 4, None):
            try:
                view = await self.ask(verb, request)
                await self.read_jobs()
                return self._job(view)
            except Unreachable as problem:
                if pause is None or isinstance(problem, NeedsUser):
                    hint = "it may have gone through: look at the jobs once the host is back"
                    raise Unreachable(problem.message, hint) from None
                await asyncio.sleep(pause)
        raise AssertionError("the last attempt returns or raises")

    async def read_jobs(self) -> None:
        await self._read(JOBS)

    async def read_newest_jobs(self) -> None:
        """Without waiting for the next reading of a scheduler's queue."""
        await self._read(JOBS, Looking(slurm_every=1))

    async def _read(self, verb: Verb[Looking, HostReport], request: Looking | None = None) -> None:
        try:
            report = await self.ask(verb, request or self._looking)
        except Problem as problem:
            if not isinstance(problem, Unreachable):  # Or the host would seem to have no jobs.
                self._fail(Problem(problem.message.removeprefix(f"{self.name}: "), problem.hint))
            raise
        self._take(report, complete=True)

    async def catch_up(self) -> None:
        """Has the host finish a cut-off increment, and see to jobs that have lost their supervisor."""
        if self.reachable and any(job.unattended for job in self.jobs()):
            await self.ask(CATCH_UP, Empty())
            await self.read_jobs()

    async def read_all(self) -> None:
        await self._read(SAMPLE)

    async def processes(self) -> ProcessList:
        return from_reply(ProcessList, await self.ask(LIST_PROCESSES, Empty()), self.name)

    async def watch(self) -> None:
        """Keep the figures and jobs current for ever, through any loss of the link."""
        pause = 1.0
        while True:
            began = time.monotonic()
            try:
                link = await self.link()
                self._jobs_current = False
                link.on_event = self._on_event
                await link.ask(WATCH, self._looking)
                problem: Problem = await link.ended()
            except Exception as error:
                problem = as_problem(error, "watching it")
            self._fail(problem)
            pause = 1.0 if time.monotonic() - began > 30 else min(LONGEST_PAUSE, pause * 1.5)
            self._wake.clear()
            with contextlib.suppress(TimeoutError):
                wait = None if isinstance(problem, NeedsUser) else pause * random.uniform(0.7, 1.0)
                await asyncio.wait_for(self._wake.wait(), wait)

    def recognise(self, instances: Iterable[Instance]) -> None:
        """Take the price of the instance that this host is, whether it was named by id or by address."""
        place = self._connector.places.get(self.name)
        for instance in instances:
            named = self.address.destination.rpartition("@")[2] == instance.id
            if named or (place and instance.running and place == instance.address):
                rate = self.address.hourly_cost or instance.hourly_cost or self.host.hourly_cost
                self.host = replace(self.host, instance=instance.id, hourly_cost=rate)
                for job in list(self._jobs.values()):
                    if not job.over or job.hourly_cost is None:
                        self._jobs[job.id] = replace(job, hourly_cost=rate)

    def retry(self) -> None:
        self._wake.set()

    async def close(self) -> None:
        link, self._link = self._link, None
        if link:
            await link.close()

    def _fail(self, problem: Problem) -> None:
        self.host = replace(self.host, problem=problem)
        self._on_change()

    def _on_event(self, event: HostReport) -> None:
        if event["event"] == "sample":
            with contextlib.suppress(Problem):  # It shows in the host's row.
                self._take(event, complete=not self._jobs_current)
        else:
            self._fail(Problem(f"the agent cannot read the host: {event['message']}"))

    def _job(self, view: JobView) -> Job:
        known = self._jobs.get(view["id"])
        rate = known.hourly_cost if known and known.over and known.hourly_cost else self.host.hourly_cost
        try:
            job = build(Job, {**view, "host": self.name, "hourly_cost": rate, "failure": None})
        except TypeError as error:  # One odd record must not hide the host's other jobs.
            least = {key: view.get(key) for key in ("id", "name", "state", "alive", "log_size")}
            job = build(Job, least | {"host": self.name, "note": f"its record is not understood: {error}"})
        if self._link and (skew := self._link.skew):
            times = {key: at + skew for key in ("started", "ended", "queued") if (at := getattr(job, key))}
            return replace(job, skew=skew, **times)
        return job

    def _take(self, answer: HostReport, complete: bool) -> None:
        try:
            figures = None
            if "host" in answer:
                figures = self._readings.figures(answer["host"], self.host, streamed="event" in answer)
            changed = [self._job(view) for view in answer["jobs"]]
            self._take_jobs(changed, set(self._jobs) if complete else answer["gone"])
        except (TypeError, KeyError, AttributeError) as error:
            problem = Unreachable(f"the agent's reply was refused: {error}")
            self._fail(problem)
            raise problem.at(self.name) from None
        at = time.time() if figures else self.host.at
        self.host = replace(self.host, problem=None, figures=figures or self.host.figures, at=at)
        self._on_change()

    def _take_jobs(self, changed: list[Job], gone: Iterable[str]) -> None:
        def lasting() -> dict[str, object]:
            return {job.id: (job.state, job.starred, job.comment) for job in self._jobs.values()}

        before = lasting()
        for job_id in gone:
            self._jobs.pop(job_id, None)
        self._jobs.update((job.id, job) for job in changed)
        self._jobs_current = True
        if not self.is_local and before != lasting():
            last_known.save(self.name, self._jobs)
