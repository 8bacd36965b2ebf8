"""Real torchrun over SSH, with nothing connected while it mends itself."""

from pathlib import Path

import pytest

from tests import needs
from tests.driving import PATIENCE, ask, until

SCRIPT = Path(__file__).with_name("ddp.py").read_text()


def torchrun(*flags):
    return ("--", needs.torchrun(), "--standalone", "--nproc_per_node=2", *flags, "ddp.py")


def test_a_crash_a_hang_and_a_nan_end_in_the_weights_of_an_undisturbed_run(home, sshd):
    (config := home / ".config/pitboard/config.toml").parent.mkdir(parents=True)
    config.write_text("[alerts]\nstall_minutes = 0.2\n")
    for name in ("calm", "rough"):
        (sshd.home / name).mkdir()
        (sshd.home / name / "ddp.py").write_text(SCRIPT)
        options = ("--name", f"{name}-1", "--cwd", name, "--restarts", 3)
        ask("launch", *sshd.flags, *options, *torchrun(), "--out", "out", *["--faults"] * (name == "rough"))
    calm, rough = (sshd.home / name / "out/weights.txt" for name in ("calm", "rough"))
    until(lambda: rough.exists() and calm.exists(), lambda: ask("jobs", *sshd.flags), 3 * PATIENCE)
    last = ask("wait", "rough-1", *sshd.flags)
    assert rough.read_text() == calm.read_text() and "nan" not in calm.read_text()

    chain = sorted(ask("jobs", "rough", *sshd.flags), key=lambda job: job["name"])
    assert [job["restarted_for"]["kind"] for job in chain[1:]] == ["crash", "hang", "nan"]
    assert chain[1]["restarted_for"]["message"] == "RuntimeError: a bit flipped"
    assert all(cause["seconds"] > 0 for cause in last["wasted"]["causes"].values())
    stacks, line = ask("stacks", "rough-2", *sshd.flags), SCRIPT.split("time.sleep(3600)")[0].count("\n") + 1
    assert stacks["summary"] == (
        f"rank 1 is in __getitem__ (ddp.py:{line}), in a worker of its loader; rank 0 waits in backward"
    )
    (worker,) = stacks["groups"][0]["workers"]
    assert (worker["ranks"], worker["role"], worker["frames"][0]["line"]) == ([1], "loader", line)


@pytest.mark.long
def test_its_own_restarts_are_not_doubled(home):
    (home / "ddp.py").write_text("print('tried')\nraise ValueError('no')\n")
    launch = ("launch", "--restarts", 3, *torchrun("--max-restarts=1"))
    assert "torchrun tries 1 more" in ask(launch[0], "--dry-run", *launch[1:])["warnings"][0]
    ended = ask("wait", ask(*launch)["name"], status=1)
    assert (ended["parent"], ended["note"]) == (None, "not restarted: torchrun had 1 restart of its own")
