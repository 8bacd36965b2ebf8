"""Judges which of the chains that were running wrote a file."""

import contextlib
import os
import re
from typing import Iterable, List, Sequence, Set, Tuple

from ..checkpoints import matching
from ..core.job_files import METRIC_NOTES, RECORD
from ..core.machine import read_bytes
from ..core.store import JobFolder
from ..protocol.record import JobView
from ..shared.safe_paths import is_within
from ..source.recording import script_of
from . import folders
from .places import LONGEST_TEXT, Place

_PATH = re.compile(r"[\w./=@+-]{3,400}")
_WORD = re.compile(r"[A-Za-z]{3,}")


def run_folders(folder: JobFolder, cwd: str) -> Set[str]:
    """Those that a job's metric files show to be its own, such as Lightning's version_3, or Hydra's."""
    found = set()
    for path in folder.read(METRIC_NOTES).get("files", ()):
        above = os.path.dirname(path)
        found.add(above)
        while not is_within(cwd, above):
            found.update([above] * os.path.isdir(os.path.join(above, ".hydra")))
            above = os.path.dirname(above)
    return {each for each in found if not is_within(cwd, each)}


def copies_of(jobs: Iterable[JobView]) -> Set[str]:
    return {os.path.realpath(copy["folder"]) for copy in (job.get("copy") for job in jobs) if copy}


class Claimant:
    """What speaks for one chain."""

    def __init__(self, jobs: Sequence[Tuple[JobFolder, JobView]], places: List[Place]) -> None:
        self._jobs = [(folder, job) for folder, job in jobs if job["cwd"]]
        cwds = {os.path.realpath(job["cwd"]) for _, job in self._jobs}
        self._places = [each.real for each in places if each.mode <= folders.DATA]
        self._told = {each.real for each in places if each.is_output} - cwds
        self._own = copies_of(job for _, job in jobs)
        self._saves: Set[str] = set()
        self._runs: Set[str] = set()
        self.words: Set[str] = set()
        self._logged: Set[str] = set()  # paths, and every end of each
        self._said: Set[str] = set()  # the words of its command and its source
        for folder, job in self._jobs:
            line = " ".join([job["name"], *(job.get("arguments") or ()), *(job.get("env") or {}).values()])
            self.words.update(re.split(r"""[\s/=,'"]+""", line))
            self._runs |= run_folders(folder, os.path.realpath(job["cwd"]))
            self._saves.update(map(os.path.realpath, matching.of_job(job)))
            for start in {0, max(0, folder.size("log") - LONGEST_TEXT)}:
                text = os.fsdecode(read_bytes(folder.file("log"), LONGEST_TEXT, start))
                for parts in (path.rstrip(".").split("/") for path in set(_PATH.findall(text))):
                    self._logged.update("/".join(parts[at:]) for at in range(len(parts)))
            with contextlib.suppress(LookupError):  # Its record may be damaged.
                texts = script_of(folder.read(RECORD), job["arguments"]).texts
                self._said.update(_WORD.findall(" ".join([line, *texts])))
        self._cwds = cwds
        # A command that spells its own folder out says nothing by that.
        self.words -= {part for _, job in self._jobs for part in job["cwd"].split("/")} - {
            job["name"] for _, job in jobs
        }

    def is_told(self, real: str) -> bool:
        """Whether the file lies in a place that it was told to write to, other than its working folder."""
        return any(is_within(real, each) for each in (*self._told, *self._runs))

    def is_astray(self, real: str) -> bool:
        """Whether it was told where to write, and nothing of its own leads to this other folder."""
        is_own = self.is_told(real) or self.names(real) or any(is_within(real, each) for each in self._own)
        if is_own or not any(map(os.path.isdir, self._told)):
            return False
        cwd = max((each for each in self._cwds if is_within(real, each)), key=len, default="")
        parts = [
            each
            for each in os.path.dirname(real)[len(cwd) :].split("/")
            if not folders.is_named_as_output(each)
        ]
        return not (cwd and self._said.issuperset(_WORD.findall(" ".join(parts))))

    def reaches(self, real: str) -> bool:
        """Whether a pull of it would come upon the file."""
        return any(is_within(real, each) for each in (*self._places, *self._saves))

    def names(self, real: str) -> bool:
        return os.path.basename(real) in self._logged

    def claim(self, real: str, others: Sequence["Claimant"]) -> Tuple[int, ...]:
        """The weightiest first. The last is only a hint."""

        def depth(places: Set[str]) -> int:
            return max((len(each) for each in places if is_within(real, each)), default=0)

        cwd = max((each for each in self._cwds if is_within(real, each)), key=len, default="")
        inside = real[len(cwd) :].strip("/")
        parts = re.split(r"[/=]", os.path.splitext(inside)[0])
        pieces = {*parts, *(piece for part in parts for piece in re.split(r"[-_]", part))}
        words = self.words.difference([""], *(each.words for each in others))
        stems = _WORD.findall(os.path.splitext(inside)[0])
        return (
            depth(self._own | self._runs),
            depth(self._told),
            any(is_within(real, each) for each in self._saves),
            len(words & pieces) + sum(len(word) > 3 and word in inside for word in words),
            inside in self._logged,
            len(cwd),
            # Of two that run one script, the one that was given no folder writes to its default.
            2 * sum(stem in self._said for stem in stems) + (not self._told),
        )
