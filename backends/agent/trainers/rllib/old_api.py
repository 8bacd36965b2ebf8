"""What an export needs beside an old API checkpoint: the script that holds the model, and the trials."""

import os
import re
import shlex
from typing import List, Optional, Sequence

from ...core.job_files import CODE
from ...core.store import JobFolder
from ...shared import syntax
from ...shared.refusal import Refusal
from ...source import recording

_PYTHON = re.compile(r"(?:^|/)python[\d.]*$")
_ACTIVATES = re.compile(r"(?:source|\.|workon|(?:conda|mamba|micromamba|pyenv) activate) ")


def _of_line(line: str) -> List[str]:
    """Its first command but for activations, unless the shell would change any of its words."""
    for tokens in syntax.parse(line).commands:
        words = [token.value for token in tokens]
        if not _ACTIVATES.match(" ".join(words)):
            plain = all(each.is_literal and not re.match(r"[^'\"]*[~*?{[]", each.text) for each in tokens)
            return words if plain else []
    return []


def script_of(command: Sequence[str]) -> List[str]:
    """A file or `-m MODULE`, and its arguments. Nothing is guessed, since those may choose the model."""
    shell = syntax.script_in(command)
    words = _of_line(command[shell[1]]) if shell else list(command)
    for index, word in enumerate(words):
        if syntax.ASSIGNMENT.match(word) or word.endswith(".sh"):
            break
        if word.endswith(".py") or (word == "-m" and any(map(_PYTHON.search, words[:index]))):
            return words[index:]
    return []


def _typed(text: str, cwd: str) -> List[str]:
    try:
        words = script_of(["python", *shlex.split(text)])
    except ValueError:
        words = []
    if not words or words == ["-m"]:
        raise Refusal("--script names no Python file", "write it as in --script 'train.py --size 3'")
    words[0] = os.path.expanduser(words[0])
    if words[0] != "-m" and not os.path.isfile(os.path.join(cwd, words[0])):
        raise Refusal("there is no {} in {}".format(words[0], cwd), "check --script and --cwd")
    return words


def about_edits(job: JobFolder, name: str) -> List[str]:
    """A warning, unless the source is known to be as the job ran it."""
    code = job.read(CODE).get("code")
    edits = recording.edits_since(code or {})
    if code and not edits:
        return []
    said = "Changed since {} ran: {}." if code else "The source of {} was not recorded."
    return [
        said.format(name, recording.listed(edits))
        + " The model is built from the source as it is now, and if its forward pass differs, so will its "
        "actions; --cwd names a folder with the earlier source"
        + (", which `pitboard code` gives back." if code else ".")
    ]


def flags(
    checkpoint: str, trials: Sequence[str], typed: Optional[str], command: List[str], cwd: str
) -> List[str]:
    """For the end of the exporter's command."""
    script = _typed(typed, cwd) if typed else script_of(command)
    inside = any(checkpoint.startswith(os.path.join(trial, "")) for trial in trials)
    words = ["--old", *("--trial=" + trial for trial in trials if not inside)]
    return words + ["--script", *script] * bool(script)
