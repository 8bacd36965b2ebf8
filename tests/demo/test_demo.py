import asyncio
import fcntl
import os
import pty
import select
import signal
import struct
import subprocess
import sys
import termios

import pytest

from pitboard.backends.all_actions import ACTIONS
from pitboard.backends.demo.cockpit import PLANNED, SIMULATED
from pitboard.backends.model.problem import Problem
from tests.demo.stills import still
from tests.driving import PITBOARD, cli, soon, until


@pytest.fixture(autouse=True)
def no_programs(monkeypatch):
    """No ssh, no ssh-keygen, no shell."""
    monkeypatch.setenv("PATH", "/nonexistent")


def job(screen, name):
    return next(each for each in screen.cockpit.snapshot().jobs if each.name == name)


async def later(screen, seconds):
    screen.clock.now += seconds
    await screen.cockpit.poller.read_instances()
    await screen.cockpit.read_hosts()


async def act(screen, verb, **values):
    return await screen.cockpit.run(ACTIONS[verb], await screen.cockpit.plan(ACTIONS[verb], values))


async def test_launch_increment_kill_rent_and_end_by_keys(home):
    async with still((100, 36)) as screen:
        await screen.press("2", "f")
        await screen.shows("Checkpoints · brats-2", "epoch_72.pt", "last", "on disk")
        await screen.press("escape", "I")
        await screen.shows("DEMO · Increment", "continue it as brats-3, from epoch_72.pt")
        await screen.press("enter")
        await screen.shows("brats-2 continues as brats-3")
        assert job(screen, "swin-fast-1").state == "waiting"

        await screen.press("K")
        await screen.shows("DEMO · Kill", "Kill brats-3", "SIGTERM")
        await screen.press("tab", "enter")
        await screen.shows("Killed brats-3")
        await later(screen, 1)
        assert job(screen, "swin-fast-1").state == "running"

        await screen.press("L", *"x.py")
        await screen.shows("Launch x-1 on atlas")
        await screen.press("enter")
        await screen.shows("Launched x-1")
        await later(screen, 9)
        await screen.shows("epoch 8/200")

        await screen.press("4", "U")
        await screen.shows("Rent spot1: 1 × g4dn.2xlarge, Spot")
        await screen.press("enter")
        await screen.shows("Waiting for spot1")
        await later(screen, 4)
        await screen.shows("spot1 is ready")

        await screen.press("5", "G", "D")
        await screen.shows("End spot1")
        await screen.press(*"spot1", "enter")
        await screen.shows("Terminating")
        await later(screen, 2)
        await screen.shows("spot1 is gone")
        assert not screen.cockpit.snapshot().host("spot1")

        screen.app.jobs.select(job(screen, "swin-1").id)
        screen.app.jobs.marked = []
        await screen.press("2", "P", "ctrl+n")
        await screen.shows("only best; best is ")
        await screen.press("enter")
        await screen.shows("the demo does not simulate `pull`")
        await screen.press("escape", "7")
        await screen.shows("reinvent_base", "fast-line-1 · run 0")
    assert not list(home.iterdir())


