"""Finds out how much of what a job needs this host has. Of its set-up line, only activations are run."""

import os
import re
import shlex
from typing import Dict, List, Optional, Sequence

from ..core import machine, programs
from ..protocol.queue import MODULE, Trial
from ..protocol.record import Launch
from ..shared import imports, syntax
from ..shared.refusal import Refusal
from ..shells import startup
from ..source import own_copy

PATIENCE = 30.0
SET_UP, SAYS = "a set-up line that works", "pitboard:has "
_ACTIVATES = re.compile(
    r"(?:source|\.|workon|cd|export|test|\[|which|true|false|module|ml|\w+ (?:activate|shell))(?: |$)"
)
_RUNS_PYTHON = ("torchrun", "accelerate", "deepspeed")
_LOOK_FOR = (
    "import importlib.util, sys; sys.path.insert(0, sys.argv[1])\n"
    "for name in sys.argv[3:]: importlib.util.find_spec(name) and print(sys.argv[2] + name)"
)


def _activations(commands: Sequence[Sequence[syntax.Token]]) -> List[str]:
    """Those that come first."""
    lines = [" ".join(token.text for token in each) for each in commands]
    return lines[: next((i for i, line in enumerate(lines) if not _ACTIVATES.match(line)), len(lines))]


def _say(finding: str) -> str:
    return "echo; echo " + shlex.quote(SAYS + finding)


def _about_program(words: List[str], folder: str, modules: List[str]) -> List[str]:
    program = next((word for word in words if not syntax.ASSIGNMENT.match(word)), None)
    if program is None:
        return []
    lines = ["command -v {} >/dev/null || exit".format(shlex.quote(program)), _say("the program " + program)]
    name = os.path.basename(program)
    python = program if name.startswith("python") else "python3" if name in _RUNS_PYTHON else None
    if python:
        modules = [*modules, *(words[words.index("-m") + 1].split(".")[:1] if "-m" in words[:-1] else ())]
        asking = [python, "-B", "-c", _LOOK_FOR, folder, SAYS + MODULE, *modules]
        lines += [" ".join(map(shlex.quote, asking))]
    return lines


def _script(launch: Launch, folder: str, modules: List[str]) -> Optional[str]:
    """None if the set-up line does more than activate: it may install what is missing."""
    setup, words = syntax.parse(launch.get("setup") or "").commands, launch["arguments"]
    lines, inner = _activations(setup), syntax.script_in(words)
    if len(lines) < len(setup) or (launch.get("setup") and not setup):
        return None
    if inner:
        commands = syntax.parse(words[inner[1]]).commands
        first = _activations(commands)
        lines, words = lines + first, [token.value for each in commands[len(first) :][:1] for token in each]
    variables = ["export {}={}".format(name, shlex.quote(value)) for name, value in launch["env"].items()]
    ready = [line + " || exit" for line in lines] + [_say(SET_UP)] * bool(lines)
    return "\n".join([*variables, *ready, *_about_program(words, folder, modules)])


def findings(request: Trial) -> List[str]:
    """In the order in which each depends on those before it. Refuses if the script is not here."""
    launch = own_copy.planned(request["launch"])
    copy, name = launch.get("copy"), imports.script_named(launch["arguments"])
    has = ["the folder " + each for each in sorted(copy["links"])] if copy else []
    if launch.get("image"):
        return has
    path = os.path.normpath(os.path.join(launch["cwd"], os.path.expanduser(name or "")))
    elsewhere = copy or launch.get("setup") or syntax.script_in(launch["arguments"])
    if name and not (elsewhere or os.path.exists(path) or name == launch["arguments"][0]):
        raise Refusal("there is no {}".format(path), "send the code with --copy")
    has += ["the script " + name] if name and not copy and os.path.isfile(path) else []
    own = imports.modules_in(machine.read_text(path)) if path.endswith(".py") and not copy else []
    script = _script(launch, os.path.dirname(path), sorted({*own, *request["modules"]}))
    if script is None:
        return has
    command = ["/bin/sh", "-c", script]
    variables: Dict[str, str] = {}
    if launch["shell"] or launch.get("setup") or syntax.script_in(launch["arguments"]):
        command, variables = startup.Startup(not launch["shell"], launch.get("setup") or "").invocation(
            script
        )
    cwd = launch["cwd"] if os.path.isdir(launch["cwd"]) else programs.home()
    said = programs.run(command, {**os.environ, **variables}, PATIENCE, cwd, most=1 << 20).output
    return has + [line[len(SAYS) :] for line in said.splitlines() if line.startswith(SAYS)]
