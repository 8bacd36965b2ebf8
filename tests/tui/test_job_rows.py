"""Sweeps and chains as rows, marks, and which job a key acts on. The demo's fleet stands still for them."""

from dataclasses import replace
from pathlib import Path

from pitboard.backends.model.alert import Alert
from pitboard.backends.model.job import Job
from pitboard.backends.model.snapshot import Snapshot
from pitboard.backends.model.sweep import Sweep
from pitboard.tui.job_rows import rows_of
from pitboard.tui.keyboard.keymap import Keymap
from pitboard.tui.panes.summary import summary
from pitboard.tui.user_keys import key_contexts
from tests.demo.stills import still

BEST = "birds-lr3e-4-seed1"


def job(number, state="killed", parent=None, **more):
    return Job(f"{number:08}", f"j{number}", "h", state, parent_id=parent and f"{parent:08}", **more)


def shape(rows):
    return [(row.sweep.name if row.sweep else row.job.name, *shape(row.inside)) for row in rows]


def test_every_job_has_exactly_one_row():
    sweep = Sweep("a", "grid")
    jobs = [
        *(job(3, "running", 2, sweep=sweep), job(2, sweep=sweep), job(10, sweep=sweep)),
        *(job(5, parent=4), job(6, parent=4), job(4)),  # continued twice
        *(job(8, "waiting", 7), job(7, "running")),  # not yet stopped
        *(job(11, parent=12), job(12, parent=11), job(13, sweep=Sweep("b", "the last of its sweep"))),
    ]
    assert shape(rows_of(jobs)) == [
        ("grid", ("j3", ("j2",)), ("j10",)),
        *(("j5", ("j4",)), ("j6",), ("j8",), ("j7",), ("j13",), ("j11",), ("j12",)),
    ]


def test_a_config_may_use_the_keys_that_tables_of_jobs_have_since_taken():
    keymap = Keymap({"mark": "m", "sort": "x", "kill": "a"}, Path("config.toml"), key_contexts())
    assert keymap.keys == {"mark": ("m",), "sort": ("x",), "kill": ("a",), "mark_rest": ()}


async def asks(screen, keys, *words):
    await screen.press(*keys.split())
    await screen.shows(*words)
    await screen.press("escape")


async def test_keys_act_on_the_selected_row_in_every_view():
    async with still((80, 24)) as screen:
        await asks(screen, "6 K", "Kill swin-1 on atlas")
        await asks(screen, "down P", "Pull the results of brats-2")
        await asks(screen, "up l", "swin-1 · log")
        await asks(screen, "f", "Checkpoints · swin-1")
        await asks(screen, "I", "swin-2")
        await asks(screen, "3 down K", "Kill resnet50-1 on marvin")
        await asks(screen, "l", "resnet50-1 · log")
        await asks(screen, "down K", "no job is selected")
        await asks(screen, "5 l", "fast-line-1 · log")

        await asks(screen, "2 g K", "Kill 2 jobs", "4/6 done  best 0.9658")
        await asks(screen, "l", f"{BEST} · log")
        await screen.press("I")
        await screen.shows("Increment takes one job, not a sweep")
        await screen.press("down", "space", "down", "down", "space")
        await asks(screen, "g K", "Kill kddb-1", "Kill brats-2")
        await asks(screen, "G l K", "brats-big-1 has already ended")  # The marks are out of sight.
        await screen.press("F")
        await screen.shows("kddb-1 ★", "brats-2 ★")
        await screen.lacks("marked")

        await screen.press("/", *"is:starred since:1d", "enter", "G")
        await screen.shows("3 of 14", "✎ best so far")
        await screen.press("escape", "/", *"seed=2", "enter")
        await asks(screen, "g percent_sign", "Prune 3 jobs")
        await screen.press("escape", "/", *"brats-2", "enter", "escape", "right", "down")
        await screen.shows("↳ brats-1", "continued as brats-2")
        assert "continued" in screen.line("↳ brats-1")
        assert "killed" not in screen.text

        for view in ("1", "2", "l", "v", "f", "3", "i", "p", "4", "5", "6", "7"):
            await screen.press(*["2"] * (view in "lvf"), view, "?")
            await screen.shows("In this pane", "Quit")
            assert "more lines" not in screen.text
            assert "_" not in screen.text
            await screen.press("escape")


async def test_a_sweep_of_a_hundred_fits_one_screen_and_a_job_that_moves_is_followed(monkeypatch):
    async with still((80, 24)) as screen:
        real = screen.cockpit.snapshot()
        model = next(each for each in real.jobs if each.name == BEST)
        jobs = [*real.jobs, *(replace(model, id=f"{n:012}", name=f"birds-{n}") for n in range(94))]
        monkeypatch.setattr(screen.cockpit, "snapshot", lambda: replace(real, jobs=tuple(jobs)))
        monkeypatch.setattr(screen.cockpit, "show_jobs", lambda ids: None)
        await screen.press("2", "g")
        await screen.shows("98/100 done")
        await asks(screen, "K", "Kill 2 jobs", "2 Kill birds-lr1e-3-seed2", "Cancel")

        for keys in ("6 G up a", "2 right G g down a"):
            await screen.press(*keys.split())
            before = screen.app.selection()
            moved = replace(before.job, id=f"{len(keys):012x}ff", host="atlas", moved_from=before.job.id)
            jobs[jobs.index(before.job)] = moved
            await screen.settled()
            after = screen.app.selection()
            assert (after.job, len(after.marked)) == (moved, len(before.marked))
            assert moved in after.marked


def test_successes_are_not_counted_as_alerts():
    snapshot = Snapshot(0, (), (), {}, None, None)
    good = [Alert(str(number), "finished", "done", until=1) for number in range(22)]
    bad = [Alert(f"x{number}", "failed", "died", until=1) for number in range(3)]
    said = [
        " ".join(part.text for part in summary(snapshot, False, [], each)[0]) for each in (good + bad, good)
    ]
    assert "✗ 3 alerts (b)" in said[0]
    assert "22 finished" in said[1]
    assert "alert" not in said[1]
