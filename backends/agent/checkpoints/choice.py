"""Chooses which of a chain's whole checkpoints to continue from, and lists the doubts about it."""

from os.path import basename, exists
from typing import Dict, List, NamedTuple, Optional, Sequence, Tuple

from ..core.job_files import RECORD
from ..core.parts import Known
from . import copies, naming, position, resume_check, save_files
from .log_position import UNSURE, progress_of
from .matching import Checkpoint
from .other_writers import Rivals
from .survey import MOST_WHOLE, Survey

MOST_TOLD = 5


class CheckpointChoice(NamedTuple):
    usable: List[Checkpoint]  # the right one, then the one before it
    skipped: List[Tuple[str, str]]  # each newer one, and why
    doubts: List[str]


def skipped_lines(skipped: Sequence[Tuple[str, str]]) -> List[str]:
    lines = ["{}: {}".format(basename(path), why) for path, why in skipped[:MOST_TOLD]]
    return lines + ["{} more".format(len(skipped) - MOST_TOLD)] * (len(skipped) > MOST_TOLD)


class CheckpointChooser:
    def __init__(self, survey: Survey, known: Known, by_hand: bool) -> None:
        self.survey, self.rivals, self.by_hand = survey, Rivals(survey, known), by_hand
        self.logs = [progress_of(each) for each in survey.chain]
        self._verdicts: Dict[int, Optional[str]] = {}

    def _job(self, save: Checkpoint) -> str:
        return str(self.survey.chain[save.generation].read(RECORD).get("name"))

    def _verdict(self, save: Checkpoint) -> Optional[str]:
        if save.generation not in self._verdicts:
            self._verdicts[save.generation] = resume_check.verdict_on(self.survey, save.generation)
        return self._verdicts[save.generation]

    def _has_diverged(self, save: Checkpoint) -> bool:
        """A loss that became a number again had not spoilt the weights."""
        last = self.logs[save.generation].last()
        return bool(last) and last[-1].diverged

    def after_nan(self, save: Checkpoint) -> Optional[str]:
        if not self._has_diverged(save):
            return None
        window = self.logs[save.generation].around(save)
        placed = window.place(position.of_save(save.path))
        earlier = window.up_to(placed) if placed else window.before
        if earlier and earlier[-1].diverged:
            return "it was saved after the loss became NaN"
        if not placed and any(each.diverged for each in window.during):
            return "it was saved at about the time that the loss became NaN"
        return None

    def assurance(self, save: Checkpoint) -> int:
        return self.logs[save.generation].around(save).assurance(position.of_save(save.path))

    def may_hold_nan(self, save: Checkpoint) -> bool:
        """The loss became NaN, and no reading shows that it was still a number at this save."""
        return self._has_diverged(save) and self.assurance(save) == UNSURE

    def _after_starting_over(self, save: Checkpoint) -> Optional[str]:
        """Only for an increment by hand: an automatic resume would ignore an earlier save just the same."""
        if not self.by_hand or self._verdict(save) != resume_check.BEGAN_AGAIN:
            return None
        base = resume_check.start_of(self.survey.chain[save.generation])["baseline"]
        order = position.compare(position.of_save(save.path), base["stated"])
        if order is None:
            before = self.logs[save.generation].around(save).before
            order = position.compare(before[-1].position, base.get("most") or {}) if before else None
        return None if order == 1 else "{} began again, and had not caught up".format(self._job(save))

    def _objection(self, save: Checkpoint) -> Optional[str]:
        """Why another is better, if there is one."""
        files = save_files.signature(save.path)
        torn = None if save.original else save_files.left_behind(save.path, files, self.survey.lives[-1][0])
        short = "it is much smaller than the save before" if self.survey.is_short(save) else None
        return self.after_nan(save) or self._after_starting_over(save) or torn or short or self._export(save)

    def _written_with(self, save: Checkpoint) -> List[Checkpoint]:
        """Other models from the same moment."""
        moment = 2 + copies.size_of(save.path) / 50e6
        return [
            each
            for each in self.survey.one_of_each()
            if abs(each.written - save.written) < moment and not self.survey.is_aside(each)
            if naming.family(each.path) != naming.family(save.saved_as)
            and each.path not in save_files.of(save.path)
        ]

    def _holds_more(self, other: Checkpoint, save: Checkpoint) -> bool:
        """An optimiser's state is at least as large as the weights."""
        return (
            other.generation == save.generation
            and not self.survey.is_aside(other)
            and naming.family(other.saved_as) != naming.family(save.saved_as)
            and bool(position.of_file(other.path))
            and not position.of_save(save.path)
            and copies.size_of(save.path) < 0.7 * copies.size_of(other.path)
        )

    def _export(self, save: Checkpoint) -> Optional[str]:
        """An objection, if these are weights exported just after the save that training would go on from."""
        name = basename(save.path)
        if naming.counters(name):
            return None
        fuller = next((each for each in self.survey.whole if self._holds_more(each, save)), None)
        if fuller:
            return "it states no step, and is much smaller than {}".format(basename(fuller.path))
        if naming.RESUMABLE.search(name):
            return None
        for other in self._written_with(save):
            is_behind = position.compare(position.of_save(other.path), position.of_save(save.path)) == -1
            if naming.RESUMABLE.search(basename(other.path)) and not is_behind:
                return "{} was written with it".format(basename(other.path))
        return None

    def _doubts(self, save: Checkpoint, pattern: str) -> List[str]:
        doubts, name, rival = [], basename(save.path), self.rivals.of(save)
        if rival:
            said = "{} may be another job's: {} was running there when it was written."
            doubts.append(said.format(name, rival.name))
        if self.survey.is_aside(save) and not self.survey.is_aside(Checkpoint(pattern, 0, 0)):
            said = "{} may not hold the latest state, to judge by its name, but no other is usable."
            doubts.append(said.format(name))
        others = [] if naming.RESUMABLE.search(name) else self._written_with(save)
        if others:
            said = "{} was written with {}; name it with --checkpoint if that is the one to load."
            doubts.append(said.format(basename(others[0].path), name))
        start = resume_check.start_of(self.survey.chain[save.generation])
        unproven = self._verdict(save) not in (resume_check.WENT_ON, resume_check.BEGAN_AGAIN)
        copy = start.get("copy")
        if unproven and copy and exists(copy):
            said = "{} has not shown that it went on from {}, so that is still kept in {}"
            doubts.append(said.format(self._job(save), basename(start["checkpoint"]), copy))
        if self._has_diverged(save) and not self.after_nan(save):
            doubts.append("The loss of {} became NaN after this save.".format(self._job(save)))
        return doubts

    def choose(self, pattern: str) -> CheckpointChoice:
        survey = self.survey
        usable: List[Checkpoint] = []
        doubtful: List[Tuple[Checkpoint, str]] = []
        skipped = []
        for save in survey.candidates:
            fault = survey.fault(save)
            rival = None if fault else self.rivals.of(save)
            fault = fault or (rival.name + " seems to have written it" if rival and rival.likelier else None)
            objection = None if fault else self._objection(save)
            if objection:
                doubtful.append((save, objection))
            if not (fault or objection):
                usable.append(save)
            elif not usable:
                skipped.append((save.path, fault or objection or ""))
            if len(usable) == MOST_WHOLE:
                break
        doubts = []
        if doubtful and not usable:
            usable = [save for save, _ in doubtful]
            skipped = [each for each in skipped if each[0] != usable[0].path]
            said = "{} is in doubt, and there is no better: {}."
            doubts = [said.format(basename(usable[0].path), doubtful[0][1])]
        if usable:
            doubts += self._doubts(usable[0], pattern)
            later = [each for each in survey.candidates if each.written > usable[0].written]
            skipped += [
                (each.path, "by its name it is not the state of the training")
                for each in later
                if survey.is_aside(each) and not survey.is_aside(usable[0])
            ]
        return CheckpointChoice(usable, [*skipped, *survey.strangers], doubts)
