"""Listing checkpoints, pulling one, pruning the rest, and removing jobs."""

import json
import time
from pathlib import Path

import pytest

from pitboard.backends.agent.protocol.results import RESULTS, UNPULLED
from pitboard.backends.model.chain import Chain, Leg
from pitboard.backends.model.curves import Digest, Series
from pitboard.backends.model.job import Job
from pitboard.backends.model.problem import Problem
from pitboard.backends.model.run import Run
from pitboard.backends.model.saves import judged
from tests.driving import ask, cli
from tests.source.test_copies import held


def pulled(folder):
    return [name for name in held(folder) if not name.startswith(".pitboard/")]


def saves(job):
    return sorted(int(path.stem[5:]) for path in Path(job.cwd).glob("out/ckpt_*.json"))


async def unpulled(desk):
    found = await desk.session.ask(UNPULLED, {"rented": time.time() - 600})
    return [each["name"] for each in found["jobs"]], found["strays"]


async def test_checkpoints_and_a_pull_of_one(there, sshd, home):
    job = await there.train("a")
    listed = ask("checkpoints", "a", *sshd.flags)
    assert [(e["step"], e["value"], e["complete"], e["best"], e["last"]) for e in listed] == [
        (4, 0.4, True, False, True),
        (3, 0.3, True, False, False),
        (2, 0.2, True, True, False),
        (1, 0.3, True, False, False),
    ]
    assert (listed[0]["path"], listed[0]["metric"]) == (f"{job.cwd}/out/ckpt_4.json", "val_loss")
    assert listed[0]["size"] == Path(listed[0]["path"]).stat().st_size
    (measured,) = ask("jobs", "--disk", *sshd.flags)
    assert measured["disk"]["results"] == sum(each["size"] for each in listed)

    for word, number in (("best", 2), ("last", 4), ("ckpt_1.json", 1), (listed[1]["path"], 3)):
        await there.do("pull", "a", only=[word], to=str(number))
        assert pulled(str(number)) == [f"out/ckpt_{number}.json"]
    assert (await unpulled(there))[0] == ["a"]  # Its log is still there alone.
    with pytest.raises(Problem, match=r"ckpt_9\.json is not among the results"):
        await there.do("pull", "a", only=["ckpt_9.json"])
    await there.do("pull", "a")
    assert pulled("a-results") == [*(f"out/ckpt_{n}.json" for n in range(1, 5)), "pitboard-job/a.log"]
    await there.do("pull", "a", only=["best"])
    assert (await unpulled(there))[0] == []


async def test_a_checkpoint_is_pulled_whole_or_the_pull_fails(here, home):
    script = (
        "mkdir -p out/step_1; for n in a b; do echo {} > out/step_1/$n.json; done; touch out/step_1/done;"
        "echo {} > out/base.json; ln -s ../base.json out/step_1/base.json; ln -s a.json out/step_1/again.json"
    )
    await here.train("a", command=["sh", "-c", script], checkpoints="out/step_*")
    await here.do("pull", "a", only=["last"], to="whole")
    assert {Path(name).name for name in pulled("whole")} == {"a.json", "b.json", "base.json", "done"}

    ask_host = here.session.ask

    async def without_the_empty_file(verb, request):
        reply = await ask_host(verb, request)
        if verb is RESULTS:
            index = [Path(file["path"]).name for file in reply["files"]].index("done")
            del reply["files"][index], reply["marks"][index]
        return reply

    here.session.ask = without_the_empty_file
    with pytest.raises(
        Problem, match=r"only part of a was pulled .* only 3 of the last checkpoint's 4 files"
    ):
        await here.do("pull", "a", only=["last"], to="part")


async def test_a_pull_holds_neither_a_neighbours_files_nor_an_edit(here, project):
    here.hold()
    for name in "ab":
        await here.do("launch", name, cwd="seg", command=["python3", "train.py", "--out", f"runs/{name}"])
    for name in "ab":
        await here.trained(name)
    project.say("second")
    project.write({"whose.bin": "either's"})
    outcome = await here.do("pull", "a")
    assert pulled("a-results") == [
        "pitboard-job/a.log",
        "pitboard-job/unattributed/model.py",
        "pitboard-job/unattributed/whose.bin",
        *(f"runs/a/ckpt_{n}.json" for n in range(1, 5)),
    ]
    assert "2 files that may be another job's, or an edit" in outcome.message


