"""Jobs that run in a copy of their own."""

import json
import os
from pathlib import Path

import pytest

from pitboard.backends.agent.protocol.source import OFFER_SOURCE
from pitboard.backends.hosts import credentials, source_tree
from pitboard.backends.model import plan as plans
from pitboard.backends.model.problem import Problem
from tests import needs
from tests.driving import ask, cli, until
from tests.queue.conftest import marvin  # noqa: F401
from tests.screen import cockpit_screen

TOKEN = "hf_" + "aB3" * 11 + "z"


def held(folder):
    return sorted(str(path.relative_to(folder)) for path in Path(folder).rglob("*") if path.is_file())


async def test_an_edit_reaches_neither_a_running_nor_a_waiting_job(there, project):
    commit, copy = project.git("rev-parse", "HEAD"), str(project.folder)
    there.hold()
    await there.do("launch", "a", copy=copy)
    project.say("second")
    await there.do("launch", "b", copy=copy, after="a")
    project.say("third")
    there.release()
    a, b, c = await there.ended("a"), await there.ended("b"), await there.train("c")
    assert [there.log(job).split()[1] for job in (a, b, c)] == ["first", "second", "third"]
    assert json.loads(Path(a.cwd, "out/ckpt_4.json").read_text())["word"] == "first"
    assert [(job.code.commit, job.code.dirty) for job in (a, b)] == [(commit, False), (commit, True)]
    assert len({job.code.digest for job in (a, b, c)}) == 3
    assert not b.warnings and not (project.folder / "out").exists()


async def test_only_what_changed_is_sent_and_a_job_cannot_spoil_anothers_files(there, project, monkeypatch):
    wanted, ask_host = [], there.session.ask

    async def counting(verb, request):
        reply = await ask_host(verb, request)
        wanted.extend([len(reply["hashes"])] if verb is OFFER_SOURCE else [])
        return reply

    monkeypatch.setattr(there.session, "ask", counting)
    first = await there.train("a", command=["sh", "-c", "echo \"WORD = 'spoilt'\" > model.py"])
    same = await there.train("b")
    project.say("second")
    await there.train("c")
    assert wanted == [3, 0, 1]
    assert "running first" in there.log(same) and same.code == first.code


async def test_an_increment_keeps_the_code_and_the_outputs_unless_it_is_given_new_code(there, project):
    there.hold()
    project.write({"old.py": "", "run.sh": "#!/bin/sh\n"})
    await there.do("launch", "a-1", copy=str(project.folder))
    first = await there.trained("a-1")
    project.say("second")
    (project.folder / "old.py").unlink()
    plan = await there.plan("increment", "a-1", extra=["--epochs", "5"])
    assert plan.steps[0].startswith(
        "take --checkpoints 'out/ckpt_*.json' and --resume-with '--resume {checkpoint}'"
    )
    await there.run(plan)
    second = await there.trained("a-2")
    assert there.log(second).startswith("running first\nepoch 5 ")
    await there.do("increment", "a-2", extra=["--epochs", "6"], copy=str(project.folder))
    third = await there.trained("a-3")
    assert there.log(third).startswith("running second\nepoch 6 ")
    assert first.cwd == second.cwd == third.cwd and not Path(third.cwd, "old.py").exists()
    assert first.code == second.code != third.code


def before(desk, verb, act):
    """Does something whenever the host is about to be asked that."""
    ask_host = desk.session.ask

    async def asking(asked, request):
        if asked is verb:
            act()
        return await ask_host(asked, request)

    desk.session.ask = asking


@pytest.mark.parametrize("moment", ["planned", "offered"])
async def test_an_edit_that_races_a_launch_goes_whole_and_a_token_in_it_stays(here, project, home, moment):
    def edit():
        if not (project.folder / "words.py").exists():
            project.write({"model.py": "from words import WORD", "words.py": "WORD = 'second'"})
            project.write({"notes.txt": TOKEN})
            (project.folder / "old.py").unlink()

    project.write({"notes.txt": "", "old.py": "pass"})
    project.commit()
    plan = await here.plan("launch", "a", copy="seg")
    before(here, OFFER_SOURCE, edit) if moment == "offered" else edit()
    await here.run(plan)
    job = await here.ended("a")
    assert here.log(job).startswith("running second") and job.code.dirty
    assert not {"notes.txt", "old.py"} & set(os.listdir(job.cwd))
    assert not any(TOKEN in path.read_text() for path in home.glob(".local/state/pitboard/code/*/*"))


