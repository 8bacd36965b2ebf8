"""Why Slurm has a job wait or has ended it, in its words and in ours."""

import os
import re
from typing import Optional

from ...core.machine import read_bytes
from ...protocol.record import Cause
from .client import Row

TAIL = 256 * 1024
NEVER = "DependencyNeverSatisfied"
TIMEOUT, PREEMPTED, REQUEUED, NODE_FAIL = "TIMEOUT", "PREEMPTED", "REQUEUED", "NODE_FAIL"
CANCELLED, OUT_OF_MEMORY = "CANCELLED", "OUT_OF_MEMORY"
CUTS = {  # after which it may go on
    TIMEOUT: "it met Slurm's time limit",
    PREEMPTED: "Slurm preempted it",
    REQUEUED: "it was requeued",
    NODE_FAIL: "one of its nodes failed",
}
_NODE_HINT = "that was no fault of the job's: increment it, or submit it again"
CAUSES = {
    TIMEOUT: Cause(kind="time-limit", message=CUTS[TIMEOUT], hint="ask for more time, or make it resumable"),
    "DEADLINE": Cause(kind="time-limit", message="it met its deadline", hint="give a later --deadline"),
    OUT_OF_MEMORY: Cause(
        kind="host-oom",
        message="it used more memory than Slurm had given it",
        hint="ask sbatch for more with --mem, or use fewer loader workers",
    ),
    NODE_FAIL: Cause(kind="node-lost", message=CUTS[NODE_FAIL], hint=_NODE_HINT),
    "BOOT_FAIL": Cause(kind="node-lost", message="one of its nodes did not boot", hint=_NODE_HINT),
}
NO_OUTPUT = Cause(
    kind="exit",
    message="Slurm could not start it, most likely as it cannot write its output file",
    hint="make the folder of --output, and check that the nodes see it",
)
_DUE_TO = {"TIME LIMIT": TIMEOUT, "PREEMPTION": PREEMPTED, "JOB REQUEUE": REQUEUED, "NODE FAILURE": NODE_FAIL}
_WAITS = {
    "Priority": "behind jobs of higher priority",
    "Resources": "for nodes to come free",
    "BeginTime": "for its time to begin",
    "JobHeldUser": "to be released: `scontrol release` does that",
    "JobHeldAdmin": "for an administrator to release it",
    "JobArrayTaskLimit": "for other tasks of its array to end",
    "PartitionTimeLimit": "for ever, as it asks for more time than its partition gives",
    "PartitionNodeLimit": "for ever, as its partition does not give that many nodes",
    "PartitionDown": "for its partition to come up",
    NEVER: "for ever, as its dependency can never be met",
}


def waits_for(row: Optional[Row]) -> str:
    reason = row and row["reason"]
    if not (row and reason):
        return "for Slurm to start it"
    if reason == "Dependency":
        return "for " + (row["dependency"] or "another job").replace("(unfulfilled)", "")
    if re.match(r"(?:QOS|Assoc)\w*(?:Max|Grp)", reason):
        return "at a limit of your account's ({})".format(reason)
    return _WAITS.get(reason) or "in Slurm's queue ({})".format(reason)


def state_in(path: str, start: int = 0) -> Optional[str]:
    """What Slurm wrote into a job's output as it ended the job. That outlasts its own memory."""
    if not os.path.isfile(path):
        return None
    start = max(start, os.path.getsize(path) - TAIL)
    text = os.fsdecode(read_bytes(path, TAIL, start))
    ends = re.findall(r"\*\*\* JOB \S+ ON \S+ CANCELLED AT \S+(?: DUE TO ([A-Z ]*[A-Z]))?", text)
    if ends and ends[-1] in _DUE_TO:
        return _DUE_TO[ends[-1]]
    if re.search(r"error: .{0,40}[Ee]xceeded (?:job )?memory limit", text):  # It then cancels the job.
        return OUT_OF_MEMORY
    return CANCELLED if ends else OUT_OF_MEMORY if re.search(r"error: Detected \d+ oom.kill", text) else None
