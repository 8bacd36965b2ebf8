"""Keeps a login node's knowledge of Slurm current, with one question for all jobs."""

import threading
from typing import Callable, Optional

from ...core.parts import Scheduler
from ...protocol.host import Looking
from ...protocol.record import JobView
from ...protocol.slurm import Cluster
from ...shared.slurm import EVERY
from . import readings, tracking

FIRST_WAIT = 2.0  # seconds, since the reading that was kept may be days old
PARTITIONS = 3  # They are read this many times less often than the jobs.


class Slurm(Scheduler):
    def __init__(self) -> None:
        self._asking: Optional[threading.Thread] = None

    def _ask(self, every: float, partitions: bool) -> None:
        cluster = tracking.settings().get("cluster")
        if cluster and not tracking.refresh(cluster, every).get("error") and partitions:
            tracking.refresh_partitions(cluster, PARTITIONS * every)

    def look(self, request: Looking, partitions: bool, wait: bool) -> None:
        every = request.get("slurm_every") or EVERY
        if wait:
            self._ask(every, partitions)
        elif not (self._asking and self._asking.is_alive()):
            is_first = not self._asking
            self._asking = threading.Thread(target=self._ask, args=(every, partitions), daemon=True)
            self._asking.start()
            self._asking.join(FIRST_WAIT * is_first)

    def words(self) -> Callable[[JobView], object]:
        reading = readings.queue_of(readings.cluster_here() or "").read()
        rows, at = {} if reading.get("error") else reading.get("rows", {}), reading.get("time")
        return lambda job: rows.get((job.get("slurm") or {}).get("id") or "", at)

    def cluster(self) -> Cluster:
        node = readings.login_node().read()
        name = node.get("cluster") or ""
        error = readings.queue_of(name).read().get("error") if name else node.get("error")
        nodes = readings.kept("nodes-" + name).read()
        return {
            "name": name or None,
            "error": error,
            "partitions": [] if error else nodes.get("partitions", []),
        }

    def warning(self) -> str:
        return "This is a login node of a Slurm cluster, which many share and few may train on. Add --slurm."


SLURM = Slurm()
