"""Judges which of several programs wrote a metric file, where no process has been caught writing it."""

import os
import re
from typing import List, NamedTuple, Optional, Sequence, Set, Tuple

from ..checkpoints.script import Script
from ..core.job_files import METRIC_NOTES
from ..core.machine import names_in, read_bytes
from ..core.store import JobFolder
from ..protocol.record import JobView
from ..shared.metrics.collector import history_of
from ..shared.metrics.stream import CSV, EVENTS, TRAINER_STATE, MetricFile
from ..shared.safe_paths import is_within

TEXT = 64 * 1024  # that is read of settings, and of the start of a log
_SIGNS = {
    EVENTS: re.compile(r"(?i)summary_?writer|file_?writer|tensorboard|tfevents|lightning|transformers"),
    TRAINER_STATE: re.compile(r"transformers|trainer_state|\btrl\b"),
    CSV: re.compile(r"CSVLogger|metrics\.csv|lightning"),
}
_SETTING = re.compile(r"""(\w+)(?:=|: *| +)['"]?([\w.+-]+)""")


class Writer(NamedTuple):
    """A job or a process that ran when the file was written."""

    name: str
    command: Sequence[str]
    cwd: str
    started: float
    variables: Sequence[str] = ()  # the values of those that it was given
    folder: Optional[JobFolder] = None

    @property
    def words(self) -> Set[str]:
        return set(re.split(r"""[\s/=,'"]+""", " ".join([self.name, *self.command, *self.variables])))

    @property
    def taken(self) -> List[str]:
        return list(self.folder.read(METRIC_NOTES).get("files", ())) if self.folder else []


def of_job(job: JobView) -> Writer:
    variables = list((job.get("env") or {}).values())
    folder = JobFolder(job["id"])
    return Writer(job["name"], job.get("command") or (), job["cwd"], job["started"] or 0, variables, folder)


def _settings(text: str) -> Set[Tuple[str, str]]:
    found = set()
    for name, value in _SETTING.findall(re.sub(r"(?<=[a-z])-(?=[a-z])", "_", text)):
        is_number = re.fullmatch(r"[-+]?(?:\d+\.?\d*|\.\d+)(?:[eE][-+]?\d+)?", value)
        found.add((name, repr(float(value)) if is_number else value))
    return found


def born(folder: str) -> float:
    """When a run's own folder was made, as far as the oldest thing in it shows."""
    paths = [folder, *(os.path.join(folder, name) for name in names_in(folder)[:100])]
    return min((os.stat(path).st_mtime for path in paths if os.path.exists(path)), default=0)


def _is_in_log(writer: Writer, folder: str) -> bool:
    """Lightning's bar names its folder by the number alone."""
    parent, name = os.path.split(folder)
    spellings = [os.path.basename(parent) + "/" + name, re.sub(r"^version_", "v_num=", name)]
    wanted = "|".join(re.escape(each) for each in spellings if each != name)
    log = os.fsdecode(read_bytes(writer.folder.file("log"), TEXT)) if writer.folder else ""
    return bool(re.search(r"(?:{})(?![\w-])".format(wanted), log))


def _mentions(writer: Writer, others: Sequence[Writer], folder: str) -> int:
    """Counts what only it was told, in the folder's path and in the settings that are kept there."""
    parts = folder.split("/")
    words = writer.words.difference([""], *(each.words for each in others))
    named = sum(word in parts or (len(word) > 2 and word in parts[-1]) for word in words)
    given = _settings(" ".join(writer.command)).difference(*(_settings(" ".join(e.command)) for e in others))
    kept = _settings(os.fsdecode(read_bytes(os.path.join(folder, "hparams.yaml"), TEXT)))
    return named + len(given & kept) + _is_in_log(writer, folder)


def _claim(writer: Writer, others: Sequence[Writer], file: MetricFile) -> Tuple[int, ...]:
    """What speaks for it, the weightiest first."""
    history, cwd = history_of(file), os.path.realpath(writer.cwd)
    folder, taken = os.path.dirname(history), writer.taken
    return (
        history in taken or folder in map(os.path.dirname, taken),
        _mentions(writer, others, folder),
        len(cwd) * is_within(folder, cwd),
        any(map(_SIGNS[file.kind].search, Script(writer.command, cwd).texts)),
        writer.started <= born(folder),
        os.path.basename(history) not in map(os.path.basename, taken),  # A run keeps to one such file.
    )


def likeliest(writers: Sequence[Writer], file: MetricFile) -> List[Writer]:
    """More than one if there is no telling them apart."""
    claims = [_claim(each, [other for other in writers if other is not each], file) for each in writers]
    return [writer for writer, claim in zip(writers, claims) if claim == max(claims)]
