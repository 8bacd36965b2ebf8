"""Takes one look at some processes: their ranks, and where each is."""

import os
import sys
import time
from typing import Dict, Iterator, List, Sequence

from ..core import processes, store
from ..core.machine import HAS_PROC, read_text
from ..core.processes import Process
from ..protocol.stacks import Frame, Rank, Stack, Stacks
from ..shared import stacks, wire
from ..stopping import programs
from ..stopping.traits import ProcessNode, tree_of
from ..telemetry import vitals
from . import cpython, py_spy, waits
from .ranks import Number, Ranks, is_idle

MOST_WORKERS, MOST_FRAMES = 64, 150


def _cpu(nodes: Sequence[ProcessNode]) -> float:
    return sum(each.cpu + each.cpu_reaped for each in (vitals.of(node.process.pid) for node in nodes) if each)


def _main_thread_cpu(pid: int) -> float:
    ticks = read_text("/proc/{0}/task/{0}/stat".format(pid)).rpartition(")")[2].split()[11:13]
    return sum(map(int, ticks)) / vitals.TICKS


def _own_frames(frames: List[Frame]) -> List[Frame]:
    """A forked worker still has the frames in which its parent started it."""
    starts = (at for at, each in enumerate(frames) if each["function"] == "_bootstrap")
    return frames[: next(starts, len(frames))][:MOST_FRAMES]


def _as_thread(of: Stack, frames: List[Frame]) -> Stack:
    return {**of, "role": "thread", "frames": frames, "waits_on": None}


class Look:
    def __init__(self, living: List[Process]) -> None:
        self._tree = tree_of(living)
        self._threads: Dict[ProcessNode, List[List[Frame]]] = {}
        self._unread: Dict[ProcessNode, str] = {}

    def _read(self, node: ProcessNode) -> List[List[Frame]]:
        try:
            if not HAS_PROC:
                raise cpython.Unreadable("stacks can be read only on Linux")
            return cpython.threads_of(node.process.pid)
        except (cpython.Unreadable, OSError) as error:
            if not (programs.is_python(node.command) or (HAS_PROC and isinstance(error, cpython.Unreadable))):
                return []
            found = py_spy.threads_of(node.process.pid)
            if not found:
                self._unread[node] = stacks.DENIED if isinstance(error, PermissionError) else str(error)
            return found

    def _frames(self, node: ProcessNode) -> List[Frame]:
        if node not in self._threads:
            self._threads[node] = [_own_frames(each) for each in self._read(node)]
        return next(iter(self._threads[node]), [])

    def _stack(self, node: ProcessNode, role: str) -> Stack:
        pid, frames = node.process.pid, self._frames(node)
        state, waits_on = waits.state_of(pid)
        # Code after -c may hold a secret.
        name = os.path.basename(node.command[0]) if "-c" in node.command[1:4] else node.name
        return {
            "role": role,
            "pid": pid,
            "name": name[:60],
            "state": state,
            "waits_on": waits_on,
            "frames": frames,
            "unread": self._unread.get(node),
        }

    def _family(self, node: ProcessNode, ranks: Dict[ProcessNode, Number]) -> Iterator[ProcessNode]:
        for child in sorted(node.children, key=lambda each: each.process.pid):
            if child not in ranks:
                yield child
                yield from self._family(child, ranks)

    def _worker(self, node: ProcessNode) -> Stack:
        loads = node.is_loader() or any(each["function"] == "_worker_loop" for each in self._frames(node))
        return self._stack(node, "loader" if loads else "worker")

    def _rank(self, node: ProcessNode, ranks: Dict[ProcessNode, Number]) -> Rank:
        stack, family = self._stack(node, "rank"), list(self._family(node, ranks))
        workers = [each for each in family if not is_idle(each)][:MOST_WORKERS]
        # Libraries keep many idle threads.
        threads = [each for each in self._threads[node][1:] if any(map(stacks.is_users, each))][:MOST_WORKERS]
        return {
            "rank": ranks[node].value,
            "is_local": ranks[node].is_local,
            "host": None,
            "stack": stack,
            "waits_in": waits.call_of(stack["pid"], stack["frames"]),
            "workers": [
                *map(self._worker, workers),
                *(_as_thread(stack, each) for each in threads),
            ],
            "cpu": _cpu([node, *family]),
            "began": vitals.started(node.process),
            "own_cpu": _main_thread_cpu(stack["pid"]),
        }

    def stacks(self) -> Stacks:
        ranks = Ranks(self._tree, self._frames, _is_no_rank).find()
        found = sorted((self._rank(node, ranks) for node in ranks), key=lambda each: each["rank"])
        return {"ranks": found, "time": time.time(), "cpu": _cpu(self._tree), "missing": []}


def _is_no_rank(node: ProcessNode) -> bool:
    """An entrypoint or Docker's client, or else a process that is ending."""
    return not node.name or node.command[1:4] == list(store.PYTHON[1:]) or node.name in ("docker", "podman")


def is_denied(found: Stacks) -> bool:
    return any(rank["stack"]["unread"] == stacks.DENIED for rank in found["ranks"])


def main(job: str) -> None:
    """Run inside a container, by its own Python."""
    sys.stdout.buffer.write(wire.dumps(Look(processes.of_job(job)).stacks()))
