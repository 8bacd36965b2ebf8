"""torchrun. On several hosts, the user's line is turned into each node's.

The rendezvous is the static one, since only that keeps rank 0, which logs and saves, on the first node.
"""

import re
from typing import Dict, List, Tuple

from ..core.parts import Launcher, words_of
from ..protocol.kinds import GroupInfo
from ..protocol.record import Launch, Stored
from ..shared.refusal import Refusal
from ..shells.arguments import script_index

_IN_LINE = re.compile(r"(?:^|[\s/;&(])(?:torchrun|torch\.distributed\.(?:run|launch))(?:\s|$)")
_LAUNCHER = re.compile(r"""["']?(?:.*/)?(?:torchrun|(?:-m)?torch\.distributed\.(?:run|launch))["']?""")
_WORD = re.compile(r"""(?:'[^']*'|"(?:\\.|[^"\\])*"|\\[^\n]|\$\([^()]*\)|[^\s'"\\;&|()])+""", re.S)
_MAX_RESTARTS = re.compile(
    r"""(?:torchrun|torch\.distributed\.\w+)\s(?:(?!\.py\s).)*?--max[-_]r\w*[= ]["']?(\d+)""", re.S
)
SWITCHES = ("standalone", "m", "module", "no_python", "run_path", "use_env", "virtual_local_rank")
OURS = (
    "standalone", "nnodes", "node_rank", "master_addr", "master_port", "local_addr",
    "rdzv_backend", "rdzv_endpoint", "rdzv_id",
)  # fmt: skip
PER_NODE = "nproc_per_node"
RANK_PREFIX = {"TORCHELASTIC_LOG_LINE_PREFIX_TEMPLATE": "[rank${rank}]:"}


def _name(flag: str) -> str:
    """In full, since torchrun takes abbreviations."""
    name = flag.lstrip("-").replace("-", "_")
    whole = [each for each in (*OURS, *SWITCHES, PER_NODE) if len(name) > 2 and each.startswith(name)]
    return whole[0] if whole else name


def _split(words: List[str]) -> Tuple[List[str], Dict[str, str], int]:
    """Of the words after the launcher: the flags to keep, all those given, and how many words they are."""
    kept, given, at = [], {}, 0
    while at < len(words) and words[at].startswith("-") and words[at] != "--":
        flag, equals, value = words[at].partition("=")
        name = _name(flag)
        size = 1 if equals or name in SWITCHES or re.fullmatch(r"-[rt]\d.*", flag) else 2
        given[name] = value or "".join(words[at + 1 : at + size])
        if name not in OURS:
            kept += words[at : at + size]
        at += size
    return kept, given, at


def _flags(group: GroupInfo, launcher: str, given: Dict[str, str]) -> List[str]:
    flags = [
        "--nnodes={}".format(len(group["nodes"])),
        "--node_rank={}".format(group["index"]),
        "--master_addr={}".format(group["nodes"][0]["address"]),
        "--master_port={}".format(group["rendezvous"]),
    ]
    if PER_NODE not in given:
        flags.append("--{}={}".format(PER_NODE, group["slots"]))
    redirected = any(re.fullmatch(r"tee|redirects|[rt](?:\d.*)?", name) for name in given)
    # Only with --tee does each line name its rank. The older launcher may not have it.
    return flags if redirected or "distributed.launch" in launcher else [*flags, "--tee=3"]


def _warnings(plan: Launch, count: int, given: Dict[str, str]) -> List[str]:
    warnings = []
    replaced = [
        "--" + name for name in OURS if name in given and (name, given[name]) != ("nnodes", str(count))
    ]
    if replaced:
        warnings.append("The {} nodes get one rendezvous, in place of {}.".format(count, ", ".join(replaced)))
    if plan["gpus"] and given.get(PER_NODE, "").isdecimal() and int(given[PER_NODE]) != len(plan["gpus"]):
        warnings.append("--{} is {}, but --gpus is {}.".format(PER_NODE, given[PER_NODE], len(plan["gpus"])))
    return warnings


class Torchrun(Launcher):
    name = "torchrun"
    grace = 35.0  # Its own grace for its ranks is 30 s.

    def detect(self, launch: Launch) -> bool:
        return bool(_IN_LINE.search(" ".join(words_of(launch))))

    def own_restarts(self, job: Stored) -> int:
        given = _MAX_RESTARTS.findall(" ".join(job["arguments"])) or [job["env"].get("PET_MAX_RESTARTS", "")]
        return int(given[0]) if given[0].isdecimal() else 0

    def for_node(self, launch: Launch) -> Launch:
        command, group = list(launch["command"]), launch["group"] or {}
        script = script_index(command)
        spans = [] if script is None else list(_WORD.finditer(command[script]))
        words = command if script is None else [each.group() for each in spans]
        found = [index for index, word in enumerate(words[:-1]) if _LAUNCHER.fullmatch(word)]
        if not found or (script is not None and found[1:]):
            raise Refusal(
                "there is no telling which torchrun in the command should span the nodes",
                "give one plain torchrun line, and put what comes before it in --setup",
            )
        first = found[0] + 1
        kept, given, size = _split(words[first:])
        flags = [*_flags(group, words[first - 1], given), *kept]
        if script is None:
            command[first : first + size] = flags
        else:
            text, last = command[script], min(first + size, len(spans)) - 1
            command[script] = " ".join([text[: spans[first - 1].end()], *flags]) + text[spans[last].end() :]
        own = given.get(PER_NODE, "").strip("'\"")
        slots = int(own) if own.isdecimal() else group["slots"] if own in ("", "gpu") else None
        return {
            **launch,
            "command": command,
            "group": {**group, "slots": slots, "defaults": {**group["defaults"], **RANK_PREFIX}},
            "warnings": [*launch.get("warnings", ()), *_warnings(launch, len(group["nodes"]), given)],
        }
