import io
import os
import sys
import time
from types import SimpleNamespace

import pytest

from pitboard.backends.agent.core.job_files import RECORD
from pitboard.backends.agent.core.store import JobFolder
from pitboard.backends.agent.runners.drfc.capture import Capture
from pitboard.backends.agent.runners.drfc.entrypoint import DrfcEntrypoint
from pitboard.backends.agent.runners.drfc.runs import Container
from tests import needs
from tests.doubles.drfc import RUN
from tests.driving import ask, cli, job_named, until


def launch(drfc, *words):
    return ask("launch", "--drfc", drfc.folder, *words)


def refused(command, drfc, *words):
    return cli(command, "--drfc", drfc.folder, "--yes", *words, status=1).stderr


def planned(drfc, *words):
    plan = ask("increment", "--drfc", drfc.folder, "--dry-run", *words)
    return plan["name"], plan["parent"], plan["checkpoint"]


def start_by_hand(drfc, config=""):
    before = len(drfc.running("trainer"))
    drfc.by_hand("dr-upload-custom-files; dr-start-training -q", config)
    until(lambda: len(drfc.running("trainer")) > before)
    trainer = drfc.running("trainer")[0]
    until(lambda: "Training>" in drfc.engine.file(trainer, "log").read_text())


@pytest.mark.parametrize(("style", "old"), [("swarm", False), ("compose", True)])
def test_launch_increment_and_kill(drfc, style, old):
    drfc.edit("=swarm", f"={style}")
    drfc.control(old=old, linger=1, trainer_env=not old)
    first = launch(drfc, "--track", "Oval_track", "--workers", 3)
    assert (first["name"], first["trainer"], first["state"]) == ("lap-1", "drfc", "running")
    assert len(drfc.running()) == 5 and "DR_WORKERS=3" in drfc.system_env.read_text()
    assert drfc.run_env.read_text() == RUN.replace("reinvent_base", "Oval_track")
    assert "lap-1 is already running" in refused("launch", drfc, "--prefix", "other-1")
    until(lambda: "robomaker-3 | SIM_TRACE_LOG" in cli("logs", "lap-1").stdout)

    model = drfc.s3.keys("lap-1/")
    second = ask("increment", "lap-1", "--yes")
    assert (second["name"], second["parent"], second["checkpoint"]) == ("lap-2", "lap-1", "0_Step-0.ckpt")
    assert len(drfc.running()) == 5 and drfc.s3.keys("lap-1/") == model
    until(lambda: "sagemaker | Checkpoint> Restoring" in cli("logs", "lap-2").stdout)

    assert ask("kill", "lap-2", "--yes")["state"] == "killed"
    assert not drfc.running()
    assert {job["name"]: job["state"] for job in ask("jobs")} == {"lap-1": "killed", "lap-2": "killed"}
    assert "rl_coach | Creating the trainer" in cli("logs", "lap-1").stdout
    assert not [call for call in drfc.calls() if call.startswith("aws s3 rm")]


@pytest.mark.long
def test_runs_started_by_hand_are_found_and_only_the_named_one_is_stopped(drfc, home):
    other = drfc.folder / "run-10.env"
    other.write_text(RUN.replace("RUN_ID=0", "RUN_ID=10").replace("=lap-1", "=lap-10"))
    start_by_hand(drfc)
    start_by_hand(drfc, other)
    activations = (drfc.folder / "activations").read_text()
    jobs = {job["name"]: job["drfc"] for job in ask("jobs")}
    assert {name: (race["run_id"], race["track"], race["config"]) for name, race in jobs.items()} == {
        "lap-1": ("0", "reinvent_base", str(drfc.run_env)),
        "lap-10": ("10", "reinvent_base", str(other)),
    }
    assert "sagemaker | Training>" in cli("logs", "lap-10").stdout
    assert planned(drfc) == ("lap-2", "lap-1", "0_Step-0.ckpt")
    assert (drfc.folder / "activations").read_text() == activations
    assert not (home / ".local/state/pitboard/jobs").exists() and drfc.run_env.read_text() == RUN

    # DRFC's own stop would take lap-10's trainer too, as its prefix contains lap-1.
    assert ask("increment", "--drfc", drfc.folder, "--yes")["name"] == "lap-2"
    assert {each["settings"]["MODEL_S3_PREFIX"] for each in drfc.running("trainer")} == {"lap-2", "lap-10"}
    assert ask("kill", "lap-10", "--yes")["state"] == "killed"
    assert len(drfc.running()) == 4
    assert "sagemaker | Training>" in cli("logs", "lap-10").stdout


