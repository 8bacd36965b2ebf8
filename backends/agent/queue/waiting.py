"""Starts waiting jobs in order when their GPUs are free. Each job's supervisor works out its own turn."""

import contextlib
import os
import signal
import time
from typing import Callable, Dict, List, NamedTuple, Optional

from ..core import job_state, processes, store
from ..core.job_files import EXIT, MOVE, RECORD, RUN, SECRETS, STOP, Exit, StopIntent
from ..core.parts import Known
from ..core.store import JobFolder
from ..logind.host import is_shutting_down
from ..protocol.host import GpuReading, GpuSample
from ..protocol.record import JobView, Launch, Listed, Record, Stored
from ..resuming import boot_line, interruption
from ..shared.endings import Why
from ..shared.refusal import Refusal
from ..shared.typed import pick
from ..telemetry import gpus
from . import bounds, numbering

POLL = 1.0
LONGEST_REST = 300.0  # seconds for which one that is far back in the line looks only at the job before it
SHORTEST_ID = 4
ENDINGS = {"failed": "failed", "killed": "was killed", "lost": "was lost", "interrupted": "was interrupted"}


class Turn(NamedTuple):
    waits: Optional[str]  # for what, or None if it may start
    cards: List[GpuReading]
    behind: Optional[str] = None  # a job that must leave the line first


def _count(number: int) -> str:
    return "{} GPU{}".format(number, "s" * (number != 1))


def _place_in_line(job: Listed) -> float:
    return job.get("queued") or 0


def _heir(job_id: str, known: Known) -> Optional[JobView]:
    """The job, or the last one that continues it."""
    job = next((each for each in known if each["id"] == job_id), None)
    for _ in known:
        heirs = [each for each in known if job and each.get("parent_id") == job["id"]]
        if not heirs:
            break
        job = max(heirs, key=lambda each: each["started"] or each.get("queued") or 0)
    return job


def awaited(job: Listed, known: Known) -> Optional[JobView]:
    """The job that has yet to succeed before this one starts. Refuses if it never will."""
    after_id = job.get("after_id")
    if not after_id:
        return None
    other = _heir(after_id, known)
    if other is None:
        raise Refusal("the record of {} is gone".format(job["after"]))
    if other["state"] == "succeeded":
        return None
    retrying = other["bad_resume"] and other["supervised"]  # from the checkpoint before
    if other["state"] in ENDINGS and not (other["resumes"] or retrying):
        unknown = other["why"] == Why.EXIT_UNKNOWN
        how = "ended with no known exit code" if unknown else ENDINGS[other["state"]]
        raise Refusal("{} {}".format(other["name"], how), "increment it first, or leave out --after")
    return other


def _usable(job: Listed, reading: GpuSample) -> List[GpuReading]:
    return gpus.usable(bounds.narrowed(reading, job))


def _is_in_line(job: JobView, known: Known, reading: GpuSample) -> bool:
    """One that could not use the cards yet holds nobody up."""
    if (
        job["state"] != "waiting"
        or job.get("move")
        or not 0 < (job.get("gpu_count") or 0) <= len(_usable(job, reading))
    ):
        return False
    try:
        return awaited(job, known) is None
    except Refusal:
        return False


def _why_taken(gpu: GpuReading, claims: Dict[str, str], share: bool) -> Optional[str]:
    """Names the card too, unless the reason names its holder."""
    why = gpus.why_taken(gpu, claims, share)
    if why is None:
        return None
    return why.reason if why.names_holder else "GPU {}: {}".format(gpu["index"], why.reason)


def _turn(job: Stored, known: Known, sample: Callable[[], GpuSample]) -> Turn:
    other, count = awaited(job, known), job.get("gpu_count")
    if other:
        return Turn("for {} to succeed".format(other["name"]), [])
    if not count:  # One that the user has pinned to some cards holds them, but does not wait for them.
        return Turn(None, bounds.narrowed(sample(), job)["gpus"] if bounds.of(job) else [])
    reading, claims = sample(), gpus.claims_of(known)
    usable, bound = _usable(job, reading), bounds.of(job)
    wanted = _count(count) + (" of " + bound[numbering.DEVICES] if bound else "")
    if len(usable) < count:
        return Turn("for {}, but only {} can be read".format(wanted, len(usable)), [])
    ahead = [e for e in known if _is_in_line(e, known, reading) and _place_in_line(e) < _place_in_line(job)]
    # A job that was cut short has had its turn. Any other passes only on cards that those ahead cannot have.
    ahead = [e for e in ahead if not job.get("resumed") and any(g in usable for g in _usable(e, reading))]
    usable = [gpu for gpu in usable if not any(gpu in _usable(each, reading) for each in ahead)]
    share = bool(job.get("share"))
    reasons = [_why_taken(gpu, claims, share) for gpu in usable]
    free = reasons.count(None)
    if free >= count:
        return Turn(
            None,
            gpus.pick(
                {**reading, "gpus": usable},
                count,
                claims,
                job.get("prefer") or (),
                share,
                job.get("avoid") or (),
            ),
        )
    if ahead:
        last = max(ahead, key=_place_in_line)
        is_blocked = not usable and _usable(last, reading) == _usable(job, reading)
        return Turn("for {}, behind {}".format(wanted, last["name"]), [], last["id"] if is_blocked else None)
    taken = ", ".join(sorted(set(filter(None, reasons))))
    return Turn("for {}, {} free ({})".format(wanted, free or "none", taken), [])


