"""One reading of hosts, jobs, prices, instances or leftovers."""

import contextlib
import time
from argparse import Namespace
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

from pitboard.backends.cockpit import Cockpit
from pitboard.backends.model import units
from pitboard.backends.model.chain import state_word
from pitboard.backends.model.cost import limit_in_words
from pitboard.backends.model.host import Host
from pitboard.backends.model.job import Job
from pitboard.backends.model.job_filter import matcher
from pitboard.backends.model.offer import Offer
from pitboard.backends.model.problem import Problem
from pitboard.backends.model.reading import Reading
from pitboard.backends.model.saves import DiskUse
from pitboard.cli.terminal import complain, print_json, print_table, say


def _host_rows(host: Host) -> Iterator[list[object]]:
    figures = host.figures
    if not host.up:
        yield [host.name, f"unreachable: {host.problem}"]
        return
    use, memory = (
        units.whole(figures.cpu_percent, "%"),
        units.share(figures.memory_used, figures.memory_total),
    )
    yield [host.name, f"{figures.cpus} CPUs", use, memory, *filter(None, [figures.gpu_error])]
    if (cluster := figures.slurm) and cluster.error:
        yield ["  Slurm", cluster.error]
    for partition in cluster.partitions if cluster else ():
        yield [f"  {partition.label}", " · ".join(partition.figures)]
    for gpu in figures.gpus:
        start = [f"  GPU {gpu.index}", (gpu.name or units.DASH) + " (split by MIG)" * gpu.mig]
        memory = units.share(gpu.memory_used, gpu.memory_total) + " shared" * gpu.shared_memory
        readings = [units.whole(gpu.utilization, "%"), memory]
        readings += [units.whole(gpu.temperature, "°C"), units.whole(gpu.power, "W")]
        users = dict.fromkeys(
            [*gpu.jobs, *(each.user or f"pid {each.pid}" for each in gpu.processes if not each.job)]
        )
        if gpu.stranded_memory:
            users[f"{units.size(gpu.stranded_memory)} held by no live process"] = None
        yield [*start, gpu.error] if gpu.error else [*start, *readings, ", ".join(users)]


async def hosts(cockpit: Cockpit, arguments: Namespace) -> None:
    cockpit.include(arguments.hosts, usual=not arguments.hosts)
    found = (await cockpit.read_hosts()).hosts
    if arguments.json:
        print_json([host.to_json() for host in found])
    else:
        header = ["HOST", "KIND", "USE", "MEMORY", "TEMP", "POWER", "USED BY"]
        print_table(header, (row for host in found for row in _host_rows(host)))


def _detail(job: Job) -> str:
    said = job.failure.message[:200] if job.failure else job.note
    forecast = job.slurm.forecast(time.time()) if job.slurm else None
    troubles = [*filter(None, [said, forecast]), *(f"warning: {each}" for each in job.warnings)]
    detail = "; ".join(troubles) or (job.pace and job.pace.verdict) or job.command_line[:200]
    return " · ".join(filter(None, ["starred" * job.starred, job.comment, detail]))


async def _disk_use(cockpit: Cockpit, job: Job) -> DiskUse | None:
    if job.found or any(host.problem for host in cockpit.snapshot().hosts if host.name in job.hosts):
        return None
    try:
        return await cockpit.disk_use(job)
    except Problem as problem:
        complain(f"{job.name} was not measured: {problem.message}")
        return None


async def jobs(cockpit: Cockpit, arguments: Namespace) -> None:
    cockpit.include(arguments.hosts, usual=not arguments.hosts)
    matches = matcher(" ".join(arguments.words), time.time())
    snapshot = await cockpit.read_jobs()
    is_empty, snapshot = not snapshot.jobs, replace(snapshot, jobs=tuple(filter(matches, snapshot.jobs)))
    for host in snapshot.hosts:
        if host.problem:
            complain(f"{host.name} is unreachable: {host.problem.message}", host.problem.hint)
    disks = {job.id: await _disk_use(cockpit, job) for job in snapshot.jobs if arguments.disk}
    if arguments.json:
        print_json(
            [
                job.to_json() | {"disk": (disk := disks.get(job.id)) and disk.to_json()}
                if arguments.disk
                else job.to_json()
                for job in snapshot.jobs
            ]
        )
    elif not snapshot.jobs:
        say("No jobs. Start one with: pitboard launch -- python train.py" if is_empty else "No job matches.")
    else:
        print_table(
            [
                "NAME",
                "ID",
                "HOST",
                "TRAINER",
                "STATE",
                "EXIT",
                "TIME",
                "1ST STEP",
                *["DISK"] * arguments.disk,
                "DETAIL",
            ],
            (
                [
                    *(
                        job.name,
                        (job.slurm and job.slurm.id) or job.id,
                        ",".join(job.hosts),
                        job.trainer,
                        state_word(job),
                    ),
                    units.whole(job.exit_code),
                    units.duration(job.runtime(snapshot.now)),
                    units.duration(job.first_step_seconds and round(job.first_step_seconds)),
                    *[units.size(disk.total if (disk := disks.get(job.id)) else None)] * arguments.disk,
                    _detail(job),
                ]
                for job in snapshot.jobs
            ),
        )


