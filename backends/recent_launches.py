"""What the launch form last started on each host, and where a folder was last copied. It holds no secret."""

import contextlib
import json
import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any, NamedTuple, cast

from pitboard.backends import paths
from pitboard.backends.agent.shared import secrets
from pitboard.backends.config import PRESET_KEYS
from pitboard.backends.kinds.inputs import JobInputs
from pitboard.backends.kinds.variants import secret_axes
from pitboard.backends.model.copy_options import COPY_OPTIONS
from pitboard.backends.model.host import LOCAL

KEPT = 40
ONCE = ("name", "after")  # true of one job only


class Recent(NamedTuple):
    folder: str  # the current one, when it was typed
    values: dict[str, Any]
    preset: str | None = None  # whose variants it launched
    copied: bool = False  # Its `cwd` has just been copied to its host.


def _file() -> Path:
    return paths.state_dir() / "recent-launches.json"


def _here() -> str:
    try:
        return os.getcwd()
    except OSError:
        return ""


def _masked(value: Any) -> Any:
    if isinstance(value, Mapping):
        return secrets.mask_environment(dict(value))
    if isinstance(value, list | tuple):
        return secrets.mask_arguments(value)
    return secrets.mask(value) if isinstance(value, str) else value


def _stored() -> list[Recent]:
    """Newest first. An entry that is damaged, or that another release wrote differently, is passed over."""
    found = []
    with contextlib.suppress(OSError, ValueError, TypeError, RecursionError):
        for each in json.loads(_file().read_bytes()):
            with contextlib.suppress(ValueError, TypeError, KeyError, AttributeError):
                values = {key: PRESET_KEYS[key](value) for key, value in each["values"].items()}
                preset = each["preset"] and str(each["preset"])
                found.append(Recent(str(each["folder"]), values, preset, bool(each["copied"])))
    return found


def _store(recent: Recent) -> None:
    place = recent.folder, recent.values.get("host")
    others = [each for each in _stored() if (each.folder, each.values.get("host")) != place]
    with contextlib.suppress(OSError):  # The work is done, and a full disk must not make it look failed.
        paths.replace_file(
            _file(), json.dumps([each._asdict() for each in [recent, *others][:KEPT]]).encode()
        )


def note_launch(values: Mapping[str, Any]) -> None:
    kept = {
        key: _masked(value)
        for key, value in values.items()
        if key in PRESET_KEYS and key not in ONCE and value is not None
    }
    if values.get("each"):
        kept["each"] = {**values["each"], **dict.fromkeys(secret_axes(cast(JobInputs, values)), secrets.MASK)}
    _store(Recent(_here(), kept, (values.get("variants") or {}).get("name")))


def note_copy(host: str, folder: str) -> None:
    """The next launch there runs in that folder, and is otherwise like the last."""
    before = (each for each in _stored() if (each.folder, each.values.get("host")) == (_here(), host))
    values = next(before, Recent("", {})).values
    kept = {key: value for key, value in values.items() if key not in {each.name for each in COPY_OPTIONS}}
    _store(Recent(_here(), kept | {"host": host, "cwd": folder}, copied=True))


def recall() -> tuple[list[Recent], list[Recent]]:
    """Those of the current folder, and those of others, which still mean the folders that they meant."""
    here, elsewhere = [], []
    for each in _stored():
        if each.folder == _here():
            here.append(each)
            continue
        if "copy" in each.values:
            each.values["copy"] = os.path.normpath(Path(each.folder, os.path.expanduser(each.values["copy"])))
        elif each.values.get("host") == LOCAL and "code_of" not in each.values:
            cwd = os.path.expanduser(each.values.get("cwd", ""))
            each.values["cwd"] = os.path.normpath(Path(each.folder, cwd))
        elsewhere.append(each)
    return here, elsewhere
