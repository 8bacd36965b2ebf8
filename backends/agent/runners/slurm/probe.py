"""Reaches all the nodes of a running job, through one step of it that shares its resources."""

import base64
import contextlib
import os
import select
import subprocess
import tempfile
import threading
import time
import zlib
from typing import Dict, List, Optional

from ...core import processes, programs, store
from ...protocol.stacks import Stacks
from ...shared import stacks, wire
from ...shared.refusal import Refusal
from ...shared.wire import Json
from . import client

START_WAIT = 20.0
_PYTHON = 'p=$1; shift; exec "$(command -v "$p" || echo python3)" "$@"'


def step(number: str, nodes: int, *command: str) -> List[str]:
    sizes = ["--nodes={}".format(nodes), "--ntasks={}".format(nodes), "--ntasks-per-node=1"]
    quiet = ["--job-name=pitboard", "--chdir=/", "--mpi=none", "--cpu-bind=none", "--kill-on-bad-exit=0"]
    return ["srun", "--overlap", "--jobid=" + number, *sizes, *quiet, "--export=ALL", *command]


def step_environment() -> Dict[str, str]:
    """The tag keeps it from being taken for a part of the job."""
    return {**client.environment(), processes.SUPERVISOR_TAG: "slurm"}


class Probe:
    def __init__(self, job_id: str, number: str, nodes: int, agent: str) -> None:
        """`number` is the job's in Slurm, and `agent` a kept copy."""
        self._command = step(number, nodes, "/bin/sh", "-c", _PYTHON, "sh", *store.PYTHON, agent)
        self._command += ["--slurm-node", job_id]
        self._nodes, self._lock, self._asked = nodes, threading.Lock(), 0
        self._step: Optional["subprocess.Popen[bytes]"] = None
        self._errors = tempfile.TemporaryFile()  # noqa: SIM115

    def _open(self) -> "subprocess.Popen[bytes]":
        if not self._step or self._step.poll() is not None:
            pipe = subprocess.PIPE
            self._step = subprocess.Popen(
                self._command,
                env=step_environment(),
                stdin=pipe,
                stdout=pipe,
                stderr=self._errors,
                bufsize=0,
                start_new_session=True,
            )
        return self._step

    def _answers(self, output: int, patience: float) -> Dict[int, Json]:
        """Each comes in short lines, since srun would mix up the long ones of several nodes."""
        deadline, unread = time.monotonic() + patience, b""
        begun: Dict[int, bytes] = {}
        answers: Dict[int, Json] = {}
        while (
            len(answers) < self._nodes
            and select.select([output], [], [], max(0, deadline - time.monotonic()))[0]
        ):
            chunk = os.read(output, 1 << 16)
            if not chunk:
                break
            *lines, unread = (unread + chunk).split(b"\n")
            for words in (line.split() for line in lines):
                if len(words) == 4 and words[:2] == [b"pitboard", b"%d" % self._asked]:
                    node, piece = int(words[2]), words[3]
                    if piece == b".":
                        answers[node] = wire.loads(zlib.decompress(base64.b64decode(begun.pop(node))))
                    else:
                        begun[node] = begun.get(node, b"") + piece
        return answers

    def ask(self, request: Json, patience: float) -> List[Optional[Json]]:
        """Each node's answer, in Slurm's order. It refuses if there is none at all."""
        with self._lock:
            self._asked += 1
            running = self._open()
            assert running.stdin and running.stdout
            with contextlib.suppress(OSError):
                running.stdin.write(wire.dumps({**request, "number": self._asked}) + b"\n")
            answers = self._answers(running.stdout.fileno(), START_WAIT + patience)
        if not answers:
            self.close()
            self._errors.seek(0)
            said = programs.Result(1, "", os.fsdecode(self._errors.read()) or "no word of why").said
            raise Refusal("its nodes did not answer through srun: " + said)
        return [answers.get(node) for node in range(self._nodes)]

    def stacks(self) -> Stacks:
        answers = self.ask({"do": "stacks"}, 30)
        named = [
            (each["node"], each["stacks"]) if each else ("node {}".format(index), None)
            for index, each in enumerate(answers)
        ]
        return stacks.joined(named)

    def close(self) -> None:
        running, self._step = self._step, None
        if running and running.stdin:
            with contextlib.suppress(OSError):
                running.stdin.close()  # At which its tasks end.
            try:
                running.wait(2)
            except subprocess.TimeoutExpired:
                running.terminate()
