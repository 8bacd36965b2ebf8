"""Commands about how runs went: logs, wait, read, open and compare."""

import asyncio
import codecs
import importlib
import json
import os
import sys
from argparse import Namespace
from collections.abc import AsyncIterator, Sequence

from pitboard.backends.actions.several import last_of_chains
from pitboard.backends.cockpit import Cockpit
from pitboard.backends.model import comparison, units
from pitboard.backends.model.chain import Chain, Leg
from pitboard.backends.model.curves import Failure
from pitboard.backends.model.job import Job
from pitboard.backends.model.problem import Problem, UsageProblem
from pitboard.backends.model.run import Run
from pitboard.cli.terminal import complain, has_terminal, print_json, print_table, say


async def find_jobs(cockpit: Cockpit, arguments: Namespace, names: Sequence[str]) -> list[Job]:
    cockpit.include(arguments.hosts, usual=not arguments.hosts)
    return await cockpit.find_jobs(names, catch_up=True)


async def _print_as_json(job: Job, stream: AsyncIterator[bytes]) -> None:
    """A piece at a time. Whatever ends the stream, the document is closed."""
    decoder = codecs.getincrementaldecoder("utf-8")("replace")
    opening, _, closing = json.dumps({"id": job.id, "name": job.name, "log": ""}, indent=2).rpartition('"')
    data = await anext(stream, b"")  # If there is no log to be had, nothing is printed.
    try:
        sys.stdout.write(opening + json.dumps(decoder.decode(data))[1:-1])
        async for data in stream:
            sys.stdout.write(json.dumps(decoder.decode(data))[1:-1])
    finally:
        print(json.dumps(decoder.decode(b"", final=True))[1:] + closing, flush=True)


async def logs(cockpit: Cockpit, arguments: Namespace) -> None:
    (job,) = await find_jobs(cockpit, arguments, [arguments.job])
    stream = cockpit.stream_log(job, arguments.follow, arguments.raw, arguments.node, arguments.rank)
    if arguments.json:
        await _print_as_json(job, stream)
        return
    async for data in stream:
        sys.stdout.buffer.write(data)
        sys.stdout.buffer.flush()


def _explain(failure: Failure) -> None:
    places = [
        f"{name} {value}"
        for name, value in (("rank", failure.rank), ("line", failure.line))
        if value is not None
    ]
    say(f"Failure ({', '.join([failure.kind, *places])}): {failure.message}")
    if failure.hint:
        say(f"  {failure.hint}")


async def _report_end(cockpit: Cockpit, job: Job, quiet: bool) -> dict[str, object]:
    warnings = await cockpit.warnings_of(job)
    for warning in warnings:
        complain(f"warning: {warning}")
    if not quiet:
        code = f" (exit {job.exit_code})" if job.exit_code else ""
        say(": ".join(filter(None, [job.name, job.state + code, job.note])))
        if job.failure:
            _explain(job.failure)
        if job.waste.words:
            say(f"Wasted: {job.waste.words}" + (f". {job.waste.advice}." if job.waste.advice else ""))
        if job.bad_resume:
            say(f"It made no progress from {job.checkpoint}; `increment` offers the checkpoint before.")
    return job.to_json() | {"warnings": warnings}


async def wait(cockpit: Cockpit, arguments: Namespace) -> int:
    cockpit.include(arguments.hosts, usual=not arguments.hosts)
    jobs = await cockpit.find_jobs(arguments.jobs, catch_up=True, sweeps=True)
    ended = [
        await _report_end(cockpit, await cockpit.wait(job), arguments.json) for job in last_of_chains(jobs)
    ]
    if arguments.json:
        print_json(ended if arguments.jobs[1:] or jobs[0].is_of_sweep(arguments.jobs[0]) else ended[0])
    return 0 if all(job["state"] == "succeeded" for job in ended) else 1


def _check_export(cockpit: Cockpit, arguments: Namespace) -> None:
    if arguments.export:
        cockpit.check_export(arguments.export, overwrite=arguments.yes)


