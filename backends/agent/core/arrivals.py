"""The lasting answer to whether a job that was moving here has begun, for when it has no folder here."""

import os
from typing import Optional

from ..protocol.record import Launch
from ..shared.refusal import Refusal
from . import machine, store

BEGAN, NEVER = "began", "never"


def _file(job_id: str) -> str:
    return os.path.join(store.root(), "arrivals", store.JobFolder(job_id).id)


def answer(job_id: str) -> Optional[str]:
    return machine.read_text(_file(job_id)) or None


def conclude(job_id: str, outcome: str) -> None:
    store.make_private(os.path.dirname(_file(job_id)))
    store.replace_file(_file(job_id), outcome.encode())


def check_expected(request: Launch) -> None:
    """A request that was held up on its way may come after the job has gone back to its first host."""
    if request.get("moved_from") and answer(request["id"]):
        raise Refusal("the move of {} is over".format(request["name"]))
