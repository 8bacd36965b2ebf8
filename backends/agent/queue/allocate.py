"""Where and when a launch is to run: its folders, its container, and its cards or its place in line."""

import os
import re
from typing import Dict, List, Tuple

from .. import registry
from ..checkpoints import overwrites
from ..core.parts import Known
from ..protocol.record import Launch
from ..resuming import boot_line
from ..shared import syntax
from ..shared.refusal import Refusal
from ..shells import rewriting
from ..shells.arguments import extended
from ..telemetry import gpus
from . import bounds, numbering, placeholders, waiting


def _to_make(path: str, name: str) -> bool:
    """Whether the part of the path that is missing is named after the job."""
    while not os.path.lexists(path):
        path, part = os.path.split(path)
        if name in part:
            return True
    return False


def _check_folders(launch: Launch, named: bool) -> List[str]:
    """Returns those that are to be made."""
    sources = [mount.split(":")[0] for mount in launch.get("mounts") or ()]
    copy = launch.get("copy") or {}
    to_come = (copy.get("ticket") or copy.get("like")) and not os.path.exists(copy["folder"])
    paths = {launch["cwd"], *sources} - ({launch["cwd"], copy["folder"]} if to_come else set())
    missing = sorted(path for path in paths if not os.path.exists(path))
    wrong = [path for path in missing if not (named and _to_make(path, launch["name"]))]
    if wrong or os.path.isfile(launch["cwd"]):
        path = wrong[0] if wrong else launch["cwd"]
        flag = "--mount" if path in sources else "--cwd"
        raise Refusal("there is no folder {}".format(path), "name an existing one with " + flag)
    return missing


def _split_stray(words: List[str]) -> Tuple[List[str], List[str]]:
    """Flags that follow a shell line, as in `launch PRESET -- --lr 1`, are meant for its program."""
    end = (syntax.script_in(words) or (0, len(words)))[1] + 1
    if words[end:] and words[end].startswith("-") and not re.search(r"\$\{?[0-9]", words[end - 1]):
        return (words, []) if words[end] in ("-", "--") else (words[:end], words[end:])
    return words, []


def exports(launch: Launch, cards: gpus.Gpus) -> Dict[str, str]:
    """What will give it the cards of --gpus, for its plan."""
    if launch["gpu_count"] is None or launch["gpus"] is None:
        return {}
    return numbering.setting_for(launch["gpus"], cards.sample(wait=gpus.PATIENCE) if launch["gpus"] else {})


def _is_new(launch: Launch) -> bool:
    """Whether its command has just been typed."""
    return registry.parts_of(launch).runner.runs_typed_command and not launch.get("parent_id")


def expanded(request: Launch) -> Launch:
    """The request with its added arguments in the command, and its placeholders filled in."""
    launch, is_new = request.copy(), _is_new(request)
    launch["warnings"] = list(launch.get("warnings") or ())
    more = launch.get("args") or []  # such as a variant's
    if is_new:
        launch["arguments"], stray = _split_stray(launch["arguments"])
        more = [*stray, *more]
    launch["arguments"], unread = extended(launch["arguments"], more)
    launch["warnings"] += filter(None, [unread])
    return placeholders.in_launch(launch) if is_new else launch


def arrange(request: Launch, known: Known, cards: gpus.Gpus, agent: str) -> Launch:
    """The request, which has its parts and its name, with all else filled in. It changes nothing."""
    launch, runner, is_new = expanded(request), registry.parts_of(request).runner, _is_new(request)
    known = [*known, *launch.pop("planned", ())]
    home = os.path.expanduser("~")
    launch["cwd"] = os.path.normpath(os.path.join(home, os.path.expanduser(launch["cwd"] or "~")))
    named = bool({"cwd", "mount"} & set(launch.get("written") or ()))
    if is_new:
        launch.update(runner.lay_out(launch))
        registry.site().check(launch)
    launch["makes"] = _check_folders(launch, named)
    launch["warnings"] += rewriting.warnings(launch["arguments"], launch["cwd"])
    if runner.is_scheduled:
        launch.update(runner.place(launch, known))
    else:
        launch.update(bounds.find(launch, cards))
        launch.update(waiting.place(launch, known, cards))
    launch["visible"] = exports(launch, cards) if runner.is_direct else {}
    launch.update(runner.plan(launch, cards))
    if launch.get("resume_after_reboot"):
        launch.update(boot_line.plan(launch, agent))
    own = launch.get("restarts") and is_new and registry.parts_of(launch).launcher.own_restarts(launch)
    if own:
        said = "After a crash {} tries {} more times itself, so --restarts is left for hangs and NaN."
        launch["warnings"].append(said.format(launch["parts"]["launcher"], own))
    if is_new and known:
        launch["warnings"] += overwrites.warnings(launch, known)
    return launch
