"""A sweep: a preset's variants, the grid of --each, or both, launched together."""

import itertools
import re
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any, cast

from pitboard.backends.actions.action import Action, ActionContext, Outcome, Values
from pitboard.backends.actions.several import listed
from pitboard.backends.agent.protocol.record import Launch, SweepInfo
from pitboard.backends.agent.shared import names
from pitboard.backends.agent.shared.secrets import MASK
from pitboard.backends.config import did_you_mean, normal_key
from pitboard.backends.kinds import grid
from pitboard.backends.kinds.command import Kind, new_job_id
from pitboard.backends.kinds.inputs import JobInputs
from pitboard.backends.kinds.placing import Placer
from pitboard.backends.kinds.steps import start_steps
from pitboard.backends.model.job import Job
from pitboard.backends.model.plan import Plan
from pitboard.backends.model.problem import Problem, Unreachable, UsageProblem

LONGEST_STEM = 24


def with_flags(values: dict[str, Any], flags: Values) -> dict[str, Any]:
    """Marks what was given as a flag, which wins over a variant even if it repeats the preset."""
    if not values.get("variants"):
        return values
    preset = values["variants"]["preset"]
    kept = {key: value for key, value in preset.items() if key not in flags or key == "mount"}
    if "env" in flags:
        kept["env"] = {k: v for k, v in preset.get("env", {}).items() if k not in flags["env"]}
    return values | {"variants": values["variants"] | {"preset": kept}}


def _overrides(values: JobInputs) -> dict[str, Any]:
    """What the user has changed from the preset. That wins over a variant too."""
    preset = values["variants"]["preset"]
    given: Values = {key: value for key, value in values.items() if key != "variants" and value is not None}
    changed = {key: value for key, value in given.items() if value != preset.get(key)}
    changed = {key: value for key, value in changed.items() if value is not False}
    if "env" in changed:
        changed["env"] = {k: v for k, v in changed["env"].items() if preset.get("env", {}).get(k) != v}
    if "mount" in changed:
        changed["mount"] = [each for each in changed["mount"] if each not in preset.get("mount", ())]
    own = preset.get("command", [])
    if list(changed.get("command", ()))[: len(own)] == own and "command" in changed:
        added = list(changed["command"][len(own) :])
        if own or "".join(added).startswith("-"):
            del changed["command"]
            changed["args"] = added
    return changed


def _merged(*layers: Mapping[str, Any]) -> dict[str, Any]:
    values: dict[str, Any] = {}
    for key, value in (item for layer in layers for item in layer.items()):
        if values.get(key) and key == "env":
            value = values[key] | value
        elif values.get(key) and key in ("mount", "args"):
            value = [*values[key], *value]
        values[key] = value
    return values


def _chosen(values: JobInputs) -> dict[str, JobInputs]:
    variants, changed = values["variants"], _overrides(values)
    wanted = {normal_key(name): name for name in values.get("variant") or variants["each"]}
    for key in wanted.keys() - set(map(normal_key, variants["each"])):
        hint = did_you_mean(key, variants["each"]) or f"it has {', '.join(variants['each'])}"
        raise UsageProblem(f"{variants['name']} has no variant {wanted[key]}", hint)
    # A field that was emptied in the form stays empty.
    base = {key: values.get(key) and value for key, value in variants["preset"].items() if key in values}
    return {
        name: cast(JobInputs, _merged(base, own, changed, {"variant": None, "name": own.get("name")}))
        for name, own in variants["each"].items()
        if normal_key(name) in wanted
    }


def _points(values: JobInputs) -> dict[str, grid.Point]:
    """Every job that a launch makes, by what sets its name apart."""
    points: dict[str, grid.Point] = {}
    for variant, own in (_chosen(values) if values.get("variants") else {"": values}).items():
        for point in grid.points_of(own):
            shown = {"variant": variant, **point.shown} if variant else point.shown
            points["-".join(filter(None, [variant, point.label]))] = point._replace(shown=shown)
    grid.check_size(len(points))
    return points


