"""What `launch` takes to make a grid of jobs, and to spread them over hosts and cards."""

import re
from collections.abc import Mapping

from pitboard.backends.model import option
from pitboard.backends.model.option import Option

MOST_JOBS = 100
RESERVED = ("name", "gpus", "checkpoint", "experiment")


def values_in(text: str) -> list[str]:
    """Split at commas, but not within brackets, so that `[64,64],[128]` is two values."""
    balanced = all(text.count(opener) == text.count(closer) for opener, closer in ("[]", "()", "{}"))
    values, depth = [""], 0
    for piece in re.findall(r"(?s)\\,|.", text):
        depth += balanced * ((piece in "[({") - (piece in "])}"))
        if piece == "," and depth <= 0:
            values.append("")
        else:
            values[-1] += "," if piece == "\\," else piece
    return values


def _joined(values: object) -> str:
    if isinstance(values, str):
        return values
    listed = values if isinstance(values, list | tuple) else [values]
    words = option.words([str(each).lower() if isinstance(each, bool) else each for each in listed])
    return ",".join(word.replace(",", "\\,") for word in words)


def grid(value: object) -> dict[str, str]:
    """Each name, with the text that `values_in` splits."""
    if isinstance(value, Mapping):
        value = [f"{name}={_joined(each)}" for name, each in value.items()]
    axes: dict[str, str] = {}
    for name, _, text in (word.partition("=") for word in option.words(value)):
        if not (re.fullmatch(r"[A-Za-z_][\w.-]{0,40}", name) and text):
            raise ValueError("needs NAME=V1,V2, as in lr=1e-4,1e-3")
        values = values_in(text)
        if name in RESERVED:
            raise ValueError(f"cannot fill in {{{name}}}, which has a meaning of its own")
        if name in axes:
            raise ValueError(f"has {name} twice")
        if not all(map(str.strip, values)):
            raise ValueError(f"has an empty value for {name}")
        if len(set(values)) < len(values):
            raise ValueError(f"has a value of {name} twice")
        axes[name] = text
    return axes


EACH = Option("each", "Each", "a job for each value, which replaces {NAME}", "NAME=V1,V2", grid, repeats=True)
ANY_HOST = Option("any_host", "Any host", "give each job to the host that has room first", "", option.switch)
SHARE = Option("share", "Share cards", "also take a card with only a small, idle process", "", option.switch)
SWEEP_OPTIONS = (EACH, ANY_HOST, SHARE)
