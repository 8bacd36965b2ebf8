"""Editing a long command, what the launch form remembers, sweeps, and hints that name fields."""

import json
import os
from types import SimpleNamespace

import pytest
from textual import events

from pitboard.backends import config, paths, recent_launches
from pitboard.backends.all_actions import ACTIONS
from pitboard.backends.model.plan import Plan
from pitboard.backends.model.problem import Problem
from pitboard.backends.presets import save_preset
from pitboard.tui.dialogs.field_names import FieldNames
from pitboard.tui.dialogs.pull_form import PruneForm, PullForm
from pitboard.tui.dialogs.text_fields import row_starts, value_spans
from tests.demo.stills import still
from tests.driving import soon
from tests.screen import cockpit_screen

LONG = (
    "python finetune.py --model microsoft/deberta-v3-large --data /scratch/corpora/reviews --lr 2e-5 "
    "--batch-size 16 --warmup=0.06 --fp16 --title 'two words' optim.decay=0.01"
)


def test_values_are_found_and_rows_keep_a_flag_with_its_value():
    assert [LONG[a:b] for a, b in value_spans(LONG)][4:] == ["2e-5", "16", "0.06", "'two words'", "0.01"]
    starts = row_starts(LONG, 59)
    assert [LONG[start:].split()[0] for start in starts] == ["python", "--data", "--warmup=0.06"]
    assert row_starts("x" * 20, 10) == [0, 10, 20]  # The last row is the cursor's.
    assert row_starts("界" * 6, 5) == [0, 2, 4]


async def test_a_long_command_is_whole_and_one_value_is_a_few_keys_away():
    async with still((80, 24)) as screen:
        await screen.press("2", "L")
        field = screen.app.focused
        screen.app.post_message(events.Paste(LONG.replace(" --data", " \\\n    --data") + "\n"))
        await screen.shows(
            "python finetune.py", "--lr 2e-5", "optim.decay=0.01", "^r ^f", "Launch finetune-1"
        )
        await screen.press(*["ctrl+r"] * 5, *"3e-5", "ctrl+f", *"32")
        assert field.value == LONG.replace("2e-5", "3e-5").replace("16 ", "32 ", 1)
        await screen.press("up", "home", *["ctrl+right"] * 4, "ctrl+w", *"bert")
        assert field.value.startswith("python finetune.py --model bert --data")
        await screen.pilot.click(field, offset=(7, 1))
        assert field.cursor_position == row_starts(field.value, field.size.width)[1] + 7
        await screen.press("up")
        assert field.cursor_position == 7
        await screen.press("up")
        assert screen.app.focused.id == "setup"

        field.focus()
        field.value = "first " + "--flag value " * 90 + "last"  # taller than the room for all the fields
        await screen.press("end")
        await screen.shows("value last")
        await screen.lacks("Start from")
        await screen.press("home")
        await screen.shows("Command          first")

        await screen.press("escape", "I", "ctrl+r", *"5e-5")
        await screen.shows("  --lr 5e-5  ", "continue it as brats-3")


async def test_a_sweep_over_every_host_takes_five_keys_and_is_remembered_and_saved():
    async with still((80, 24)) as screen:
        await screen.press("2", "L", *"fit {lr} {s}")
        form = screen.app.screen
        await screen.shows('{lr} is passed as it is, unless "Sweep" has lr=')
        await screen.press("down", *"lr=1e-4,3e-4,1e-3 s=1,2", "down", "right")
        await screen.shows("✓marvin", "✓juno", "Launch 6 jobs of fit", '"GPUs" gives another number')
        await screen.press("ctrl+o", *"six", "enter")
        await soon(lambda: "preset six" in form.query_one("#start").labels)
        saved = config.load().presets["six"]
        assert (saved["each"], saved["any_host"]) == ({"lr": "1e-4,3e-4,1e-3", "s": "1,2"}, True)
        await screen.press("enter")
        await screen.shows("Launched fit-lr1e-4-s1")
        jobs = [job for job in screen.cockpit.snapshot().jobs if job.name.startswith("fit-")]
        assert len(jobs) == 6 and len({job.host for job in jobs}) > 1

        await screen.press("L")
        await screen.shows(
            "last launch", "  fit {lr} {s}", "lr=1e-4,3e-4,1e-3 s=1,2", "Launch 6 jobs of fit-2"
        )


