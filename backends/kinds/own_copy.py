"""Plans a launch or an increment to run in a copy of its own, and sends the source before it starts."""

import asyncio
import contextlib
import os
import re
from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from pitboard.backends.actions import push
from pitboard.backends.actions.action import ActionContext, Values
from pitboard.backends.agent.protocol.source import COPIES, Copy
from pitboard.backends.agent.shared.safe_paths import folder_name, is_within, stays_inside
from pitboard.backends.agent.shared.source_names import is_source
from pitboard.backends.ec2.api import rentals
from pitboard.backends.ec2.groups import hosts_of
from pitboard.backends.hosts.pushing import Push
from pitboard.backends.hosts.source_tree import Contents, Edited, SourceTree, project_of
from pitboard.backends.hosts.tally import explained
from pitboard.backends.kinds.command import Kind
from pitboard.backends.kinds.inputs import JobInputs
from pitboard.backends.model import units
from pitboard.backends.model.copy_options import COPY_OPTIONS
from pitboard.backends.model.host import LOCAL
from pitboard.backends.model.job import Job
from pitboard.backends.model.plan import Delivery, Fresh, Plan, Source
from pitboard.backends.model.problem import Problem, UsageProblem

MOST_TEXT = 2 << 20  # of new code, that an increment's plan is given to read
ATTEMPTS = 4  # at sending a folder that is being edited
PAUSE = 0.1  # seconds between them, in which an editor finishes saving
Planner = Callable[[JobInputs], Awaitable[Plan]]


@dataclass(frozen=True)
class Place:
    """From --cwd: a path on the host is where copies are made, and a relative one is a folder in the copy."""

    above: str | None
    inside: str

    @classmethod
    def of(cls, cwd: str | None, origin: Path | None) -> "Place":
        if "{name}" in (cwd or ""):
            raise UsageProblem("a copy is the job's own, so --cwd needs no {name}", "leave --cwd out")
        if cwd and origin and Path(cwd).expanduser().is_relative_to(origin):
            cwd = os.path.relpath(os.path.expanduser(cwd), origin)
        if cwd and cwd.startswith(("/", "~")):
            return cls(cwd.rstrip("/"), "")
        inside = os.path.normpath(cwd or ".")
        if inside != "." and not stays_inside(inside):
            raise UsageProblem(f"--cwd {cwd} leads out of the copy", "name a folder within it")
        return cls(None, "" if inside == "." else inside)

    def new_folder(self, name: str) -> str:
        stem = folder_name(name.encode("ascii", "replace").decode())[:40] or "job"
        return f"{'~' if self.above is None else self.above}/{COPIES}/{stem}-{os.urandom(3).hex()}"


def _check_options(kind: Kind, values: JobInputs) -> None:
    used = [each.flag for each in COPY_OPTIONS if values.get(each.name)]
    if used and kind.installs_itself:
        raise UsageProblem(f"{used[0]} is for a job that runs a command of yours", "leave it out")
    if values.get("copy") and values.get("code_of"):
        raise UsageProblem("--copy and --code-of each name the code to run", "leave one out")
    if used and not values.get("copy") and (values.get("include") or not values.get("code_of")):
        raise UsageProblem(f"{used[-1]} is for a job in a copy of a folder", "name that folder with --copy")


def _links(values: JobInputs, beside: str) -> dict[str, str]:
    parts = (each.partition("=") for each in values.get("link") or ())
    return {name: place or f"{beside}/{name}" for name, _, place in parts}


async def _read(values: JobInputs) -> tuple[Source, SourceTree]:
    """Once for all the variants of a launch."""
    folder = push.existing_folder(Path(values["copy"]), "--copy")
    if Path.home().resolve().is_relative_to(folder):
        raise Problem(f"{folder} holds all of your home folder", "give --copy the project's own folder")
    key, known = (folder, tuple(values.get("include") or ()), tuple(_links(values, ""))), values["trees"]
    if key not in known:
        with explained(folder):
            known[key] = Source(*key, os.urandom(8).hex()), await asyncio.to_thread(SourceTree, *key)
    return known[key]


def _check_script(tree: SourceTree, words: Sequence[str], setup: str | None, copy: Copy, inside: str) -> None:
    """It may be ignored, or hold a token. An increment must not learn that after its stop."""
    if inside and inside not in tree.paths:
        raise Problem(f"there is no folder {inside} in the copy of {tree.folder}", "check --cwd")
    script = next((word for word in words if word.endswith((".py", ".sh"))), "")
    name = os.path.normpath(os.path.join(inside, script))
    if not (re.fullmatch(r"[\w./-]+", script) and stays_inside(name)) or name in tree.paths:
        return
    if any(
        is_within(name, each) for each in (*copy["links"], *(f["path"] for f in tree.files if "link" in f))
    ):
        return
    if name in tree.chosen.left_out:
        hint = f"pass the token with --env instead, or add --include {name}"
        raise Problem(f"{name} holds a credential, so it is not copied", hint)
    if (tree.folder / name).exists():
        raise Problem(f"{name} is ignored, so it is not copied", f"add --include {name}")
    if not setup and "-m" not in words and words[0] != script.rpartition("/")[2]:  # or it may lie elsewhere
        raise Problem(f"there is no {name} in {tree.folder}", "check --copy, --cwd and the command")


