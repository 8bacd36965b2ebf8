"""How often a cockpit asks Slurm, with one job in the queue and with a thousand."""

import tempfile
import time
from pathlib import Path

from benchmarks.verdict import Verdict
from benchmarks.watching import steady
from tests.doubles.slurm import Slurm
from tests.doubles.sshd import Sshd
from tests.driving import until

READINGS = 6  # of the queue, over which the calls are counted


def _calls_a_minute(slurm):
    """From one reading to another, so that neither count gains by where the minute begins."""
    first = len(slurm.asked("squeue")) + 1
    until(lambda: len(slurm.asked("squeue")) >= first)
    began, calls = time.monotonic(), len(slurm.asked())
    until(lambda: len(slurm.asked("squeue")) >= first + READINGS)
    return round((len(slurm.asked()) - calls) * 60 / (time.monotonic() - began))


def slurm_queue(stage):
    folder = Path(tempfile.mkdtemp(dir=stage.folder))
    slurm, calls, used, queued = Slurm(folder, Sshd(folder / "login", "login")), {}, {}, 0
    try:
        slurm.start()
        for count in (1, 1000):
            for queued in range(queued + 1, count + 1):  # noqa: B020
                slurm.submit("--hold", "-J", f"run-{queued}", "--wrap", "true")
            with stage.home() as env, stage.cockpit(env, *slurm.flags) as terminal:
                terminal.wait_for(f"{count} waiting")
                calls[count], used[count] = _calls_a_minute(slurm), steady(terminal)
    finally:
        slurm.stop()
        slurm.login.stop()
    yield Verdict("1,000 jobs in Slurm's queue: calls", calls[1000], "a minute", "one job", calls[1], most=1)
    yield Verdict(
        "1,000 jobs in Slurm's queue: the cockpit's CPU", used[1000].cpu, "%", "one job", used[1].cpu
    )
