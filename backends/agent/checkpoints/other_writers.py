"""Judges whether a save was written by another job that was running at the time."""

import os
import re
import time
from typing import Dict, List, NamedTuple, Optional

from ..core.job_files import RECORD
from ..core.parts import Known
from ..core.store import JobFolder
from ..protocol.record import JobView, Listed, Record
from ..results import left
from ..results.owners import run_folders
from ..shared.safe_paths import is_within
from . import integrity, matching, naming, position
from .log_position import ProgressLog, progress_of
from .matching import Checkpoint
from .survey import Survey

_TO = re.compile(r"^-o$|out|save")


class Rival(NamedTuple):
    name: str
    likelier: bool  # Otherwise there is no telling.


def _words(text: str) -> List[str]:
    return re.findall(r"[a-z]+", text.lower())


def _line(job: Listed) -> str:
    return " ".join([*(job.get("arguments") or ()), *(job.get("env") or {}).values()])


def _ran_at(job: JobView, moment: float) -> bool:
    return bool(job["started"] and job["started"] <= moment <= (job["ended"] or time.time()))


def _group_of(job: JobView) -> Optional[str]:
    return job["group"].get("id") if job.get("group") else None


class Rivals:
    def __init__(self, survey: Survey, known: Known) -> None:
        self._survey = survey
        ours = {each.id for each in survey.chain}
        groups = {_group_of(job) for job in known if job["id"] in ours} - {None}
        self._others = [
            job for job in known if job["id"] not in ours and job.get("cwd") and _group_of(job) not in groups
        ]
        self._removed = left.Writers()
        self._logs: Dict[str, ProgressLog] = {}
        self._saves: Dict[str, List[str]] = {}

    def _log(self, job_id: str) -> ProgressLog:
        if job_id not in self._logs:
            self._logs[job_id] = progress_of(JobFolder(job_id))
        return self._logs[job_id]

    def _fits(self, job: Listed, save: Checkpoint) -> bool:
        return bool(self._log(job["id"]).around(save).place(position.of_save(save.path)))

    def _named_by(self, job: Listed, save: Checkpoint) -> bool:
        """Whether its log says that it saved that file. A bare name may be of one in any of its folders."""
        real, cwd = os.path.realpath(save.saved_as), os.path.join(os.path.realpath(job["cwd"]), "")
        return any(
            os.path.realpath(os.path.join(cwd, path)) == real or ("/" not in path and real.startswith(cwd))
            for path in self._log(job["id"]).around(save).named
        )

    def _claim(self, job: Listed, other: Listed, save: Checkpoint) -> int:
        """How much points to the job: its metrics' folders, its log, its step then, and its arguments."""
        stem = os.path.splitext(os.path.basename(save.saved_as))[0]
        # An argument that names the very file is as likely to be what the job reads.
        name = re.escape(os.path.basename(save.saved_as))
        line = re.sub(r"(\S+)[= ]\S*" + name, lambda m: m.group() * bool(_TO.search(m.group(1))), _line(job))
        own_words = set(_words(line + " " + (job["checkpoints"] or "")))
        own_words -= set(_words(_line(other) + " " + (other["checkpoints"] or "")))
        own = run_folders(JobFolder(job["id"]), os.path.realpath(job["cwd"]))
        in_own = any(is_within(os.path.realpath(save.saved_as), each) for each in own)
        return (
            4 * in_own
            + 2 * self._named_by(job, save)
            + self._fits(job, save)
            + bool(own_words & set(_words(stem)))
        )

    def _could_write(self, job: Listed, ours: Listed, save: Checkpoint) -> bool:
        if job["checkpoints"]:
            if job["id"] not in self._saves:
                automatic = job["checkpoints"] == matching.AUTOMATIC
                self._saves[job["id"]] = [] if automatic else matching.of_job(job)
            return save.saved_as in self._saves[job["id"]]
        folder = os.path.dirname(save.saved_as)
        named = [
            os.path.join(job["cwd"], os.path.expanduser(w)) for w in re.split(r"""[\s='"]+""", _line(job))
        ]
        near = {os.path.realpath(path) for path in (folder, os.path.dirname(folder), ours["cwd"])}
        return bool(near & set(map(os.path.realpath, [job["cwd"], *named]))) or self._named_by(job, save)

    def _is_unlike_its_own(self, ours: Listed, rival: JobView, save: Checkpoint) -> bool:
        """Whether its name or step differs from those of the saves made while the rival was not running."""
        alone = [each for each in self._survey.candidates if not _ran_at(rival, each.written)]
        alike = [each for each in alone if naming.family(each.saved_as) == naming.family(save.saved_as)]
        if not alike:
            usual = re.search("last|latest|final|interrupt", os.path.basename(save.saved_as))
            return not usual and any(not self._survey.is_aside(each) for each in alone)
        return (
            alike[0].generation == save.generation
            and self._fits(ours, alike[0])
            and not self._fits(ours, save)
        )

    def of(self, save: Checkpoint) -> Optional[Rival]:
        writer = self._survey.chain[save.generation]
        ours: Record = {**writer.read(RECORD), "id": writer.id}
        found: List[Rival] = []
        own = (ours.get("copy") or {}).get("folder")
        if own and is_within(os.path.realpath(save.saved_as), os.path.realpath(own)):
            return None
        for surely in (True, False):
            files = map(os.path.realpath, integrity.files_in(save.path))
            names = {self._removed.of(each, surely) for each in files}
            found += [Rival(name, surely and None not in names) for name in names if name]
        for job in self._others:
            if _ran_at(job, save.written) and self._could_write(job, ours, save):
                theirs = self._claim(job, ours, save)
                lead = self._claim(ours, job, save) - theirs - self._is_unlike_its_own(ours, job, save)
                if lead <= 0:  # One that shows no sign of training, such as TensorBoard, only raises a doubt.
                    found.append(Rival(job["name"], lead < 0 and bool(theirs or self._log(job["id"]).last())))
        return max(found, key=lambda each: each.likelier, default=None)