async def test_the_form_opens_on_the_last_launch_or_copy_and_reads_presets_again(home, tmp_path, monkeypatch):
    (tmp_path / "seg").mkdir()
    (tmp_path / "seg/train.py").touch()
    monkeypatch.chdir(tmp_path / "seg")
    recent_launches.note_launch({"host": "local", "command": ["true", "--token", "hunter2"], "name": "one"})
    path = paths.make_private(paths.config_dir()) / "config.toml"
    async with cockpit_screen(size=(80, 24)) as screen:
        path.write_text("[presets.fresh]\ncommand = 'true'\n")
        await screen.press("L")
        await screen.shows("last launch", "true --token ****", "type the secret again", "preset fresh")
        await screen.press(*"id")
        assert (screen.app.focused.value, screen.app.screen.values()["name"]) == ("id", None)

        await screen.press("escape", "T")
        await screen.shows("Host", "seg on local")
        await screen.press("enter")
        await screen.shows("Copied")
        path.write_text("[presets.fresh]\ncommand = ")
        await screen.press("L")
        await screen.shows("folder just copied", "The presets are as they were last read")
        assert screen.app.screen.values()["cwd"] == str(home / "seg")
        assert "preset fresh" in screen.app.screen.query_one("#start").labels


async def test_several_jobs_are_pulled_or_pruned_from_one_form():
    async with still((80, 24)) as screen:
        jobs = [job for job in screen.app.snapshot.jobs if job.sweep and job.over][:2]
        selection = SimpleNamespace(
            cockpit=screen.cockpit, checkpoint=None, values_for=lambda action: {"job": jobs[0], "jobs": jobs}
        )
        await screen.app.push_screen(PullForm(selection, None))
        await screen.shows("Pull 2 jobs", "^n 1 of 2")
        await screen.press("ctrl+n")
        await screen.shows(f"36.0M  {jobs[1].name}", "72.0M  in all")
        await screen.app.push_screen(PruneForm(selection, None))
        await screen.shows("Prune 2 jobs", "^n 1 of 3")
        await screen.press(*"last")
        await screen.shows("In all that frees 288M")


def test_no_secret_is_remembered_or_saved_and_folders_keep_their_meaning(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    values = {
        "host": "marvin",
        "copy": ".",
        "setup": "wandb login 0123456789abcdef0123456789abcdef01234567",
        "command": ["train", "--password", "hunter2", "{lr}"],
        "env": {"HF_TOKEN": "{t}", "API_KEY": "hunter3", "A": "1"},
        "each": {"t": "hunter4,hunter5", "lr": "1,2"},
    }
    recent_launches.note_launch(values)
    save_preset(config.load(), "plain", {"command": ["a", "{lr}"], "each": {"lr": "1e-4,1"}})
    with pytest.raises(Problem, match="holds a secret"):
        save_preset(config.load(), "leaky", values | {"setup": None, "command": ["train", "{lr}"]})
    file = paths.state_dir() / "recent-launches.json"
    assert "hunter" not in file.read_text() and "0123456789" not in file.read_text()
    assert file.stat().st_mode & 0o077 == 0

    file.write_text(json.dumps([{"values": {"gpus": "many"}}, 7, *json.loads(file.read_text())]))
    monkeypatch.chdir("/")
    here, (elsewhere,) = recent_launches.recall()
    assert (here, elsewhere.values["copy"]) == ([], os.path.realpath(tmp_path))
    assert (elsewhere.values["each"]["lr"], elsewhere.values["env"]["A"]) == ("1,2", "1")
    file.write_text("[{")
    assert recent_launches.recall() == ([], [])


@pytest.mark.parametrize(
    ("action", "said", "shown"),
    [
        ("launch", "name that folder with --copy", 'name that folder with "Copy folder"'),
        ("launch", "add --checkpoints and --resume-with", 'fill in "Checkpoints" and "Resume with"'),
        ("launch", "leave out --resume-after-reboot", 'set "After reboot" to no'),
        ("launch", "leave out --gpus: it holds those", 'leave "GPUs" empty: it holds those'),
        ("increment", "set --resume-with '--checkpoint X'", "set \"Resume with\" to '--checkpoint X'"),
        (
            "up",
            "give --budget USD or --hours H, or say --budget none",
            'give "Budget" or "Hours", or set "Budget" to none',
        ),
        ("down", "Add --discard to give them up", 'Set "Discard results" to yes to give them up'),
        ("pull", "`pitboard pull a --to b` or --to", '`pitboard pull a --to b` or "Into"'),
        ("launch", "give torchrun --standalone, or --name=x", "give torchrun --standalone, or --name=x"),
    ],
)
def test_a_hint_names_fields(action, said, shown):
    assert FieldNames(ACTIONS[action].options).problem(Problem("no", said)).hint == shown


def test_the_users_own_flags_and_the_commands_of_a_plan_stay_as_they_are():
    names = FieldNames(ACTIONS["launch"].options, ["train --name a"])
    plan = Plan(
        "h", "Go", ("docker run --gpus all", "wait (--gpus changes that)"), ("--name is odd; --gpus",)
    )
    shown = names.plan(plan)
    assert shown.steps == ("docker run --gpus all", 'wait ("GPUs" changes that)')
    assert shown.warnings == ('--name is odd; "GPUs"',)