def by_name(values: JobInputs) -> Mapping[str, JobInputs]:
    return {label: point.inputs for label, point in _points(values).items()}


def secret_axes(values: JobInputs) -> set[str]:
    """The names in --each whose values are secrets."""
    return {key for point in _points(values).values() for key, value in point.shown.items() if value == MASK}


def each_of(values: JobInputs) -> list[JobInputs]:
    return list(by_name(values).values())


def have_own_folders(values: JobInputs) -> bool:
    """Then one folder for all must not take their place, or they would overwrite each other."""
    folders = {each.get("cwd") or "" for each in each_of(values)}
    return len(folders) > 1 or "{name}" in folders.pop()


def _name(values: JobInputs, points: Mapping[str, grid.Point], known: Sequence[Job]) -> dict[str, JobInputs]:
    """brats-1gpu and so on; the next time, brats-2-1gpu. A sweep that is named again gets more jobs."""
    taken, sweeps = {job.name for job in known}, {job.sweep.name: job.sweep.id for job in known if job.sweep}
    given = (_overrides(values) if values.get("variants") else values).get("name")
    script = names.stem_of(next(iter(points.values())).inputs.get("command") or ["job"])
    if "" in points:
        return {"": {**points[""].inputs, "name": given or names.first_name(script, taken)}}
    if given and (given in taken or "{" in given):
        said = f"a job is already named {given}" if given in taken else "a sweep's name holds no placeholder"
        raise UsageProblem(said, "give the sweep a plain name of its own; each job's values are added to it")
    stem = values.get("name") or (values["variants"]["name"] if values.get("variants") else "")
    stem = stem or names.first_name(script, ()).removesuffix("-1")[:LONGEST_STEM]
    stems = itertools.chain([stem], (f"{stem}-{number}" for number in itertools.count(2)))
    free = (
        e for e in stems if e not in sweeps and taken.isdisjoint([e, *(f"{e}-{label}" for label in points)])
    )
    stem = given or next(free)
    key = sweeps.get(stem) or new_job_id()
    chosen: dict[str, JobInputs] = {}
    for label, (_, shown, inputs) in points.items():
        own = inputs.get("name") if values.get("variants") else None
        name = "-".join(filter(None, [own, points[label].label])) if own else f"{stem}-{label}"
        chosen[label] = {**inputs, "name": name, "sweep": SweepInfo(id=key, name=stem, values=shown)}
    return chosen


def _chain(values: JobInputs, chosen: dict[str, JobInputs]) -> None:
    """An `after` that names an earlier variant means its job of this launch, not that of the first."""
    jobs: dict[str, str] = {}
    for name, each in chosen.items() if values.get("variants") else ():
        if each.get("after") and "after" not in _overrides(values):
            each["after"] = jobs.get(each["after"], each["after"])
        jobs |= dict.fromkeys((name, f"{values['variants']['name']}-{name}"), each["name"])


def _leave_out_repeats(chosen: dict[str, JobInputs], known: Sequence[Job]) -> list[str]:
    """Takes from a grid the values that its sweep has run already. Returns the names of those jobs."""
    members = [(job.sweep, job.name) for job in reversed(known) if job.sweep]
    repeats = []
    for label, each in list(chosen.items()):
        sweep = each["sweep"]
        same = [name for had, name in members if (had.id, had.values) == (sweep["id"], sweep["values"])]
        if same and MASK not in sweep["values"].values():
            repeats.append(same[0])
            del chosen[label]
    return repeats


def _rename_taken(chosen: dict[str, JobInputs], taken: set[str]) -> None:
    """Other values may give a name that the sweep has, as all long ones do."""
    in_use = taken | {each["name"] for each in chosen.values()}
    for each in chosen.values():
        if each["name"] in taken:
            numbered = (f"{each['sweep']['name']}-run{number}" for number in itertools.count(1))
            each["name"] = next(name for name in numbered if name not in in_use)
            in_use.add(each["name"])


