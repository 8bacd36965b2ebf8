"""Shell lines, changed as at a job's start and run by the real shells."""

import os
import subprocess

import pytest

from pitboard.backends.agent.shared import syntax
from pitboard.backends.agent.shells import rewriting
from pitboard.backends.agent.shells.arguments import extended
from tests import needs
from tests.driving import ask, cli, job_named, until

FAIL = "sh -c 'echo out; exit 3'"
LINES = [
    (f"{FAIL} 2>&1 | tee log", 3, "out\n"),
    (f"cd . && {FAIL} | cat | tee log && echo evaluated", 3, "out\n"),
    (f"{FAIL} | cat || echo $?", 0, "out\n3\n"),
    (f"{FAIL} | cat; echo last", 0, "out\nlast\n"),
    (f"set -e; {FAIL} | cat; echo last", 3, "out\n"),
    (f"{FAIL} | cat # a | comment", 3, "out\n"),
    (f"{FAIL} |\n  cat \\\n -", 3, "out\n"),
    (f"(cd /; {FAIL}) | cat", 3, "out\n"),
    (f"{{ {FAIL} | cat; }} 2>&1 | cat", 3, "out\n"),
    (f"for i in 1 2; do {FAIL} | cat || exit; done", 3, "out\n"),
    (f"for i in 1; do {FAIL}; done | while read a; do echo $a$a; done", 3, "outout\n"),
    (f"case a in b|a) {FAIL} | cat;; *) :;; esac", 3, "out\n"),
    (f"go() {{ {FAIL} | cat; }}; go", 3, "out\n"),
    (f"{FAIL} | cat & wait $!", 3, "out\n"),
    ("sh <<'END' | cat\necho 'a | b'; exit 4 # it's\nEND", 4, "a | b\n"),
    ("A=1 sh -c 'false | cat'", 1, ""),
    ("sh -c 'kill -9 $$' | cat", 137, ""),
    ("echo a | sh -c 'exit 141'", 141, ""),
    (f"exec 9>&1 8>&1; {FAIL} 2>&9 | cat >&8", 3, "out\n"),
    ("yes | head -n 1", 0, "y\n"),
    (f"{FAIL} | head -n 1 && echo on", 0, "out\non\n"),
    ("echo a | grep b | cat && ls nothing 2>/dev/null | wc -l", 0, "0\n"),
    (f"{FAIL} | grep out | cat", 3, "out\n"),
    ("set -e; yes | cat | head -n 1 && echo on", 0, "y\non\n"),
    (f"yes | {FAIL} | cat", 3, "out\n"),
    ("if false | cat; then echo as typed; fi", 0, "as typed\n"),
    ("! false | cat", 1, ""),
    ('a=$(false | cat) && echo "$(echo "x|)" | cat)" \'|\' \\| $((1|2)) ${a:-"|"}', 0, "x|) | | 3 |\n"),
    ("echo a >| file; cat<file|cat", 0, "a\n"),
]


def run(command, **options):
    done = subprocess.run(command, capture_output=True, text=True, stdin=subprocess.DEVNULL, **options)
    return done.returncode, done.stdout


@pytest.mark.parametrize("shell", ["bash", "dash", "zsh"])
def test_a_pipeline_fails_with_any_member_but_a_producer_that_was_cut_off(shell):
    program = needs.program(shell, shell)
    found = [(line, *run(rewriting.command([program, "-c", line]))) for line, _, _ in LINES]
    assert found == LINES


@pytest.mark.parametrize(
    ("line", "code"),
    [
        (f"{FAIL} |& tee log", 3),
        (f"time {FAIL} | tee >(cat) &>/dev/null", 3),
        (f"a=(1 2); [[ a =~ a|b ]] && ((1|2)) && {FAIL} | cat", 3),
        (f"function go {{ {FAIL} | cat; }}; go", 3),
        ("set -o pipefail; yes | head -n 1", 0),
        ("set +o pipefail; false | cat", 0),
        ("false | (exit 5); exit ${PIPESTATUS[1]}", 5),
    ],
)
def test_the_syntax_of_bash(line, code):
    assert run(rewriting.command(["env", "A=1", "bash", "-c", line]))[0] == code


@pytest.mark.parametrize(
    "command",
    [
        ["bash", "train.sh", "-c", "a | b"],
        ["python", "tool.py", "bash", "-c", "a | b"],
        ["python", "tool.py", "conda", "run"],
        ["bash", "-c", "python train.py --sep '|'"],
        ["bash", "-c", "a | 'b"],
        ["bash", "-c", "a |"],
        ["bash", "-c", "$(" * 5000],
        ["conda", "run", "--live-stream", "python"],
        ["micromamba", "run", "python"],
    ],
)
def test_what_hides_nothing_or_is_not_understood_stays_as_typed(command):
    assert rewriting.command(command) == command


