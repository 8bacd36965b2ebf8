"""`launch --each`, and what is done to a whole sweep."""

import json
import subprocess
from datetime import datetime
from pathlib import Path

import pytest

from pitboard.backends import config
from pitboard.backends.all_actions import ACTIONS
from pitboard.backends.kinds import grid, placing, variants
from pitboard.backends.model.job import Job
from pitboard.backends.model.job_filter import matcher
from pitboard.backends.model.problem import Problem, UsageProblem
from pitboard.backends.model.sweep import Sweep
from pitboard.backends.model.sweep_options import EACH
from tests.doubles.nvml import uuid
from tests.driving import ask, cli, soon

ODD = ["1e-4", "a b", "it's", '"$HOME" `id`; \\', "[1,2]", "{seed}", "*", "é"]


def points(*each, **values):
    return grid.points_of({"each": EACH.read(list(each)), **values})


@pytest.mark.parametrize(
    "line",
    [
        "{v}",
        "'{v}'",
        '"{v}"',
        '\'\\\'\\"""{v}',
        '"$(printf %s "{v}")"',
        '"$(:){v}"',
        "'' # it's\nprintf %s {v}",
    ],
)
def test_values_pass_through_a_shell_as_they_were_typed(line):
    made = points("v=" + ",".join(ODD).replace("\\,", "\\ ,"), command=["sh", "-c", f"printf %s {line}"])
    said = [subprocess.check_output(point.inputs["command"], text=True) for point in made]
    assert [each.removeprefix('\\"') for each in said] == [each.replace("; \\", "; \\ ") for each in ODD]


def test_a_grid_fills_every_text_and_leaves_other_braces():
    command = ["train.py", "--lr={lr}", "${lr}", "{{lr}}", "\\{lr}", "{other}", "{name}"]
    made = points("lr=1e-4,0.10", "opt=adam,a\\,b", command=command, env={"O": "{opt}"}, cwd="runs/{lr}")
    assert [point.label for point in made] == ["lr1e-4-adam", "lr1e-4-a_b", "lr0.10-adam", "lr0.10-a_b"]
    last = made[-1].inputs
    assert last["command"] == ["train.py", "--lr=0.10", "${lr}", "{{lr}}", "{lr}", "{other}", "{name}"]
    assert (last["env"], last["cwd"]) == ({"O": "a,b"}, "runs/0.10")


def test_a_placeholder_with_no_values_is_pointed_out():
    command = ["train.py", "{lr}", "--seed={sed}", "{name}", "--file={epoch}-{step}", "${x}"]
    assert grid.unfilled({"each": {"lr": "1"}, "command": command}) == ["{sed}"]
    with pytest.raises(UsageProblem, match=r"no --each gives values for \{seed\}"):
        points("lr=1,2", command=["train.py", "{lr}", "--seed", "{seed}"])


@pytest.mark.parametrize(
    ("line", "cards"),
    [
        ("python ppo.py --num-processes 16 --no-accelerate --deepspeed conf/deepspeed/z.json", 1),
        ("python train_net.py --num-gpus 4", 4),
        ("/env/bin/torchrun --nproc_per_node=2 train.py", 2),
        ("accelerate launch --num_processes 3 train.py", 3),
        ("python -m torch.distributed.run --nproc-per-node gpu train.py", None),
        ("deepspeed train.py", None),
        ("env CUDA_VISIBLE_DEVICES=1 python train.py", None),
    ],
)
def test_the_number_of_cards_is_read_from_the_command(line, cards):
    assert placing.cards_for({"command": line.split(), "setup": "conda activate deepspeed"}) == cards


def test_a_sweep_that_is_launched_again_gets_only_the_values_that_it_lacks():
    def launch(values, *flags, run=ask, **how):
        return run("launch", "--name=s", f"--each=data={values}", *flags, "--", "true", "{data}", **how)

    first, second = "a" * 40, "b" * 40  # too long for a name
    assert [job["name"] for job in launch(first)] == ["s-run1"]
    plan = launch(f"{second},{first}", "--dry-run")
    assert [each["name"] for each in plan["variants"]] == ["s-run2"]
    assert "Left out, as the sweep has their values already: s-run1." in plan["warnings"]
    assert "There is no GPU to wait for, so all the jobs start at once." in plan["warnings"]
    assert "has all of these values already" in launch(first, run=cli, status=1, text=True).stderr
    again = cli("launch", "--any-host", "--name=s-run1", "--", "true", status=1, text=True)
    assert "a job is already named s-run1" in again.stderr and "no host" not in again.stderr


