"""Lists the files that make up one save, and checks that all are there and were saved together."""

import contextlib
import functools
import glob
import os
import re
import time
from collections import Counter
from typing import Dict, List, Optional, Sequence, Set, Tuple

from ..core.machine import names_in
from ..shared.file_io import SETTLED
from . import integrity, layouts, naming, position
from .notes import Signature

SLOWEST_WRITE = 2e6  # bytes a second
_PROCESSES = re.compile(r"(?:--nproc[-_]per[-_]node|--num[-_](?:gpus|processes)|\s-np)[= ]([0-9]{1,4})\b")
_MODEL_PARALLEL = re.compile(r"(?<![a-z])[mt]p_rank_?0*[1-9]")


def _other_ranks(path: str) -> List[str]:
    split = naming.around_rank(path)
    if not split:
        return []
    before, _, after = split
    found = glob.glob(glob.escape(before) + "[0-9]*" + glob.escape(after))
    return [each for each in found if each[len(before) : len(each) - len(after)].isdigit()]


class _Names:
    """Those of a folder, so sorted that each of thousands of saves finds its own at once."""

    def __init__(self, folder: str, *_version: int) -> None:
        self.by_stem: Dict[str, List[str]] = {}
        self.optimisers: Dict[Tuple[int, ...], List[str]] = {}  # by the numbers in them
        for name in names_in(folder):
            self.by_stem.setdefault(os.path.splitext(name)[0], []).append(name)
            if naming.OPTIMISER.search(name):
                self.optimisers.setdefault(tuple(naming.counters(name)), []).append(name)


_settled_names = functools.lru_cache(maxsize=8)(_Names)


def _names_of(folder: str) -> _Names:
    with contextlib.suppress(OSError):
        status = os.stat(folder)
        if time.time() - status.st_ctime > SETTLED:
            return _settled_names(folder, status.st_ino, status.st_ctime_ns)
    return _Names(folder)


def _companions(path: str) -> List[str]:
    """An optimiser saved beside its model, or the same name with another ending."""
    folder, own = os.path.split(path)
    stem, beside = os.path.splitext(own)[0], _names_of(folder)
    alike = beside.by_stem.get(stem, [])
    names = [name for name in alike if not naming.counters(name[len(stem) :])[:1] or "-of-" in name]
    if not (naming.OPTIMISER.search(own) or naming.ASIDE.search(own)):
        names += [
            name for name in beside.optimisers.get(tuple(naming.counters(own)), ()) if name not in alike
        ]
    wanted = [name for name in names if not (naming.is_extra(name) or integrity.is_temporary(name))]
    return [os.path.join(folder, name) for name in wanted]


def of(path: str) -> List[str]:
    """The save itself, with the other ranks' files and those that go with it."""
    beside = [] if os.path.isdir(path) else list(filter(os.path.isfile, _companions(path)))
    return sorted({path, *_other_ranks(path), *beside})


def signature(path: str) -> Signature:
    """Of all its parts, named from the folder itself or from the folder that the file is in."""
    base = path if os.path.isdir(path) else os.path.dirname(path)
    try:
        stats = [(file, os.stat(file)) for part in of(path) for file in integrity.files_in(part)]
    except OSError:
        return ()
    return tuple((os.path.relpath(file, base), stat.st_size, stat.st_mtime_ns) for file, stat in stats)


def fault(path: str) -> Optional[str]:
    """As `integrity.fault`, of all its parts."""
    faults = {part: integrity.fault(part) for part in of(path)}
    if faults[path] not in (None, integrity.UNCHECKED):
        return faults[path]
    for part, found in faults.items():
        is_marker = found == "empty" and not part.endswith(naming.WEIGHTS)
        if found not in (None, integrity.UNCHECKED) and not is_marker:
            return "{} is {}".format(os.path.basename(part), found)
    shard = layouts.lacking_shard(os.path.basename(path), list(map(os.path.basename, faults)))
    if shard:
        return "it lacks " + shard
    return layouts.marked_beside(path) or (faults[path] if len(faults) == 1 else integrity.UNCHECKED)


def processes_in(command: Sequence[str]) -> int:
    """How many ranks the command starts on this host, if it says."""
    found = _PROCESSES.search(" ".join(command))
    return int(found.group(1)) if found else 0


