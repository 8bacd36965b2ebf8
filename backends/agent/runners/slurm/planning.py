"""Checks a launch under Slurm, and has Slurm itself check it."""

import os
import re
import time
from typing import Dict, List, Optional, Tuple

from ...core import programs, store
from ...core.job_files import RECORD
from ...core.parts import Known
from ...core.store import JobFolder
from ...protocol.record import Launch, Listed
from ...protocol.slurm import SlurmInfo
from ...queue import waiting
from ...shared import secrets
from ...shared.refusal import Refusal
from . import client, directives, readings, resumability, spreading, tracking
from .files import info_of, slurm_id
from .refusals import refused
from .script import BatchScript

FRESH = 60.0  # seconds for which a trial holds. A sweep's jobs ask for the same, and a form plans often.
NOT_FOR_US = {
    "array": "use --each for a sweep, or submit it with sbatch: its tasks then appear here by themselves",
    "clusters": "launch it from a login node of that cluster",
    "wait": "use `pitboard wait`",
    "test-only": "use --dry-run",
    "wrap": "give the command after --",
}
_NODES_OWN = re.compile(r"/(?:tmp|var/tmp|dev/shm)(?:/|\Z)")
_trials: Dict[str, Tuple[float, Optional[float]]] = {}


def cluster() -> str:
    if not programs.find("sbatch", client.environment()):
        raise Refusal("there is no sbatch on this host", "name a login node, with Slurm on its PATH for ssh")
    known = readings.cluster_here()
    found = {} if known else tracking.settings(is_urgent=True)
    if not (known or found.get("cluster")):
        raise refused(found.get("error") or "")
    return known or found["cluster"]


def _coming(launch: Launch) -> Dict[str, str]:
    copy = launch.get("copy") or {}
    return {os.path.join(copy["folder"], name): text for name, text in copy.get("texts", {}).items()}


def with_script(launch: Launch) -> Launch:
    """What to add to a first launch: the user's batch script, if its command is one."""
    command, info = launch["arguments"], info_of(launch)
    found = directives.script_in(command, launch["cwd"], _coming(launch))
    is_sbatch = os.path.basename(command[0]) == "sbatch"
    if is_sbatch and not found:
        raise Refusal("sbatch is given no script that starts with #!", "leave sbatch out of the command")
    is_here = os.path.isdir(launch["cwd"]) and not launch["setup"]
    if (
        command[0].endswith((".slurm", ".sbatch"))
        and is_here
        and not os.path.exists(os.path.join(launch["cwd"], os.path.expanduser(command[0])))
    ):
        raise Refusal("there is no {} in {}".format(command[0], launch["cwd"]), "check its name, and --cwd")
    if not found:
        return {}
    index, path = found
    more, before = (command[1:index], []) if is_sbatch else ([], command[:index])
    info = {**info, "script": path, "submitted_in": launch["cwd"], "args": [*more, *info["args"]]}
    scripted: Launch = {**launch, "slurm": info}
    folder = BatchScript(scripted, coming=_coming(launch)).given("chdir")
    return {
        "slurm": info,
        "arguments": [*before, path, *command[index + 1 :]],
        "cwd": os.path.normpath(os.path.join(launch["cwd"], folder or ".")),
    }


def _after(launch: Launch, known: Known) -> Launch:
    """--after may also give Slurm's id, or an array, whose id then stands in `after`."""
    wanted = launch.get("after")
    if not wanted:
        return {}
    for job in known:
        array, sweep = info_of(job).get("array"), job.get("sweep")
        if array and job["alive"] and wanted in (array, sweep and sweep["name"]):
            return {"after": array, "after_id": None}
    ids = [job["id"] for job in known if info_of(job).get("id") == wanted]
    other = waiting.named(ids[0] if ids else wanted, known)
    return {"after": other["name"], "after_id": other["id"]}


def awaited_id(job: Listed, known: Known) -> Optional[str]:
    """The Slurm id of the job that has yet to succeed first."""
    if not job.get("after_id"):
        return job.get("after")
    other = waiting.awaited(job, known)
    if other and info_of(other).get("cluster") != info_of(job)["cluster"]:
        raise Refusal("Slurm cannot wait for {}, which is not one of its jobs".format(other["name"]))
    found = slurm_id(JobFolder(other["id"]), JobFolder(other["id"]).read(RECORD)) if other else None
    return found.replace(client.REST, "") if found else None


