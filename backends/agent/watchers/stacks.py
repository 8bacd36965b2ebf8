"""Reads the job's stacks for whoever asks: a cockpit, another watcher, or the job's first node."""

import threading

from ..core import machine, store
from ..core.watcher import Supervised, Watcher
from ..protocol.stacks import Stacks
from ..stacks import of_job


class StacksWatcher(Watcher):
    def __init__(self, job: Supervised) -> None:
        super().__init__(job)
        job.own_stacks = self._read

    def started(self) -> None:
        if machine.HAS_PROC:
            threading.Thread(target=of_job.serve, args=(self.folder, self._read), daemon=True).start()

    def _read(self) -> Stacks:
        return of_job.read(self.folder, lambda: store.read_agent(self.record["agent"]))