def test_a_grid_warns_once_of_what_holds_for_all_its_jobs(home):
    (home / "train.py").touch()
    plan = ask("launch", "--each=lr=1,2,3,4,5,6,7", "--dry-run", "--", "python3", "train.py", "{lr}")
    assert sum("may overwrite" in each for each in plan["warnings"]) == 1


def test_a_secret_is_in_no_name_and_no_listed_value():
    made = points("t=hunter2a,hunter2b", "lr=1", command=["train.py", "--api-key", "{t}", "{lr}"])
    assert [(point.label, point.shown) for point in made] == [
        (f"run{number}", {"t": "****", "lr": "1"}) for number in (1, 2)
    ]
    assert made[0].inputs["command"][2] == "hunter2a"


@pytest.mark.parametrize(
    ("each", "said"),
    [
        (["lr"], "needs NAME=V1,V2"),
        (["lr=1,"], "empty value"),
        (["lr=1,1"], "twice"),
        (["lr=1", "lr=2"], "twice"),
        (["name=a,b"], "a meaning of its own"),
        (["lr=1,2", "sed=1,2"], "--each sed is not used"),
        ([f"{name}={','.join(map(str, range(1000)))}" for name in ("lr", "a", "b")], "1,000,000,000 jobs"),
    ],
)
def test_a_bad_grid_is_refused(each, said):
    with pytest.raises(UsageProblem, match=said):
        points(*each, command=["train.py", "{lr}", "{seed}"])


def test_a_preset_keeps_the_spelling_of_its_values_and_multiplies_its_variants(home):
    (home / "pitboard.toml").write_text("""
        [presets.p]
        command = "train.py {lr}"
        each = { lr = [1e-4, 0.10, "a,b"] }
        variants = { small = { args = "--size 1" }, large = { args = "--size {lr}" } }
    """)
    made = variants.by_name(config.load().preset("p"))
    assert [each["command"][1] for each in made.values()] == ["1e-4", "0.10", "a,b"] * 2
    assert made["large-lr1e-4"]["args"] == ["--size", "1e-4"]


def test_jobs_are_filtered_by_marks_state_date_and_words():
    now = datetime(2026, 3, 10, 9).timestamp()
    jobs = [
        Job("a" * 8, "old", "h", "failed", started=now - 9 * 86400, comment="New crop"),
        Job("b" * 8, "late", "h", "succeeded", started=now - 10 * 3600, starred=True),
        Job("c" * 8, "next", "h", "waiting", queued=now, sweep=Sweep("1", "rates", {"lr": "1e-4"})),
    ]
    found = {
        "is:starred": ["late"],
        "is:noted CROP": ["old"],
        "is:failed,waiting": ["old", "next"],
        "since:today": ["next"],
        "since:yesterday is:ended": ["late"],
        "since:12h": ["late", "next"],
        "before:2026-03-02": ["old"],
        "rates lr=1e-4": ["next"],
    }
    assert {query: [job.name for job in filter(matcher(query, now), jobs)] for query in found} == found
    for query in ("is:good", "since:03/04"):
        with pytest.raises(UsageProblem):
            matcher(query, now)


TRAIN = """import json, os, sys, time, zipfile
print(json.dumps(sys.argv[1:]))
os.makedirs("out", exist_ok=True)
for step in (1, 2, 3):
    print("step %d val_loss=%s" % (step, abs(step - 2) + float(sys.argv[1])))
    with zipfile.ZipFile("out/ckpt_%d.pt" % step, "w") as saved:
        saved.writestr("m/data.pkl", b"\\x80\\x02}.")
time.sleep(600)
"""


