"""The README, the guides and their presets, followed in a copy of examples/."""

import json
import re

import pytest

from pitboard.backends import config
from tests import needs
from tests.doubles.nvml import IDLE
from tests.drfc.conftest import drfc  # noqa: F401
from tests.driving import until
from tests.manual.pages import blocks_of
from tests.mpi.conftest import built, ready, rows, source  # noqa: F401
from tests.queue.conftest import marvin  # noqa: F401
from tests.screen import cockpit_screen

# Prints as MONAI's script does, and reaches 80% Dice the sooner the more ranks it has.
TORCHRUN = """for word; do
    case $word in --nproc_per_node=*) ranks=${word#*=};; *.py) test -f $word || exit 2;; esac
done
for epoch in 1 2 3 4 5 6 7 8; do
    dice=0.5000; [ $((epoch * ranks)) -lt 8 ] || dice=0.8500
    echo "epoch $epoch/8"; echo "1/1, train_loss: 0.5000, step time: 0.1000"
    echo "current epoch: $epoch current mean dice: $dice tc: 0.4000 wt: 0.7000 et: 0.1000"
done
echo "$@" > best_metric_model.pth"""


def test_the_readme(follow, ask, marvin, examples, home):  # noqa: F811
    def be_slower_than_the_first_save(line):
        until(lambda: " increment " not in line or any(marvin.home.glob("pitboard-jobs/*/*/ckpt_20.json")))

    project, flags = home / "my-project", ("--ssh-config", marvin.sshd.ssh_config)
    project.mkdir()
    (examples / "tiny_train.py").rename(project / "train.py")
    printed = follow("README.md", *flags, before=be_slower_than_the_first_save)
    assert "fit-1 on marvin" in "".join(printed.values())
    job = next(job for job in ask(*flags, "jobs") if job["name"] == "fit-2")
    assert (job["state"], job["parent"], job["command"].count("9000")) == ("killed", "fit-1", 1)
    assert "/tiny-out/ckpt_" in job["checkpoint"]
    assert (project / "fit-1-results/tiny-out/ckpt_20.json").exists()


def test_the_everyday_guide(follow):
    assert re.fullmatch(r"pitboard \d\S+\n", follow("docs/guides/everyday.md")["--version"])


async def test_the_everyday_guides_preset_by_keys(examples, monkeypatch):
    monkeypatch.chdir(examples)
    async with cockpit_screen(size=(80, 24)) as screen:
        await screen.shows("local")
        await screen.press("L")
        await screen.shows("Start from")
        await screen.press(*["up"] * 5, "right")
        await screen.shows("tiny_train.py")
        await screen.press("enter")
        await screen.shows("running", "loss")


def test_the_workstation_guide(follow, marvin, examples):  # noqa: F811
    (marvin.home / "mxnet").mkdir()
    (marvin.home / "mxnet/python").symlink_to(marvin.sshd.bin / "python3")
    (marvin.home / ".bashrc").write_text('workon() { PATH="$HOME/$1:$PATH"; }\n')
    (marvin.home / "old").mkdir()
    (marvin.home / "old/run.log").write_text("step 1 loss=0.5\nstep 2 loss=0.4\n")
    printed = follow("docs/guides/workstation.md", "--ssh-config", marvin.sshd.ssh_config)
    assert "Tesla T4" in printed["hosts"]
    assert re.search(r"^second .* waiting", printed["jobs"], re.M)
    pulled = examples / "fit-1-results"
    assert json.loads((pulled / "tiny-out/fit-1/ckpt_40.json").read_text())["step"] == 40
    assert (pulled / "pitboard-job/fit-2.log").read_text().startswith("step 21/40")


def test_the_brats_guide(follow, marvin, examples):  # noqa: F811
    needs.root("for the stand-in containers' namespaces")
    presets = examples / "pitboard.toml"
    # The stand-in's mount points are real folders, so they go in a scratch one.
    presets.write_text(re.sub(r"(?<!~)/(workspace|results)\b", rf"{marvin.inside}/\1", presets.read_text()))
    marvin.sshd.configure(before=marvin.sshd.block("atlas"))
    marvin.gpus.set(IDLE * 8)
    marvin.control(images=[config.load(presets).presets["brats"]["image"]])
    marvin.install("torchrun", TORCHRUN)
    marvin.start_docker()
    (marvin.home / "brats").mkdir()
    (marvin.home / "brats/brats_training_ddp.py").touch()
    printed = follow("docs/guides/brats.md", "--ssh-config", marvin.sshd.ssh_config)
    (table,) = [text for line, text in printed.items() if "--table" in line]
    assert sorted(re.findall(r"^\d +brats-(\d)gpu", table, re.M)) == list("1248")
    assert "brats-8gpu,mean_dice,1," in (examples / "brats.csv").read_text()
    assert "--cache_rate=0.15" in (marvin.home / "results/brats-1gpu/best_metric_model.pth").read_text()
    assert "--cache_rate=1.0" in (examples / "brats-8gpu-results/best_metric_model.pth").read_text()


@pytest.fixture
def preset_plan(ask, examples, monkeypatch):
    monkeypatch.chdir(examples)
    return lambda *words: ask("launch", "--dry-run", *words)


def test_the_deepracer_preset_plans(drfc, preset_plan):  # noqa: F811
    plan = preset_plan("lap")
    assert plan["name"] == "lap-1"
    assert "dr-start-training" in " ".join(plan["steps"])


def test_the_deepracer_guides_rentals_plan(aws, ask, examples, monkeypatch):
    monkeypatch.chdir(examples)
    aws.add_prices("g4dn.2xlarge", "us-east-1a", [(0, 0.3)])
    aws.set_on_demand("g4dn.2xlarge", 0.752)
    lines = re.findall(
        r"^pitboard (up g4dn[^#\n]*)", "".join(blocks_of("docs/guides/trainers.md", "sh")), re.M
    )
    _, whole = (ask(*line.split(), "--dry-run", "--ssh-from", "127.0.0.1/32") for line in lines)
    assert "deepracer" in " ".join(whole["steps"]).lower()


def test_the_liblinear_preset_plans(ready, preset_plan):  # noqa: F811
    ready[0].run("mkdir data && mv rcv data/rcv1_train.binary.bz2")
    plan = preset_plan("rcv1", *ready.flags)
    assert plan["name"] == "rcv1_train-1"
    assert "-s 0" in " ".join(plan["steps"])


def test_the_rllib_preset_plans(preset_plan):
    assert preset_plan("ppo")["trainer"] == "rllib"
