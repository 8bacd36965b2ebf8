"""Copy a folder to a host."""

import asyncio
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from pitboard.backends.actions.action import Action, ActionContext, Outcome, Risk, Values
from pitboard.backends.agent.protocol.copying import OFFER, PushOffer
from pitboard.backends.ec2.api import rentals
from pitboard.backends.ec2.groups import rented_groups
from pitboard.backends.hosts.pushing import Push, size_of
from pitboard.backends.hosts.sending import FilesToSend, choose
from pitboard.backends.hosts.session import HostSession
from pitboard.backends.hosts.tally import explained, told
from pitboard.backends.model import units
from pitboard.backends.model.copy_options import INCLUDE
from pitboard.backends.model.option import Option
from pitboard.backends.model.plan import Fresh, Plan
from pitboard.backends.model.problem import Problem
from pitboard.backends.worker import Worker

FOLDER = Option("folder", "Folder", "the folder here to copy; by default the current one", "DIR")
TO = Option("to", "Into", "the folder there; by default one of the same name in the home folder", "DIR")


@dataclass
class PushRequest:
    others: Sequence[str]  # the hosts of a rented group, after the plan's own
    include: Sequence[str]
    chosen: Fresh[FilesToSend]


def existing_folder(source: Path, flag: str = FOLDER.flag) -> Path:
    source = source.expanduser().resolve()
    if not source.is_dir():
        raise Problem(f"there is no folder {source} to copy", f"name an existing one with {flag}")
    return source


async def select(source: Path, include: Sequence[str]) -> FilesToSend:
    source, worker = existing_folder(source), Worker("choosing files")  # Connecting has the other core.
    try:
        chosen = await worker.call(choose, source, include)
    finally:
        await worker.close()
    if not chosen.files:
        raise Problem(
            "; ".join(
                [f"{source} holds nothing that is not ignored", *chosen.about_credentials(), *chosen.remarks]
            ),
            "check the folder and its .gitignore",
        )
    return chosen


async def destination_of(session: HostSession, source: Path, destination: str | None) -> str:
    there = await session.ask(OFFER, PushOffer(folder=destination or "./" + source.name, files=[]))
    if session.is_local and Path(there["folder"]).resolve().is_relative_to(source):
        raise Problem(f"{source} would be copied into itself", "name another place with --to")
    return there["folder"]


async def _push(context: ActionContext, host: str, chosen: FilesToSend, destination: str | None) -> Push:
    session = context.fleet.session(host)
    folder = await destination_of(session, chosen.source, destination)
    push = Push(session, chosen.source, folder, chosen.files, context.report)
    push.tally.remarks += [*chosen.about_credentials(), *chosen.remarks]
    push.tally.remarks += [f"{name} was not copied, as it has gone" for name in chosen.gone]
    rentals.note_credentials(push.session.name, [f"{push.folder}/{name}" for name in chosen.credentials])
    with explained(chosen.source):
        await push.run()
    return push


async def push_folder(context: ActionContext, host: str, source: Path, include: Sequence[str]) -> str:
    """Returns the folder's absolute path on the host."""
    push = await _push(context, host, await select(source, include), None)
    for remark in push.tally.remarks:
        context.report(remark, None)
    return push.folder


async def plan_push(context: ActionContext, values: Values) -> Plan:
    hosts = rented_groups().get(values["host"], ())
    host = hosts[0] if hosts else values["host"]
    include = values.get("include") or ()
    source, session = existing_folder(Path(values.get("folder") or ".")), context.fleet.session(host)
    asking = asyncio.create_task(destination_of(session, source, values.get("to")))  # It connects meanwhile.
    try:
        chosen = await select(source, include)
        folder = await asking
    finally:
        asking.cancel()
        await asyncio.gather(asking, return_exceptions=True)
    files, size = sum("stamp" in file for file in chosen.files), size_of(chosen.files)
    return Plan(
        host=session.name,
        summary=f"Copy {source} to {folder} on {', '.join(hosts) or session.name}",
        steps=(
            f"copy what git would not ignore (files: {files}, {units.size(size)})",
            "skip those that are there already, and leave any that the host has changed since",
        ),
        warnings=tuple(chosen.about_credentials()),
        request=PushRequest(hosts[1:], include, Fresh(chosen)),
        details={"source": str(source), "folder": folder, "files": files, "bytes": size} | chosen.to_json(),
    )


async def run_push(context: ActionContext, plan: Plan) -> Outcome:
    request: PushRequest = plan.request
    chosen = request.chosen.take() or await select(Path(plan.details["source"]), request.include)
    push = await _push(context, plan.host, chosen, plan.details["folder"])
    tally, others = push.tally, request.others
    for host in others:
        more = (await _push(context, host, chosen, push.folder)).tally
        tally.copied += more.copied
        tally.remarks += [f"{host}: {remark}" for remark in more.remarks if remark not in tally.remarks]
    hosts = ", ".join([plan.host, *others])
    document = {**plan.details, **chosen.to_json(), "copied": tally.copied, "remarks": tally.remarks}
    summary = f"Copied {push.source} to {push.folder} on {hosts} ({tally.copied} new or changed)"
    return Outcome(told(tally, summary), document=document)


PUSH = Action(
    name="push",
    key="T",
    title="Copy folder",
    help="copy a folder to a host, without credentials or what git ignores",
    example="pitboard push marvin --folder ~/seg --to work/seg",
    risk=Risk.ADDS,
    planner=plan_push,
    run=run_push,
    subject="host",
    options=(FOLDER, TO, INCLUDE),
)
