"""Tells where a chain saves from the files that it has written, for a job launched without --checkpoints."""

import glob
import os
import re
from typing import Dict, Iterable, List, Optional, Tuple

from ..results import folders
from ..shared.refusal import Refusal
from ..shared.safe_paths import is_within
from . import integrity, matching, naming

_SAVE_WORD = (
    r"checkpoint|ckpt|chkpt|snapshot|save|state|model|weights|params|(?:global_?)?step|epoch|iter(?:ation)?"
)
_NUMBERED = re.compile(r"(?:.*[-_.])?(?:{}|ep|it)s?[-_=.]?[0-9]".format(_SAVE_WORD), re.I)
_FOLDER = re.compile(r"(?:{})s?[-_=.]?[0-9]+\Z".format(_SAVE_WORD), re.I)
_LAST = re.compile(
    r"(?:last|latest|checkpoint|ckpt)(?:[-_.](?:last|latest|checkpoint|ckpt|state))?(?:\.\w+)?\Z", re.I
)
_NO_SAVE = re.compile(
    r"\.(?:log|out|err|csv|tsv|md|png|jpe?g|gif|svg|pdf|html|wav|mp4|jsonl|ya?ml|py|sh|lock|onnx)\Z|tfevents"
    r"|(?:\A|[-_.])(?:eval|results?|metrics?|samples?|pred\w*|logs?|training_args|tokenizer|spiece)(?![a-z])",
    re.I,
)
# Folders that the next job of the chain will make anew: Lightning's, and those named after the time.
_EACH_RUN = re.compile(
    r"(?<=^version_)\d+$|\d{4}-?\d\d-?\d\d(?:[-_T]?\d\d(?:[-_:]?\d\d){1,2})?|^\d\d-\d\d-\d\d$"
)


def is_stepped(name: str) -> bool:
    """Whether it is named as one of a run's numbered saves."""
    return bool(_NUMBERED.match(name))


def save_of(path: str, cwd: str) -> Optional[str]:
    """The save that a file is, or is part of."""
    unit, above = None, os.path.dirname(path)
    for _ in range(4):
        if not is_within(cwd, above) and _FOLDER.match(os.path.basename(above)):
            unit = above
        above = os.path.dirname(above)
    name = os.path.basename(path)
    if _NO_SAVE.search(name) or integrity.is_temporary(name):
        return None
    is_counted = re.search(r"[0-9]", name) and not name.endswith((".txt", ".json"))
    in_place = folders.is_named_as_output(os.path.basename(os.path.dirname(path)))
    is_save = folders.is_model(name) or is_stepped(name) or _LAST.match(name) or (is_counted and in_place)
    return unit or (path if is_save else None)


def _weight(save: str) -> int:
    """How surely it is what training would go on from."""
    name = os.path.basename(save)
    if naming.ASIDE.search(name) or naming.OPTIMISER.search(name):
        return 0
    if name.startswith("hpc_ckpt_"):  # Lightning's last act, as it has Slurm requeue it
        return 7
    is_model = folders.is_model(name) or os.path.isdir(save)
    is_named = (
        2 if is_stepped(name) or naming.RESUMABLE.search(name.replace("final", "")) else "final" in name
    )
    return 1 + 2 * is_named + is_model


def _name_pattern(save: str, others: List[str]) -> str:
    name = os.path.basename(save)
    if os.path.isfile(save) and folders.is_model(name):
        endings = {
            os.path.splitext(each)[1] for each in others if os.path.isfile(each) and folders.is_model(each)
        }
        return "*" + (endings.pop() if len(endings) == 1 else os.path.splitext(name)[1])
    return re.sub(r"[0-9](?:.*[0-9](?=\.|\Z))?", "*", glob.escape(name), count=1)


def _folder_pattern(folder: str, cwd: str) -> str:
    inside = os.path.relpath(folder, cwd) if is_within(folder, cwd) else folder
    return "/".join(_EACH_RUN.sub("*", part) for part in glob.escape(inside).split("/"))


def pattern_for(written: Iterable[str], cwd: str, name: str) -> Optional[str]:
    """None if no file is a save. It refuses if saves that are equally likely lie in several places."""
    places: Dict[str, List[str]] = {}
    for save in sorted(filter(None, {save_of(path, cwd) for path in written})):
        places.setdefault(_folder_pattern(os.path.dirname(save), cwd), []).append(save)
    found: List[Tuple[int, str]] = []
    for place, saves in places.items():
        main = max(saves, key=lambda save: (_weight(save), matching.written_at(save)))
        found.append((_weight(main), os.path.normpath(os.path.join(place, _name_pattern(main, saves)))))
    best = sorted(pattern for weight, pattern in found if weight == max(found)[0])
    if best[1:]:
        raise Refusal(
            "{} saves in several places ({})".format(name, ", ".join(best[:4])), "name one with --checkpoints"
        )
    return best[0] if best else None
