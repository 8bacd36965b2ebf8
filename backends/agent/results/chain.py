"""The files that a chain of jobs wrote."""

import contextlib
import math
import os
import time
from typing import Dict, List, Optional, Sequence, Set, Tuple

from ..checkpoints import copies, integrity, matching
from ..checkpoints.notes import KEPT
from ..core import job_state, store
from ..core.job_files import RECORD
from ..core.store import JobFolder
from ..protocol.record import JobView
from ..shared.safe_paths import is_within
from ..shared.source_names import is_code, is_source
from ..source import own_copy, versions
from . import folders, left
from .folders import DATA, MODELS, Folders
from .listing import APART, OURS, Listing
from .owners import Claimant, copies_of
from .places import Place, Places
from .search import SKEW, Found, Search, served_devices

ASIDE = "set-aside"  # in a job's folder: what it wrote, if it was then started again
GUESSES = 30000  # entries that are looked at outside the places that the jobs name


def families() -> List[List[JobFolder]]:
    """Each first job with all that continue it, oldest first."""
    records = {folder.id: folder.read(RECORD) for folder in store.job_folders() if folder.exists()}
    found: Dict[str, List[JobFolder]] = {}
    for job in sorted(records, key=lambda job: records[job].get("created") or 0):
        found[job] = found.get(records[job].get("parent_id") or "", [])
        found[job].append(JobFolder(job))
    return [family for job, family in found.items() if family[0].id == job]


def family_of(job: str) -> List[JobFolder]:
    store.existing(job)
    return next(family for family in families() if job in [each.id for each in family])


def _keys(folder: JobFolder, job: JobView) -> List[str]:
    """Nodes that share a home folder see each other's parts of one job."""
    return [folder.id, *([job["group"]["id"]] if job.get("group") else [])]


class JobChain:
    """When its jobs ran, and where they may have written."""

    def __init__(self, family: Sequence[JobFolder]) -> None:
        self.jobs: List[Tuple[JobFolder, JobView]] = [(folder, job_state.view(folder)) for folder in family]
        lives = [matching.lifetime(folder) for folder in family]
        # File times come from a coarser clock than a job's, or are whole seconds.
        self._lives = [(start - 0.02, end + 1) for start, end in lives if start != math.inf]
        self.began = min((start for start, _ in self._lives), default=time.time())
        self.kinds = Folders(self.began)
        self.unknown: List[str] = []
        self._places: Optional[List[Place]] = None
        self._claimant: Optional[Claimant] = None
        self._source: Optional[Set[str]] = None
        self._recorded: Optional[Set[str]] = None
        self._served = served_devices()

    def places(self) -> List[Place]:
        if self._places is None:
            named = [Places(folder, job, self.kinds) for folder, job in self.jobs if job["cwd"]]
            self._places = list(dict.fromkeys(place for each in named for place in each.found))
            self.unknown = sorted({name for each in named for name in each.unknown})
        return self._places

    def ran_when_written(self, status: os.stat_result) -> bool:
        skew = SKEW * (status.st_dev in self._served)
        return any(
            (int(start) if moment == int(moment) else start) - skew <= moment <= end + skew
            for moment in (status.st_mtime, status.st_ctime)
            for start, end in self._lives
        )

    def surely_ran_when_written(self, status: os.stat_result) -> bool:
        is_exact = status.st_dev not in self._served and status.st_ctime != int(status.st_ctime)
        return is_exact and any(start <= status.st_ctime <= end - 1 for start, end in self._lives)

    @property
    def claimant(self) -> Claimant:
        self._claimant = self._claimant or Claimant(self.jobs, self.places())
        return self._claimant

    def is_source(self, real: str) -> bool:
        """Whether it came with the chain's own copy, and is as it came."""
        if self._source is None:
            own = copies_of(job for _, job in self.jobs)
            self._source = {os.path.join(each, name) for each in own for name in own_copy.unchanged(each)}
        return real in self._source

    def is_edit(self, real: str) -> bool:
        """Whether it is source that the user has probably changed, while a job ran in place."""
        if not is_source(real) or self.claimant.is_told(real) or self.claimant.names(real):
            return False
        if self._recorded is None:
            codes = [job.get("code") or {} for _, job in self.jobs]
            self._recorded = {
                os.path.join(code["root"], name)
                for code in codes
                if code.get("root")
                for name in versions.files_of(code["version"])
            }
        return real in self._recorded or (is_code(real) and not self.jobs[-1][1].get("copy"))

    def unpacked(self, file: Found) -> bool:
        """Whether it is input data that the job unpacked, copied or linked."""
        is_old = file.status.st_mtime < self.began - SKEW
        return file.mode == DATA and is_old and not folders.is_model(file.real)

    def nearest_place(self, real: str) -> Optional[Place]:
        """The deepest of those that hold a file, apart from guesses."""
        holding = [each for each in self.places() if each.mode <= DATA and is_within(real, each.real)]
        return max(holding, key=lambda each: (len(each.real), each.is_output), default=None)