def _said_once(warnings: Sequence[str], jobs: Sequence[str]) -> list[str]:
    """One of those that differ only in the jobs that they name."""
    either = "|".join(map(re.escape, sorted(jobs, key=len, reverse=True)))
    name = f"(?:{either})(?:-[0-9a-f]{{6}})?"  # or that of its copy
    listing = re.compile(rf"{name}(?:, {name})*(?: and \d+ more)?")
    return list({listing.sub("", text): text for text in warnings}.values())


def _routine(launch: Launch) -> set[str]:
    """The steps that only hand it its cards and make its folders."""
    return set(start_steps(launch)) - set(start_steps({**launch, "visible": None, "makes": []}))


def _steps(plans: list[Plan]) -> tuple[str, ...]:
    """A line for each variant, and one for what they share. The JSON has every step of each."""
    shared = [step for step in plans[0].steps if plans[1:] and all(step in each.steps for each in plans)]
    lines = [f"for each: {'; '.join(shared)}"] if shared else []
    spread = len({each.host for each in plans}) > 1
    for each in plans:
        launch: Launch = each.request.get("answer", {})
        cards = [card.partition(" ")[0] for card in launch.get("cards", ())]
        where = [each.host] * spread + [f"GPU {','.join(cards)}"] * bool(cards)
        place = f" on {', '.join(where)}" if where else ""
        said = {*shared, *(_routine(launch) if launch else ())}
        own = [step for step in each.steps if step not in said]
        lines.append(": ".join(filter(None, [each.details["name"] + place, "; ".join(own)])))
    return tuple(lines)


def _command_line(action: Action, values: JobInputs) -> str:
    hidden = secret_axes(values)
    given: dict[str, Any] = _overrides(values) if values.get("variants") else dict(values)
    given["each"] = {key: MASK if key in hidden else text for key, text in (given.get("each") or {}).items()}
    given["command"] = [*(given.get("command") or ()), *given.get("args", ())]
    return action.command_line(given, [values["variants"]["name"]] if values.get("variants") else [])


async def plan(action: Action, context: ActionContext, values: JobInputs) -> Plan:
    points, placer = _points(values), Placer(action, context)
    known = await placer.known_jobs([point.inputs for point in points.values()])
    chosen, is_grid = _name(values, points, known), any(point.label for point in points.values())
    _chain(values, chosen)
    if len({each["name"] for each in chosen.values()}) < len(chosen):
        raise UsageProblem("two variants have the same name", "leave name out of the variants")
    taken, repeats = {job.name for job in known}, []
    if is_grid:
        repeats = _leave_out_repeats(chosen, known)
        _rename_taken(chosen, taken)
    if not chosen:
        raise Problem(
            f"the sweep has all of these values already, in {listed(repeats)}",
            "to run them again, give another --name, or remove those jobs",
        )
    for each in chosen.values():  # Or the host that has the name would be passed over, for one that has not.
        if each.get("any_host") and each["name"] in taken:
            raise Problem(f"a job is already named {each['name']}", "give another --name")
    plans: list[Plan] = []
    for label, each in chosen.items():
        try:
            plans.append(await placer.place(each, in_grid=bool(points[label].label)))
        except Problem as problem:
            if points[label].label or not label:
                raise type(problem)(
                    f"{each['name']}: " * bool(plans) + problem.message, problem.hint
                ) from None
            fit = ",".join(list(chosen)[: len(plans)])
            hint = "; ".join(
                filter(None, [problem.hint, fit and f"--variant {fit} launches those before it"])
            )
            raise type(problem)(f"variant {label}: {problem.message}", hint or None) from None
    hosts = ", ".join(dict.fromkeys(each.host for each in plans))
    waiting = sum(bool(each.details.get("waiting")) for each in plans)
    sweep = next(iter(chosen.values())).get("sweep")
    whole = plans[0]
    if sweep:
        noun = "job" if is_grid else "variant"
        name = sweep["name"] if noun == "job" else values["variants"]["name"]
        whole = Plan(
            host=plans[0].host,
            summary=f"Launch {len(plans)} {noun}{'s' * (len(plans) > 1)} of {name} on {hosts}"
            + f"; {waiting} will wait" * bool(waiting),
            steps=_steps(plans),
            details={"name": name, "variants": [each.to_json() for each in plans]},
        )
    remarks = [f"Left out, as the sweep has their values already: {listed(repeats)}."] * bool(repeats)
    remarks += [
        f"No --each fills in {each}, so the program gets it as it is." for each in grid.unfilled(values)
    ]
    warnings = [text for each in plans for text in each.warnings]
    if is_grid:
        warnings = _said_once(warnings, [each["name"] for each in chosen.values()])
    to_finish = "launch the rest with --variant, or fewer values of --each"
    if sweep and is_grid and all(MASK not in point.shown.values() for point in points.values()):
        to_finish = f"once every host answers, the same launch with --name {sweep['name']} starts the rest"
    return replace(
        whole,
        command=_command_line(action, values),
        warnings=tuple(dict.fromkeys([*remarks, *placer.remarks, *warnings])),
        kind="variants",
        request={
            "id": plans[0].request["id"],
            "variants": [replace(each, deliveries=()) for each in plans],
            "placer": placer,
            "to_finish": to_finish,
        },
        deliveries=tuple(delivery for each in plans for delivery in each.deliveries),
        question=next((each.question for each in plans if each.question), None),
    )