def turn_in_line(job: Stored, known: Known, cards: gpus.Gpus) -> Turn:
    """Of a job that is waiting. Refuses if it can never start."""
    turn = _turn(job, known, lambda: cards.sample(wait=gpus.PATIENCE))
    # While a job is still to be resumed, its cards only look free, or the host is about to lose power.
    due = next((each for each in known if each["resumes"] and not each.get("slurm")), None)
    return Turn("for {} to be resumed".format(due["name"]), []) if due and not turn.waits else turn


def held_by(job: Listed, turn: Turn) -> Optional[List[str]]:
    """None for a job that may use any card, and holds none."""
    uuids = [gpu["uuid"] for gpu in turn.cards]
    return None if turn.waits or (job.get("gpu_count") is None and not uuids) else uuids


def _check_enough(job: Listed, reading: GpuSample, claims: Dict[str, str]) -> None:
    count, bound, usable = job["gpu_count"] or 0, bounds.of(job), _usable(job, reading)
    if len(usable) >= count:
        return
    if not bound or len(gpus.usable(reading)) < count:
        raise gpus.shortage(reading, count, claims, "ask for fewer: waiting would not help")
    value = bound[numbering.DEVICES]
    raise Refusal(
        "{}={} leaves {} of the {} asked for".format(
            numbering.DEVICES, value or "''", len(usable) or "none", _count(count)
        ),
        "leave out --gpus to run on a MIG instance"
        if "MIG-" in value
        else "ask for fewer, or name more cards with --env {}=...".format(numbering.DEVICES),
    )


def _shared(job: Listed, turn: Turn, known: Known) -> List[str]:
    claims = gpus.claims_of(each for each in known if each["id"] != job.get("parent_id"))
    return [
        "{} puts it on GPU {}, which {} holds.".format(numbering.DEVICES, gpu["index"], claims[gpu["uuid"]])
        for gpu in turn.cards
        if gpu["uuid"] in claims
    ]


def named(wanted: str, known: Known) -> JobView:
    found = [job for job in known if wanted in (job["name"], job["id"])]
    found = found or [job for job in known if len(wanted) >= SHORTEST_ID and job["id"].startswith(wanted)]
    if len(found) != 1:
        raise Refusal(
            "--after {} names {} job here".format(wanted, "more than one" if found else "no"),
            "name a job of the same host, as `pitboard jobs` lists it",
        )
    if found[0].get("move"):
        raise Refusal("--after {} is moving to another host".format(wanted), "launch this there")
    return found[0]


def _doubts(other: Optional[JobView]) -> List[str]:
    if not (other and other.get("exit_hidden")):
        return []
    return [
        "{} was adopted, and this host will probably not tell its exit code. Then this job never starts; "
        "to wait only for the cards, use --gpus without --after.".format(other["name"])
    ]


def place(request: Launch, known: Known, cards: gpus.Gpus) -> Launch:
    """What to add to a launch: its cards, or what it must wait for."""
    count = request["gpu_count"]
    if request.get("gpus") is not None:  # handed over by the job that it continues
        return {"cards": []}
    # Later than any other, even if the clock has been set back.
    last = max([time.time(), *(_place_in_line(each) + 1e-3 for each in known)])
    job: Launch = {**request, "queued": request.get("queued") or last}
    after = request.get("after")
    if after:
        other = named(after, known)
        job["after"], job["after_id"] = other["name"], other["id"]
    reading = cards.sample(wait=gpus.PATIENCE) if count or bounds.of(job) else {}
    if count:
        _check_enough(job, reading, gpus.claims_of(known))
    turn, before = _turn(job, known, lambda: reading), awaited(job, known)
    if turn.waits and not request.get("may_wait"):
        if count and not (before or bounds.of(job)):
            gpus.pick(reading, count, gpus.claims_of(known))  # If it refuses, it says why of each card.
        raise Refusal("it would have to wait " + turn.waits, "try again once the jobs before it have started")
    return {
        "after": job.get("after"),
        "after_id": job.get("after_id"),
        "warnings": [*(request.get("warnings") or ()), *_doubts(before), *_shared(job, turn, known)],
        "waiting": turn.waits,
        "queued": job["queued"] if turn.waits else None,
        "gpus": held_by(job, turn),
        "cards": ["{} ({})".format(gpu["index"], gpu["name"]) for gpu in turn.cards],
    }


