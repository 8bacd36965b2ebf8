"""A closer look at a host: the doctor, and its processes."""

import asyncio
import os
import time
from argparse import Namespace

from pitboard.backends.cockpit import Cockpit
from pitboard.backends.doctor import wording
from pitboard.backends.doctor.report import Checkup
from pitboard.backends.model import units
from pitboard.backends.model.host import LOCAL
from pitboard.backends.model.problem import Problem, UsageProblem
from pitboard.backends.model.process import ORDERS, STRANDED_HINT, HostProcess
from pitboard.cli.reports import find_jobs
from pitboard.cli.terminal import complain, print_json, print_table, say


async def _examine(cockpit: Cockpit, host: str, imports: bool) -> Checkup | Problem:
    try:
        async for report, stage in cockpit.examine(host, imports):
            if stage is None:
                return report
            say(f"{host}: {stage}", to_stderr=True)
    except Problem as problem:
        return problem
    raise AssertionError("the last report has no stage")


def _print(report: Checkup) -> None:
    say(f"{report.name}: {wording.tally(report)}")
    for line in wording.finding_lines(report) if report.findings else ():
        say(f"{line.label} {line.text or line.remark}")
    say("")
    for line in wording.inventory_lines(report):
        rest = "  ".join(filter(None, [line.text, line.remark]))
        say(f"{line.label.ljust(wording.LABEL - 1)} {rest}".rstrip())


async def doctor(cockpit: Cockpit, arguments: Namespace) -> None:
    cockpit.include(arguments.hosts, usual=not arguments.hosts)
    names = [host.name for host in cockpit.snapshot().hosts]
    answers = await asyncio.gather(*(_examine(cockpit, name, arguments.imports) for name in names))
    if arguments.json:
        print_json(
            [
                answer.to_json()
                if isinstance(answer, Checkup)
                else Checkup(name).to_json() | {"state": "unreachable", "error": str(answer)}
                for name, answer in zip(names, answers, strict=True)
            ]
        )
        return
    for index, (name, answer) in enumerate(zip(names, answers, strict=True)):
        if index:
            say("")
        _print(answer) if isinstance(answer, Checkup) else say(f"{name}: unreachable: {answer}")


def _row(process: HostProcess) -> list[object]:
    return [
        *(process.pid, process.user or units.DASH, process.state, units.whole(process.cpu_percent, "%")),
        *(
            units.size(process.memory),
            ",".join(map(str, process.gpus)) or units.DASH,
            units.size(process.gpu_memory),
        ),
        *(units.duration(time.time() - process.started), process.job or units.DASH),
        process.command[:200] + "".join(f" > {path}" for path in process.output[:1]),
    ]


async def processes(cockpit: Cockpit, arguments: Namespace) -> None:
    if len(arguments.hosts) > 1:
        raise UsageProblem("processes are listed for one host", "give --host once")
    cockpit.include(arguments.hosts, usual=False)
    host = next(iter(arguments.hosts), LOCAL)
    listing = await cockpit.processes(host)
    wanted = " ".join(arguments.words).lower().split()
    found = [each for each in listing.processes if all(word in each.words.lower() for word in wanted)]
    if host == LOCAL:  # This command holds the very words that it looks for.
        found = [each for each in found if each.pid != os.getpid()]
    found.sort(key=ORDERS[arguments.sort])
    if arguments.json:
        stranded = [{"gpu": each.gpu, "memory": each.memory} for each in listing.stranded]
        print_json({"host": host, "processes": [each.to_json() for each in found], "stranded": stranded})
        return
    print_table(
        ["PID", "USER", "STATE", "CPU", "RAM", "GPU", "VRAM", "AGE", "JOB", "COMMAND"], map(_row, found)
    )
    for each in listing.stranded:
        complain(f"warning: {each}", STRANDED_HINT)


async def stacks(cockpit: Cockpit, arguments: Namespace) -> None:
    (job,) = await find_jobs(cockpit, arguments, [arguments.job])
    found = await cockpit.stacks(job)
    if arguments.json:
        print_json(found.to_json())
    else:
        for line, _ in found.lines():
            say(line)
