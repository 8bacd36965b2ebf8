"""What is decided about a group without running one."""

import os
import shlex
import socket
import threading
import time
from dataclasses import replace

import pytest

from pitboard.backends.agent.core.job_files import RECORD, SECRETS
from pitboard.backends.agent.core.store import JobFolder
from pitboard.backends.agent.core.watcher import Supervised
from pitboard.backends.agent.ec2 import stranded
from pitboard.backends.agent.launchers.torchrun import Torchrun
from pitboard.backends.agent.multinode import network
from pitboard.backends.agent.multinode.heartbeat import HeartbeatWatcher
from pitboard.backends.agent.multinode.peer import Peer
from pitboard.backends.agent.shared.endings import Why
from pitboard.backends.agent.shared.nodes import prefix
from pitboard.backends.agent.shared.refusal import Refusal
from pitboard.backends.ec2.actions.waking import should_wake
from pitboard.backends.kinds.multinode.group_launch import spans_nodes
from pitboard.backends.logs.nodes import NodeFilter
from pitboard.backends.logs.reader import Reader
from pitboard.backends.model import subnet
from pitboard.backends.model.group import Group, Node
from pitboard.backends.model.instance import Instance
from pitboard.backends.model.job import Job
from pitboard.backends.model.merge_nodes import merge_nodes
from pitboard.backends.model.rental import Order, Rental
from tests.driving import PATIENCE, until

OURS = "--nnodes=2 --node_rank=1 --master_addr=10.0.0.1 --master_port=29000"


def second_node(command):
    group = {
        "nodes": [{"address": "10.0.0.1"}] * 2,
        "index": 1,
        "rendezvous": 29000,
        "slots": 4,
        "defaults": {},
    }
    return Torchrun().for_node({"command": command, "group": group, "gpus": None})


@pytest.mark.parametrize(
    ("typed", "run", "slots"),
    [
        ("torchrun t.py --nnodes 9", f"torchrun {OURS} --nproc_per_node=4 --tee=3 t.py --nnodes 9", 4),
        (
            "env A=1 bin/torchrun --nnodes 1 --nproc-per-node 2 --rdzv-endpoint=x:1 --standalone -m pkg.t",
            f"env A=1 bin/torchrun {OURS} --tee=3 --nproc-per-node 2 -m pkg.t",
            2,
        ),
        (
            "python -m torch.distributed.run --nproc=auto -r 3 --master_port 1 t.py",
            f"python -m torch.distributed.run {OURS} --nproc=auto -r 3 t.py",
            None,
        ),
        (
            "python -m torch.distributed.launch --use_env t.py",
            f"python -m torch.distributed.launch {OURS} --nproc_per_node=4 --use_env t.py",
            4,
        ),
    ],
)
def test_a_torchrun_line_gets_the_groups_rendezvous_and_keeps_the_rest(typed, run, slots):
    plan = second_node(shlex.split(typed))
    assert (shlex.join(plan["command"]), plan["group"]["slots"]) == (run, slots)


def test_torchrun_is_found_in_a_shell_line_unless_there_are_two():
    script = 'cd "a b" && torchrun --standalone \\\n --nproc_per_node="$N" t.py | tee out'
    plan = second_node(["bash", "-c", script])
    assert plan["command"][2] == f'cd "a b" && torchrun {OURS} --tee=3 --nproc_per_node="$N" t.py | tee out'
    assert "--standalone" in plan["warnings"][0]
    with pytest.raises(Refusal, match="which torchrun"):
        second_node(["bash", "-c", "torchrun a.py; torchrun b.py"])


def test_up_gives_a_group_only_the_commands_that_can_use_it():
    lines = ["torchrun t.py", "torchrun --standalone t.py", "torchrun --nnodes=1 t.py", "python t.py"]
    assert [spans_nodes(line.split()) for line in lines] == [True, False, False, False]
    assert spans_nodes(["torchrun", "--nnodes=1:4", "t.py"])


def survey(reached_at, reached_from=None, **interfaces):
    listed = [{"name": name, "address": address, "bits": 24} for name, address in interfaces.items()]
    return {"interfaces": listed, "reached_at": reached_at, "reached_from": reached_from}


def test_nodes_meet_on_their_shared_private_subnet_or_else_as_ssh_found_them():
    shared = [survey(f"8.1.1.{n}", docker0="172.17.0.1", wan=f"8.1.1.{n}", lan=f"10.0.0.{n}") for n in (1, 2)]
    assert subnet.choose("ab", shared) == ("10.0.0.0/24", [("10.0.0.1", "lan"), ("10.0.0.2", "lan")])
    routed = [survey(None, wifi="10.9.0.1", eth0="10.1.0.1"), survey("10.2.0.2", "10.1.0.1", eno1="10.2.0.2")]
    assert subnet.choose("ab", routed) == (None, [("10.1.0.1", "eth0"), ("10.2.0.2", "eno1")])


@pytest.mark.parametrize(
    ("token", "leads", "heard"), [("a", False, True), ("b", False, False), ("a", True, False)]
)
def test_only_a_member_with_the_token_is_heard(token, leads, heard):
    ours, theirs = socket.socketpair()
    with ours, theirs:
        head, other = Peer(ours, "a", leads=True), Peer(theirs, token, leads)
        head.exchange(), other.exchange()
        other.send({"index": 1}, b"line\n")
        assert head.exchange() == [({"index": 1}, b"line\n")] * heard
        assert head.closed != heard


NODES = (Node("a" * 12, "one"), Node("b" * 12, "two"))


def part(index, state, ending=None, **more):
    group = Group(NODES[0].id, index, NODES, slots=2, ending=ending, supervised=state == "running")
    return Job(NODES[index].id, "job", NODES[index].host, state, group=group, hourly_cost=1.0, **more)


