"""The command that starts a job's ranks on all the nodes of its allocation."""

import re
import shlex
from typing import List

from ... import registry
from ...protocol.kinds import GroupInfo
from ...protocol.record import Launch, Stored
from ...shared.refusal import Refusal
from ...shared.typed import pick
from ...shells import rewriting
from . import directives
from .files import info_of

NODE, ADDRESS = "{SLURM_NODEID}", "{SLURM_LAUNCH_NODE_IPADDR}"  # srun sets both, on each node
SRUN = ("srun", "--export=ALL", "--kill-on-bad-exit=1", "--unbuffered")
_SPREADS = re.compile(r"(?m)^[^#\n]*(?<![\w.-])(?:srun|mpirun|mpiexec)(?:\s|$)")


def _shell_texts(job: Stored) -> str:
    scripts = rewriting.scripts_named(job["arguments"], job["cwd"])
    return "\n".join([" ".join(job["arguments"]), *scripts.values()])


def starts_own_steps(job: Stored) -> bool:
    return bool(info_of(job).get("script") or _SPREADS.search(_shell_texts(job)))


def check(job: Stored, nodes: int) -> None:
    """Each node would train by itself, over the others' checkpoints."""
    text = _shell_texts(job)
    is_hidden = job["parts"]["launcher"] != "torchrun" and re.search(r"(?m)^[^#\n]*\btorchrun\s", text)
    if nodes > 1 and is_hidden and not (starts_own_steps(job) or re.search("node.rank|rdzv|PET_", text)):
        raise Refusal(
            "the torchrun in its script is told nothing of the other nodes",
            "make torchrun the command, and put what comes before it in --setup",
        )


def _with_interpreter(script: str, command: List[str]) -> List[str]:
    """sbatch does not ask that a script be executable."""
    first = directives.text_of(script, {}).partition("\n")[0].strip()
    return [*(first[2:].split(None, 1) if first.startswith("#!") else ["bash"]), *command]


def _for_each_node(job: Stored, command: List[str], nodes: int, port: int) -> List[str]:
    group: GroupInfo = {
        "nodes": [{"address": ADDRESS}] * nodes,
        "index": 0,
        "rendezvous": port,
        "slots": info_of(job).get("gpus") or 1,
        "defaults": {},
    }
    launch: Launch = {**pick(Launch, job), "command": command, "group": group, "gpus": None, "warnings": []}
    planned = registry.parts_of(job).launcher.for_node(launch)
    defaults = (planned["group"] or {})["defaults"].items()
    words = [word.replace("--node_rank=0", "--node_rank=" + NODE, 1) for word in planned["command"]]
    if not port:
        return [word.replace(" --master_port=0", "") for word in words if word != "--master_port=0"]
    line = " ".join(map(shlex.quote, ["env", *map("=".join, defaults), *words]))
    for each in (NODE, ADDRESS):  # Braces have got their words quoted.
        line = line.replace(each, "'\"${}\"'".format(each))
    return ["sh", "-c", "exec " + line.replace("\"'' ", '" ')]


def command_of(job: Stored, command: List[str], nodes: int, tasks: int, port: int = 0) -> List[str]:
    """With no port it is for a plan, and leaves out the shell that fills in each node's values."""
    script = info_of(job).get("script")
    if script:
        return _with_interpreter(script, command) if command[0] == script else command
    if starts_own_steps(job):
        return command
    if job["parts"]["launcher"] != "torchrun":
        return [*SRUN, *command] if max(nodes, tasks) > 1 else command
    each_once = ["--ntasks={}".format(nodes), "--ntasks-per-node=1", "--cpu-bind=none"]
    return [*SRUN, *each_once, *_for_each_node(job, command, nodes, port)] if nodes > 1 else command