async def test_prune_keeps_the_best_the_last_and_what_others_need(here, project):
    job = await here.train("a-1", command=["python3", "train.py", "--epochs", "6"])
    out = Path(job.cwd, "out")
    here.hold()
    await here.do(
        "launch", "score", cwd="~", command=["sh", "-c", "sleep 300", "-", f"--model={out}/ckpt_1.json"]
    )
    await here.do("increment", "a-1", checkpoint="out/ckpt_3.json", extra=["--epochs", "3"])
    await here.trained("a-2")
    plan = await here.plan("prune", "a-1")
    assert saves(job) == [1, 2, 3, 4, 5, 6]
    assert {"keep out/ckpt_1.json: score needs it", "keep out/ckpt_3.json: a-2 needs it"} < set(plan.steps)
    with open(out / "ckpt_5.json", "a"):
        outcome = await here.run(plan)
    assert "ckpt_5.json was kept: it may be being written" in outcome.message
    assert saves(job) == [1, 2, 3, 5, 6]


async def test_prune_spares_a_neighbours_checkpoints_in_the_same_folder(here, project):
    mine = await here.train("a", cwd="seg")
    project.write({"start.json": json.dumps({"epoch": 10, "lr": 1})})
    await here.train("b", cwd="seg", command=["python3", "train.py", "--resume=start.json", "--epochs=13"])
    await here.do("prune", "a", keep=["last"])
    assert saves(mine) == [4, 11, 12, 13]
    await here.do("prune", "b", keep=["ckpt_12.json"])
    assert saves(mine) == [4, 12]


# Each is a name and its size. All but the weights alone state their epoch.
SAVING = """import os, pickle, sys, time
for number, (name, size) in enumerate(word.split(":") for word in sys.argv[1:]):
    print("epoch %d val_loss=%.2f" % (number, 1 / (number + 1)), flush=True)
    os.makedirs(os.path.dirname(name), exist_ok=True)
    with open(name, "wb") as file:
        pickle.dump({"w": "0" * int(size), **({"epoch": number} if int(size) > 99 else {})}, file, 2)
    time.sleep(0.02)
"""


@pytest.mark.parametrize(
    ("written", "last", "deleted"),
    [
        ("ckpt_1.pt:300 ckpt_2.pt:300 ema.pt:99 final.pt:99 embeddings.pt:9", "ckpt_2.pt", "ckpt_1.pt"),
        ("checkpoint-1/model.pt:300 checkpoint-2/model.pt:300 final.pt:99", "checkpoint-2", "checkpoint-1"),
        ("G_1.pt:99 D_1.pt:50 G_2.pt:99 D_2.pt:50", "D_2.pt", "D_1.pt G_1.pt"),
        ("model_fold0.pt:99 model_fold1.pt:99", "model_fold1.pt", ""),
        (
            "part_7.pt:9 part_8.pt:9 epoch_1.pt:300 epoch_2.pt:300 last.pt:300",
            "last.pt",
            "epoch_1.pt epoch_2.pt",
        ),
        ("version_0/ep0.pt:99 version_0/ep1.pt:99 version_1/ep2.pt:99", "ep2.pt", "ep0.pt"),
    ],
)
async def test_prune_deletes_only_what_a_kept_save_stands_for(here, project, written, last, deleted):
    project.write({"train.py": SAVING})
    job = await here.train("a", command=["python3", "train.py", *(f"out/{each}" for each in written.split())])
    found = await here.cockpit.checkpoints(job)
    assert Path(found.named("last").path).name == last
    assert not any(each.best and "embeddings" in each.name for each in found.each)
    plan = await here.plan("prune", "a", keep=["last"])
    assert sorted(Path(each).name for each in plan.details["delete"]) == deleted.split()


async def test_a_removed_neighbours_files_do_not_become_a_jobs_own(here, project):
    here.hold()
    for name in "ab":
        await here.do("launch", name, cwd="seg", command=["python3", "train.py", "--out", f"runs/{name}"])
        await here.trained(name)
    project.write({"whose.bin": "either's"})
    await here.do("kill", "b")
    await here.do("remove", "b")
    await here.do("pull", "a")
    assert [name for name in pulled("a-results") if "runs/a" not in name] == [
        "pitboard-job/a.log",
        "pitboard-job/unattributed/whose.bin",
    ]
    assert len((await here.cockpit.checkpoints(await here.job("a"))).each) == 4
    plan = await here.plan("increment", "a", checkpoints="runs/*/ckpt_*.json")
    assert plan.details["checkpoint"].endswith("runs/a/ckpt_4.json")


async def test_remove_leaves_a_copy_that_another_job_runs_in_and_names_an_orphan(here):
    first = await here.train("a-1")
    await here.do("increment", "a-1", extra=["--epochs", "5"])
    await here.ended("a-2")
    assert "a-2 will no longer list or pull" in " ".join((await here.plan("remove", "a-1")).steps)
    await here.do("launch", "score", cwd=first.cwd, command=["sleep", "300"])
    await here.do("remove", "a-1", jobs=[first, await here.job("a-2")])
    assert Path(first.cwd, "model.py").exists()


