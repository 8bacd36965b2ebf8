"""A history in one row of blocks."""

import math
from collections.abc import Sequence

BLOCKS = "▁▂▃▄▅▆"  # Taller ones would touch the sparkline of the row above.


def sparkline(
    values: Sequence[float | None], width: int, low: float | None = None, high: float | None = None
) -> str:
    """Exactly `width` cells, newest on the right. A missing value is a blank."""
    known = [value for value in values if value is not None and math.isfinite(value)]
    if not known or width <= 0:
        return " " * width
    low = min(known) if low is None else low
    high = max(known) if high is None else high
    span = high / 2 - low / 2  # halved, so that it cannot overflow
    cells, count = [], min(width, len(values))
    for cell in range(count):
        first, last = cell * len(values) // count, (cell + 1) * len(values) // count
        value = _outlier(values[first:last], values[max(0, 2 * first - last) : 2 * last - first])
        if value is None:
            cells.append(" ")
        elif span <= 0:
            cells.append(BLOCKS[2 if value else 0])
        else:
            cells.append(BLOCKS[round(min(1, max(0, (value / 2 - low / 2) / span)) * (len(BLOCKS) - 1))])
    return "".join(cells).rjust(width)


def _outlier(bucket: Sequence[float | None], around: Sequence[float | None]) -> float | None:
    """The value least like its surroundings, so that dips survive as well as peaks."""
    known = [value for value in bucket if value is not None and math.isfinite(value)]
    if len(known) < 2:
        return known[0] if known else None
    usual = sorted(value for value in around if value is not None and math.isfinite(value))
    return max(max(known), min(known), key=lambda value: abs(value - usual[len(usual) // 2]))
