import sys
import time

import pytest

from pitboard.backends import config
from tests import needs
from tests.doubles.nvml import IDLE
from tests.driving import ask, job_named, soon
from tests.screen import cockpit_screen

TINY = needs.REPOSITORY / "examples/tiny_train.py"


def launch(name, script, *flags):
    return ask("launch", *flags, "--name", name, "--", "sh", "-c", script)


@pytest.mark.parametrize("size", [(80, 24), (160, 48)])
async def test_with_nothing_set_up_each_empty_pane_says_how_to_fill_it(size):
    async with cockpit_screen(size=size) as screen:
        await screen.shows("local  cpu", "A adds a host", "L launches", "aws configure", "q Quit")
        await screen.press("K")
        await screen.shows("no job is selected")
        await screen.press("6")
        await screen.shows("Mark jobs with Space")


@pytest.mark.parametrize("size", [(30, 20), (80, 24), (200, 60)])
async def test_every_view_and_dialog_opens_at_any_size(size, gpus):
    gpus.install("troubles.txt")
    launch("a", "echo step 1 loss=0.5; echo step 2 loss=0.4; sleep 100")
    async with cockpit_screen(size=size) as screen:
        await soon(lambda: screen.app.metrics.items)
        for key in "23456lv1":
            await screen.press(key, "tab", "j", "G")
        await screen.press("1")
        for key in "LIKA?@:":
            await screen.press(key)
            await soon(lambda: len(screen.app.screen_stack) == 2, lambda key=key: key)
            await screen.press("escape")
            await soon(lambda: len(screen.app.screen_stack) == 1, lambda key=key: key)
    assert job_named("a")["state"] == "running"


async def test_scrolling_up_or_caps_lock_never_kills():
    launch("a", "sleep 100")
    async with cockpit_screen() as screen:
        await screen.shows("● a")
        await screen.press("k", "k", "enter", "K")
        await screen.shows("Kill a on local", "SIGTERM")
        await screen.press("K", "K", "Y", "enter")
        await screen.lacks("SIGTERM")
    assert job_named("a")["state"] == "running"


async def test_the_victim_is_held_while_rows_move():
    launch("old", "sleep 100")
    async with cockpit_screen() as screen:
        await screen.shows("● old")
        await screen.press("K")
        await screen.shows("Kill old on local")
        launch("new", "sleep 100")
        await soon(lambda: len(screen.app.jobs.items) == 2)
        await screen.press("y")
        await screen.shows("Killed old")
    assert [(job["name"], job["state"]) for job in ask("jobs")] == [("new", "running"), ("old", "killed")]


async def test_read_only_says_why_a_key_does_nothing():
    launch("a", "sleep 100")
    async with cockpit_screen(read_only=True) as screen:
        await screen.shows("● a", "read-only")
        await screen.press("K", "y")
        await screen.shows("without --read-only")
    assert job_named("a")["state"] == "running"


async def test_outside_text_stays_text(home):
    log = b"[rank0] in [/mnt/data] \x1b]52;c;ZXZpbA==\x07\x1bc\xff\x1b[31mred\x1b[0m\n 10%|#\r100%|###\n"
    (home / "log").write_bytes(log + b"x" * 5_000_000 + b"\nValueError: [/bold] broke\n")
    launch("[/b]x[red]", "cat log; exit 1")
    async with cockpit_screen() as screen:
        await screen.shows("✗ [/b]x[red]", "[/b]x[red] · log", "[rank0] in [/mnt/data] \ufffdred", "100%|###")
        assert "\x1b" not in screen.text
        assert "10%|# " not in screen.text
        await screen.press("K")
        await screen.shows("[/b]x[red] has already ended")


async def test_a_form_keeps_what_was_typed_after_an_error_and_hides_secrets(home):
    (home / "pitboard.toml").write_text("""[presets.hub]
command = ["sh", "-c", 'echo "$HF_TOKEN $1" >> got', "sh", "--token=flag-secret"]
env = { HF_TOKEN = "env-secret" }
cwd = "missing"
""")
    async with cockpit_screen() as screen:
        await screen.press("L")
        await screen.press(*["up"] * 5, "right")
        await screen.shows("HF_TOKEN=****", "there is no folder")
        await screen.press("enter")
        await screen.shows("there is no folder", "HF_TOKEN=****")
        await screen.fill(cwd=".", name="first")
        await screen.shows("Launch first on local")
        assert "-secret" not in screen.text
        await screen.press("enter")
        await screen.shows("✓ first")

        await screen.press("L", *["up"] * 5, "right", "right")
        await screen.shows("copy of first", "--token=****")
        await screen.press("enter")
        await screen.shows("✓ sh-1")
        await screen.press("@")
        await screen.shows("pitboard launch --host local", "✓ Launched sh-1")
        assert "-secret" not in screen.text
    assert (home / "got").read_text() == "env-secret --token=flag-secret\n" * 2


async def test_a_host_is_added_from_the_ssh_config_trusted_remembered_and_forgotten(sshd, home):
    sshd.known_hosts.write_text("")
    path = config.load().path
    path.parent.mkdir(parents=True)
    path.write_text("# my notes\n")
    async with cockpit_screen(ssh_config=sshd.ssh_config) as screen:
        await screen.press("A")
        await screen.shows("Add marvin to the hosts")
        await screen.press("enter")
        await screen.shows("is not a known host", "SHA256:")
        await screen.press("y")
        await screen.shows("marvin  cpu")
        assert path.read_text().startswith("# my notes\n")
        assert [host.name for host in config.load().hosts] == ["marvin"]
        await screen.press("3", "j", "X")
        await screen.shows("Forget marvin")
        await screen.press("y")
        await screen.shows("Forgot marvin")
    assert config.load().hosts == ()


