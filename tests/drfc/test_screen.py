import contextlib

import pytest

from pitboard.backends.logs.reader import Reader
from pitboard.tui.app import CockpitApp
from pitboard.tui.kinds.drfc.track_map import TrackMap
from tests.driving import soon
from tests.screen import cockpit_screen


def trace(episode, step, x, y, status):
    done = status != "in_progress"
    return f"SIM_TRACE_LOG:{episode},{step},{x},{y},0,0,1,0,1,{done},True,{step},1,9,{step / 15},{status},0\n"


def test_the_map_is_to_scale_and_marks_where_the_car_leaves():
    reader = Reader()
    for episode in range(200):
        steps = [trace(episode, step, step / 10, 0, "in_progress") for step in range(1, 40)]
        reader.feed("".join([*steps, trace(episode, 40, 4, 1, "off_track")]).encode())
    driving = reader.digest().driving
    assert set(driving.exits) == {(4, 1)} and driving.steps_a_second == pytest.approx(15)
    widget = TrackMap()
    widget._driving = driving
    rows = [row.text for row in widget.draw(42, 13)[:-1]]
    (exit_row,) = [number for number, row in enumerate(rows) if "✗" in row]
    straight = max(range(12), key=lambda number: len(rows[number].replace(" ", "")))
    # Four metres span 40 columns, and a row is twice as tall as a column is wide.
    assert rows[exit_row].index("✗") >= 40 and straight - exit_row == 5


async def test_launch_watch_increment_and_kill_by_keys(drfc, home, monkeypatch):
    monkeypatch.setattr(CockpitApp, "suspend", lambda self: contextlib.nullcontext())
    monkeypatch.delenv("VISUAL", raising=False)
    reward = drfc.folder / "custom_files/reward_function.py"
    drfc.control(saves=3)
    async with cockpit_screen(size=(160, 48)) as screen:
        await screen.press("Q")
        await screen.fill(prefix="fast-9")
        await screen.shows("Launch fast-9 on local")
        monkeypatch.setenv("EDITOR", "sed -i s/1.0/2.5+/")
        await screen.press("down", "down", "down", "down", "down", "e")
        await screen.shows("reward_function.py: line 2")
        monkeypatch.setenv("EDITOR", "sed -i s/+//")
        await screen.press("e")
        await screen.shows("Edited: reward_function.py", "dr-upload-custom-files")
        assert "1.0" in reward.read_text()
        await screen.press("up", "enter")
        await screen.shows("Launched fast-9")
        assert b"return 2.5\n" in drfc.s3.get("custom_files/reward_function.py")

        await screen.press("7")
        await screen.shows("2/2 workers", "off track", "steps a second", "s3://racer-")
        drfc.engine.stop(drfc.running("worker")[0])
        await screen.shows("1 of 2 simulators has died")

        await soon(lambda: drfc.s3.keys("fast-9/model/2_Step-200.ckpt.data"))
        await screen.press("I", "right")
        await screen.shows("start fast-10 on local, from fast-9 at 0_Step-0.ckpt")
        await screen.press("enter")
        await screen.shows("fast-9 continues as fast-10")
        await screen.press("V")
        await screen.shows("TRIAL PROGRESS")
        screen.app.jobs.select(next(job.id for job in screen.app.snapshot.jobs if job.name == "fast-10"))
        await screen.press("K")
        await screen.shows("Kill fast-10", "dr-stop-training")
        await screen.press("y")
        await screen.shows("all of its containers are gone")
        assert not drfc.running("trainer")


async def test_a_run_that_was_found_is_followed(drfc, home):
    drfc.by_hand("dr-upload-custom-files; dr-start-training -q")
    async with cockpit_screen(size=(80, 24)) as screen:
        await screen.press("7")
        await screen.shows("lap-1 · run 0", "reinvent_base", "off track", "iteration 2")
    assert not (home / ".local/state/pitboard/jobs").exists()