def test_a_kill_spares_a_trainer_that_only_its_compose_file_names(drfc):
    drfc.control(old=True, trainer_env=False, prefix_key="TRAINING_JOB_NAME")
    other = drfc.folder / "other.env"
    other.write_text(RUN.replace("RUN_ID=0", "RUN_ID=1").replace("=lap-1", "=oval-5"))
    drfc.edit("WORKERS=2", "WORKERS=1")
    drfc.edit("=lap-1", "=1")  # DRFC's stop finds this text in every compose file.
    start_by_hand(drfc)
    start_by_hand(drfc, other)
    drfc.by_hand("docker stack rm deepracer-1")
    assert sorted(job["name"] for job in ask("jobs")) == ["1", "oval-5"]

    twin = drfc.folder / "twin.env"
    twin.write_text(RUN)
    assert "1 is already running" in cli("increment", "--drfc", twin, "--yes", status=1).stderr

    cli("kill", "1", "--yes")
    assert [each["settings"]["MODEL_S3_PREFIX"] for each in drfc.running()] == ["oval-5"]


def test_increment_walks_back_past_what_holds_no_checkpoint(drfc):
    drfc.trained("b-1", 7, best=3)
    drfc.trained("b-2")
    drfc.s3.delete("b-2/model/7_Step-700.ckpt.index")
    for key in ("b-3/training_params.yaml", "b-4/training_params.yaml", "b-50/x"):
        drfc.s3.put(key)
    text = (
        RUN.replace("=lap-1", '="b-4"').replace("=False", "=True").replace("rl-sagemaker-pretrained", "b-3")
    )
    drfc.run_env.write_bytes(text.replace("\n", "\r\n").encode())
    assert planned(drfc) == ("b-6", "b-1", "7_Step-700.ckpt")
    job = ask("increment", "--drfc", drfc.folder, "--checkpoint", "best", "--yes")
    assert (job["name"], job["parent"], job["checkpoint"]) == ("b-6", "b-1", "3_Step-300.ckpt")
    assert "pretrained_checkpoint/3_Step-300.ckpt" in until(lambda: cli("logs", "b-6").stdout)


def test_refusals_change_nothing(drfc):
    assert "no checkpoint to continue from" in refused("increment", drfc)
    drfc.trained("lap-1")
    assert "already holds a model" in refused("launch", drfc)
    assert "--prefix lap-2" in refused("launch", drfc, "--prefix", "lap")
    assert "cannot be a model prefix" in refused("launch", drfc, "--prefix", "a//b")
    assert "holds no checkpoint" in refused("launch", drfc, "--prefix", "new-1", "--pretrained", "gone")
    (drfc.folder / "custom_files/reward_function.py").write_text("def reward_function(params:\n")
    assert "reward_function.py: line 1" in refused("launch", drfc, "--prefix", "new-1")
    drfc.control(aws="denies")
    assert "AccessDenied" in refused("increment", drfc)
    assert "does not apply" in cli("launch", "--drfc", drfc.folder, "--gpus", 1, status=2).stderr
    cli("increment", status=2)
    assert drfc.run_env.read_text() == RUN and not ask("jobs") and not drfc.s3.keys("custom_files")


@pytest.mark.long
def test_a_failed_start_says_why_and_leaves_no_container(drfc):
    drfc.control(coach="dies")
    assert "could not reach the Docker socket" in refused("launch", drfc)
    assert job_named("lap-1")["state"] == "failed" and not drfc.running()
    drfc.control(coach=None, trainer="dies")
    assert "first episode: Checkpoint not found" in refused("launch", drfc, "--prefix", "lap-3")
    drfc.control(deploy="fails")
    assert "could not be found" in refused("launch", drfc, "--prefix", "lap-2")


def test_kill_when_sudo_wants_a_password(drfc):
    launch(drfc)
    drfc.control(sudo="password", docker="needs root")
    assert "sudo wants a password" in cli("kill", "lap-1", "--yes", status=1).stderr
    assert drfc.running("trainer") and job_named("lap-1")["state"] == "running"
    drfc.control(docker=None)
    cli("kill", "lap-1", "--yes", status=None)  # Its supervisor has been trying too.
    until(lambda: job_named("lap-1")["state"] == "killed")
    assert not drfc.running()


@pytest.mark.long
def test_a_dead_worker_is_counted_and_a_dead_trainer_ends_the_job(drfc):
    launch(drfc)
    drfc.engine.stop(drfc.running("worker")[0])
    until(lambda: job_named("lap-1")["drfc"]["workers_alive"] == 1)
    assert job_named("lap-1")["state"] == "running"
    until(lambda: job_named("lap-1")["warnings"] == ["It has lost a simulator. 1 of 2 simulators has died"])
    assert [each["kind"] for each in ask("alerts")] == ["simulator"]
    drfc.engine.stop(drfc.running("trainer")[0])
    until(lambda: job_named("lap-1")["state"] == "failed")
    assert not job_named("lap-1")["warnings"]
    assert "its trainer has ended" in job_named("lap-1")["note"]
    cli("kill", "lap-1", "--yes")
    assert not drfc.running()


