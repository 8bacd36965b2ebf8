"""Jobs that were submitted by hand, true states, and how often Slurm is asked."""

import os
import subprocess

from tests.driving import PITBOARD, ask, cli, until

BREAKS = """#!/bin/sh
#SBATCH -J seg -o %x-%j.out -e %x-%j.err
export HF_TOKEN=aVerySecretValue123
python3 -u train.py --steps 30 --out seg
echo "using $HF_TOKEN"
python3 -c 'raise ValueError("bad shape")'
"""


def test_jobs_submitted_by_hand_appear_with_their_logs_and_outlast_slurms_memory(slurm, home):
    slurm.write("seg.sh", BREAKS)
    broken = slurm.submit("seg.sh")
    running = slurm.submit("-J", "long", "-t", 30, "--gres=gpu:2", "--wrap", "python3 -u train.py")
    waiting = slurm.submit("-J", "big", "-N2", "--gres=gpu:1", "-t", 5, "--wrap", "true")
    never = slurm.submit("-J", "never", "-d", f"afterok:{broken}", "--wrap", "true")
    job = slurm.job("seg", "failed")
    assert (job["exit_code"], job["failure"]["message"]) == (1, "ValueError: bad shape")
    log = slurm.log(broken)
    assert "step 30 " in log and "using " in log and "aVerySecretValue123" not in log
    assert ask("compare", broken, "long", *slurm.flags)
    cli("pull", broken, "--to", "got", *slurm.flags)
    assert "ckpt_30.json" in [each.name for each in (home / "got").rglob("*")]
    assert "train.py:" in ask("stacks", running, *slurm.flags)["summary"]
    slurm.job("never", "waiting", note="for ever, as its dependency can never be met")
    big = until(lambda: (found := slurm.jobs()["big"]["slurm"])["starts"] and found, slurm.account)
    assert (big["id"], big["reason"]) == (waiting, "Resources") and big["starts"] >= slurm.job("long")[
        "slurm"
    ]["ends"]
    (host,) = ask("hosts", *slurm.flags)
    main = host["slurm"]["partitions"][0]
    assert [main[key] for key in ("name", "gpus", "gpus_used", "gpus_free")] == ["main", 4, 2, 2]
    assert "submitted by hand" in cli("increment", "long", "--yes", *slurm.flags, status=1).stderr

    assert [each["state"] for each in ask("kill", never, waiting, "long", "--yes", *slurm.flags)] == [
        "killed"
    ] * 3
    assert slurm("squeue", "-h") == ""
    cli("remove", "big", "--yes", *slurm.flags)
    assert "big" not in slurm.jobs() and (slurm.home / f"seg-{broken}.out").exists()
    slurm.wrap("squeue", "true")  # as once it has forgotten them
    asked = len(slurm.asked("squeue"))
    until(lambda: slurm.jobs() and len(slurm.asked("squeue")) > asked)
    assert {name: (job["state"], job["exit_code"]) for name, job in slurm.jobs().items()} == {
        "seg": ("failed", 1),
        "long": ("killed", None),
        "never": ("killed", None),
    }


def test_an_array_is_a_sweep_whose_waiting_tasks_are_one_row(slurm):
    line = 'echo "task $SLURM_ARRAY_TASK_ID"; [ $SLURM_ARRAY_TASK_ID = 1 ] || sleep 600'
    array = slurm.submit("-J", "grid", "--array=1-500%2", "--wrap", line)
    slurm.job("grid_3", "running")
    jobs = slurm.jobs()
    assert {name: (job["slurm"]["id"], job["state"]) for name, job in jobs.items()} == {
        "grid_1": (f"{array}_1", "succeeded"),
        "grid_2": (f"{array}_2", "running"),
        "grid_3": (f"{array}_3", "running"),
        "grid_rest": (f"{array}_[4-500%2]", "waiting"),
    }
    assert slurm.log(f"{array}_1") == "task 1\n" and {job["sweep"]["name"] for job in jobs.values()} == {
        "grid"
    }
    assert ask("kill", "grid_rest", "--yes", *slurm.flags)["state"] == "killed"
    assert slurm("squeue", "-ho", "%T").split() == ["RUNNING"] * 2
    assert len(ask("kill", array, "--yes", *slurm.flags)) == 2 and slurm("squeue", "-h") == ""


def test_ends_that_nobody_watched_are_told_after_slurm_has_forgotten_them(slurm):
    array = slurm.submit("-J", "grid", "-H", "--array=1-2", "--wrap", "echo task $SLURM_ARRAY_TASK_ID")
    by_hand = slurm.submit("-J", "hand", "--wrap", "sleep 600")
    ours = slurm.launch("--name", "ours", "--", "python3", "train.py")["slurm"]["id"]
    slurm.launch("--name", "three", "--", "sh", "-c", "until [ -e go ]; do sleep 0.1; done; exit 3")
    for name in ("hand", "ours", "three"):
        slurm.job(name, "running")
    slurm.await_log("step 1 ")
    slurm.write("go", "")
    slurm("scancel", ours, by_hand)
    slurm("scontrol", "release", array)
    until(lambda: not slurm("squeue", "-h"))
    slurm.wrap("squeue", "true")
    slurm.job("grid_2", "lost", note="it has ended, and Slurm has forgotten how")
    jobs = slurm.jobs()
    assert {name: job["state"] for name, job in jobs.items() if "grid" not in name} == {
        "hand": "killed",
        "ours": "killed",
        "three": "failed",
    }
    assert jobs["ours"]["note"] == jobs["hand"]["note"] == "it was cancelled outside pitboard"
    assert jobs["three"]["exit_code"] == 3 and "grid_rest" not in jobs and slurm.log("grid_1") == "task 1\n"


