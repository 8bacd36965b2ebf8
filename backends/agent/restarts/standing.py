"""Whether a job's restart is still to come."""

import contextlib
import os

from ..core import job_state
from ..core.job_files import RESTART, Restart
from ..core.store import JobFolder
from ..resuming import interruption
from ..shared.endings import Why


def note(folder: JobFolder, news: Restart) -> None:
    with contextlib.suppress(OSError):  # With the disk full, it simply stays failed.
        folder.update(RESTART, news)


def is_due(folder: JobFolder) -> bool:
    return job_state.view(folder)["why"] == Why.RESTARTING


def is_settled(folder: JobFolder) -> bool:
    """It has been continued or killed."""
    return bool(folder.read(RESTART).get("next")) or os.path.exists(folder.file(interruption.UNWANTED))


def refuse(folder: JobFolder, words: str) -> None:
    if is_due(folder):
        note(folder, Restart(refusal=words))
