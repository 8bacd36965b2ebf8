"""Tells a job's ranks from the programs that start them, and from their workers."""

import itertools
import re
from typing import Callable, Dict, List, NamedTuple, Optional, Sequence

from ..core import processes
from ..protocol.stacks import Frame
from ..shared.stacks import is_users
from ..stopping import programs
from ..stopping.roles import is_helper
from ..stopping.traits import ProcessNode

_GLOBAL = ("RANK", "OMPI_COMM_WORLD_RANK", "PMIX_RANK", "PMI_RANK", "HOROVOD_RANK", "SLURM_PROCID")
_STARTERS = programs.SHELLS | programs.PREFIXES | programs.SEQUENCERS | programs.LAUNCHERS
_AWAITS_CHILD = re.compile(
    r"/(?:subprocess|multiprocessing/(?:process|spawn)|elastic/agent/server/api)\.py\Z"
)
FramesOf = Callable[[ProcessNode], Sequence[Frame]]


class Number(NamedTuple):
    value: int
    is_local: bool


def _stated(node: ProcessNode) -> Optional[Number]:
    environment = processes.table().environment(node.process.pid)
    for name in (*_GLOBAL, "LOCAL_RANK"):
        if re.fullmatch(r"[0-9]{1,6}", environment.get(name, "")):
            return Number(int(environment[name]), name == "LOCAL_RANK")
    return None


def is_idle(node: ProcessNode) -> bool:
    """A tracker, a service or `tee`, whose stack says nothing of the training."""
    return (is_helper(node) and not node.is_loader()) or (
        node.name in programs.FILTERS and node.may_read_a_pipe()
    )


class Ranks:
    def __init__(
        self, tree: List[ProcessNode], frames_of: FramesOf, is_no_rank: Callable[[ProcessNode], bool]
    ) -> None:
        self._frames_of, self._is_no_rank = frames_of, is_no_rank
        self._stated = {node: _stated(node) for node in tree}
        self._tree = sorted(tree, key=lambda node: (node.process.start, node.process.pid))

    def _only_starts(self, node: ProcessNode) -> bool:
        below = [each for each in node.children if not (is_idle(each) or each.is_loader())]
        if self._is_no_rank(node) or node.name in programs.LAUNCHERS or (below and node.name in _STARTERS):
            return True
        if not below or not any(map(self._frames_of, (e for c in below for e in (c, *c.descendants())))):
            return False  # If it waits for some tool, it is still the training program.
        innermost = itertools.takewhile(lambda frame: not is_users(frame), self._frames_of(node))
        return node.waits_for_child() or any(_AWAITS_CHILD.search(each["file"]) for each in innermost)

    def _below(self, node: ProcessNode, within: Optional[ProcessNode]) -> List[ProcessNode]:
        """Lightning's first rank starts the others, which state numbers of their own."""
        if is_idle(node):
            return []
        is_new = not within or self._stated[node] not in (None, self._stated[within])
        is_rank = is_new and not self._only_starts(node)
        within = node if is_rank else within
        return [node] * is_rank + [each for child in node.children for each in self._below(child, within)]

    def find(self) -> Dict[ProcessNode, Number]:
        found = {each for root in self._tree if not root.parent for each in self._below(root, None)}
        numbered = {node: number for node, number in self._stated.items() if number and node in found}
        rest = [node for node in self._tree if node in found and node not in numbered]
        if numbered:  # Any other that is not their parent is a bystander, such as a monitor.
            rest = [node for node in rest if any(node in each.ancestors() for each in numbered)]
        rest = [node for node in rest if self._frames_of(node)] or rest
        ranks: Dict[ProcessNode, Number] = {}
        for node in self._tree:
            if node in numbered and numbered[node] not in ranks.values():
                ranks[node] = numbered[node]
        # Several programs may have inherited one number, as under `srun python spawn.py`.
        rest += [
            node for node in self._tree if node in numbered and node not in ranks and self._frames_of(node)
        ]
        taken = {number.value for number in ranks.values()}
        free = (Number(each, True) for each in itertools.count() if each not in taken)
        return {**ranks, **dict(zip(rest, free))}
