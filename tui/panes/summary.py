"""The whole fleet in a few words, for the title bar."""

from collections.abc import Iterable, Sequence

from textual.strip import Strip

from pitboard.backends.model import units
from pitboard.backends.model.alert import Alert
from pitboard.backends.model.snapshot import Snapshot
from pitboard.tui.alerting import active_alerts, sign_of
from pitboard.tui.keyboard.hints import key_now
from pitboard.tui.look import LOOK
from pitboard.tui.widgets.outside_text import clip, ink, line_of, shorten


def _alerts(active: Sequence[Alert]) -> tuple[Strip, Strip] | None:
    """The count in words, and in brief. A success counts only if news of it could not be delivered."""
    troubles, failures = [each for each in active if not each.good], sum(bool(each.errors) for each in active)
    if not (troubles or failures):
        return None
    sign, style = sign_of(troubles[0]) if troubles else ("▲", LOOK.warning)
    counts = [f"{len(troubles)} alert{'s' * (len(troubles) > 1)}"] * bool(troubles)
    counts += [f"{failures} not delivered"] * bool(failures)
    words = line_of(ink(f"{sign} {', '.join(counts)} ", style), "(", ink(key_now("b"), LOOK.key), ")")
    return words, ink(f"{sign} {len(troubles) or failures}", style)


def summary(
    snapshot: Snapshot, read_only: bool, under_way: Iterable[str], alerts: Iterable[Alert]
) -> tuple[list[Strip], Strip]:
    """Its parts with the least important first, and the last one in brief."""
    active = active_alerts(alerts, snapshot)
    parts = []
    if good := [each for each in active if each.good]:
        parts.append(
            ink(f"✓ {len(good)} finished" if good[1:] else f"✓ {shorten(good[0].title, 40)}", LOOK.good)
        )
    if gpus := [gpu for host in snapshot.hosts if host.up for gpu in host.figures.gpus]:
        busy = sum(bool(gpu.job or gpu.processes or gpu.utilization) for gpu in gpus)
        parts.append(ink(f"{busy}/{len(gpus)} GPUs busy"))
    running = sum(job.state == "running" for job in snapshot.jobs)
    parts.append(ink(f"{running} running", LOOK.busy if running else LOOK.muted))
    if waiting := sum(job.state == "waiting" for job in snapshot.jobs):
        parts.append(ink(f"{waiting} waiting", LOOK.muted))
    if unreachable := sum(host.problem is not None for host in snapshot.hosts):
        parts.append(ink(f"{unreachable} unreachable", LOOK.danger))
    parts += [ink(f"● {stage[:40]}", LOOK.busy) for stage in under_way]
    pinned = ["read-only"] if read_only else []
    if reading := snapshot.instances:
        if monthly := sum(each.disk_monthly for each in reading.value):
            pinned.append(f"stopped disk {units.dollars(monthly)}/mo")
        costs = [each.whole_hourly_cost or each.hourly_cost for each in reading.value]
        costs = [cost for cost, each in zip(costs, reading.value, strict=True) if cost or each.billing]
        total = None if reading.at is None or set(costs) == {None} else sum(filter(None, costs))
        pinned.append(
            f"{units.dollars(total)}{'+' * (None in costs and total is not None)}/h{' stale' * reading.stale}"
        )
    last = [ink(" · ".join(pinned), LOOK.warning)] if pinned else []
    if counts := _alerts(active):
        words, brief = (line_of(count, " · ", *last) if last else count for count in counts)
        title = [ink(shorten(active[0].title, 40), sign_of(active[0])[1])] * (not active[0].good)
        return [*parts, *title, words], brief
    return parts + last, last[0] if last else clip(parts[-1], 24)
