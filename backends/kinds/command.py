"""Any command on one host. Every other kind overrides what differs."""

import os
from typing import Any

from pitboard.backends.actions.action import Action, ActionContext, Outcome
from pitboard.backends.agent.protocol import JobRef, jobs
from pitboard.backends.agent.protocol.jobs import Increment
from pitboard.backends.agent.protocol.record import Launch, StopPlan
from pitboard.backends.agent.shared.typed import pick
from pitboard.backends.ec2.groups import hosts_of
from pitboard.backends.hosts.session import HostSession
from pitboard.backends.kinds import container
from pitboard.backends.kinds.inputs import JobInputs
from pitboard.backends.kinds.steps import CHOOSE_AGAIN, inferred_steps, keeping_step, start_steps, stop_steps
from pitboard.backends.model.host import LOCAL
from pitboard.backends.model.job import Job
from pitboard.backends.model.plan import Plan
from pitboard.backends.model.problem import UsageProblem
from pitboard.backends.model.rental import Order

DETAILS = ("name", "trainer", "cwd", "gpus", "waiting", "after", "image", "mounts")  # of a launch's plan
UNTRACED = "those of its processes that could be traced are gone, but a daemon that it started may remain"


def new_job_id() -> str:
    """Chosen here, not on the host, so that a retry cannot start a second job."""
    return os.urandom(6).hex()


def cwd_on(session: HostSession, cwd: str | None) -> str:
    """On this machine, a path means what it would to the user's shell."""
    return os.path.abspath(os.path.expanduser(cwd or ".")) if session.is_local else cwd or ""


def common_request(session: HostSession, values: JobInputs) -> Launch:
    """What every kind of launch takes in the same way."""
    return {
        "id": new_job_id(),
        "name": values.get("name") or "",
        "arguments": list(values.get("command") or ()),
        "cwd": cwd_on(session, values.get("cwd")),
        "env": dict(values.get("env") or {}),
        "setup": values.get("setup"),
        "checkpoints": values.get("checkpoints"),
        "resume_with": values.get("resume_with"),
        "max_hours": values.get("max_hours"),
        "grace": values.get("grace"),
        "on_notice": values.get("on_notice"),
        "copy_of": values.get("copy_of"),
        "gpu_count": values.get("gpus"),
        "sweep": values.get("sweep"),
        # Here the job inherits the user's environment; over SSH only their shell can provide it.
        "shell": not session.is_local,
    }


def launch_request(session: HostSession, values: JobInputs) -> Launch:
    if not values.get("command"):
        raise UsageProblem("there is nothing to launch", "give a command, as in: launch -- python train.py")
    contained = container.request_for(values, session.is_local)
    if values.get("variant"):
        raise UsageProblem("--variant needs a preset that has variants")
    return {
        **common_request(session, values),
        **contained,
        "after": values.get("after") or None,
        "resume_after_reboot": values.get("resume_after_reboot") or None,
        "restarts": values.get("restarts") or None,
        "args": values.get("args") or None,
        "may_wait": not values.get("no_wait"),
        "copy": values.get("own_copy"),
        "share": values.get("share") or None,
        "order": values.get("order"),
        "may_move_to": values.get("may_move_to"),
        "moved_from": values.get("moved_from"),
        "marks": values.get("marks"),
    }


def increment_request(values: JobInputs) -> Increment:
    own: Increment = {"job": values["job"].id, "id": new_job_id(), "copy": values.get("own_copy")}
    return {**pick(Increment, values), **own, "may_wait": True}


def _of_own_copy(job: Job) -> dict[str, object]:
    """A copy of such a job runs the same code, in a folder of its own."""
    if not job.copy:
        return {}
    added = (job.copy["folder"], *job.copy["links"].values())
    mounts = [each for each in job.written.get("mount") or () if each not in added]
    return {"cwd": job.copy.get("cwd"), "code_of": job.name, "mount": mounts or None}


def increment_details(successor: Launch) -> dict[str, object]:
    same = ("name", "parent", "checkpoint", "command", "checkpoints", "resume_with")
    lists = {name: successor.get(name) or [] for name in ("choices", "inferred")}
    return {name: successor.get(name) for name in same} | lists


