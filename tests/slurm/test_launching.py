"""Submitting from a login node, on the real Slurm."""

import json

from tests.driving import ask, cli, until

HOSTILE = ["$(touch pwned)", "a  b", "'", '"; touch pwned; "', "line\n#SBATCH --partition=high", "%j"]
SCRIPT = """#!/bin/bash
#SBATCH --job-name="my run"   # a comment
#SBATCH -o logs/%x-%j.out
#SBATCH --nodes=2
#SBATCH --time=7
echo "in $SLURM_JOB_NAME from $SLURM_SUBMIT_DIR"
#SBATCH --partition=nope
srun sh -c 'echo "task on $SLURMD_NODENAME"'
python3 train.py --steps 20 "$@"
"""


def test_a_job_is_submitted_incremented_in_its_allocation_and_killed(slurm):
    words = ("--gpus", 1, "--time", "90m", "--sbatch-args", "-c 2", "--", "python3", "train.py")
    plan = slurm.launch("--dry-run", *words)
    assert {"#SBATCH --gres=gpu:1", "#SBATCH --time=1:30:00", "with -c 2"} <= set(plan["steps"])
    assert slurm.asked("sbatch") == slurm.asked("sbatch --test-only") != [] and not slurm("squeue", "-h")
    number = slurm.launch(*words)["slurm"]["id"]
    slurm.await_log("step 12 ")
    job = slurm.job("train-1", "running")
    assert [job["slurm"][key] for key in ("id", "partition", "reason")] == [number, "main", None]
    assert slurm.state(number, "TimeLimit") == "1:30:00" and "on n1 with 0\n" in slurm.log(number)
    assert ask("stacks", number, *slurm.flags)["summary"].startswith("it is in <module> (train.py:")

    second = ask("increment", "train-1", "--yes", *slurm.flags)
    assert (second["state"], second["slurm"]["id"]) == ("running", number)
    step = json.loads(open(second["checkpoint"]).read())["step"]  # noqa: SIM115
    assert slurm.log("train-1").endswith(f"step {step} loss={step**-0.5:.5f}\nsaved on SIGTERM\n")
    slurm.await_log(f"step {step + 1} ")

    killed = ask("kill", number, "--yes", *slurm.flags)
    assert (killed["name"], killed["state"], killed["note"]) == ("train-2", "killed", None)
    assert slurm("squeue", "-h") == "" and slurm.log("train-2").endswith("saved on SIGTERM\n")
    assert not any("train.py" in line or "pitboard" in line for line in slurm.processes("n1"))

    third = ask("increment", "train-2", "--yes", *slurm.flags, "--", "--steps", 1)
    assert third["slurm"]["id"] != number and ask("wait", "train-3", *slurm.flags)["state"] == "succeeded"
    assert slurm.state(third["slurm"]["id"], "TimeLimit") == "1:30:00"


def test_arguments_stay_text_and_secrets_stay_off_the_queue(slurm):
    slurm.write(".bashrc", "module() { export LOADED=$2; }\n")
    show = (
        "import json, os, sys; print(json.dumps([sys.argv[1:], os.environ['LOADED'], os.environ['TOKEN']]))"
    )
    token = "hf_" + "aB3" * 11 + "z"
    options = ("--name", "a b;%j$(x)", "--setup", "module load cuda", "--env", f"TOKEN={token}")
    job = slurm.launch(*options, "--nodes", 2, "--", "python3", "-c", show, *HOSTILE)
    assert ask("wait", job["id"], *slurm.flags)["state"] == "succeeded"
    lines = cli("logs", job["id"], "--raw", *slurm.flags).stdout.splitlines()
    assert list(map(json.loads, lines)) == [[HOSTILE, "cuda", token]] * 2
    assert not (slurm.home / "pwned").exists() and token not in slurm.log(job["id"])
    assert slurm.state(job["slurm"]["id"], "Name") == "a b;%j$(x)"
    assert token not in slurm("scontrol", "show", "job") + next(slurm.home.rglob("batch.sh")).read_text()


