"""One input of an action. The flag, the form field and the preset key all come from it."""

import math
import re
import shlex
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from pitboard.backends.model.problem import UsageProblem


def text(value: object) -> str:
    if not isinstance(value, str) or "\0" in value:
        raise ValueError("needs text")
    return value


def hosts(value: object) -> str:
    """One, or several with commas between them."""
    return ",".join(map(text, value)) if isinstance(value, list | tuple) else text(value)


def switch(value: object) -> bool:
    if (word := str(value).strip().lower()) not in ("true", "false", "yes", "no"):
        raise ValueError("needs true or false")
    return word in ("true", "yes")


def count(value: object) -> int:
    if not re.fullmatch(r"[0-9]{1,9}", str(value).strip()):
        raise ValueError("needs a whole number, 0 or more")
    return int(str(value))


def amount(value: object) -> float:
    try:
        number = float(str(value))
    except ValueError:
        number = math.nan
    if not 0 <= number < math.inf:
        raise ValueError("needs a number, 0 or more")
    return number


def positive(value: object) -> float:
    if not re.search("[1-9]", str(value)) or str(value).strip().startswith("-"):
        raise ValueError("needs a number above 0")
    return amount(value)


def is_number(value: object) -> bool:
    return isinstance(value, int | float) and not isinstance(value, bool)


def words(value: object) -> list[str]:
    """A list as it is, or a line split as a shell would split it."""
    if isinstance(value, list | tuple):
        return [text(str(word) if is_number(word) else word) for word in value]
    try:
        return shlex.split(text(value))
    except ValueError as error:
        raise ValueError(f"cannot be split into words ({str(error).lower()})") from None


def names(value: object) -> list[str]:
    return [name for word in words(value) for name in word.split(",") if name]


def command(value: object) -> list[str]:
    """As `words`, but a typed line that needs a shell gets one."""
    split = words(value)
    if isinstance(value, str):
        unquoted = re.sub(
            r"""\\.|'[^']*'|"((?:\\.|[^"\\])*)\"""", lambda m: "$" * ("$" in (m[1] or "")), value
        )
        if re.search(r"[|&;<>$`*?\n]|(?:^|\s)~|^\s*\w+=", unquoted.strip()):
            return ["bash", "-c", value.strip()]
    return split


def template(value: object) -> str:
    words(text(value))
    return text(value)


def signal_name(value: object) -> str:
    name = text(value).strip().upper().removeprefix("SIG")
    if name not in ("USR1", "USR2", "TERM", "INT", "HUP", "QUIT"):
        raise ValueError("needs USR1, USR2, TERM, INT, HUP or QUIT")
    return "SIG" + name


def variables(value: object) -> dict[str, str]:
    if isinstance(value, Mapping):
        value = [
            f"{name}={str(each).lower() if isinstance(each, bool) else each}" for name, each in value.items()
        ]
    pairs = [word.partition("=") for word in words(value)]
    if not all(equals and re.fullmatch(r"[A-Za-z_][A-Za-z0-9_]*", name) for name, equals, _ in pairs):
        raise ValueError("needs NAME=VALUE")
    return {name: each for name, _, each in pairs}


@dataclass(frozen=True)
class Option:
    name: str
    label: str
    help: str
    metavar: str
    parse: Callable[[Any], Any] = text
    repeats: bool = False  # on the command line

    @property
    def is_switch(self) -> bool:
        return self.parse is switch

    @property
    def flag(self) -> str:
        return "--" + self.name.replace("_", "-")

    def read(self, value: object, called: str | None = None) -> Any:
        if value is None or value == "":
            return None
        try:
            return self.parse(value)
        except ValueError as error:
            # The value is not repeated, since it may hold a secret.
            raise UsageProblem(f"{called or self.flag} {error}") from None

    def write(self, value: Any) -> list[str]:
        """The value as words that `read` takes back."""
        if isinstance(value, bool):
            return ["yes" if value else "no"]
        if isinstance(value, Mapping):
            return [f"{name}={each}" for name, each in value.items()]
        if isinstance(value, Sequence) and not isinstance(value, str):
            return list(value)
        return [] if value is None else [f"{value:g}" if isinstance(value, float) else str(value)]


HOST = Option("host", "Host", "an SSH alias, user@address, an instance id, or local", "H", hosts)
NAME = Option("name", "Name", "the job's name; by default the script's, with a number", "N")
COMMAND = Option("command", "Command", "what to run, as you would type it in a shell", "COMMAND", command)
CHECKPOINTS = Option("checkpoints", "Checkpoints", "where it saves, such as 'out/ckpt_*.pt'", "GLOB")
RESUME_WITH = Option("resume_with", "Resume with", "such as '--resume {checkpoint}'", "ARGS", template)
# Also the keys of a preset.
LAUNCH_OPTIONS = (
    HOST,
    Option("gpus", "GPUs", "how many free GPUs to give it; by default it sees them all", "N", count),
    Option("cwd", "Folder", "by default the copy, this folder on local, or else home", "DIR"),
    Option("setup", "Set-up line", "a shell line to run first, such as 'workon mxnet'", "LINE"),
    COMMAND,
    NAME,
    CHECKPOINTS,
    RESUME_WITH,
    Option("env", "Variables", "environment variables, as NAME=VALUE", "K=V", variables, repeats=True),
    Option("max_hours", "Max hours", "stop it after this long", "H", positive),
    Option("restarts", "Restarts", "continue it up to this often after a crash, a hang or NaN", "N", count),
    Option("grace", "Time to stop", "seconds to save in before a kill; 15, or 35 for torchrun", "S", amount),
    Option(
        "on_notice",
        "Spot signal",
        "a signal to save on, 2 min before EC2 ends it; such as USR1",
        "SIGNAL",
        signal_name,
    ),
)