async def run(context: ActionContext, plan: Plan) -> Outcome:
    placer: Placer = plan.request["placer"]
    jobs: list[Job] = []
    problems: list[Problem] = []
    plans, said = plan.request["variants"], len(placer.remarks)
    for number, each in enumerate(plans):
        name = each.details["name"]
        context.report(f"Launching {name}", number / len(plans))
        try:
            # From the one id, so that repeating the whole launch repeats none of its parts.
            jobs.append(await placer.launch(context, each, f"{number:02x}{plan.request['id']}"))
        except Problem as problem:
            is_lost_link = isinstance(problem, Unreachable)
            problems.append(problem.at(name) if is_lost_link and plans[1:] else problem)
            if not (is_lost_link and placer.has_host_left(name)):
                break
    if len(problems) == 1 and not jobs:
        raise problems[0]
    if problems:
        rest = [each.details["name"] for each in plans[len(jobs) + len(problems) :]]
        raise Problem(
            f"{listed([job.name for job in jobs])} went ahead, but then " * bool(jobs)
            + "; ".join(problem.message for problem in problems)
            + f"; not tried: {listed(rest)}" * bool(rest),
            "; ".join(filter(None, [problems[-1].hint, plan.request["to_finish"]])),
        )
    hosts = ", ".join(dict.fromkeys(job.host for job in jobs))
    message = f"Launched {listed([job.name for job in jobs])} on {hosts}"
    if waiting := [job.name for job in jobs if job.state == "waiting"]:
        message += f"; waiting: {listed(waiting)}"
    message = ". ".join([message, *placer.remarks[said:]])
    document = [job.to_json() for job in jobs] if jobs[0].sweep else None
    return Outcome(message, jobs[0], document, compare=tuple(jobs) if jobs[1:] else ())


class VariantsKind(Kind):
    name = "variants"
    plans_others = True

    def fits(self, values: JobInputs) -> bool:
        return bool(values.get("variants") or values.get("each") or values.get("any_host"))

    async def plan_launch(self, action: Action, context: ActionContext, values: JobInputs) -> Plan:
        return await plan(action, context, values)

    async def run_launch(self, context: ActionContext, plan: Plan) -> Outcome:
        return await run(context, plan)
