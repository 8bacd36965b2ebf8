"""What `launch` takes for Slurm. A host's config may give any of them."""

import re

from pitboard.backends.model import option
from pitboard.backends.model.option import Option

MINUTES = {"d": 1440, "h": 60, "m": 1}


def partition(value: object) -> str:
    if not re.fullmatch(r"\w[\w.,+@-]*", name := option.text(value).strip()):
        raise ValueError("needs a partition's name, or several with commas")
    return name


def node_count(value: object) -> int:
    if not option.count(value):
        raise ValueError("needs 1 or more")
    return option.count(value)


def time_limit(value: object) -> str:
    """In Slurm's own spellings, or as in 90m, 4h or 1d12h."""
    text = str(value).strip().lower()
    if re.fullmatch(r"(?:\d{1,6}(?:\.\d+)? ?[dhm] ?)+", text):
        parts = re.findall(r"([\d.]+) ?(.)", text)
        hours, minutes = divmod(max(1, round(sum(float(n) * MINUTES[unit] for n, unit in parts))), 60)
        return f"{hours}:{minutes:02}:00"
    if not re.fullmatch(r"(?:\d{1,5}-)?\d{1,9}(?::\d\d?){0,2}|unlimited|infinite", text):
        raise ValueError("needs a time such as 90m, 4h, 4:00:00 or 2-00:00:00")
    return text


def interval(value: object) -> float:
    if option.amount(value) < 1:
        raise ValueError("needs 1 second or more")
    return option.amount(value)


SLURM = Option("slurm", "Slurm", "submit it from this login node", "", option.switch)
NO_SLURM = Option(
    "no_slurm", "No Slurm", "run on the login node, whatever its config says", "", option.switch
)
PARTITION = Option("partition", "Partition", "Slurm's; by default the cluster's own", "P", partition)
NODES = Option("nodes", "Nodes", "how many Slurm is to give it", "N", node_count)
TIME = Option("time", "Time", "Slurm's limit for one allocation, such as 4h or 4:00:00", "T", time_limit)
SBATCH_ARGS = Option(
    "sbatch_args", "Slurm flags", "more for sbatch, such as '--mem 32G -c 8'", "ARGS", option.words
)
HOST_DEFAULTS = (SLURM, PARTITION, TIME, SBATCH_ARGS)
SLURM_OPTIONS = (SLURM, PARTITION, NODES, TIME, SBATCH_ARGS, NO_SLURM)
