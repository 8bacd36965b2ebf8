"""Runs Slurm's programs. It asks in format strings, since their JSON changes between releases."""

import os
import pwd
import re
import time
from typing import Dict, List, Optional, Sequence, Set

from ...core import programs
from ...core.programs import Environment, Result
from ...shared.refusal import Refusal
from ...shared.typed import TypedDict

PATIENCE = 20.0
FIELD, END = "\x1f", "\x1e"  # A job's name or path may hold any printable character.
_OF_A_JOB = re.compile(r"(?:SLURMD?|SRUN|SQUEUE|SINFO|SCANCEL|SACCT|SCONTROL)_(?!CONF|JWT)")
_QUEUE = (
    "JobID", "ArrayJobID", "ArrayTaskID", "State", "Reason", "Partition", "NodeList", "BatchHost", "NumNodes",
    "SubmitTime", "StartTime", "EndTime", "PreemptTime", "exit_code", "RestartCnt", "Dependency",
    "STDOUT", "STDERR", "WorkDir", "Command", "Name",
)  # fmt: skip
WAITING = ("PENDING", "REQUEUED", "REQUEUE_HOLD", "REQUEUE_FED", "RESV_DEL_HOLD", "SPECIAL_EXIT")
FROZEN = ("SUSPENDED", "STOPPED")
ENDED = (
    "COMPLETED", "FAILED", "CANCELLED", "TIMEOUT", "DEADLINE", "OUT_OF_MEMORY", "NODE_FAIL", "BOOT_FAIL",
    "PREEMPTED", "REVOKED",
)  # fmt: skip
REST = "_[]"  # ends the key of the tasks of an array that have no row of their own yet


class Row(TypedDict):
    """A job as squeue lists it."""

    key: str  # its id, as in 123 or 123_4
    number: str  # An array's tasks have one each, too.
    array: Optional[str]
    tasks: Optional[str]  # such as 4, or 5-20%2
    state: str
    reason: Optional[str]
    partition: Optional[str]
    node_list: Optional[str]
    first_node: Optional[str]
    nodes: int
    submitted: Optional[float]
    start: Optional[float]
    end: Optional[float]
    preempted: bool
    code: Optional[int]
    restarts: int
    dependency: Optional[str]
    outputs: List[str]  # as patterns
    cwd: str
    command: str
    name: str


class Verdict(TypedDict, total=False):
    """How Slurm says that a job ended. It has no state if Slurm forgot the job before it was asked."""

    state: Optional[str]
    reason: Optional[str]
    code: Optional[int]
    start: Optional[float]
    end: Optional[float]
    by: Optional[str]  # who cancelled it
    partition: Optional[str]
    node_list: Optional[str]


def environment(inherited: Optional[Environment] = None) -> Environment:
    """Without what would narrow a listing, or tie a command to the job in which this runs."""
    kept = {name: each for name, each in programs.environment(inherited).items() if not _OF_A_JOB.match(name)}
    return dict(kept, PATH=os.pathsep.join([kept["PATH"], *programs.SLURM_PLACES]))


def run(*command: str) -> Result:
    return programs.run(command, dict(environment(), SLURM_TIME_FORMAT="%s", SLURM_BITSTR_LEN="0"), PATIENCE)


def output_of(*command: str) -> str:
    done = run(*command)
    if done.status:
        raise Refusal(done.said)
    return done.output


def table(program: str, fields: Sequence[str], *flags: str) -> List[List[str]]:
    columns = ",".join(each + ":" + FIELD for each in fields) + END
    records = output_of(program, "--noheader", *flags, "--Format=" + columns).split(END)[:-1]
    rows = [each.lstrip("\n").split(FIELD)[:-1] for each in records]
    return [each for each in rows if len(each) == len(fields)]


def _given(text: str) -> Optional[str]:
    return None if text in ("", "N/A", "n/a", "(null)", "None", "None assigned") else text


def _time(text: str) -> Optional[float]:
    return float(text) if text.isdecimal() and 0 < int(text) < 1e10 else None


def estimate(start: Optional[float]) -> Optional[float]:
    """With no idea, Slurm says that it is a year or more away."""
    return start if start and start < time.time() + 300 * 86400 else None


