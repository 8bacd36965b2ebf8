"""Reads sbatch's options, from a user's batch script and from --sbatch-args."""

import os
import re
import shlex
from typing import List, Mapping, Optional, Sequence, Tuple

from ...core.machine import read_bytes
from ...stopping.programs import SHELLS

LARGEST = 4 << 20  # as for Slurm itself
_SHORT = {
    "a": "array", "d": "dependency", "D": "chdir", "e": "error", "J": "job-name", "M": "clusters",
    "n": "ntasks", "N": "nodes", "o": "output", "W": "wait",
}  # fmt: skip
_SWITCHES = ("wait", "requeue", "no-requeue", "test-only", "exclusive", "hold", "parsable")


def text_of(path: str, coming: Mapping[str, str]) -> str:
    """`coming` has the texts of a copy that is not made yet."""
    if path in coming:
        return coming[path]
    return os.fsdecode(read_bytes(path, LARGEST)) if os.path.isfile(path) else ""


def lines_in(text: str) -> List[str]:
    """sbatch reads none after the first command."""
    head = re.match(r"(?:[ \t]*(?:#.*)?\r?\n)*", text + "\n")
    return re.findall(r"(?m)^#SBATCH\b[^\r\n]*", head.group() if head else "")


def words_in(lines: Sequence[str]) -> List[str]:
    words: List[str] = []
    for line in lines:
        try:
            words += shlex.split(line[len("#SBATCH") :], comments=True)
        except ValueError:  # sbatch will say so.
            continue
    return words


def value_of(name: str, words: Sequence[str]) -> Optional[str]:
    """The last that is given. A switch has an empty one."""
    found = None
    for word, following in zip(words, [*words[1:], ""]):
        flag, equals, value = word.partition("=")
        if flag == "--" + name:
            found = value if equals or name in _SWITCHES else following
        elif re.match("-[A-Za-z]", word) and _SHORT.get(word[1]) == name:
            found = "" if name in _SWITCHES else word[2:] or following
    return found


def script_in(command: Sequence[str], cwd: str, coming: Mapping[str, str]) -> Optional[Tuple[int, str]]:
    """The place and the path of its batch script, as in `job.sh`, `bash job.sh` or `sbatch job.sh`."""
    program = os.path.basename(command[0])
    reach = len(command) if program == "sbatch" else 2 if program in SHELLS else 1
    for index, word in enumerate(command[:reach]):
        path = os.path.normpath(os.path.join(cwd, os.path.expanduser(word)))
        text = text_of(path, coming) if index or program not in ("sbatch", *SHELLS) else ""
        if lines_in(text) or (program == "sbatch" and text.startswith("#!")):
            return index, path
    return None
