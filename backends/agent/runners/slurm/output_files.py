"""The log of a job that was submitted by hand. It is read where Slurm writes it, and never copied.

With a second file for errors, the lines of both are taken in the order that they were noticed. The job's
`usage` says how far each file had got at each look.
"""

import contextlib
import os
import re
import time
from typing import List, Match, Optional, Sequence, Tuple

from ...core import store
from ...core.machine import read_bytes
from ...core.store import JobFolder
from ...shared import wire
from . import client
from .client import Row

LONGEST_LINE = 64 * 1024


def path_of(pattern: str, row: Row) -> str:
    """As sbatch fills it in."""
    if row["array"] and pattern == os.path.join(row["cwd"], "slurm-{}.out".format(row["number"])):
        pattern = "slurm-%A_%a.out"  # squeue names the usual file wrongly for an array.
    values = {
        "A": row["array"] or row["number"],
        "a": row["tasks"] or "4294967294",
        "j": row["number"],
        "J": row["number"],
        "N": row["first_node"] or "",
        "u": client.user_name(os.getuid()),
        "x": row["name"],
        "s": "batch",
        "n": "0",
        "t": "0",
        "%": "%",
    }

    def filled(found: Match[str]) -> str:
        value = values.get(found.group(2)) or found.group()
        return value.zfill(min(10, int(found.group(1) or 0))) if value.isdecimal() else value

    name = pattern.replace("\\", "") if "\\" in pattern else re.sub(r"%(\d{0,3})(.)", filled, pattern)
    return os.path.join(row["cwd"], name)


def paths_of(row: Row) -> List[str]:
    paths = (path_of(each, row) for each in row["outputs"])
    return list(dict.fromkeys(each for each in paths if not each.startswith("/dev/")))


def _size(path: str) -> int:
    return os.path.getsize(path) if os.path.isfile(path) else 0


def _whole_lines(path: str, size: int) -> int:
    start = max(0, size - LONGEST_LINE)
    tail = read_bytes(path, size - start, start)
    end = max(tail.rfind(b"\n"), tail.rfind(b"\r")) + 1
    return start + end if end or not start else size


def _sizes_in(lines: bytes) -> List[List[int]]:
    found = re.findall(rb'"parts": ?\[([\d, ]+)\]', lines)
    return [[int(size) for size in each.split(b",")] for each in found]


def _last_look(folder: JobFolder) -> List[int]:
    return next(reversed(_sizes_in(read_bytes(folder.file("usage"), 400, folder.size("usage") - 400))), [])


def _note(folder: JobFolder, at: float, sizes: Sequence[int]) -> None:
    with open(folder.file("usage"), "ab", opener=store.open_private) as file:
        file.write(wire.dumps({"time": round(at, 2), "log": sum(sizes), "parts": list(sizes)}) + b"\n")


def look(folder: JobFolder, paths: Sequence[str], started: float, ended: Optional[float] = None) -> None:
    if not paths:
        return
    link, last = folder.file("log"), _last_look(folder)
    if not os.path.islink(link) or os.readlink(link) != paths[0]:
        with contextlib.suppress(FileNotFoundError):
            os.unlink(link)
        os.symlink(paths[0], link)
    sizes = [_size(each) if ended else _whole_lines(each, _size(each)) for each in paths]
    if not last or any(now < before for now, before in zip(sizes, last)):  # A requeue may truncate them.
        _note(folder, started, [0] * len(paths))
    if sizes != last:
        _note(folder, ended or time.time(), sizes)


class MergedLog:
    def __init__(self, folder: JobFolder, paths: Sequence[str]) -> None:
        self._folder, self._paths = folder, paths

    def size(self) -> int:
        return sum(_last_look(self._folder))

    def _pieces(self) -> List[Tuple[str, int, int]]:
        pieces: List[Tuple[str, int, int]] = []
        done = [0] * len(self._paths)
        for sizes in _sizes_in(read_bytes(self._folder.file("usage"), -1)):
            if not any(sizes):
                pieces, done = [], sizes
            pieces += [each for each in zip(self._paths, done, sizes) if each[2] > each[1]]
            done = list(map(max, done, sizes))
        return pieces

    def read(self, offset: int, length: int) -> bytes:
        data = b""
        for path, start, end in self._pieces():
            if offset < end - start and len(data) < length:
                data += read_bytes(path, min(length - len(data), end - start - offset), start + offset)
            offset = max(0, offset - (end - start))
        return data
