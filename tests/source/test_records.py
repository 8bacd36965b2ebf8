"""What a job records of its source and its packages, and getting that back."""

import os
import subprocess
import sys

import pytest

from pitboard.backends.model.problem import Problem
from tests.driving import ask, cli
from tests.source.test_copies import TOKEN, held


async def test_equal_source_has_an_equal_digest_in_place_or_in_a_copy(here, project):
    project.write({"notes.md": "not yet committed"})
    jobs = [
        await here.train(name, **values)
        for name, values in (("a", {"cwd": "seg"}), ("b", {}), ("c", {"cwd": "seg"}))
    ]
    assert len({(job.code.commit, job.code.dirty, job.code.digest) for job in jobs}) == 1
    assert jobs[0].code.dirty


async def test_a_job_in_place_records_what_it_started_with_and_warns_of_an_edit_while_it_waited(
    there, project, home
):
    subprocess.run(["cp", "-a", project.folder, there.home], check=True)
    there.hold()
    await there.do("launch", "a", cwd="seg")
    await there.trained("a")
    await there.do("launch", "b", cwd="seg", after="a", command=["python3", "train.py", "--out=b"])
    (there.home / "seg/model.py").write_text("WORD = 'edited'\n")
    there.release()
    a, b = await there.ended("a"), await there.ended("b")
    assert (a.warnings, b.warnings) == ((), ("Its source changed while it waited: model.py.",))
    for name, word in (("a", "first"), ("b", "edited")):
        await there.do("code", name)
        assert word in (home / f"{name}-code/model.py").read_text()
    plan = await there.plan("increment", "a")
    assert "a ran in place, so the new job runs what has been edited since: model.py." in plan.warnings


async def test_a_home_folder_is_not_recorded_nor_a_credential_nor_a_large_file(here, project, home):
    for name in ("train.py", "model.py"):
        (home / name).write_text((project.folder / name).read_text())
    (home / "diary.py").write_text("private")
    await here.train("a", cwd="~")
    await here.do("code", "a")
    assert held(home / "a-code") == ["model.py", "train.py"]

    project.write({"login.py": TOKEN, ".env": "A=b", "table.py": "0" * (2 << 20)})
    project.commit()
    await here.train("b", cwd="seg")
    assert "too large to record: 1" in (await here.plan("code", "b")).warnings[0]
    await here.do("code", "b")
    assert held(home / "b-code") == [".gitignore", "model.py", "train.py"]


async def test_code_comes_back_whole_and_over_nothing(here, project, home):
    project.write({"bin/go.sh": "#!/bin/sh\n", "pkg/é.py": "", "pkg/__init__.py": ""})
    (project.folder / "bin/go.sh").chmod(0o755)
    (project.folder / "latest.py").symlink_to("model.py")
    job = await here.train("a")
    await here.do("code", "a", to="back")
    differs = subprocess.run(["diff", "-r", "--no-dereference", "-x", ".git", project.folder, "back"])
    assert (
        not differs.returncode
        and os.access("back/bin/go.sh", os.X_OK)
        and not os.access("back/model.py", os.X_OK)
    )
    assert (await here.train("b", copy="back")).code.digest == job.code.digest
    with pytest.raises(Problem, match="is not empty"):
        await here.do("code", "a", to="seg")
    bare = await here.train("c", cwd="~", command=["true"])
    assert bare.to_json()["code"] is None
    with pytest.raises(Problem, match="was not recorded"):
        await here.do("code", "c")


def test_a_diff_shows_source_flags_and_packages(project, home):
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", "env"], check=True)
    (site,) = home.glob("env/lib/*/site-packages")
    (site / "Some_Lib-1.0.dist-info").mkdir()
    project.write({"gone.py": "1", "logo.png": "\0a"})

    def train(name, *flags):
        cli("launch", "--copy=seg", "--name", name, "--", home / "env/bin/python", "train.py", *flags)
        cli("wait", name)

    train("a", "--lr", "0.1")
    project.say("second \x1b[2J")
    project.write({"logo.png": "\0b", "new.py": "2\n"})
    (project.folder / "gone.py").unlink()
    (site / "Some_Lib-1.0.dist-info").rename(site / "Some_Lib-2.0.dist-info")
    train("b", "--lr=0.2")
    found = ask("diff", "a", "b")
    assert (found["flags"], found["packages"]) == ({"--lr": ["0.1", "0.2"]}, {"some-lib": ["1.0", "2.0"]})
    assert [(each["path"], each["change"], bool(each["patch"])) for each in found["source"]] == [
        ("gone.py", "removed", True),
        ("logo.png", "changed", False),
        ("model.py", "changed", True),
        ("new.py", "added", True),
    ]
    printed = cli("diff", "a", "b").stdout
    assert "\n-WORD = 'first'\n+WORD = 'second" in printed and "some-lib: 1.0 → 2.0" in printed
    assert "Source: the same" in cli("diff", "a", "a").stdout
    assert [job["code_differs"] for job in ask("compare", "a", "b")["jobs"]] == [True, True]
    assert f" {project.git('rev-parse', 'HEAD')[:7]}+" in cli("compare", "a", "b").stdout
    assert "code" not in cli("compare", "a").stdout
