"""Forms: the fold, suggestions, the command line, presets, and work that is cancelled."""

import asyncio
from dataclasses import replace

import pytest

from pitboard.backends import config, paths
from pitboard.backends.actions.action import Risk
from pitboard.backends.all_actions import ACTIONS
from pitboard.backends.model.option import Option
from pitboard.backends.model.plan import Plan
from pitboard.backends.model.problem import Problem
from pitboard.backends.presets import save_preset
from pitboard.tui.dialogs.form import Form
from tests.demo.stills import still
from tests.screen import cockpit_screen


async def test_a_long_form_folds_and_offers_late_suggestions():
    arrived, accepted = asyncio.Event(), {}

    async def environments(host):
        await arrived.wait()
        if host != "marvin":
            raise Problem(f"{host} is unreachable")
        return ["workon mxnet", "conda activate [/brats]"]

    names = ["host", "setup", *(f"rare{number}" for number in range(18))]
    options = [Option(name, name.title(), "", "") for name in names]
    form = Form("Long", "Go", options, {"host": "marvin", "rare15": "kept"}, accepted.update)
    form.suggest("setup", environments, after=["host"])
    async with cockpit_screen(size=(80, 24)) as screen:
        await screen.app.push_screen(form)
        await screen.press("down")
        await screen.shows("11 more", "kept", "looking for suggestions", "Cancel")
        arrived.set()
        await screen.shows("workon mxnet", "conda activate [/brats]")
        await screen.press("ctrl+n", "ctrl+n", "up", "x", "down")
        await screen.shows("marvinx is unreachable")
        screen.app.screen.query_one("#fold").focus()
        await screen.press("down", "x")
        form.fields["rare17"].focus()
        await screen.shows("Rare17", "Cancel")
        await screen.press("enter")
    assert (accepted["setup"], accepted["rare15"], accepted["rare6"]) == (
        "conda activate [/brats]",
        "kept",
        "x",
    )


async def test_a_closed_form_is_offered_again_with_its_command_and_saved_without_secrets():
    path = paths.make_private(paths.config_dir()) / "config.toml"
    path.write_bytes(b"# mine\r\n[presets.old]\r\ngpus = 1 # one\r\n")
    async with cockpit_screen(size=(80, 24)) as screen:
        await screen.press("L", *"true", "escape", "L")
        await screen.shows("last typed")
        screen.app.screen.query_one("#start").action_step(-1)
        await screen.shows("$ pitboard launch --host local -- true")
        screen.app.screen.fields["env"].value = "A=1 HF_TOKEN=hidden"
        await screen.press("ctrl+o", *"old", "enter")
        await screen.shows("already a preset old")
        await screen.press("2", "enter")
        await screen.shows("pitboard launch old2", "left out of the preset: HF_TOKEN")
    assert path.read_bytes().startswith(b"# mine\r\n[presets.old]\r\ngpus = 1 # one\r\n")
    assert config.load().presets["old2"] == {"host": "local", "command": ["true"], "env": {"A": "1"}}
    with pytest.raises(Problem, match="holds a secret"):
        save_preset(config.load(), "new", {"command": ["train", "--token", "hidden"]})


async def test_a_launch_that_needs_no_command_is_saved_as_a_preset():
    async with cockpit_screen(size=(80, 24)) as screen:
        await screen.press("asterisk", "ctrl+o")
        await screen.shows("there is nothing to save yet")
        await screen.press(*"/data/rcv1", "ctrl+o", *"rcv1", "enter")
        await screen.shows("pitboard launch rcv1")
    assert config.load().presets["rcv1"]["liblinear"] == "/data/rcv1"


@pytest.mark.parametrize("hidden", [False, True])
async def test_stopped_work_says_what_was_done_and_what_may_still_bill(monkeypatch, hidden):
    ended = []

    async def plan(world, values):
        return Plan("local", "Clear two disks", ())

    async def run(world, plan):
        world.report("Deleting vol-1", None)
        world.report("Deleting vol-2", 0.5)
        try:
            await asyncio.Event().wait()
        finally:
            ended.append(True)

    clear = replace(ACTIONS["clear-leftovers"], planner=plan, run=run, risk=Risk.SPENDS, options=())
    monkeypatch.setitem(ACTIONS, "clear-leftovers", clear)
    async with cockpit_screen(size=(80, 24)) as screen:
        await screen.press("Z")
        await screen.shows("$ pitboard clear-leftovers")
        await screen.press("y")
        await screen.shows("✓ Deleting vol-1", "50%", "^x Stop", "Hide")
        if hidden:
            await screen.press("escape", "ctrl+x")
            await screen.shows("Work under way", "50%")
        assert not ended
        await screen.press("ctrl+x")
        await screen.shows(
            "✓ Deleting vol-1", "■ Deleting vol-2, at 50%", "go on billing", "Nothing is undone"
        )
        assert ended
        assert not screen.app.under_way
        assert screen.app.cockpit.history[-1].outcome == "Stopped part-way: Deleting vol-2, at 50%"


async def test_each_kind_of_job_gets_its_own_forms():
    async with still((100, 36)) as screen:
        jobs = {job.name: job.id for job in screen.app.snapshot.jobs}
        for name, keys, heading in (
            ("kddb-1", "2 I", "Increment MPI LIBLINEAR"),
            ("kddb-1", "2 asterisk", "Launch MPI LIBLINEAR"),
            ("fast-line-1", "2 I", "Increment DeepRacer"),
            ("swin-1", "2 Q", "Launch DeepRacer"),
            ("swin-1", "7 L", "Launch DeepRacer"),
            ("swin-1", "2 L", "Launch"),
            ("swin-1", "2 I", "Increment"),
        ):
            screen.app.jobs.select(jobs[name])
            await screen.press(*keys.split())
            await screen.shows(f"DEMO · {heading} ─")
            await screen.press("escape")
            await screen.lacks("DEMO · ")
