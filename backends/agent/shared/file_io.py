"""Reads a file that may be changing, and makes many written files durable, at either end of a copy."""

import contextlib
import functools
import hashlib
import os
import sys
import time
from typing import Any, Dict, Iterable, List, Optional, Tuple

TICK = 0.02  # Two writes that are closer than this may leave a file with the same times.
SETTLED = 2.0  # seconds. On the coarsest file systems, what is younger may change again and keep its times.
FEW = 16  # files, which are flushed one by one rather than with all that other programs have written
# ext4, XFS, Btrfs, F2FS, tmpfs and overlayfs. On some others, such as FUSE, syncfs does not reach the disk.
FLUSHED_AS_A_WHOLE = (0xEF53, 0x58465342, 0x9123683E, 0xF2F52010, 0x01021994, 0x794C7630)


def read_piece(path: str, offset: int, length: int) -> Tuple[os.stat_result, bytes]:
    """The bytes, and the file's status after them. They are of the version that had those times before."""
    descriptor = os.open(path, os.O_RDONLY | os.O_NONBLOCK)  # A pipe may have taken its name.
    try:
        began = time.time()
        data, status = os.pread(descriptor, length, offset), os.fstat(descriptor)
        is_large, is_fresh = status.st_size > length, abs(began - status.st_ctime) < TICK
        if offset or not (is_large or is_fresh):
            return status, data
        if (
            is_large
        ):  # A program that has mapped the file changes its times only when it writes to a clean page.
            with contextlib.suppress(OSError):
                os.fsync(descriptor)
        time.sleep(TICK * is_fresh)
        data = os.pread(descriptor, length, offset)
        return os.fstat(descriptor), data
    finally:
        os.close(descriptor)


def write_piece(descriptor: int, offset: int, data: memoryview) -> None:
    while data:
        written = os.pwrite(descriptor, data, offset)
        data, offset = data[written:], offset + written


def digest_of(path: str) -> str:
    digest = hashlib.sha256()
    with open(path, "rb", buffering=0) as file:
        for piece in iter(lambda: file.read(1 << 18), b""):
            digest.update(piece)
    return digest.hexdigest()


@functools.lru_cache(maxsize=None)
def _libc() -> Optional[Any]:
    try:
        import ctypes
    except ImportError:  # A Python may be built without it.
        return None
    with contextlib.suppress(OSError):
        library = ctypes.CDLL(None)
        return library if sys.platform == "linux" and hasattr(library, "syncfs") else None
    return None


def _flush_file_system(path: str) -> bool:
    library = _libc()
    if library is None:
        return False
    import ctypes

    facts = (ctypes.c_ulong * 64)()  # room for a struct statfs, which starts with the type
    descriptor = os.open(path, os.O_RDONLY)
    try:
        is_known = library.fstatfs(descriptor, facts) == 0 and facts[0] in FLUSHED_AS_A_WHOLE
        return bool(is_known and library.syncfs(descriptor) == 0)
    finally:
        os.close(descriptor)


def _flush_one(path: str) -> None:
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    except OSError:
        if not os.path.isdir(path):  # Some file systems cannot flush a folder.
            raise
    finally:
        os.close(descriptor)


def flush(paths: Iterable[str]) -> None:
    """Returns once these files or folders would outlast a loss of power."""
    by_folder: Dict[str, List[str]] = {}
    for path in paths:
        by_folder.setdefault(path.rpartition("/")[0], []).append(path)
    by_device: Dict[int, List[str]] = {}
    for inside in by_folder.values():
        by_device.setdefault(os.stat(inside[0]).st_dev, []).extend(inside)
    for together in by_device.values():
        if len(together) <= FEW or not _flush_file_system(together[0]):
            for path in together:
                _flush_one(path)