async def test_prune_deletes_nothing_when_the_best_is_unknown_or_what_it_keeps_has_gone(here):
    quiet = await here.train("a", command=["sh", "-c", "python3 train.py >/dev/null"])
    for verb, values in (("prune", {}), ("pull", {"only": ["best"]})):
        with pytest.raises(Problem, match="no checkpoint of a is known to be the best"):
            await here.do(verb, "a", **values)
    assert "add --yes" in cli("prune", "a", "--keep=last", status=1).stderr
    plan = await here.plan("prune", "a", keep=["last"])
    Path(quiet.cwd, "out/ckpt_4.json").unlink()
    with pytest.raises(Problem, match="no longer whole"):
        await here.run(plan)
    assert saves(quiet) == [1, 2, 3]


async def test_remove_leaves_results_which_still_count_as_unpulled(there, sshd):
    a, _, empty = await there.train("a"), await there.train("b"), await there.train("c", command=["true"])
    await there.do("pull", "b")
    await there.do("launch", "d", copy=str(there.project.folder), command=["sleep", "600"])
    assert "d has not ended" in cli("remove", "a", "d", "--yes", *sshd.flags, status=1).stderr
    said = cli("remove", "a", "b", "c", "--yes", *sshd.flags).stdout
    assert f"of a, 4 files that were not pulled stay in {a.cwd}/out" in said and "of b" not in said
    assert [job["name"] for job in ask("jobs", *sshd.flags)] == ["d"]
    assert held(a.cwd) == [f"out/ckpt_{n}.json" for n in range(1, 5)] and not Path(empty.cwd).exists()
    _, strays = await unpulled(there)
    assert strays["count"] == 4 and all(path.startswith(a.cwd) for path in strays["first"])
    await there.do("code", "d")  # Its source was theirs too.
    await there.do("kill", "d")
    await there.do("remove", "d")
    assert not list(there.home.glob(".local/state/pitboard/code/files/*"))


async def test_remove_leaves_a_kept_copy(here, project):
    project.write({"again.py": "import sys; sys.argv[1:] = []; import train"})
    first = await here.train("a-1", command=["python3", "again.py"])
    await here.do("increment", "a-1", resume_with="--resume {checkpoint}")
    await here.ended("a-2")
    kept = held(here.folder_of(first) / "kept")
    outcome = await here.do("remove", "a-1", jobs=[first, await here.job("a-2")])
    assert kept and held(here.folder_of(first) / "kept") == kept
    assert f"stay in {here.folder_of(first)}/kept" in outcome.message and ask("jobs") == []
    assert (
        any("/kept/" in path for path in (await unpulled(here))[1]["first"])
        or (await unpulled(here))[1]["count"] > 4
    )


@pytest.mark.parametrize(
    ("name", "unit", "x", "position", "log_sizes", "value"),
    [
        ("val_loss", "step", [49, 99, 149], {"epoch": 1, "step": 100}, [0, 999], 1),  # as Lightning logs
        ("val_loss", "step", [500, 1000, 1500], {"step": 1200}, [0, 999], None),  # It was not evaluated.
        ("loss", "step", [50, 100, 150], {"step": 120}, [0, 999], 1),
        ("val_loss", "epoch", [1, 2, 3], {"epoch": 1}, [150, 150], 1),  # It prints one more than it saves.
        ("val_loss", "epoch", [1, 2, 3], {"epoch": 0}, [50, 50], 0),
        ("val_loss", "epoch", [1, 2, 3], {"epoch": 2}, [50, 50], 1),  # It saves, and then evaluates.
        ("val_loss", "epoch", [1, 2, 3], {"count": 3000}, [250, 250], 2),
        ("val_loss", "epoch", [1, 2, 3], {}, [50, 250], None),
    ],
)
def test_the_metric_of_a_checkpoint(name, unit, x, position, log_sizes, value):
    series = Series(name, "min", False, unit, 3, 0, 2, 0, 1, x, [0, 1, 2], [0, 100, 200], None)
    job = Job("0" * 12, "a", "local", "succeeded")
    chain = Chain((Leg("a", Run(digest=Digest(series={name: series}, headline=name)), job),))
    save = {
        "path": "/c",
        "job": job.id,
        "position": position,
        "log_sizes": log_sizes,
        "named_best": False,
        "last": True,
        "fault": None,
    }
    assert judged({"saves": [save], "remarks": []}, chain).each[0].value == value
