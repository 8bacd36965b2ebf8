"""Adds arguments for the training program to a command, which may be a shell line."""

import re
import shlex
from typing import List, Optional, Sequence, Tuple

from ..shared import syntax
from ..shared.refusal import Refusal

# One simple command of a script: words and quoted strings up to ; & | ( ) # or a newline.
_SIMPLE_COMMAND = re.compile(
    r"""(?:'[^']*'|"(?:\\.|[^"\\])*"|\\.|\$\([^()]*\)|[<>]&|&>|[^'"\\;&|()#\n])+""", re.S
)
_TRAINS = re.compile(
    r"(?:^|[\s/])(?:python[\d.]*|torchrun|accelerate|deepspeed|mpirun)(?:\s|$)|\.(?:py|sh)\b"
)
_PREPARES = re.compile(r"\s*(?:source|\.|echo|cp|chmod|pip\d?|\S*python\S* -m pip)\s")
_PASSES_ON = re.compile(r"\$\{?(?:[@*]|PITBOARD_CHECKPOINT)")
_NUMBERED = re.compile(r"\$\{?[1-9]")


def script_index(command: Sequence[str]) -> Optional[int]:
    """Where the script is in a command of the form `bash -c SCRIPT`, with nothing before the shell."""
    found = syntax.script_in(command)
    return found[1] if found and found[0] == 0 else None


def extended(command: Sequence[str], more: Sequence[str]) -> Tuple[List[str], Optional[str]]:
    """The command with more arguments for the training program, and a warning if it may not see them."""
    found = syntax.script_in(command)
    if not (found and more):
        return [*command, *more], None
    # After `bash -c SCRIPT` they would only become $0 and $1, and training would start from scratch.
    shell, index = found
    script = command[index]
    parts = [
        part
        for part in _SIMPLE_COMMAND.finditer(script)
        if _TRAINS.search(part.group()) and not _PREPARES.match(part.group())
    ]
    if not parts or _PASSES_ON.search(script) or any(_NUMBERED.search(part.group()) for part in parts):
        zero = [command[shell]] if index == len(command) - 1 else []
        read = _PASSES_ON.search(script) or _NUMBERED.search(script)
        unread = 'The shell script never reads "$@", so it may ignore the added arguments.'
        return [*command, *zero, *more], None if read else unread
    if len(parts) > 1:  # A wrong guess would restart the training over its own checkpoints.
        raise Refusal(
            "the shell line runs several programs, and there is no telling which one resumes",
            'put "$@" after the training program in the command',
        )
    end = parts[0].start() + len(parts[0].group().rstrip())
    script = " ".join([script[:end], *map(shlex.quote, more)]) + script[end:]
    return [*command[:index], script, *command[index + 1 :]], None
