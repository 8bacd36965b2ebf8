import json
from pathlib import Path

import pytest

from tests.driving import ask

TRAINER = Path(__file__).with_name("trainer.py").read_text()
RESUMABLE = ("--checkpoints", "out/*.json", "--resume-with", "--resume {checkpoint}")


class Trials:
    """Runs `trainer.py` with restarts, on this machine or on the hosts that `flags` name."""

    source = TRAINER

    def __init__(self, home):
        self.home, self.flags = home, ()
        (home / "train.py").write_text(TRAINER)
        (config := home / ".config/pitboard/config.toml").parent.mkdir(parents=True)
        config.write_text("[alerts]\nstall_minutes = 0.1\n")

    def launch(self, words, *options, restarts=3, resumable=True):
        options = (*self.flags, "--restarts", restarts, *options, *RESUMABLE * resumable)
        return ask("launch", *options, "--", "python3", "train.py", *words.split())

    def chain(self):
        return sorted(ask("jobs", *self.flags), key=lambda job: job["name"])

    def run(self, *what, **how):
        """The whole chain, once it has ended."""
        last = ask("wait", self.launch(*what, **how)["name"], *self.flags, status=None)
        chain = self.chain()
        assert (chain[-1]["id"], chain[-1]["state"]) == (last["id"], last["state"])
        return chain

    @staticmethod
    def starts(chain):
        return [job["checkpoint"] and Path(job["checkpoint"]).name for job in chain]

    @staticmethod
    def undisturbed(steps):
        weight = 1.0
        for step in range(1, steps + 1):
            weight = weight * 0.97 + step % 7 / 1000
        return repr(weight)

    def restart_of(self, job):
        path = self.home / ".local/state/pitboard/jobs" / job["id"] / "restart.json"
        return json.loads(path.read_text()) if path.exists() else {}


@pytest.fixture
def trials(home):
    return Trials(home)
