"""How a node is named in its job's log, and whether its last words blame another."""

import re

from ..protocol.jobs import Increment
from ..protocol.record import Launch

_PEER_GONE = re.compile(
    rb"Connection (?:closed|reset) by (?:remote )?peer|Broken pipe|Socket closed|Connection was likely closed"
    rb"|remote process exited|collective operation timeout|Timed out waiting|DistNetworkError"
)
_ERROR = re.compile(rb"(?:Error|Exception):|exitcode *: -(?!15\b|6\b)")
_LAUNCHER = re.compile(rb"ChildFailedError|SignalException|ncclRemoteError|Last error:")


def prefix(host: str) -> bytes:
    return "[@{}] ".format(re.sub(r"[^\w@.-]", "_", host, flags=re.ASCII)[:120]).encode()


def is_victim(tail: bytes) -> bool:
    """Whether all that went wrong on a node is that another went away."""
    own = (line for line in tail.splitlines() if not (_PEER_GONE.search(line) or _LAUNCHER.search(line)))
    return bool(_PEER_GONE.search(tail)) and not any(map(_ERROR.search, own))


def following(first: Launch, request: Increment) -> Increment:
    """Another node's increment, given the first node's plan. It may have saved nothing to infer from."""
    inferred = first.get("inferred") or ()
    own: Increment = {**request, "name": first["name"]}
    if "checkpoints" in inferred:
        own["checkpoints"] = first["checkpoints"]
    if "resume_with" in inferred:
        own["resume_with"] = first["resume_with"]
    return own
