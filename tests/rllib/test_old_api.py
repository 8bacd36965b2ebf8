"""Exporting from the old API, as far as it can be shown without Ray 1. The rest is in tests/ray1."""

import os
import pickle
import shlex
import socket
import subprocess
import sys
from pathlib import Path

import pytest

from pitboard.backends.agent.trainers.rllib.old_api import script_of
from tests import needs
from tests.driving import ask, cli, job_folder, until

BACKENDS = f"import sys; sys.path.insert(0, {str(needs.REPOSITORY / 'backends')!r})\n"


@pytest.mark.parametrize(
    ("command", "script"),
    [
        ("python -u train.py --data x.py a=1", "train.py --data x.py a=1"),
        ("conda run -n rl python3.8 -m rl.train -m 3", "-m rl.train -m 3"),
        ("./train.py", "./train.py"),
        ("""bash -c 'source v/bin/activate && python a.py "x y" 2>&1 | tee log'""", "a.py 'x y'"),
        ("bash -c 'python a.py --size $SIZE'", ""),
        ("bash -c 'python a.py ~/data'", ""),
        ("bash -c 'cd src; python a.py'", ""),
        ("env SIZE=3 python a.py", ""),
        ("bash go.sh a.py", ""),
        ("rllib train -f ppo.yaml", ""),
    ],
)
def test_the_script_is_taken_from_a_command_only_if_that_is_plain(command, script):
    assert script_of(shlex.split(command)) == shlex.split(script)


SAVING = """
import os, pickle, sys
if False:
    import ray.rllib
os.makedirs(os.path.expanduser("~/elsewhere/checkpoint_000001"))
path = os.path.expanduser("~/else" + "where/checkpoint_000001/checkpoint-1")
for name in (path, path + ".tune_metadata"):
    with open(name, "wb") as file:
        pickle.dump({}, file)
print("saved", path)
"""


def test_the_plan_names_the_script_hides_its_secrets_and_warns_of_an_edit(home):
    (home / "rl").mkdir()
    (home / "rl/ppo.py").write_text(SAVING)
    words = ("ppo.py", "--size", "3", "--depth", "3", "--api-key", "hunter2hunter2")
    ask("launch", "--cwd", "rl", "--", sys.executable, *words)
    ask("wait", "ppo-1")
    plan = ask("export", "ppo-1", "--dry-run")
    assert plan["checkpoint"] == str(home / "elsewhere/checkpoint_000001") and not plan["warnings"]
    assert "run ppo.py --size 3 --depth 3 --api-key '****' as far as its trainer" in plan["steps"][-3]
    os.utime(home / "rl/ppo.py")
    assert not ask("export", "ppo-1", "--dry-run")["warnings"]
    (home / "rl/ppo.py").write_text(SAVING + "edited = True")
    os.utime(home / "rl/ppo.py", (1, 1))  # as a restore from a backup leaves it
    assert "Changed since ppo-1 ran: ppo.py." in ask("export", "ppo-1", "--dry-run")["warnings"][0]
    assert "run -m models as far" in ask("export", "ppo-1", "--dry-run", "--script=-m models")["steps"][-3]
    for typed, said in [("gone.py", "there is no gone.py"), ("'", "no Python file"), ("x", "no Python file")]:
        assert said in cli("export", "ppo-1", "--script", typed, status=1, text=True).stderr
    assert "hunter2" not in str(ask("export", "ppo-1"))
    assert "lacks ray, onnx, onnxruntime" in ask("wait", "export-1", status=1)["failure"]["message"]


HABITS = """
import ctypes, os, pathlib, shutil, socket, subprocess, tarfile
from os import remove
from exporter.shield import Shield
Shield(pathlib.Path("scratch"))
shutil.rmtree("saved"); os.makedirs("saved/new")
remove("saved/model"); pathlib.Path("saved/model").unlink(); os.truncate("saved/model", 0)
shutil.move("saved", "moved"); os.rename("saved/model", "renamed"); os.chmod("saved/model", 0)
os.system("rm -r saved"); subprocess.run("rm -r saved", shell=True, check=True)
subprocess.check_call(["rm", "-r", "saved"]); os.kill(os.getpid(), 9)
with open("saved/model", "r+") as file:
    assert file.read() == "weights"
    file.write("more")
pathlib.Path("draft").write_text("settings"); os.replace("draft", "saved/model")
assert open("saved/model").read() == "settings"
shutil.copy("saved/model", "copy"); tarfile.open("saved/model", "w").close()
os.close(os.open("saved/model", os.O_WRONLY | os.O_TRUNC))
os.environ["CUDA_VISIBLE_DEVICES"] = "0"
native = ctypes.CDLL(None)
assert not native.getenv(b"CUDA_VISIBLE_DEVICES")
if native.syscall(444, None, 0, 1) > 0:  # The kernel has Landlock.
    assert native.unlink(b"saved/model") == -1
for forbidden in (os.fork, lambda: socket.create_connection(("127.0.0.1", int(sys.argv[1])))):
    try:
        forbidden()
    except OSError as error:
        print(error.strerror)
os.makedirs("outputs/1"); os.chdir("outputs/1"); open("log", "w").close()
print(subprocess.check_output(["uname"], text=True).strip())
"""


