"""Finds the credentials among this machine's files, by the rules that a host's record of source also has."""

import itertools
import os
import stat
from collections.abc import Sequence
from pathlib import Path

from pitboard.backends.agent.shared import credentials as rules

MOST_READERS = 4


def link_targets(path: Path) -> set[Path]:
    """What a link with a credential's name, or a link in a folder of credentials, leads to."""
    is_known = rules.is_known_place(str(path))
    if path.is_symlink():
        if is_known or (rules.has_secret_name(str(path)) and os.path.isfile(path)):
            return {Path(os.path.realpath(path))}
        return set()
    return {
        Path(os.path.realpath(each)) for each in (path.glob("*") if is_known else ()) if each.is_symlink()
    }


def _start_of(path: str, size: int) -> bytes:
    descriptor = os.open(path, os.O_RDONLY)
    try:
        text = os.read(descriptor, min(size + 1, rules.LONGEST_READ))
        # Unless it is just as long as it was, there may be more.
        while len(text) != size and (more := os.read(descriptor, rules.LONGEST_READ - len(text))):
            text += more
        return text
    finally:
        os.close(descriptor)


def is_credential(path: str | Path, status: os.stat_result) -> bool:
    """Whether a file or a folder holds credentials. The caller judges a link by what it leads to."""
    if rules.is_known_place(path := str(path)):
        return True
    if not stat.S_ISREG(status.st_mode) or rules.is_media(path.rpartition("/")[2]):
        return False
    return rules.is_credential(path, _start_of(path, status.st_size))


def find_clear(files: Sequence[tuple[str, os.stat_result]]) -> set[str]:
    """Those that hold no credentials, as read by forked children. A child that fails vouches for none."""
    count, pipes = min(MOST_READERS, os.cpu_count() or 1), []
    for number in range(count):
        reading, writing = os.pipe()
        if not (child := os.fork()):
            try:
                os.close(reading)
                with open(writing, "wb") as pipe:
                    pipe.write(bytes(not is_credential(*file) for file in files[number::count]))
            finally:
                os._exit(0)
        os.close(writing)
        pipes.append((child, reading))
    clear: set[str] = set()
    for number, (child, reading) in enumerate(pipes):
        with open(reading, "rb") as answers:
            clear.update(path for path, _ in itertools.compress(files[number::count], answers.read()))
        os.waitpid(child, 0)
    return clear
