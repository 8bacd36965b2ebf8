"""Runs an action from the command line: plan, ask if it must, run."""

import shlex
import subprocess
from argparse import Namespace

from pitboard.backends.actions.action import Action, Risk, Values
from pitboard.backends.all_actions import ACTIONS, EXPORT, STAR
from pitboard.backends.cockpit import Cockpit
from pitboard.backends.model.plan import Plan
from pitboard.backends.model.problem import Problem, UsageProblem
from pitboard.cli.terminal import ProgressLine, ask, complain, confirm, is_interactive, print_json, say


async def _values(action: Action, cockpit: Cockpit, arguments: Namespace) -> Values:
    values = dict(cockpit.config.preset(arguments.preset)) if getattr(arguments, "preset", None) else {}
    for option in action.options:
        given = option.read(getattr(arguments, option.name, None))
        if given is not None:
            values = cockpit.with_flags(values, {option.name: given})
            if option.repeats and (own := values.get(option.name)):
                given = own | given if isinstance(given, dict) else [*own, *given]
            values[option.name] = given
    if action.trailing and arguments.rest:
        # After a preset, words that start with a flag add to its command.
        before = values.get(action.trailing.name, []) if arguments.rest[0].startswith("-") else []
        values[action.trailing.name] = [*before, *arguments.rest]
    if action is EXPORT:
        cockpit.include(arguments.hosts, usual=not arguments.hosts)
        return {**values, **await cockpit.job_or_path(arguments.subject, arguments.hosts)}
    if action.subject == "job" and arguments.subject is None and not values.get("drfc"):
        raise UsageProblem("name a JOB, or give --drfc DIR", f"see `pitboard {action.name} --help`")
    if action.subject == "job" and arguments.subject is not None:
        cockpit.include(arguments.hosts, usual=not arguments.hosts)
        wanted = arguments.subject if action.several else [arguments.subject]
        jobs = await cockpit.find_jobs(wanted, sweeps=action.several)
        values |= {
            "job": jobs[0],
            "jobs": jobs,
            "as_list": bool(wanted[1:]) or jobs[0].is_of_sweep(wanted[0]),
        }
        if action is STAR:  # Unlike the key, the command does the same each time.
            values.setdefault("off", False)
    elif action.subject == "pid":
        if arguments.hosts[1:]:
            raise UsageProblem("a process is on one host", "give --host once")
        cockpit.include(arguments.hosts, usual=False)
        values |= {"pid": arguments.subject, "host": next(iter(arguments.hosts), None)}
    elif action.subject and action.subject != "job":
        values[action.subject] = arguments.subject
    elif arguments.hosts:
        host = {"host": ",".join(arguments.hosts)}
        values = cockpit.with_flags(values, host) | host
    return values


def _show(plan: Plan, to_stderr: bool) -> None:
    say(plan.summary, to_stderr)
    for number, step in enumerate(plan.steps, 1):
        say(f"  {number}. {step}", to_stderr)
    for warning in plan.warnings:
        say(f"  ! {warning}", to_stderr)


async def _agreed(action: Action, plan: Plan) -> bool:
    if action.risk is Risk.DESTROYS:
        name: str = plan.details["name"]
        return await ask(f"Type {name} to go ahead:") == name
    return await confirm("Go ahead?")


async def act(cockpit: Cockpit, arguments: Namespace) -> int:
    action = ACTIONS[arguments.verb]
    plan = await cockpit.plan(action, await _values(action, cockpit, arguments))
    if arguments.dry_run:
        print_json(plan.to_json()) if arguments.json else _show(plan, to_stderr=False)
        return 0
    # A run that is going to be refused asks nothing first.
    refused = cockpit.read_only or plan.details.get("refusal")
    if (action.risk is not Risk.ADDS or plan.question) and not (arguments.yes or refused):
        _show(plan, to_stderr=True)
        if not is_interactive():
            raise Problem("nothing was changed, as there is no terminal to ask on", "add --yes to go ahead")
        if not await _agreed(action, plan):
            raise Problem("nothing was changed")
    else:
        for warning in plan.warnings:
            complain(warning)
    with ProgressLine() as progress:
        outcome = await cockpit.run(action, plan, progress.show)
    status = subprocess.call(outcome.hand_over) if outcome.hand_over else 0
    if arguments.json:
        print_json((outcome.job or plan).to_json() if outcome.document is None else outcome.document)
    elif not outcome.hand_over:
        for line in outcome.message.split("\n"):
            say(line)
        if outcome.compare:
            hosts = [word for host in {job.host: 0 for job in outcome.compare} for word in ("--host", host)]
            names = list({job.sweep.name if job.sweep else job.name: 0 for job in outcome.compare})
            say(f"See them together: pitboard compare {shlex.join([*names, *hosts])}")
    await cockpit.catch_up()
    return min(abs(status), 1)
