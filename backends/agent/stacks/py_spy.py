"""Asks the host's own py-spy, which may know a newer Python, or have been given the right to attach."""

import contextlib
import json
import os
from typing import List

from ..core import processes, programs
from ..protocol.stacks import Frame

PATIENCE = 5.0


def threads_of(pid: int) -> List[List[Frame]]:
    """Empty if there is no py-spy, or it cannot read the process either."""
    env = programs.environment()
    own = [
        os.path.dirname(processes.table().command(pid)[0]),
        processes.table().environment(pid).get("PATH", ""),
    ]
    folders = os.pathsep.join([*own, env["PATH"]]).split(os.pathsep)
    program = programs.find("py-spy", {"PATH": os.pathsep.join(filter(os.path.isabs, folders))})
    if not program:
        return []
    # Without --nonblocking it would pause the process.
    command = [program, "dump", "--nonblocking", "--json", "--full-filenames", "--pid", str(pid)]
    with contextlib.suppress(ValueError, LookupError, TypeError):
        threads = json.loads(programs.run(command, env, PATIENCE).output)
        named = [each for each in threads if each.get("thread_name") == "MainThread"] or threads[-1:]
        return [
            [
                Frame(file=each["filename"], line=int(each["line"]), function=each["name"].rpartition(".")[2])
                for each in thread["frames"]
            ]
            for thread in sorted(threads, key=lambda each: each not in named)
        ]
    return []
