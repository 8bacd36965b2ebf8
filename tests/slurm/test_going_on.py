"""Time limits, preemption, failed nodes and crashes, with nothing connected."""

import json
import re
from pathlib import Path

import pytest

from tests import needs
from tests.driving import PATIENCE, ask, job_folder, until

TRAIN = ("--", "python3", "train.py")
SLOW_SAVE = """    if told:
        print("saving")
        while not os.path.exists("go"):
            time.sleep(0.1)
        time.sleep(3)
"""


def preempt(slurm):
    slurm.submit("-p", "high", "-N2", "--exclusive", "-J", "urgent", "-o", "/dev/null", "--wrap", "true")


def await_runs(slurm, count, text="step "):
    def logs():
        return [each.read_text() for each in slurm.home.glob(".local/state/pitboard/jobs/*/log")]

    until(lambda: sum(text in each for each in logs()) >= count, slurm.account)


def finished(slurm, first="train-1"):
    """The last job of the chain, once it has shown that no step was lost or done twice."""
    slurm.write("finish", "")
    last = ask("wait", first, *slurm.flags)
    state = json.loads(slurm.log(last["name"]).rpartition("done ")[2])
    assert state["sum"] == state["step"] * (state["step"] + 1) // 2
    return last


def test_a_job_is_warned_before_its_time_limit_and_one_that_saves_nothing_stops(slurm):
    number = slurm.launch("--time", 1, "--max-hours", 1, *TRAIN, "--every", 9999)["slurm"]["id"]
    slurm.write("own/train.py", (slurm.home / "train.py").read_text())
    slurm.launch("--name", "idle", "--cwd", "own", "--time", 1, *TRAIN, "--every", 0)
    slurm.launch("--name", "then", "--after", "train-1", "--", "true")
    await_runs(slurm, 3)
    assert not slurm.login.sessions()
    last = finished(slurm)
    assert (last["name"], last["parent"], last["resumed"], last["slurm"]["id"]) == (
        "train-2",
        "train-1",
        1,
        number,
    )
    before, after = (re.findall(r"step (\d+) ", slurm.log(name)) for name in ("train-1", "train-2"))
    assert int(before[-1]) + 1 == int(after[0]) and slurm.log("train-1").endswith("saved on SIGUSR1\n")
    first, idle = slurm.job("train-1", "interrupted"), slurm.job("idle", "failed")
    assert first["note"] == "it met Slurm's time limit; continued as train-2"
    assert idle["failure"]["kind"] == "time-limit" and "it saved no checkpoint" in idle["note"]
    slurm.job("then", "succeeded")
    assert slurm.state(number, "RestartCnt") == "1"


@pytest.mark.parametrize("grace, mode, told", [(20, "REQUEUE", "SIGUSR1"), (0, "CANCEL", "SIGTERM")])
def test_a_preempted_job_saves_and_goes_on(new_slurm, grace, mode, told):
    slurm = new_slurm.start(grace=grace, preemption=mode)
    number = slurm.launch(*TRAIN, "--every", 9999)["slurm"]["id"]
    slurm.await_log("step 20 ")
    preempt(slurm)
    await_runs(slurm, 2)
    assert finished(slurm)["name"] == "train-2" and slurm.log("train-1").endswith(f"saved on {told}\n")
    assert slurm.job("train-1")["note"] == "Slurm preempted it; continued as train-2"
    assert slurm.state(number, "RestartCnt") == "1"


def test_a_requeued_job_can_be_killed_and_one_with_no_way_on_is_not_run_again(slurm):
    slurm.write("own/plain.sh", "echo '{}' > ckpt_5.json; echo step 5 loss=1; sleep 600")
    slurm.launch(*TRAIN)
    slurm.launch("--name", "plain", "--cwd", "own", "--", "sh", "plain.sh")
    await_runs(slurm, 2)
    slurm.submit("-p", "high", "-N2", "--exclusive", "-J", "urgent", "--wrap", "sleep 600")
    slurm.job("urgent", "running")
    assert slurm.job("train-1", "interrupted")["resumes"]
    plain = slurm.job("plain", "interrupted", resumes=False)
    assert "it does not go on, as it has no known way to resume" in plain["note"]
    assert ask("kill", "train-1", "--yes", *slurm.flags)["state"] == "killed"
    assert slurm("squeue", "-ho", "%j") == "urgent"


def test_a_job_that_begins_again_goes_on_no_further(slurm):
    slurm.write("forget", "")
    slurm.launch(*TRAIN)
    slurm.await_log("step 60 ")
    preempt(slurm)
    until(lambda: slurm.jobs().get("train-2", {}).get("warnings"), slurm.account)
    preempt(slurm)
    assert "it began again" in slurm.job("train-2", "interrupted", resumes=False)["note"]
    until(lambda: not slurm("squeue", "-h"), slurm.account)


