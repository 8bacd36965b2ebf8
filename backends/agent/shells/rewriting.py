"""Changes a command, as it starts, where it would hide its failure or its output. The record is as typed."""

import os
import re
import shlex
import shutil
from typing import Dict, Iterator, List, Optional, Sequence, Tuple

from ..shared import syntax

Edit = Tuple[int, int, str]
# `pipefail` would not do: dash lacks it, and it calls `yes | python train.py` a failure.
STATUSES = {"bash": ('"${{PIPESTATUS[{}]}}"', 0), "zsh": ('"${{pipestatus[{}]}}"', 1)}
LAST_FAILURE = (
    "pitboard_piped() { pitboard_code=0; while [ $# -gt 0 ]; do "
    "case $1:$# in 141:1) pitboard_code=$1;; 0:*|141:*) ;; *) pitboard_code=$1;; esac; shift; done; "
    "return $pitboard_code; }; "
)
# Other shells keep only the last status, so each member of a pipeline sends its own to this function.
FIRST_FAILURE = (
    "pitboard_piped() ( first=; while IFS= read -r code; do "
    'case $code in 141\\ *|269\\ *) ;; *) first=${first:-${code%% *}};; esac; done; exit "${first:-0}" ); '
)
_JUDGES_ITSELF = re.compile(r"(?i)pipestatus|\+o\s+pipefail")
# These fail when they find nothing.
_QUERY = re.compile(r"\s*(?:[ef]?grep|rg|ls|find|pgrep|ps|which|diff)\s")
# These close their pipe early, which a Python that writes to it takes for an error.
_LEAVES_EARLY = re.compile(r"\s*(?:head\b|[ef]?grep\s+-\w*[qm])")
STREAMING = "--no-capture-output"
_STREAMS = re.compile(r"--no-capture-output|--live-stream")
LONGEST_SCRIPT = 1 << 16


def _checked(pipeline: syntax.Pipeline, shell: str, text: str) -> Iterator[Edit]:
    start, bars, end = pipeline
    starts = [start, *(bar.end for bar in bars)]
    counts = [
        not (_QUERY.match(text, at) or any(_LEAVES_EARLY.match(text, later) for later in starts[index + 1 :]))
        for index, at in enumerate(starts[:-1])
    ]
    if shell in STATUSES:
        status, first = STATUSES[shell]
        statuses = [status.format(index) for index, each in enumerate([*counts, True], first) if each]
        yield start, start, "{ "
        yield end, end, "; pitboard_piped {}; }}".format(" ".join(statuses))
        return
    spare = sorted("987654", key=lambda digit: bool(re.search("&{0}|{0}[<>]".format(digit), text)))
    member = "; }} {0}>&- {1}>&- || echo $?{{}} >&{0}; }}".format(*spare)
    yield start, start, "{ { { { "
    for bar, counted in zip(bars, counts):
        ending = member.replace("{}", " producer") if counted else member.replace("echo $?{}", ":")
        yield bar.start, bar.end, ending + " " + bar.text + " { { "
    yield end, end, member.replace("{}", "") + "; }} {0}>&1 >&{1} | pitboard_piped; }} {1}>&1".format(*spare)


def _captures(program: str, path: Optional[str]) -> bool:
    """Whether its `run` holds all output back. mamba did while it was a script around conda."""
    if os.path.basename(program) != "mamba":
        return os.path.basename(program) in ("conda", "$CONDA_EXE", "${CONDA_EXE}")
    return bool(path) and _script_text(shutil.which(program, path=path) or "").startswith("#!")


def _script_text(path: str) -> str:
    if not (os.path.isfile(path) and os.access(path, os.R_OK)):
        return ""
    with open(path, "rb") as file:
        return os.fsdecode(file.read(LONGEST_SCRIPT))


def _silent_run(words: Sequence[str], path: Optional[str]) -> Optional[int]:
    """The place of `run` in a `conda run` that would hold its output back."""
    for index in syntax.programs_in(words):
        if words[index + 1 : index + 2] == ["run"] and _captures(words[index], path):
            return None if any(map(_STREAMS.fullmatch, words)) else index + 1
    return None


def line(text: str, shell: str, path: Optional[str] = None) -> str:
    """For a shell of that name. `path` is the PATH that it will have, if that is known."""
    parsed = syntax.parse(text)
    pipelines = [] if _JUDGES_ITSELF.search(text) else parsed.pipelines
    edits: List[Edit] = []
    for tokens in parsed.commands:
        words = [token.value for token in tokens]
        run, inner = _silent_run(words, path), syntax.script_in(words)
        if run:
            edits.append((tokens[run].end, tokens[run].end, " " + STREAMING))
        if inner and tokens[inner[1]].is_literal:
            script = tokens[inner[1]]
            changed = line(script.value, os.path.basename(words[inner[0]]), path)
            edits += [(script.start, script.end, shlex.quote(changed))] * (changed != script.value)
    edits += [edit for each in pipelines for edit in _checked(each, shell, text)]
    for start, end, new in reversed(sorted(edits, key=lambda edit: edit[0])):  # noqa: C413
        text = text[:start] + new + text[end:]
    return (LAST_FAILURE if shell in STATUSES else FIRST_FAILURE) * bool(pipelines) + text


def command(typed: Sequence[str], path: Optional[str] = None) -> List[str]:
    words = list(typed)
    if path and words[:2] == ["bash", "-c"] and not shutil.which("bash", path=path):
        words[0] = "sh"  # A preset's line asks for bash, but seldom needs it.
    run, inner = _silent_run(words, path), syntax.script_in(words)
    if inner:
        words[inner[1]] = line(words[inner[1]], os.path.basename(words[inner[0]]), path)
    return [*words[: run + 1], STREAMING, *words[run + 1 :]] if run else words


def scripts_named(words: Sequence[str], cwd: str) -> Dict[str, str]:
    """The text of the user's own script files, which are never changed."""
    names = sorted(set(re.findall(r"(?<![\w./~-])[\w./~-]+\.(?:ba)?sh\b", " ".join(words))))
    return {name: _script_text(os.path.join(cwd, os.path.expanduser(name))) for name in names}


def warnings(words: Sequence[str], cwd: str) -> List[str]:
    warning = "{} calls `conda run`, which holds all output back until the end: add {} there."
    return [
        warning.format(name, STREAMING)
        for name, text in scripts_named(words, cwd).items()
        if any(_silent_run([token.value for token in each], None) for each in syntax.parse(text).commands)
    ]
