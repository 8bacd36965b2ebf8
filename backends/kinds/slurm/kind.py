"""The plans and the wording of a job under Slurm."""

import shlex
import time
from dataclasses import replace
from typing import Any

from pitboard.backends.actions.action import Action, ActionContext
from pitboard.backends.agent.protocol import JobRef
from pitboard.backends.agent.protocol.record import Launch, StopPlan
from pitboard.backends.agent.protocol.slurm import LOOK_AT_CARDS
from pitboard.backends.agent.shared.slurm import MOST_RUNS
from pitboard.backends.hosts.session import HostSession
from pitboard.backends.kinds import steps
from pitboard.backends.kinds.command import Kind
from pitboard.backends.kinds.inputs import JobInputs
from pitboard.backends.kinds.slurm import options
from pitboard.backends.model.job import Job
from pitboard.backends.model.plan import Plan
from pitboard.backends.model.problem import Problem, UsageProblem
from pitboard.backends.model.slurm import moment

SOON = 60.0  # seconds


class SlurmKind(Kind):
    name = "slurm"
    reads_source = True

    def fits(self, values: JobInputs) -> bool:
        if job := values.get("job"):
            return job.slurm is not None
        return options.wants_slurm(values) and not (values.get("variants") or values.get("each"))

    def check_options(self, action: Action, values: JobInputs) -> None:
        options.check(values)

    def check_before_renting(self, values: JobInputs) -> None:
        raise UsageProblem("a rented instance has no Slurm", "launch it on a login node")

    def values_of(self, job: Job) -> dict[str, Any]:
        assert job.slurm
        asked = job.slurm
        own = {"partition": asked.partition, "nodes": asked.nodes, "gpus": asked.gpus, "time": asked.time}
        values: dict[str, Any] = (
            super().values_of(job) | own | {"slurm": True, "sbatch_args": list(asked.args) or None}
        )
        if job.copy and asked.script:  # The new job has a copy of its own.
            values["command"] = [word.removeprefix(f"{job.cwd}/") for word in values["command"]]
        return values | {"copy_of": None} if asked.by_hand else values

    async def look_at(self, context: ActionContext, job: Job) -> None:
        if job.state == "running":
            await context.fleet.session(job.host).ask(LOOK_AT_CARDS, JobRef(job=job.id))

    def request(self, session: HostSession, values: JobInputs) -> Launch:
        return {**super().request(session, values), "slurm": options.request_for(values)}

    def start_steps(self, launch: Launch) -> list[str]:
        batch, info = launch["batch"], launch["slurm"]
        assert batch and info
        inside: Launch = {**launch, "waiting": None, "command": batch["command"], "on_notice": None}
        before = steps.start_steps({**inside, "copy": None, "makes": []})
        preparing = [step for step in steps.start_steps(inside) if step not in before]
        going_on = f"if it can resume, go on after a time limit or a preemption, up to {MOST_RUNS} times"
        if launch.get("stops"):
            return [*preparing, "keep its allocation for the new job", *before]
        now, starts = time.time(), batch["starts"]
        when = starts and ("at once" if starts < now + SOON else f"at {moment(starts, now)}")
        return [
            *preparing,
            "submit this script, which sbatch --test-only accepts"
            + (f" and would start {when}" if when else ""),
            *batch["lines"],
            *([f"with {shlex.join(info['args'])}"] if info["args"] else []),
            *([f"wait for {launch['after']} to succeed"] if launch.get("after") else []),
            *before,
            *[going_on] * (not info.get("no_requeue")),
        ]

    async def plan_launch(self, action: Action, context: ActionContext, values: JobInputs) -> Plan:
        plan = await super().plan_launch(action, context, values)
        return replace(plan, summary=f"Submit {plan.details['name']} to Slurm on {plan.host}")

    def remark(self, job: Job) -> str:
        return f", as Slurm's job {job.slurm and job.slurm.id}{super().remark(job)}"

    async def plan_increment(self, context: ActionContext, values: JobInputs) -> Plan:
        job = values["job"]
        if job.slurm and job.slurm.by_hand:
            raise Problem(
                f"{job.name} was submitted by hand, so what it asked of Slurm is not known",
                "launch its script with --slurm, giving it the checkpoint; that job can then be incremented",
            )
        return await super().plan_increment(context, values)

    def stop_steps(self, job: Job, stop: StopPlan) -> list[str]:
        assert job.slurm
        cancel = [f"scancel {job.slurm.id}", "wait until Slurm says that it is gone"]
        if job.slurm.by_hand or job.state != "running":
            return cancel
        return [*self.handover_steps(stop, bool(job.checkpoints)), *cancel]

    def handover_steps(self, stop: StopPlan, keeps_checkpoint: bool) -> list[str]:
        saving = f"send SIGTERM to the script on each node, and give it {stop['grace']:g} s to save"
        return [*[steps.KEEP_NEWEST] * keeps_checkpoint, saving]

    def what_is_gone(self, job: Job) -> str:
        return "Slurm says that it is gone"
