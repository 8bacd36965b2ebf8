"""Reads config.toml and the presets in ./pitboard.toml, and saves hosts in the config."""

import codecs
import difflib
import re
import tomllib
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, TypedDict

from pitboard.backends import paths
from pitboard.backends.logs.pattern_check import check_pattern
from pitboard.backends.model import option
from pitboard.backends.model.alert_settings import ALERT_KEYS, AlertSettings
from pitboard.backends.model.aws_settings import AwsSettings
from pitboard.backends.model.copy_options import COPY_OPTIONS
from pitboard.backends.model.host import HostAddress
from pitboard.backends.model.liblinear_options import LIBLINEAR_OPTIONS
from pitboard.backends.model.price import MAX_DAYS
from pitboard.backends.model.problem import Problem
from pitboard.backends.model.queue_options import QUEUE_OPTIONS
from pitboard.backends.model.race_options import BUCKETS, RACE_LAUNCH_OPTIONS
from pitboard.backends.model.slurm_options import HOST_DEFAULTS, SLURM_OPTIONS, interval
from pitboard.backends.model.sweep_options import SWEEP_OPTIONS

PROJECT_FILE = Path("pitboard.toml")
DEEPEST = 20
Preset = Mapping[str, Any]


class Variants(TypedDict):
    name: str  # of their preset
    preset: Preset  # as written, to tell what the command line or the form has changed
    each: Mapping[str, Preset]


@dataclass(frozen=True)
class LookSettings:
    theme: str | None = None
    ascii: bool | None = None  # by default, told from the terminal


@dataclass(frozen=True)
class Config:
    path: Path
    hosts: tuple[HostAddress, ...] = ()
    presets: dict[str, Preset] = field(default_factory=dict)
    aws: AwsSettings = field(default_factory=AwsSettings)
    spot_types: tuple[str, ...] = ("g4dn.2xlarge", "g5.xlarge", "g6.xlarge", "c5.4xlarge")
    spot_days: int = 7
    patterns: tuple[str, ...] = ()
    keep_mirrors: int = 2 << 30  # bytes
    keep_commands: int = 500
    alerts: AlertSettings = field(default_factory=AlertSettings)
    look: LookSettings = field(default_factory=LookSettings)
    keys: Mapping[str, object] = field(default_factory=dict)  # as written; the screen knows their names

    def preset(self, name: str) -> Preset:
        if name not in self.presets:
            hint = did_you_mean(name, self.presets) or f"define [presets.{name}], or put -- before a command"
            raise Problem(f"there is no preset {name!r} in {self.path} or ./{PROJECT_FILE}", hint)
        return self.presets[name]


def did_you_mean(word: str, known: Iterable[str]) -> str | None:
    nearest = difflib.get_close_matches(word, list(known), n=1, cutoff=0.5)
    return f"did you mean {nearest[0]}?" if nearest else None


def normal_key(key: str) -> str:
    return key.strip().lower().replace("-", "_")


def read_text(path: Path) -> str:
    try:
        data = path.read_bytes()
        text = data.decode(
            "utf-16" if data[:2] in (codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE) else "utf-8-sig"
        )
    except OSError as error:
        raise Problem(f"cannot read {path}: {error.strerror}") from None
    except UnicodeError:
        raise Problem(f"{path} is not UTF-8 text", "save it as UTF-8") from None
    # A no-break space comes with text that was pasted from a web page.
    return re.sub("\r(?!\n)", "\n", text).replace("\xa0", " ")


class _Spelt(float):
    """A number that keeps its spelling, so that a program is given 1e-4 and not 0.0001."""

    def __init__(self, text: str) -> None:
        self._text = text

    def __str__(self) -> str:
        return self._text


