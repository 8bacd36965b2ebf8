"""What `--restarts` mends, and where it stops."""

import json
import signal
import time

import pytest

from tests.doubles.nvml import IDLE
from tests.driving import ask, cli, job_folder, job_named, processes_of, until
from tests.screen import cockpit_screen

KEPT = ".local/state/pitboard/jobs/*/kept/*"


def log_of(home, job):
    return (job_folder(home, job) / "log").read_text()


async def test_a_crash_is_mended_with_no_flags_and_is_an_alert_a_mark_and_waste(home, trials):
    first, second = trials.run("--crash 28 --pause 0.15", resumable=False)
    assert (first["state"], first["note"], first["restarted_as"]) == (
        "failed",
        "restarted as train-2",
        second["id"],
    )
    assert (second["state"], second["restarted"], second["parent"]) == ("succeeded", 1, "train-1")
    assert second["restarted_for"] == {"kind": "crash", "message": "RuntimeError: it broke"}
    assert trials.starts([second]) == ["ckpt_20.json"]
    assert (home / "model.txt").read_text() == trials.undisturbed(40)
    assert not list(home.glob(KEPT))

    alerts = {each["title"]: each["message"] for each in ask("alerts")}
    assert sorted(alerts) == ["train-2 finished on local", "train-2 has restarted on local"]
    said = "Restart 1 of 3, from ckpt_20.json. train-1 crashed at step 27: RuntimeError: it broke"
    assert alerts["train-2 has restarted on local"] == said
    assert (first["wasted"]["seconds"], second["wasted"]["dollars"]) == (0, None)
    assert second["wasted"]["seconds"] == second["wasted"]["causes"]["redone"]["seconds"] >= 8 * 0.15
    assert ask("compare", "train-2")["jobs"][0]["wasted"] == second["wasted"]
    assert cli("compare", "train-2", "--table").stdout.splitlines()[0].endswith("DONE TWICE")
    async with cockpit_screen() as screen:
        await screen.press("2")
        await screen.shows("crash: train-2", "done twice", "1 of 3 used; train-1 crashed at step 27")


@pytest.mark.parametrize("saving", ["--keep 1", "--name last.json"])
def test_a_nan_rolls_back_to_a_save_that_the_script_has_since_destroyed(home, trials, saving):
    first, second = trials.run(f"--nan 19 --every 5 --pause 0.15 --steps 60 {saving}")
    assert (first["state"], first["failure"]["kind"]) == ("failed", "nan")
    assert "step 20 loss=nan" in log_of(home, first) and "step 16 " in log_of(home, second).split("\n")[1]
    assert (home / "model.txt").read_text() == trials.undisturbed(60)
    assert second["wasted"]["causes"]["divergence"]["seconds"] > 0
    until(lambda: not processes_of([second["id"]]))
    assert not list(home.glob(KEPT))
    assert all("NaN" not in each.read_text() for each in home.glob("out/*"))


def test_a_save_between_the_last_number_and_the_first_nan_is_not_trusted(home, trials):
    chain = trials.run("--nan 33 --every 4 --log-every 10 --name last.json --steps 130 --pause 0.06")
    assert [job["state"] for job in chain] == ["failed", "succeeded"]
    assert (home / "model.txt").read_text() == trials.undisturbed(130)


def test_a_save_that_already_holds_nan_gives_way_though_the_job_ran_to_its_end(home, trials):
    chain = trials.run("--poison 30 --pause 0.01 --steps 35")
    assert trials.starts(chain) == [None, "ckpt_30.json", "ckpt_20.json"]
    assert [job["state"] for job in chain] == ["failed", "failed", "succeeded"]
    assert (home / "model.txt").read_text() == trials.undisturbed(35)


def test_skipped_steps_are_no_divergence_nor_is_a_loss_that_has_yet_to_be_a_number(trials):
    (job,) = trials.run(
        "--skip 1 2 3 4 5 6 7 8 9 10 11 12 13 14 17 20 21 22 23 24 25 28 --steps 28 --pause 0.2"
    )
    assert job["state"] == "succeeded"


