"""Our copies of checkpoints, each in a folder kept/copy-N of a job's, and described in its kept.json."""

import contextlib
import errno
import fcntl
import os
import re
import shutil
import sys
from typing import ContextManager, List, NamedTuple, Optional, Sequence, Tuple

from ..core import store
from ..core.machine import names_in
from ..core.store import JobFolder
from . import integrity, matching, save_files
from .matching import Checkpoint
from .notes import KEPT, CopyFacts, KeptNotes, Signature, as_signature

BESIDE = ".pitboard-kept"  # next to the checkpoints, for a copy that the job's folder has no room for
FICLONE = 0x40049409
_SLOT = re.compile(r"copy-[0-9]+\Z")


class Copy(NamedTuple):
    folder: JobFolder
    slot: str
    facts: CopyFacts

    @property
    def path(self) -> str:
        return os.path.join(self.folder.file(KEPT), self.slot, self.facts["name"])

    @property
    def signature(self) -> Signature:
        return as_signature(self.facts["signature"])

    def is_twin(self) -> bool:
        """Whether the original is still as it was."""
        original = self.facts["original"]
        # A power cut can leave a file its size and its time, and nothing else.
        return save_files.signature(original) == self.signature and _is_whole(original)

    def is_as_made(self) -> bool:
        return save_files.signature(self.path) == as_signature(self.facts["as_made"])

    def new_saves(self) -> List[str]:
        """What a job that was given this copy has saved over it or beside it."""
        folder = os.path.dirname(self.path)
        beside = {os.path.join(folder, name) for name in names_in(folder)} - set(save_files.of(self.path))
        return [*sorted(beside), *[self.path] * (not self.is_as_made())]

    def pin(self) -> None:
        self.facts["pinned"] = True
        _describe(self.folder, self.slot, self.facts)

    def forget(self) -> None:
        """Removes even a spare one, and its description, of which a long job would gather thousands."""
        self._replace(facts={**self.facts, "spare": False}).remove()
        if not os.path.exists(self.path):
            described = self.folder.read(KEPT)["copies"]
            self.folder.update(KEPT, KeptNotes(copies={k: v for k, v in described.items() if k != self.slot}))

    def put_back(self) -> None:
        """Where it was saved, over whatever is there. Each file is replaced whole."""
        slot, original = os.path.join(self.folder.file(KEPT), self.slot), self.facts["original"]
        base = original[: -len(self.facts["name"])]
        for file in (file for part in save_files.of(self.path) for file in integrity.files_in(part)):
            target = os.path.join(base, os.path.relpath(file, slot))
            draft = os.path.join(os.path.dirname(target), ".pitboard-{}.part".format(os.urandom(4).hex()))
            try:
                duplicate(file, draft)
                _sync(draft)
                os.replace(draft, target)
            finally:
                with contextlib.suppress(FileNotFoundError):
                    os.unlink(draft)

    def remove_if_twin(self) -> bool:
        if not self.is_twin():
            return False
        for part in save_files.of(self.facts["original"]):
            for file in integrity.files_in(part):
                _sync(file)
        self.remove()
        return True

    def remove(self) -> None:
        if self.facts.get("spare") or self.new_saves():  # Those are the user's.
            return
        _remove(os.path.join(self.folder.file(KEPT), self.slot))
        with contextlib.suppress(OSError):
            os.rmdir(self.folder.file(KEPT))


def _is_whole(path: str) -> bool:
    return save_files.fault(path) in (None, integrity.UNCHECKED)


def _describe(folder: JobFolder, slot: str, facts: CopyFacts) -> None:
    folder.update(KEPT, KeptNotes(copies={**folder.read(KEPT).get("copies", {}), slot: facts}))


def _remove(slot: str) -> None:
    real = os.readlink(slot) if os.path.islink(slot) else slot
    shutil.rmtree(real, ignore_errors=True)
    if os.path.islink(slot):
        os.unlink(slot)
        with contextlib.suppress(OSError):
            os.rmdir(os.path.dirname(real))


def locked(folder: JobFolder) -> ContextManager[bool]:
    """Held to rely on a copy that the job was given, and to remove one."""
    return store.locked(folder.file(KEPT + ".lock"))


def of(folder: JobFolder) -> List[Copy]:
    described = folder.read(KEPT).get("copies", {})
    found = [Copy(folder, slot, facts) for slot, facts in described.items() if _SLOT.match(slot)]
    return [each for each in found if os.path.exists(each.path)]


def undescribed(folder: JobFolder, originals: Sequence[str]) -> List[str]:
    """Copies that lie in kept/ itself, apart from any whose original is still as it was."""

    def is_twin(copy: str, path: str) -> bool:
        same = os.path.basename(copy) == os.path.basename(path)
        return same and matching.signature(copy) == matching.signature(path) and _is_whole(path)

    found = [os.path.join(folder.file(KEPT), name) for name in names_in(folder.file(KEPT))]
    loose = [path for path in sorted(found) if not _SLOT.match(os.path.basename(path).lstrip("."))]
    return [copy for copy in loose if not any(is_twin(copy, path) for path in originals)]


