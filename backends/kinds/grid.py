"""The jobs of `launch --each`: one for every combination, with its values in place of the placeholders."""

import itertools
import math
import re
import shlex
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple, cast

from pitboard.backends.agent.shared import braces, secrets, syntax
from pitboard.backends.kinds.inputs import JobInputs
from pitboard.backends.model.problem import UsageProblem
from pitboard.backends.model.sweep_options import MOST_JOBS, RESERVED, values_in

LONGEST_LABEL = 30
_QUOTING = re.compile(r"""(?s)\\.|\$\(|['"`()\n]|(?<!\S)#""")
_CLOSERS = {"'": "'", '"': '"', "`": "`", "$(": ")", "(": ")", "#": "\n"}
_LOOKS_UNFILLED = re.compile(r"(?:^|[\s=])(\{[A-Za-z_][\w.-]*\})(?=\s|$)")


class Point(NamedTuple):
    label: str  # for the job's name
    shown: dict[str, str]  # its values, with any secret masked
    inputs: JobInputs


def _open_quote(line: str) -> str:
    """At the line's end. Within a substitution, the quotes around it do not count."""
    opened = [""]
    for mark in _QUOTING.findall(line):
        is_plain = opened[-1] in ("'", "#")  # There a backslash escapes nothing.
        if (mark[-1] if is_plain else mark) == _CLOSERS.get(opened[-1]):
            opened.pop()
        elif not is_plain and mark in (("$(", "`") if opened[-1] == '"' else _CLOSERS):
            opened.append(mark)
    return opened[-1] if opened[-1] in ("'", '"') else ""


class _Filler:
    def __init__(self, point: Mapping[str, str]) -> None:
        self._point, self.used = point, set[str]()

    def text(self, text: str, for_shell: bool = False) -> str:
        def word_for(key: str, at: int) -> str:
            self.used.add(key)
            # The host would fill these two in.
            value = re.sub(r"(?<![${])(?=\{(?:name|gpus)\})", r"\\", self._point[key])
            if not for_shell or shlex.quote(value) == value:
                return value
            quote = _open_quote(text[:at])
            return quote + shlex.quote(value) + quote

        return braces.filled(text, self._point, word_for)

    def words(self, words: Sequence[str]) -> list[str]:
        script = syntax.script_in(words)
        return [self.text(word, script is not None and at == script[1]) for at, word in enumerate(words)]

    def inputs(self, values: JobInputs) -> JobInputs:
        given: dict[str, Any] = {key: value for key, value in values.items() if value}
        filled: dict[str, Any] = {"each": None}
        for key in given.keys() & {"cwd", "checkpoints", "image", "setup", "resume_with"}:
            filled[key] = self.text(given[key], for_shell=key in ("setup", "resume_with"))
        for key in given.keys() & {"command", "args", "mount", "link", "docker_args"}:
            filled[key] = self.words(given[key])
        if "env" in given:
            filled["env"] = {name: self.text(each) for name, each in given["env"].items()}
        return cast(JobInputs, {**values, **filled})


def _secret_names(point: Mapping[str, str], values: JobInputs) -> set[str]:
    """Those that are called a secret, or land where one is masked."""

    def masks(key: str) -> bool:
        marker = f"Zq{len(key)}-{'x' * 12}"
        inputs = _Filler({key: marker}).inputs(values)
        words = secrets.mask_arguments([*(inputs.get("command") or ()), *(inputs.get("args") or ())])
        variables = secrets.mask_environment(inputs.get("env") or {}).values()
        rest = [inputs.get(name) for name in ("cwd", "checkpoints", "image", "mount", "link", "docker_args")]
        lines = [secrets.mask(line or "") for line in (inputs.get("setup"), inputs.get("resume_with"))]
        return marker not in str([*words, *variables, *rest, *lines])

    return {key for key, value in point.items() if masks(key) or secrets.mask(value) != value}


def _label(point: Mapping[str, str]) -> str:
    """lr1e-4-adam. A value that is a word says what it is."""
    parts = (
        value
        if value[0].isalpha() and value.lower() not in ("true", "false")
        else key.rpartition(".")[2] + value
        for key, value in point.items()
    )
    return "-".join(re.sub(r"[^\w.+-]+", "_", part).strip("_") for part in parts)


def unfilled(values: JobInputs) -> list[str]:
    """What looks like a placeholder in a grid's command, and has no values."""
    if not values.get("each"):
        return []
    words = [*(values.get("command") or ()), *(values.get("args") or ())]
    found = dict.fromkeys(each for word in words for each in _LOOKS_UNFILLED.findall(word))
    return [each for each in found if each[1:-1] not in (*values["each"], *RESERVED)]


def _check_forgotten(values: JobInputs) -> None:
    """Every job would fail on `--seed {seed}`. Any other such word may be the program's own template."""
    line = " ".join([*(values.get("command") or ()), *(values.get("args") or ())]).replace("-", "_")
    for each in unfilled(values):
        key = each[1:-1]
        if re.search(rf"{re.escape(key.replace('-', '_'))}[ =]{re.escape(each.replace('-', '_'))}", line):
            raise UsageProblem(f"no --each gives values for {each}", f"add --each {key}=V1,V2")


def check_size(count: int) -> None:
    if count > MOST_JOBS:
        raise UsageProblem(
            f"that would be {count:,} jobs, and a launch makes at most {MOST_JOBS}",
            "give --each fewer values",
        )


def points_of(values: JobInputs) -> list[Point]:
    """The last name changes fastest."""
    axes = {key: values_in(text) for key, text in (values.get("each") or {}).items()}
    if not axes:
        return [Point("", {}, values)]
    check_size(math.prod(map(len, axes.values())))
    points = []
    for combination in itertools.product(*axes.values()):
        filler = _Filler(point := dict(zip(axes, combination, strict=True)))
        inputs = filler.inputs(values)
        if unused := [key for key in axes if key not in filler.used]:
            raise UsageProblem(
                f"--each {unused[0]} is not used, so its jobs would all be alike",
                f"put {{{unused[0]}}} where its value belongs, as in --{unused[0]} {{{unused[0]}}}",
            )
        hidden = _secret_names(point, values)
        shown = {key: secrets.MASK if key in hidden else value for key, value in point.items()}
        points.append(Point("" if hidden else _label(point), shown, inputs))
    _check_forgotten(values)
    labels = {point.label for point in points}
    if len(labels) == len(points) and all(0 < len(label) <= LONGEST_LABEL for label in labels):
        return points
    return [point._replace(label=f"run{number}") for number, point in enumerate(points, 1)]
