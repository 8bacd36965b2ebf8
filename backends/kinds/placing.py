"""Gives each job of a launch its host and its number of cards. With --any-host it chooses among hosts."""

import asyncio
import contextlib
import re
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, cast

from pitboard.backends.actions.action import Action, ActionContext
from pitboard.backends.agent.protocol.queue import TRY_HOST, Findings, Trial
from pitboard.backends.agent.protocol.record import JobView, Launch, Order
from pitboard.backends.agent.shared import imports
from pitboard.backends.ec2.api import rentals
from pitboard.backends.ec2.groups import hosts_of
from pitboard.backends.hosts.session import HostSession
from pitboard.backends.kinds.command import cwd_on
from pitboard.backends.kinds.inputs import JobInputs
from pitboard.backends.kinds.slurm.options import wants_slurm, with_host_defaults
from pitboard.backends.model.host import LOCAL
from pitboard.backends.model.job import Job
from pitboard.backends.model.plan import Plan
from pitboard.backends.model.problem import Problem, Unreachable, UsageProblem

_LAUNCHER = re.compile(
    r"""(?<![\w-])(?:(?:torchrun|mpirun|accelerate.launch)\s|torch\.distributed|deepspeed\s.*\.py\b)"""
)
_RANKS = re.compile(r"--(?:nproc[-_]per[-_]node|num[-_]processes|num_gpus)[= ](\d{1,3})\b")


def cards_for(values: JobInputs) -> int | None:
    """How many its command uses. None if it chooses them itself."""
    line = " ".join(values["command"])
    if "CUDA_VISIBLE_DEVICES" in " ".join([line, values.get("setup") or "", *(values.get("env") or ())]):
        return None
    if not _LAUNCHER.search(line):  # A script's own --num_processes are its workers.
        return int(own[1]) if (own := re.search(r"--num[-_]gpus[= ](\d{1,3})\b", line)) else 1
    return int(ranks[1]) if (ranks := _RANKS.search(line)) else None


def free_cards(session: HostSession, share: bool) -> int:
    return sum(gpu.can_share if share else gpu.free for gpu in session.host.figures.gpus)


def in_line(session: HostSession) -> list[Job]:
    return [job for job in session.jobs() if job.state == "waiting" and job.gpu_count and not job.foreign]


async def findings_of(session: HostSession, plan: Plan, modules: Sequence[str]) -> Findings:
    """Of a plan that was made with `planned`, and so holds its host's answer."""
    launch = cast(Launch, {**plan.request, "answer": None, "cwd": plan.request["answer"]["cwd"]})
    return await session.ask(TRY_HOST, Trial(launch=launch, modules=list(modules)))


def _modules_of_copy(values: JobInputs) -> list[str]:
    """No host has the script yet."""
    name, inside = imports.script_named(values["command"]), values.get("cwd") or ""
    if not (values.get("copy") and name):
        return []
    path = Path(values["copy"]).expanduser() / ("" if inside.startswith(("/", "~")) else inside) / name
    with contextlib.suppress(OSError):
        return imports.modules_in(path.read_text("utf-8", "replace"))
    return []


def _as_job(plan: Plan) -> JobView:
    """How the host will list it, as far as the plans of the jobs after it depend on that."""
    launch = plan.request["answer"]
    state = "waiting" if launch.get("waiting") else "running"
    known = {"state": state, "alive": True, "started": None, "resumes": False, "bad_resume": False}
    return cast(JobView, launch | known)