def spare(folder: JobFolder, originals: Sequence[str]) -> List[str]:
    """All that the job has kept and that exists nowhere else."""
    described = [part for each in of(folder) if not each.is_twin() for part in save_files.of(each.path)]
    return [
        *described,
        *(path for each in of(folder) for path in each.new_saves()),
        *undescribed(folder, originals),
    ]


def _intact(chain: Sequence[JobFolder]) -> List[Copy]:
    return [copy for folder in chain for copy in of(folder) if copy.is_as_made()]


def at(chain: Sequence[JobFolder], path: str) -> Optional[Copy]:
    return next((copy for copy in _intact(chain) if copy.path == path), None)


def find(chain: Sequence[JobFolder], path: str) -> Optional[Copy]:
    """A copy that holds the same as this save, which may itself be one."""
    source = at(chain, path)
    original = source.facts["original"] if source else path
    alike = (copy for copy in _intact(chain) if copy.facts["original"] == original and copy.path != path)
    return next((c for c in alike if (c.signature == source.signature if source else c.is_twin())), None)


def size_of(path: str) -> int:
    return sum(size for _, size, _ in save_files.signature(path))


def room_for(folder: JobFolder, path: str) -> int:
    """The most that is free in a place where its copy could go."""
    return max(shutil.disk_usage(each).free for each in (folder.path, os.path.dirname(path)))


def _reflink(source: str, target: str) -> None:
    if sys.platform != "linux":
        raise OSError(errno.EOPNOTSUPP, "no reflinks")
    with open(source, "rb") as original, open(target, "wb") as copy:
        fcntl.ioctl(copy.fileno(), FICLONE, original.fileno())


def _sync(path: str) -> None:
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)


def duplicate(file: str, target: str, reflink: bool = False) -> None:
    os.makedirs(os.path.dirname(target), exist_ok=True)
    (_reflink if reflink else shutil.copyfile)(file, target)
    shutil.copystat(file, target)


def _fill(draft: str, files: Sequence[str], base: str, reflink: bool) -> None:
    store.make_private(draft)
    if not reflink and shutil.disk_usage(draft).free < sum(map(os.path.getsize, files)) * 1.1:
        raise OSError(errno.ENOSPC, "the disk has no room for it")
    for file in files:
        target = os.path.join(draft, os.path.relpath(file, base))
        duplicate(file, target, reflink)
        _sync(target)


def _ways(folder: JobFolder, slot: str, path: str) -> List[Tuple[str, bool]]:
    """Where to put a copy, and whether as a reflink. A script may well clear its own output folder."""
    own = os.path.join(folder.file(KEPT), "." + slot)
    beside = os.path.join(os.path.dirname(path), BESIDE, "{}-{}".format(folder.id, slot))
    return [(own, True), (own, False), (beside, True), (beside, False)]


def make(
    folder: JobFolder, save: Checkpoint, writer: Optional[str], source: Optional[Copy], spare: bool = False
) -> Optional[Copy]:
    """None if the save changed meanwhile. `writer` is the id of its job, and `source` the copy that it is."""
    used = [int(each[len("copy-") :]) for each in folder.read(KEPT).get("copies", {}) if _SLOT.match(each)]
    slot = "copy-{}".format(max(used, default=0) + 1)
    place = os.path.join(store.make_private(folder.file(KEPT)), slot)
    signature, members = save_files.signature(save.path), save_files.of(save.path)
    base = os.path.commonpath(list(map(os.path.dirname, members)))
    files = [file for part in members for file in integrity.files_in(part)]
    name, failure = os.path.relpath(save.path, base), None
    for draft, reflink in _ways(folder, slot, save.path):
        try:
            _remove(draft)
            _fill(draft, files, base, reflink)
            if save_files.signature(save.path) != signature or not _is_whole(os.path.join(draft, name)):
                return None
            facts: CopyFacts = {
                "original": source.facts["original"] if source else save.path,
                "name": name,
                "written": save.written,
                "writer": writer,
                "signature": source.facts["signature"] if source else signature,
                "as_made": save_files.signature(os.path.join(draft, name)),
            }
            if spare:
                facts["spare"] = True
            _describe(folder, slot, facts)
            (os.rename if os.path.dirname(draft) == folder.file(KEPT) else os.symlink)(draft, place)
            store.sync_folder(folder.file(KEPT))
            return Copy(folder, slot, facts)
        except FileNotFoundError:  # The job may delete it as it saves the next.
            return None
        except OSError as error:
            failure = failure or (None if reflink else error)
        finally:
            if os.path.realpath(place) != os.path.realpath(draft):
                _remove(draft)
                if os.path.basename(os.path.dirname(draft)) == BESIDE:
                    with contextlib.suppress(OSError):
                        os.rmdir(os.path.dirname(draft))
    assert failure
    raise failure
