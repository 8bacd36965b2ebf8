"""Signs that a job is at work while its log is quiet."""

import time
from typing import Optional, Tuple

from ..checkpoints import matching
from ..core import job_state, machine
from ..core.watcher import Supervised
from ..protocol.stacks import Stacks
from ..shared import stacks, wire
from ..shared.stall_threshold import StallThreshold
from ..telemetry import vitals

BUSY = 0.05  # of one core


class LifeSigns:
    def __init__(self, job: Supervised) -> None:
        self._job, self._folder, self._record = job, job.folder, job.record
        self._saved, self._moved_at = time.time(), float("-inf")
        self._before: Optional[Tuple[float, int]] = None
        self.stacks: Optional[Stacks] = None  # at the last look

    def _since_new_checkpoint(self) -> Optional[float]:
        """How long ago it wrote a checkpoint, if there is a new one."""
        pattern = self._record.get("checkpoints")
        found = matching.matches(self._record["cwd"], pattern) if pattern else []
        newest = max(map(matching.written_at, found), default=0)
        if newest <= self._saved:
            return None
        self._saved = newest
        return max(0.0, time.time() - newest)

    def _written(self) -> int:
        """Bytes, to disk."""
        pids = [process.pid for process in job_state.members(self._folder)]
        return sum(moved[1] for moved in map(vitals.disk_bytes, pids) if moved)

    def _uses_a_gpu(self) -> bool:
        try:
            with open(self._folder.file("usage"), "rb") as file:
                file.seek(max(0, self._folder.size("usage") - 4096))
                return bool((wire.loads(file.read().splitlines()[-1]).get("gpu") or 0) >= 5)
        except (OSError, ValueError, IndexError):
            return False

    def _is_working(self, before: Stacks, after: Stacks, seconds: float) -> bool:
        """Ranks spin while they wait for another, and their cards read 100%. That is no work."""
        earlier = {(rank["host"], rank["stack"]["pid"]): rank for rank in before["ranks"]}
        pairs = [(earlier.get((rank["host"], rank["stack"]["pid"]), rank), rank) for rank in after["ranks"]]
        waiting = [(old, new) for old, new in pairs if stacks.is_waiting(new)]
        if any(stacks.likeness(old["stack"]) != stacks.likeness(new["stack"]) for old, new in waiting):
            self._moved_at = time.monotonic()
        # When all wait, each may only be caught at the slowest line of a silent loop.
        idle = [] if len(waiting) == len(pairs) or self._has_moved(seconds / 2) else waiting
        cpu = after["cpu"] - before["cpu"] - sum(new["cpu"] - old["cpu"] for old, new in idle)
        has_run = any(new["own_cpu"] != old["own_cpu"] for old, new in pairs if (old, new) not in idle)
        return abs(cpu) > BUSY * seconds or (has_run and self._uses_a_gpu())

    def _has_moved(self, seconds: float) -> bool:
        return time.monotonic() - self._moved_at < seconds

    def is_hung(self, threshold: StallThreshold, now: float, lag: float) -> bool:
        """Whether ending a stalled job can cut short no work. A step is noticed up to `lag` late."""
        ranks = self.stacks["ranks"] if self.stacks else []
        last_step = time.time() - (now - threshold.last_step)
        # Such as an upload that its script runs after the training.
        if not ranks or (threshold.trains and all(rank["began"] > last_step - lag for rank in ranks)):
            return False
        is_deadlocked = (
            ranks[1:]
            and all(map(stacks.is_in_collective, ranks))
            and not self._has_moved(now - threshold.last - threshold.shortest)
        )
        return bool(is_deadlocked) or not threshold.is_busy(now)

    def look(self, threshold: StallThreshold, now: float) -> None:
        ago = self._since_new_checkpoint()
        if ago is not None:
            threshold.sign(now - ago, step=True)
        earlier, self.stacks, written = self.stacks, self._job.stacks(), self._written()
        before, self._before = self._before, (now, written)
        phase = self.stacks and stacks.phase_of(self.stacks["ranks"])
        if phase:
            threshold.occupied(now, phase)
        if not (before and earlier and self.stacks) or before[0] < threshold.last - threshold.shortest:
            return
        is_writing = written > before[1]
        if (
            not machine.HAS_PROC
            or self._is_working(earlier, self.stacks, now - before[0])
            or (is_writing and phase)
        ):
            threshold.busy(now)
        # It may write a log of its own. If its output shows training, the writes may be only a tracker's.
        if is_writing and not threshold.trains:
            threshold.sign(now)
