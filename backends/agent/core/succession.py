"""What an increment decides from a job's record alone, with no file or process to look at."""

from typing import Callable, List, Optional, Tuple

from ..protocol.jobs import Automatic, Increment
from ..protocol.record import Inherited, JobView, Launch, Stored
from ..shared import names, secrets
from ..shared.refusal import Refusal
from ..shared.typed import pick
from ..shells.arguments import extended
from .job_files import Secrets
from .launch import reveal_arguments
from .parts import Known


def check_started(job: JobView, record: Stored) -> None:
    if record.get("waiting"):
        raise Refusal(
            "{} has not started, so there is nothing to continue".format(job["name"]),
            "increment {} instead".format(job["parent"]) if job["parent"] else "launch a copy of it instead",
        )


def check_not_continued(job: JobView, known: Known, first_of: Callable[[str], str]) -> None:
    """`first_of` gives, for a job's id, that of the first job of its chain."""
    first = first_of(job["id"])
    for other in known:
        is_live = other["state"] in ("waiting", "running") and other["id"] != job["id"]
        if is_live and first_of(other["id"]) == first:
            raise Refusal(
                "{} is already being continued as {}".format(job["name"], other["name"]),
                "increment {} instead".format(other["name"]),
            )


def resume_settings(record: Stored, private: Secrets, request: Increment) -> Tuple[str, str]:
    """--checkpoints and --resume-with."""
    own = private.get("resume_with") or ""
    pattern = request.get("checkpoints") or record["checkpoints"]
    template = secrets.reveal(request.get("resume_with") or own, own)
    missing = []
    if not (pattern or request.get("checkpoint")):
        missing.append("--checkpoints 'out/ckpt_*.pt' (where it saves)")
    if not template:
        missing.append("--resume-with '--resume {checkpoint}' (how it loads one)")
    if missing:
        raise Refusal(
            "{} has no way to resume, so nothing was stopped".format(record["name"]),
            "set {}, on this increment or at launch".format(" and ".join(missing)),
        )
    return pattern or "", template


def arguments_of(private: Secrets, request: Increment) -> List[str]:
    """Its command, without what resumes it."""
    edited = request.get("arguments")
    arguments = reveal_arguments(edited, private["arguments"]) if edited else private["arguments"]
    return extended(arguments, request.get("extra") or [])[0]


def inherited(
    job: JobView,
    record: Stored,
    private: Secrets,
    request: Increment,
    known: Known,
    handed_over: Optional[List[str]] = None,
) -> Launch:
    """The successor's name, lineage, settings and cards: all but its command and its checkpoint."""
    taken, automatic = {each["name"] for each in known}, request.get("automatic")
    # In a sweep's name, such as train-lr1e-4, a number at the end is no count.
    is_first_of_sweep = record.get("sweep") and not record.get("parent_id")
    name = request.get("name") or names.next_name(job["name"] + "-1" * bool(is_first_of_sweep), taken)
    names.check_name(name, taken)
    return {
        **pick(Launch, record, only=Inherited),
        **pick(Launch, automatic or {}, only=Automatic),
        "may_wait": request.get("may_wait"),
        "unplanned": request.get("unplanned"),
        "setup": private["setup"],
        "env": private["env"],
        "inherited": private["inherited"],
        "id": request["id"],
        "name": name,
        "parent": job["name"],
        "parent_id": job["id"],
        "gpu_count": None if record["gpus"] is None else len(record["gpus"]),
        # A running job's cards pass to its successor. An ended one has to find free ones.
        "gpus": record["gpus"] if job["alive"] else handed_over,
        "prefer": record["gpus"],
        "avoid": [
            card for place, card in enumerate(record["gpus"] or ()) if place in (request.get("avoid") or ())
        ],
    }
