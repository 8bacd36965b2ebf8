import os
import signal
from pathlib import Path

import pytest

from tests import needs
from tests.doubles import loopback
from tests.driving import end_jobs

loopback.install()

pytest_plugins = [
    "tests.doubles.ec2",
    "tests.doubles.nvml",
    "tests.doubles.sshd",
    "tests.doubles.cluster",
    "tests.doubles.slurm",
]


@pytest.fixture(autouse=True, scope="session")
def children_hear_hangups():
    """Under nohup every child would ignore SIGHUP too. A handler, unlike ignoring, is not inherited."""
    if signal.getsignal(signal.SIGHUP) == signal.SIG_IGN:
        signal.signal(signal.SIGHUP, lambda *_: None)


@pytest.fixture(autouse=True)
def home(tmp_path_factory, monkeypatch):
    """A scratch home with no AWS set up, from which nothing outside loopback can be reached."""
    folder = tmp_path_factory.mktemp("home")
    for name in list(os.environ):
        if name.startswith(("AWS_", "XDG_", "SSH_", "CUDA_", "SLURM", "SBATCH_")) or name in (
            "NO_COLOR",
            "TMUX",
            "COLUMNS",
            "LINES",
        ):
            monkeypatch.delenv(name)
    report = tmp_path_factory.mktemp("guard") / "outside"
    monkeypatch.setenv("HOME", str(folder))
    monkeypatch.setenv("AWS_EC2_METADATA_DISABLED", "true")
    monkeypatch.setenv("LOOPBACK_GUARD_REPORT", str(report))
    monkeypatch.setenv("PYTHONPATH", str(Path(__file__).parent / "doubles" / "site"))
    monkeypatch.setenv("SHELL", "/bin/bash")
    monkeypatch.setenv("PITBOARD_SYSTEMD", "no")  # No scopes and no linger on this machine.
    monkeypatch.chdir(folder)
    yield folder
    end_jobs(folder)
    # A fault of our own is contained, so a test that meets one might otherwise pass.
    crashes = [path.read_text() for path in folder.glob(".local/state/pitboard/crashes/*.txt")]
    assert not crashes, "\n".join(crashes)
    assert not report.exists(), f"the test reached outside loopback:\n{report.read_text()}"


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(call):
    report = yield
    allowed = call.excinfo and call.excinfo.errisinstance(needs.NoCorpus)
    if report.skipped and os.environ.get("PITBOARD_NO_SKIPS") and not allowed:
        report.outcome = "failed"
    return report