def _waits_for(job_id: str) -> Optional[str]:
    """None once it has left the line. It reads far less than a view does."""
    folder = JobFolder(job_id)
    if folder.has(STOP) or folder.has(MOVE) or not processes.is_alive(folder.read(RUN).get("supervisor")):
        return None
    return folder.read(RECORD).get("waiting")


class Waiter:
    def __init__(self, folder: JobFolder) -> None:
        self.folder, self.record = folder, folder.read(RECORD)
        self.cards, self.job_list = gpus.Gpus(), job_state.JobList()
        self.terminated = False
        self._behind: Optional[str] = None
        self._its_reason: Optional[str] = None  # for which the job before this one was last seen to wait
        self._looked = 0.0

    def wait(self) -> bool:
        """Whether the job is to start. If so, its record now holds its cards."""
        before = signal.signal(signal.SIGTERM, lambda *_: setattr(self, "terminated", True))
        while not (self.terminated or self.folder.has(STOP)):
            if not self.folder.exists():
                return False
            with contextlib.suppress(OSError):  # On a full disk it tries again.
                if not self._may_rest() and self._take_turn():
                    signal.signal(signal.SIGTERM, before)
                    return True
            time.sleep(POLL)
        with contextlib.suppress(OSError):
            if self.terminated and is_shutting_down(True):
                interruption.mark(self.folder, "shutdown")
            self.folder.update(EXIT, Exit(time=time.time(), clean=True))
        return False

    def _may_rest(self) -> bool:
        """If each of a long line read every job each second, they would take a core from the training."""
        if self.folder.has(MOVE):
            return True
        if not (self._behind and self._its_reason) or time.monotonic() - self._looked > LONGEST_REST:
            return False
        return _waits_for(self._behind) == self._its_reason

    def _look(self) -> Turn:
        known = self.job_list.read()
        turn = turn_in_line(self.record, known, self.cards)
        self._behind, self._looked = turn.behind, time.monotonic()
        self._its_reason = turn.behind and _waits_for(turn.behind)
        other = awaited(self.record, known)
        news: Record = {"waiting": turn.waits or self.record["waiting"]}
        if other:
            news["after"], news["after_id"] = other["name"], other["id"]
        if any(self.record.get(key) != value for key, value in news.items()):
            self.folder.update(RECORD, news)
            self.record.update(news)
        return turn

    def _take_turn(self) -> bool:
        with contextlib.suppress(Refusal):
            if self._look().waits:
                return False
        # Only what is seen under the lock counts: an increment holds it from the stop to the new start.
        with store.locked(os.path.join(store.root(), "launch.lock"), wait=False) as held:
            if not held:
                return False
            try:
                turn = self._look()
            except Refusal as refusal:
                reason = "it never started, as " + refusal.message
                self.folder.update(STOP, StopIntent(time=time.time(), reason=reason, why=None))
                return False
            is_gone = self.folder.has(MOVE) or not self.folder.exists()
            if turn.waits or self.terminated or self.folder.has(STOP) or is_gone:
                return False
            uuids = held_by(self.record, turn)
            self.folder.update(RECORD, Record(waiting=None, gpus=uuids, created=time.time()))
            return True


def wait(folder: JobFolder) -> bool:
    record, inherited = folder.read(RECORD), folder.read(SECRETS).get("inherited")
    starts = Waiter(folder).wait()
    if not starts and record.get("boot_line"):
        boot_line.tidy(inherited)
    return starts


def place_again(folder: JobFolder) -> bool:
    """For a job whose set-up line has ruled out the cards that it was given. Whether it is to start."""
    record, cards = folder.read(RECORD), gpus.Gpus()
    request: Launch = {
        **pick(Launch, record, only=Stored),
        "gpus": None,
        "after": None,
        "after_id": None,
        "may_wait": (record["cuda"] or {}).get("may_wait"),
        "queued": record.get("queued") or record["created"],
    }
    while not folder.has(STOP):
        with store.locked(os.path.join(store.root(), "launch.lock"), wait=False) as held:
            if held:
                others = [job for job in job_state.JobList().read() if job["id"] != folder.id]
                placed = place(request, others, cards)
                news: Record = {"gpus": placed["gpus"]}
                if placed["waiting"]:
                    news["waiting"], news["queued"] = placed["waiting"], placed["queued"]
                folder.update(RECORD, news)
        if held:
            return not placed["waiting"] or Waiter(folder).wait()
        time.sleep(POLL / 10)
    return False
