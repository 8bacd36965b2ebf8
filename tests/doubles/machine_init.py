"""Process 1 of a sandboxed instance, and its stand-ins for systemctl and shutdown. See machine.py."""

import contextlib
import json
import os
import shlex
import signal
import subprocess
import sys
import time
from pathlib import Path

UNITS = Path("/etc/systemd/system")
WANTED = Path("/etc/systemd/system/sandbox.wants")
RUN = Path("/run/sandbox")
PATH = "/run/sandbox/bin:/usr/sbin:/usr/bin:/sbin:/bin"


def mount(*words):
    subprocess.run(["mount", "-n", *map(str, words)], check=True)


def unit(name):
    return dict(line.split("=", 1) for line in (UNITS / name).read_text().splitlines() if "=" in line)


def stop_unit(name):
    if (RUN / name).exists():
        if "ExecStop" in unit(name):
            subprocess.call(shlex.split(unit(name)["ExecStop"].lstrip("-")))
        with contextlib.suppress(ProcessLookupError):
            os.killpg(int((RUN / name).read_text()), signal.SIGTERM)
        (RUN / name).unlink()


def is_held_up(name):
    """By a unit that a test has named in /etc/hung-units, which never finishes starting."""
    hung = Path("/etc/hung-units")
    return hung.exists() and bool(set(hung.read_text().split()) & set(unit(name)["After"].split()))


def start_unit(name):
    if not ((RUN / name).exists() or is_held_up(name)):
        settings = unit(name)
        command = settings["ExecStart"]
        if settings.get("Restart") == "always":
            final = settings.get("RestartPreventExitStatus")
            command = f"while :; do {command}; [ $? = {final} ] && exit; sleep 0.2; done"
        with open("/dev/console", "ab") as log:
            started = subprocess.Popen(
                ["sh", "-c", command], env={"PATH": PATH}, stdout=log, stderr=log, start_new_session=True
            )
        (RUN / name).write_text(str(started.pid))


def systemctl(verb, *words):
    names = [word for word in words if not word.startswith("--")]
    if verb == "is-system-running":
        print("stopping" if (RUN / "stopping").exists() else "running")
    elif verb == "poweroff":
        os.kill(1, signal.SIGUSR2)
    elif verb == "enable":
        for name in names:
            assert unit(name)["WantedBy"] == "multi-user.target"
            (WANTED / name).touch()
    elif verb in ("start", "restart", "stop"):
        for name in names:
            if verb != "start":
                stop_unit(name)
            if verb != "stop":
                start_unit(name)
                if is_held_up(name) and "--no-block" not in words:
                    signal.pause()
    else:
        assert verb == "daemon-reload", verb


def shutdown(*words):
    print("shutdown", *words, flush=True)
    if words[-1] == "now" and not Path("/etc/shutdown-hangs").exists():
        os.kill(1, signal.SIGUSR1)


def shut_down(*_):
    """As systemd does: the units' ExecStop, SIGTERM to all that is left, and a short wait."""
    signal.signal(signal.SIGUSR1, signal.SIG_IGN)
    (RUN / "stopping").touch()
    for each in sorted(WANTED.iterdir()):
        stop_unit(each.name)
    with contextlib.suppress(ProcessLookupError):
        os.kill(-1, signal.SIGTERM)
    deadline = time.monotonic() + 3
    with contextlib.suppress(ChildProcessError):
        while time.monotonic() < deadline:
            if not os.waitpid(-1, os.WNOHANG)[0]:
                time.sleep(0.02)
    os._exit(0)


def make_private(folder, about):
    disk = folder / "disk"
    mount("-t", "tmpfs", "-o", "mode=755", "none", "/run")
    for path in (RUN / "bin", RUN / "pyenv", Path("/run/sshd")):
        path.mkdir(parents=True)
    (RUN / "init.py").write_text(Path(__file__).read_text())
    for name in ("systemctl", "shutdown"):
        (RUN / "bin" / name).write_text(f'#!/bin/sh\nexec {sys.executable} -IS {RUN}/init.py {name} "$@"\n')
        (RUN / "bin" / name).chmod(0o755)
    (RUN / "bin/python3").symlink_to(about["python"])
    (RUN / "boot_id").write_text(about["boot"] + "\n")
    mount("--bind", RUN / "boot_id", "/proc/sys/kernel/random/boot_id")
    layers = f"lowerdir=/etc,upperdir={disk}/etc,workdir={folder}/overlay"
    mount("-t", "overlay", "-o", layers, "none", "/etc")
    # A /dev of its own, so that the console is a file whether or not this machine has one.
    (RUN / "dev").mkdir()
    mount("-t", "tmpfs", "-o", "mode=755", "none", RUN / "dev")
    for name in ("null", "zero", "random", "urandom", "tty", "console"):
        (RUN / "dev" / name).touch()
        mount("--bind", folder / name if name == "console" else f"/dev/{name}", RUN / "dev" / name)
    for name, target in {"fd": "", "stdin": "/0", "stdout": "/1", "stderr": "/2"}.items():
        (RUN / "dev" / name).symlink_to("/proc/self/fd" + target)
    (RUN / "dev/shm").mkdir()
    (RUN / "dev/shm").chmod(0o1777)
    mount("--rbind", RUN / "dev", "/dev")
    # Root's home is hidden, but for the Pythons in it, which the login must be able to run.
    if has_pyenv := Path("/root/.pyenv").is_dir():
        mount("--bind", "/root/.pyenv", RUN / "pyenv")
    mount("-t", "tmpfs", "-o", "mode=755", "none", "/root")
    if has_pyenv:
        Path("/root/.pyenv").mkdir()
        mount("--bind", RUN / "pyenv", "/root/.pyenv")
    mount("--bind", disk / "home", "/home")
    mount("--bind", disk / "var", "/var")


def boot(folder):
    assert os.getpid() == 1, "this must never run outside a namespace of its own"
    about = json.loads((folder / "boot.json").read_text())
    os.umask(0o022)
    make_private(folder, about)
    os.environ["PATH"] = PATH
    subprocess.run(["hostname", about["hostname"]], check=True)
    signal.signal(signal.SIGUSR1, shut_down)
    signal.signal(signal.SIGUSR2, lambda *_: os._exit(0))
    known = Path("/var/lib/cloud/data/instance-id")
    is_first = not known.exists() or known.read_text() != about["instance"]
    known.parent.mkdir(parents=True, exist_ok=True)
    known.write_text(about["instance"])
    for key in Path("/etc/ssh").glob("ssh_host_*"):
        if "ed25519" not in key.name:
            key.unlink()
    subprocess.Popen([about["sshd"], "-D", "-f", "/etc/ssh/sandbox_config", "-E", "/var/sshd.log"])
    WANTED.mkdir(parents=True, exist_ok=True)
    for each in WANTED.iterdir():
        start_unit(each.name)
    for script in sorted(Path("/var/lib/cloud/scripts/per-boot").glob("*")):
        subprocess.call([script])
    if is_first and Path("/var/user-data").read_text():
        if any(WANTED.iterdir()):
            time.sleep(0.5)  # On EC2 an image's units have a long start on the user data.
        subprocess.call(["/var/user-data"])
    Path("/var/booted").touch()
    while True:
        with contextlib.suppress(ChildProcessError):
            os.wait()
            continue
        time.sleep(0.1)


if __name__ == "__main__":
    if sys.argv[1] == "boot":
        boot(Path(sys.argv[2]))
    assert RUN.is_dir(), "this must never run outside the sandbox"
    {"systemctl": systemctl, "shutdown": shutdown}[sys.argv[1]](*sys.argv[2:])
