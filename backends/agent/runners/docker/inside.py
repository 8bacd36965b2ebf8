"""A container's processes, as the host sees and signals them."""

import contextlib
import os
import signal
from typing import List, Optional, Sequence, cast

from ...core import machine, processes, programs, store
from ...core.job_files import CONTAINER, RECORD, SECRETS
from ...core.processes import Process
from ...core.store import JobFolder
from ...protocol.stacks import Stacks
from ...shared import wire
from ...stopping.programs import is_python
from . import client


def _inner_pid(process: Process) -> str:
    status = machine.read_text("/proc/{}/status".format(process.pid))
    return "".join(status.partition("\nNSpid:")[2].partition("\n")[0].split()[-1:])


class Inside:
    def __init__(self, folder: JobFolder) -> None:
        self.folder = folder
        if not folder.read(CONTAINER):  # It may have started a moment ago.
            client.note_first(folder, folder.read(SECRETS).get("inherited"))
        self.first = folder.read(CONTAINER).get("first")
        self.has_init = "--init=false" not in (folder.read(RECORD).get("docker_args") or ())

    def find(self, seen: processes.Keys = ()) -> List[Process]:
        """Without Docker's init. There are none to see if the engine is in a virtual machine."""
        family = processes.family_of(self.first)
        return [each for each in family if not (self.has_init and list(each.key) == self.first)]

    def send(self, receivers: Sequence[Process], number: int) -> None:
        """Most images run as root, whose processes only Docker can signal for us."""
        pids: List[str] = []
        for process in receivers:
            if processes.may_signal(process.pid):
                processes.send(process, number)
            elif processes.is_alive(process.key):
                pids += filter(None, [_inner_pid(process)])
        if pids:
            self._run('kill -s "$0" "$@"', signal.Signals(number).name[len("SIG") :], *pids)

    def _run(self, script: str, *arguments: str) -> int:
        env, name = self.folder.read(SECRETS).get("inherited"), client.name_of(self.folder.id)
        return client.call(env, "exec", "--user", "0", name, "sh", "-c", script, *arguments).status

    def can_be_signalled(self) -> bool:
        """Not root's processes in an image that has no shell."""
        living = self.find()
        ours = all(processes.may_signal(each.pid) for each in living)
        return bool(living) and (ours or self._run("true") == 0)

    def stacks(self, bundle: bytes) -> Optional[Stacks]:
        """Read by the container's own Python. That one command is privileged, to be allowed to."""
        pids = {_inner_pid(each): each.pid for each in self.find()}
        python = next(
            (inner for inner, pid in pids.items() if is_python(processes.table().command(pid))), None
        )
        if not python:
            return None
        words = ["docker", "exec", "-i", "--privileged", "--user", "0", client.name_of(self.folder.id)]
        words += ["/proc/{}/exe".format(python), *store.PYTHON[1:], "-", "--stacks", self.folder.id]
        env = programs.environment(self.folder.read(SECRETS).get("inherited"))
        with contextlib.suppress(ValueError, LookupError, TypeError):
            found = cast(Stacks, wire.loads(os.fsencode(programs.run(words, env, 45, given=bundle).output)))
            for stack in (each for rank in found["ranks"] for each in (rank["stack"], *rank["workers"])):
                stack["pid"] = pids.get(str(stack["pid"]), stack["pid"])
            return found
        return None