def test_a_trainer_that_the_kernel_kills_is_the_cause_although_the_cars_drive_on(drfc):
    launch(drfc)
    (trainer,) = drfc.running("trainer")
    drfc.engine.file(trainer, "oom").touch()
    drfc.engine.stop(trainer)
    until(lambda: job_named("lap-1")["state"] == "failed")
    assert drfc.running("worker")
    cli("kill", "lap-1", "--yes")
    job = job_named("lap-1")
    assert (job["state"], job["failure"]["kind"]) == ("failed", "host-oom")


def test_only_silence_from_training_is_a_stall(monkeypatch):
    capture, trainer = Capture({}, io.BytesIO()), Container("1", "trainer", "sagemaker", "sagemaker")
    now = time.monotonic() + 3600
    monkeypatch.setattr(
        "pitboard.backends.agent.runners.drfc.capture.time", SimpleNamespace(monotonic=lambda: now)
    )
    capture._write(b"", trainer, b"ERROR printed by a reward function")
    assert capture.stalled and not capture.fatal
    capture._write(b"", trainer, b"Policy training> Surrogate loss=0.1")
    assert not capture.stalled and capture.phase == "updating"


def test_a_stop_by_hand_is_not_a_failure(drfc):
    launch(drfc)
    drfc.by_hand("dr-stop-training")
    until(lambda: job_named("lap-1")["state"] != "running")
    assert job_named("lap-1")["state"] == "killed"


def test_a_hung_docker_does_not_hang_a_listing(drfc):
    drfc.control(docker="hangs")
    assert ask("jobs") == []
    assert drfc.calls() == ["docker ps"]


def test_the_bucket_is_read_with_boto3_where_there_is_no_aws_command(drfc, home, monkeypatch):
    drfc.trained("team/lap-9")
    drfc.edit("=lap-1", "=team/lap-9")
    tools = drfc.root / "bin"
    (tools / "aws").unlink()
    (tools / "python3").write_text(f'#!/bin/sh\nexec {sys.executable} "$@"\n')
    (tools / "python3").chmod(0o755)
    monkeypatch.setenv("PATH", str(tools))
    if any(os.path.exists(f"{place}/aws") for place in ("/usr/local/bin", "/snap/bin")):
        pytest.skip("this machine has an aws command where pitboard always looks")
    for name in ("AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY"):
        monkeypatch.setenv(name, "testing")
    monkeypatch.setenv("AWS_ENDPOINT_URL", drfc.engine.control("endpoint"))
    assert planned(drfc) == ("team/lap-10", "team/lap-9", "7_Step-700.ckpt")


@pytest.mark.long
def test_evaluate_upload_and_pack_on_python_3_6(drfc, home):
    config = home / ".config/pitboard/config.toml"
    config.parent.mkdir(parents=True)
    config.write_text(f'[hosts.local]\npython = "{needs.python36()}"\n')
    launch(drfc)
    assert ask("drfc-evaluate", "lap-1")["drfc"]["evaluation"]
    cli("wait", "lap-1-eval")
    assert "robomaker-1 | SIM_TRACE_LOG:2," in cli("logs", "lap-1-eval").stdout
    assert len(drfc.running()) == 4
    cli("drfc-upload", "lap-1", "--yes")
    assert drfc.s3.get("upload/lap-1/model/.coach_checkpoint") == b"-f -b\n"
    assert "already holds a model" in cli("drfc-upload", "lap-1", "--yes", status=1).stderr
    cli("drfc-pack", "lap-1", "--yes")
    assert drfc.s3.keys("upload/lap-1/carfile.tar.gz")
    assert ask("drfc-video", "lap-1")["url"] == "http://127.0.0.1:8080/"
    assert ask("increment", "lap-1", "--yes")["name"] == "lap-2"


def test_an_earlier_model_is_evaluated_whatever_the_comments_of_run_env_hold(drfc, tmp_path, monkeypatch):
    drfc.run_env.write_text("# réglages\n" + drfc.run_env.read_text(), "utf-8")
    folder = JobFolder("0" * 12, str(tmp_path))
    race = {"config": str(drfc.run_env), "prefix": "lap-0", "evaluation": True, "clone": None}
    folder.update(RECORD, {"drfc": race})
    with monkeypatch.context() as patch:
        patch.setattr(DrfcEntrypoint, "_call", lambda *_, **__: None)
        patch.setattr("os.fsencode", lambda text: text.encode("ascii"))  # as Python 3.6 in the C locale
        DrfcEntrypoint(folder).start()
    copy = (tmp_path / "run.env").read_text("utf-8")
    assert copy.startswith("# réglages\n") and "MODEL_PREFIX=lap-0\n" in copy