def test_a_failed_node_is_told_and_a_crash_restarts_in_the_same_allocation(slurm):
    number = slurm.launch("--restarts", 2, "--sbatch-args", "-x n2", *TRAIN)["slurm"]["id"]
    slurm.launch("--name", "once", "--sbatch-args", "-w n1 --no-requeue", "--", "sleep", "600")
    slurm.await_log("step 15 ")
    slurm.write("crash", "")
    await_runs(slurm, 2)
    assert slurm.job("train-2", "running")["restarted_for"]["message"] == "RuntimeError: it broke"
    assert slurm.state(number, "RestartCnt") == "0"
    slurm.end("n1")
    slurm("scontrol", "update", "node=n1", "state=down", "reason=gone")
    assert slurm.job("once", "failed")["failure"]["kind"] == "node-lost"
    slurm("scontrol", "update", f"job={number}", "excnodelist=")
    await_runs(slurm, 1, "on n2")
    last = finished(slurm)
    assert (last["name"], last["restarted"]) == ("train-3", 1)
    assert slurm.job("train-2")["note"] == "one of its nodes failed; continued as train-3"


def test_torchrun_on_two_nodes_outlives_a_preemption(slurm):
    (slurm.login.bin / "torchrun").symlink_to(needs.torchrun())
    slurm.write(
        "ddp.py", (Path(__file__).parents[1] / "restarts/ddp.py").read_text().replace("90, int", "150, int")
    )
    slurm.launch("--nodes", 2, "--gpus", 1, "--", "torchrun", "ddp.py", "--out", "out")
    slurm.await_log("step 11 ")
    groups = ask("stacks", "ddp-1", *slurm.flags)["groups"]
    assert sorted(
        (rank, host) for each in groups for rank, host in zip(each["ranks"], each["hosts"], strict=True)
    ) == [
        (0, "n1"),
        (1, "n2"),
    ]
    preempt(slurm)
    until((slurm.home / "out/weights.txt").exists, slurm.account)
    last = ask("wait", "ddp-1", *slurm.flags)
    assert (last["name"], last["slurm"]["node_list"], last["warnings"]) == ("ddp-2", "n[1-2]", [])
    before, after = (
        dict(re.findall(r"step (\d+) loss=(\S+)", slurm.log(name))) for name in ("ddp-1", "ddp-2")
    )
    assert ask("compare", "ddp-2", *slurm.flags)["jobs"][0]["gpus"] == 2
    assert "1" not in after and {*before, *after} == {str(step) for step in range(1, 151)}
    assert all(before[step] == after[step] for step in before.keys() & after.keys())


@pytest.mark.long
def test_lightnings_own_requeue_is_not_doubled(slurm):
    slurm.write("lit.py", Path(__file__).with_name("lit.py").read_text())
    slurm.write("job.sh", f"#!/bin/sh\n#SBATCH --ntasks-per-node=1\nsrun {needs.training('python')} lit.py\n")
    number = slurm.launch("--time", 2, "--", "job.sh")["slurm"]["id"]
    await_runs(slurm, 2)
    slurm.write("finish", "")
    last = ask("wait", "job-1", *slurm.flags)
    assert (last["name"], last["warnings"], slurm.state(number, "RestartCnt")) == ("job-2", [], "1")
    assert "Requeued SLURM job" in slurm.log("job-1") or "requeing job" in slurm.log("job-1")
    assert int(re.findall(r"step (\d+) ", slurm.log("job-2"))[0]) >= 15


def test_a_requeued_job_never_takes_another_jobs_checkpoint(slurm):
    trainer = (slurm.home / "train.py").read_text()
    for name in ("g/train.py", "h/train.py"):
        slurm.write(name, trainer)
    slurm.write("g/job.sbatch", '#!/bin/sh\n#SBATCH -c 1\npython3 train.py --every 0 "$@"\n')
    slurm.launch("--name", "h", "--cwd", "h", *TRAIN, "--every", 2)
    numbers = [
        slurm.launch("--name", "g", "--cwd", "g", "--", "job.sbatch")["slurm"]["id"],
        slurm.launch("--name", "e", "--cwd", "h", *TRAIN, "--every", 0, "--out", "runs/new")["slurm"]["id"],
    ]
    await_runs(slurm, 3)
    slurm.write("h/runs/old/ckpt_900.json", '{"step": 900, "sum": 0}')  # as by a program on another node
    slurm("scontrol", "requeue", ",".join(numbers))
    await_runs(slurm, 5)
    assert [slurm.job(name)["checkpoint"] for name in ("g-2", "e-2")] == [None, None]


