"""Pull and push beside rsync, over the same sshd, with and without delay."""

import contextlib
import json
import os
import random
import subprocess
import sys
import sysconfig
import tempfile
import time
from pathlib import Path
from statistics import median

from benchmarks.stage import HERE
from benchmarks.verdict import Verdict
from tests import needs
from tests.doubles.sshd import Sshd
from tests.driving import end_jobs

FILES, PULLS, PUSHES, DELAY = 20_000, 3, 7, 50


class Trial:
    """A host, and a user who reaches it with either program."""

    def __init__(self, stage, env, sshd, delay):
        self.stage, self.env, self.sshd, self.delay = stage, env, sshd, delay
        self.home = Path(env["HOME"])

    def pitboard(self, verb, *words):
        os.sync()  # Neither program waits for what the other wrote.
        flags = "--ssh-config", self.sshd.ssh_config, "--json"
        seconds, printed, _ = self.stage.command(self.env, verb, *flags, *words)
        return seconds, json.loads(printed)

    def rsync(self, source, target):
        command = [needs.program("rsync", "rsync"), "-a", "-e", f"ssh -F {self.sshd.ssh_config}"]
        os.sync()
        began = time.monotonic()
        subprocess.run([*command, source, target], env=self.env, cwd=self.home, check=True)
        return time.monotonic() - began

    def verdict(self, work, turns, most):
        """The targets are for a link with no delay."""
        ours, theirs = (median(each) for each in zip(*turns, strict=True))
        work += f", {self.delay} ms away" * bool(self.delay)
        return Verdict(work, ours, "s", "rsync", theirs, most=None if self.delay else most)


@contextlib.contextmanager
def _trial(stage, delay):
    with contextlib.ExitStack() as stack:
        sshd = Sshd(Path(stack.enter_context(tempfile.TemporaryDirectory(dir=stage.folder)))).start()
        stack.callback(end_jobs, sshd.home)
        stack.callback(sshd.stop)
        if delay:
            command = [sys.executable, HERE / "delay.py", str(sshd.port), str(delay)]
            relay = stack.enter_context(subprocess.Popen(command, stdout=subprocess.PIPE))
            stack.callback(relay.kill)
            port = int(relay.stdout.readline())
            sshd.known_hosts.write_text(sshd.known_hosts.read_text().replace(f":{sshd.port} ", f":{port} "))
            sshd.configure(Port=port)
        yield Trial(stage, stack.enter_context(stage.home()), sshd, delay)


def _write_small_files(folder, count):
    """Pieces of real source, of 100 to 4,000 bytes, a hundred to a folder."""
    library, dice = Path(sysconfig.get_path("stdlib")), random.Random(1)
    text = b"".join(path.read_bytes() for path in sorted(library.glob("[a-d]*.py")))
    for number in range(count):
        path = folder / f"part-{number // 100}/file-{number}{dice.choice(('.py', '.json', '.txt'))}"
        path.parent.mkdir(parents=True, exist_ok=True)
        start = dice.randrange(len(text))
        path.write_bytes(text[start : start + dice.randint(100, 4000)])


def _write_big_file(folder):
    block = os.urandom(10**7)
    with (folder / "model.bin").open("wb") as file:
        for _ in range(100):
            file.write(block)


def _assert_same(one, other):
    subprocess.run(["diff", "-rq", "-x", ".pitboard", "-x", "pitboard-job", one, other], check=True)


def _pull(trial):
    """Yields the seconds of both programs, for each turn."""
    host, work = trial.sshd.name, trial.sshd.home / "work"
    work.mkdir()
    trial.pitboard("launch", "--host", host, "--name", "job", "--cwd", "work", "--", "sleep", "3600")
    _write_big_file(work)
    for turn in range(PULLS):
        ours, theirs = trial.home / f"ours-{turn}", trial.home / f"theirs-{turn}"
        yield (
            trial.pitboard("pull", "job", "--host", host, "--to", ours)[0],
            trial.rsync(f"{host}:{work}/", theirs),
        )
        _assert_same(work, ours)
        for folder in (ours, theirs):
            (folder / "model.bin").unlink()


def pull(stage):
    for delay in (0, DELAY):
        with _trial(stage, delay) as trial:
            yield trial.verdict("Pull of 1 GB", _pull(trial), most=1.2)


def push(stage):
    for delay in (0, DELAY):
        with _trial(stage, delay) as trial:
            host, there, first, again = trial.sshd.name, trial.sshd.home, [], []
            for turn in range(PUSHES):
                # A new folder each time, so that nothing is known of it yet.
                _write_small_files(source := trial.home / f"project-{turn}", FILES)
                time.sleep(3)  # Files are seldom written in the instant before they are copied.
                for turns, copied in ((first, FILES), (again, 0)):
                    seconds, answer = trial.pitboard("push", host, "--folder", source)
                    assert answer["copied"] == copied
                    turns.append((seconds, trial.rsync(f"{source}/", f"{host}:{there}/theirs-{turn}")))
                _assert_same(source, there / source.name)
            yield trial.verdict(f"Push of {FILES:,} small files", first, most=1.5)
            yield trial.verdict("The same push again, unchanged", again, most=3)
