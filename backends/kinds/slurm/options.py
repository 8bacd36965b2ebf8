"""Which launches are Slurm's, and what they ask of it."""

from typing import Any, cast

from pitboard.backends.agent.protocol.slurm import SlurmInfo
from pitboard.backends.ec2.groups import hosts_of
from pitboard.backends.hosts.fleet import Fleet
from pitboard.backends.kinds.inputs import JobInputs
from pitboard.backends.model.host import LOCAL
from pitboard.backends.model.problem import UsageProblem
from pitboard.backends.model.slurm_options import NO_SLURM, SLURM_OPTIONS

NOT_WITH_SLURM = {
    "image": "start the container in the command, as with `apptainer exec`",
    "any_host": "name the login node with --host: Slurm chooses the nodes",
    "share": "Slurm gives out the cards",
    "no_wait": "every job of Slurm's waits its turn",
    "resume_after_reboot": "a resumable job goes on by itself after a node has failed",
    "drfc": "DeepRacer needs Docker on a host of its own",
    "liblinear": "name its hosts with --host",
}


def wants_slurm(values: JobInputs) -> bool:
    """Each of its options implies --slurm."""
    return not values.get("no_slurm") and any(values.get(each.name) for each in SLURM_OPTIONS)


def with_host_defaults(fleet: Fleet, values: JobInputs) -> JobInputs:
    hosts = hosts_of(values.get("host")) or [LOCAL]
    if hosts[1:] or values.get("any_host") or values.get("variants") or values.get("each"):
        return values  # Each job of a sweep is planned by itself.
    host = fleet.address(hosts[0])
    if values.get("no_slurm") or not (host.slurm or wants_slurm(values)):
        return values
    own, usual = list(values.get("sbatch_args") or ()), list(host.sbatch_args)
    more: dict[str, Any] = {
        "slurm": True,
        "partition": values.get("partition") or host.partition,
        "time": values.get("time") or host.time,
        "sbatch_args": own if own[: len(usual)] == usual else [*usual, *own],  # The later flag counts.
    }
    return cast(JobInputs, {**values, **more})


def check(values: JobInputs) -> None:
    given = [each.flag for each in SLURM_OPTIONS if each is not NO_SLURM and values.get(each.name)]
    if given and values.get("no_slurm"):
        raise UsageProblem(f"{given[0]} does not go with --no-slurm", "leave one out")
    for name, hint in NOT_WITH_SLURM.items() if given else ():
        if values.get(name):
            raise UsageProblem(f"--{name.replace('_', '-')} does not go with Slurm", hint)
    if given and hosts_of(values.get("host"))[1:]:
        raise UsageProblem("a job under Slurm has one login node", "name one host, and ask for --nodes")


def request_for(values: JobInputs) -> SlurmInfo:
    return {
        "partition": values.get("partition"),
        "nodes": values.get("nodes"),
        "gpus": values.get("gpus"),
        "time": values.get("time"),
        "args": list(values.get("sbatch_args") or ()),
    }