class Kind:
    name = "command"
    installs_itself = False  # It has no command, and `up` runs its `install` on a bare image.
    reads_source = False  # Its host plans from the source, so a copy's texts go with the plan.
    plans_others = False  # Its launch is made of the launches of other kinds.

    def fits(self, values: JobInputs) -> bool:
        """Whether it is the kind of the job that the values name, or else of the launch they describe."""
        return True

    def check_options(self, action: Action, values: JobInputs) -> None:
        """Refuses an option that would be ignored. It is also asked when a later kind fits."""

    def check_before_renting(self, values: JobInputs) -> None:
        """Refuses a launch that `up` could not make on a new instance."""

    def can_resume(self, job: Job) -> bool:
        """Judged without asking its host."""
        return bool(job.checkpoints and job.resume_with)

    def values_of(self, job: Job) -> dict[str, Any]:
        """The options that would launch a copy of a job. Its host puts the masked secrets back."""
        same = ("cwd", "setup", "env", "checkpoints", "resume_with", "max_hours", "grace", "on_notice")
        cards = None if job.gpus is None else len(job.gpus)
        return {  # It does not follow the job that the original followed.
            **{name: getattr(job, name) for name in same},
            "host": ",".join(job.hosts),
            "command": job.arguments,
            "gpus": cards if job.gpu_count is None else job.gpu_count,
            "copy_of": job.id,
            "resume_after_reboot": job.resume_after_reboot or None,
            "share": job.share or None,
            "restarts": job.restarts,
            **container.values_of(job),
            **job.written,
            **dict.fromkeys(job.inferred),
            **_of_own_copy(job),
        }

    async def look_at(self, context: ActionContext, job: Job) -> None:
        """Called every second or two, while the job's details are on the screen."""

    def plan_install(self, values: JobInputs, order: Order) -> tuple[list[str], list[str]]:
        """The steps and the warnings."""
        return [], []

    async def install(self, context: ActionContext, host: str, values: JobInputs) -> None:
        """Readies a new instance for the launch."""

    def request(self, session: HostSession, values: JobInputs) -> Launch:
        return launch_request(session, values)

    def start_steps(self, launch: Launch) -> list[str]:
        return start_steps(launch)

    async def plan_launch(self, action: Action, context: ActionContext, values: JobInputs) -> Plan:
        session = context.fleet.session([*hosts_of(values.get("host")), LOCAL][0])
        request = self.request(session, values)
        asked: Launch = {**request, "planned": values.get("planned", [])}
        launch = await session.ask(jobs.PLAN_LAUNCH, asked)
        cards = f", GPU {' and '.join(launch['cards'])}" if launch["cards"] else ""
        return Plan(
            host=session.name,
            summary=f"Launch {launch['name']} on {session.name}{cards}",
            steps=tuple(self.start_steps(launch)),
            warnings=tuple(launch["warnings"]),
            details={name: launch.get(name) for name in DETAILS},
            kind=self.name,
            request={**request, "answer": launch} if "planned" in values else request,
        )

    async def run_launch(self, context: ActionContext, plan: Plan) -> Outcome:
        job = await context.fleet.session(plan.host).change(jobs.LAUNCH, plan.request)
        return Outcome(f"Launched {job.name} on {job.host}{self.remark(job)}", job)

    def remark(self, job: Job) -> str:
        """What to add once a job has been started."""
        return f"; it is waiting {job.note}" if job.state == "waiting" else ""

    async def plan_increment(self, context: ActionContext, values: JobInputs) -> Plan:
        job = values["job"]
        request = increment_request(values)
        next_ = await context.fleet.session(job.host).ask(jobs.PLAN_INCREMENT, request)
        steps = []
        if next_["stops"]:
            steps = self.handover_steps(next_["stops"], bool(next_["checkpoints"]))
            if not request["checkpoint"]:
                steps.append(CHOOSE_AGAIN)
        start = f"from {os.path.basename(next_['checkpoint'] or '')}"
        return Plan(
            host=job.host,
            summary=f"{'Stop' if steps else 'Continue'} {job.name} on {job.host}"
            f"{' and continue it' if steps else ''} as {next_['name']}, {start}",
            steps=(*inferred_steps(next_), *steps, *self.start_steps(next_), keeping_step(next_)),
            warnings=tuple(next_["warnings"]),
            details=increment_details(next_),
            kind=self.name,
            request=request,
        )

    async def run_increment(self, context: ActionContext, plan: Plan) -> Outcome:
        job = await context.fleet.session(plan.host).change(jobs.INCREMENT, plan.request)
        start = f", from {job.checkpoint}" if job.checkpoint else ""
        message = f"{job.parent} continues as {job.name} on {job.host}{start}"
        news = f". {job.note}" if job.note and job.checkpoint and job.state == "running" else ""
        return Outcome(message + self.remark(job) + news, job)

    def handover_steps(self, stop: StopPlan, keeps_checkpoint: bool) -> list[str]:
        """The stop of an increment."""
        return stop_steps(stop, keeps_checkpoint)

    def stop_steps(self, job: Job, stop: StopPlan) -> list[str]:
        return ["call off its restart"] if job.awaits_restart else stop_steps(stop, bool(job.checkpoints))

    async def plan_kill(self, context: ActionContext, job: Job) -> Plan:
        request: JobRef = {"job": job.id}
        session = context.fleet.session(job.host)
        stop = await session.ask(jobs.PLAN_KILL, request)
        behind = [each.name for each in session.jobs() if each.state == "waiting" and each.after_id == job.id]
        return Plan(
            host=job.host,
            summary=f"Kill {job.name} on {job.host}",
            steps=tuple(self.stop_steps(job, stop)),
            warnings=tuple(f"{name} waits for it to succeed, and so will never start." for name in behind),
            details={"id": job.id, "name": job.name, "pids": stop["pids"], "command": job.command},
            kind=self.name,
            request=request,
        )

    def what_is_gone(self, job: Job) -> str:
        return UNTRACED if job.untraced else "all of its processes are gone"

    async def run_kill(self, context: ActionContext, plan: Plan) -> Outcome:
        job = await context.fleet.session(plan.host).change(jobs.KILL, plan.request)
        if job.state == "failed" and job.restarts:
            return Outcome(f"{job.name} had failed, and will not be restarted", job)
        if job.state != "killed":
            remark = f"; {self.what_is_gone(job)}" if plan.details["pids"] else ""
            return Outcome(f"{job.name} had already ended ({job.state}){remark}", job)
        if job.queued and not job.started:
            return Outcome(f"Killed {job.name} on {job.host}, before it had started", job)
        return Outcome(f"Killed {job.name} on {job.host}; {self.what_is_gone(job)}", job)