def _why_no_requeue(script: BatchScript) -> Optional[str]:
    if script.given("no-requeue") is not None:
        return "it was submitted with --no-requeue"
    submits = re.search(r"(?m)^[^#\n]*\bsbatch\s", script.text)
    return "its script submits a job itself" if submits else None


def _output_folders(launch: Launch, script: BatchScript) -> List[str]:
    """Slurm accepts an output file in a folder that is missing, and then fails the job with no word."""
    named = [os.path.dirname(script.given(each) or "") for each in ("output", "error")]
    paths = {
        os.path.normpath(os.path.join(launch["cwd"], each)) for each in named if each and "%" not in each
    }
    return sorted(each for each in paths if not os.path.isdir(each))


def _trial(launch: Launch, script: BatchScript) -> Optional[float]:
    """When Slurm thinks that it would start."""
    key = repr([script.lines(), info_of(launch)["args"]])
    if key not in _trials or time.monotonic() - _trials[key][0] > FRESH:
        command = ["sbatch", "--test-only", *script.flags()]
        env = dict(script.environment(launch.get("inherited")), SLURM_TIME_FORMAT="%s")
        done = programs.run(command, env, client.PATIENCE, programs.home(), script.whole(""))
        if done.status:
            raise refused(done.said)
        start = float(next(iter(re.findall(r"to start at (\d+) ", done.errors)), 0))
        _trials[key] = time.monotonic(), client.estimate(start)
    return _trials[key][1]


def _checked(launch: Launch, script: BatchScript) -> SlurmInfo:
    info = info_of(launch)
    for name, hint in NOT_FOR_US.items():
        if script.given(name) is not None:
            raise Refusal("pitboard cannot submit a job with sbatch's --{}".format(name), hint)
    if secrets.mask_arguments(info["args"]) != info["args"]:
        raise Refusal(
            "every user of the cluster could read a secret among sbatch's flags", "pass it with --env"
        )
    return {
        **info,
        "own_output": script.given("output") is not None,
        "asks_requeue": script.given("requeue") is not None,
        "no_requeue": _why_no_requeue(script),
    }


def _warnings(launch: Launch) -> List[str]:
    places = [launch["cwd"], store.root()]
    said = "{} is probably on this node's own disk, which the cluster's nodes do not see."
    is_home_there = _NODES_OWN.match(os.path.expanduser("~"))
    return [said.format(each) for each in places if _NODES_OWN.match(each) and not is_home_there]


def placed(request: Launch, known: Known) -> Launch:
    """What to add to a launch."""
    info: SlurmInfo = {**info_of(request), "cluster": info_of(request).get("cluster") or cluster()}
    launch: Launch = {**request, "slurm": info}
    launch.update(_after(launch, known))
    awaited_id(launch, known)  # It refuses what Slurm could not wait for. The trial is made without it.
    script = BatchScript(launch, coming=_coming(launch))
    launch["slurm"] = _checked(launch, script)
    nodes, tasks = (int(re.split(r"\D", script.given(each) or "")[0] or 1) for each in ("nodes", "ntasks"))
    nodes = info.get("nodes") or nodes
    spreading.check(launch, nodes)
    has_tasks = (
        bool(script.given("ntasks") or script.given("ntasks-per-node"))
        or nodes > 1
        or spreading.starts_own_steps(launch)
    )
    command = launch.get("command") or launch["arguments"]
    spread = spreading.command_of(launch, secrets.mask_arguments(command), nodes, tasks)
    goes_on = launch.get("parent_id") and launch.get("resumed")  # It has its allocation, and nobody to tell.
    starts = None if goes_on else _trial(launch, script)
    return {
        "slurm": launch["slurm"],
        "after": launch.get("after"),
        "after_id": launch.get("after_id"),
        "waiting": "for Slurm",
        "queued": time.time(),
        "gpus": None,
        "gpu_count": None,  # Slurm gives out the cards.
        "cuda": None,
        "cards": [],
        "makes": [*launch["makes"], *_output_folders(launch, script)],
        "warnings": [*launch["warnings"], *_warnings(launch), *resumability.warnings(launch, has_tasks)],
        "batch": {
            "lines": list(map(secrets.mask, script.lines())),
            "command": spread,
            "starts": starts,
        },
    }
