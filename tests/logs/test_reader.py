import json
import math
import pickle
import random

import pytest

from pitboard.backends.logs.pattern_check import check_pattern
from pitboard.backends.logs.reader import Reader
from pitboard.backends.model.problem import Problem
from tests.logs.parsing import ENCODINGS, FIXTURES, read

LOGS = sorted(FIXTURES.glob("*/*.log"))


def read_in_cuts(data, chance, longest, **options):
    reader, at = Reader(**options), 0
    while at < len(data):
        size = chance.randint(1, longest)
        reader.feed(data[at : at + size])
        at += size
        if chance.random() < 0.2:
            reader.digest()
    reader.finish()
    return reader.digest()


def steps(values, name="loss"):
    return "".join(f"step {step} {name}={value!r}\n" for step, value in enumerate(values, 1))


@pytest.mark.parametrize("seed", range(3))
def test_the_cuts_make_no_difference(seed):
    chance = random.Random(seed)
    samples = [log.read_bytes() for log in LOGS]
    samples += [b"".join(chance.sample(samples, 12)) for _ in range(5)]
    samples.append(steps(chance.random() for _ in range(2500)).encode() + samples[-1])
    for data in samples:
        data = ENCODINGS[chance.choice(["as it is", "crlf"])](data)
        cut = read_in_cuts(data, chance, chance.choice([3, 40, 700]) + len(data) // 200, max_points=50)
        assert repr(cut) == repr(read(data, max_points=50))


@pytest.mark.parametrize("seed", range(3))
def test_damaged_logs_still_give_valid_json(seed):
    chance = random.Random(seed)
    junk = [
        b"nan",
        b"inf",
        b"1e999",
        b"-",
        b"0",
        b"9" * 400,
        b"\xff",
        b"\r",
        b"\n",
        b",",
        b"/",
        b"",
        b"\xd9\xa3",
    ]
    for log in LOGS * 4:
        data = bytearray(log.read_bytes())
        digits = [i for i, byte in enumerate(data) if chr(byte) in "0123456789,[]"] or [0]
        for at in sorted(chance.choices(digits, k=4), reverse=True):
            data[at : at + chance.randint(0, 3)] = chance.choice(junk)
        digest = read_in_cuts(bytes(data), chance, 5000)
        json.dumps(digest.to_json(), allow_nan=False)
        assert all(math.isfinite(x) for series in digest.series.values() for x in series.x)


@pytest.mark.parametrize(
    "filler", [b"x", b"9", b" ", b"loss=", b"\xff", b'{"a":', b"[", b"1/1 [00:00<", b"\x1b["]
)
def test_a_huge_line_is_harmless(filler):
    data = b"step 1 loss=0.5\nloss " + filler * (5_000_000 // len(filler)) + b"\nstep 2 loss=0.25\nKilled\n"
    digest = read_in_cuts(data, random.Random(1), 900_000)
    assert list(digest.series["loss"].y) == [0.5, 0.25]
    assert (digest.failure.line, digest.failure.offset) == (4, len(data) - len("Killed\n"))


def test_a_metrics_file_of_megabytes_on_one_line_needs_no_end_of_input():
    rows = [
        {
            "episode": n,
            "completion_percentage": n % 101,
            "elapsed_time_in_milliseconds": 9000,
            "pad": "x" * 150,
        }
        for n in range(1, 6001)
    ]
    reader = Reader()
    reader.feed(json.dumps({"metrics": rows}).encode())
    before = reader.digest()
    reader.finish()
    assert list(before.series["progress"].y) == [n % 101 for n in range(1, 6001)]
    assert reader.digest() == before


def test_an_unfinished_line_waits():
    reader = Reader()
    reader.feed(b"step 1 loss=0.5\nstep 2 loss=0.")
    assert reader.digest().series["loss"].points == 1
    reader.feed(b"25")
    reader.finish()
    assert reader.digest().series["loss"].last == 0.25


def test_thinning_keeps_spikes_and_exact_totals():
    chance = random.Random(5)
    values = [1 + chance.random() for _ in range(9000)]
    values[1234], values[4321], values[5000] = 80.0, 0.125, math.nan
    text = steps(values)
    series = read(text, max_points=200).series["loss"]
    finite = [value for value in values if not math.isnan(value)]
    assert 50 < len(series.x) <= 200 and list(series.x) == sorted(series.x)
    assert (series.points, series.first, series.last, series.best) == (9000, values[0], values[-1], 0.125)
    assert series.mean == pytest.approx(sum(finite) / len(finite), rel=1e-12)
    assert {1235, 4322, 5001} <= set(series.x)
    assert all(text.startswith(f"step {x:g} ", at) for x, at in zip(series.x, series.offsets, strict=True))
    assert len(read(text, max_points=None).series["loss"].x) == 9000


def test_a_target_is_found_exactly_after_thinning():
    values = [0.1 + 0.8 * n / 12_000 + 1e-7 for n in range(12_000)]
    series = read(steps(values, "dice"), max_points=100).series["dice"]
    assert len(series.records) < 5000
    for target in (0.05, 0.25, 0.8, 0.812):
        assert series.reached(target).x == next(n for n, value in enumerate(values, 1) if value >= target)
    assert series.reached(0.95) is None


def test_with_no_goal_a_target_is_approached_from_the_first_value():
    series = read(steps([5.0, 6.5, 2.5, 8.5], "drift")).series["drift"]
    assert (series.goal, series.best) == (None, None)
    assert (series.reached(6).x, series.reached(3).x, series.reached(1)) == (2, 3, None)


def test_the_number_of_series_is_bounded():
    digest = read("".join(f"step {n} part{n}_loss=0.5\n" for n in range(500)))
    assert len(digest.series) == 64
    assert digest.warnings == ("only the first 64 series are kept",)


def test_non_finite_values_in_json():
    digest = read(steps([2.0, 1.0, -math.inf, math.nan]))
    assert digest.to_json() == {
        "format": "plain",
        "series": {
            "loss": {"points": 4, "first": 2, "last": "nan", "best": 1, "mean": 1.5, "goal": "min"}
            | {"first_x": 1, "last_x": 4}
        },
        "headline": "loss",
        "progress": {"done": 4, "total": None, "unit": "step"},
        "facts": {},
        "failure": None,
        "warnings": ["loss became infinite at step 3 (line 3)", "loss became NaN at step 4 (line 4)"],
    }


def test_a_digest_is_a_picklable_snapshot():
    reader = Reader()
    reader.feed(steps([2.0, 1.0]).encode())
    digest = reader.digest()
    copy = pickle.loads(pickle.dumps(digest))
    reader.feed(b"step 3 loss=0.5\n")
    assert digest == copy != reader.digest()


@pytest.mark.parametrize(
    ("stamps", "first"),
    [
        (("2026-03-01T10:00:00.500000000Z", "2026-03-01T11:01:00.5+01:00"), 1772359200.5),
        (("[2026-03-01 10:00:00,500]", "[2026-03-01 10:01:00,500]"), 1772359200.5),
        (("Sun Mar  1 10:00:00 2026", "Sun Mar  1 10:01:00 2026"), 1772359200),
        (("03/01/2026 10:00:00 - INFO - __main__ -", "03/01/2026 10:01:00 - INFO - __main__ -"), 1772359200),
        (("[INFO] [1772359200.5, 3.0]:", "[INFO] [1772359260.5, 4.0]:"), 1772359200.5),
        (("I0101 23:59:30.0 7 a.py:1]", "I0102 00:00:30.0 7 a.py:1]"), 86370),
        (("[23:59:30]", "[00:00:30]"), 86370),
    ],
)
def test_times_come_from_the_lines_stamps(stamps, first):
    series = read("".join(f"{stamp} step {n} loss=0.{n}\n" for n, stamp in enumerate(stamps, 1))).series[
        "loss"
    ]
    assert list(series.times) == [first, first + 60]


def test_times_come_from_elapsed_times_or_not_at_all():
    assert list(read((FIXTURES / "formats/monai.log").read_bytes()).series["train_loss"].times) == [
        1.5,
        2.75,
        5,
    ]
    assert read(steps([1.0])).series["loss"].times is None


@pytest.mark.parametrize("command", [["t.py", "--epochs", "8"], ["sh", "-c", "python t.py --max_epochs=8"]])
def test_the_command_gives_the_total(command):
    progress = read("epoch 1 loss 0.5\nepoch 2 loss 0.4\n", command=command).progress
    assert (progress.label, progress.fraction, progress.estimated) == ("epoch 2/8", 0.25, False)
    assert progress.history == ((0, 1), (17, 2))


def test_the_history_is_bounded_and_ends_now():
    text = steps([0.5] * 3000)
    history = read(text).progress.history
    assert len(history) <= 512 and (history[0], history[-1]) == ((0, 1), (text.rindex("step"), 3000))


def test_liblinear_progress_follows_the_stop_rule_and_never_goes_back():
    lines = (f"iter {n} f 1.0e+02 |g| {g} CG 2 step_size 1.0e+00\n" for n, g in enumerate((1000, 10, 50), 1))
    progress = read("".join(lines), command=["train", "-e", "2e-4", "data"]).progress
    assert (progress.fraction, progress.estimated) == (pytest.approx(0.5), True)


def test_a_pattern_from_the_config():
    pattern = r"gen (?P<step>\d+) of (?P<total>\d+) -> (?P<fitness>\S+)(?: / (?P<val_loss>\S+))?"
    digest = read(
        "[rank0]: gen 1 of 4 -> 1,200\ngen 2 of 4 -> n/a\ngen 3 of 4 -> 1.5e3 / 0.5\n", patterns=[pattern]
    )
    assert {name: (list(s.x), list(s.y), s.goal) for name, s in digest.series.items()} == {
        "fitness": ([1, 3], [1200, 1500], "max"),
        "val_loss": ([3], [0.5], "min"),
    }
    assert (digest.format, digest.progress.label) == ("pattern", "step 3/4")


@pytest.mark.parametrize(
    ("pattern", "cause"),
    [
        ("(?P<loss>", "not a regular expression"),
        (r"step (?P<step>\d+) (\S+)", "no named group for a metric"),
        (r"(\w+\s*)+ (?P<loss>\S+)", "repeats a repeat"),
    ],
)
def test_a_bad_pattern_says_why(pattern, cause):
    with pytest.raises(Problem, match=cause):
        check_pattern(pattern)


@pytest.mark.parametrize("lead", ["", "2026-03-01T10:00:00.{n:09}Z ", "sim-{worker}  | ", "[agent-9] "])
@pytest.mark.parametrize("action", ["3", "[30.0, 0.5]"])
def test_a_long_simulator_log_adds_up(lead, action):
    chance, lines, totals = random.Random(2), [], []
    for episode in range(100):
        rewards = [chance.randint(0, 9) for _ in range(40)]
        totals.append(sum(rewards))
        for step, reward in enumerate(rewards, 1):
            trace = f"{episode // 2},{step},1,2,3,4,5,{action},{reward}.0,{step == 40},False,9,1,17,{step}"
            lines.append(f"{lead.format(n=len(lines), worker=episode % 2)}SIM_TRACE_LOG:{trace}\n\n")
    data = "".join(lines).encode()
    digest = read_in_cuts(data, chance, 9000)
    assert list(digest.series["episode_reward"].y) == totals
    assert (digest.facts["steps"], digest.facts["reward_sum"]) == (4000, sum(totals))
    assert digest == read(data)


def test_names_that_differ_only_in_a_digit_stay_apart():
    digest = read("".join(f"step {n} top1=0.{n}\nstep {n} top5=0.{n + 4}\n" for n in range(1, 5)))
    assert [series.last for series in digest.series.values()] == [0.4, 0.8]