def test_a_users_batch_script_keeps_its_lines_and_its_output_file(slurm):
    slurm.write("work/job.slurm", SCRIPT)
    slurm.write("work/train.py", (slurm.home / "train.py").read_text())
    words = ("--cwd", "work", "--time", 9, "--", "sbatch", "--comment", "mine", "job.slurm")
    steps = slurm.launch("--dry-run", *words)["steps"]
    assert [each for each in steps if each.startswith("#")][:5] == [
        *SCRIPT.splitlines()[1:5],
        "#SBATCH --time=9",
    ]
    number = slurm.launch(*words)["slurm"]["id"]
    assert ask("wait", "job-1", *slurm.flags)["state"] == "succeeded"
    assert [slurm.state(number, each) for each in ("Name", "TimeLimit", "Comment")] == [
        "my run",
        "9:00",
        "mine",
    ]
    log = slurm.log("job-1")
    assert f"in my run from {slurm.home}/work\n" in log and "task on n2" in log
    until(lambda: (slurm.home / f"work/logs/my run-{number}.out").read_text() == log)
    ask("increment", "job-1", "--yes", *slurm.flags, "--", "--steps", 25)
    assert ask("wait", "job-2", *slurm.flags)["checkpoint"].endswith("ckpt_20.json")
    assert "step 20 " not in slurm.log("job-2") and '"sum": 325' in slurm.log("job-2")


def test_a_sweep_runs_in_copies_and_another_job_waits_for_it(slurm, home):
    (home / "project").mkdir()
    (home / "project/train.py").write_text((slurm.home / "train.py").read_text())
    (home / "project/job.sh").write_text('#!/bin/sh\n#SBATCH -p high\nexec python3 train.py "$@"\n')
    sweep = ("--name", "s", "--copy", "project", "--each", "n=3,x", "--sbatch-args", "--hold")
    good, bad = slurm.launch(*sweep, "--", "job.sh", "--steps", "{n}")
    assert good["cwd"] != bad["cwd"] and len(slurm.asked("sbatch --test-only")) == 1
    for name, job in (("then", good), ("never", bad)):
        slurm.launch("--name", name, "--after", job["name"], "--", "true")
    waiting = slurm.job("then", note=f"for afterok:{good['slurm']['id']}")
    assert (waiting["state"], waiting["slurm"]["reason"]) == ("waiting", "Dependency")
    slurm("scontrol", "release", good["slurm"]["id"], bad["slurm"]["id"])
    assert slurm.job("then", "succeeded")["started"] >= slurm.job(good["name"], "succeeded")["ended"]
    assert slurm.job("never", "killed")["note"] == f"it never started, as {bad['name']} did not succeed"
    failed = slurm.job(bad["name"], "failed")
    assert (failed["exit_code"], failed["failure"]["kind"], failed["slurm"]["partition"]) == (
        2,
        "bad-flags",
        "high",
    )


def test_a_lost_reply_never_makes_a_second_job(slurm):
    submits = 'case "$1" in --test-only) exec "$real" "$@";; esac; "$real" "$@" >/dev/null'
    lost = "echo 'sbatch: error: Batch job submission failed: Socket timed out on send/recv operation' >&2"
    slurm.wrap("sbatch", f"{submits}; {lost}; exit 1")
    first = slurm.launch("--name", "a", "--", "sh", "-c", "echo a >> ran")
    # The link is cut while sbatch is at work, and the command line tries again.
    slurm.wrap("sbatch", f"{submits[:-10]}; pkill -P {slurm.login.process.pid}")
    second = slurm.launch("--name", "b", "--", "sh", "-c", "echo b >> ran")
    assert [ask("wait", name, *slurm.flags)["state"] for name in "ab"] == ["succeeded"] * 2
    assert sorted((slurm.home / "ran").read_text().split()) == ["a", "b"]
    assert sorted(slurm("squeue", "-ht", "all", "-o", "%i").split()) == [
        j["slurm"]["id"] for j in (first, second)
    ]
    slurm.wrap("sbatch", f'case "$1" in --test-only) exit 0;; esac; {lost}; exit 1')
    said = cli("launch", *slurm.flags, "--slurm", "--name", "c", "--", "true", status=1).stderr
    assert "Socket timed out" in said and sorted(slurm.jobs()) == ["a", "b"]


