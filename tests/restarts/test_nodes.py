"""A job on several hosts restarts as a whole, with no cockpit."""

import json
from pathlib import Path

import pytest

from tests import needs
from tests.driving import PATIENCE, ask, cli, processes_of, until


@pytest.fixture
def nodes(new_cluster, trials):
    cluster = new_cluster(2)
    for node in cluster:
        node.write("train.py", trials.source)
    cluster[0].write("spared", "")  # Only the second node goes wrong.
    trials.flags = cluster.flags
    return cluster


def records_on(node):
    files = node.home.glob(".local/state/pitboard/jobs/*/record.json")
    return sorted(json.loads(file.read_text())["name"] for file in files)


def test_a_crash_on_one_node_restarts_all_once(nodes, trials):
    trials.launch("--crash 25 --pause 0.1 --steps 80")
    until(lambda: all((node.home / "model.txt").exists() for node in nodes), lambda: trials.chain())
    assert [(node.home / "model.txt").read_text() for node in nodes] == [trials.undisturbed(80)] * 2
    assert [records_on(node) for node in nodes] == [["train-1", "train-2"]] * 2
    last = ask("wait", "train-1", *nodes.flags)
    assert (last["name"], last["hosts"], last["restarted"]) == ("train-2", ["node1", "node2"], 1)
    assert last["restarted_for"]["message"] == "RuntimeError: it broke" and last["checkpoint"]
    until(lambda: not processes_of([node["id"] for job in trials.chain() for node in job["nodes"]]))


@pytest.mark.long
def test_a_hang_has_the_stacks_of_every_node_and_a_plain_bug_stops_all(nodes, trials):
    waiting = "def all_reduce():\n    time.sleep(3600)\n"
    waiting += "def next_batch(step):\n    if step == 25:\n        all_reduce()\n"
    nodes[0].write("train.py", trials.source.replace("def next_batch(step):\n", waiting))
    trials.launch("--hang 25 --always --pause 0.15")
    until(lambda: ask("stacks", "train-1", *nodes.flags)["summary"].endswith("rank 0 waits in all_reduce"))
    last = ask("wait", "train-1", *nodes.flags, status=1)
    assert (last["name"], last["state"]) == ("train-2", "failed")
    assert last["note"] == "not restarted: it failed in the same way at the same step twice"
    saved = ask("stacks", "train-2", *nodes.flags)
    assert [(group["ranks"], group["hosts"]) for group in saved["groups"]] == [
        ([1], ["node2"]),
        ([0], ["node1"]),
    ]
    assert saved["odd_ranks"] == [1]
    until(lambda: not processes_of([node["id"] for job in trials.chain() for node in job["nodes"]]))


@pytest.mark.long
def test_torchrun_on_two_nodes_mends_a_crash_a_hang_and_a_nan(nodes, home):
    (home / ".config/pitboard/config.toml").write_text("[alerts]\nstall_minutes = 0.2\n")
    for node in nodes.add_torchrun():
        node.write("ddp.py", Path(__file__).with_name("ddp.py").read_text())
    ask("launch", *nodes.flags, "--restarts", 3, "--", "torchrun", "ddp.py", "--out", "out", "--faults")
    weights = nodes[0].home / "out/weights.txt"
    until(weights.exists, lambda: ask("jobs", *nodes.flags), 3 * PATIENCE)
    assert ask("wait", "ddp-1", *nodes.flags)["name"] == "ddp-4" and "nan" not in weights.read_text()
    chain = sorted(ask("jobs", *nodes.flags), key=lambda job: job["name"])
    assert [job["restarted_for"]["kind"] for job in chain[1:]] == ["crash", "hang", "nan"]
    assert ask("stacks", "ddp-2", *nodes.flags)["odd_ranks"] == [1]


@pytest.mark.long
def test_mpirun_has_stacks_from_every_node_and_restarts(nodes, home):
    needs.program("mpirun", "openmpi-bin")
    nodes.trust()
    script = "import os, time\nclass comm: Barrier = time.sleep\nrank = os.environ['OMPI_COMM_WORLD_RANK']\n"
    script += "while rank == '1' and not os.path.exists('fail'): time.sleep(0.1)\n"
    script += "if rank == '1': os.unlink('fail'); 1 / 0\ncomm.Barrier(600)\n"
    for node in nodes:
        node.write("rank.py", script)
    mpirun = ("mpirun", "--allow-run-as-root", "-np", 2, "--map-by", "node", "python3", "rank.py")
    ask("launch", *nodes.flags, "--name", "a-1", "--restarts", 1, "--", *mpirun)

    def is_seen(name):
        found = cli("stacks", name, *nodes.flags, status=None).stdout
        return "Rank 1 is in <module> (rank.py:4); rank 0 waits in Barrier." in found and "on node2" in found

    until(lambda: is_seen("a-1"), lambda: cli("logs", "a-1", *nodes.flags).stdout)
    nodes[1].write("fail", "")
    until(lambda: is_seen("a-2"), lambda: ask("jobs", *nodes.flags))
    assert ask("kill", "a-1", "--yes", *nodes.flags)["name"] == "a-2"
    until(
        lambda: not processes_of([node["id"] for job in ask("jobs", *nodes.flags) for node in job["nodes"]])
    )