def test_a_script_is_found_behind_wrappers_and_options():
    assert syntax.script_in(["nice", "-n", "5", "/bin/bash", "-euo", "errtrace", "-lc", "x", "y"]) == (3, 7)


def test_a_line_runs_on_a_host_without_bash(home):
    for name in ("sh", "cat"):
        (home / name).symlink_to(needs.program(name, name))
    command = rewriting.command(["bash", "-c", f"{FAIL} | cat"], str(home))
    assert run(command, env={"PATH": str(home)}) == (3, "out\n")


def test_an_increments_arguments_reach_the_program_before_the_pipe(home):
    (home / "train.sh").write_text('echo "$@"; exit 3')
    command, _ = extended(["bash", "-c", "sh train.sh 2>&1 | tee log"], ["--resume", "a|b"])
    assert run(rewriting.command(command)) == (3, "--resume a|b\n")


@pytest.mark.parametrize(
    ("typed", "printed"),
    [
        (["nice", "bash", "-c", "sh train.sh"], "--resume a\n"),
        (["env", "A=1", "bash", "-c", 'sh train.sh "$@"'], "--resume a\n"),
        (["bash", "-c", "-e", "sh train.sh"], "--resume a\n"),
        (["bash", "train.sh", "-c", "config.yaml"], "-c config.yaml --resume a\n"),
        (["bash", "train.sh", "-config", "base.py"], "-config base.py --resume a\n"),
    ],
)
def test_added_arguments_reach_the_program_however_its_shell_is_called(home, typed, printed):
    (home / "train.sh").write_text("printf '%s\\n' \"$*\"")
    command, warning = extended(typed, ["--resume", "a"])
    assert (run(command), warning) == ((0, printed), None)


@pytest.mark.parametrize(
    ("typed", "started"),
    [
        ("conda run -n a python", "conda run --no-capture-output -n a python"),
        (
            "cd x && A=1 nice ~/c/bin/conda run python",
            "cd x && A=1 nice ~/c/bin/conda run --no-capture-output python",
        ),
        ('"$CONDA_EXE" run python', '"$CONDA_EXE" run --no-capture-output python'),
        ("echo conda run", "echo conda run"),
    ],
)
def test_conda_run_is_told_to_pass_output_on(typed, started):
    assert rewriting.line(typed, "bash") == started


def test_only_the_mamba_that_wraps_conda_is_told(home):
    assert rewriting.command(["conda", "run", "x"]) == ["conda", "run", "--no-capture-output", "x"]
    for content, added in ((b"#!/opt/conda/bin/python\n", ["--no-capture-output"]), (b"\x7fELF", [])):
        (home / "mamba").write_bytes(content)
        (home / "mamba").chmod(0o755)
        assert rewriting.command(["mamba", "run", "x"], str(home)) == ["mamba", "run", *added, "x"]


def test_conda_run_in_a_script_file_is_warned_of(home):
    (home / "train.sh").write_text("#!/bin/sh\n# conda run is slow\nconda run -n a python train.py\n")
    (warning,) = ask("launch", "--dry-run", "--", "sh", "train.sh")["warnings"]
    assert "train.sh" in warning
    (home / "train.sh").write_text("conda run --no-capture-output -n a python train.py\n")
    assert rewriting.warnings(["./train.sh"], str(home)) == []


def test_a_preset_that_raises_before_tee_has_failed_and_nothing_follows_it(home):
    (home / "train.py").write_text(
        "import os, sys, time\nwhile not os.path.exists('go'): time.sleep(0.05)\n"
        "raise ValueError(sys.argv[1:])"
    )
    (home / "pitboard.toml").write_text('[presets.seg]\ncommand = "python3 train.py 2>&1 | tee log"\n')
    ask("launch", "seg", "--name", "seg-1", "--", "--lr", "2")
    ask("launch", "--name", "test", "--after", "seg-1", "--", "touch", "ran")
    (home / "go").touch()
    job = ask("wait", "seg-1", status=1)
    assert (job["state"], job["exit_code"]) == ("failed", 1)
    assert job["command"] == ["bash", "-c", "python3 train.py 2>&1 --lr 2 | tee log"]
    assert "['--lr', '2']" in job["failure"]["message"]
    until(lambda: job_named("test")["state"] == "killed")
    assert not os.path.exists("ran")


def test_a_set_up_line_that_fails_before_a_pipe_stops_the_launch():
    refusal = cli("launch", "--setup", f"yes | head -1 && {FAIL} | tail -1", "--", "true", status=1).stderr
    assert "status 3" in refusal
