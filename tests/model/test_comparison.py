from dataclasses import replace

import pytest

from pitboard.backends.logs.reader import Reader
from pitboard.backends.model.chain import Chain, Leg
from pitboard.backends.model.comparison import MetricTarget, compare, flags_of
from pitboard.backends.model.job import Job
from pitboard.backends.model.run import Run, Usage
from pitboard.backends.model.sweep import Sweep


def leg(name, epochs, seconds_each, gpus=1, arguments=(), price=3.6):
    """Dice is a hundredth of the epoch, and each line is written at the end of its epoch."""
    reader, times, sizes = Reader(), [0.0], [0]
    for count, epoch in enumerate(epochs, 1):
        line = f"epoch {epoch}/100 mean_dice={epoch / 100}\n".encode()
        reader.feed(line)
        times += [count * seconds_each] * 2
        sizes += [sizes[-1], sizes[-1] + len(line)]
    job = Job(
        "0" * 8,
        name,
        "h",
        "killed",
        started=5.0,
        ended=5 + times[-1],
        gpus=("u",) * gpus,
        arguments=arguments,
        hourly_cost=price,
    )
    return Leg(
        name, Run(digest=reader.digest(), usage=Usage(times, sizes, [50.0] * len(times), gpus), read=1), job
    )


def test_time_cost_speed_up_and_efficiency_to_a_target():
    chains = [Chain((leg("four", range(1, 91), 25, gpus=4),)), Chain((leg("one", range(1, 91), 80),))]
    four, one = compare(chains, MetricTarget.parse("Mean Dice=0.80")).entries
    assert (one.seconds_to_target, one.cost_to_target, one.speedup) == (6400, pytest.approx(6.4), 1)
    assert (four.step_to_target, four.seconds_to_target, four.speedup, four.efficiency) == (
        80,
        2000,
        3.2,
        0.8,
    )


def test_a_chain_is_one_curve_on_every_axis():
    chain = Chain((leg("a-1", range(1, 13), 10), leg("a-2", range(11, 21), 10)))
    by_step = chain.curve("mean_dice", "step")
    assert (by_step.x, by_step.joins) == (list(range(1, 21)), ((11, "a-2"),))
    assert chain.curve("mean_dice", "time").x == list(range(10, 230, 10))
    assert chain.curve("mean_dice", "dollars").x[-1] == pytest.approx(0.22)
    assert chain.reached("mean_dice", 0.2)[1].seconds == 220


def test_a_successor_that_counts_from_one_again_goes_on_from_its_parent():
    assert Chain((leg("a", range(1, 4), 1), leg("b", range(1, 3), 1))).curve("mean_dice", "step").x == [
        1,
        2,
        3,
        4,
        5,
    ]


def test_with_no_price_there_are_no_dollars():
    chain = Chain((leg("a", range(1, 4), 1, price=None),))
    assert (chain.curve("mean_dice", "dollars"), chain.reached("mean_dice", 0.02)[1]) == (None, (2, None))


def test_speed_and_time_left():
    run = leg("a", range(1, 41), 30).run
    assert (run.speed, run.time_left) == pytest.approx((1 / 30, 1800))


def test_flags_are_the_same_however_they_are_spelled():
    one = leg("a", [1], 1, arguments=("torchrun", "--nproc-per-node", "2", "t.py", "--lr", "-1", "--amp")).job
    two = leg("b", [1], 1, arguments=("bash", "-c", "torchrun --nproc_per_node=2 t.py --amp --lr=-1")).job
    assert (
        flags_of(one)
        == flags_of(two)
        == {"command": "torchrun t.py", "--nproc_per_node": "2", "--lr": "-1", "--amp": ""}
    )


def test_a_flag_takes_neither_a_setting_nor_the_next_command_for_its_value():
    job = leg("a", [1], 1, arguments=("sh", "-c", "t.py --layers 1 2 model.depth=4 -v&& e.py")).job
    assert flags_of(job) == {"command": "t.py && e.py", "--layers": "1 2", "model.depth": "4", "-v": ""}


def run_of(name, values, metric="val_loss", **job):
    reader = Reader()
    reader.feed("".join(f"step {at} {metric}={value}\n" for at, value in enumerate(values, 1)).encode())
    made = replace(Job("0" * 8, name, "h", "succeeded"), **job)
    return Chain((Leg(name, Run(digest=reader.digest(), read=1), made),))


def ranks(chains, window=1):
    return [each["rank"] for each in compare(chains, window=window).to_json()["jobs"]]


@pytest.mark.parametrize("at", [0, 20, 39])
@pytest.mark.parametrize("window", [2, 5, 19, 199])
def test_smoothing_is_not_fooled_by_one_lucky_point(at, window):
    for metric, usual, lucky, steady in ("val_loss", 0.5, 0.001, 0.49), ("accuracy", 0.5, 0.99, 0.51):
        values = [lucky if step == at else usual for step in range(40)]
        chains = [run_of("lucky", values, metric), run_of("steady", [steady] * 40, metric)]
        assert (ranks(chains), ranks(chains, window)) == ([1, 2], [2, 1])


def test_equals_share_a_rank_and_a_run_with_no_score_has_none():
    chains = [run_of(*each) for each in {"a": [], "b": [2, 1], "c": [3, "nan"], "d": [5, 1]}.items()]
    assert (ranks(chains), ranks(chains, 5)) == ([None, 1, 3, 1], [None, 1, 2, 3])
    assert [row[1] for row in compare(chains).table()] == ["JOB", "b", "d", "c", "a"]
    assert ranks([run_of("a", [1, 2], "lr"), run_of("b", [3, 4], "lr")]) == [None, None]


def test_a_value_that_differs_has_one_column():
    def swept(lr, state, *more):
        sweep, name = Sweep("s", "s", {"lr": lr, "state": state, "seed": "1"}), f"s-{lr}"
        return run_of(
            name, [1], arguments=("t.py", "--lr", lr, state, f"--out=runs/{name}", *more), sweep=sweep
        )

    header, *rows = compare([swept("1e-4", "on"), swept("1e-3", "off", "--amp")]).table()
    assert header == ["#", "JOB", "STATE", "lr", "state=", "--amp", "BEST VAL_LOSS", "LAST", "GPUS"]
    assert [row[3:6] for row in rows] == [["1e-4", "on", "–"], ["1e-3", "off", "yes"]]
