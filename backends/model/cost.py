"""What an instance costs beside its compute, and how dollars become running seconds."""

from collections.abc import Iterable

from pitboard.backends.model import units
from pitboard.backends.model.price import HOUR

GIB = 1024**3
MONTH_HOURS = 730
# List prices in us-east-1. Other regions differ by cents a day, which the margin covers.
DISK_MONTHLY = 0.08  # a GiB of gp3
SNAPSHOT_MONTHLY = 0.05
ADDRESS_HOURLY = 0.005
MARGIN = 0.10  # for a Spot price that rises while no cockpit is open

Span = tuple[float, float]


def disk_hourly(gib: float) -> float:
    return gib * DISK_MONTHLY / MONTH_HOURS


def whole_hourly(compute: float, gib: float) -> float:
    return compute + disk_hourly(gib) + ADDRESS_HOURLY


def limit_seconds(
    dollars_left: float | None, hours: float | None, hourly: float | None, used: float = 0
) -> float | None:
    """The running time of one instance, `used` included, at which the nearer limit is reached."""
    limits = [] if hours is None else [hours * HOUR]
    if dollars_left is not None and hourly:
        limits.append(used + max(0.0, dollars_left) * HOUR / (hourly * (1 + MARGIN)))
    return min(limits, default=None)


def joined(spans: Iterable[Span]) -> list[Span]:
    """The same stretches of time, in order and with none counted twice."""
    whole: list[Span] = []
    for start, end in sorted(spans):
        if whole and start <= whole[-1][1]:
            whole[-1] = whole[-1][0], max(end, whole[-1][1])
        elif start < end:
            whole.append((start, end))
    return whole


def limit_in_words(budget: float | None, hours: float | None) -> str:
    """Empty if there is none."""
    return " or ".join(
        filter(None, [units.dollars(budget) if budget else "", f"{hours:g} h" if hours else ""])
    )
