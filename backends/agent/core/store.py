"""A job's folder on its host. Each file has one writer and is replaced by rename.

record.json   what was asked for, with secrets masked
secrets.json  the same unmasked, and the job's environment; secrets.found has any that turned up later
run.json      the supervisor and the first process
stop.json     the intent to stop, synced before any signal
exit.json     how the first process ended; until then exit.room holds space for it
signalled.json  the processes that a stop has told, so that none is told twice
log           standard output and error; log.room holds space for its last lines
gap, thinned  the log cannot be written at present; lines have been dropped from it
usage         a line every few seconds: time, size of the log, GPU use
metrics       the scalars of its metric files; metrics.json names those, and losses repeats some as text
pace.json     its latest use of GPU, CPU and disk, and what limits it
kept/         copies of checkpoints; kept.json tells of their originals, and of how its successor should start
set-aside/    what it wrote, if it saved no checkpoint and was started again
proof.json    whether it went on from its checkpoint
rate.json     the learning rate that it went on with, if it was given a new one
code.json     the source that it ran, in the store of `source.versions`
packages.json  the versions in its Python environment
pulled.json   in the first job of a chain: what its results were when last pulled
race.json     of a DeepRacer job: its containers, phase and workers
successor.json  an increment that has stopped it, until the next job has started
restart.json  what went wrong with a job that may be restarted, and what came of that
stacks.json   where its ranks were, if it was ended for hanging
marks.json    its star and its note
move.json     the host that it is moving to, while it waits
anchor.json   the shell that keeps a login open for it

When its host cuts it short, also:
interruption.json  why
resume.json        whether it was then continued, or why not
unwanted           it was killed, so it must not be resumed
"""

import contextlib
import errno
import fcntl
import os
import re
import sys
from typing import Iterator, List, Optional, cast

from ..protocol.record import Record
from ..shared import wire
from ..shared.refusal import Code, Refusal
from ..shared.wire import Json
from . import validation
from .job_files import RECORD, Content, JsonFile

VERSION = 1
TRANSFER = "transfer"  # in the root: touched while files are being copied, or a group is being restarted
LONGEST_SILENCE = 30.0  # seconds between two lines of a running job's `usage`
PYTHON = (sys.executable, "-I", "-B", "-S")  # runs a kept copy of the agent, apart from the user's packages
JOB_ID = re.compile(r"[0-9a-f]{8,32}\Z")


def root() -> str:
    base = os.environ.get("XDG_STATE_HOME", "")
    return os.path.join(base if os.path.isabs(base) else os.path.expanduser("~/.local/state"), "pitboard")


def agent_copy(agent: str) -> str:
    """The kept copy that a job's supervisor runs from."""
    return os.path.join(root(), "agents", agent + ".py")


def read_agent(agent: str) -> bytes:
    with open(agent_copy(agent), "rb") as file:
        return file.read()


def is_from_newer_release(record: Record) -> bool:
    return (record.get("version") or 0) > VERSION


def make_private(folder: str) -> str:
    if not os.path.isdir(folder):
        make_private(os.path.dirname(folder))
        with contextlib.suppress(FileExistsError):
            os.mkdir(folder, 0o700)
    return folder


def open_private(path: str, flags: int) -> int:
    return os.open(path, flags | os.O_CREAT, 0o600)


def touch(path: str) -> None:
    """Makes an empty file, for which even a full disk has room, unless there is one."""
    os.close(open_private(path, os.O_WRONLY))


def note_activity() -> None:
    """Keeps an instance from powering off as idle while a cockpit is at work on it."""
    with contextlib.suppress(OSError):
        path = os.path.join(make_private(root()), TRANSFER)
        touch(path)
        os.utime(path)


def read_json(path: str) -> Json:
    """Empty if the file is missing or damaged."""
    try:
        with open(path, "rb") as file:
            return wire.loads(file.read())
    except (OSError, ValueError):
        return {}


def replace_file(path: str, content: bytes) -> None:
    draft = "{}.{}.tmp".format(path, os.urandom(4).hex())
    try:
        with open(draft, "wb", opener=open_private) as file:
            file.write(content)
            file.flush()
            os.fsync(file.fileno())
        os.replace(draft, path)
    finally:
        with contextlib.suppress(FileNotFoundError):
            os.unlink(draft)
    sync_folder(os.path.dirname(path))


def sync_folder(path: str) -> None:
    folder = os.open(path, os.O_RDONLY)
    with contextlib.suppress(OSError):  # Some file systems cannot sync a folder.
        os.fsync(folder)
    os.close(folder)


@contextlib.contextmanager
def locked(path: str, wait: bool = True) -> Iterator[bool]:
    """Yields whether the lock is held, which it always is after waiting."""
    descriptor = open_private(path, os.O_RDWR)
    try:
        held = True
        try:
            fcntl.flock(descriptor, fcntl.LOCK_EX | (0 if wait else fcntl.LOCK_NB))
        except OSError as error:
            # A file system that has no locks should not make jobs impossible.
            held = error.errno in (errno.ENOLCK, errno.ENOSYS, errno.EOPNOTSUPP)
        yield held
    finally:
        os.close(descriptor)


class JobFolder:
    def __init__(self, job_id: str, path: Optional[str] = None) -> None:
        if not JOB_ID.match(job_id):
            raise Refusal("{!r} is not a job id".format(job_id))
        self.id = job_id
        self.path = path or os.path.join(root(), "jobs", job_id)

    def file(self, name: str) -> str:
        return os.path.join(self.path, name)

    def json_path(self, name: JsonFile[Content]) -> str:
        return self.file(name + ".json")

    def has(self, name: JsonFile[Content]) -> bool:
        """Even as an empty file, which is all that a full disk allows."""
        return os.path.exists(self.json_path(name))

    def exists(self) -> bool:
        return self.has(RECORD)

    def read(self, name: JsonFile[Content]) -> Content:
        """Empty if the file is missing or damaged."""
        return cast(Content, validation.understood(name, read_json(self.json_path(name))))

    def update(self, name: JsonFile[Content], values: Content) -> None:
        """Keeps the keys that it does not know, which a later release may have written."""
        path = self.json_path(name)
        replace_file(path, wire.dumps({**read_json(path), **values}))

    def size(self, name: str) -> int:
        try:
            return os.stat(self.file(name)).st_size
        except OSError:
            return 0


def job_folders() -> List[JobFolder]:
    jobs = os.path.join(root(), "jobs", "")
    try:
        names = os.listdir(jobs)
    except FileNotFoundError:
        return []
    return [JobFolder(name, jobs + name) for name in names if JOB_ID.match(name)]


def existing(job_id: str) -> JobFolder:
    folder = JobFolder(job_id)
    if not folder.exists():
        raise Refusal("there is no job {} on this host".format(job_id), code=Code.NO_SUCH_JOB)
    return folder