def test_a_scripts_habits_change_nothing_behind_the_shield(home):
    for name in ("saved", "scratch"):
        (home / name).mkdir()
    (home / "saved/model").write_text("weights")
    before = (home / "saved/model").stat()
    with socket.create_server(("127.0.0.1", 0)) as server:
        command = [sys.executable, "-B", "-c", BACKENDS + HABITS, str(server.getsockname()[1])]
        done = subprocess.run(command, capture_output=True, text=True, timeout=60)
    said = ["an export starts no other process", "an export connects to nothing", os.uname().sysname]
    assert done.stdout.splitlines() == said, done.stderr
    assert sorted(os.listdir(home)) == ["saved", "scratch"] and os.listdir(home / "saved") == ["model"]
    assert (home / "saved/model").stat().st_ctime_ns == before.st_ctime_ns


# Each script is rehearsed in a fork, so that Ray and torch are imported once.
REHEARSING = """
import os, pickle, pathlib, torch
from exporter.rehearsal import Rehearsal
def report(reached):
    pathlib.Path(name).write_bytes(pickle.dumps((reached.config, reached.short)))
    os._exit(0)
for name in sys.argv[1:]:
    if not os.fork():
        Rehearsal(report).run([name + ".py"])
    os.wait()
"""
PRELUDE = """
import multiprocessing, threading, ray, torch
from ray import tune
from ray.tune import run
class Trainer(tune.Trainable):
    get_policy = None
    def setup(self, config):
        open("trained", "w")
print(ray.init(address="auto")["webui_url"], ray.cluster_resources()["CPU"])
"""
STOPPED = " before it builds a trainer, and was stopped there"
SCRIPTS = {
    "retries": ("while True:\n try: Trainer({'a': 1})\n except BaseException: pass", {"a": 1}, ""),
    "thread": ("threading.Thread(target=Trainer, args=[{'a': 2}]).start()", {"a": 2}, ""),
    "run": ("run(Trainer, config={'a': 3})", {"a": 3}, ""),
    "tuner": ("tune.Tuner(Trainer, param_space={'a': 4}).fit()", {"a": 4}, ""),
    "function": ("run(lambda config: Trainer({'a': config['b']}), config={'b': 5})", {"a": 5}, ""),
    "grid": ("run(Trainer, config={'a': {'b': [tune.grid_search([1, 2])]}})", None, ""),
    "drawn": ("run(lambda config: Trainer(config), config={'a': tune.choice([1, 2])})", None, ""),
    "cloning": ("torch.ones(1, requires_grad=True).backward()", None, "trains a network" + STOPPED),
    "process": ("multiprocessing.Process(target=Trainer).start()", None, "starts a process" + STOPPED),
    "exits": ("raise SystemExit(2)", None, "ended with SystemExit: 2"),
    "idle": ("", None, "ended without building a trainer"),
}


def test_a_script_is_stopped_wherever_it_would_train(training, home):
    for name, (source, _, _) in SCRIPTS.items():
        (home / f"{name}.py").write_text(PRELUDE + source)
    training.run("-c", BACKENDS + REHEARSING, *SCRIPTS)
    for name, (_, *expected) in SCRIPTS.items():
        assert list(pickle.loads((home / name).read_bytes())) == expected, name
    assert not (home / "trained").exists()


@pytest.mark.long
def test_ray_2s_old_stack_exports_with_the_actions_of_its_trainer(training, offline, ray_python, home):
    script = Path(__file__).with_name("old_stack.py")
    training.run(script)
    assert training.check(script) == "action_mask"
    python = home / "python"
    python.write_text(f'#!/bin/sh\nexec {offline} {ray_python} "$@"\n')
    python.chmod(0o755)
    folder = job_folder(home, ask("export", "./saved", "--script", str(script), "--python", str(python)))
    until((folder / "exit.json").exists, (folder / "log").read_text, patience=500)
    assert "The restored trainer chooses the same actions" in (folder / "log").read_text()
    assert ask("wait", "export-1")["export"]["output"] == str(home / "saved.onnx")
    assert (home / "endings").read_text() == "ended\n"