def _texts(tree: SourceTree) -> dict[str, str]:
    texts, room = {}, MOST_TEXT
    for file in sorted(tree.files, key=lambda file: file["path"].count("/")):
        name = file["path"]
        if (
            "stamp" in file
            and is_source(name)
            and not name.endswith((".ipynb", ".md"))
            and file["stamp"][0] <= room
        ):
            with contextlib.suppress(FileNotFoundError):  # That is seen when it is sent.
                texts[name] = (tree.folder / name).read_text("utf-8", "replace")
            room -= file["stamp"][0]
    return texts


def _sending(plan: Plan, tree: SourceTree, deliveries: Sequence[Delivery], step: str) -> Plan:
    amount = f"files: {tree.count:,}, {units.size(tree.size)}"
    question, heaviest = None, tree.is_huge and tree.heaviest()
    if heaviest:
        question = (
            f"{tree.folder} is large ({amount}), most of all {heaviest}, and each job gets a copy. "
            f"To leave that out, put it in .gitignore, or add --link {heaviest}=FOLDER."
        )
    return replace(
        plan,
        steps=(f"send what the host lacks of {tree.folder} ({amount}), {step}", *plan.steps),
        warnings=(
            *filter(None, [question]),
            *plan.warnings,
            *tree.chosen.about_credentials(),
            *tree.chosen.remarks[:5],
        ),
        details={
            **plan.details,
            "copy": {"source": str(tree.folder), "files": tree.count, "bytes": tree.size},
        }
        | tree.chosen.to_json(),
        deliveries=tuple(deliveries),
        question=question,
    )


def _beside(context: ActionContext, host: str, folder: Path, place: Place) -> str:
    """Where the host most likely has the folder's data: where `push` would have put the folder."""
    if place.above is not None:
        return place.above
    return str(folder) if context.fleet.session(host).is_local else f"~/{folder.name}"


def _in_copy(values: JobInputs, copy: Copy, place: Place) -> JobInputs:
    cwd = os.path.join(copy["folder"], place.inside).rstrip("/")
    return {**values, "cwd": cwd, "own_copy": {**copy, "cwd": place.inside or place.above}}


async def _original(context: ActionContext, wanted: str, hosts: Sequence[str]) -> Job:
    await context.fleet.session(hosts[0]).read_jobs()
    there = [job for job in context.fleet.jobs() if job.name == wanted and hosts[0] in job.hosts]
    job = there[0] if len(there) == 1 else context.fleet.find_job(wanted)
    if not job.code:
        raise Problem(f"the source of {job.name} was not recorded", "launch with --copy")
    if lacking := [host for host in hosts if host not in (job.hosts if job.copy else job.hosts[:1])]:
        hint = f"fetch it with `pitboard code {job.name} --to DIR`, and launch with --copy DIR"
        raise Problem(f"the source of {job.name} is not on {lacking[0]}", hint)
    return job


async def _plan_same_code(
    context: ActionContext, values: JobInputs, hosts: list[str], planner: Planner
) -> Plan:
    job, place = await _original(context, values["code_of"], hosts), Place.of(values.get("cwd"), None)
    assert job.code
    origin = (job.copy or {}).get("origin")
    folder = place.new_folder(values.get("name") or job.name)
    copy = Copy(
        folder=folder, like=job.id, origin=origin, links=_links(values, place.above or job.cwd or "~")
    )
    plan = await planner(_in_copy(values, copy, place))
    lost = [f"{job.code.left_out} files of {job.name} were too large to record, and are not in the copy."]
    step = f"make a copy of the source that {job.name} ran ({job.code})"
    return replace(
        plan, steps=(step, *plan.steps), warnings=(*plan.warnings, *lost * bool(job.code.left_out))
    )


def for_move(context: ActionContext, values: JobInputs, job: Job, host: str) -> JobInputs:
    """The values for a waiting job's launch on another host, to which its recorded source is sent."""
    assert job.copy
    origin, place = job.copy.get("origin"), Place.of(job.copy.get("cwd"), None)
    beside = _beside(context, host, Path(origin), place) if origin else place.above or "~"
    links = {name: f"{beside}/{name}" for name in job.copy.get("links", {})} | _links(values, beside)
    copy = Copy(folder=place.new_folder(job.name), origin=origin, ticket=os.urandom(8).hex(), links=links)
    return _in_copy({**values, "copy": "", "code_of": "", "link": []}, copy, place)