def test_a_hang_is_ended_with_its_stacks_saved(home, trials):
    first, second = trials.run("--hang 25 --pause 0.15")
    assert (first["state"], first["failure"]["kind"], second["state"]) == ("failed", "hang", "succeeded")
    saved = ask("stacks", "train-1")
    assert saved["saved"] and saved["summary"].startswith("it is in next_batch (train.py:")
    assert (home / "model.txt").read_text() == trials.undisturbed(40)
    assert second["wasted"]["causes"]["stalls"]["seconds"] >= 6
    assert json.loads((job_folder(home, first) / "alerts.json").read_text())["longest"] < 6


def test_silence_that_may_be_work_or_the_users_own_doing_is_only_an_alert(home, trials):
    (home / ".config/pitboard/config.toml").write_text("[alerts]\nstall_minutes = 0.04\n")
    steps = "import os, time\nfor n in range(9):\n print('step', n, 'loss=1'); time.sleep(0.4)\n"
    commands = {
        "working": ["python3", "-c", steps + "def backward():\n while True: pass\nbackward()"],
        "uploading": ["sh", "-c", 'python3 -c "$0"; sleep 600', steps],
        "paused": ["python3", "-c", steps.replace("range(9)", "range(9999)")],
    }
    jobs = [ask("launch", "--name", name, "--restarts", 1, "--", *each) for name, each in commands.items()]
    until(lambda: "step 5" in log_of(home, jobs[2]))
    cli("signal", ask("stacks", "paused")["groups"][0]["pids"][0], "--signal", "STOP", "--yes")
    until(lambda: all("stalled" in str(job["warnings"]) for job in trials.chain()), trials.chain)
    time.sleep(2)
    assert [(job["name"], job["state"]) for job in trials.chain()] == [
        (n, "running") for n in sorted(commands)
    ]


@pytest.mark.parametrize("name", ["ckpt_{}.json", "last.json"])
def test_a_checkpoint_that_will_not_load_gives_way_to_the_one_before(home, trials, name):
    (home / "unloadable-20").touch()
    chain = trials.run(f"--die 25 --pause 0.1 --name {name}")
    assert trials.starts(chain) == [None, name.format(20), name.format(10)]
    assert (home / "model.txt").read_text() == trials.undisturbed(40)
    assert [trials.restart_of(job).get("pause") for job in chain] == [0, 5, None]


@pytest.mark.parametrize(
    ("words", "tries", "reason"),
    [
        ("--crash 25 --always", 2, "it failed in the same way at the same step twice"),
        ("--crash 21 --always", 2, "it failed in the same way at the same step twice"),
        ("--crash 1 --always", 2, "it failed in the same way at the same step twice"),
        ("--nan 25 --always --steps 9999", 2, "it failed in the same way at the same step twice"),
        ("--no-such-flag", 1, "its flags are wrong"),
    ],
)
def test_it_stops_early_when_trying_again_cannot_help(trials, words, tries, reason):
    chain = trials.run(words, restarts=5)
    assert len(chain) == tries
    assert (chain[-1]["state"], chain[-1]["note"]) == ("failed", f"not restarted: {reason}")
    until(lambda: any(each["kind"] == "failed" and reason in each["message"] for each in ask("alerts")))


@pytest.mark.parametrize(
    ("line", "reason"),
    [
        ("import no_such_module", "a module is missing"),
        ("open('/dev/full', 'wb', 0).write(b'x')", "the disk is full"),
    ],
)
def test_what_no_restart_can_mend(line, reason):
    job = ask("launch", "--restarts", 3, "--", "python3", "-c", line)
    assert ask("wait", job["name"], status=1)["note"] == f"not restarted: {reason}"


def test_a_failure_after_the_last_step_stops_after_the_second_try(home, trials):
    (home / "train.py").write_text(trials.source + "json.dump({}, open('out/final.json', 'w'))\n1 / 0\n")
    assert trials.starts(trials.run("--steps 20")) == [None, "ckpt_20.json"]