class Placer:
    def __init__(self, action: Action, context: ActionContext) -> None:
        self._action, self._context, self._fleet = action, context, context.fleet
        self.remarks: list[str] = []
        self._plans: dict[str, Plan] = {}  # by name, of the jobs that no host lists yet
        self._spread: dict[str, JobInputs] = {}  # the values of those that may go anywhere
        self._out: dict[str, Problem] = {}  # the hosts that are passed over for every job
        self._tried: dict[object, dict[str, Findings | Problem]] = {}

    def _hosts(self, values: JobInputs) -> list[str]:
        return hosts_of(values.get("host")) or (self._watched() if values.get("any_host") else [LOCAL])

    def _watched(self) -> list[str]:
        taken_in = [name for name, session in self._fleet.sessions.items() if not session.gone]
        rented = [member.host for rental in rentals.live() for member in rental.members]
        return list(dict.fromkeys([*self._fleet.configured, *taken_in, *rented, LOCAL]))

    async def known_jobs(self, every: Sequence[JobInputs]) -> list[Job]:
        """Reads the hosts that the jobs may go to."""
        needed = {host for values in every if not values.get("any_host") for host in self._hosts(values)}

        async def read(host: str) -> None:
            try:
                await self._fleet.session(host).read_all()
            except Problem as problem:
                if host in needed:
                    raise
                self._out[host] = problem

        await asyncio.gather(*map(read, dict.fromkeys(host for each in every for host in self._hosts(each))))
        return self._fleet.jobs()

    def _remark(self, text: str) -> None:
        self.remarks += [text] * (text not in self.remarks)

    def _with_cards(self, values: JobInputs, in_grid: bool) -> JobInputs:
        """Without a number of cards, all the jobs of a sweep would start at once on the same one."""
        is_scheduled = wants_slurm(with_host_defaults(self._fleet, values))
        if values.get("gpus") is not None or not values.get("command") or is_scheduled:
            return values
        away = [host for host in self._hosts(values) if host in self._out]
        hosts = [host for host in self._hosts(values) if host not in away]
        if not any(self._fleet.session(host).host.figures.gpus for host in hosts):
            if away and hosts:  # Or a dropped VPN would put the whole sweep on the laptop.
                raise Problem(
                    f"no host that answers has a GPU; {self._out[away[0]].message}",
                    f"--gpus 0 runs it on {', '.join(hosts)} all the same",
                )
            if in_grid:
                self._remark("There is no GPU to wait for, so all the jobs start at once.")
            return values
        if (count := cards_for(values)) is None:
            self._remark(
                "The command chooses its own cards, so no job waits for any. --gpus makes them wait."
            )
            return values
        self._remark(f"Each job gets {count} GPU{'s' * (count != 1)}; --gpus gives another number, or 0.")
        return {**values, "gpus": count}

    async def _plan_on(self, host: str, values: JobInputs) -> Plan:
        here = [each for each in self._plans.values() if each.host == host and "answer" in each.request]
        own = {"host": host, "any_host": None, "planned": list(map(_as_job, here))}
        return await self._action.plan(self._context, {**values, **own})

    async def _try(self, host: str, values: JobInputs) -> Findings | Problem:
        figures, count = self._fleet.session(host).host.figures, values.get("gpus") or 0
        if figures.slurm or self._fleet.address(host).slurm:
            return Problem("it is a login node of a Slurm cluster")
        if len(figures.gpus) < count and not figures.gpu_error:
            has = f"{len(figures.gpus)} of the {count} GPUs that a job needs" if figures.gpus else "no GPU"
            return Problem(f"it has {has}")
        try:
            plan = await self._plan_on(host, {**values, "no_wait": False})
            return await findings_of(self._fleet.session(host), plan, _modules_of_copy(values))
        except UsageProblem:
            raise
        except Problem as problem:
            return problem

    async def _fit_hosts(self, values: JobInputs) -> tuple[list[str], Order]:
        """A host is passed over for lacking what another has. What none has may come with the job itself."""
        hosts, command = self._hosts(values), values["command"]
        same = [values.get(name) for name in ("host", "setup", "cwd", "image", "gpus", "link")]
        key = str([*same, command[0], imports.script_named(command)])
        if key not in self._tried:
            open_ = [host for host in hosts if host not in self._out]
            answers = await asyncio.gather(*(self._try(host, values) for host in open_))
            self._tried[key] = dict(zip(open_, answers, strict=True))
        tried = self._tried[key] | {host: problem for host, problem in self._out.items() if host in hosts}
        found = {host: each for host, each in tried.items() if not isinstance(each, Problem)}
        needs = list(dict.fromkeys(need for each in found.values() for need in each["has"]))
        reasons = {host: each.message for host, each in tried.items() if isinstance(each, Problem)}
        for host, each in found.items():
            if lacking := [need for need in needs if need not in each["has"]]:
                reasons[host] = f"it lacks {lacking[0]}"
        reasons = {host: reason.removeprefix(f"{host}: ") for host, reason in reasons.items()}
        if len(reasons) == len(tried):
            hint = next((each.hint for each in tried.values() if isinstance(each, Problem)), None)
            raise Problem(
                "no host can run it: " + "; ".join(f"{h}: {why}" for h, why in reasons.items()), hint
            )
        for host, reason in reasons.items():
            self._remark(f"{host} is passed over: {reason}.")
        asked = {"sweep", "args", *(each.name for each in self._action.options)} - {"host", "any_host"}
        kept: dict[str, Any] = {name: value for name, value in values.items() if name in asked}
        if LOCAL in found:  # Another cockpit would be in another folder.
            kept["local_cwd"] = cwd_on(self._fleet.session(LOCAL), values.get("cwd"))
        order = Order(values=kept, needs=needs, places={host: each["place"] for host, each in found.items()})
        return [host for host in hosts if host not in reasons], order

    def _crowding(self, host: str, values: JobInputs) -> tuple[float, ...]:
        """The least is chosen: by free cards, and then by the shortest queue for each card."""
        session, count = self._fleet.session(host), values.get("gpus") or 0
        planned = [each.details for each in self._plans.values() if each.host == host]
        if not count:
            return (len(planned) + sum(job.alive and not job.foreign for job in session.jobs()),)
        waiting = len(in_line(session)) + sum(bool(each.get("waiting")) for each in planned)
        free = free_cards(session, bool(values.get("share"))) - sum(
            len(each.get("gpus") or ()) for each in planned
        )
        if free >= count and not waiting:
            return 0, -free
        return 1, (waiting + 1) / max(len(session.host.figures.gpus), 1)

    async def _place_anywhere(self, values: JobInputs) -> Plan:
        if values.get("after") or not values.get("command"):
            said = "--after ties it to one host" if values.get("after") else "it is for a command of yours"
            raise UsageProblem(f"--any-host cannot be used: {said}")
        hosts, order = await self._fit_hosts(values)
        host = min(hosts, key=lambda each: self._crowding(each, values))
        others = [each for each in self._hosts(values) if each != host]
        if not values.get("include"):  # Credentials are in no record of source, so they could not follow.
            values = {**values, "order": order, "may_move_to": others}
        return await self._plan_on(host, values)

    async def place(self, values: JobInputs, in_grid: bool) -> Plan:
        hosts = self._hosts(values)
        if values.get("any_host") or (in_grid and len(hosts) == 1):
            values = self._with_cards(values, in_grid)
        elif in_grid:
            self._remark(
                f"Every job runs on all of {', '.join(hosts)}; --any-host gives each job one of them."
            )
        if values.get("any_host"):
            plan = await self._place_anywhere(values)
            self._spread[values["name"]] = values
        else:
            plan = await self._plan_on(values.get("host") or LOCAL, values)
        self._plans[values["name"]] = plan
        return plan

    def has_host_left(self, name: str) -> bool:
        return name in self._spread and any(host not in self._out for host in self._hosts(self._spread[name]))

    async def launch(self, context: ActionContext, plan: Plan, job_id: str) -> Job:
        """One that may go anywhere goes elsewhere, but only if it has certainly not started."""
        name = plan.details["name"]
        self._plans.pop(name, None)
        while True:
            asked = False
            try:
                if name in self._spread:
                    if plan.host in self._out:
                        raise self._out[plan.host]
                    await self._fleet.session(plan.host).read_jobs()
                asked, request = True, {**plan.request, "id": job_id, "answer": None}
                job = (await self._action.run(context, replace(plan, request=request))).job
                assert job
                return job
            except Problem as problem:
                self._out[plan.host] = problem
                if (asked and isinstance(problem, Unreachable)) or not self.has_host_left(name):
                    raise
                plan = await self._place_anywhere(self._spread[name])