def test_a_script_goes_no_further_after_its_ranks_have_saved_and_a_kill_then_wins(slurm):
    slow = (slurm.home / "train.py").read_text().replace("    if told:\n", SLOW_SAVE + "    if told:\n")
    slurm.write("slow.py", slow)
    slurm.write("a.sh", 'set -e\nsrun python3 train.py --out a "$@"\necho finished > after\n')
    slurm.launch("--time", 1, "--nodes", 1, "--", "bash", "a.sh")
    slurm.launch("--name", "killed", "--time", 1, "--", "python3", "slow.py", "--out", "b")
    quiet = ("--sbatch-args", "-e /dev/null", "--", "python3", "slow.py", "--out", "c")
    number = slurm.launch("--name", "cancelled", "--time", 1, *quiet)["slurm"]["id"]
    await_runs(slurm, 2, "saving")
    slurm("scancel", number)
    slurm.write("go", "")
    assert ask("kill", "killed", "--yes", *slurm.flags)["state"] == "killed"
    slurm.job("a-2", "running")
    await_runs(slurm, 4)
    assert ask("kill", "a-1", "--yes", *slurm.flags)["name"] == "a-2"
    assert [slurm.log(name).count("saved on") for name in ("a-1", "a-2")] == [1, 1]
    assert not (slurm.home / "after").exists() and slurm("squeue", "-h") == ""
    assert slurm.job("cancelled", "killed") and len(slurm.jobs()) == 4


def test_a_crash_on_one_node_restarts_all(slurm):
    line = 'if [ $SLURM_NODEID = 0 ]; then exec python3 train.py "$@"; fi\n'
    slurm.write("rank.sh", line + "until rm bad 2>/dev/null; do sleep 0.1; done; exit 3\n")
    slurm.launch(
        "--name",
        "a-1",
        "--nodes",
        2,
        "--restarts",
        1,
        "--resume-with",
        "--resume {checkpoint}",
        "--",
        "sh",
        "rank.sh",
    )
    slurm.await_log("step 15 ")
    slurm.write("bad", "")
    assert slurm.job("a-2", "running")["checkpoint"] and slurm.job("a-1", "failed")["exit_code"] == 3


@pytest.mark.long
def test_torchrun_on_two_nodes_mends_a_crash_a_hang_and_a_nan(slurm, home):
    with (home / ".config/pitboard/config.toml").open("a") as config:
        config.write("[alerts]\nstall_minutes = 0.2\n")
    (slurm.login.bin / "torchrun").symlink_to(needs.torchrun())
    slurm.write("ddp.py", (Path(__file__).parents[1] / "restarts/ddp.py").read_text())
    slurm.launch("--nodes", 2, "--restarts", 3, "--", "torchrun", "ddp.py", "--out", "out", "--faults")
    until((slurm.home / "out/weights.txt").exists, slurm.account, 3 * PATIENCE)
    assert ask("wait", "ddp-1", *slurm.flags)["name"] == "ddp-4"
    assert [slurm.job(f"ddp-{n}")["restarted_for"]["kind"] for n in (2, 3, 4)] == ["crash", "hang", "nan"]
    assert ask("stacks", "ddp-2", *slurm.flags)["odd_ranks"] == [1]


@pytest.mark.long
def test_a_kill_lets_the_ranks_of_mpirun_save_on_every_node(slurm):
    needs.program("mpirun", "openmpi-bin")
    mpirun = ("mpirun", "--allow-run-as-root", "-np", 2, "--map-by", "node")
    slurm.launch("--name", "a", "--nodes", 2, "--", *mpirun, "python3", "train.py", "--every", 0)
    for node in ("n1", "n2"):
        slurm.await_log(f"on {node}")
    assert ask("kill", "a", "--yes", *slurm.flags)["state"] == "killed"
    assert slurm.log("a").count("saved on SIGTERM") == 2


def test_max_hours_bounds_the_sum_and_a_requeue_keeps_the_output_file(slurm):
    number = slurm.launch("--max-hours", 20 / 3600, "--sbatch-args", "-o mine.out", *TRAIN)["slurm"]["id"]
    slurm.await_log("step 40 ")
    slurm("scontrol", "requeue", number)
    await_runs(slurm, 2)
    last = ask("wait", "train-1", *slurm.flags, status=1)
    assert (last["name"], last["state"]) == ("train-2", "killed") and "its limit" in last["note"]
    assert json.loads(job_folder(slurm.home, last).joinpath("record.json").read_text())["spent"] >= 4
    until(lambda: not slurm("squeue", "-h"))
    steps = [int(each) for each in re.findall(r"step (\d+) ", (slurm.home / "mine.out").read_text())]
    assert steps == list(range(1, len(steps) + 1)) and len(steps) > 40