def test_a_nan_in_a_job_that_saves_nothing_is_left_to_it(trials):
    assert [job["state"] for job in trials.run("--nan 5 --every 999")] == ["succeeded"]


def test_the_count_holds_for_the_chain_and_an_increment_renews_it(trials):
    chain = trials.run("--crash 15 25", restarts=1)
    assert [job["note"] for job in chain] == [
        "restarted as train-2",
        "not restarted: it has had its 1 restart",
    ]
    third = ask("increment", "train-2", "--yes")
    assert (third["restarts"], third["restarted"], third["restarted_for"]) == (1, None, None)


def test_a_kill_wins_by_any_name_and_during_the_pause(home, trials):
    trials.launch("--crash 15 --steps 9999")
    until(lambda: len(trials.chain()) == 2)
    killed = ask("kill", "train-1", "--yes")
    assert (killed["name"], killed["state"]) == ("train-2", "killed")

    trials.launch("--crash 2 4 6 --every 1", "--name", "z-1", restarts=9)
    waiting = until(
        lambda: next((job for job in trials.chain() if job["resumes"] and job["name"] == "z-3"), None)
    )
    assert waiting["note"] == "it is to be restarted after a pause of 15 s"
    assert "will not be restarted" in cli("kill", "z-1", "--yes").stdout
    until(lambda: not processes_of([job["id"] for job in trials.chain()]))
    assert [job["name"] for job in trials.chain()] == ["train-1", "train-2", "z-1", "z-2", "z-3"]


def test_neither_a_signal_by_hand_nor_its_time_limit_is_a_crash(home, trials):
    job = trials.launch("--steps 9999")
    until(lambda: "step 11 " in log_of(home, job))
    (trainer,) = [each for each in processes_of([job["id"]]) if "train.py" in each.cmdline()]
    trainer.send_signal(signal.SIGTERM)
    assert ask("wait", "train-1", status=1)["id"] == job["id"]

    first, second = trials.run("--crash 30 --steps 9999", "--max-hours", 5 / 3600, "--name", "z-1")[1:]
    assert (first["restarted_as"], second["state"]) == (second["id"], "killed")
    assert log_of(home, second).count("loss=") < (5 - 29 * 0.05 + 2) / 0.05


def test_a_job_that_could_not_be_resumed_is_not_ended(home, trials):
    (home / "train.py").write_text(
        trials.source.replace('parser.add_argument("--resume")', "").replace("args.resume", "None")
    )
    for name, source in (("with", trials.source), ("without", (home / "train.py").read_text())):
        (home / name).mkdir()
        (home / name / "train.py").write_text(source)
        for place in ("--cwd", "--copy"):
            plan = ask("launch", "--dry-run", "--restarts", 1, place, name, "--", "python3", "train.py")
            assert ("cannot be restarted without --resume-with" in str(plan["warnings"])) == (
                name == "without"
            )
    trials.launch("--nan 15 --steps 9999", resumable=False)
    until(
        lambda: (
            "It is not restarted, as it has no known way to resume" in str(job_named("train-1")["warnings"])
        )
    )
    assert job_named("train-1")["state"] == "running"


def test_after_a_fault_of_its_card_it_takes_another_and_those_in_line_wait(home, trials, gpus):
    gpus.install(IDLE * 2)
    (home / "train.py").write_text(
        trials.source.replace("it broke", "CUDA error: uncorrectable ECC error encountered")
    )
    trials.launch("--crash 25", "--gpus", 1)
    after = ask("launch", "--name", "z", "--after", "train-1", "--", "cat", "model.txt")
    assert ask("wait", "z")["state"] == "succeeded"
    assert log_of(home, after) == trials.undisturbed(40)
    assert [log_of(home, job).split("\n")[0][-1] for job in trials.chain()[:2]] == ["0", "1"]


def test_what_a_crash_leaves_running_is_ended_first(home, trials):
    line = "(trap '' TERM; exec sleep 600) & exec python3 train.py --crash 5"
    job = ask("launch", "--restarts", 1, "--", "sh", "-c", line)
    assert ask("wait", job["name"])["restarted"] == 1
    until(lambda: not processes_of([job["id"]]))