def test_refusals_come_in_slurms_words_and_a_login_node_is_warned_of(slurm, home):
    for words, status, said in (
        (("--partition", "nope"), 1, ("invalid partition specified: nope", "`pitboard hosts` lists")),
        (("--slurm", "--gpus", 9), 1, ("node configuration is not available", "fewer --gpus")),
        (("--time", "3d"), 1, ("time limit is invalid", "within the partition's limit")),
        (("--sbatch-args", "--bogus"), 1, ("unrecognized option '--bogus'", "man sbatch")),
        (("--sbatch-args", "-a 1-3"), 1, ("--array", "--each")),
        (("--time", "soon"), 2, ("--time needs a time",)),
        (("--slurm", "--image", "x"), 2, ("--image does not go with Slurm",)),
    ):
        errors = cli("launch", *slurm.flags, *words, "--", "true", status=status).stderr
        assert all(each in errors for each in said), errors
    assert slurm.jobs() == {} and not slurm("squeue", "-ht", "all")
    assert "login node" in cli("launch", *slurm.flags, "--", "true").stderr
    (home / ".config/pitboard/config.toml").write_text('[hosts.login]\nslurm = true\npartition = "high"\n')
    assert ask("launch", *slurm.flags, "--", "true")["slurm"]["partition"] == "high"
    assert ask("launch", *slurm.flags, "--no-slurm", "--", "true")["slurm"] is None


def test_plans_follow_a_scripts_own_steps_and_slurms_ids(slurm, home):
    token = "hf_" + "aB3" * 11 + "z"
    slurm.write("secret.sh", f"#!/bin/sh\n#SBATCH --export=ALL,HF_TOKEN={token}\ntrue\n")
    assert token not in json.dumps(slurm.launch("--dry-run", "--", "secret.sh"))
    (home / "pitboard.toml").write_text('[presets.two]\nnodes = 2\ngpus = 4\ncommand = "torchrun train.py"\n')
    steps = ask("launch", "two", "--gpus", 2, "--dry-run", *slurm.flags)["steps"]
    assert "#SBATCH --nodes=2" in steps and steps[-2].endswith("}' --nproc_per_node=2 --tee=3 train.py")
    slurm.write("hidden.sh", "torchrun train.py\n")
    said = cli("launch", *slurm.flags, "--nodes", 2, "--", "bash", "hidden.sh", status=1).stderr
    assert "is told nothing of the other nodes" in said
    (home / ".config/pitboard/config.toml").write_text("[hosts.login]\nslurm_every = 600\n")
    array, single = slurm.submit("-H", "--array=1-2", "--wrap", "true"), slurm.submit("-H", "--wrap", "true")
    assert slurm.log(single) == ""  # It is found before the next reading is due.
    slurm.write("own.sh", "echo once; srun printenv SLURMD_NODENAME\n")
    jobs = [slurm.launch("--nodes", 2, "--after", each, "--", "bash", "own.sh") for each in (array, single)]
    waits = [slurm.state(job["slurm"]["id"], "Dependency").partition("(")[0] for job in jobs]
    assert waits == [f"afterok:{array}_*", f"afterok:{single}"]
    slurm("scontrol", "release", single)
    assert ask("wait", "own-2", *slurm.flags) and sorted(slurm.log("own-2").split()) == ["n1", "n2", "once"]
