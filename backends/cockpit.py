"""The one door for both front ends: snapshots, logs, plans and running them."""

import asyncio
import contextlib
import functools
import json
import os
import re
import time
from collections import deque
from collections.abc import AsyncIterator, Callable, Collection, Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, cast

from pitboard.backends import paths, recent_launches
from pitboard.backends.actions import diff, saves, stacks
from pitboard.backends.actions.action import Action, ActionContext, Outcome, Values
from pitboard.backends.actions.launch import LAUNCH
from pitboard.backends.actions.several import last_of_chains
from pitboard.backends.alerts.alerter import Alerter, history
from pitboard.backends.background import Background
from pitboard.backends.config import Config, load
from pitboard.backends.doctor import examining
from pitboard.backends.doctor.report import Checkup
from pitboard.backends.ec2.api import rentals
from pitboard.backends.ec2.groups import hosts_of, rented_groups
from pitboard.backends.ec2.poller import Poller, Query
from pitboard.backends.ec2.rented_hosts import RentedHosts
from pitboard.backends.fault_guard import guarded
from pitboard.backends.hosts import last_known, ssh_config
from pitboard.backends.hosts.connect import Connector
from pitboard.backends.hosts.fleet import Fleet
from pitboard.backends.hosts.prompter import NeedsUser, Prompter
from pitboard.backends.hosts.session import HostSession
from pitboard.backends.kinds import own_copy, registry, variants
from pitboard.backends.kinds.drfc.host_files import custom_file
from pitboard.backends.kinds.inputs import JobInputs
from pitboard.backends.kinds.moving import Mover
from pitboard.backends.kinds.multinode.recovery import Recovery
from pitboard.backends.kinds.rllib.export import subject_values
from pitboard.backends.logs.export import check_destination, export_in_full
from pitboard.backends.logs.follow import Following
from pitboard.backends.logs.prune import prune
from pitboard.backends.logs.stream import stream_log, stream_part
from pitboard.backends.metrics.opening import OpenPath, read_path, read_runs
from pitboard.backends.model.alert import Alert, AlertEvent
from pitboard.backends.model.chain import Chain, Leg
from pitboard.backends.model.curves import Digest
from pitboard.backends.model.difference import Difference
from pitboard.backends.model.host import LOCAL, HostAddress
from pitboard.backends.model.instance import Instance
from pitboard.backends.model.job import Job
from pitboard.backends.model.leftover import Leftover
from pitboard.backends.model.offer import Offer
from pitboard.backends.model.plan import Done, Plan, Report
from pitboard.backends.model.price import PriceHistory
from pitboard.backends.model.problem import Problem, Unreachable
from pitboard.backends.model.process import ProcessList
from pitboard.backends.model.reading import Reading
from pitboard.backends.model.saves import Checkpoints, DiskUse
from pitboard.backends.model.snapshot import Snapshot
from pitboard.backends.model.stacks import JobStacks
from pitboard.backends.recent_launches import Recent
from pitboard.backends.worker import Worker

__all__ = ["READ_ONLY", "Cockpit", "OpenPath"]

POLL = 0.25
CATCH_UP_EVERY = 3
LAST_LOOK = 5.0  # seconds for a supervisor to judge the last lines of a job that has ended
FIRST_PRUNE, PRUNE_EVERY = 30, 600  # seconds; the hosts must first have said what they hold
FOLLOW_PAUSE = 0.4  # seconds between two rounds of the logs, however many hosts have news
LOOK_EVERY = 1.5
JUST_ENDED = 60  # seconds
READ_ONLY = Problem("pitboard is read-only", "start it without --read-only")