async def test_the_scenes_play_out_and_nothing_else_is_done():
    async with still((80, 24)) as screen:
        cockpit = screen.cockpit
        assert job(screen, "brats-big-1").failure.kind == "cuda-oom"
        assert job(screen, "resnet50-1").pace.limit == "heat"
        assert len(job(screen, "kddb-1").hosts) == 4
        await later(screen, 21)
        assert "about to take" in job(screen, "fast-line-1").note
        await later(screen, 12)
        assert job(screen, "fast-line-1").resumes
        await later(screen, 4)
        assert "AWS interrupted it" in str(cockpit.snapshot().host("racer").problem)
        await later(screen, 20)
        await soon(lambda: cockpit.snapshot().host("racer").up)
        heir = job(screen, "fast-line-2")
        assert (heir.state, heir.drfc.pretrained, heir.resumed) == ("running", "fast-line-1", 1)

        third = (await act(screen, "increment", job=heir, workers=1)).job
        assert (third.name, third.drfc.workers) == ("fast-line-3", 1)
        again = (await act(screen, "increment", job=job(screen, "kddb-1"), tolerance=0.5)).job
        assert (again.name, len(again.hosts), job(screen, "kddb-1").state) == ("kddb-2", 4, "killed")
        wide = await act(screen, "launch", host="svm", command=["torchrun", "train.py"])
        assert (await act(screen, "kill", job=wide.job)).job.state == "killed"
        await later(screen, 600)
        assert {stage.state for stage in job(screen, "kddb-2").stages} == {"done"}

        for name in ACTIONS.keys() - {*SIMULATED, *PLANNED}:
            with pytest.raises(Problem, match="the demo does not simulate"):
                await cockpit.plan(ACTIONS[name], {})
        for verb, values, said in (
            ("launch", {"command": ["touch", "real"]}, "no such host"),
            ("launch", {"command": ["a"], "host": "atlas", "gpus": 9}, "the host has 8"),
            ("launch", {"command": ["a"], "host": "atlas", "name": "swin-1"}, "already named"),
            ("up", {"type": "g5.xlarge", "budget": 1, "copy": "."}, "does not simulate copying"),
            ("up", {"type": "p9.huge", "budget": 1}, "does not simulate p9.huge"),
            ("down", {"instance": "racer"}, "would be lost"),
        ):
            with pytest.raises(Problem, match=said):
                await act(screen, verb, **values)
        ending = asyncio.create_task(act(screen, "down", instance="racer", discard=True))
        await soon(lambda: cockpit.story.machines["racer"].away)
        await later(screen, 2)
        await ending
        assert job(screen, "fast-line-3").over


async def test_every_form_opens_and_those_that_ask_only_the_fleet_show_a_plan(home):
    views = {"job": "jobs", "instance": "instances", "type": "spot"}
    async with still((80, 24)) as screen:
        app = screen.app
        for action in ACTIONS.values():
            if not action.options or action.subject == "pid" or action.name in ("star", "start"):
                continue
            app.action_tab(views.get(action.subject, "hosts"))
            app.jobs.select(job(screen, "fast-line-1" if "drfc" in action.name else "birds-lr1e-3-seed1").id)
            app.jobs.marked = []
            await screen.settled()
            app.action_act(action.name)
            await screen.shows(f"DEMO · {action.title}", action.options[0].label)
            await screen.lacks("Making the plan")
            assert ("does not simulate" in screen.text) == (action.name not in (*SIMULATED, *PLANNED)), (
                screen.text
            )
            await screen.press("escape")
    assert not list(home.iterdir())


async def test_a_sweep_is_marked_thinned_and_spread_and_a_waiting_job_moves():
    async with still((80, 24)) as screen:
        runs = [each for each in screen.cockpit.snapshot().jobs if each.sweep]
        assert sorted(each.state for each in runs) == ["running"] * 2 + ["succeeded"] * 4
        await act(screen, "star", job=runs[0], jobs=runs)
        await act(screen, "note", job=runs[0], text="odd")
        assert (job(screen, runs[0].name).starred, job(screen, runs[0].name).comment) == (True, "odd")
        assert "Deleted" in (await act(screen, "prune", job=runs[0], jobs=runs, keep=["last"])).message
        assert len((await screen.cockpit.checkpoints(runs[-1])).each) == 1

        values = {
            "command": ["fit", "{n}"],
            "each": {"n": "1,2"},
            "any_host": True,
            "host": "marvin,atlas,juno",
        }
        first, second = (await act(screen, "launch", **values)).compare
        assert (first.host, first.state, second.state) == ("marvin", "running", "waiting")
        elsewhere = runs if second.host != "juno" else [first]
        await act(screen, "kill", job=elsewhere[0], jobs=elsewhere)
        await later(screen, 1)
        await soon(lambda: job(screen, second.name).state == "running")
        assert job(screen, second.name).host != second.host

        ended = [each for each in runs if each.over]
        await act(screen, "remove", job=ended[0], jobs=ended)
        assert not any(screen.cockpit.snapshot().job(each.id) for each in ended)


