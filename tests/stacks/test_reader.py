"""Stacks that are read from a process's memory are those that its own interpreter tells."""

import json
import os
import subprocess
import sys
from pathlib import Path

import pytest

from pitboard.backends.agent.stacks import cpython
from tests import needs
from tests.driving import until

# Each thread notes its own stack in the line on which it then waits.
PROGRAM = """
import json, os, sys, threading, traceback
told, never = {{}}, threading.Lock()
never.acquire()

def note():
    frames = traceback.extract_stack()[:-1]
    told[threading.current_thread().name] = [[f.filename, f.lineno, f.name] for f in reversed(frames)]
    if len(told) == 2:
        print(json.dumps(told), flush=True)
    return 600

def größe():
    for _ in range(2):
        try:
            yield [never.acquire(timeout=note()) for _ in (1,)]
        finally:
            pass
{gap}
class Loader:
    def 読む(self, depth):
        {long}
{gap}
        return sorted([depth], key=lambda each: self.読む(each - 1) if each else next(größe()))

threading.Thread(target=Loader().読む, args=(0,), name="other", daemon=True).start()
Loader().読む(3)
""".format(gap="\n" * 300, long="; ".join(f"x{n} = depth + {n}" for n in range(200)))


def pythons():
    """Python 3.6, this one, and whichever others the machine has."""
    pyenv = Path(os.environ.get("PYENV_ROOT") or needs.REAL_HOME / ".pyenv")
    others = [*pyenv.glob("versions/3.*/bin/python"), *Path("/usr/bin").glob("python3")]
    named = filter(None, os.environ.get("PITBOARD_PYTHONS", "").split(":"))
    return ["3.6", sys.executable, *sorted(str(each) for each in others if "/3.6." not in str(each)), *named]


@pytest.mark.parametrize("python", pythons())
def test_every_thread_with_every_line(python, tmp_path):
    (script := tmp_path / "données 🏁.py").write_text(PROGRAM)
    command = [needs.python36() if python == "3.6" else python, script]
    with subprocess.Popen(command, stdout=subprocess.PIPE, env=os.environ | {"LC_ALL": "C.UTF-8"}) as process:
        try:
            told = json.loads(process.stdout.readline())
            found = []

            def agrees():
                found[:] = [
                    [list(frame.values()) for frame in each] for each in cpython.threads_of(process.pid)
                ]
                return found == [told["MainThread"], told["other"]]

            until(agrees, lambda: f"{found}\n{told}", patience=20)
        finally:
            process.kill()
    assert len(told["MainThread"]) >= 10


def test_a_process_with_no_python_or_none_at_all():
    with subprocess.Popen(["sleep", "600"]) as process:
        assert cpython.threads_of(process.pid) == []
        process.kill()
    assert cpython.threads_of(process.pid) == []
