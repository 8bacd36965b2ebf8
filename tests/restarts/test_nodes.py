"""A job on several hosts restarts as a whole, with no cockpit."""

import json

import pytest

from tests.driving import ask, processes_of, until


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
