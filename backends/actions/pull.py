"""Fetch a job's results."""

import contextlib
import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import NamedTuple

from pitboard.backends.actions.action import Action, ActionContext, Outcome, Risk, Values
from pitboard.backends.actions.pull_part import Part, listed
from pitboard.backends.actions.several import Several
from pitboard.backends.agent.protocol.results import (
    PULLED,
    RESULTS,
    Pulled,
    ResultFile,
    ResultList,
    ResultsOf,
)
from pitboard.backends.agent.shared.safe_paths import folder_name
from pitboard.backends.hosts.pulling import Pull
from pitboard.backends.hosts.session import HostSession
from pitboard.backends.hosts.tally import Tally, explained, told
from pitboard.backends.model import option, units
from pitboard.backends.model.job import Job
from pitboard.backends.model.option import Option
from pitboard.backends.model.plan import Fresh, Plan
from pitboard.backends.model.problem import Problem

MOST_GAPS = 5  # that are spelt out
ELSEWHERE = "pitboard-job/elsewhere/"
TO = Option("to", "Into", "a folder here; by default NAME-results, after the chain's first job", "DIR")
ONLY = Option(
    "only", "Only", "best, last, or the path of a file or a folder", "WHAT", option.words, repeats=True
)


@dataclass(frozen=True)
class HostResults:
    session: HostSession
    of: ResultsOf
    listing: ResultList
    in_part: bool = False


class JobResults(NamedTuple):
    found: list[HostResults]
    missing: list[str]  # why any other node did not answer
    meanings: list[str]  # of best and last


def _folder(listing: ResultList, destination: Path | None) -> Path:
    usual = folder_name(listing["name"]) + "-results"
    return (destination or Path(usual)).expanduser().absolute()


def _version(file: ResultFile) -> tuple[object, ...]:
    return file["path"], *file["stamp"], file.get("changed")


async def _list(session: HostSession, of: ResultsOf) -> HostResults:
    return HostResults(session, of, await session.ask(RESULTS, of))


async def _list_nodes(
    context: ActionContext, job: Job, part: Part | None
) -> tuple[list[HostResults], list[str]]:
    """The results of each node that answers, and why any other does not.

    The files of all but the first go under nodes/HOST, apart from those that the first has too.
    """
    found: list[HostResults] = []
    shared, problems = set(), []
    for index, node in enumerate(job.parts):
        try:
            found.append(await _list(context.fleet.session(node.host), {"job": node.id}))
        except Problem as problem:
            problems.append(problem)
            continue
        if part:
            found[-1] = replace(found[-1], listing=await part.narrow(node, found[-1].listing), in_part=True)
        listing = found[-1].listing
        if index:
            under = "nodes/" + re.sub(r"[^\w@-]+", "-", node.host)
            own = [file for file in listing["files"] if _version(file) not in shared]
            listing["files"] = [file | {"path": f"{under}/{file['path']}"} for file in own]
        else:
            shared = set(map(_version, listing["files"]))
    if not found:
        raise problems[0]
    if part:
        part.check_found()
    return found, [problem.message for problem in problems]


async def _part(context: ActionContext, job: Job, only: Sequence[str] | None) -> Part | None:
    if not only:
        return None
    part = Part(context, job, ["best", "last"] if only in (["best,last"], ["last,best"]) else only)
    await part.resolve()
    return part


async def _look(context: ActionContext, job: Job, only: Sequence[str] | None = None) -> JobResults:
    part = await _part(context, job, only)
    return JobResults(*await _list_nodes(context, job, part), part.meanings if part else [])


async def _pull(
    context: ActionContext,
    job: Job,
    destination: Path | None,
    only: Sequence[str] | None = None,
    known: JobResults | None = None,
) -> tuple[Path, Tally]:
    if not known:
        context.report(f"listing the results of {job.name}", None)
    found, missing, meanings = known or await _look(context, job, only)
    folder = _folder(found[0].listing, destination)
    tally = await _fetch(context, job.name, found, missing, folder)
    tally.remarks[:0] = meanings
    return folder, tally