async def test_a_file_that_never_stops_changing_is_named(here, project, home):
    project.write({"notes.txt": "x"})
    before(here, OFFER_SOURCE, lambda: project.write({"notes.txt": os.urandom(4).hex()}))
    with pytest.raises(Problem, match=r"notes\.txt keeps changing"):
        await here.do("launch", "a", copy="seg")
    assert not (home / "pitboard-jobs").exists()


async def test_a_file_that_an_editor_moves_away_to_save_it_is_not_lost(here, project, monkeypatch):
    model, search, moves = project.folder / "model.py", credentials.is_credential, []

    def searching(path, status):
        if path == str(model) and not moves:
            moves.append(model.rename(project.folder.parent / "model.py~"))
        return search(path, status)

    monkeypatch.setattr(credentials, "is_credential", searching)
    plan = await here.plan("launch", "a", copy="seg")
    project.say("second")
    await here.run(plan)
    assert moves and here.log(await here.ended("a")).startswith("running second")


async def test_a_folder_is_read_once_unless_its_plan_was_looked_at(here, project, monkeypatch):
    project.write({"src/data/load.py": "", "src/data/x.csv": "", "src/data/login.py": TOKEN})
    project.git("add", "-f", "src/data/load.py", "src/data/login.py")
    walks, walk = [], source_tree.FilesToSend
    monkeypatch.setattr(source_tree, "FilesToSend", lambda *given: walks.append(given) or walk(*given))
    monkeypatch.setattr(plans, "FRESH", 60)
    job = await here.train("a")
    assert (len(walks), held(f"{job.cwd}/src")) == (1, ["data/load.py"])
    monkeypatch.setattr(plans, "FRESH", 0)
    plan = await here.plan("launch", "b", copy="seg")
    assert plan.details["credentials_left_out"] == ["src/data/login.py"]
    project.write({"new.py": ""})
    await here.run(plan)
    assert Path((await here.ended("b")).cwd, "new.py").exists()


async def test_an_increment_that_waits_keeps_the_code_that_it_was_given(marvin, project):  # noqa: F811
    copy = str(project.folder)
    await marvin.do("launch", "a-1", copy=copy, command=["python3", "train.py"], gpus=1)
    first = await marvin.job("a-1", state="succeeded", alive=False)
    await marvin.hold("other", gpus=2)
    project.say("dropped")
    assert (await marvin.do("increment", "a-1", copy=copy, extra=["--epochs", "5"])).state == "waiting"
    await marvin.do("kill", "a-2")
    await marvin.job("a-2", alive=False)
    assert (await marvin.do("increment", "a-1", extra=["--epochs", "5"])).code == first.code
    assert Path(first.cwd, "model.py").read_text() == "WORD = 'first'\n"
    await marvin.do("kill", "a-3")
    await marvin.job("a-3", alive=False)

    project.say("second")
    waiting = await marvin.do("increment", "a-1", copy=copy, extra=["--epochs", "5"])
    project.say("third")
    with pytest.raises(Problem, match="already being continued as a-4"):
        await marvin.do("increment", "a-1", copy=copy)
    await marvin.do("remove", "a-2")
    marvin.release("other")
    job = await marvin.job("a-4", state="succeeded")
    assert marvin.read(job).startswith("running second\nepoch 5 ") and not job.warnings
    assert waiting.state == "waiting" and job.code == waiting.code != first.code


async def test_a_job_in_place_goes_on_in_a_copy_with_its_outputs(here, project, home):
    first = await here.train("a-1", cwd=str(project.folder))
    project.say("second")
    await here.do("increment", "a-1", extra=["--epochs", "5"], copy=str(project.folder))
    second = await here.ended("a-2")
    assert here.log(second).startswith("running second\nepoch 5 ") and second.cwd != first.cwd
    assert (project.folder / "out/ckpt_5.json").exists()
    await here.do("increment", "a-2", extra=["--epochs", "6"])
    assert (await here.ended("a-3")).checkpoint.endswith("/out/ckpt_5.json")


async def test_new_code_without_the_script_is_refused_before_the_stop(here, project):
    here.hold()
    await here.do("launch", "a-1", copy=str(project.folder))
    await here.trained("a-1")
    (project.folder / "train.py").rename(project.folder / "fit.py")
    with pytest.raises(Problem, match=r"there is no train\.py in"):
        await here.do("increment", "a-1", copy=str(project.folder))
    assert (await here.job("a-1")).state == "running"