async def test_a_sweep_is_launched_marked_killed_pruned_pulled_and_removed_by_its_name(marvin, home):
    (project := home / "project").mkdir()
    (project / "train.py").write_text(TRAIN)
    words = ("--copy", project, "--checkpoints", "out/*.pt", "--resume-with", "{checkpoint}", *marvin.flags)
    launched = ask(
        "launch", *words, "--each=lr=1e-4,2,3", "--each=t={name}", "--", "python3", "train.py", "{lr}", "{t}"
    )
    names = [job["name"] for job in launched]
    assert names == [f"train-lr{lr}-t_name" for lr in ("1e-4", 2, 3)]
    assert [job["gpus"] for job in launched] == [[uuid(0)], [uuid(1)], None]
    assert (
        len({job["cwd"] for job in launched}) == 3 and len({job["code"]["digest"] for job in launched}) == 1
    )
    assert launched[0]["sweep"] | {"id": 0} == {
        "id": 0,
        "name": "train",
        "values": {"lr": "1e-4", "t": "{name}"},
    }
    first, second = await marvin.job(names[0]), await marvin.job(names[1])
    for job in (first, second):
        await soon(lambda job=job: Path(job.cwd, "out/ckpt_3.pt").exists())
    assert json.loads(marvin.read(first).splitlines()[0]) == ["1e-4", "{name}"]

    await marvin.do("star", names[0])
    await marvin.do("note", names[0], text="the one\nto beat")
    (starred,) = ask("jobs", "is:starred", "beat", *marvin.flags)
    assert (starred["name"], starred["comment"]) == (names[0], "the one to beat")

    asked = cli("kill", "train", *marvin.flags, status=1, text=True).stderr
    assert all(f"Kill {name} on marvin" in asked for name in names) and "nothing was changed" in asked
    killed = {job["name"]: job for job in ask("kill", "train", "--yes", *marvin.flags)}
    assert {job["state"] for job in killed.values()} == {"killed"} and killed[names[2]]["started"] is None

    assert [job["state"] for job in ask("wait", "train", *marvin.flags, status=1)] == ["killed"] * 3
    assert [job["name"] for job in ask("wait", *names[:2], *marvin.flags, status=1)] == names[:2]

    pulled = ask("pull", *names[:2], "--only", "best", "--to", "best", *marvin.flags)
    assert [sorted(path.name for path in Path(each["folder"]).rglob("*.pt")) for each in pulled] == [
        ["ckpt_2.pt"]
    ] * 2
    assert sorted(path.name for path in (home / "best").iterdir()) == [
        f"{name}-results" for name in names[:2]
    ]
    assert [len(each["deleted"]) for each in ask("prune", "train", "--yes", *marvin.flags)] == [1, 1]

    successor = await marvin.do("increment", names[0])
    assert (successor.name, successor.sweep, successor.starred) == (names[0] + "-2", first.sweep, True)
    with pytest.raises(Problem, match="has not ended, so nothing was removed"):
        await marvin.cockpit.plan(ACTIONS["remove"], {"job": first, "jobs": [first, successor]})
    await marvin.do("kill", successor.name)
    plan = await marvin.plan("remove", successor.name)
    assert plan.warnings == (f"Starred: {successor.name}.",)
    removed = cli("remove", "train", "--yes", *marvin.flags, text=True).stdout.splitlines()
    assert removed[0].count("train-") == 4 and removed[1:]  # and a line for what stays of each


async def test_a_card_with_something_small_and_idle_is_shared_only_when_asked(marvin):
    card = "gpu\nname RTX 4090\nutil {}\nmem_used {}\nmem_total 24576\nprocess 1 260\n"
    marvin.gpus.set(card.format(0, 260) + card.format(60, 260) + card.format(0, 9000))
    waiting = await marvin.plan("launch", "a", command=["true"], gpus=1)
    assert "--share would take it" in waiting.details["waiting"]
    assert (await marvin.hold("b", gpus=1, share=True)).gpus == (uuid(0),)
    assert (await marvin.plan("launch", "c", command=["true"], gpus=1, share=True)).details["waiting"]