def _check_reading(reading: Reading[Any]) -> None:
    """Raises the problem if there is nothing to show, and otherwise warns of old or partial data."""
    if problem := reading.problem:
        if reading.at is None:
            raise problem
        complain(
            f"stale, read {units.duration(time.time() - reading.at)} ago: {problem.message}", problem.hint
        )
    for warning in reading.warnings:
        complain(warning)


async def prices(cockpit: Cockpit, arguments: Namespace) -> None:
    days = cockpit.config.spot_days if arguments.days is None else arguments.days
    reading = await cockpit.read_prices(arguments.types, arguments.regions, days)
    _check_reading(reading)
    offers = {}
    with contextlib.suppress(Problem):
        found = await cockpit.read_offers(arguments.types, arguments.regions)
        offers = {(offer.type, offer.region): offer for offer in found}
    rows = [
        (each, offers.get((each.type, each.region), Offer(each.type, each.region))) for each in reading.value
    ]
    if arguments.json:
        print_json([offer.to_json() | each.to_json() | {"stale": reading.stale} for each, offer in rows])
        return
    print_table(
        [
            "TYPE",
            "ZONE",
            "NOW",
            "LOWEST",
            "HIGHEST",
            "MEAN",
            "ON-DEMAND",
            "SAVING",
            "VCPUS",
            "GPU",
            "VRAM",
            "INTERRUPTED",
        ],
        (
            [
                *(each.type, each.zone),
                *(
                    units.dollars(price, 4)
                    for price in (each.current, each.min, each.max, each.mean, each.on_demand)
                ),
                units.whole(each.saving and each.saving * 100, "%"),
                *(units.whole(offer.vcpus), offer.gpu_label or units.DASH, units.size(offer.vram)),
                offer.interruptions or units.DASH,
            ]
            for each, offer in rows
        ),
    )


async def instances(cockpit: Cockpit, arguments: Namespace) -> None:
    reading = await cockpit.read_instances(arguments.regions)
    _check_reading(reading)
    if arguments.json:
        print_json([instance.to_json() | {"stale": reading.stale} for instance in reading.value])
        return
    print_table(
        ["ID", "NAME", "TYPE", "ZONE", "STATE", "MARKET", "UP", "AN HOUR", "SO FAR", "LIMIT"],
        (
            [
                *(each.id, each.name or units.DASH, each.type, each.zone or each.region),
                each.state + (f" ({each.stopped_by})" if each.stopped_by else ""),
                "spot" if each.spot else "on-demand",
                units.duration(each.uptime(time.time())),
                units.dollars(each.whole_hourly_cost, 3),
                each.so_far,
                limit_in_words(each.budget, each.hours) or units.DASH,
            ]
            for each in reading.value
        ),
    )


def _estimate(dollars: float | None) -> str:
    return ("" if dollars is None else "~") + units.dollars(dollars)


async def leftovers(cockpit: Cockpit, arguments: Namespace) -> None:
    reading = await cockpit.read_leftovers(arguments.regions)
    _check_reading(reading)
    if arguments.json:
        print_json([each.to_json() for each in reading.value])
    elif not reading.value:
        say("Nothing is left over.")
    else:
        print_table(
            ["KIND", "ID", "NAME", "REGION", "SIZE", "A MONTH", "CLEARABLE", "WHY"],
            (
                [
                    *(each.kind, each.id, each.name or units.DASH, each.region, units.size(each.size)),
                    *(_estimate(each.monthly_cost), "clears" if each.clearable else "keeps", each.note),
                ]
                for each in reading.value
            ),
        )
