"""Which ranks are odd, and the sentence that says so."""

import pytest

from pitboard.backends.agent.shared import stacks
from pitboard.backends.agent.stacks import waits

TORCH, PYTHON = "/env/lib/python3.11/site-packages/torch/", "/usr/lib/python3.11/"


def frames(*places):
    split = (each.split(":") for each in places)
    return [{"file": file, "line": int(line), "function": function} for file, line, function in split]


def stack(*places, role="rank", state="waiting", waits_on=None):
    named = {"pid": 7, "name": "train", "unread": None}
    return {**named, "role": role, "state": state, "waits_on": waits_on, "frames": frames(*places)}


MAIN = "/work/train.py:40:main"
REDUCING = stack(TORCH + "distributed/distributed_c10d.py:9:all_reduce", MAIN)
BARRIER = stack(TORCH + "distributed/distributed_c10d.py:90:barrier", "/work/train.py:50:main")
READING = stack("/work/data.py:31:next_batch", MAIN)
STEPPING = stack("/work/model.py:5:forward", MAIN)
LOADING = stack(PYTHON + "selectors.py:4:select", TORCH + "utils/data/dataloader.py:8:_try_get_data", MAIN)
IDLE_WORKER = stack(PYTHON + "selectors.py:4:select", role="loader")
STUCK_WORKER = stack(PYTHON + "socket.py:2:readinto", "/work/data.py:12:__getitem__", role="loader")
POLLING = stack(state="running")


def node(*ranks, is_local=False):
    def rank(number, own, *workers):
        known = {
            "is_local": is_local,
            "host": None,
            "cpu": 0,
            "own_cpu": 0,
            "began": 0,
            "workers": list(workers),
        }
        return {**known, "rank": number, "stack": own, "waits_in": waits.call_of(0, own["frames"])}

    made = [rank(n, *(each if isinstance(each, tuple) else [each])) for n, each in enumerate(ranks)]
    return {"ranks": made, "time": 1, "cpu": 0, "missing": []}


@pytest.mark.parametrize(
    ("ranks", "odd", "said"),
    [
        (
            [REDUCING, REDUCING, READING, *[REDUCING] * 5],
            [2],
            "rank 2 is in next_batch (data.py:31); 7 ranks wait in all_reduce",
        ),
        ([REDUCING, READING], [1], "rank 1 is in next_batch (data.py:31); rank 0 waits in all_reduce"),
        (
            [READING, READING, READING, REDUCING],
            [0, 1, 2],
            "ranks 0-2 are in next_batch (data.py:31); rank 3 waits in all_reduce",
        ),
        (
            [REDUCING, (LOADING, IDLE_WORKER, STUCK_WORKER)],
            [1],
            "rank 1 is in __getitem__ (data.py:12), in a worker of its loader; rank 0 waits in all_reduce",
        ),
        (
            [BARRIER, REDUCING, REDUCING],
            [0],
            "rank 0 waits in barrier, called from main (train.py:50); 2 ranks wait in all_reduce",
        ),
        (
            [REDUCING, {**REDUCING, "state": "stopped"}],
            [1],
            "rank 1 is stopped by a signal, in main (train.py:40); rank 0 waits in all_reduce",
        ),
        ([REDUCING] * 3, [], "all 3 ranks wait in all_reduce, called from main (train.py:40)"),
        ([READING, STEPPING], [], "rank 0 is in next_batch (data.py:31); rank 1 is in forward (model.py:5)"),
        ([READING], [], "it is in next_batch (data.py:31)"),
        (
            [POLLING, POLLING, stack(state="blocked", waits_on="a file server")],
            [2],
            "rank 2 is blocked on a file server (train); 2 ranks are running (train)",
        ),
        ([], [], "none of its ranks has started"),
    ],
)
def test_the_sentence(ranks, odd, said):
    found = node(*ranks)
    groups = stacks.groups_of(found["ranks"])
    assert [rank["rank"] for group in groups if group.is_odd for rank in group.ranks] == odd
    assert not odd or groups[0].is_odd
    assert stacks.summary(found) == said


def test_nodes_keep_their_code_in_different_folders_and_one_may_be_silent():
    elsewhere = stack("/other/torch/distributed/distributed_c10d.py:9:all_reduce", "/copy-2/train.py:40:main")
    parts = [node(REDUCING, REDUCING, is_local=True), None, node(elsewhere, READING, is_local=True)]
    found = stacks.joined(list(zip("abc", parts, strict=True)))
    assert [[(r["rank"], r["host"]) for r in group.ranks] for group in stacks.groups_of(found["ranks"])] == [
        [(5, "c")],
        [(0, "a"), (1, "a"), (4, "c")],
    ]
    assert stacks.summary(found).endswith("3 ranks wait in all_reduce; b did not answer")


@pytest.mark.parametrize(
    ("place", "phase"),
    [
        ("/work/train.py:1:validate", "validating"),
        (TORCH + "../lightning/loops/evaluation_loop.py:1:_evaluation_step", "validating"),
        (TORCH + "serialization.py:1:_save", "saving"),
        ("/work/train.py:1:save_checkpoint", "saving"),
        (TORCH + "_inductor/compile_fx.py:1:codegen", "compiling"),
        (TORCH + "_dynamo/eval_frame.py:1:compile_wrapper", None),
        ("/work/train.py:1:train_and_evaluate", None),
        ("/work/train.py:1:value_loss", None),
        ("/work/train.py:1:latest", None),
    ],
)
def test_phases_that_are_often_silent(place, phase):
    assert stacks.phase_of(node(BARRIER, stack(place, MAIN))["ranks"]) == phase
