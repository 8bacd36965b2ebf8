"""Keeps a job's GPU use, and when its log reached each size, while no cockpit is open."""

import contextlib
import threading
import time

from . import store, wire
from .gpus import Gpus
from .store import JobFolder
from .wire import Json

LONGEST_INTERVAL = 30.0


class Recorder:
    def __init__(self, folder: JobFolder, record: Json) -> None:
        self._folder = folder
        self._claimed = record["gpus"] or ()
        threading.Thread(target=self._run, daemon=True).start()

    def write(self, **more: float) -> None:
        line = dict(more, time=round(time.time(), 2), log=self._folder.size("log"))
        path = self._folder.file("usage")
        with contextlib.suppress(OSError), open(path, "ab", opener=store.open_private) as file:
            file.write(wire.dumps(line) + b"\n")

    def _is_ours(self, gpu: Json) -> bool:
        users = {process.get("job_id") for process in gpu.get("processes") or ()}
        return not gpu["error"] and (gpu.get("uuid") in self._claimed or self._folder.id in users)

    def _run(self) -> None:
        began, gpus = time.monotonic(), Gpus()
        self.write()
        while True:
            # Dense at first, for short jobs; about 170 kB a day later on.
            time.sleep(min(LONGEST_INTERVAL, max(1.0, (time.monotonic() - began) / 300)))
            ours = [gpu for gpu in gpus.sample()["gpus"] if self._is_ours(gpu)]
            use = [gpu["utilization"] for gpu in ours if gpu.get("utilization") is not None]
            self.write(**({"gpu": round(sum(use) / len(use), 1), "cards": len(ours)} if use else {}))
