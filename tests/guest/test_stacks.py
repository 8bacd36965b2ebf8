"""Stacks for an ordinary user: where only an ancestor may read a process, and in a container of root's."""

import asyncio

import pytest

from tests.guest.machine import MAKE_CONTAINER_IMAGE, SLOW
from tests.guest.test_own_host import file_of, guest, login  # noqa: F401

RANKS = """
import multiprocessing, os, time
def all_reduce():
    time.sleep(9999)
def train(rank):
    os.write(1, b"began\\n")
    time.sleep(9999) if rank else all_reduce()
ranks = [multiprocessing.Process(target=train, args=(n,)) for n in range(2)]
[each.start() for each in ranks]
[each.join() for each in ranks]
"""


@pytest.mark.timeout(3 * SLOW)
async def test_under_ubuntus_rule_for_ptrace(guest):  # noqa: F811
    guest.switch_on()
    guest.await_boot()
    guest.run(f"echo 1 >/proc/sys/kernel/yama/ptrace_scope; {MAKE_CONTAINER_IMAGE}")
    guest.run(f"cat >/opt/ranks.py <<'END'\n{RANKS}END")
    boxed = {"image": "bare:1", "mount": ["/usr:/usr:ro", "/opt:/opt:ro", "~:/home"], "cwd": "~"}
    async with login(guest, "ann") as ann:
        for name, how in (("plain", {}), ("boxed", boxed)):
            job = await ann.launch(name, command=["python3", "/opt/ranks.py"], **how)
            await asyncio.to_thread(guest.until, f"[ $(grep -c began {file_of(job, 'log')}) = 2 ]")
            found = (await ann.cockpit.stacks(job)).to_json()
            assert found["summary"] == "rank 1 is in train (ranks.py:7); rank 0 waits in all_reduce"
            (pid,) = found["groups"][0]["pids"]
            assert "ranks.py" in guest.run(f"cat /proc/{pid}/cmdline")
            assert "denied" in guest.run(f"su ann -c 'head -c0 </proc/{pid}/mem' 2>&1; true")

        guest.run("echo 2 >/proc/sys/kernel/yama/ptrace_scope")  # Now only root may.
        found = await ann.cockpit.stacks((await ann.jobs())["plain"])
        said = "\n".join(line for line, _ in found.lines())
        assert "may not read its memory" in said and "waiting on a timer" in said and "py-spy" in said
