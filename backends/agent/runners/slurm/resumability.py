"""What a job's source says of whether it can go on after a time limit."""

from typing import List, Optional

from ...checkpoints.resume_option import LIGHTNING
from ...core import inference
from ...protocol.record import Launch, Stored
from ...protocol.source import Copy
from .files import info_of


def requeues_itself(job: Stored, arguments: List[str], copy: Optional[Copy]) -> bool:
    """Lightning does on SIGUSR1, if Slurm has been told a number of tasks."""
    return inference.option_of(job, arguments, {"copy": copy}).framework is LIGHTNING


def warnings(launch: Launch, has_tasks: bool) -> List[str]:
    arguments, copy = launch["arguments"], launch.get("copy")
    is_training = launch["checkpoints"] or info_of(launch).get("script") or ".py" in " ".join(arguments)
    if not is_training or launch["resume_with"] or launch.get("restarts") or launch.get("parent_id"):
        return []
    why = inference.why_not_resumable(launch, arguments, copy)
    if (
        not why
        or (copy and not copy.get("texts"))
        or (has_tasks and requeues_itself(launch, arguments, copy))
    ):
        return []
    said = (
        "It will not go on after a time limit: {}. Give --resume-with, as ' ' if it finds its own checkpoint."
    )
    return [said.format(why)]
