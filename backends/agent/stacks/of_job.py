"""A job's stacks on this host. Ubuntu lets only an ancestor read a process, so its supervisor is asked."""

import contextlib
import os
import socket
import struct
from typing import Callable, Optional, cast

from .. import registry
from ..core import job_state, machine
from ..core.job_files import RECORD
from ..core.store import JobFolder
from ..protocol.stacks import Stacks
from ..shared import wire

PATIENCE = 60.0  # Reading a process can block for as long as it is stuck in a driver.


def read(folder: JobFolder, bundle: Callable[[], bytes]) -> Stacks:
    """By this process. `bundle` gives the agent, should it have to run in a container."""
    from . import look  # Most supervisors never need it.

    found = look.Look(job_state.members(folder)).stacks()
    if look.is_denied(found) or not found["ranks"]:
        return registry.parts_of(folder.read(RECORD)).runner.stacks_inside(folder, bundle()) or found
    return found


def _address(folder: JobFolder) -> str:
    """It has no file, so that a long path or a network's file system does not matter."""
    return "\0pitboard-stacks-" + folder.id


def _is_ours(connection: socket.socket) -> bool:
    _, user, _ = struct.unpack("3I", connection.getsockopt(socket.SOL_SOCKET, socket.SO_PEERCRED, 12))
    return bool(user == os.geteuid())


def serve(folder: JobFolder, answer: Callable[[], Stacks]) -> None:
    """For a thread of the supervisor."""
    with contextlib.suppress(OSError), socket.socket(socket.AF_UNIX) as listener:
        listener.bind(_address(folder))
        listener.listen(8)
        while True:
            connection = listener.accept()[0]
            # If it fails, the asker looks for itself, and can tell the user what went wrong.
            with connection, contextlib.suppress(Exception):
                connection.settimeout(PATIENCE)
                if _is_ours(connection):
                    connection.sendall(wire.dumps(answer()))


def ask_supervisor(folder: JobFolder) -> Optional[Stacks]:
    """None if there is none that answers. It raises `socket.timeout` for one that is stuck."""
    if not machine.HAS_PROC:
        return None
    with contextlib.suppress(ConnectionError, ValueError), socket.socket(socket.AF_UNIX) as connection:
        connection.settimeout(PATIENCE)
        connection.connect(_address(folder))
        if _is_ours(connection):
            return cast(Stacks, wire.loads(b"".join(iter(lambda: connection.recv(1 << 20), b""))))
    return None
