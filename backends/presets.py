"""Saving a filled form as a preset in the config."""

import re
import tomllib
from collections.abc import Mapping
from typing import cast

import tomlkit

from pitboard.backends import paths
from pitboard.backends.agent.shared import secrets
from pitboard.backends.config import PRESET_KEYS, Config, normal_key, read_text
from pitboard.backends.kinds.inputs import JobInputs
from pitboard.backends.kinds.variants import secret_axes
from pitboard.backends.model.problem import Problem


def _is_secret(value: object) -> bool:
    """Whether it holds a secret, or the mask that stands for one in a copy of a job."""
    words = [str(each) for each in value] if isinstance(value, list | tuple) else [str(value)]
    return list(secrets.mask_arguments(words)) != words or any(secrets.MASK in word for word in words)


def _kept(values: Mapping[str, object]) -> tuple[dict[str, object], list[str]]:
    """The values that belong in a preset, and the variables that were left out as secrets."""
    preset: dict[str, object] = {}
    left_out = []
    if values.get("each") and secret_axes(cast(JobInputs, values)):
        raise Problem("the sweep holds a secret, and presets are plain text", "pass it in a variable")
    for key, value in values.items():
        if isinstance(value, Mapping) and key == "env":
            left_out += (hidden := [name for name, each in value.items() if _is_secret(f"{name}={each}")])
            value = {name: each for name, each in value.items() if name not in hidden}
        if key not in PRESET_KEYS or value is None or value is False or value in ([], (), {}):
            continue
        if not isinstance(value, Mapping) and _is_secret(value):
            raise Problem(f"the {key} holds a secret, and presets are plain text", "pass it in a variable")
        preset[key] = value
    return preset, left_out


def save_preset(config: Config, name: str, values: Mapping[str, object]) -> list[str]:
    """Comments and order stay. Returns the variables that were left out as secrets."""
    if not re.fullmatch(r"\w[\w.-]*", name):
        raise Problem("a preset needs a name of letters, digits, dots and dashes")
    preset, left_out = _kept(values)
    path = config.path
    text = read_text(path) if path.exists() else ""
    try:
        document = tomlkit.parse(text)
        key = next((key for key in document if normal_key(key) == "presets"), "presets")
        presets = document.setdefault(key, tomlkit.table(is_super_table=True))
        if name in presets or name in config.presets:
            raise Problem(f"there is already a preset {name}", "choose another name")
        presets[name] = preset
        written = tomlkit.dumps(document)
        written = re.sub("\r?\n", "\r\n", written) if "\r\n" in text else written
        before = tomllib.loads(text)
        expected = {**before, key: {**before.get(key, {}), name: tomllib.loads(tomlkit.dumps(preset))}}
        if tomllib.loads(written) != expected:
            raise ValueError("other settings would change")
        paths.replace_file(path.resolve(), written.encode())
    except (ValueError, TypeError, tomlkit.exceptions.TOMLKitError) as error:
        raise Problem(f"cannot add a preset to {path}: {error}", "the file is unchanged") from None
    except OSError as error:
        raise Problem(f"cannot write {path}: {error.strerror}") from None
    config.presets[name] = preset  # so that the next form offers it
    return left_out