def read_toml(path: Path, hint: str) -> dict[str, Any]:
    too_deep = Problem(f"{path} has lists or tables over {DEEPEST} deep", "no setting needs that")
    try:
        document = tomllib.loads(read_text(path), parse_float=_Spelt)
    except RecursionError:
        raise too_deep from None
    except ValueError as error:
        raise Problem(f"{path} is not valid TOML: {error}", hint) from None
    level: list[Any] = [document]
    for _ in range(DEEPEST):  # Dotted keys nest with no recursion, until something reads them.
        values = (value for each in level for value in (each.values() if isinstance(each, dict) else each))
        level = [value for value in values if isinstance(value, dict | list)]
    if level:
        raise too_deep
    return document


def _names(value: object) -> tuple[str, ...]:
    return tuple(option.names(value))


def _days(value: object) -> int:
    if not 1 <= option.count(value) <= MAX_DAYS:
        raise ValueError(f"needs a number from 1 to {MAX_DAYS}")
    return option.count(value)


def _size(value: object) -> int:
    match = re.fullmatch(r"(\d+(?:\.\d+)?)\s*([KMGT])(?:I?B)?", str(value).strip().upper())
    if not match:
        raise ValueError('needs a size such as "500 MB" or "2 GB"')
    return int(float(match[1]) * 1024 ** " KMGT".index(match[2]))


def _prices(value: object) -> dict[str, float]:
    if not isinstance(value, dict):
        raise ValueError('needs a table such as { "g5.xlarge" = 1.006 }')
    prices: dict[str, float] = {}
    for name, price in value.items():  # Unquoted, g5.xlarge is a table within a table.
        sizes = (
            {f"{name}.{size}": each for size, each in price.items()}
            if isinstance(price, dict)
            else {name: price}
        )
        prices |= {kind: option.positive(each) for kind, each in sizes.items()}
    return prices


def _patterns(value: object) -> tuple[str, ...]:
    patterns = tuple(map(option.text, value if isinstance(value, list) else [value]))
    for pattern in patterns:
        try:
            check_pattern(pattern)
        except Problem as problem:
            raise ValueError(f"is wrong: {problem}") from None
    return patterns


Parsers = Mapping[str, Callable[[Any], Any]]
SECTIONS: Parsers = dict.fromkeys(
    ("hosts", "presets", "aws", "logs", "look", "keys", "alerts", "keep"), lambda value: value
)
HOST_KEYS: Parsers = {
    "ssh": option.text,
    "python": option.text,
    "key": option.text,
    "hourly_cost": option.amount,
    **{each.name: each.parse for each in HOST_DEFAULTS},
    "slurm_every": interval,
}
PRESET_KEYS: Parsers = {
    each.name: each.parse
    for group in (
        option.LAUNCH_OPTIONS,
        COPY_OPTIONS,
        QUEUE_OPTIONS,
        SWEEP_OPTIONS,
        SLURM_OPTIONS,
        RACE_LAUNCH_OPTIONS,
        BUCKETS,
        LIBLINEAR_OPTIONS,
    )
    for each in group
}
AWS_KEYS: Parsers = {
    "profile": option.text,
    "regions": _names,
    "types": _names,
    "days": _days,
    "on_demand": _prices,
    "ssh_from": option.text,
}
LOG_KEYS: Parsers = {"patterns": _patterns}
KEEP_KEYS: Parsers = {"mirrors": _size, "commands": option.count}
LOOK_KEYS: Parsers = {"theme": option.text, "ascii": option.switch}