def lacking_rank(files: Signature, processes: int) -> Optional[str]:
    ranks: Dict[Tuple[str, str], Set[int]] = {}
    for name, _, _ in files:
        split = naming.around_rank(name)
        if split and "-of-" not in name and not naming.is_extra(name):
            ranks.setdefault((split[0], split[2]), set()).add(split[1])
    if any(_MODEL_PARALLEL.search(name) for name, _, _ in files):
        processes = 0
    for saved in ranks.values():
        # Rank 0 alone often saves for all, and a lone rank 8 may be that of a low-rank adapter.
        if saved != {0} and (0 in saved or max(saved) < processes):
            lacking = set(range(max(processes, max(saved) + 1))) - saved
            if lacking:
                return "it lacks the file of rank {}".format(min(lacking))
    return None


def _contents(files: Signature) -> "Counter[str]":
    wanted = [name for name, _, _ in files if not naming.is_extra(name)]
    return Counter(
        naming.family(name) for name in wanted if not integrity.is_temporary(name) or name[0] == "."
    )


def lacking(files: Signature, older: Sequence[Signature]) -> Optional[str]:
    """A save stopped between two files lacks some that earlier ones have. `older` is newest first."""
    contents = _contents(files)
    for age, earlier in enumerate(map(_contents, older)):
        # What several saves in a row do without is no part of a save, unless it holds weights.
        missing = [name for name in earlier - contents if age < 2 or naming.is_state(name)]
        if missing and not contents - earlier:
            own = {name for name, _, _ in files}
            alike = [name for name, _, _ in older[age] if naming.family(name) == min(missing)]
            return "it lacks a file like " + max(alike, key=lambda name: (name not in own, name))
    return None


def _sizes(files: Signature) -> Dict[str, int]:
    return {name: size for name, size, _ in files if len(files) == 1 or not naming.is_extra(name)}


def is_shorter(path: str, files: Signature, before: Signature, share: float) -> bool:
    """Whether it has under this share of an earlier save's bytes, in a format that hides its end."""
    base, now = path if os.path.isdir(path) else os.path.dirname(path), _sizes(files)
    return sum(now.values()) < sum(_sizes(before).values()) * share and any(
        size and integrity.fault(os.path.join(base, name)) == integrity.UNCHECKED
        for name, size in now.items()
    )


def _rewritten_each_time(name: str) -> bool:
    return bool(naming.OPTIMISER.search(os.path.basename(name)) or naming.around_rank(name))


def of_two_steps(path: str, files: Signature) -> Optional[str]:
    base = path if os.path.isdir(path) else os.path.dirname(path)
    names = [name for name, _, _ in files if naming.is_state(name) and not re.search("random|rng", name)]
    if len(names) < 2 or naming.counters(os.path.basename(path)):
        return None
    steps = {name: position.of_file(os.path.join(base, name)).get(position.STEP) for name in names[:16]}
    known = sorted(
        (step, name) for name, step in steps.items() if step is not None and not naming.counters(name)
    )
    if known and known[-1][0] - known[0][0] > 1:  # One file may count from 0, and another from 1.
        return "{} is of step {:.0f} and {} of step {:.0f}".format(*known[-1][::-1], *known[0][::-1])
    return None


def left_behind(path: str, files: Signature, since: float) -> Optional[str]:
    """A file so much older than the rest of its save that it may belong to the save before."""
    if naming.counters(os.path.basename(path)):  # It is not written in place.
        return None
    state = sorted((at / 1e9, name) for name, _, at in files if naming.is_state(name) and at / 1e9 >= since)
    writing = 1 + sum(size for _, size, _ in files) / SLOWEST_WRITE
    old = [name for at, name in state if _rewritten_each_time(name) and state[-1][0] - at > writing]
    return "{} is older than {}".format(old[0], state[-1][1]) if old else None


def is_half_rewritten(before: Signature, after: Signature) -> bool:
    """Whether some of the files of a save have been replaced since `before`, and others have not."""
    now = {name: (size, at) for name, size, at in after}
    state = [(name, size, at) for name, size, at in before if naming.is_state(name) and name in now]
    replaced = [at for name, size, at in state if now[name] != (size, at)]
    return bool(replaced) and any(
        now[name] == (size, at)
        and (_rewritten_each_time(name) or (at > min(replaced) - 1e9 and not naming.counters(name)))
        for name, size, at in state
    )
