"""Whether to restart a job, when, and from which save. The restart itself is an increment like any other."""

import os
import re
from typing import List, Optional, Tuple

from .. import registry
from ..checkpoints import matching, resume_check, rollback
from ..checkpoints.choice import CheckpointChooser
from ..checkpoints.matching import Checkpoint
from ..checkpoints.position import STEP
from ..checkpoints.survey import Survey
from ..core import inference, job_state, succession
from ..core.job_files import EXIT, RECORD, RESTART, SECRETS
from ..core.store import JobFolder
from ..protocol.jobs import Increment
from ..protocol.record import Record, Trouble
from ..resuming import aside, resume
from ..shared.endings import CRASH, NAN
from ..shared.refusal import Refusal
from . import trouble as troubles

HOPELESS = {
    "bad-flags": "its flags are wrong",
    "missing-module": "a module is missing",
    "missing-program": "a program is missing",
    "disk-full": "the disk is full",
}
CARD_FAULT = "gpu-error"
FIRST_PAUSE, LONGEST_PAUSE = 5.0, 300.0  # before the second restart; each later one waits three times as long
HEALTHY = 3600.0  # A job that ran for so long is restarted at once.


def pause_before(record: Record, seconds_run: float) -> float:
    used = record.get("restarted") or 0
    return 0 if not used or seconds_run > HEALTHY else min(LONGEST_PAUSE, FIRST_PAUSE * 3 ** min(used - 1, 9))


def _began_badly(folder: JobFolder) -> bool:
    """It could not load its checkpoint, or that already held NaN."""
    trouble = folder.read(RESTART).get("trouble") or {}
    died = trouble.get("kind") == CRASH and folder.read(EXIT).get("progressed") is False
    return bool(folder.read(RECORD).get("checkpoint") and (died or trouble.get("at_once")))


class Saves:
    """What a job could go on from."""

    def __init__(self, folder: JobFolder) -> None:
        self.chain, self.record = matching.chain_of(folder), folder.read(RECORD)
        self.sound: List[Checkpoint] = []
        self.newest: Optional[Checkpoint] = None
        self.survey: Optional[Survey] = None
        self.began_again = False
        pattern = inference.pattern_of(folder, None, unattended=True)
        if pattern:
            survey = self.survey = Survey(folder, pattern)
            known = [] if matching.finder(folder, pattern).finds_checkpoints else job_state.JobList().read()
            chooser = CheckpointChooser(survey, known, by_hand=False)
            self.sound = [each for each in chooser.choose(pattern).usable if not chooser.after_nan(each)]
            self.sound.sort(key=chooser.may_hold_nan)
            self.newest = next(iter(survey.whole), None)
            self.began_again = resume_check.verdict_on(survey, 0) == resume_check.BEGAN_AGAIN

    def _has_failed(self, save: Checkpoint) -> bool:
        """By the time of the save, since its name may stand for many, and a copy has another."""
        return any(
            _began_badly(each) and each.read(RECORD).get("saved_at") == save.written for each in self.chain
        )

    def best(self) -> Optional[str]:
        """None if it has to start again. It may have begun from a file that no job of its chain wrote."""
        untried = [each for each in self.sound if not self._has_failed(each)]
        return next((each.path for each in [*untried, *self.sound]), self.record["checkpoint"])

    def has_untried(self) -> bool:
        return not all(map(self._has_failed, self.sound))

    def has_own(self) -> bool:
        return bool(self.sound) and not self.sound[0].generation and not self.began_again


def _signature(trouble: Trouble) -> Tuple[str, str]:
    """Without pids, addresses and sizes, or where each rank happened to stand."""
    words = re.sub(r"0x[0-9a-f]+|\d+", "0", trouble["message"]) if trouble["kind"] == CRASH else ""
    return trouble["kind"], words


