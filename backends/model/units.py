"""Quantities as people read them. What is unknown is a dash."""

import math

DASH = "–"


def _scaled(count: float, unit: int) -> str:
    value = count / 1024**unit
    return f"{value:.1f}" if value < 99.95 and unit > 1 else f"{value:.0f}"


def _unit(count: float) -> int:
    return next((unit for unit in range(5) if count < 1000 * 1024**unit), 5)


def size(count: float | None) -> str:
    return DASH if count is None else _scaled(count, _unit(count)) + "BKMGTP"[_unit(count)]


def share(used: int | None, total: int | None) -> str:
    """10.6/11G"""
    if used is None or total is None:
        return size(used)
    unit = _unit(total)
    whole = total / 1024**unit
    return f"{_scaled(used, unit)}/{whole:.{int(whole < 9.95)}f}{'BKMGTP'[unit]}"


def rate(per_second: float | None) -> str:
    return DASH if per_second is None else f"{size(per_second)}/s"


def whole(value: float | None, unit: str = "") -> str:
    return DASH if value is None else f"{value:.0f}{unit}"


def duration(seconds: float | None) -> str:
    if seconds is None:
        return DASH
    minutes, second = divmod(int(max(0, seconds)), 60)
    hours, minute = divmod(minutes, 60)
    days, hour = divmod(hours, 24)
    if days:
        return f"{days}d {hour}h"
    return f"{hour}h {minute:02}m" if hour else f"{minute}m {second:02}s" if minute else f"{second}s"


def dollars(amount: float | None, places: int = 2) -> str:
    return DASH if amount is None else f"${amount:,.{places}f}"


def number(value: float | None) -> str:
    if value is None:
        return DASH
    return f"{value:.0f}" if math.isfinite(value) and 1e4 <= abs(value) < 1e7 else f"{value:.4g}"


def pace(per_second: float | None, unit: str) -> str:
    if not per_second:
        return DASH
    if per_second >= 1:
        return f"{per_second:,.{int(per_second < 100)}f} {unit}/s"
    return f"{f'{1 / per_second:.1f}s' if per_second > 1 / 60 else duration(1 / per_second)}/{unit}"