async def _fetch(
    context: ActionContext, name: str, found: list[HostResults], missing: list[str], folder: Path
) -> Tally:
    """Copies all that it can, and then fails if anything is left."""
    tally, left = Tally(f"pulling {name}", 0, context.report), list[str]()
    for results in found:
        session, listing = results.session, results.listing
        with explained(folder):
            pull = Pull(session, listing, folder, context.report)
            await pull.run()
        node = f"{session.name}: " * (len(found) > 1)
        left += [node + each for each in (*listing["gaps"], *pull.missed)]
        tally.copied += pull.tally.copied
        tally.remarks += [node + each for each in (*listing["remarks"], *pull.tally.remarks)]
        if not (listing["gaps"] or pull.missed):
            with contextlib.suppress(Problem):  # It would only go on counting as unpulled.
                done = Pulled(**results.of, marks=listing["marks"], unwanted=False, in_part=results.in_part)
                await session.ask(PULLED, done)
    if any(file["path"].startswith(ELSEWHERE) for file in found[0].listing["files"]):
        tally.remarks.append(f"what was written outside its folder is in {ELSEWHERE}")
    if left := [*missing, *left]:
        more = [f"and {len(left) - MOST_GAPS} more like these"] * (len(left) > MOST_GAPS)
        said = "; ".join([*left[:MOST_GAPS], *more])
        raise Problem(
            told(tally, f"only part of {name} was pulled to {folder}: {said}"),
            "pull again once every node is back"
            if missing
            else "put that right and pull again, or copy the rest with rsync or scp",
        )
    return tally


async def pull_job(context: ActionContext, job: Job, destination: Path | None) -> Path:
    """Returns only if every result is here."""
    folder, tally = await _pull(context, job, destination)
    for remark in tally.remarks:
        context.report(remark, None)
    return folder


async def pull_strays(context: ActionContext, session: HostSession, rented: float) -> Path:
    """The new files on a rented host that are no job's known result. Returns only if all are here."""
    context.report(f"looking for other new files on {session.name}", None)
    found, folder = [await _list(session, {"rented": rented})], Path(f"{session.name}-files").absolute()
    for remark in (await _fetch(context, f"what is new on {session.name}", found, [], folder)).remarks:
        context.report(remark, None)
    return folder


async def plan_pull(context: ActionContext, values: Values) -> Plan:
    job: Job = values["job"]
    found, missing, meanings = results = await _look(context, job, values.get("only"))
    listings = [each.listing for each in found]
    folder = _folder(listings[0], Path(values["to"]) if values.get("to") else None)
    if values.get("under") or values.get("called"):
        own = _folder({**listings[0], "name": values["called"] or listings[0]["name"]}, None)
        folder = Path(values["under"] or ".").expanduser().absolute() / own.name
    sizes = [file["stamp"][0] for listing in listings for file in listing["files"]]
    files, size = len(sizes), sum(sizes)
    gaps = [gap for listing in listings for gap in listing["gaps"]] + missing
    what = "its chain's checkpoints, outputs and logs"
    if values.get("only"):
        what = "; ".join([f"only {', '.join(values['only'])}", *meanings])
    return Plan(
        host=job.host,
        summary=f"Pull the results of {job.name} from {', '.join(job.hosts)} to {folder}",
        steps=(
            f"copy {what} (files: {files}, {units.size(size)})",
            "skip those that are here already, and keep both where a file here differs",
        ),
        warnings=tuple(f"Some results may be missed: {gap}." for gap in gaps[:MOST_GAPS]),
        details={"name": job.name, "folder": str(folder), "files": files, "bytes": size}
        | {"largest": listed(file for listing in listings for file in listing["files"])},
        request=(job, values.get("only"), Fresh(results)),
    )


async def run_pull(context: ActionContext, plan: Plan) -> Outcome:
    job, only, results = plan.request
    folder, tally = await _pull(context, job, Path(plan.details["folder"]), only, results.take())
    return Outcome(
        told(tally, f"Pulled {job.name} to {folder} ({tally.copied} new or changed)"),
        document={**plan.details, "copied": tally.copied, "remarks": tally.remarks},
    )


def _apart(values: Values, job: Job) -> Values:
    """Each of several jobs gets a folder of its own, also if two hosts have one name."""
    twins = sum(each.name == job.name for each in values["jobs"]) > 1
    own = f"{job.name}-{job.id[:6]}" if twins else None
    return {**values, "to": None, "under": values.get("to"), "called": own}


EACH = Several("Pull", plan_pull, run_pull, values_for=_apart)
PULL = Action(
    name="pull",
    key="P",
    title="Pull",
    help="fetch a job's checkpoints, outputs and logs",
    example="pitboard pull seg-2 --host marvin --to results/seg",
    risk=Risk.ADDS,
    planner=EACH.plan,
    run=EACH.run,
    subject="job",
    several=True,
    options=(TO, ONLY),
)
