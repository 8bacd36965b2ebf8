"""Fetch the source that a job ran."""

import asyncio
import shutil
from collections.abc import Collection
from pathlib import Path

from pitboard.backends.actions.action import Action, ActionContext, Outcome, Risk, Values
from pitboard.backends.agent.protocol import JobRef
from pitboard.backends.agent.protocol.source import READ_SOURCE, Manifest, Recorded
from pitboard.backends.agent.shared.safe_paths import folder_name, stays_inside
from pitboard.backends.hosts.pulling import FileList, Pull
from pitboard.backends.hosts.tally import explained
from pitboard.backends.model import units
from pitboard.backends.model.job import Job
from pitboard.backends.model.option import Option
from pitboard.backends.model.plan import Plan
from pitboard.backends.model.problem import Problem

TO = Option("to", "Into", "a new or empty folder here; by default NAME-code", "DIR")


def _objection(job: Job) -> Problem | None:
    why = "it ran no script that could be found, or an earlier release started it"
    return None if job.code else Problem(f"the source of {job.name} was not recorded: {why}")


async def recorded(context: ActionContext, job: Job) -> Recorded:
    return await context.fleet.session(job.host).ask(READ_SOURCE, JobRef(job=job.id))


async def fetch(
    context: ActionContext, job: Job, record: Recorded, names: Collection[str], folder: Path
) -> None:
    files = [file for file in record["files"] if file["path"] in names]
    listing = FileList(name=job.name, chain=job.id, files=files)
    pull = Pull(context.fleet.session(job.host), listing, folder, context.report, receipts=False)
    with explained(folder):
        await pull.run()
    if absent := [name for name in names if not (folder / name).is_file()]:
        raise Problem(f"the record of {job.name} on {job.host} has lost {absent[0]}")


def _finish(folder: Path, manifest: Manifest) -> None:
    """Links come last, so that nothing is written through one."""
    for name, file in manifest["files"].items():
        mode = (folder / name).stat().st_mode
        (folder / name).chmod(mode | (mode & 0o444) >> 2 if file["executable"] else mode & ~0o111)
    for name in filter(stays_inside, manifest["folders"]):
        (folder / name).mkdir(parents=True, exist_ok=True)
    for name, target in manifest["links"].items():
        path = folder / name
        if stays_inside(name) and all(
            each.resolve().is_relative_to(folder) for each in (path, path.parent / target)
        ):
            path.parent.mkdir(parents=True, exist_ok=True)
            path.symlink_to(target)


def _check_empty(folder: Path) -> None:
    with explained(folder):
        if folder.exists() and any(folder.iterdir()):
            raise Problem(f"{folder} is not empty", "name a new folder with --to")


async def plan_code(context: ActionContext, values: Values) -> Plan:
    job: Job = values["job"]
    usual = folder_name(job.name) + "-code"
    folder = Path(values.get("to") or usual).expanduser().resolve()
    _check_empty(folder)
    record = await recorded(context, job)
    if not (record["manifest"] and job.code):
        raise Problem(f"the source of {job.name} is no longer on {job.host}")
    sizes = [file["size"] for file in record["manifest"]["files"].values()]
    return Plan(
        host=job.host,
        summary=f"Fetch the source that {job.name} ran ({job.code}) to {folder}",
        steps=(f"copy it from its record (files: {len(sizes)}, {units.size(sum(sizes))})",),
        warnings=(f"Files that were too large to record: {job.code.left_out}.",) * bool(job.code.left_out),
        details={"name": job.name, "folder": str(folder), "files": len(sizes), "code": job.code.to_json()},
        request=(job, record),
    )


async def run_code(context: ActionContext, plan: Plan) -> Outcome:
    (job, record), folder = plan.request, Path(plan.details["folder"])
    _check_empty(folder)
    try:
        await fetch(context, job, record, record["manifest"]["files"], folder)
        with explained(folder):
            await asyncio.to_thread(_finish, folder, record["manifest"])
    except BaseException:  # Half of a source must not pass for the whole.
        for each in folder.iterdir() if folder.is_dir() else ():
            shutil.rmtree(each) if each.is_dir() and not each.is_symlink() else each.unlink()
        raise
    return Outcome(f"The source that {job.name} ran ({job.code}) is in {folder}", document=plan.details)


CODE = Action(
    name="code",
    key="{",
    title="Fetch code",
    help="fetch the source that a job ran, uncommitted edits included",
    example="pitboard code seg-2 --to /tmp/seg-2",
    risk=Risk.ADDS,
    planner=plan_code,
    run=run_code,
    subject="job",
    options=(TO,),
    objection=_objection,
)