async def test_data_is_linked_and_credentials_stay_out_of_the_record(there, project, home):
    project.write({"data/x.csv": "here", "src/data/load.py": "", ".env": "KEY=hush-one", "login.py": TOKEN})
    project.git("add", "-f", "src/data/load.py")
    plan = await there.plan("launch", "a", copy=str(project.folder))
    assert any("--link data=" in each for each in plan.warnings)
    for folder in ("seg/data", "big"):
        (there.home / folder).mkdir(parents=True)
        (there.home / folder / "x.csv").write_text(folder + "\n")
    command = ["cat", "data/x.csv", "more/x.csv", ".env"]
    job = await there.train("a", command=command, link=["more=~/big"], include=[".env"])
    assert there.log(job).startswith("seg/data\nbig\nKEY=")
    assert Path(job.cwd, "data").is_symlink() and not Path(job.cwd, "login.py").exists()
    await there.do("code", "a", to="back")
    assert held(home / "back") == [".gitignore", "model.py", "src/data/load.py", "train.py"]
    stored = b"".join(path.read_bytes() for path in there.home.glob(".local/state/pitboard/code/*/*"))
    assert b"WORD" in stored and b"hush-one" not in stored and TOKEN.encode() not in stored
    await there.do("remove", "a")
    assert not Path(job.cwd).exists() and (there.home / "big/x.csv").exists()


@pytest.mark.parametrize(
    ("values", "why"),
    [
        ({"copy": "~"}, "holds all of your home folder"),
        ({"copy": "nowhere"}, "there is no folder"),
        ({"cwd": "../other"}, "leads out of the copy"),
        ({"cwd": "sub"}, "there is no folder sub in the copy"),
        ({"cwd": "~/runs/{name}"}, "needs no {name}"),
        ({"link": ["data=/nowhere"]}, "there is no /nowhere to link"),
        ({"command": ["python3", "out/made.py"]}, "is ignored, so it is not copied"),
        ({"command": ["python3", "login.py"]}, "holds a credential"),
        ({"command": ["no-such-program"]}, "did not start"),
        ({"copy": None, "link": ["data"]}, "name that folder with --copy"),
        ({"code_of": "a"}, "each name the code to run"),
    ],
)
async def test_a_launch_that_cannot_work_says_why_and_leaves_nothing(here, project, home, values, why):
    project.write({"out/made.py": "", "login.py": TOKEN})
    with pytest.raises(Problem) as raised:
        await here.do("launch", "a", **{"copy": "seg", **values})
    assert why in str(raised.value)
    assert not [*home.glob("pitboard-jobs/*"), *home.glob(".local/state/pitboard/jobs/*")]


async def test_the_folder_and_the_place_of_a_copy(here, project, home):
    project.write({"sub/where.sh": "pwd; ls ../model.py"})
    job = await here.train("a", copy="seg", cwd="sub", command=["sh", "where.sh"])
    assert here.log(job).startswith(f"{home}/pitboard-jobs/a-") and job.cwd.endswith("/sub")
    (home / "disk").mkdir()
    assert (await here.train("b", copy="seg", cwd="~/disk")).cwd.startswith(f"{home}/disk/pitboard-jobs/b-")


def test_a_huge_folder_is_questioned(project, home):
    (project.folder / "videos").mkdir()
    with open(project.folder / "videos/a.mp4", "wb") as file:
        file.truncate(source_tree.MOST_BYTES + 1)
    said = cli("launch", "--copy", "seg", "--", "true", status=1).stderr
    assert "most of all videos" in said and "add --yes" in said and not (home / "pitboard-jobs").exists()
    job = ask("launch", "--copy", "seg", "--link", "videos", "--", "true")
    assert os.readlink(f"{job['cwd']}/videos") == str(project.folder / "videos")


def test_variants_share_one_version_and_no_folder(project, home):
    variants = "\n".join(f'variants.{name}.args = "--lr {rate}"' for name, rate in (("x", 1), ("y", 2)))
    project.write({"pitboard.toml": f'[presets.p]\ncopy = "."\ncommand = "python3 train.py"\n{variants}'})
    x, y = ask("launch", "p", cwd=project.folder)
    assert x["code"] == y["code"] and x["code"]["dirty"] is True
    for job, rate in ((x, 1), (y, 2)):
        cli("wait", job["name"])
        assert json.loads(Path(job["cwd"], "out/ckpt_4.json").read_text())["lr"] == rate


