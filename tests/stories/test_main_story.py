"""The installed command in a real terminal: prices, instances and GPUs, and torchrun on an SSH host."""

import re
import shlex
import shutil
import subprocess
import time
from pathlib import Path

import pytest

from tests import needs
from tests.doubles.nvml import uuid
from tests.driving import PITBOARD, ask, cli, processes_of, until


class Tmux:
    def __init__(self, socket):
        self.base = [needs.program("tmux", "tmux"), "-u", "-f", "/dev/null", "-S", socket]

    def start(self, command, width=160, height=48):
        line = f"{command}; echo status $?; sleep 300"
        subprocess.run(
            [*self.base, "new-session", "-d", "-x", str(width), "-y", str(height), line], check=True
        )

    @property
    def text(self):
        return subprocess.check_output([*self.base, "capture-pane", "-p"], text=True)

    def keys(self, *keys):
        subprocess.run([*self.base, "send-keys", "--", *keys], check=True)

    def shows(self, pattern):
        return until(lambda: re.search(pattern, self.text), lambda: self.text)


@pytest.fixture
def tmux(tmp_path_factory):
    terminal = Tmux(tmp_path_factory.mktemp("t") / "s")
    yield terminal
    subprocess.run([*terminal.base, "kill-server"])


def test_launch_watch_increment_and_kill_torchrun_by_keys(tmux, new_sshd, gpus, aws):
    aws.add_prices("g4dn.2xlarge", "us-east-1a", [(time.time() - 9e5, 0.25), (time.time() - 9e4, 0.3125)])
    aws.run_instance("g4dn.2xlarge", "racer", "us-east-1a", spot=True)
    gpus.set("workstation.txt")
    host = new_sshd()
    host.env |= gpus.env("455")
    activate = f"workon() {{ PATH={Path(needs.torchrun()).parent}:$PATH; }}"
    (host.home / ".bashrc").write_text(f"case $- in *i*) ;; *) return;; esac\n{activate}\n")
    shutil.copy(needs.REPOSITORY / "examples/ddp_train.py", host.home)
    tmux.start(shlex.join([*PITBOARD, *host.start().flags]))
    for pattern in (r"K40m .* 97% +10\.6/11G +88°!", r"1a \$0\.3125", r"racer +running +g4dn\.2xlarge"):
        tmux.shows(pattern)

    command = (
        "torchrun --nproc_per_node=2 --master_addr=127.0.0.1 --standalone --local_addr=127.0.0.1 ddp_train.py"
    )
    tmux.keys(
        "L", "Up", "Up", "Up", "Up", "Right", "Down", "1", "Down", "Down", "workon torch", "Down", command
    )
    tmux.keys(*["Down"] * 3, "seg-1", "Down", "out/ckpt_*.pt", "Down", "--resume {checkpoint}")
    tmux.shows(r"Launch seg-1 on marvin, GPU 0 \(Tesla K20Xm\)")
    tmux.keys("Enter")
    tmux.shows(r"seg-1 +running +marvin .* epoch [1-9]\d+/1000.* torchrun")
    tmux.shows(r"epoch \d+/1000 loss=")

    tmux.keys("I")
    tmux.shows(r"continue it as seg-2, from ckpt_\d+\.pt")
    tmux.keys(" --lr 0.001", "Enter")
    tmux.shows(r"seg-2 ▸1 +running +marvin .* epoch \d+/1000")
    tmux.shows("seg-1 → seg-2 · loss")
    second, first = ask("jobs", *host.flags)
    epoch = re.search(r"ckpt_(\d+)\.pt", second["checkpoint"])[1]
    trained = re.findall(r"epoch (\d+)/1000", cli("logs", "seg-1", *host.flags).stdout)
    assert 0 <= int(trained[-1]) - int(epoch) <= 5, "it saves every fifth epoch"
    assert f"2 ranks, starting after epoch {epoch}\n" in cli("logs", "seg-2", *host.flags).stdout
    assert (first["state"], second["gpus"], second["command"][-4:-2]) == (
        "killed",
        [uuid(0)],
        ["--lr", "0.001"],
    )

    tmux.keys("K")
    tmux.shows("Kill seg-2 on marvin")
    tmux.keys("y")
    tmux.shows(r"seg-2 ▸1 +killed")
    until(lambda: not processes_of([first["id"], second["id"]]))
    tmux.keys("@")
    tmux.shows("pitboard kill seg-2 --host marvin")
    tmux.keys("C-c")
    tmux.shows("status 0")


def test_a_shell_on_the_host_and_back_at_80_by_24(tmux, sshd):
    tmux.start(shlex.join([*PITBOARD, *sshd.flags]), 80, 24)
    tmux.shows("marvin +cpu")
    tmux.keys("3", "j", "s")
    tmux.shows(r"[$#] *\n")
    tmux.keys("echo in $HOME", "Enter")
    tmux.shows(f"in {sshd.home}"[:60])
    tmux.keys("exit", "Enter")
    tmux.shows("marvin +cpu")
    tmux.keys("q")
    tmux.shows("status 0")


def test_a_piped_log_is_viewed_with_keys_from_the_terminal(tmux):
    tmux.start(f"printf 'step 1 loss=0.5\\nstep 2 loss=0.25\\n' | gzip | {shlex.join(PITBOARD)} open -")
    tmux.shows("step 2 loss=0.25")
    tmux.shows(r"loss +0\.25")
    tmux.keys("q")
    tmux.shows("status 0")


def test_the_command_line_asks_on_a_terminal(tmux, sshd):
    ask("launch", *sshd.flags, "--name", "a", "--", "sleep", "100")
    sshd.known_hosts.write_text("")
    tmux.start(shlex.join([*PITBOARD, "kill", "a", *sshd.flags]))
    tmux.shows(r"SHA256:\S+\nTrust it")
    tmux.keys("y", "Enter")
    tmux.shows(r"Go ahead\? \[y/N\]")
    tmux.keys("Enter")
    tmux.shows("nothing was changed\nstatus 1")
    assert ask("jobs", *sshd.flags)[0]["state"] == "running"
