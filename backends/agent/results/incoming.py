"""The host's end of a push."""

import contextlib
import fcntl
import functools
import hashlib
import os
import stat
import threading
import time
from typing import Dict, List, Optional, Sequence, Tuple

from ..core import store
from ..core.handlers import AgentState, Handlers
from ..protocol import copying as protocol
from ..protocol.copying import (
    PIECE,
    PiecesWritten,
    PushEntry,
    PushOffer,
    PushStep,
    PushSteps,
    SentPiece,
    WritePieces,
)
from ..shared import file_io
from ..shared.refusal import Refusal
from . import pushed
from .drafts import DRAFT, Arrived, Drafts, remove

SAME, LEAVE, SEND = PushStep(do="same"), PushStep(do="leave"), PushStep(do="send")


@functools.lru_cache(maxsize=16)
def _turn_at(folder: str) -> "threading.Lock":
    """Threads that both handle small files spend more on passing the interpreter's lock than they gain."""
    return threading.Lock()


def _shared_draft(path: str, file: PushEntry) -> str:
    """Of a file of several pieces. Any push of this version goes on with it."""
    version = ascii((file["path"], file["stamp"], file.get("changed")))
    return DRAFT.format(path.rpartition("/")[0], hashlib.sha1(version.encode()).hexdigest()[:16])


def _is_there(path: str, stamp: Sequence[int]) -> bool:
    """Whether a push beside this one, or the rest of one that was cut, has finished the file."""
    try:
        return pushed.stamp(os.lstat(path)) == tuple(stamp)
    except FileNotFoundError:
        return False


def _expect(path: str, file: PushEntry) -> None:
    if not _is_there(path, file["stamp"]):
        raise Refusal("the copy of {} was disturbed".format(path), "push again")


def _is_usable(descriptor: int, draft: str, offset: int) -> bool:
    """Waits for its turn at the draft, which may by then be in its place. A hole must not pass for data."""
    with contextlib.suppress(OSError):  # A file system may have no locks.
        fcntl.flock(descriptor, fcntl.LOCK_EX)
    try:
        status = os.stat(draft)
    except FileNotFoundError:
        return False
    return os.path.samestat(status, os.fstat(descriptor)) and status.st_size >= offset


def _mode(file: PushEntry) -> int:
    return file["mode"] & 0o777 | 0o600


def _fill(descriptor: int, path: str, piece: SentPiece, data: memoryview) -> Optional[Tuple[int, int]]:
    """Returns the file's stamp, once it is whole."""
    file = piece["file"]
    try:
        file_io.write_piece(descriptor, piece["offset"], data)
        if piece["offset"] + len(data) < file["stamp"][0]:
            return None
        os.utime(descriptor, ns=(file["stamp"][1],) * 2)
        status, mode = os.fstat(descriptor), _mode(file)
        if status.st_mode & 0o777 != mode:
            os.fchmod(descriptor, mode)
        return pushed.stamp(status)
    except OSError as error:
        raise OSError(error.errno, error.strerror, path) from None


