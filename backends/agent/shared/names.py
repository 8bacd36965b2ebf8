"""Job names."""

import os
import re
from typing import Collection, Sequence

from .refusal import Refusal

LONGEST = 64


def next_name(name: str, taken: Collection[str]) -> str:
    """seg-9 becomes seg-10, seg-007 becomes seg-008, and seg becomes seg-2."""
    while True:
        match = re.fullmatch(r"(.*)-([0-9]+)", name)
        stem, number = match.groups() if match else (name, "1")
        name = "{}-{}".format(stem, str(int(number) + 1).zfill(len(number)))
        if name not in taken:
            return name


def stem_of(command: Sequence[str]) -> str:
    """What to name a job after."""
    scripts = re.findall(r"([\w-]{1,99})\.(?:py|sh|slurm|sbatch)\b", " ".join(command))
    if scripts:
        return str(next((name for name in scripts if "train" in name), scripts[0]))
    return command[command.index("-m") + 1] if "-m" in command[:-1] else os.path.basename(command[0])


def first_name(stem: str, taken: Collection[str]) -> str:
    stem = re.sub(r"[^\w.]+", "-", stem).strip("-")[:30]
    return next_name((stem or "job") + "-0", taken)


def check_name(name: str, taken: Collection[str]) -> None:
    if (
        len(name) > LONGEST
        or name != name.strip()
        or name.startswith("-")
        or re.search(r"[\0-\x1f\x7f]", name)
    ):
        raise Refusal(
            "{!r} cannot be a job's name".format(name),
            "use at most {} printable characters, with no leading dash or outer spaces".format(LONGEST),
        )
    if name in taken:
        raise Refusal(
            "a job is already named {}".format(name), "call this one {}".format(next_name(name, taken))
        )
