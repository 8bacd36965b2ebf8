"""Answers a probe on one node of a job: its cards, its stacks, and a stop's signals."""

import base64
import contextlib
import os
import signal
import socket
import sys
import tempfile
import time
import zlib
from typing import Dict, List

from ...core import processes
from ...core.processes import Process
from ...core.store import JobFolder
from ...protocol.slurm import NodeCard
from ...protocol.stacks import Stacks
from ...queue import numbering
from ...shared import wire
from ...shared.typed import pick
from ...shared.wire import Json
from ...stopping.sequence import Find, Stop
from ...telemetry import gpus

PIECE = 600  # letters in a line
_PLACE = ("SLURM_JOB_ID", "SLURMD_NODENAME")


def _processes() -> Dict[Process, bool]:
    """Those of this Slurm job on this node, and whether srun started each."""
    found, table = {}, processes.table()
    for pid in table.pids():
        variables = table.environment(pid)
        is_ours = all(variables.get(name) == os.environ[name] for name in _PLACE)
        process = table.find(pid) if is_ours and processes.SUPERVISOR_TAG not in variables else None
        if process:
            found[process] = "SLURM_STEP_ID" in variables
    return found


def _in_steps(seen: processes.Keys = ()) -> List[Process]:
    return [process for process, is_in_step in _processes().items() if is_in_step]


def ask_to_save(job_id: str, find: Find, number: int, seconds: float) -> None:
    """SIGTERM is a whole stop. Another goes only to those that handle it, which are given time to leave."""
    with tempfile.TemporaryDirectory() as notes:  # Those in the job's folder are of one node's processes.
        stop = Stop(JobFolder(job_id, notes), seconds, find)
        if number == signal.SIGTERM:
            return stop.run()
        stop.signal_savers(number)
        while stop.is_saving() and time.monotonic() < stop.deadline:
            time.sleep(0.1)
            stop.tend()
        return stop.finish(stop.deadline) if stop.savers and not stop.is_saving() else stop.let_go()


def _stacks(job_id: str) -> Stacks:
    from ...stacks import look, of_job

    found = look.Look(_in_steps() or list(_processes())).stacks()
    with contextlib.suppress(OSError):
        if look.is_denied(found) and not _in_steps():
            return of_job.ask_supervisor(JobFolder(job_id)) or found
    return found


def _cards(reader: gpus.Gpus, node: str) -> Json:
    """Unless the site confines a job's devices, the driver lists other jobs' cards too."""
    sample, setting = reader.sample(wait=gpus.PATIENCE), numbering.setting_in(dict(os.environ))
    own = numbering.cards_named(setting, sample) if numbering.DEVICES in setting else []
    cards = [pick(NodeCard, {**each, "node": node}) for each in sample["gpus"] if each.get("uuid") in own]
    unread = sample.get("gpu_error") or "its cards cannot be read on " + node
    return {"cards": cards, "error": unread if setting.get(numbering.DEVICES) and not cards else None}


def main(job_id: str) -> None:
    for number in (signal.SIGUSR1, signal.SIGUSR2):  # Slurm sends a job's --signal to every step.
        signal.signal(number, signal.SIG_IGN)
    node, reader = os.environ.get("SLURMD_NODENAME") or socket.gethostname(), gpus.Gpus()
    for line in sys.stdin.buffer:
        request = wire.loads(line)
        answer: Json = {"node": node}
        if request["do"] == "stacks":
            answer["stacks"] = _stacks(job_id)
        elif request["do"] == "cards":
            answer.update(_cards(reader, node))
        else:
            ask_to_save(job_id, _in_steps, request["signal"], request["seconds"])
        text = base64.b64encode(zlib.compress(wire.dumps(answer)))
        for piece in [*(text[at : at + PIECE] for at in range(0, len(text), PIECE)), b"."]:
            os.write(1, b"pitboard %d %d %b\n" % (request["number"], int(os.environ["SLURM_NODEID"]), piece))
    os._exit(0)  # Past threads that are stuck in the driver.
