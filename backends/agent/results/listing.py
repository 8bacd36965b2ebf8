"""A list of files to pull, and the record of those that have been."""

import hashlib
import os
from typing import Dict, Iterable, List, Optional

from ..core.job_files import JsonFile
from ..protocol.results import ResultFile, ResultList
from ..shared import wire
from ..shared.safe_paths import is_within
from ..shared.typed import TypedDict
from . import folders, pushed
from .search import Found

OURS = "pitboard-job"  # in a pulled folder: what did not come from the job's own
APART = OURS + "/unattributed/"  # for files that may as well be someone else's
MOST_FILES = 20000


class LastPull(TypedDict, total=False):
    marks: List[str]
    time: float
    unwanted: bool
    fingerprint: str  # An earlier release stored this digest of the whole list, and no marks.


LAST_PULL: JsonFile[LastPull] = JsonFile("pulled")  # in the folder of a chain's first job


def mark_of(file: ResultFile) -> str:
    """Stands for one version of one file."""
    version = {key: file.get(key) for key in ("source", "stamp", "changed")}
    return hashlib.sha256(wire.dumps(version)).hexdigest()[:16]


class Listing:
    """Files in the folder `base` keep their paths from it."""

    def __init__(self, name: str, base: str) -> None:
        self.name, self.base = name, base
        self.files: Dict[str, ResultFile] = {}  # by real path
        self.gaps: List[str] = []  # why there may be more
        self.remarks: List[str] = []
        self._unreadable: List[str] = []
        self._left_off: List[str] = []

    def place(self, path: str) -> str:
        for base in (self.base, os.path.realpath(self.base)) if self.base else ():
            if is_within(path, base):
                inside = os.path.relpath(path, base)
                if inside.split("/")[0].lower() not in (OURS, ".pitboard"):
                    return inside
        return OURS + "/elsewhere" + path

    def as_known(self, file: ResultFile) -> str:
        """Its path on the host, by way of the job's folder if it lies there."""
        path = file["path"].replace(APART, "", 1)
        return file["source"] if path.startswith(OURS) else os.path.join(self.base, path)

    def add(self, path: str, place: str, log: Optional[str] = None) -> None:
        real = os.path.realpath(path)
        if real in self.files:
            return
        try:
            status = os.stat(real)
        except FileNotFoundError:
            return
        except OSError:
            self._unreadable.append(path)
            return
        if not os.path.isfile(real):
            return
        if not os.access(real, os.R_OK):
            self._unreadable.append(path)
        elif len(self.files) >= MOST_FILES:
            self._left_off.append(path)
        else:
            file: ResultFile = {"log": log} if log else {}
            file.update({"path": place, "source": real, "stamp": list(pushed.stamp(status))})
            if abs(status.st_ctime - status.st_mtime) > 2:  # Its time was set, so two versions may share it.
                file["changed"] = status.st_ctime_ns
            self.files[real] = file

    def add_found(self, found: Iterable[Found]) -> None:
        """Models come first and then the largest, in case there are too many."""
        for file in sorted(found, key=lambda f: (not folders.is_model(f.real), -f.status.st_size, f.path)):
            if len(self.files) < MOST_FILES:
                self.add(file.path, self.place(file.path))
            elif file.real not in self.files:
                self._left_off.append(file.path)
        if self._unreadable:
            more = " and {} more".format(len(self._unreadable) - 1) * (len(self._unreadable) > 1)
            self.gaps.append("{}{} cannot be read".format(self._unreadable[0], more))
        if self._left_off:
            said = "there are more than {} files, and {} in {} are left"
            self.gaps.append(said.format(MOST_FILES, len(self._left_off), os.path.commonpath(self._left_off)))

    def unpulled(self, pulled: LastPull) -> List[ResultFile]:
        marks = set(pulled.get("marks") or ())
        stamps = {
            file["path"]: file["stamp"] for file in sorted(self.files.values(), key=lambda f: f["path"])
        }
        if not marks and pulled.get("fingerprint") == hashlib.sha256(wire.dumps(stamps)).hexdigest():
            return []
        return [file for file in self.files.values() if mark_of(file) not in marks]

    def as_reply(self, chain: str) -> ResultList:
        files = list(self.files.values())
        marks = [mark_of(file) for file in files]
        return ResultList(
            name=self.name, chain=chain, files=files, marks=marks, gaps=self.gaps, remarks=self.remarks
        )