async def test_a_dead_link_shows_the_age_and_the_log_has_no_gap_or_repeat_afterwards(new_sshd, gpus, home):
    gpus.set(IDLE)
    host = new_sshd()
    host.env |= gpus.env()
    script = "i=0; until [ -e end ]; do i=$((i+1)); echo line $i; sleep .01; done; echo the $END"
    job = launch("a", script, *host.start().flags, "--env", "END=end")  # The row shows the command itself.
    mirror = home / ".local/state/pitboard/mirrors" / job["id"] / "log"
    async with cockpit_screen("marvin", ssh_config=host.ssh_config) as screen:
        for _ in range(2):
            await screen.shows("● a")
            await soon(mirror.exists)
            host.stop()
            await screen.shows("? a", "s old · ", "0 T4")
            host.start()
            await screen.press("r")
        (host.home / "end").touch()
        await screen.shows("✓ a")
        await soon(lambda: mirror.read_text().endswith("the end\n"))
    *lines, last = mirror.read_text().splitlines()
    assert (lines, last) == ([f"line {number + 1}" for number in range(len(lines))], "the end")


async def test_filter_and_palette():
    launch("alpha", "sleep 100"), launch("beta", "sleep 100")
    async with cockpit_screen() as screen:
        await screen.shows("● alpha", "● beta")
        await screen.press("/", *"ALP", "enter")
        await screen.lacks("● beta")
        await screen.press(":", *"kill")
        await screen.shows("stop every process")
        await screen.press("enter")
        await screen.shows("Kill alpha on local")


async def test_the_row_shows_progress_speed_time_left_and_cost(home):
    path = config.load().path
    path.parent.mkdir(parents=True)
    path.write_text("[hosts.local]\nhourly_cost = 360\n")
    ask("launch", "--", sys.executable, TINY)
    async with cockpit_screen() as screen:
        await screen.shows("step/s")
        run, row = screen.app.snapshot.runs[screen.app.jobs.selected.id], screen.line("● tiny_train-1")
    assert run.time_left == pytest.approx((3000 - run.digest.progress.done) / run.speed)
    assert 0 < run.speed < 50, "it pauses a tenth of a second a step"
    assert all(word in row for word in ("/3000", "loss ", " → $"))


async def test_one_key_goes_to_the_cause_of_death(home):
    lines = ["step 1 loss=1", "[rank1]: Traceback (most recent call last):", '[rank1]:   File "t.py", line 3']
    lines += ["[rank1]: ValueError: bad shard", *(f"closing {number}" for number in range(200))]
    (home / "log").write_text("\n".join(lines) + "\n")
    launch("a", "cat log; exit 1")
    async with cockpit_screen(size=(80, 24)) as screen:
        await screen.shows("rank 1: ValueError: bad shard", "closing 199")
        await screen.press("!")
        await screen.shows("[rank1]: ValueError: bad shard", "line 4 of 204")


async def test_marked_jobs_are_compared_and_exported(home):
    for name, rate in (("slow", "0.01"), ("fast", "0.1")):
        ask(
            "launch",
            "--name",
            name,
            "--",
            sys.executable,
            TINY,
            "--steps",
            "60",
            "--pause",
            "0.01",
            "--lr",
            rate,
        )
        ask("wait", name)
    async with cockpit_screen() as screen:
        await screen.shows("✓ slow", "✓ fast")
        await screen.press("space", "j", "space", "6")
        await screen.shows("--lr", "1  fast", "2  slow", "━ slow", "━ fast")
        assert "--steps" not in screen.text
        await screen.press("t", *"0.5", "enter")
        await screen.shows("TO 0.5", "╌ target")
        assert ("not reached" in screen.line(" 0.01 "), "1.00×" in screen.line(" 0.1 ")) == (True, True)
        await screen.press("x")
        await screen.shows("by time")
        await screen.press("x")
        await screen.shows("no price")
        await screen.press("E", "enter")
        await screen.shows("Wrote 120 points")
    assert len((home / "runs-series.csv").read_text().splitlines()) == 121


async def test_aws_trouble_keeps_the_old_data_and_an_instance_opens_as_a_host(aws, new_sshd):
    sshd = new_sshd()
    sshd.own_account(name="ubuntu")
    sshd.start()
    aws.add_prices(
        "g5.xlarge", "us-east-1b", [(time.time() - 40 * 86400, 0.9), (time.time() - 10 * 86400, 0.4)]
    )
    instance = aws.run_instance("g5.xlarge", "note book", "us-east-1b")
    sshd.known_hosts.write_text(f"{instance} {(sshd.folder / 'host_key.pub').read_text()}")
    sshd.ssh_config.write_text(sshd.block("127.0.0.1"))
    async with cockpit_screen(ssh_config=sshd.ssh_config) as screen:
        await screen.press("4")
        await screen.shows("$0.4000  $0.4000  $0.4000", "7 d")
        await screen.press("d")
        await screen.shows("$0.4000  $0.4000  $0.9000  $0.7333", "30 d")
        await screen.press("5")
        await screen.shows("note book")
        await screen.press("enter")
        await screen.shows("note-book  cpu")
        aws.fail("*", "ExpiredToken")
        await screen.press("r", "5")
        await screen.shows("! stale", "note book")


async def test_quitting_asks_while_an_instance_is_being_ended():
    async with cockpit_screen() as screen:
        screen.app.under_way["pitboard down racer"] = "Cancelling the Spot request"
        await screen.press("q")
        await screen.shows("may go on billing", "pitboard down racer")
        await screen.press("enter")
        await screen.shows("q Quit")
        assert screen.app.return_code is None
        await screen.pilot.press("q", "y")
        await soon(lambda: screen.app.return_code == 0)
