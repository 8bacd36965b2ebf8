"""Which ends of a job deserve an alert, in the same words from its supervisor and from a cockpit."""

import re
from typing import NamedTuple, Optional, Sequence

from . import secrets

VERBS = {
    "finished": "finished",
    "ended": "ended",
    "failed": "failed",
    "lost": "was lost",
    "stopped": "was stopped",
    "interrupted": "was interrupted",
    "stall": "has stalled",
    "nan": "has diverged",
    "began_again": "began again",
    "simulator": "has lost a simulator",
    "restarted": "has restarted",
}
CRASH, HANG, NAN = "crash", "hang", "nan"
TROUBLES = {CRASH: "crashed", HANG: "hung", NAN: "diverged"}  # after which a job may be restarted
ENDS = ("finished", "ended", "failed", "lost", "stopped", "interrupted")
NO_EPISODES = "No episode or policy update for a long time"
LONGEST = 300
TAIL = 2 << 20  # of a log: every thread of a kernel and every waiting rank may print after the cause
_ESCAPE = re.compile(r"\x1b(?:\[[0-?]*[ -/]*[@-~]|\][^\x07\x1b]*(?:\x07|\x1b\\)?)")


class Why:
    """The code beside a job's note, for programs to go by."""

    TIME_LIMIT, STALLED = "time-limit", "stalled"
    INCREMENT_PENDING, INCREMENT_FAILED, CONTINUED = "increment-pending", "increment-failed", "continued"
    INSTANCE_STOPPED, IMAGED = "instance-stopped", "imaged"
    EXIT_UNKNOWN = "exit-unknown"  # It was adopted.
    AWAITING_NODES = "awaiting-nodes"
    HUNG, DIVERGED = TROUBLES = "hung", "diverged"  # It was ended so as to be restarted.
    CANCELLED, QUEUED_AGAIN = "cancelled", "queued-again"  # by a scheduler
    RESTARTING, RESTARTED = "restarting", "restarted"


class Reason(NamedTuple):
    """For a stop. A kill has none."""

    words: Optional[str] = None
    why: Optional[str] = None


def kind_of(state: str, why: Optional[str]) -> Optional[str]:
    """None for a kill, an increment or stopping the instance. A restart has an alert of its own."""
    if why in (Why.RESTARTING, Why.RESTARTED):
        return None
    if state == "killed":
        return "stopped" if why in (Why.TIME_LIMIT, Why.STALLED, Why.CANCELLED) else None
    if state == "interrupted":
        return None if why in (Why.INSTANCE_STOPPED, Why.IMAGED) else state
    if state == "lost" and why == Why.EXIT_UNKNOWN:
        return "ended"
    return {"succeeded": "finished", "failed": "failed", "lost": "lost"}.get(state)


def title(kind: str, job: str, hosts: Sequence[str]) -> str:
    """The first of several nodes is not named, since the trouble may be another's."""
    return "{} {} on {}".format(job, VERBS[kind], "{} nodes".format(len(hosts)) if hosts[1:] else hosts[0])


def one_line(text: str) -> str:
    """A log's words, fit to leave the host."""
    shown = "".join(each if each.isprintable() else " " for each in _ESCAPE.sub("", text[: 20 * LONGEST]))
    line = secrets.mask(" ".join(shown.split()))
    return line if len(line) <= LONGEST else line[: LONGEST - 3] + "..."


def last_line(tail: str) -> str:
    """The last that holds a word."""
    return one_line(next((line for line in reversed(tail.splitlines()) if re.search(r"\w", line)), ""))


def last_words(tail: str, code: Optional[int], node: bytes = b"") -> str:
    """The cause as the job's row gives it, from the lines of the node with this prefix, if any."""
    from .failures.dead_job import cause_in  # large, and of no use until a job has failed

    cause = cause_in(tail.encode("utf-8", "replace"), code, node)
    if cause.line is not None:
        return one_line(cause.message)
    mark = node.decode()
    last = last_line("\n".join(line[len(mark) :] for line in tail.splitlines() if line.startswith(mark)))
    return one_line(cause.message + (last and "; its last line: " + last))


def evident_error(tail: str) -> str:
    """Of a job with no exit code, which may well have finished: the failure that its log alone shows."""
    from .failures.dead_job import errors_in

    failure = errors_in(tail.encode("utf-8", "replace")).failure()
    return one_line(failure.message) if failure else ""