@pytest.mark.parametrize(
    ("first", "second", "state"),
    [
        (("running",), ("failed", "node-lost"), "running"),  # until it has stopped too
        (("unknown",), ("running",), "unknown"),
        (("unknown",), ("failed", "node-lost"), "failed"),
        (("lost",), ("failed", "node-lost"), "failed"),
        (("failed", "node-lost"), ("killed", "killed"), "killed"),  # It was cut off during the kill.
        (("succeeded", "done"), ("failed", "node-lost"), "succeeded"),
        (("failed", "node-lost"), ("killed",), "failed"),  # What outlived it was cleared away.
        (("lost",), ("lost",), "lost"),
    ],
)
def test_the_parts_of_a_job_make_one_state(first, second, state):
    (job,) = merge_nodes([part(1, *second), part(0, *first)])
    assert (job.id, job.state, job.hosts, job.hourly_cost) == (NODES[0].id, state, ("one", "two"), 2.0)
    assert [node.ranks for node in job.group.nodes] == [(0, 1), (2, 3)]


def test_the_reason_for_a_stop_comes_with_the_state_from_whichever_node_has_it():
    stopped = part(1, "killed", "killed", note="it reached its limit of 1 h", why=Why.TIME_LIMIT)
    (job,) = merge_nodes([stopped, part(0, "unknown", why=Why.AWAITING_NODES)])
    assert (job.state, job.why) == ("killed", Why.TIME_LIMIT)


def test_instances_are_started_only_once_the_lost_one_has_been_given_back():
    order = Order("g", "r", ("t",), "ami", "/dev/sda1", "ubuntu", 30, "", "vpc", count=2)
    rental, job = Rental("id", order, "", 0), part(0, "interrupted", resumes=True, started=100)

    def instance(state, stopped_by=None, launched=50):
        return Instance(
            "i",
            None,
            type="t",
            region="r",
            zone="z",
            state=state,
            spot=True,
            launched=launched,
            stopped_by=stopped_by,
        )

    waiting, back = instance("stopped", "idle"), instance("running", launched=200)
    assert should_wake(job, rental, [waiting, back])
    assert not should_wake(job, rental, [waiting, instance("running")]), "somebody shut one down by hand"
    assert not should_wake(replace(job, resumes=False), rental, [waiting, back])
    for why in ("interrupted", "user", "limit"):
        assert not should_wake(job, rental, [instance("stopped", why), back])
    unseen, all_off = part(0, "unknown", started=100), [waiting, replace(waiting, launched=200)]
    assert not should_wake(unseen, rental, all_off), "they would bill for a job that cannot go on"
    unseen = replace(unseen, checkpoints="*.pt", resume_with="{checkpoint}")
    assert should_wake(unseen, rental, all_off)
    assert not should_wake(unseen, replace(rental, order=replace(order, stop_when_idle=True)), all_off)


@pytest.mark.parametrize(("given_up", "powers_off"), [(400, True), (10, False), (5000, False)])
def test_a_node_started_for_a_restart_that_failed_powers_off_again(
    tmp_path, monkeypatch, given_up, powers_off
):
    """It has been up for 1000 s. A restart given up before that means that someone came for the results."""
    folder, now = JobFolder("a" * 12, str(tmp_path)), time.time()
    folder.update("record", {"group": {"index": 1}})
    folder.update(stranded.POWERED_OFF, {"boot": "an earlier one"})
    folder.update("resume", {"note": "not restarted", "final": True})
    os.utime(folder.file("resume.json"), (now - given_up,) * 2)
    job = {"state": "interrupted", "group": {"index": 1}, "resumes": False, "ended": now - 9000}
    monkeypatch.setattr(stranded.job_state, "view", lambda _: job)
    monkeypatch.setattr(stranded.limit_service, "running", lambda: 1000)
    monkeypatch.setattr(stranded.limit_service, "settings", lambda: {"seconds": {"idle": 300}})
    monkeypatch.setattr(stranded.rental, "status", lambda: {"minds_groups": True})
    assert stranded.is_due([folder]) == powers_off


def test_a_log_is_sifted_by_node_and_rank_and_read_as_one_curve():
    hosts = ["train-1", "me@10.0.0.2"]
    log = b"".join(
        prefix(host) + b"[rank%d]:step %d loss=%.2f\n" % (rank, step, 1 / step)
        for step in (1, 2, 4)
        for rank, host in enumerate(hosts)
    )
    by_node, by_rank = NodeFilter(prefix(hosts[1]), None), NodeFilter(b"", 0)
    assert b"".join(map(by_node.feed, [log[:50], log[50:], None])).startswith(
        b"[rank1]:step 1 loss=1.00\n[rank1]"
    )
    assert by_rank.feed(log).splitlines() == log.splitlines()[::2]
    reader = Reader()
    reader.feed(log)
    assert list(reader.digest().series["loss"].y) == [1, 0.5, 0.25]


def test_the_heartbeat_hangs_up_on_a_node_that_has_come_early_for_a_restart(tmp_path):
    folder, port = JobFolder("ab" * 6, str(tmp_path)), network.free_ports([])[0]
    group = {"index": 0, "idle": False, "port": port, "nodes": [{"host": "a", "address": "127.0.0.1"}]}
    folder.update(RECORD, {"group": group})
    folder.update(SECRETS, {"token": "t", "env": {}})
    head = HeartbeatWatcher(Supervised(folder, lambda: None))
    threading.Thread(target=head.converse, daemon=True).start()
    with socket.socket() as early:
        until(lambda: early.connect_ex(("127.0.0.1", port)) == 0)
        early.settimeout(PATIENCE)
        assert early.recv(100)
        head.gone = True
        assert early.recv(100) == b""
