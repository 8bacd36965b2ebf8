"""The network fails between the cockpit and a real sshd."""

import asyncio
import signal
import subprocess
import sys

import pytest

from pitboard.backends.logs.follow import mirror_of
from pitboard.backends.model.problem import Unreachable
from tests.driving import PITBOARD, ask, processes_of, soon, until
from tests.faults.acting import act, jobs_of, last_saved, opened, starts, trainer_in
from tests.screen import cockpit_screen


@pytest.mark.parametrize("fault", ["cut", "frozen"])
async def test_a_launch_an_increment_and_a_kill_each_happen_once(sshd, relay, impatient, fault):
    folder = sshd.home

    async def through_the_fault(work, midway):
        task = asyncio.create_task(work)
        await soon(lambda: (folder / midway).exists() or task.done())
        assert not task.done(), task.result()
        (folder / midway).unlink()
        before = relay.connections
        relay.cut() if fault == "cut" else (relay.freeze(), impatient())
        (folder / "go").touch()
        job = await task
        assert relay.connections > before
        return job

    async def ready():
        await soon((folder / "ready").exists)
        (folder / "ready").unlink()

    setup = "[ -e starts ] || { touch starting; until rm go 2>/dev/null; do sleep .02; done; }"
    async with opened("marvin", ssh_config=sshd.ssh_config) as cockpit:
        launch = act(cockpit, "launch", host="marvin", name="fit-1", setup=setup, **trainer_in(folder))
        first = await through_the_fault(launch, "starting")
        await ready()
        second = await through_the_fault(act(cockpit, "increment", job=first), "stopping")
        await ready()
        assert starts(folder) == ["started ", f"started --resume {last_saved(folder)}"]
        await through_the_fault(act(cockpit, "kill", job=second), "stopping")
        jobs = await jobs_of(cockpit)
    assert {name: (job.state, job.note) for name, job in jobs.items()} == {
        "fit-1": ("killed", "continued as fit-2"),
        "fit-2": ("killed", None),
    }
    assert len(list(folder.glob("ckpt_*"))) == 3
    await soon(lambda: not processes_of([first.id, second.id]))


async def test_a_link_that_stays_down_leaves_the_outcome_open_until_it_is_back(sshd, relay):
    folder = sshd.home
    async with cockpit_screen("marvin", ssh_config=sshd.ssh_config) as screen:
        cockpit = screen.app.cockpit
        job = await act(cockpit, "launch", host="marvin", name="fit-1", **trainer_in(folder))
        await soon((folder / "ready").exists)
        increment = asyncio.create_task(act(cockpit, "increment", job=job))
        await soon((folder / "stopping").exists)
        relay.down = True
        relay.cut()
        (folder / "go").touch()
        with pytest.raises(Unreachable, match="may have gone through"):
            await increment
        await screen.shows("? fit-1", "marvin is unreachable")
        await soon(lambda: len(starts(folder)) == 2)  # The host went on alone.
        assert "fit-2" not in screen.text
        relay.down = False
        await screen.press("r")
        await screen.shows("● fit-2 ▸1", "started --resume")


async def test_a_log_arrives_whole_over_a_link_that_flaps_and_freezes(sshd, relay, impatient):
    script = (
        "w() { until [ -e $1 ]; do sleep .05; done; };"
        "w begin; head -c 1500000 /dev/urandom | base64 | tee expected; w end;"
        "echo the $END | tee -a expected"
    )
    async with cockpit_screen("marvin", ssh_config=sshd.ssh_config) as screen:
        await screen.shows("marvin  cpu")
        relay.allowance = 900_000  # a little more than one piece
        relay.cut()
        command = {"command": ["sh", "-c", script], "env": {"END": "finale"}}
        await soon(lambda: relay.connections > 1)
        mirror = mirror_of(await act(screen.app.cockpit, "launch", host="marvin", name="a", **command))
        (sshd.home / "begin").touch()
        await soon(lambda: screen.app.cockpit.refresh() or mirror.size > 2_000_000)
        assert relay.connections > 3
        relay.allowance = None
        await screen.shows("● a")
        relay.down = True
        relay.freeze(), impatient()
        (sshd.home / "end").touch()
        await screen.shows("? a", "marvin is unreachable")
        relay.down = False
        await screen.press("r")
        await screen.shows("✓ a", "│ the finale")
        await screen.lacks("not up to date")
        await soon(lambda: mirror.size >= (sshd.home / "expected").stat().st_size)
    assert mirror.path.read_bytes() == (sshd.home / "expected").read_bytes()


def test_a_laptop_that_slept_goes_on_from_where_it_was(sshd, relay):
    script = "echo before; until [ -e asleep ]; do sleep .05; done; seq 1000; touch done"
    ask("launch", *sshd.flags, "--name", "a", "--", "sh", "-c", script)
    with subprocess.Popen([*PITBOARD, "logs", "a", "--follow", *sshd.flags], stdout=subprocess.PIPE) as logs:
        try:
            assert logs.stdout.readline() == b"before\n"
            logs.send_signal(signal.SIGSTOP)
            relay.cut()
            (sshd.home / "asleep").touch()
            until((sshd.home / "done").exists)
            logs.send_signal(signal.SIGCONT)
            assert logs.communicate(timeout=170)[0].split() == [b"%d" % n for n in range(1, 1001)]
            assert logs.returncode == 0
        finally:
            logs.kill()


def test_an_agent_leaves_when_its_cockpit_falls_silent():
    code = "from pitboard.backends.agent import server; server.SILENCE_LIMIT = 0.1; server.main(b'')"
    pipe = subprocess.PIPE
    with subprocess.Popen([sys.executable, "-c", code], stdin=pipe, stdout=pipe) as agent:
        assert agent.wait(170) == 0  # with its input still open