async def test_the_agents_planner_decides_without_reading_a_real_script(tmp_path):
    (script := tmp_path / "train.py").write_text("import ray.rllib\n")
    async with still((80, 24)) as screen:
        command = ["python", str(script), "--out", "{name}", "--api-key", "hunter2hunter2"]
        first = (await act(screen, "launch", host="marvin", gpus=1, command=command)).job
        assert (first.name, first.trainer, first.state) == ("train-1", "command", "running")
        assert "train-1" in first.command and "hunter2hunter2" not in first.command
        copy = {"host": "marvin", "gpus": 1, "command": first.command, "copy_of": first.id}
        second = (await act(screen, "launch", **copy)).job
        third = (await act(screen, "launch", host="marvin", command=["a"], after="train-1")).job
        assert "held by train-1" in second.note and third.note == "for train-1 to succeed"
        with pytest.raises(Problem, match="has not started"):
            await act(screen, "increment", job=second)
        await act(screen, "kill", job=first)
        await later(screen, 1)
        assert job(screen, "train-2").state == "running"
        assert job(screen, "a-1").note == "it never started, as train-1 was killed"


@pytest.mark.parametrize("ending", [signal.SIGTERM, signal.SIGHUP], ids=lambda each: each.name)
def test_it_reads_no_config_and_leaves_nothing_behind(home, tmp_path, ending):
    (config := home / ".config/pitboard/config.toml").parent.mkdir(parents=True)
    config.write_text("not TOML at all")
    before, seen = sorted(home.rglob("*")), bytearray()
    ours, theirs = pty.openpty()
    fcntl.ioctl(theirs, termios.TIOCSWINSZ, struct.pack("4H", 24, 80, 0, 0))
    environment = os.environ | {"TMPDIR": str(tmp_path), "TERM": "xterm-256color"}
    demo = subprocess.Popen([*PITBOARD, "demo"], stdin=theirs, stdout=theirs, stderr=theirs, env=environment)

    def drained():
        while select.select([ours], [], [], 0)[0]:
            seen.extend(os.read(ours, 1 << 16))
        return seen

    try:
        until(lambda: b"DEMO" in drained() and b"marvin" in seen, lambda: seen.decode(errors="replace"))
        until(lambda: drained() and list(tmp_path.glob("*/pitboard/mirrors/*/log")))
        demo.send_signal(ending)
        until(lambda: drained() and demo.poll() is not None)
    finally:
        demo.kill()
        os.close(ours)
        os.close(theirs)
    assert b"Traceback" not in seen
    assert (sorted(home.rglob("*")), list(tmp_path.iterdir())) == (before, [])


def test_it_ends_when_its_terminal_goes_without_a_signal(home, tmp_path):
    ours, theirs = pty.openpty()
    fcntl.ioctl(theirs, termios.TIOCSWINSZ, struct.pack("4H", 24, 80, 0, 0))
    environment, seen = os.environ | {"TMPDIR": str(tmp_path), "TERM": "xterm-256color"}, b""
    demo = subprocess.Popen([*PITBOARD, "demo"], stdin=theirs, stdout=theirs, stderr=theirs, env=environment)
    os.close(theirs)
    try:
        with open(ours, "rb", buffering=0) as terminal:
            while b"marvin" not in seen:
                seen += terminal.read(1 << 16)
        until(lambda: demo.poll() is not None)
    finally:
        demo.kill()
    assert (demo.returncode, list(tmp_path.iterdir())) == (0, [])


def test_it_needs_a_terminal_and_is_loaded_by_nothing_else():
    assert "needs a terminal" in cli("demo", status=1).stderr
    probe = "import sys, pitboard.cli, pitboard.tui.app; sys.exit(any('.demo' in m for m in sys.modules))"
    assert subprocess.run([sys.executable, "-c", probe], timeout=200).returncode == 0
