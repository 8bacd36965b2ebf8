"""Runs a program for its output, with a limit on how long it may take."""

import contextlib
import os
import select
import shutil
import signal
import subprocess
import threading
import time
from typing import IO, Dict, Mapping, NamedTuple, Optional, Sequence, Tuple

Environment = Dict[str, str]
# Where installers put docker and aws, which the PATH of cron or of a bare SSH command may lack.
USUAL_PLACES = ("~/.local/bin", "/usr/local/bin", "/snap/bin")
SLURM_PLACES = ("/opt/slurm/bin", "/usr/local/slurm/bin", "/cm/shared/apps/slurm/current/bin")
SLURM_SETTINGS = ("/etc/slurm/slurm.conf", "/etc/slurm-llnl/slurm.conf", "/run/slurm/conf/slurm.conf")
TIMED_OUT, NOT_FOUND = 124, 127


class Result(NamedTuple):
    status: int
    output: str
    errors: str

    @property
    def said(self) -> str:
        lines = (self.errors.strip() or self.output.strip()).splitlines()
        return "; ".join(filter(None, lines[-3:]))[-600:] or "exit status {}".format(self.status)


def environment(inherited: Optional[Environment] = None) -> Environment:
    kept = inherited or os.environ
    path = kept.get("PATH", os.defpath).split(os.pathsep)
    path += [place for place in map(os.path.expanduser, USUAL_PLACES) if place not in path]
    return dict(kept, PATH=os.pathsep.join(path))


def find(program: str, env: Environment) -> Optional[str]:
    return shutil.which(program, path=env["PATH"])


def may_have_engine(env: Environment) -> bool:
    """Judged from files alone, so that a host with no Docker never pays for a process."""
    client = find("docker", env)
    if not client:
        return False
    sockets = ["/var/run/docker.sock", env.get("XDG_RUNTIME_DIR", "") + "/docker.sock", "~/.docker/contexts"]
    if env.get("DOCKER_HOST") or any(os.path.exists(os.path.expanduser(path)) for path in sockets):
        return True
    with contextlib.suppress(OSError), open(client, "rb") as file:
        return file.read(2) == b"#!"  # A wrapper, such as Podman's, knows its own way there.
    return False


def may_have_slurm(root: str) -> bool:
    """Judged from files alone. A distribution's client that was never set up would only ask DNS."""
    client = shutil.which("squeue", path=os.pathsep.join([environment()["PATH"], *SLURM_PLACES]))
    is_named = os.environ.get("SLURM_CONF") or os.environ.get("SLURM_CONF_SERVER")
    signs = [*SLURM_SETTINGS, os.path.join(root, "slurm")]
    is_sites_own = client and os.path.dirname(client) not in ("/usr/bin", "/bin")
    return bool(client and (is_named or is_sites_own or any(map(os.path.exists, signs))))


def last_output(command: Sequence[str], patience: float, env: Mapping[str, str]) -> Tuple[Optional[int], str]:
    """From the home folder. The exit status, or None if the time ran out, and the end of both streams."""
    done = run(command, env, patience, home(), most=1 << 16)
    return (None, done.output) if done.status == TIMED_OUT else (done.status, done.output + done.errors)


def home() -> str:
    """Where a login would start."""
    return next(filter(os.path.isdir, [os.path.expanduser("~"), "/"]))


def _feed(pipe: IO[bytes], data: bytes) -> None:
    with contextlib.suppress(OSError), pipe:
        pipe.write(data)


def run(
    command: Sequence[str],
    env: Optional[Mapping[str, str]] = None,
    patience: float = 60,
    cwd: str = "/",
    given: bytes = b"",
    most: int = 64 << 20,
) -> Result:
    """With no terminal, so that sudo and other prompts fail at once instead of waiting."""
    pipe = subprocess.PIPE
    try:
        process = subprocess.Popen(
            command, env=env, cwd=cwd, stdin=pipe, stdout=pipe, stderr=pipe, start_new_session=True
        )
    except OSError as error:
        return Result(NOT_FOUND, "", "{}: {}".format(command[0], error.strerror))
    assert process.stdin and process.stdout and process.stderr
    threading.Thread(target=_feed, args=(process.stdin, given), daemon=True).start()
    said = {process.stdout.fileno(): bytearray(), process.stderr.fileno(): bytearray()}
    reading, deadline = list(said), time.monotonic() + patience
    with process.stdout, process.stderr:
        while time.monotonic() < deadline:
            status = process.poll()  # A daemon that it started may keep the pipes open.
            ready = select.select(reading, [], [], 0 if status is not None else 0.05 if reading else 0.002)[0]
            for descriptor in ready:
                chunk = os.read(descriptor, 1 << 16)
                said[descriptor] += chunk
                del said[descriptor][:-most]
                if not chunk:
                    reading.remove(descriptor)
            if status is not None and not ready:
                break
        output, errors = (
            os.fsdecode(bytes(said[each.fileno()])) for each in (process.stdout, process.stderr)
        )
    if process.poll() is not None:
        return Result(process.returncode, output, errors)
    with contextlib.suppress(OSError, subprocess.TimeoutExpired):
        os.killpg(process.pid, signal.SIGKILL)
        process.wait(1)  # A dead mount or a sick driver can make it unkillable.
    return Result(TIMED_OUT, output, "{} gave no answer in {:g} s".format(command[0], patience))
