"""Forgets ended jobs. What they wrote stays where it is."""

import contextlib
import os
import shutil
from typing import List, Sequence

from ..checkpoints import copies
from ..checkpoints.notes import KEPT
from ..core import arrivals, job_state, store
from ..core.job_files import RECORD
from ..core.launch import host_lock
from ..core.machine import names_in
from ..core.parts import Known
from ..core.store import JobFolder
from ..results import left
from ..results.chain import ASIDE, JobChain, Results, families
from ..results.listing import APART, LAST_PULL
from ..shared.refusal import Refusal
from ..shared.safe_paths import is_within
from ..source import own_copy, versions


def _check(ids: Sequence[str], known: Known) -> None:
    for job in known:
        if job["id"] in ids and (job["alive"] or job["resumes"] or job["state"] == "unknown"):
            state = "is still to be continued" if job["resumes"] and not job["alive"] else "has not ended"
            raise Refusal("{} {}, so nothing was removed".format(job["name"], state), "kill it first")
        if job["id"] not in ids and (job["alive"] or job["resumes"]):
            waited_for = job.get("after_id") if job["state"] == "waiting" else None
            for name, other in (("continues", job["parent_id"]), ("waits for", waited_for)):
                if other in ids:
                    said = "{} {} {}, so nothing was removed"
                    title = JobFolder(other or "").read(RECORD).get("name")
                    raise Refusal(said.format(job["name"], name, title), "remove it once that has ended")


class Leaving:
    """The jobs of one chain that are to go."""

    def __init__(self, family: List[JobFolder], ids: Sequence[str]) -> None:
        self._going = [each for each in family if each.id in ids]
        self._staying = [each for each in family if each.id not in ids]
        pulled = family[0].read(LAST_PULL)
        self._marks = [*(pulled.get("marks") or ()), *left.marks()]
        results = Results(JobChain(self._going))
        files = [] if pulled.get("unwanted") else results.unpulled({**pulled, "marks": self._marks})
        self._files = [each for each in files if "log" not in each]
        self._gaps = [] if pulled.get("unwanted") else results.gaps
        self._own_marks = pulled.get("marks") or []
        self._names = ", ".join(each.read(RECORD).get("name") or each.id for each in self._going)
        self._left = left.Left(name=self._names, written={}, disputed={})
        heirs = JobChain(self._staying)
        for real in results.contested & results.files.keys():
            with contextlib.suppress(OSError):
                status, is_apart = os.stat(real), results.files[real]["path"].startswith(APART)
                if not heirs.surely_ran_when_written(status):
                    self._left["disputed" if is_apart else "written"][real] = status.st_mtime_ns

    def _keeps(self, folder: JobFolder) -> List[str]:
        """What stays of its own folder."""
        spare = copies.spare(folder, []) or (self._staying and copies.of(folder))
        return [*[KEPT] * bool(spare), *[ASIDE] * os.path.isdir(folder.file(ASIDE))]

    def remarks(self) -> List[str]:
        own = [folder.file(name) for folder in self._going for name in self._keeps(folder)]
        paths = [each["source"] for each in self._files]
        paths = [path for path in paths if not any(is_within(path, os.path.realpath(each)) for each in own)]
        said = ["copies of checkpoints and results stay in " + each for each in own]
        if paths:
            count = "1 file that was" if len(paths) == 1 else "{} files that were".format(len(paths))
            stay = "stays" if len(paths) == 1 else "stay"
            place = os.path.commonpath(list(map(os.path.dirname, paths)))
            said.insert(0, "{} not pulled {} in {}".format(count, stay, place))
        going = {each.id for each in self._going}
        for record in (each.read(RECORD) for each in self._staying):
            if record.get("parent_id") in going:
                said.append("{} will no longer list or pull the checkpoints".format(record["name"]))
        return ["of {}, {}".format(self._names, each) for each in said]

    def remove(self) -> None:
        paths = [each["source"] for each in self._files]
        left.note(
            self._going[0].id, {**self._left, "paths": paths, "marks": self._own_marks, "gaps": self._gaps}
        )
        copied = {(each.read(RECORD).get("copy") or {}).get("folder") for each in self._going}
        code = [version for each in self._going for version in versions.versions_of(each)]
        for folder in self._going:
            if folder.read(RECORD).get("moved_from"):
                arrivals.conclude(folder.id, arrivals.BEGAN)
            kept = self._keeps(folder)
            for copy in [] if KEPT in kept else copies.of(folder):
                copy.remove()
            os.unlink(folder.json_path(RECORD))  # From here on it is no job, even if the power goes.
            for path in (folder.file(name) for name in names_in(folder.path) if name not in kept):
                shutil.rmtree(path) if os.path.isdir(path) else os.unlink(path)
            if not kept:
                shutil.rmtree(folder.path, ignore_errors=True)
        used = [os.path.realpath(each.read(RECORD).get("cwd") or "/") for each in store.job_folders()]
        for path in filter(None, copied):
            if not any(is_within(each, os.path.realpath(path)) for each in used):
                own_copy.clear(path)
        versions.forget(code)


def plan(ids: Sequence[str]) -> List[Leaving]:
    _check(ids, job_state.JobList().read())
    return [Leaving(family, ids) for family in families() if any(each.id in ids for each in family)]


def remove(ids: Sequence[str]) -> List[str]:
    """Every chain is looked at before any goes, since each tells the others' files from its own."""
    leaving = plan(ids)
    remarks = [remark for each in leaving for remark in each.remarks()]
    with host_lock():  # An increment may be starting from one.
        _check(ids, job_state.JobList().read())
        for each in leaving:
            each.remove()
    store.sync_folder(store.root())
    return remarks
