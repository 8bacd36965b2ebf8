"""Each partition's nodes and GPUs."""

import re
from typing import Dict, List, Tuple

from ...protocol.slurm import Partition
from . import client

_FIELDS = ("Partition", "Available", "Time", "StateCompact", "Gres", "GresUsed", "NodeList")
_TAKES_JOBS = re.compile(r"(?:idle|mix|alloc|comp|plnd)[~#%+-]?\Z")  # A node that is powered down is woken.


def cards_in(resources: str) -> List[Tuple[str, int]]:
    """The kinds and numbers in `gpu:a100:4(S:0-1),shard:8`."""
    found = []
    for entry in re.sub(r"\([^()]*\)", "", resources).split(","):
        name, *rest = entry.strip().split(":")
        if name == "gpu" and rest and rest[-1].isdecimal():
            found.append((rest[0] if rest[1:] else "", int(rest[-1])))
    return found


def summed(nodes: List[List[str]]) -> List[Partition]:
    found: Dict[str, Partition] = {}
    for label, available, limit, state, resources, taken, _ in nodes:
        name = label.rstrip("*")
        each = found.setdefault(
            name,
            Partition(
                name=name,
                default=name != label,
                up=available == "up",
                time_limit=None if limit == "infinite" else limit,
                nodes=0,
                idle_nodes=0,
                gpus=0,
                gpus_used=0,
                gpus_free=0,
                gpu_kinds=[],
            ),
        )
        total, used = (sum(count for _, count in cards_in(text)) for text in (resources, taken))
        is_open = each["up"] and bool(_TAKES_JOBS.match(state))
        each["nodes"] += 1
        each["idle_nodes"] += is_open and state.startswith("idle")
        each["gpus"] += total
        each["gpus_used"] += used
        each["gpus_free"] += max(0, total - used) * is_open
        each["gpu_kinds"] = sorted({*each["gpu_kinds"], *(kind for kind, _ in cards_in(resources) if kind)})
    return sorted(found.values(), key=lambda each: (not each["default"], not each["gpus"], each["name"]))


def ask() -> List[Partition]:
    return summed(client.table("sinfo", _FIELDS, "--Node"))