@dataclass(frozen=True)
class _File:
    path: Path

    def sections(self, known: Parsers) -> dict[str, Any]:
        return self.table("", read_toml(self.path, "text needs straight quotes around it"), known)

    def named(self, place: str, value: object) -> dict[str, Any]:
        if not isinstance(value, dict):
            raise Problem(f"{self.path}: {place} must be a table", f"write it as [{place}]")
        return value

    def table(self, place: str, value: object, known: Parsers) -> dict[str, Any]:
        values: dict[str, Any] = {}
        for written, each in self.named(place, value).items():
            key, full = normal_key(written), f"{place}.{written}".lstrip(".")
            if key not in known:
                hint = did_you_mean(key, known) or f"the keys here are {', '.join(known)}"
                raise Problem(f"{self.path}: unknown key {full}", hint)
            if key in values:
                raise Problem(f"{self.path}: {full} is given twice, in different spellings", "keep one")
            try:
                values[key] = known[key](each)
            except ValueError as error:
                raise Problem(f"{self.path}: {full} {error}") from None
        return values

    def hosts(self, value: object) -> tuple[HostAddress, ...]:
        if isinstance(value, list) and all(isinstance(name, str) for name in value):
            value = {name: {} for name in value}
        tables = self.named("hosts", value).items()
        return tuple(
            HostAddress(name, **self.table(f"hosts.{name}", each, HOST_KEYS)) for name, each in tables
        )

    def presets(self, value: object) -> dict[str, Preset]:
        tables = self.named("presets", value).items()
        return {name: self.preset(name, each) for name, each in tables}

    def preset(self, name: str, value: object) -> Preset:
        preset = self.table(f"presets.{name}", value, {**PRESET_KEYS, "variants": lambda value: value})
        place, keys = f"presets.{name}.variants", {**PRESET_KEYS, "args": option.words}
        tables = self.named(place, preset.pop("variants", {})).items()
        variants = {key: self.table(f"{place}.{key}", each, keys) for key, each in tables}
        return preset | ({"variants": Variants(name=name, preset=preset, each=variants)} if variants else {})


def load(path: Path | None = None, may_be_new: bool = False) -> Config:
    """A file that was named must exist; the default one need not."""
    config = Config(path or paths.config_dir() / "config.toml")
    if (path and not may_be_new) or config.path.exists():
        file = _File(config.path)
        sections = file.sections(SECTIONS)
        aws = file.table("aws", sections.get("aws", {}), AWS_KEYS)
        keep = file.table("keep", sections.get("keep", {}), KEEP_KEYS)
        config = replace(
            config,
            **{f"keep_{name}": bound for name, bound in keep.items()},
            hosts=file.hosts(sections.get("hosts", {})),
            presets=file.presets(sections.get("presets", {})),
            spot_types=aws.pop("types", config.spot_types),
            spot_days=aws.pop("days", config.spot_days),
            look=LookSettings(**file.table("look", sections.get("look", {}), LOOK_KEYS)),
            keys=file.named("keys", sections.get("keys", {})),
            aws=AwsSettings("aws" in sections, **aws),
            alerts=AlertSettings(**file.table("alerts", sections.get("alerts", {}), ALERT_KEYS)),
            **file.table("logs", sections.get("logs", {}), LOG_KEYS),
        )
    if PROJECT_FILE.exists() and PROJECT_FILE.resolve() != config.path.resolve():
        # Presets only: a cloned repository must not be able to make the cockpit connect anywhere.
        file = _File(PROJECT_FILE.absolute())
        presets = file.presets(file.sections({"presets": SECTIONS["presets"]}).get("presets", {}))
        config = replace(config, presets={**config.presets, **presets})
    return config


def save_host(path: Path, name: str, settings: Mapping[str, str] | None) -> None:
    """Add a host to the file, or with None remove it. Comments and order stay."""
    import tomlkit  # slow to load, and only a change of the config needs it

    document = tomlkit.parse(read_text(path) if path.exists() else "")
    key = next((key for key in document if normal_key(key) == "hosts"), "hosts")
    if isinstance(names := document.get(key), list):  # The short form cannot hold settings.
        del document[key]
        document[key] = {str(each): {} for each in names}
    hosts = document.setdefault(key, tomlkit.table(is_super_table=True))
    if settings is None:
        del hosts[name]
    else:
        hosts[name] = dict(settings)
    try:
        paths.replace_file(path.resolve(), tomlkit.dumps(document).encode())
    except OSError as error:
        raise Problem(f"cannot write {path}: {error.strerror}") from None