class Destination:
    """The folder that is pushed to, for the length of one request."""

    def __init__(self, name: str) -> None:
        self.folder = os.path.normpath(os.path.join(os.path.expanduser("~"), os.path.expanduser(name)))
        self._inside = os.path.join(os.path.realpath(self.folder), "")
        # All that is there is pitboard's own, so there is nothing to tell a pushed file from.
        self._is_own = self._inside.startswith(os.path.join(os.path.realpath(store.root()), ""))
        self._parents: Dict[str, str] = {}
        self._is_made: Dict[str, bool] = {}  # by a folder's path
        self.written = PiecesWritten(finished=0, saved=[])

    def _path(self, name: str) -> str:
        """With no link among the folders above it."""
        parent, _, own = name.rpartition("/")
        if parent not in self._parents:
            real = os.path.join(os.path.realpath(os.path.join(self.folder, parent)), "")
            if not real.startswith(self._inside) or name.startswith("/"):
                raise Refusal("{} leads out of {}".format(name, self.folder), "ignore it, or remove the link")
            self._parents[parent] = real
        return self._parents[parent] + own

    def make(self) -> None:
        os.makedirs(self._inside, exist_ok=True)

    def _exists(self, folder: str) -> bool:
        if folder not in self._is_made:
            self._is_made[folder] = os.path.lexists(folder or "/")
        return self._is_made[folder]

    def _make(self, folder: str) -> None:
        if not self._exists(folder):
            os.makedirs(folder, exist_ok=True)
            self._is_made.clear()

    def _is_as_pushed(self, name: str, path: str) -> bool:
        return self._is_own or pushed.is_unchanged(os.path.join(self.folder, name), path)

    def consider(self, file: PushEntry, following: str) -> PushStep:
        """Links and empty folders are made at once. For a file, says whether and from where to send it."""
        path = self._path(file["path"])
        parent = path.rpartition("/")[0]
        if "stamp" in file:
            return self._consider_file(file, path) if self._exists(parent) else SEND
        if following.startswith(file["path"] + "/") and not self._exists(path):
            return SAME  # It comes with what it holds.
        self._make(parent)
        if file.get("folder"):
            with contextlib.suppress(FileExistsError):
                os.mkdir(path)
            return SAME if os.path.isdir(path) else LEAVE
        with contextlib.suppress(FileExistsError):
            os.symlink(file["link"], path)
        return SAME if os.path.islink(path) and os.readlink(path) == file["link"] else LEAVE

    def _consider_file(self, file: PushEntry, path: str) -> PushStep:
        try:
            status = os.lstat(path)
        except FileNotFoundError:
            return self._send(file, path)
        size, written = file["stamp"]
        if not stat.S_ISREG(status.st_mode):
            return LEAVE
        if status.st_size == size and status.st_mtime_ns == written:
            return SAME
        # What the host changed last, such as a checkpoint, is not replaced by something older.
        is_newer = status.st_mtime_ns > written and not self._is_as_pushed(file["path"], path)
        step = LEAVE if is_newer else self._send(file, path)
        return {**step, "digest": file_io.digest_of(path)} if status.st_size == size else step

    def _send(self, file: PushEntry, path: str) -> PushStep:
        if file["stamp"][0] > PIECE:
            with contextlib.suppress(FileNotFoundError):
                return {"do": "send", "offset": os.path.getsize(_shared_draft(path, file))}
        return SEND

    def write_small(self, pieces: Sequence[Tuple[SentPiece, memoryview]]) -> None:
        drafts, turn = Drafts(self._exists), _turn_at(self.folder)
        try:
            with turn:
                for piece, data in pieces:
                    self._write_draft(drafts, piece, data)
            drafts.flush()
            with turn:
                placed, left = drafts.place_folders()
                self._note(placed)
                self._place(left)
        except BaseException:
            drafts.drop_files()
            raise
        finally:
            drafts.drop_folders()

    def _write_draft(self, drafts: Drafts, piece: SentPiece, data: memoryview) -> None:
        file = piece["file"]
        path = self._path(file["path"])
        draft, whole = drafts.of_file(path)
        # To a file system that ignores case, two names may be one.
        descriptor = os.open(draft, os.O_WRONLY | os.O_CREAT | os.O_TRUNC, _mode(file))
        try:
            stamp = _fill(descriptor, path, piece, data)
            assert stamp, "a small file comes in one piece"
        except BaseException:
            remove(draft)
            raise
        finally:
            os.close(descriptor)
        whole.append(Arrived(file["path"], path, draft, stamp))

    def write_large(self, piece: SentPiece, data: memoryview) -> None:
        file, path = piece["file"], self._path(piece["file"]["path"])
        draft = _shared_draft(path, file)
        self._make(path.rpartition("/")[0])
        if piece.get("abandon"):
            return remove(draft)
        if _is_there(path, file["stamp"]):
            return remove(draft)
        try:
            descriptor = os.open(draft, os.O_WRONLY | (0 if piece["offset"] else os.O_CREAT), 0o600)
        except FileNotFoundError:
            return _expect(path, file)
        try:
            if not _is_usable(descriptor, draft, piece["offset"]):
                return _expect(path, file)
            stamp = _fill(descriptor, path, piece, data)
            if stamp:
                file_io.flush([draft])
                self._place([Arrived(file["path"], path, draft, stamp)])
        finally:
            os.close(descriptor)

    def _set_aside(self, file: Arrived) -> str:
        import tempfile  # slow to load, and seldom needed

        shelf = os.path.join(self.folder, pushed.REPLACED, os.path.dirname(file.name))
        os.makedirs(shelf, exist_ok=True)
        saved = os.path.join(
            tempfile.mkdtemp("", time.strftime("%Y%m%d-"), shelf), os.path.basename(file.path)
        )
        os.rename(file.path, saved)
        return saved

    def _place(self, arrived: List[Arrived]) -> None:
        placed = []
        try:
            for file in arrived:
                self._make(file.path.rpartition("/")[0])
                if os.path.lexists(file.path) and not (
                    _is_there(file.path, file.stamp) or self._is_as_pushed(file.name, file.path)
                ):
                    self.written["saved"].append((file.name, self._set_aside(file)))
                os.replace(file.draft, file.path)
                placed.append(file)
        finally:
            self._note(placed)

    def _note(self, placed: List[Arrived]) -> None:
        self.written["finished"] += len(placed)
        if not self._is_own:
            pushed.note({file.path: file.stamp for file in placed})


def offer(agent: AgentState, request: PushOffer) -> PushSteps:
    """With no files it only says where the folder is, and writes nothing."""
    target = Destination(request["folder"])
    if os.path.exists(target.folder) and not os.path.isdir(target.folder):
        raise Refusal("{} is not a folder".format(target.folder), "name another with --to")
    files, is_new = request["files"], not os.path.lexists(target.folder)
    if files:
        store.note_activity()
        target.make()
    following = [file["path"] for file in files[1:]] + [""]
    return {"folder": target.folder, "is_new": is_new, "files": list(map(target.consider, files, following))}


def write_pieces(agent: AgentState, request: WritePieces) -> PiecesWritten:
    store.note_activity()
    target, data, start = Destination(request["folder"]), memoryview(request["payload"]), 0
    target.make()
    small = []
    for piece in request["pieces"]:
        own, start = data[start : start + piece["length"]], start + piece["length"]
        if piece["file"]["stamp"][0] > PIECE:
            target.write_large(piece, own)
        elif not piece.get("abandon"):
            small.append((piece, own))
    target.write_small(small)
    return target.written


HANDLERS = Handlers()
HANDLERS.add(protocol.OFFER, offer)
HANDLERS.add(protocol.WRITE_PIECES, write_pieces)