async def _export(cockpit: Cockpit, chains: Sequence[Chain], arguments: Namespace) -> None:
    if arguments.export and arguments.dry_run:
        complain(f"a dry run, so {arguments.export} was not written")
    elif arguments.export:
        count = await cockpit.export(chains, arguments.export)
        say(f"Wrote {count:,} points to {arguments.export}", to_stderr=True)


async def read(cockpit: Cockpit, arguments: Namespace) -> None:
    _check_export(cockpit, arguments)
    digest = await cockpit.read_path(arguments.file, every_point=bool(arguments.export))
    await _export(cockpit, [Chain((Leg(arguments.file, Run(digest=digest)),))], arguments)
    if arguments.json:
        print_json(digest.to_json())
        return
    say(" · ".join([f"Format: {digest.format}", *([digest.progress.label] if digest.progress else [])]))
    if digest.series:
        print_table(
            ["SERIES", "POINTS", "FIRST", "LAST", "BEST", "MEAN"],
            (
                [name, each.points, *map(units.number, (each.first, each.last, each.best, each.mean))]
                for name, each in digest.series.items()
            ),
        )
    else:
        say("No curves were found. A pattern under [logs] in the config can add some.")
    for name, value in digest.facts.items():
        say(f"{name}: {units.DASH if value is None else value}")
    for warning in digest.warnings:
        say(f"Warning: {warning}")
    if digest.failure:
        _explain(digest.failure)


async def open_paths(cockpit: Cockpit, arguments: Namespace) -> int | None:
    paths = [cockpit.open_path(name) for name in arguments.files]
    if arguments.json or not (sys.stdout.isatty() and sys.stderr.isatty()):
        raise Problem("the viewer needs a terminal", "for a summary use `pitboard read`")
    if not sys.stdin.isatty():  # The log took standard input, so keys come from the terminal itself.
        os.dup2(os.open(os.ttyname(sys.stdout.fileno()), os.O_RDWR), 0)
    if not any(path.is_remote for path in paths):  # A host may ask something, which needs the screen.
        cockpit.follow_open_paths()
    await asyncio.to_thread(importlib.import_module, "pitboard.cli.screens")  # while the worker reads
    from pitboard.cli.screens import open_viewer

    return await open_viewer(cockpit, paths)


async def compare(cockpit: Cockpit, arguments: Namespace) -> int | None:
    target = comparison.MetricTarget.parse(arguments.target) if arguments.target else None
    if arguments.smooth < 1 or (target and arguments.by):
        raise UsageProblem(
            "--smooth needs 1 or more" if arguments.smooth < 1 else "give --by or --target, not both"
        )
    _check_export(cockpit, arguments)
    cockpit.include(arguments.hosts, usual=not arguments.hosts)
    subjects = await cockpit.sort_names(arguments.jobs)
    jobs = [each for each in subjects if isinstance(each, Job)]
    of_jobs, chains = iter(await cockpit.read_chains(jobs)), list[Chain]()
    for subject in subjects:
        if isinstance(subject, Job):
            chains.append(next(of_jobs))
        else:
            chains += (Chain((leg,)) for leg in await cockpit.read_runs(subject, bool(arguments.export)))
    metric = arguments.by and comparison.metric_named(chains, arguments.by)
    result = comparison.compare(chains, target, metric, arguments.smooth)
    for leg in (leg for chain in chains for leg in chain.legs if leg.run.read < 1):
        complain(f"only {leg.run.read:.0%} of the log of {leg.name} could be read")
    for leg in (chain.legs[-1] for chain in chains if not chain.legs[-1].job):
        for warning in leg.run.digest.warnings:
            complain(f"{leg.name}: {warning}")
    await _export(cockpit, chains, arguments)
    if arguments.json:
        print_json(result.to_json())
    elif has_terminal() and not (arguments.table or arguments.export or metric or arguments.smooth > 1):
        from pitboard.cli.screens import open_comparison  # It loads Textual.

        return await open_comparison(
            cockpit, jobs, [each for each in subjects if isinstance(each, str)], target
        )
    else:
        header, *rows = result.table()
        print_table(header, rows)
    return 0