async def test_the_form_offers_a_copy_for_a_host_and_either_code_for_a_copy_of_a_job(
    there, sshd, project, monkeypatch
):
    monkeypatch.chdir(project.folder)
    async with cockpit_screen(sshd.name, ssh_config=sshd.ssh_config, size=(100, 30)) as screen:
        await screen.shows("local", "marvin")
        await screen.press("L")
        await screen.fill(command="python3 train.py", name="a")
        await screen.shows("Launch a on local")
        assert "--copy" not in screen.text
        await screen.press(*["up"] * 7, "right")
        await screen.shows("Launch a on marvin", "Copy folder", "--copy .")
        await screen.press("enter")
        await screen.shows("succeeded")
        project.say("second")
        for presses, name, word in ((2, "b", "first"), (3, "c", "second")):
            await screen.press("L")
            await screen.shows("Start from")
            await screen.fill(name=name)
            screen.app.screen.query_one("#start").focus()
            await screen.press(*["right"] * presses)
            await screen.shows("today's code" if presses == 3 else "same code")
            await screen.fill(name=name)
            await screen.press("enter")
            await screen.shows(f"Launched {name}")
            assert f"running {word}" in there.log(await there.ended(name))

        monkeypatch.setattr(source_tree, "MOST_FILES", 1)
        await screen.press("L")
        await screen.fill(command="true", name="d")
        await screen.press("enter")
        await screen.shows("Send it?", "is large")
        await screen.press("enter")
        await screen.shows("nothing was sent")
    assert len(list(there.home.glob("pitboard-jobs/*"))) == 3


async def test_a_container_runs_its_copy_and_resumes_with_no_flags(marvin, project):  # noqa: F811
    needs.root("for the stand-in containers' namespaces")
    marvin.start_docker()
    (marvin.home / "seg/data").mkdir(parents=True)
    command = ["python3", "train.py"]
    await marvin.do("launch", "a-1", copy=str(project.folder), image="monai:1", command=command)
    first = await marvin.job("a-1", state="succeeded")
    assert f"{marvin.home}/seg/data:{marvin.home}/seg/data" in first.mounts
    await marvin.do("increment", "a-1", extra=["--epochs", "5"])
    assert marvin.read(await marvin.job("a-2", state="succeeded")).startswith("running first\nepoch 5 ")
    again = await marvin.do("launch", "b", **marvin.cockpit.values_to_copy(first))
    assert first.cwd not in " ".join([again.cwd, *again.mounts])


@pytest.mark.long
def test_every_node_of_a_group_gets_the_code(new_cluster, project):
    nodes = new_cluster(2)
    project.write({"run.sh": '#!/bin/sh\n[ $NODE_RANK = 0 ] || exec cat model.py\npython3 train.py "$@"\n'})
    (project.folder / "run.sh").chmod(0o755)

    def logs(name):
        job = ask("wait", name, *nodes.flags)
        parts = zip(nodes, job["nodes"], strict=True)
        return [
            (node.home / f".local/state/pitboard/jobs/{part['id']}/log").read_text() for node, part in parts
        ]

    ask("launch", *nodes.flags, "--name=a-1", "--copy", project.folder, "--", "./run.sh")
    assert all("first" in log for log in logs("a-1"))
    project.say("second")
    ask("increment", "a-1", *nodes.flags, "--yes", "--copy", project.folder, "--", "--epochs", "5")
    head, other = logs("a-2")
    assert "running second" in head and "epoch 5 " in head and "epoch 4 " not in head and "second" in other
    ask("launch", *nodes.flags, "--name=b", "--code-of=a-1", "--", "./run.sh")
    assert all("first" in log for log in logs("b"))
    cli("pull", "a-2", *nodes.flags, "--only", "last")
    assert Path("a-1-results/out/ckpt_5.json").exists()
    until(lambda: cli("remove", "a-1", "a-2", "b", *nodes.flags, "--yes", status=None).returncode == 0)
    assert ask("jobs", *nodes.flags) == []


async def test_new_code_brings_its_own_links_and_names(here, project, home):
    project.write({"a.yaml": "a", "b.yaml": "b", "parts/x.py": "", "caf\xe9 [1]\n.py": ""})
    for name in ("chosen.yaml", "gone.yaml", "plain.txt"):
        (project.folder / name).symlink_to("a.yaml")
    for name in ("old", "new"):
        (home / name).mkdir()
    copy = Path((await here.train("a-1", link=["data=~/old"])).cwd)
    for name in ("chosen.yaml", "gone.yaml", "plain.txt", "parts/x.py"):
        (project.folder / name).unlink()
    (project.folder / "parts").rmdir()
    (project.folder / "chosen.yaml").symlink_to("b.yaml")
    project.write({"plain.txt": "its own", "parts": "a file"})
    await here.do("increment", "a-1", copy="seg", link=["data=~/new"])
    await here.ended("a-2")
    assert [(copy / name).read_text() for name in ("chosen.yaml", "plain.txt", "parts")] == [
        "b",
        "its own",
        "a file",
    ]
    assert not (copy / "gone.yaml").exists() and (copy / "data").resolve() == home / "new"
    await here.do("code", "a-1", to="back")
    assert Path("back/chosen.yaml").read_text() == "a" and Path("back/caf\xe9 [1]\n.py").exists()
