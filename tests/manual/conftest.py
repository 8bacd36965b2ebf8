import contextlib
import json
import os
import select
import shlex
import shutil
import subprocess

import pytest

from pitboard.cli import main
from pitboard.cli.commands import COMMANDS
from tests.driving import PITBOARD, until
from tests.manual.pages import blocks_of, calls_in, lines_of
from tests.needs import REPOSITORY

INSTALLERS = ("pipx ", "uv ")  # They need a package index.
SCREENS = {(): b"Overview", ("demo",): b"DEMO", ("open",): b"loss"}  # and a word that each shows


@pytest.fixture
def examples(home):
    ignored = shutil.ignore_patterns("*out", "__pycache__")
    return shutil.copytree(REPOSITORY / "examples", home / "examples", ignore=ignored)


def open_and_quit(line, word):
    ours, theirs = os.openpty()
    env = os.environ | {"TERM": "xterm-256color"}
    streams = dict.fromkeys(("stdin", "stdout", "stderr"), theirs)
    process = subprocess.Popen(["bash", "-c", f"exec {line}"], env=env, start_new_session=True, **streams)
    shown = bytearray()

    def has_ended():
        while select.select([ours], [], [], 0)[0]:
            shown.extend(os.read(ours, 1 << 16))
        return process.poll() is not None

    with contextlib.ExitStack() as stack:
        for tidy in (process.wait, process.kill, lambda: os.close(ours), lambda: os.close(theirs)):
            stack.callback(tidy)
        until(lambda: has_ended() or word in shown, lambda: shown[-2000:])
        os.write(ours, b"q")
        until(has_ended, lambda: shown[-2000:])
    assert (process.returncode, word in shown) == (0, True), shown[-2000:]


@pytest.fixture
def run(capfd):
    """A command, in this process: starting Python for each would double the time of these tests."""

    def run(*words, status=0):
        capfd.readouterr()
        ended = main(list(map(str, words)))
        said = capfd.readouterr()
        assert ended == status, f"{words}\n{said.out}{said.err}"
        return said.out

    return run


@pytest.fixture
def ask(run):
    return lambda *words, **options: json.loads(run("--json", *words, **options))


@pytest.fixture
def follow(examples, run, monkeypatch):
    """Types a page's sh blocks as a reader would, who answers yes. Gives what each line printed."""

    def follow(page, *flags, before=lambda line: None):
        printed = {}
        for line in (line for block in blocks_of(page, "sh") for line in lines_of(block)):
            before(line)
            if line.startswith("cd "):
                monkeypatch.chdir(line.removeprefix("cd "))
            elif not line.startswith(INSTALLERS):
                (words,) = calls_in(line)
                program = PITBOARD if words == ["demo"] else [*PITBOARD, *map(str, flags)]
                typed = line.replace("pitboard", shlex.join(program), 1)
                if word := SCREENS.get(tuple(words[:1])):
                    open_and_quit(typed, word)
                elif line.startswith("pitboard ") and words[0] in COMMANDS:
                    printed[" ".join(words)] = run("--yes", *flags, *words)
                else:
                    printed[" ".join(words)] = subprocess.check_output(["bash", "-c", typed], text=True)
        return printed

    return follow