class Results(Listing):
    def __init__(self, chain: JobChain) -> None:
        cwd = next((job["cwd"] for _, job in chain.jobs if job["cwd"]), "")
        super().__init__(chain.jobs[0][1]["name"], cwd)
        self._chain = chain
        self._others: Optional[List[JobChain]] = None
        self._unpacked = ""  # the folder that holds all that was taken for input data
        self._apart: Set[str] = set()
        self._removed = left.Writers()
        self.contested: Set[str] = set()  # Another chain was running when these were written.
        saved = sorted({path for _, job in chain.jobs for path in matching.of_job(job)})
        saved = [path for path in saved if matching.written_at(path) >= int(chain.began)]
        for folder, job in chain.jobs:
            label = job["name"].replace("/", "_")
            if not job["cwd"]:
                self.gaps.append("the record of {} is damaged".format(job["name"]))
            self.add(folder.file("log"), "{}/{}.log".format(OURS, label), log=folder.id)
            for path in integrity.files_in(folder.file(ASIDE)):
                inside = os.path.relpath(path, folder.file(ASIDE))
                self.add(path, "{}/{}/{}/{}".format(OURS, ASIDE, label, inside))
            for copy in copies.spare(folder, saved):
                for path in integrity.files_in(copy):
                    inside = os.path.relpath(path, folder.file(KEPT))
                    self.add(path, "{}/kept/{}/{}".format(OURS, label, inside))
        # The newest first, in case there are too many; and of two names for one, that in the job's folder.
        for each in sorted(saved, key=lambda p: (-matching.written_at(p), self.place(p).startswith(OURS))):
            for path in integrity.files_in(each):
                with contextlib.suppress(FileNotFoundError):
                    real = os.path.realpath(path)
                    if not os.access(real, os.R_OK) or self._takes(real, os.stat(real)):
                        self.add(path, self.place(path))
        self._search()

    def _search(self) -> None:
        chain = self._chain
        search = Search(chain.kinds, self._is_result, GUESSES)
        if chain.places():
            search.run([*chain.places(), Place(os.path.expanduser("~"), chain.kinds.home, MODELS, False)])
        self.gaps += search.gaps
        self.add_found(search.found.values())
        self.remarks += search.remarks
        if self.base and not os.path.isdir(self.base):
            self.remarks.append("its folder {} is not there".format(self.base))
        elif all("log" in file for file in self.files.values()):
            self.remarks.append(
                "only its log was found, in its folder, the home folder and the paths that it names"
            )
        apart = sum(file["path"].startswith(APART) for file in self.files.values())
        if apart:
            said = "{} that may be another job's, or an edit made meanwhile, went to {}"
            self.remarks.append(said.format("1 file" if apart == 1 else "{} files".format(apart), APART))
        if self._unpacked:
            said = "files with old times in {} were taken for input data, and left"
            self.remarks.append(said.format(self._unpacked))
        if chain.unknown:
            unknown = ", ".join(chain.unknown)
            self.remarks.append("{} was not searched, as its value is not known".format(unknown))

    def _is_result(self, file: Found) -> bool:
        if not self._chain.ran_when_written(file.status):
            return False
        if self._chain.unpacked(file):
            folder = os.path.dirname(file.path)
            self._unpacked = os.path.commonpath([self._unpacked or folder, folder])
            return False
        return not self._chain.is_source(file.real) and self._takes(file.real, file.status)

    def place(self, path: str) -> str:
        place = super().place(path)
        return APART + place if self._apart and os.path.realpath(path) in self._apart else place

    def _rivals(self, status: os.stat_result) -> List[JobChain]:
        if self._others is None:
            ours = {key for folder, job in self._chain.jobs for key in _keys(folder, job)}
            chains = (JobChain(family) for family in families())
            self._others = [
                each for each in chains if ours.isdisjoint(k for job in each.jobs for k in _keys(*job))
            ]
        return [each for each in self._others if each.ran_when_written(status)]

    def _takes(self, real: str, status: os.stat_result) -> bool:
        """False for another job's file. One that may be another's, or the user's, is kept apart."""
        if self._removed.of(real, surely=True):
            return False
        chain, rivals = self._chain, self._rivals(status)
        self.contested.update([real] * bool(rivals))
        if rivals and chain.claimant.reaches(real):
            rivals = [each for each in rivals if each.claimant.reaches(real)]
        # The next job may start within the slack that is allowed after the end of one.
        surely = [each for each in (chain, *rivals) if each.surely_ran_when_written(status)]
        writers = surely or [*rivals, *[chain] * chain.ran_when_written(status)]
        claims = {
            each: each.claimant.claim(real, [other.claimant for other in writers if other is not each])
            for each in (writers if writers[1:] else ())
        }
        best = [each for each in writers if not claims or claims[each] == max(claims.values())]
        if best != [chain]:
            is_outdone = chain not in writers or any(
                claims[chain][:-1] < each[:-1] for each in claims.values()
            )
            if is_outdone and any(each.claimant.reaches(real) for each in best):
                return False
        if best != [chain] or chain.is_edit(real) or self._removed.of(real, surely=False):
            self._apart.add(real)
        return True
