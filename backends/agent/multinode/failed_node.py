"""Which node ended a job. When one fails the others soon fail too, so the first to say so may be a victim."""

import time
from typing import Dict, Optional, Sequence, Tuple

from .. import registry
from ..checkpoints import backup
from ..core import causes, job_state, stop
from ..protocol.record import Cause, Record
from ..protocol.stacks import Stacks
from ..resuming import interruption
from ..shared.typed import TypedDict

SETTLE = 1.0  # seconds in which the news of a death may still overtake that of its effects
LONGEST_INQUIRY = 15.0  # seconds to wait for the node at fault while only victims have failed
LATE = 3.0  # A node that has been quiet for this long may turn out to be lost.


class NodeExit(TypedDict):
    code: int
    victim: bool  # Its output blames only the loss of another node.
    started: bool
    last: str  # line of its output


class NodeLook(TypedDict):
    look: int  # as the first node counts them
    stacks: Optional[Stacks]


class NodeReport(TypedDict):
    """What a node keeps telling the first."""

    index: int
    exit: Optional[NodeExit]
    cause: Cause
    notice: Optional[float]  # when EC2 will take it
    seen: Optional[NodeLook]  # once, after the first node has asked
    gone: bool  # Nothing of the job is left there, and all of its output has been sent.


def longest_stop(record: Record) -> float:
    return backup.LONGEST_WAIT + registry.grace_of(record) + stop.KILL_WAIT


def _lost(index: int, message: str, hint: str) -> Cause:
    return {"kind": causes.LOST, "node": index, "message": message, "hint": hint}


def lost(hosts: Sequence[str], index: int, hung_up: bool, silence: float) -> Cause:
    how = "its processes died" if hung_up else "it was silent for {:g} s".format(silence)
    hint = "check that {} is up and on the network, then increment the job".format(hosts[index])
    return _lost(index, "{} was lost: {}".format(hosts[index], how), hint)


def cut_short(hosts: Sequence[str], index: int, mark: str) -> Cause:
    message = "{1} ({0})" if mark in ("stop", "limit") else "{0} was lost: {1}"
    cause = _lost(
        index, message.format(hosts[index], interruption.in_words(mark)), "increment the job once it is back"
    )
    return {**cause, "why": interruption.why_of(mark)}


def unconnected(
    hosts: Sequence[str], index: int, address: Tuple[str, int], error: Optional[OSError]
) -> Cause:
    message = "{} did not reach {} at {}:{}".format(hosts[index], hosts[0], *address)
    return {
        "kind": "network",
        "node": index,
        "message": message + (" ({})".format(error.strerror or error) if error else ""),
        "hint": "let the nodes reach each other on every TCP port",
    }


class NodeReports:
    """The latest report of each node, from which the first node decides how the job has ended."""

    def __init__(self, hosts: Sequence[str], needed: int, signalled: bool, silence: float) -> None:
        self.hosts, self.silence = hosts, silence
        self.needed = needed  # how many nodes run the command
        self.signalled = signalled  # A Spot notice sends the job a signal, at which it may exit with 0.
        self.latest: Dict[int, NodeReport] = {}
        self.exits: Dict[int, NodeExit] = {}
        self.failed: Dict[int, float] = {}  # when each was first heard to have failed

    def hear(self, report: NodeReport) -> None:
        index, exit_ = report["index"], report["exit"]
        self.latest[index] = report
        if exit_:
            self.exits[index] = exit_
            if exit_["code"]:
                self.failed.setdefault(index, time.monotonic())

    def notice(self) -> Optional[float]:
        return max((each["notice"] for each in self.latest.values() if each["notice"]), default=None)

    def decide(self, quiet: Dict[int, float], hung_up: Sequence[int]) -> Optional[Cause]:
        """`quiet` has the seconds since each member was heard."""
        stated = next((each["cause"] for each in self.latest.values() if each["cause"]), None)
        if stated:
            return stated
        missing = [*hung_up, *(index for index in sorted(quiet) if quiet[index] > self.silence)]
        finished = all(index in self.exits and index not in self.failed for index in range(self.needed))
        noticed = [index for index in sorted(self.latest) if self.latest[index]["notice"]]
        if noticed and (missing or self.failed or (finished and self.signalled)):
            return cut_short(self.hosts, noticed[0], "notice")
        if finished:
            return {"kind": causes.DONE}
        if missing:
            # If all fell silent together, it is this node that was cut off.
            alone = (
                not hung_up and len(quiet) > 1 and min(quiet.values()) > max(LATE / 2, self.silence - LATE)
            )
            return lost(self.hosts, 0 if alone else missing[0], bool(hung_up), self.silence)
        return self._culprit(max(quiet.values(), default=0) > LATE) if self.failed else None

    def _culprit(self, one_is_late: bool) -> Optional[Cause]:
        exits, failed = self.exits, self.failed
        index = min(failed, key=lambda each: (exits[each]["victim"], exits[each]["code"] > 0, failed[each]))
        exit_, waited = exits[index], time.monotonic() - min(failed.values())
        if waited < SETTLE or one_is_late:
            return None
        if exit_["victim"] and waited < LONGEST_INQUIRY and len(failed) < self.needed:
            return None
        signal = job_state.signal_name(exit_["code"])
        if not exit_["started"]:
            how = "did not start: " + exit_["last"].replace("pitboard: ", "", 1)
        else:
            how = "was killed by " + signal if signal else "exited with {}".format(exit_["code"])
        message = "the program on {} {}".format(self.hosts[index], how)
        return {"kind": causes.EXITED, "node": index, "message": message, "code": exit_["code"]}