def _number(text: str) -> int:
    return int(next(iter(re.findall(r"\d+", text)), 0))


def _row(values: Sequence[str]) -> Row:
    said = dict(zip(_QUEUE, values))
    tasks, status = _given(said["ArrayTaskID"]), _number(said["exit_code"])
    if tasks and re.fullmatch(r"\d+%\d+", tasks):
        tasks = tasks.partition("%")[0]
    array = said["ArrayJobID"] if tasks else None
    own = "_{}".format(tasks) if tasks and tasks.isdecimal() else REST
    return {
        "key": array + own if array else said["JobID"],
        "number": said["JobID"],
        "array": array,
        "tasks": tasks,
        "state": said["State"],
        "reason": _given(said["Reason"]),
        "partition": _given(said["Partition"]),
        "node_list": _given(said["NodeList"]),
        "first_node": _given(said["BatchHost"]),
        "nodes": _number(said["NumNodes"]),
        "submitted": _time(said["SubmitTime"]),
        "start": _time(said["StartTime"]),
        "end": _time(said["EndTime"]),
        "preempted": bool(_time(said["PreemptTime"])),
        "code": None if status > 0xFFFF else -(status & 0x7F) or status >> 8,
        "restarts": _number(said["RestartCnt"]),
        "dependency": _given(said["Dependency"]),
        "outputs": [each for each in (_given(said["STDOUT"]), _given(said["STDERR"])) if each],
        "cwd": said["WorkDir"],
        "command": _given(said["Command"]) or "",
        "name": said["Name"],
    }


def tasks_in(text: Optional[str]) -> Set[int]:
    """Of an array, from `1,4-20:2%5`."""
    ranges = re.findall(r"(\d+)(?:-(\d+)(?::([1-9]\d*))?)?", (text or "").partition("%")[0])
    return {
        n for first, last, step in ranges for n in range(int(first), int(last or first) + 1, int(step or 1))
    }


def queue() -> Dict[str, Row]:
    """All of the user's jobs that Slurm still knows."""
    rows = map(_row, table("squeue", _QUEUE, "--all", "--states=all", "--user={}".format(os.getuid())))
    return {row["key"]: row for row in rows}


def row_of(slurm_id: str) -> Optional[Row]:
    """For a job that asks about itself. None if there is no answer."""
    try:
        return next(map(_row, table("squeue", _QUEUE, "--all", "--states=all", "--jobs=" + slurm_id)), None)
    except Refusal:
        return None


def is_requeued(row: Optional[Row], restarts: int) -> bool:
    """Since an allocation that began after so many requeues."""
    return bool(row and row["restarts"] > restarts)


def verdict_of(row: Row) -> Verdict:
    return {
        "state": row["state"],
        "reason": row["reason"],
        "code": row["code"],
        "start": row["start"] if row["node_list"] else None,
        "end": row["end"],
        "partition": row["partition"],
        "node_list": row["node_list"],
    }


def user_name(uid: int) -> str:
    try:
        return pwd.getpwuid(uid).pw_name
    except KeyError:
        return "user {}".format(uid)


def accounts(ids: Sequence[str]) -> Dict[str, Verdict]:
    """Of those that have ended. It refuses if the database does not answer."""
    fields = "--format=JobID,State,ExitCode,Start,End,Partition,NodeList"
    said = output_of("sacct", "--allocations", "--noheader", "--parsable2", fields, "--jobs=" + ",".join(ids))
    found: Dict[str, Verdict] = {}
    for key, words, code, start, end, partition, nodes in re.findall(
        r"(?m)^" + r"\|".join(["(.*)"] * 7), said
    ):
        state, _, canceller = words.partition(" by ")
        status, _, signal = code.partition(":")
        if state in ENDED:
            found[re.sub(r"_\[.*", REST, key)] = {
                "state": state,
                "code": -_number(signal) or _number(status),
                "start": _time(start) if _given(nodes) else None,
                "end": _time(end),
                "by": user_name(_number(canceller)) if canceller else None,
                "partition": _given(partition),
                "node_list": _given(nodes),
            }
    return found
