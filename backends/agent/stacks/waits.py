"""What a process waits for: the other ranks, as its frames show, or whatever the kernel says."""

import itertools
import os
import re
from typing import Optional, Sequence, Tuple

from ..core.machine import read_bytes, read_text
from ..protocol.stacks import Frame
from ..telemetry import vitals

_COLLECTIVES = (
    r"all_?(?:reduce|gather)\w*|reduce_scatter\w*|all_?to_?all\w*|(?:monitored_)?barrier|broadcast(?:_object\w*)?"
    r"|bcast|init_process_group|_distributed_broadcast_coalesced|_verify_param_shape_across_processes"
)
_COLLECTIVE = re.compile(_COLLECTIVES, re.I)
# Names that mean a wait only in these packages.
_IN_PACKAGE = re.compile(r"gather\w*|scatter\w*|reduce|i?send|i?recv|synchronize|wait")
_PACKAGE = re.compile(r"/(?:torch/(?:distributed|cuda)|horovod|deepspeed/comm)/")
# A call into C has no frame, so only the line that makes it shows it.
_CALL = re.compile(
    r"(?i)\.({}|_rebuild_buckets|run_backward)\(|\bcomm\w*\.(gather|scatter|reduce|recv|send)\(".format(
        _COLLECTIVES
    )
)
_FROM_CARD = re.compile(r"\.(item|cpu|tolist|block_until_ready)\(")  # NCCL's own calls return at once.
LONGEST_SOURCE = 1 << 20

_STATES = {"R": "running", "T": "stopped", "t": "stopped", "D": "blocked"}
_IN_KERNEL = (
    (r"nfs|rpc_|ptlrpc|cifs|ceph|fuse|request_wait_answer", "a file server"),
    (r"nv_|nvidia|os_acquire|uvm_", "the GPU's driver"),
    (r"io_schedule|folio|on_page|lock_page|jbd2|blk_|balance_dirty|xlog|wbt_", "the disk"),
    (r"flock|setlk|locks_lock", "a file's lock"),
    (r"futex|rwsem|mutex|semtimedop", "a lock"),
    (r"pipe|fifo|wait_for_partner", "a pipe"),
    (r"nanosleep|hrtimer_nano", "a timer"),
    (r"do_wait|wait4", "a child process"),
    (r"sk_|tcp_|inet_|unix_|skb_|wait_woken|more_packets", "a socket"),
    (r"poll|select", "input or a timer"),
    (r"sigtimedwait|sigsuspend|pause", "a signal"),
)


def _source_line(pid: int, frame: Frame) -> str:
    path = "/proc/{}/{}/{}".format(pid, "root" if frame["file"].startswith("/") else "cwd", frame["file"])
    lines = read_bytes(path, LONGEST_SOURCE, 0).split(b"\n") if os.path.isfile(path) else []
    return b"".join(itertools.islice(lines, max(0, frame["line"] - 1), max(0, frame["line"]))).decode(
        "latin-1"
    )


def call_of(pid: int, frames: Sequence[Frame]) -> Optional[str]:
    """The collective that it is in, or the call in which it waits for its card."""
    for frame in frames:
        name = frame["function"]
        if _COLLECTIVE.fullmatch(name) or (_IN_PACKAGE.fullmatch(name) and _PACKAGE.search(frame["file"])):
            return name.lstrip("_")
    line = _source_line(pid, frames[0]).partition("#")[0] if frames else ""
    found = _CALL.search(line)
    if not found and _FROM_CARD.search(line) and "libcuda.so" in read_text("/proc/{}/maps".format(pid)):
        found = _FROM_CARD.search(line)
    return found and "".join(filter(None, found.groups())).lstrip("_").replace("run_", "")


def state_of(pid: int) -> Tuple[str, Optional[str]]:
    """Its main thread's state, and what that waits on."""
    found = vitals.of(pid)
    state = _STATES.get(found.state if found else "", "waiting")
    place = read_text("/proc/{}/wchan".format(pid)).strip("0 \n")
    if state in ("running", "stopped") or not place:
        return state, None
    return state, next((words for pattern, words in _IN_KERNEL if re.search(pattern, place)), place)
