"""Lists a chain's checkpoints, and deletes those that nothing needs."""

import contextlib
import hashlib
import os
import re
import shutil
from typing import Dict, List, Optional, Sequence, Set, Tuple

from ..checkpoints import (
    copies,
    integrity,
    layouts,
    locating,
    log_position,
    matching,
    naming,
    position,
    resume_check,
    save_files,
)
from ..checkpoints.choice import CheckpointChooser
from ..checkpoints.matching import Checkpoint
from ..checkpoints.notes import PROOF
from ..checkpoints.survey import Survey
from ..core import inference, job_state, processes, store
from ..core.job_files import RECORD
from ..core.machine import names_in
from ..core.parts import Known
from ..core.store import JobFolder
from ..protocol.storage import Pruned, Pruning, Save, Saves
from ..shared.refusal import Refusal
from ..shared.safe_paths import is_within

_OF_A_RUN = re.compile(r"(?i)(?<![a-z])(?:fold|seed|run|trial|split|task|stage|layer)[-_=]?[0-9]+")


def _stamp(path: str) -> str:
    return hashlib.sha1(ascii(save_files.signature(path)).encode()).hexdigest()


def _real_places(parts: Sequence[str]) -> Tuple[List[str], int]:
    """Where the files of a save really are, and how many there are."""
    places = list(map(os.path.realpath, parts))
    inside = {file for place in places for file in integrity.files_in(place)}
    links = set(filter(os.path.islink, inside))
    targets = set(map(os.path.realpath, links))
    return [*places, *sorted(targets)], len((inside - links) | targets)


def _stated_best(saves: Sequence[Checkpoint]) -> Optional[str]:
    """The Hugging Face Trainer names it in each save, by the metric that its user chose."""
    for save in saves:
        state = store.read_json(os.path.join(save.path, "trainer_state.json"))
        if state:
            best = state.get("best_model_checkpoint")
            return os.path.join(os.path.dirname(save.path), os.path.basename(best)) if best else None
    return None


def _series(save: Checkpoint, saves: Sequence[Checkpoint]) -> str:
    """Each job of a chain may save in a new folder, but one job that fills several trains several models."""
    folder, name = os.path.split(save.saved_as)
    filled = {os.path.dirname(each.saved_as) for each in saves if each.generation == save.generation}
    return " ".join(
        [*[folder] * (len(filled) > 1), *_OF_A_RUN.findall(name), naming.family(_OF_A_RUN.sub("", name))]
    )


def _is_named_best(path: str) -> bool:
    name = os.path.basename(path)
    return "best" in name.lower() and not naming.OPTIMISER.search(name)


class _Needs:
    """Why a save has to stay."""

    def __init__(self, chooser: CheckpointChooser, known: Known) -> None:
        self._chooser, self._ours = chooser, {each.id for each in chooser.survey.chain}
        self._live = [job for job in known if job["alive"] or job["resumes"]]
        self._given: Dict[str, str] = {}
        for job in known:
            start = resume_check.start_of(JobFolder(job["id"]))
            went_on = JobFolder(job["id"]).read(PROOF).get("verdict") == resume_check.WENT_ON
            has_heir = any(each["parent_id"] == job["id"] for each in known)
            has_own = went_on and matching.wrote_any(JobFolder(job["id"]).read(RECORD))
            if job["checkpoint"] and not has_own and (job in self._live or (start and not has_heir)):
                self._given[os.path.realpath(job["checkpoint"])] = job["name"]
        table = processes.table()
        self._open = {path for pid in table.pids() for path in table.writing(pid)}
        self._pointed: Dict[str, Set[str]] = {}

    def _pointers(self, folder: str) -> Set[str]:
        if folder not in self._pointed:
            paths = [os.path.join(folder, name) for name in names_in(folder)]
            named = [each if os.path.islink(each) else layouts.pointed_to(each) for each in paths]
            self._pointed[folder] = set(map(os.path.realpath, filter(None, named)))
        return self._pointed[folder]

    def _user(self, real: str) -> Optional[str]:
        """A job that was given it by hand, as one that evaluates it is."""
        for job in self._live:
            given = [*job["arguments"], *(job.get("env") or {}).values()]
            # A name may hold = too, as Lightning's do.
            words = {word for each in given for word in (each, *each.split())}
            words = {word.strip("'\"") for each in words for word in (each, each.partition("=")[2])}
            paths = (
                os.path.realpath(os.path.join(job["cwd"], os.path.expanduser(each))) for each in words if each
            )
            if any(is_within(each, real) for each in paths):
                return job["name"]
        return None

    def of(
        self, save: Checkpoint, fault: Optional[str], is_last: bool, is_stated_best: bool
    ) -> Optional[str]:
        real, rival = os.path.realpath(save.path), self._chooser.rivals.of(save)
        goes_on = any(job["id"] in self._ours for job in self._live)
        user = self._given.get(real) or self._user(real)
        if save.original:
            return "it is the copy that was kept of " + os.path.basename(save.original)
        if rival:
            return "{} may have written it".format(rival.name)
        if (fault and goes_on) or any(is_within(each, real) for each in self._open):
            return "it may be being written"
        if user:
            return "{} needs it".format(user)
        if is_last and goes_on:
            return "the job would resume from it"
        if is_stated_best and goes_on:
            return "the Trainer may load it at its end"
        folder = os.path.dirname(save.path)
        if real in self._pointers(folder) | self._pointers(os.path.dirname(folder)):
            return "a link or a file near it points to it"
        parts = matching.signature(save.path)
        files = [os.path.normpath(os.path.join(save.path, name)) for name, _, _ in parts]
        return None if any(locating.save_of(each, "/") for each in files) else "it may be no checkpoint"


