"""{name} and {gpus} in a launch."""

import re
from typing import Any, Dict, cast

from ..protocol.jobs import Increment
from ..protocol.record import Launch, Listed, Stored
from ..shared import braces, secrets
from ..shared.refusal import Refusal

# Each key of a request, and the option that it came from.
EXPANDED = {
    "cwd": "cwd", "arguments": "command", "checkpoints": "checkpoints", "resume_with": "resume_with",
    "setup": "setup", "env": "env", "mounts": "mount",
}  # fmt: skip


def expand(value: Any, words: Dict[str, str]) -> Any:
    """In a text, or in each text of a list or table."""

    def word(key: str, _: int) -> str:
        # It lands in paths, globs and shell lines, where no one way of quoting would do.
        if not re.fullmatch(r"\w[\w.+@-]*", words[key]):
            raise Refusal(
                "{!r} cannot stand for {{name}}".format(words[key]),
                "use a name of letters, digits, dots and dashes",
            )
        return words[key]

    if isinstance(value, dict):
        return {key: expand(each, words) for key, each in value.items()}
    if isinstance(value, list):
        return [expand(each, words) for each in value]
    return braces.filled(value, words, word) if isinstance(value, str) else value


def _masked(value: Any) -> Any:
    if isinstance(value, dict):
        return secrets.mask_environment(value)
    return secrets.mask_arguments(value) if isinstance(value, list) else secrets.mask(value)


def _words(name: str, job: Listed) -> Dict[str, str]:
    return {"name": name, **({} if job.get("gpu_count") is None else {"gpus": str(job["gpu_count"])})}


def in_launch(request: Launch) -> Launch:
    """`written` keeps what was typed, so that a copy of the job gets a folder of its own."""
    words = _words(request["name"], request)
    done = {key: expand(value, words) for key, value in request.items() if key in (*EXPANDED, "command")}
    written = {
        EXPANDED[key]: _masked(request.get(key)) for key in EXPANDED if done.get(key) != request.get(key)
    }
    return cast(Launch, {**request, **done, "written": written})  # Each value keeps its type.


def in_increment(request: Increment, record: Stored, first_name: str) -> Increment:
    """A chain keeps its first job's name, and so its folders. Only what is newly typed is expanded."""
    words = _words(first_name, record)

    def typed_anew(value: Any, before: object) -> Any:
        return value if value == before else expand(value, words)

    return {
        **request,
        "extra": expand(request.get("extra"), words),
        "checkpoint": typed_anew(request.get("checkpoint"), record.get("checkpoint")),
        "checkpoints": typed_anew(request.get("checkpoints"), record.get("checkpoints")),
        "resume_with": typed_anew(request.get("resume_with"), record.get("resume_with")),
        "arguments": [
            each if each in record["arguments"] else expand(each, words)
            for each in request.get("arguments") or ()
        ],
    }
