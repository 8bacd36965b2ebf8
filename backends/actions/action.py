"""The declaration of a verb. Its key, help, palette entry, form and command all come from it."""

import shlex
from collections.abc import Awaitable, Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from enum import Enum
from typing import Any

from pitboard.backends.agent.shared import secrets
from pitboard.backends.config import Config
from pitboard.backends.ec2.poller import Poller
from pitboard.backends.hosts.fleet import Fleet
from pitboard.backends.logs.follow import Following
from pitboard.backends.model.job import Job
from pitboard.backends.model.option import Option
from pitboard.backends.model.plan import Plan, Report
from pitboard.backends.model.problem import Problem

# What a form or a command line gave, by option name and already parsed; "job" holds the Job.
# Planners with many inputs declare theirs: see `JobInputs` and `RentalInputs`.
Values = Mapping[str, Any]


class Risk(Enum):
    ADDS = "runs without a question"
    STOPS = "asks first"
    SPENDS = "asks first, and shows the cost"
    DESTROYS = "asks for the name in the plan's details to be typed"


@dataclass(frozen=True)
class ActionContext:
    """What an action may look at and act on."""

    fleet: Fleet
    config: Config
    poller: Poller
    following: Following
    report: Report = lambda *_: None


@dataclass(frozen=True)
class Outcome:
    message: str
    job: Job | None = None
    document: object = None  # for --json, if that is neither the job nor the plan
    hand_over: tuple[str, ...] = ()  # a program that the front end must give the terminal to
    compare: tuple[Job, ...] = ()  # jobs that were made to be seen side by side


@dataclass(frozen=True)
class Action:
    name: str
    key: str
    title: str
    help: str
    example: str
    risk: Risk
    planner: Callable[[ActionContext, Any], Awaitable[Plan]]
    run: Callable[[ActionContext, Plan], Awaitable[Outcome]]
    subject: str | None = None  # job, host, type or instance: the first argument, and the key's selection
    several: bool = False  # It takes any number of jobs, as the value "jobs", and judges each itself.
    follows_restarts: bool = False  # A job that was restarted stands for the last of its restarts.
    options: tuple[Option, ...] = ()
    trailing: Option | None = None  # takes the words after --
    objection: Callable[[Job], Problem | None] = lambda job: None  # why it does not apply to a job

    async def plan(self, context: ActionContext, values: Values) -> Plan:
        return self.labelled(await self.planner(context, values), values)

    def labelled(self, plan: Plan, values: Values) -> Plan:
        """With this action's name, and with the command line unless the planner wrote its own."""
        given = values.get(self.subject or "") or values.get("path")
        subject = [given.name if isinstance(given, Job) else str(given)] if given else []
        subject += [job.name for job in values.get("jobs", ())[1:]]
        hosts = dict.fromkeys([plan.host, *(job.host for job in values.get("jobs", ()))])
        subject += [word for host in hosts for word in ("--host", host)] * (self.subject in ("job", "pid"))
        return replace(plan, action=self.name, command=plan.command or self.command_line(values, subject))

    def command_line(self, values: Values, subject: Sequence[str] = ()) -> str:
        words = ["pitboard", self.name, *subject]
        for option in self.options:
            written = option.write(values.get(option.name))
            if option.is_switch:
                words += [option.flag] * bool(values.get(option.name))
            elif option is not self.trailing and written:
                for word in (
                    written if option.repeats else [shlex.join(written) if written[1:] else written[0]]
                ):
                    words += [f"{option.flag}={word}"] if word.startswith("-") else [option.flag, word]
        if self.trailing and values.get(self.trailing.name):
            words += ["--", *values[self.trailing.name]]
        return shlex.join(secrets.mask_arguments(words))
