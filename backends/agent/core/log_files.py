"""Reads logs by byte offset, so that a reader can resume anywhere."""

import functools
import io
import os
import stat
import time
from typing import Callable, Dict, List, Tuple

from .. import registry
from ..protocol import JobRef, logs
from ..protocol.logs import HexSecrets, PieceFacts, ReadFile, ReadJobFile
from ..shared import masking
from ..shared.refusal import Refusal
from . import job_secrets, store
from .handlers import AgentState, Handlers
from .job_files import METRICS, RECORD
from .parts import Finder

CHUNK = 512 * 1024
JOB_FILES = ("log", "usage", METRICS)
QUIET = 5.0  # seconds, after which a letter or two at the end of a log are not held back as a possible secret
_followed: Dict[str, io.FileIO] = {}


def _read(path: str, offset: int, length: int) -> bytes:
    try:
        with open(path, "rb") as file:
            file.seek(offset)
            return file.read(length)
    except FileNotFoundError:
        return b""


def _piece(
    read: Callable[[int, int], bytes],
    size: Callable[[], int],
    offset: int,
    hidden: List[bytes],
    growing: bool,
) -> Tuple[PieceFacts, bytes]:
    """A piece of a file, with where these secrets are in it. `read` takes an offset and a length."""
    margin = max(map(len, hidden), default=0) + 1
    before = min(offset, margin)
    window = read(offset - before, before + CHUNK + margin)
    data, spans = window[before : before + CHUNK], masking.spans(window, hidden)
    begun = masking.begun(window, hidden) if len(window) < before + CHUNK + margin else 0
    if begun >= masking.SURE_START:
        spans.append((len(window) - begun, len(window)))
    elif not growing:
        begun = 0
    return {
        "size": size(),
        "inode": None,
        "secrets": [(start - before, end - before) for start, end in spans],
        "unsure": max(0, min(len(data), before + len(data) - len(window) + begun)),
        "known": sum(map(len, hidden)),
    }, data


def _is_growing(path: str) -> bool:
    try:
        return abs(time.time() - os.stat(path).st_mtime) < QUIET
    except OSError:
        return False


def _read_found(finder: Finder, request: ReadJobFile) -> Tuple[PieceFacts, bytes]:
    descriptor, size, secrets = finder.log(request["job"])
    size *= request["file"] == "log"
    return _piece(
        lambda offset, length: os.pread(descriptor, max(0, min(length, size - offset)), offset),
        lambda: size,
        request["offset"],
        masking.spellings(secrets),
        growing=True,
    )


def _read_any_job(agent: AgentState, request: ReadJobFile) -> Tuple[PieceFacts, bytes]:
    finder = agent.finder_of(request["job"])
    return _read_found(finder, request) if finder else read_job_file(request)


def read_job_file(request: ReadJobFile) -> Tuple[PieceFacts, bytes]:
    """The bytes from an offset, with where the job's secrets are among them."""
    folder, name, offset = store.existing(request["job"]), request["file"], request["offset"]
    if name not in JOB_FILES:
        raise Refusal("a job has no file {!r}".format(name))
    path, hidden = folder.file(name), job_secrets.hidden(folder) if name == "log" else []
    outside = registry.parts_of(folder.read(RECORD)).runner.log(folder) if name == "log" else None
    read, size = outside or (functools.partial(_read, path), functools.partial(folder.size, name))
    return _piece(read, size, offset, hidden, _is_growing(path))


def secrets_of(agent: AgentState, request: JobRef) -> HexSecrets:
    return {"secrets": [secret.hex() for secret in job_secrets.hidden(store.existing(request["job"]))]}


def _hidden_in(path: str) -> List[bytes]:
    """The secrets of the job whose folder holds this file."""
    parent, job = os.path.split(os.path.dirname(os.path.realpath(path)))
    ours = store.JOB_ID.match(job) and parent == os.path.realpath(os.path.join(store.root(), "jobs"))
    return job_secrets.hidden(store.JobFolder(job)) if ours else []


def read_file(agent: AgentState, request: ReadFile) -> Tuple[PieceFacts, bytes]:
    """Any file of the user's, with what shows that it has been truncated or replaced."""
    path = os.path.join(os.path.expanduser("~"), os.path.expanduser(request["path"]))
    try:
        # The file stays open, so that its last lines can still be read after it has been rotated away.
        file = _followed.get(path)
        if file is None or os.fstat(file.fileno()).st_size <= request["have"]:
            if not stat.S_ISREG(os.stat(path).st_mode):
                raise Refusal("{} is not a file".format(path), "name a log file")
            file = _followed[path] = io.FileIO(path)
        descriptor = file.fileno()
        status = os.fstat(descriptor)
        about, data = _piece(
            lambda offset, length: os.pread(descriptor, length, offset),
            lambda: status.st_size,
            request["offset"],
            _hidden_in(path),
            _is_growing(path),
        )
        return {**about, "inode": status.st_ino}, data
    except OSError as error:
        raise Refusal("cannot read {}: {}".format(path, error.strerror), "check the path") from None


HANDLERS = Handlers()
HANDLERS.add(logs.READ_JOB_FILE, _read_any_job)
HANDLERS.add(logs.READ_FILE, read_file)
HANDLERS.add(logs.JOB_SECRETS, secrets_of)
