"""`stacks` on real jobs, and what a stall makes of them."""

import contextlib
import json
import re
import socket
import subprocess

import pytest

from tests import needs
from tests.doubles.nvml import IDLE
from tests.driving import ask, cli, job_folder, processes_of, until
from tests.screen import cockpit_screen

# Ranks with no framework: the last reads for ever, and the others spin as NCCL's do.
RANKS = """
import multiprocessing, sys, time
def all_reduce():
    while True: pass
def next_batch():
    time.sleep(600)
def train(rank):
    for step in range(5):
        print("step %d loss=%f" % (step, 1 / (step + 1)), flush=True)
        time.sleep(0.3)
    next_batch() if rank else all_reduce()
ranks = [multiprocessing.Process(target=train, args=(n,)) for n in range(2)]
[each.start() for each in ranks]
[each.join() for each in ranks]
"""
STUCK = "rank 1 is in next_batch (ranks.py:6); rank 0 waits in all_reduce"
BUSY = """
import hashlib, os, threading
def nest(depth, seed):
    return hashlib.md5(seed).digest() if not depth else next(nest(depth - 1, seed) for _ in "x")
def work():
    while not os.path.exists("enough"):
        assert {nest(depth, b"a") for depth in range(30)} == {hashlib.md5(b"a").digest()}
def churn():
    while not os.path.exists("enough"):
        threads = [threading.Thread(target=nest, args=(20, b"b")) for _ in range(4)]
        [each.start() for each in threads]
        [each.join() for each in threads]
threads = [threading.Thread(target=each) for each in (work, churn)]
[each.start() for each in threads]
print("began", flush=True)
work()
[each.join() for each in threads]
print("ended")
"""


def log_of(home, job):
    return (job_folder(home, job) / "log").read_text()


def alerts_of(home, job):
    return json.loads((job_folder(home, job) / "alerts.json").read_text()).get("raised", [])


def stalls_after(home, seconds, more=""):
    (config := home / ".config/pitboard/config.toml").parent.mkdir(parents=True)
    config.write_text(f"[alerts]\nstall_minutes = {seconds / 60}\n{more}")


def summed_up(job, *flags):
    return ask("stacks", job["name"], *flags)["summary"]


async def test_a_stall_names_the_rank_though_the_others_spin_and_the_cards_are_full(home, sshd, gpus):
    stalls_after(home, 3, "[hosts.marvin]\nhourly_cost = 3600\n")
    (sshd.home / "ranks.py").write_text(RANKS)
    job = ask("launch", *sshd.flags, "--", "sh", "-c", "python3 ranks.py | tee own.log")
    (alert,) = until(lambda: alerts_of(sshd.home, job))
    found = re.fullmatch(
        r"No progress for (\d+) s; its .* s\. (.*)\. So far that has cost about \$(.*)", alert["message"]
    )
    assert found[2] == STUCK.capitalize() and float(found[3]) == pytest.approx(int(found[1]), abs=0.51)

    seen = ask("stacks", job["name"], *sshd.flags)
    assert (seen["summary"], seen["odd_ranks"]) == (STUCK, [1])
    assert [group["ranks"] for group in seen["groups"]] == [[1], [0]]
    assert seen["groups"][0]["frames"][:2] == [
        {"file": "ranks.py", "line": 6, "function": "next_batch"},
        {"file": "ranks.py", "line": 11, "function": "train"},
    ]
    async with cockpit_screen("marvin", ssh_config=sshd.ssh_config, size=(80, 24), read_only=True) as screen:
        await screen.press("2")
        await screen.shows("stalled")
        await screen.press("u")
        await screen.shows("Rank 1 (odd)", "next_batch  ranks.py:6", "waiting on")

    # With no supervisor to ask, as for a job of an earlier release, the agent reads them.
    for process in processes_of([job["id"]]):
        if "PITBOARD_SUPERVISOR" in process.environ():
            process.kill()
    assert summed_up(job, *sshd.flags) == STUCK
    wasted = ask("kill", job["name"], "--yes", *sshd.flags)["wasted"]
    assert wasted["seconds"] == wasted["causes"]["stalls"]["seconds"] >= 3
    assert wasted["dollars"] == pytest.approx(wasted["seconds"], abs=0.01)
    assert "no processes to look at" in cli("stacks", job["name"], *sshd.flags, status=1).stderr


def test_a_silent_validation_is_given_longer_than_a_silent_step(home, gpus):
    stalls_after(home, 2)
    gpus.install(IDLE)
    script = "import time\nfor n in range(5):\n print('step', n, 'loss=1', flush=True); time.sleep(0.5)\n"
    (home / "wait.py").write_text(script + "def validate(): time.sleep(600)\nvalidate()\n")
    (home / "step.py").write_text(script + "def next_batch(): time.sleep(600)\nnext_batch()\n")
    jobs = [
        ask("launch", "--gpus", n, "--", "python3", name) for n, name in enumerate(["wait.py", "step.py"])
    ]
    validating, stepping = (until(lambda job=job: alerts_of(home, job))[0] for job in jobs)
    assert validating["time"] - validating["since"] > 12
    assert "It is in validate (wait.py:4)" in validating["message"]
    assert re.search(
        r"It is in next_batch \(step.py:4\)\. So far that has cost \d+ s of GPU", stepping["message"]
    )
    assert stepping["time"] < validating["time"]


def test_ranks_of_mpirun_with_python_and_without(home):
    needs.program("mpirun", "openmpi-bin")
    mpirun = ("mpirun", "--allow-run-as-root", "--oversubscribe", "-np", "3")
    subprocess.run(["mkfifo", "never"], check=True)
    line = '[ "$OMPI_COMM_WORLD_RANK" = 2 ] && exec dd if=never; exec sleep 600'
    plain = ask("launch", "--name", "plain", "--", *mpirun, "sh", "-c", line)
    (home / "rank.py").write_text(
        "import os, time\nclass comm: Barrier = time.sleep\n"
        "if os.environ['OMPI_COMM_WORLD_RANK'] == '1':\n    time.sleep(600)\ncomm.Barrier(600)\n"
    )
    python = ask("launch", "--name", "python", "--", *mpirun, "sh", "-c", "python3 rank.py; true")
    for job, said in (
        (plain, "rank 2 is waiting on a pipe (dd); 2 ranks are waiting on a timer (sleep)"),
        (python, "rank 1 is in <module> (rank.py:4); 2 ranks wait in Barrier"),
    ):
        until(lambda job=job, said=said: summed_up(job) == said, lambda job=job: summed_up(job))


def test_a_thousand_looks_at_a_busy_job_with_threads_harm_nothing(home):
    (home / "busy.py").write_text(BUSY)
    job = ask("launch", "--", "python3", "busy.py")
    until(lambda: "began" in log_of(home, job))
    outermost = []
    for _ in range(1000):
        with socket.socket(socket.AF_UNIX) as supervisor:  # as `stacks` asks, without starting pitboard
            supervisor.connect("\0pitboard-stacks-" + job["id"])
            (rank,) = json.load(supervisor.makefile("rb"))["ranks"]
        with contextlib.suppress(IndexError):
            outermost.append(rank["stack"]["frames"][-1])
    (home / "enough").touch()
    assert ask("wait", job["name"])["state"] == "succeeded"
    assert log_of(home, job) == "began\nended\n"
    assert outermost.count({"file": str(home / "busy.py"), "line": 16, "function": "<module>"}) >= 900