class Cockpit:
    def __init__(self, config: Config, ssh_config: Path | None = None, read_only: bool = False) -> None:
        self.config = config
        self.read_only = read_only
        self.on_change: Callable[[], None] = lambda: None
        self.poller = Poller(config, self._poller_changed)
        self.fleet = Fleet(Connector(ssh_config, None, self.poller.locate), config.hosts, self._host_changed)
        self.fleet.alerts = config.alerts
        self.alerts: Sequence[Alert] = ()  # with their history, while watching
        self.on_alerts: Callable[[Sequence[AlertEvent]], None] = lambda news: None
        self.on_notice: Callable[[Problem], None] = lambda notice: None
        self.history: deque[Done] = deque(maxlen=config.keep_commands)
        self._following = Following(self.fleet, config.patterns, self._changed)
        self._rented_hosts = RentedHosts(self.fleet, self.poller, self._following)
        self._context = ActionContext(self.fleet, config, self.poller, self._following)
        self._recovery = Recovery(self._context, self._rented_hosts, self.run)
        self._mover = Mover(self._context, LAUNCH, lambda problem: self.on_notice(problem))
        self._open_paths: list[OpenPath] = []
        self._paths_followed = 0
        self._shown: Collection[str] | None = None  # the ids of the jobs on the screen, if there is one
        self._looked_at: Job | None = None
        self._is_looking = False
        self._host_news = asyncio.Event()
        self.background = Background(lambda problem: self.on_notice(problem))

    def _changed(self) -> None:
        self.on_change()

    def _host_changed(self) -> None:
        self._host_news.set()
        self.on_change()

    def _poller_changed(self) -> None:
        self._rented_hosts.price_hosts()
        self.on_change()

    def ask_with(self, prompter: Prompter) -> None:
        self.fleet.connector.prompter = prompter

    def include(self, names: Sequence[str], usual: bool = True) -> None:
        """Take in the named hosts, after this machine, the configured and the rented ones if `usual`."""
        for name in [LOCAL, *self.fleet.configured] if usual else []:
            self.fleet.session(name)
        for name in self._rented_hosts.include(names, usual):
            self.fleet.session(name)

    async def close(self) -> None:
        self.background.cancel()
        await asyncio.gather(self._following.close(), self.fleet.close(), self.poller.account.close())
        for path in self._open_paths:
            path.close()

    # Hosts

    def host_names(self) -> list[str]:
        """Of all that have been taken in, including instances that have gone."""
        return list(self.fleet.sessions)

    def rented_groups(self) -> dict[str, tuple[str, ...]]:
        return rented_groups()

    def hosts_of(self, text: str | None) -> list[str]:
        """The hosts in a list with commas, with each rented group spelt out."""
        return hosts_of(text)

    def _address_of(self, instance: Instance) -> HostAddress:
        """The host that an instance already is, or a free name for it."""
        if not instance.running:
            raise Problem(
                f"{instance.name or instance.id} is {instance.state}", "only a running one can be a host"
            )
        for session in self.fleet.sessions.values():
            if session.host.instance == instance.id:
                return session.address
        name = re.sub(r"[^\w.]+", "-", instance.name or "").strip("-")
        return HostAddress(name if name and name not in self.fleet.sessions else instance.id, instance.id)

    def include_instance(self, instance: Instance) -> str:
        """Take it in as a host, and return its name as one."""
        address = self._address_of(instance)
        return self.fleet.session(address.name, address.ssh).name

    def hosts_to_add(self, instance: Instance | None) -> list[HostAddress]:
        """Those not yet in the config: this instance, then the ones being watched, then SSH aliases."""
        seen = [self._address_of(instance)] if instance else []
        seen += [session.address for session in self.fleet.sessions.values() if not session.is_local]
        found = {address.name: address for address in seen}
        found |= {name: HostAddress(name) for name in self._ssh_aliases() if name not in found}
        return [address for name, address in found.items() if name not in self.fleet.configured]

    async def drop_unanswered(self, names: Collection[str]) -> None:
        """Stop watching those of these hosts that are neither up nor in the config."""
        for name in set(names) - set(self.fleet.configured):
            if (session := self.fleet.sessions.get(name)) and not session.host.up:
                await self.fleet.drop(name)

    def _ssh_aliases(self) -> list[str]:
        return ssh_config.aliases(self.fleet.connector.ssh_config)

    # Names known on this machine, for which no host is asked

    def known_hosts(self) -> list[str]:
        rented = [member.host for rental in rentals.live() for member in rental.members]
        return [LOCAL, *self.fleet.configured, *rented, *self._ssh_aliases()]

    def known_rentals(self) -> list[str]:
        return [rental.name for rental in rentals.live()]

    def known_jobs(self, hosts: Sequence[str]) -> Iterator[str]:
        """On these hosts, or with none named, on any."""
        for host in hosts or last_known.hosts():
            yield from (job.name for job in last_known.load(host).values())
        if LOCAL in hosts or not hosts:
            for record in (paths.state_dir() / "jobs").glob("*/record.json"):
                with contextlib.suppress(OSError, ValueError, KeyError, TypeError):
                    yield str(json.loads(record.read_bytes())["name"])

    # AWS

    @property
    def price_query(self) -> Query:
        """Which Spot prices the snapshots hold."""
        return self.poller.query

    def watch_prices(self, types: Sequence[str], regions: Sequence[str], days: int) -> None:
        self.poller.ask_for(Query(tuple(types), tuple(regions), days))

    async def read_prices(
        self, types: Sequence[str], regions: Sequence[str], days: int
    ) -> Reading[tuple[PriceHistory, ...]]:
        return await self.poller.account.prices(types, regions, days)

    async def read_offers(self, types: Sequence[str], regions: Sequence[str]) -> list[Offer]:
        found = await self.poller.account.offers(types, regions)
        return [offer for reading in found.values() for offer in reading.value]

    async def read_instances(self, regions: Sequence[str]) -> Reading[tuple[Instance, ...]]:
        return await self.poller.account.instances(regions or await self.poller.regions())

    async def read_leftovers(self, regions: Sequence[str]) -> Reading[tuple[Leftover, ...]]:
        return await self.poller.read_leftovers(regions)

    # Looking

    def watch(self) -> None:
        self.fleet.watch()
        start = self.background.start
        start("reading AWS", self.poller.watch)
        start("alerting", functools.partial(self._watch_alerts, time.time()))
        start("watching rentals", lambda: self._rented_hosts.watch(self.read_only, self._changed))
        start("watching nodes", lambda: self._recovery.watch(self.read_only))
        if not self.read_only:
            start("moving waiting jobs", self._mover.watch)
        start("trimming mirrors", self._prune_mirrors)
        start("catching up", self._keep_catching_up)

    async def catch_up(self) -> None:
        """Has each host finish increments and moves that were cut off, and see to jobs with no supervisor."""
        if not self.read_only:
            await self.fleet.read(HostSession.catch_up)
            await self._mover.finish_moves()

    async def _keep_catching_up(self) -> None:
        while True:
            await asyncio.sleep(CATCH_UP_EVERY)
            await self.catch_up()

    async def _watch_alerts(self, began: float) -> None:
        await asyncio.sleep(0.3)  # The first figures come first.

        def tell(news: Sequence[AlertEvent]) -> None:
            self.alerts = alerter.alerts
            self.on_alerts(news)

        alerter = Alerter(self.config.alerts, began)
        await alerter.watch(self.snapshot, self._following.follow, tell)

    async def _prune_mirrors(self) -> None:
        await asyncio.sleep(FIRST_PRUNE)
        said = False
        while not self.read_only:
            snapshot = self.snapshot()
            notice = await asyncio.to_thread(prune, self.config.keep_mirrors, snapshot, snapshot.runs.keys())
            if notice and not said:
                self.on_notice(notice)
            said = notice is not None
            await asyncio.sleep(PRUNE_EVERY)

    def refresh(self) -> None:
        """Try now whatever is waiting to be tried again."""
        self.poller.refresh()
        for session in self.fleet.sessions.values():
            session.retry()

    def snapshot(self) -> Snapshot:
        poller = self.poller
        return Snapshot(
            now=time.time(),
            hosts=tuple(session.host for session in self.fleet.sessions.values() if not session.gone),
            jobs=tuple(map(self._following.with_findings, self.fleet.jobs())),
            runs=self._following.runs(),
            prices=poller.prices if poller.is_set_up else None,
            instances=poller.instances if poller.is_set_up else None,
            offers=poller.offers,
            leftovers=poller.leftovers if poller.is_set_up else None,
        )

    @property
    def stopped_work(self) -> list[str]:
        """The background work that has failed, and has not yet held since its restart."""
        return sorted(self.background.stopped)

    def alert_history(self) -> list[Alert]:
        return history(self.snapshot())

    async def read_hosts(self) -> Snapshot:
        await self.fleet.read(HostSession.read_all)
        await self.catch_up()
        await self._rented_hosts.sync(self.read_only)
        return self.snapshot()

    async def read_jobs(self) -> Snapshot:
        await self.fleet.read(HostSession.read_jobs)
        await self.catch_up()
        await self._rented_hosts.sync(self.read_only)
        await self._recovery.tend_once(self.read_only)
        await asyncio.gather(*map(self._following.explain, self.fleet.jobs()))
        return self.snapshot()

    async def find_jobs(
        self, wanted: Sequence[str], catch_up: bool = False, sweeps: bool = False
    ) -> list[Job]:
        """An action must not `catch_up` first: it may be the kill that calls off a pending increment."""
        await self.fleet.read(HostSession.read_jobs)
        if catch_up:
            await self.catch_up()
        if not all(map(self.fleet.has_job, wanted)):  # It may have been submitted a moment ago.
            await self.fleet.read(HostSession.read_newest_jobs, only_reached=True)
        await self._rented_hosts.retire_ended()
        await self._recovery.find_nodes(wanted)
        return [
            job
            for each in wanted
            for job in (sweeps and self.fleet.find_sweep(each)) or [self.fleet.find_job(each)]
        ]

    async def _latest(self, job: Job) -> Job:
        """Reads the job again, and retries after a lost link unless only the user can mend it."""
        while True:
            try:
                if job.group:
                    return await self._recovery.latest(job)
                await self.fleet.session(job.host).read_jobs()
                await self.catch_up()
                return await self.fleet.follow_move(job)
            except NeedsUser:
                raise
            except Unreachable:
                await self._rented_hosts.retire_ended()
                await asyncio.sleep(2)

    async def wait(self, job: Job) -> Job:
        """Through any restarts and requeues."""
        while not (job := self.fleet.follow_restarts(job)).over or job.awaits_restart or job.is_queued_again:
            await asyncio.sleep(POLL)
            job = await self._latest(job)
        deadline = time.monotonic() + LAST_LOOK
        while job.alerts and job.alerts.watching and time.monotonic() < deadline:
            await asyncio.sleep(POLL / 5)
            await self.fleet.read(HostSession.read_jobs)
            job = self.fleet.find_job(job.id)
        return await self._following.explain(job)

    async def warnings_of(self, job: Job) -> tuple[str, ...]:
        with contextlib.suppress(Problem):
            return (*job.warnings, *(await self._following.digest_of(job)).warnings)
        return job.warnings

    def examine(self, host: str, imports: bool = False) -> AsyncIterator[tuple[Checkup, str | None]]:
        return examining.examine(self.fleet.session(host), imports)

    async def setup_lines(self, hosts: str) -> list[str]:
        return await examining.setup_lines(self.fleet.session([*hosts_of(hosts), LOCAL][0]))

    async def processes(self, host: str) -> ProcessList:
        return await self.fleet.session(host).processes()

    async def checkpoints(self, job: Job) -> Checkpoints:
        return await saves.checkpoints_of(self._context, job)

    async def stacks(self, job: Job) -> JobStacks:
        return await stacks.stacks_of(self._context, job)

    async def disk_use(self, job: Job) -> DiskUse:
        return await saves.disk_use_of(self._context, job)

    async def difference(self, one: Job, other: Job) -> Difference:
        return await diff.difference(self._context, one, other)

    def look_at(self, job: Job | None) -> None:
        """Its details are on the screen. A kind may read more of a job only then."""
        if job and not self._is_looking:
            self._is_looking = True
            self.background.start("looking at a job", self._keep_looking)
        self._looked_at = job

    async def _keep_looking(self) -> None:
        while True:
            before = self._looked_at
            await asyncio.sleep(LOOK_EVERY)
            if before and (job := self._looked_at) and job.id == before.id:  # Not one that is scrolled past.
                with contextlib.suppress(Problem):
                    await registry.kind_of({"job": job}).look_at(self._context, job)

    # Logs

    def show_jobs(self, job_ids: Collection[str]) -> None:
        """From now on, keep current the logs of these jobs, and of all that run or have just ended."""
        if self._shown is None:
            self.background.start("following logs", self._keep_following)
        self._shown = job_ids
        self._follow()

    def _follow(self) -> None:
        snapshot = self.snapshot()
        shown = [job for job in snapshot.jobs if job.id in (self._shown or ())]
        recent = [
            job for job in snapshot.jobs if not job.over or snapshot.now - (job.ended or 0) < JUST_ENDED
        ]
        recent = [job for job in recent if job.started or job.log_size]  # A cluster's queue may be long.
        self._following.follow({job.id: job for job in shown + recent}.values())

    async def _keep_following(self) -> None:
        while True:
            await asyncio.sleep(FOLLOW_PAUSE)
            with contextlib.suppress(TimeoutError):  # A copy that failed is tried again with no news.
                await asyncio.wait_for(self._host_news.wait(), 1)
            self._host_news.clear()
            self._follow()

    async def stream_log(
        self, job: Job, follow: bool, raw: bool = False, node: str | None = None, rank: int | None = None
    ) -> AsyncIterator[bytes]:
        while follow and job.may_move_to and job.state == "waiting":  # Until then its host is not known.
            await asyncio.sleep(POLL)
            job = await self._latest(job)
        if node is not None or rank is not None:
            pieces = stream_part(self.fleet, job, self._latest, follow, raw, node, rank)
        else:
            pieces = stream_log(self.fleet.session(job.host), job, self._latest, follow, raw)
        async for piece in pieces:
            yield piece

    async def read_chains(self, jobs: Sequence[Job]) -> list[Chain]:
        if self.poller.is_set_up and any(not self.fleet.session(job.host).is_local for job in jobs):
            await self.poller.read_instances()  # for the hosts' prices
        before = self.snapshot()
        needed = {leg.id: leg for job in jobs for leg in before.ancestry(before.job(job.id) or job)}
        await asyncio.gather(*(self._following.follower(job).catch_up() for job in needed.values()))
        after = self.snapshot()
        return [after.chain(needed[job.id]) for job in jobs]

    def check_export(self, path: Path, overwrite: bool) -> None:
        check_destination(path, overwrite)

    async def export(self, chains: Sequence[Chain], path: Path) -> int:
        """Write every point, not only those kept for drawing. Returns how many there were."""
        worker = Worker("exporting")
        try:
            return await worker.call(export_in_full, chains, path, self.config.patterns)
        finally:
            await worker.close()

    async def read_path(self, name: str, every_point: bool = False) -> Digest:
        return await read_path(self.fleet, name, self.config.patterns, every_point)

    async def read_runs(self, name: str, every_point: bool = False) -> list[Leg]:
        return await read_runs(self.fleet, name, self.config.patterns, every_point)

    def open_path(self, name: str) -> OpenPath:
        self._open_paths.append(OpenPath(self.fleet, name, self.config.patterns))
        return self._open_paths[-1]

    def follow_open_paths(self) -> None:
        for path in self._open_paths[self._paths_followed :]:
            follow = functools.partial(path.follow, self._following.worker, self._changed)
            self.background.start("following the log", follow)
        self._paths_followed = len(self._open_paths)

    async def sort_names(self, names: Sequence[str]) -> list[Job | str]:
        """Each as a job or a sweep's runs, or else as a path. One with a slash or a colon is a path."""
        plain = [name for name in names if not re.search("[/:]", name)]
        if plain:
            await self.find_jobs([], catch_up=True)
        jobs = {word for job in self.fleet.jobs() for word in (job.name, job.id)}
        runs = {name: last_of_chains(self.fleet.find_sweep(name)) for name in plain}
        wanted = [name for name in plain if not runs[name] and (name in jobs or not os.path.exists(name))]
        found: dict[str, Job | str] = dict(
            zip(wanted, await self.find_jobs(wanted) if wanted else (), strict=True)
        )
        return [each for name in names for each in [*runs.get(name, ())] or [found.get(name, name)]]

    # Acting

    def kind_of(self, values: Values) -> str:
        """The name of the kind of job that would plan an action with these values."""
        return registry.kind_of(cast(JobInputs, values)).name

    def values_to_copy(self, job: Job) -> Values:
        """The options that would launch a copy of the job."""
        return registry.values_of(job)

    def ways_to_copy(self, job: Job) -> dict[str, Values]:
        """The same for a command, by a name that says which code it would run."""
        return own_copy.ways_to_copy(job, registry.values_of(job))

    def in_a_project(self) -> bool:
        return bool(own_copy.project_values())

    def project_values(self, hosts: str | None) -> Values:
        """The options that run the project in the current folder on these hosts, if it is not there."""
        return own_copy.project_values() if set(hosts_of(hosts)) - {LOCAL} else {}

    def with_flags(self, values: dict[str, Any], flags: Values) -> dict[str, Any]:
        """A preset's values, marked so that what was given as a flag wins over its variants."""
        return variants.with_flags(values, flags)

    async def custom_file(self, values: Values, name: str) -> str:
        """One of DeepRacer's three files, of the job or the folder that a form names."""
        return await custom_file(self.fleet, values, name)

    async def job_or_path(self, wanted: str, hosts: Sequence[str]) -> Values:
        """The values for an action whose subject is a job, or else a path on a host."""
        return await subject_values(wanted, hosts, self.find_jobs)

    def recent_launches(self) -> tuple[list[Recent], list[Recent]]:
        """Those that were typed in the current folder, and the others."""
        return recent_launches.recall()

    def note_launch(self, values: Values) -> None:
        recent_launches.note_launch(values)

    def note_copy(self, host: str, folder: str) -> None:
        recent_launches.note_copy(host, folder)

    def read_presets(self) -> None:
        """Again, since an editor or another cockpit may have changed them."""
        presets = load(self.config.path, may_be_new=True).presets
        self.config.presets.clear()
        self.config.presets.update(presets)

    def save_preset(self, name: str, values: Values) -> list[str]:
        """Returns the variables that were left out as secrets."""
        from pitboard.backends.presets import save_preset  # It loads tomlkit, which is slow.

        if self.read_only:
            raise READ_ONLY
        return save_preset(self.config, name, values)

    def note_stopped(self, plan: Plan, reached: str) -> None:
        """For the log of commands, when the user has cancelled a run."""
        self.history.append(Done(time.time(), plan, f"Stopped part-way: {reached}", failed=True))

    async def plan(self, action: Action, values: Values) -> Plan:
        if action.follows_restarts and values.get("job"):
            jobs = {job.id: job for job in map(self.fleet.follow_restarts, values.get("jobs") or ())}
            values = {**values, "job": self.fleet.follow_restarts(values["job"]), "jobs": [*jobs.values()]}
        alone = None if len(values.get("jobs") or ()) > 1 else values.get("job")
        if objection := alone and action.objection(alone):
            raise objection
        with guarded(f"planning the {action.name}"):
            return await action.plan(self._context, values)

    async def run(self, action: Action, plan: Plan, report: Report = lambda *_: None) -> Outcome:
        try:
            if self.read_only:
                raise Problem(
                    f"{READ_ONLY.message}, so it did not {plan.summary[0].lower()}{plan.summary[1:]}",
                    READ_ONLY.hint,
                )
            with guarded(f"the {action.name}"):
                outcome = await action.run(replace(self._context, report=report), plan)
        except Problem as problem:
            self.history.append(Done(time.time(), plan, str(problem), failed=True))
            raise
        self.history.append(Done(time.time(), plan, outcome.message, failed=False))
        if job := outcome.job:  # Its host alone does not know what its chain has wasted.
            wasted = next((each.wasted for each in self.fleet.jobs() if each.id == job.id), None)
            return replace(outcome, job=replace(job, wasted=wasted))
        return outcome
