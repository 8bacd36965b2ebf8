"""The whole fleet in a few words, for the title bar."""

from textual.strip import Strip

from pitboard.backends.model import units
from pitboard.backends.model.snapshot import Snapshot
from pitboard.tui.look import LOOK
from pitboard.tui.widgets.outside_text import ink


def summary(snapshot: Snapshot, read_only: bool) -> list[Strip]:
    """The least important first."""
    parts = []
    if gpus := [gpu for host in snapshot.hosts if host.up for gpu in host.figures.gpus]:
        parts.append(ink(f"{sum(not gpu.free and not gpu.error for gpu in gpus)}/{len(gpus)} GPUs busy"))
    running = sum(job.state == "running" for job in snapshot.jobs)
    parts.append(ink(f"{running} running", LOOK.busy if running else LOOK.muted))
    if unreachable := sum(host.problem is not None for host in snapshot.hosts):
        parts.append(ink(f"{unreachable} unreachable", LOOK.danger))
    pinned = ["read-only"] if read_only else []
    if reading := snapshot.instances:
        costs = [instance.hourly_cost for instance in reading.value if instance.billing]
        total = None if reading.at is None else sum(filter(None, costs))
        pinned.append(f"{units.dollars(total)}{'+' * (None in costs)}/h{' stale' * reading.stale}")
    return [*parts, ink(" · ".join(pinned), LOOK.warning)] if pinned else parts