def _is_repeat(trouble: Trouble, saves: Saves) -> bool:
    before = saves.record.get("restarted_for")
    if not before or _signature(before) != _signature(trouble):
        return False
    if trouble.get("at_once") and not before.get("at_once") and saves.has_untried():
        return False  # The step that spoilt the weights may have logged a number, and been saved.
    now, then = trouble.get("position") or {}, before.get("position") or {}
    if then and not now:  # It had no step left to take, or failed in the first.
        return True
    if now and set(now) == set(then) and (now != then or STEP in now):
        return now == then
    return not saves.has_own()


def way_to_resume(folder: JobFolder, saves: Saves, trouble: Trouble) -> Increment:
    """Refuses if it has saves and no way to load one, since starting again would overwrite them."""
    checkpoint = saves.best()
    request: Increment = {"job": folder.id, "checkpoint": checkpoint, "afresh": not checkpoint}
    template = ""
    if saves.newest or checkpoint:
        record, private = saves.record, folder.read(SECRETS)
        option = inference.option_of(record, private["arguments"], request)
        try:
            completed = inference.complete(folder, request, option)[0]
            template = succession.resume_settings(record, private, completed)[1]
        except Refusal as refusal:
            raise Refusal("it has no known way to resume", refusal.hint) from None
    chosen = next((each.saved_as for each in saves.sound if each.path == checkpoint), checkpoint)
    if trouble["kind"] == NAN and saves.newest and saves.newest.saved_as != chosen and "{" not in template:
        hint = checkpoint and "the last sound one is " + checkpoint
        raise Refusal("its script picks its own checkpoint, and would load one from after the NaN", hint)
    return request


def check_resumable(folder: JobFolder, trouble: Trouble) -> None:
    """Before a job that still runs is ended."""
    way_to_resume(folder, Saves(folder), trouble)


def has_saved(folder: JobFolder) -> bool:
    """A NaN in a job that keeps no checkpoints may well be expected, as in a search for a learning rate."""
    saves = Saves(folder)
    return bool(saves.newest or saves.record["checkpoint"])


def faulty_cards(trouble: Trouble, count: int) -> List[int]:
    """Their places among those of the node at fault."""
    if trouble.get("failure") != CARD_FAULT or not count:
        return []
    rank = trouble.get("rank")
    return list(range(count)) if rank is None else [rank % count]


def check_limit() -> None:
    if registry.site().is_over_limit():
        raise Refusal("the instance is past its limit")


def request_for(folder: JobFolder, trouble: Trouble) -> Increment:
    """For a job that has ended. It refuses, with the reason, when trying again cannot help."""
    job, saves = job_state.view(folder), Saves(folder)
    record, used = saves.record, saves.record.get("restarted") or 0
    own = troubles.was_launchers_to_mend(folder, trouble, job["exit_code"])
    if trouble["kind"] == CRASH and trouble.get("failure") in HOPELESS:
        raise Refusal(HOPELESS[trouble["failure"] or ""])
    if own:
        raise Refusal("{} had {} of its own".format(record["parts"]["launcher"], _restarts(own)))
    if _is_repeat(trouble, saves):
        raise Refusal("it failed in the same way at the same step twice")
    if used >= (record["restarts"] or 0):
        raise Refusal("it has had its " + _restarts(used))
    spent = resume.time_spent(record, job)
    check_limit()
    request = way_to_resume(folder, saves, trouble)
    if request["afresh"]:
        aside.set_aside(folder)
    elif saves.survey:
        request["checkpoint"] = rollback.put_back(folder, saves.survey, request["checkpoint"] or "")
    return {
        **request,
        "id": os.urandom(6).hex(),
        "may_wait": True,
        "unplanned": True,
        "avoid": [] if trouble.get("node") else faulty_cards(trouble, len(record["gpus"] or ())),
        "automatic": {
            "resumed": (record.get("resumed") or 0) + 1,
            "stalls": 0,
            "spent": spent,
            "restarted": used + 1,
            "restarted_for": {**trouble, "words": troubles.in_words(trouble)},
        },
    }


def _restarts(count: int) -> str:
    return "{} restart{}".format(count, "s" * (count != 1))
