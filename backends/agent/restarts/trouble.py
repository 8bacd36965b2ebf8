"""What went wrong with a job, and where in its training."""

import re
import signal
from typing import List, Optional, Tuple

from .. import registry
from ..checkpoints import position
from ..checkpoints.log_position import progress_of
from ..checkpoints.readings import LogReading
from ..core import causes, job_secrets
from ..core.job_files import RECORD
from ..core.machine import read_bytes
from ..core.store import JobFolder
from ..protocol.record import Trouble
from ..shared import endings
from ..shared.endings import CRASH, HANG, NAN
from ..shared.nodes import prefix

# A loss scaler that skips a step may log a NaN for it, and several in a row while it finds its range.
NAN_STEPS, NAN_STEPS_IF_SLOW = 8, 3
SLOW = 120.0  # seconds for which the loss has been NaN
_ENDED_BY_HAND = re.compile(r"KeyboardInterrupt|SignalException: .*signal: (?:2|15)\b|\bSIG(?:TERM|INT)\b")


def _since_divergence(folder: JobFolder) -> Tuple[List[LogReading], bool]:
    """The readings that show it, and whether they are all. Many scripts print NaN until they first learn."""
    bad, is_all = progress_of(folder).since_divergence()
    was_rolled_back = (folder.read(RECORD).get("restarted_for") or {}).get("kind") == NAN
    return [] if is_all and not was_rolled_back else bad, is_all


def of_loss(folder: JobFolder, seconds: float) -> Optional[Trouble]:
    """If its training loss is no longer a number, and has not been for so many seconds."""
    bad, is_all = _since_divergence(folder)
    steps = len({tuple(sorted(each.position.items())) or each.offset for each in bad})
    if max(steps, len(bad) // NAN_STEPS) < (NAN_STEPS_IF_SLOW if seconds >= SLOW else NAN_STEPS):
        return None
    # A mean over an epoch is NaN after one skipped batch, though the weights are sound.
    if progress_of(folder).validates_after(bad[0].offset):
        return None
    message = "its loss became " + ("infinite" if bad[0].loss in (float("inf"), float("-inf")) else "NaN")
    return {"kind": NAN, "message": message, "position": bad[0].position, "at_once": is_all}


def of_hang(folder: JobFolder, words: str) -> Trouble:
    last = progress_of(folder).last()
    return {"kind": HANG, "message": endings.one_line(words), "position": last[-1].position if last else {}}


def of_crash(folder: JobFolder, code: Optional[int]) -> Trouble:
    from ..shared.failures.dead_job import cause_in  # large, and of no use until a job has failed

    stated, group = causes.read(folder), folder.read(RECORD).get("group") or {}
    last = progress_of(folder).last()
    found: Trouble = {
        "kind": CRASH,
        "position": last[-1].position if last else {},
        "node": stated.get("node"),
    }
    if stated.get("message") and stated["kind"] != causes.EXITED:
        message = job_secrets.masked(folder, stated["message"].encode("utf-8", "replace"))
        return {
            **found,
            "failure": stated["kind"],
            "message": endings.one_line(message.decode("utf-8", "replace")),
        }
    node = stated.get("node") or 0
    own = prefix(group["nodes"][node]["host"]) if group and not group.get("idle") else b""
    tail = read_bytes(folder.file("log"), endings.TAIL, folder.size("log") - endings.TAIL)
    cause = cause_in(job_secrets.masked(folder, tail), stated.get("code", code), own)
    bad, is_all = _since_divergence(folder)
    if bad:  # The script saw it, and gave up.
        found.update({"kind": NAN, "at_once": is_all, "position": bad[0].position})
    return {**found, "failure": cause.kind, "message": endings.one_line(cause.message), "rank": cause.rank}


def is_by_hand(trouble: Trouble, code: Optional[int]) -> bool:
    """As with `kill PID` or Ctrl+C. SIGKILL is more often the kernel's, for want of memory."""
    asked = [each for number in (signal.SIGTERM, signal.SIGINT) for each in (-number, 128 + number)]
    return code in asked or bool(_ENDED_BY_HAND.search(trouble["message"]))


def was_launchers_to_mend(folder: JobFolder, trouble: Trouble, code: Optional[int]) -> int:
    """How many times the launcher has restarted it, unless the launcher itself was killed."""
    record = folder.read(RECORD)
    gave_up = trouble["kind"] == CRASH and 0 < (code or 0) < 128 and trouble.get("failure") != causes.LOST
    return registry.parts_of(record).launcher.own_restarts(record) if gave_up else 0


def in_words(trouble: Trouble) -> str:
    """As in "crashed at step 25: ValueError"."""
    at = position.words(trouble.get("position") or {})
    return "{}{}: {}".format(endings.TROUBLES[trouble["kind"]], at and " at " + at, trouble["message"])