def test_a_controller_that_does_not_answer_means_unknown(new_slurm):
    slurm = new_slurm.start(patience=2)
    slurm.launch("--name", "ours", "--", "python3", "train.py")
    slurm.submit("-J", "hand", "--wrap", "sleep 600")
    slurm.job("hand", "running")
    slurm.await_log("step 1 ")
    slurm.end("slurmctld")
    assert "Unable to contact slurm controller" in slurm.job("hand", "unknown")["note"]
    assert slurm.jobs()["ours"]["state"] == "unknown"
    assert "Unable to contact" in ask("hosts", *slurm.flags)[0]["slurm"]["error"]
    assert "Unable to contact" in cli("kill", "hand", "--yes", *slurm.flags, status=1).stderr
    slurm.start_controller()
    assert slurm.job("hand", "running")["note"] is None and slurm.jobs()["ours"]["state"] == "running"


def test_one_question_serves_every_job_command_and_login_node(slurm, new_sshd, home):
    (home / ".config/pitboard/config.toml").write_text(
        "[hosts.login]\nslurm_every = 600\n[hosts.other]\nslurm_every = 600\n"
    )
    slurm("sh", "-c", "for n in $(seq 200); do sbatch -H -J job$n --wrap true; done")
    other = new_sshd("other")
    other.env |= {name: slurm.login.env[name] for name in ("HOME", "PATH", "SLURM_CONF")}
    other.start()
    together = [
        subprocess.Popen([*PITBOARD, "jobs", *each.flags], stdout=subprocess.PIPE) for each in (slurm, other)
    ]
    assert [each.communicate()[0].count(b" waiting ") for each in together] == [200, 200]
    slurm.launch("--name", "ours", "--", "true")
    assert ask("wait", "ours", *other.flags)["state"] == "succeeded" and len(slurm.jobs()) == 201
    assert len(slurm.asked("squeue --noheader --all")) - 2 == 1  # The job itself asks as it starts and ends.


def test_a_host_that_only_shares_the_home_folder_does_not_guess(slurm, home):
    slurm.launch("--name", "ours", "--", "sleep", "600")
    slurm.job("ours", "running")
    for file in slurm.home.glob(".local/state/pitboard/slurm/node-*.json"):
        file.rename(file.with_name("node-elsewhere.json"))
    env = {**os.environ, "XDG_STATE_HOME": str(slurm.home / ".local/state"), "PATH": "/nowhere"}
    (job,) = ask("jobs", "--host", "local", env=env)
    assert (job["state"], job["note"]) == ("unknown", "it belongs to the cluster test")


def test_accounting_tells_what_slurm_has_forgotten_and_who_cancelled(new_slurm):
    slurm = new_slurm.start(accounting=True)
    array = slurm.submit("-J", "grid", "-H", "--array=0-1", "--wrap", "exit $((7 * SLURM_ARRAY_TASK_ID))")
    cancelled = slurm.submit("-J", "hand", "-o", "/dev/null", "--wrap", "sleep 600")
    slurm.job("hand", "running")
    slurm("scancel", cancelled)
    slurm("scontrol", "release", array)
    until(lambda: sorted(slurm("sacct", "-XnPo", "state%9").split())[:3] == ["0", "CANCELLED", "COMPLETED"])
    until(lambda: "FAILED" in slurm("sacct", "-X"))
    slurm.wrap("squeue", "true")
    assert slurm.job("hand", "killed")["note"] == "it was cancelled by root"
    assert [
        (slurm.jobs()[name]["state"], slurm.jobs()[name]["exit_code"]) for name in ("grid_0", "grid_1")
    ] == [
        ("succeeded", 0),
        ("failed", 7),
    ]
    assert len(slurm.asked("sacct")) == 1


def test_a_job_that_outgrows_its_memory_says_so(new_slurm):
    limits = "SelectTypeParameters=CR_Core_Memory\nJobAcctGatherType=jobacct_gather/linux\n"
    limits += "JobAcctGatherFrequency=1\nJobAcctGatherParams=OverMemoryKill\n"
    slurm, greedy = new_slurm.start(limits), "import time; held = b'x' * 400_000_000; time.sleep(600)"
    slurm.launch("--name", "ours", "--sbatch-args", "--mem 200M", "--", "python3", "-c", greedy)
    slurm.submit("-J", "hand", "--mem", "200M", "--wrap", f'python3 -c "{greedy}"')
    for name in ("ours", "hand"):
        assert slurm.job(name, "failed")["failure"]["kind"] == "host-oom"


def test_a_forgotten_job_is_not_left_running_while_accounting_is_down(new_slurm):
    slurm = new_slurm.start(accounting=True)
    number = slurm.submit("-J", "hand", "--wrap", "sleep 600")
    slurm.job("hand", "running")
    slurm("scancel", number)
    until(lambda: not slurm("squeue", "-h"))
    slurm.wrap("squeue", "true")
    slurm.wrap("sacct", "exit 1")
    assert "accounting" in slurm.job("hand", "unknown")["note"]
    slurm.job("hand", "killed")