def listing(folder: JobFolder, known: Known) -> Saves:
    job = job_state.view(folder)
    try:
        pattern = inference.pattern_of(folder, None)
    except Refusal as refusal:
        return {"pattern": None, "saves": [], "remarks": [refusal.message]}
    if not pattern:
        return {"pattern": None, "saves": [], "remarks": []}
    survey = Survey(folder, pattern)
    chooser = CheckpointChooser(survey, [] if pattern == matching.AUTOMATIC else known, True)
    last, needs = chooser.choose(pattern).usable[:1], _Needs(chooser, known)
    stated = _stated_best(survey.candidates)
    saves: List[Save] = []
    logs = [log_position.ProgressLog(each) for each in survey.chain]
    for save in survey.candidates:
        rival, fault = chooser.rivals.of(save), survey.fault(save)
        if not (rival and rival.likelier):
            writer, files = survey.chain[save.generation], save_files.of(save.path)
            is_best = save.path == stated if stated else _is_named_best(save.saved_as)
            place = position.of_save(save.path)
            real, count = _real_places(files)
            saves.append(
                {
                    "path": save.path,
                    "files": files,
                    "real": real,
                    "count": count,
                    "size": copies.size_of(save.path),
                    "written": save.written,
                    "position": place,
                    "series": _series(save, survey.candidates),
                    "stepped": locating.is_stepped(os.path.basename(save.path))
                    or bool({*place} - {position.UNNAMED}),
                    "job": writer.id,
                    "log_sizes": list(logs[save.generation].size_between(save.written)),
                    "fault": fault,
                    "last": save in last,
                    "named_best": is_best and not fault,
                    "needed": needs.of(save, fault, save in last, save.path == stated),
                    "stamp": _stamp(save.path),
                }
            )
    elsewhere = ["only the first node's are listed"] * bool(job.get("group"))
    return {"pattern": pattern, "saves": saves, "remarks": elsewhere}


def _delete(path: str) -> None:
    with contextlib.suppress(FileNotFoundError):
        shutil.rmtree(path) if os.path.isdir(path) and not os.path.islink(path) else os.unlink(path)


def prune(folder: JobFolder, request: Pruning, known: Known) -> Pruned:
    """Each is judged again, since the plan may be old."""
    done = Pruned(deleted=[], freed=0, spared=[])
    with store.locked(folder.file("stop.lock")):  # An increment may be choosing among them.
        saves = listing(folder, known)["saves"]
        for path in set(request["kept"]) - {each["path"] for each in saves if not each["fault"]}:
            said = "{} is no longer whole, so nothing was deleted".format(os.path.basename(path))
            raise Refusal(said, "prune again")
        doomed = [each for each in saves if request["stamps"].get(each["path"]) == each["stamp"]]
        doomed = [each for each in doomed if not each["needed"]]
        shared = {file for each in saves if each not in doomed for file in each["files"]}
        reasons = {each["path"]: each["needed"] for each in saves}
        for save in doomed:
            try:
                for path in set(save["files"]) - shared:
                    _delete(path)
                done["deleted"].append(save["path"])
                done["freed"] += save["size"]
            except OSError as error:
                reasons[save["path"]] = error.strerror
    for path in request["stamps"]:
        if path not in done["deleted"] and os.path.exists(path):
            why = reasons.get(path) or "it has changed since the plan"
            done["spared"].append("{} was kept: {}".format(os.path.basename(path), why))
    return done
