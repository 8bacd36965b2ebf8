"""The cards to which the user has confined a launch, by CUDA_VISIBLE_DEVICES."""

import os
import re
import time
from typing import Dict, List, Optional, Sequence, Tuple

from .. import registry
from ..core import programs
from ..protocol.host import GpuSample
from ..protocol.kinds import CardBounds
from ..protocol.record import Inherited, Launch
from ..shared import syntax
from ..shared.refusal import Refusal
from ..shells import rewriting, startup
from ..telemetry import gpus
from . import numbering
from .numbering import DEVICES, ORDER, Setting

SHELL_WAIT = 15.0
FRESH = 5.0  # seconds; a launch is planned several times in a row, and each asking runs .bashrc
_ONLY_PREPARES = (".", ":", "[", "cd", "cp", "echo", "mkdir", "rm", "set", "sleep", "source", "tee", "test")
_COMPUTED = re.compile(r"[$`]")
_asked: Dict[Tuple[bool, str], Tuple[float, Setting]] = {}


def _settings(words: Sequence[str], exported: Setting) -> List[Setting]:
    """What each program that the command runs is given. `exported` is updated."""
    assigned: Setting = {}
    inner, places = syntax.script_in(words), syntax.programs_in(words)
    program = words[places[0]] if places else "export"
    last = inner[0] if inner else len(words) if program == "export" else max(places)
    for name, _, value in (word.partition("=") for word in words[:last]):
        if name in (DEVICES, ORDER) and name not in value:
            assigned[name] = value
    if program == "export":
        exported.update(assigned)
    if inner:
        return _in_line(words[inner[1]], {**exported, **assigned})
    setting = {**exported, **assigned}
    return [] if program == "export" or (program in _ONLY_PREPARES and not setting) else [setting]


def _in_line(text: str, exported: Setting) -> List[Setting]:
    commands = [[token.value for token in each] for each in syntax.parse(text).commands]
    return [setting for words in commands for setting in _settings(words, exported)]


def in_set_up(line: Optional[str]) -> Setting:
    """As far as it can be read. What a file or a program sets is seen once the line has run."""
    exported: Setting = {}
    _in_line(line or "", exported)
    return {name: value for name, value in exported.items() if not _COMPUTED.search(value)}


def in_command(words: Sequence[str]) -> Dict[str, List[str]]:
    """The values of each variable. Hiding the cards from one program, as from a first step, is no bound."""
    settings = _settings(words, {})
    values = {name: sorted({each[name] for each in settings if name in each}) for name in (DEVICES, ORDER)}
    if any(each.get(DEVICES) not in ("", "-1") for each in settings):
        values[DEVICES] = [each for each in values[DEVICES] if each not in ("", "-1")]
    return values


def _stated_in(words: Sequence[str]) -> Setting:
    """All of each variable's values together, unless the command works one out."""
    found = in_command(words).items()
    return {name: ",".join(each) for name, each in found if each and not any(map(_COMPUTED.search, each))}


def combined(cuda: CardBounds, env: Dict[str, str], command: Sequence[str]) -> Setting:
    """The shell, --env, the set-up line, the command, its script: each overrides those before it."""
    bound = {**cuda.get("shell", {}), **numbering.setting_in(env), **cuda.get("setup", {})}
    bound.update(_stated_in(command))
    bound.update(cuda.get("script") or {})
    return {name: value for name, value in bound.items() if value is not None}


def _in_scripts(launch: Launch) -> Setting:
    texts = rewriting.scripts_named(launch["arguments"], launch["cwd"]).values()
    return _stated_in(["sh", "-c", "\n".join(texts)])


def of_shell(reported: Dict[str, str], inherited: Dict[str, str], logged_in: bool) -> Setting:
    """In the user's own shell, what they typed came after .bashrc."""
    return {**numbering.setting_in(reported), **numbering.setting_in(inherited if logged_in else {})}


def _ask_shell(files: startup.Startup, inherited: Dict[str, str]) -> Setting:
    key = files.logged_in, files.setup
    if key not in _asked or time.monotonic() - _asked[key][0] > FRESH:
        script = "echo; echo pitboard:answered; /usr/bin/env | command grep ^CUDA_"
        command, variables = files.invocation(script)
        done = programs.run(command, {**inherited, **variables}, SHELL_WAIT, programs.home(), most=1 << 16)
        _, answered, said = done.output.rpartition("pitboard:answered")
        reported = dict(line.partition("=")[::2] for line in said.splitlines()) if answered else inherited
        _asked[key] = time.monotonic(), of_shell(reported, inherited, files.logged_in)
    return _asked[key][1]


def _check_command(launch: Launch) -> List[str]:
    values = in_command(launch.get("command") or launch["arguments"])[DEVICES]
    if any(map(_COMPUTED.search, values)):
        return ["The command works out its own {}, so it may not use the cards of --gpus.".format(DEVICES)]
    if len(values) > 1:
        raise Refusal(
            "the command sets {} to {}, so --gpus cannot choose".format(DEVICES, " and ".join(values)),
            "leave out --gpus: the job then holds those cards",
        )
    return []


def find(launch: Launch, cards: gpus.Gpus) -> Launch:
    """What to add to a launch, before it is placed."""
    before = launch.get("cuda") or {}  # of the job that it continues
    count = None if before.get("pinned") else launch["gpu_count"]
    cuda: CardBounds = {
        "pinned": count is None,
        "may_wait": bool(launch.get("may_wait") or launch.get("resumed")),
    }
    found: Launch = {"cuda": cuda, "gpu_count": count, "gpus": None if count is None else launch.get("gpus")}
    runner, _, trainer = registry.parts_of(launch)
    own = runner.own_devices(launch) if count != 0 and trainer.uses_gpus else ""
    if own is not None:
        cuda["bound"] = {DEVICES: own} if own else {}
        return found
    inherited, inside = launch.get("inherited") or dict(os.environ), runner.sets_up_inside
    # In a container that has only some cards, its own lines count among those.
    relative = inside and count is not None
    command = [] if relative else launch.get("command") or launch["arguments"]
    cuda["setup"] = {} if relative else before.get("setup") or dict(in_set_up(launch["setup"]))
    cuda["script"] = {} if inside else _in_scripts(launch)
    cuda["shell"] = before.get("shell", numbering.setting_in(inherited))
    through_shell = launch["shell"] or (launch["setup"] and not inside)
    # Otherwise the job's own shell tells in good time.
    needed_now = count or inside or launch.get("group")
    if through_shell and needed_now and "shell" not in before and cards.sample(wait=gpus.PATIENCE)["gpus"]:
        cuda["shell"] = _ask_shell(startup.Startup(not launch["shell"], launch["setup"] or ""), inherited)
    cuda["bound"] = combined(cuda, launch["env"], command)
    warnings = _check_command(launch) if count and not inside else []
    if count and DEVICES in cuda["script"]:
        said = "Its script sets {}={}, so it will see all of those, whatever --gpus gives it."
        warnings.append(said.format(DEVICES, cuda["script"][DEVICES]))
    return {**found, "warnings": [*launch["warnings"], *warnings]}


def of(job: Inherited) -> Optional[Setting]:
    bound = (job.get("cuda") or {}).get("bound") or {}
    return bound if DEVICES in bound else None


def narrowed(sample: GpuSample, job: Inherited) -> GpuSample:
    """With only the cards that the job may have, in the user's order."""
    bound, cards = of(job), {gpu.get("uuid"): gpu for gpu in sample["gpus"]}
    if not bound:
        return sample
    return {**sample, "gpus": [cards[each] for each in numbering.cards_named(bound, sample)]}