async def plan_launch(context: ActionContext, kind: Kind, values: JobInputs, planner: Planner) -> Plan:
    values = {"trees": {}, **values}
    if kind.plans_others:
        return await planner(values)
    _check_options(kind, values)
    hosts = hosts_of(values.get("host")) or [LOCAL]
    if values.get("code_of"):
        return await _plan_same_code(context, values, hosts, planner)
    if not values.get("copy"):
        return await planner(values)
    source, tree = await _read(values)
    is_local = context.fleet.session(hosts[0]).is_local
    place = Place.of(values.get("cwd"), tree.folder if is_local else None)
    beside = _beside(context, hosts[0], tree.folder, place)
    copy = Copy(
        folder=place.new_folder(values.get("name") or tree.folder.name),
        origin=str(tree.folder),
        ticket=source.ticket,
        links=_links(values, beside),
        if_there={name: f"{beside}/{name}" for name in tree.data_folders()},
    )
    if kind.reads_source or (values.get("restarts") and not values.get("resume_with")):  # for a way to resume
        with explained(tree.folder):
            copy["texts"] = await asyncio.to_thread(_texts, tree)
    _check_script(tree, values.get("command") or (), values.get("setup"), copy, place.inside)
    plan = await planner(_in_copy(values, copy, place))
    deliveries = [Delivery(source, host, copy["folder"], Fresh(tree), values.get("near")) for host in hosts]
    return _sending(plan, tree, deliveries, "and run in a copy that is the job's own")


async def plan_increment(context: ActionContext, kind: Kind, values: JobInputs, planner: Planner) -> Plan:
    _check_options(kind, values)
    if not values.get("copy"):
        return await planner(values)
    job, own = values["job"], values["job"].copy or {}
    if job.group and not own:
        said = f"{job.name} ran in place on several hosts, so it cannot move to a copy"
        raise Problem(said, "push the code to each, and increment")
    source, tree = await _read({"trees": {}, **values})
    place = Place.of(own.get("cwd"), None)
    with explained(tree.folder):
        texts = await asyncio.to_thread(_texts, tree)
    copy = Copy(
        folder=own.get("folder") or place.new_folder(job.name),
        origin=str(tree.folder),
        ticket=source.ticket,
        links=_links(values, _beside(context, job.host, tree.folder, place) if own else job.cwd or "~"),
        texts=texts,
    )
    _check_script(tree, values.get("arguments") or job.arguments, job.setup, copy, place.inside)
    plan = await planner({**values, "own_copy": copy})
    # Each node has the copy in its own home folder.
    folder = re.sub(f"^.*(?=/{COPIES}/)", "~", copy["folder"]) if place.above is None else copy["folder"]
    deliveries = [Delivery(source, host, folder, Fresh(tree)) for host in job.hosts]
    where = "in place of its parent's code" if own else f"for a copy in which {job.name}'s outputs are linked"
    return _sending(plan, tree, deliveries, where)


def project_values() -> dict[str, str]:
    here = Path.cwd()
    if not (project := project_of(here)):
        return {}
    inside = {"cwd": str(here.relative_to(project))} if here != project else {}
    return {"copy": os.path.relpath(project), **inside}


def ways_to_copy(job: Job, values: Values) -> dict[str, Values]:
    name = f"copy of {job.name}"
    if not job.copy:  # It would run what its folder holds today.
        is_whole = job.code and job.code.root == job.cwd and not job.group
        same = {**values, "cwd": None, "code_of": job.name}
        return {name: values, **({f"{name}, same code": same} if is_whole else {})}
    links = [f"{path}={place}" for path, place in job.copy.get("links", {}).items()]
    origin = job.copy.get("origin")
    today = {**values, "code_of": None, "copy": origin, "link": links or None}
    return {
        f"{name}, same code": values,
        **({f"{name}, today's code": today} if origin and os.path.isdir(origin) else {}),
    }


async def _send(context: ActionContext, tree: SourceTree, deliveries: Sequence[Delivery]) -> None:
    contents, ticket = await asyncio.to_thread(Contents, tree), deliveries[0].source.ticket
    for host, near in {each.host: each.near for each in deliveries}.items():
        await contents.send(context.fleet.session(host), ticket, near, context.report)
    for each in deliveries if tree.credentials else ():
        session = context.fleet.session(each.host)
        folder = await push.destination_of(session, tree.folder, each.folder)
        rentals.note_credentials(session.name, [f"{folder}/{name}" for name in tree.chosen.credentials])
        named = Push(session, tree.folder, folder, tree.credentials, context.report)
        await named.run()
        if named.missed:
            raise Edited(named.missed[0])


async def _deliver(context: ActionContext, plan: Plan, source: Source) -> None:
    """An edit meanwhile starts it afresh, so that every host gets the folder as it was at one moment."""
    deliveries = [each for each in plan.deliveries if each.source == source]
    tree = [each.tree.take() for each in deliveries][-1]
    for _ in range(ATTEMPTS):
        tree = tree or await asyncio.to_thread(SourceTree, source.folder, source.include, source.linked)
        if tree.is_huge and not plan.question:
            raise Problem(
                f"{source.folder} has grown to {units.size(tree.size)} since the plan", "launch again"
            )
        try:
            return await _send(context, tree, deliveries)
        except Edited as edited:
            tree, name = None, str(edited)
            await asyncio.sleep(PAUSE)
    raise Problem(
        f"{name} keeps changing while the code is sent", "if a program writes to it, put it in .gitignore"
    )


async def deliver(context: ActionContext, plan: Plan) -> None:
    for source in dict.fromkeys(each.source for each in plan.deliveries):
        with explained(source.folder):
            await _deliver(context, plan, source)
