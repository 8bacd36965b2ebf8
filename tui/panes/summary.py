"""The whole fleet in a few words, for the title bar."""

from collections.abc import Iterable

from textual.strip import Strip

from pitboard.backends.model import units
from pitboard.backends.model.snapshot import Snapshot
from pitboard.tui.look import LOOK
from pitboard.tui.widgets.outside_text import ink


def summary(snapshot: Snapshot, read_only: bool, under_way: Iterable[str]) -> list[Strip]:
    """The least important first."""
    parts = []
    if gpus := [gpu for host in snapshot.hosts if host.up for gpu in host.figures.gpus]:
        busy = sum(bool(gpu.job or gpu.processes or gpu.utilization) for gpu in gpus)
        parts.append(ink(f"{busy}/{len(gpus)} GPUs busy"))
    running = sum(job.state == "running" for job in snapshot.jobs)
    parts.append(ink(f"{running} running", LOOK.busy if running else LOOK.muted))
    if unreachable := sum(host.problem is not None for host in snapshot.hosts):
        parts.append(ink(f"{unreachable} unreachable", LOOK.danger))
    parts += [ink(f"● {stage[:40]}", LOOK.busy) for stage in under_way]
    pinned = ["read-only"] if read_only else []
    if reading := snapshot.instances:
        costs = [each.whole_hourly_cost or each.hourly_cost for each in reading.value]
        costs = [cost for cost, each in zip(costs, reading.value, strict=True) if cost or each.billing]
        total = None if reading.at is None or set(costs) == {None} else sum(filter(None, costs))
        pinned.append(
            f"{units.dollars(total)}{'+' * (None in costs and total is not None)}/h{' stale' * reading.stale}"
        )
    return [*parts, ink(" · ".join(pinned), LOOK.warning)] if pinned else parts
