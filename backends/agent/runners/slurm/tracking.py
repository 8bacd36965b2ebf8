"""Asks Slurm about all of the user's jobs at once, and notes in their folders what it would forget."""

import contextlib
import os
import time
from typing import Callable, Dict, List, Optional

from ...core import alert_files, store
from ...core.job_files import RECORD
from ...core.store import JobFolder
from ...protocol.record import Record
from ...protocol.slurm import SlurmInfo
from ...shared.refusal import Refusal
from ...shared.typed import pick
from . import by_hand, client, partitions, readings
from .client import Row, Verdict
from .files import SCRIPT, SUBMISSION, VERDICT, Submission, heir_of, info_of, slurm_id
from .readings import Kept, Reading

LONGEST_WAIT = 120.0  # between two questions to a controller that does not answer
SHARE = 0.1  # of the time, at most, a slow controller spends on us
UNSUBMITTED = 300.0  # seconds, after which a job that Slurm does not list was never submitted
MOST_FAILURES = 6  # of accounting in a row, after which a forgotten job is judged without it
MOST_ACCOUNTS = 500  # in one question
_records: Dict[str, Record] = {}


def _lasting(folder: JobFolder) -> Record:
    """The little of its record that is needed at each reading, and never changes."""
    record = folder.read(RECORD)
    info = {key: info_of(record).get(key) for key in ("cluster", "by_hand", "id")}
    kept = Record(slurm=pick(SlurmInfo, info), queued=record.get("queued"))
    return _records.setdefault(folder.id, kept) if record else kept


def _refresh(kept: Kept, every: float, ask: Callable[[Reading], Reading], is_urgent: bool = False) -> Reading:
    """Asks unless someone has done so lately. Only what a user waits for overrides the back-off."""

    def is_due() -> bool:
        wait = kept.read().get("wait", 0)
        return kept.age() >= (every if is_urgent else wait if kept.read().get("error") else max(every, wait))

    if not is_due():
        return kept.read()
    with kept.lock, contextlib.ExitStack() as held:
        with contextlib.suppress(OSError):
            store.make_private(os.path.dirname(kept.path))
            held.enter_context(store.locked(kept.path + ".lock"))
        before, began = kept.read(), time.monotonic()
        if is_due():
            try:
                news = ask(before)
                news["error"], news["wait"] = None, min(LONGEST_WAIT, news.get("wait", 0))
            except Refusal as refusal:
                last = before.get("wait", 0) if before.get("error") else 0
                wait = max(min(every, 10), 2 * last, time.monotonic() - began)
                news = {**before, "error": refusal.message, "wait": min(LONGEST_WAIT, wait)}
            kept.write({**news, "time": time.time()})
    return kept.read()


def settings(is_urgent: bool = False) -> Reading:
    """Of this login node. It has no cluster until Slurm has answered once."""
    is_known = readings.login_node().read().get("cluster")
    every = 1.0 if is_urgent and not is_known else readings.SETTINGS_LAST
    return _refresh(readings.login_node(), every, lambda _: readings.ask_settings(), is_urgent)


def refresh_partitions(cluster: str, every: float) -> Reading:
    return _refresh(readings.kept("nodes-" + cluster), every, lambda _: {"partitions": partitions.ask()})


def refresh(cluster: str, every: float, is_urgent: bool = False) -> Reading:
    return _refresh(readings.queue_of(cluster), every, Tracking(cluster).ask, is_urgent)


def first_job_of(row: Row) -> Optional[JobFolder]:
    """If pitboard submitted it. The path of its script names the job."""
    path, name = os.path.split(row["command"])
    is_ours = name == SCRIPT and os.path.dirname(path) == os.path.join(store.root(), "jobs")
    return (
        JobFolder(os.path.basename(path)) if is_ours and store.JOB_ID.match(os.path.basename(path)) else None
    )


class Tracking:
    def __init__(self, cluster: str) -> None:
        self._cluster, self._has_accounts = cluster, False
        self._open: Dict[str, JobFolder] = {}  # those that Slurm is thought to have, by its id
        self._unsubmitted: List[JobFolder] = []
        self._ended_by_hand: List[JobFolder] = []

    def _list_jobs(self) -> None:
        for folder in store.job_folders():
            record = _records.get(folder.id) or _lasting(folder)
            info = info_of(record)
            if info.get("cluster") != self._cluster or heir_of(folder):
                continue
            if folder.has(VERDICT):
                self._ended_by_hand += [folder] * bool(info.get("by_hand"))
            elif slurm_id(folder, record):
                self._open[slurm_id(folder, record) or ""] = folder
            elif time.time() - (record.get("queued") or 0) > UNSUBMITTED:
                self._unsubmitted.append(folder)

    def ask(self, before: Reading) -> Reading:
        self._list_jobs()  # First, since a job that is submitted meanwhile is not in the answer.
        # A job's own node asks too, and knows only what a login node has left here.
        self._has_accounts = bool(
            readings.login_node().read().get("has_accounts") or before.get("has_accounts")
        )
        began = time.monotonic()
        rows = client.queue()
        reading: Reading = {
            "rows": rows,
            "has_accounts": self._has_accounts,
            "wait": (time.monotonic() - began) / SHARE,
        }
        readings.queue_of(self._cluster).hold({**before, "rows": rows, "error": None})
        with contextlib.suppress(OSError):  # On a full disk the queue is still shown.
            self._note(before.get("rows") or {}, rows)
            failures = before.get("account_failures", 0)
            reading["account_failures"] = (
                0 if self._conclude(rows, failures < MOST_FAILURES) else failures + 1
            )
            by_hand.forget_oldest(self._ended_by_hand)
        return reading

    def _note(self, before: Dict[str, Row], rows: Dict[str, Row]) -> None:
        for key, row in rows.items():
            first = first_job_of(row)
            if not first:
                ended = by_hand.note(self._cluster, row, before.get(key))
                self._open.update({key: ended} if ended else {})
            elif key not in self._open and first.exists() and not first.has(SUBMISSION):
                first.update(SUBMISSION, Submission(id=key))  # The reply of sbatch was lost.
        for row in (each for key, each in before.items() if key.endswith(client.REST)):
            for folder in by_hand.note_unseen(self._cluster, row, rows):
                self._open[slurm_id(folder, folder.read(RECORD)) or ""] = folder

    def _accounts(self, keys: List[str]) -> Optional[Dict[str, Verdict]]:
        """None if there is a database, and it does not answer."""
        if not (keys and self._has_accounts):
            return {}
        try:
            return client.accounts(sorted({key.replace(client.REST, "") for key in keys}))
        except Refusal:
            return None

    def _conclude(self, rows: Dict[str, Row], is_patient: bool) -> bool:
        """False if accounting was asked, and did not answer."""
        over = [key for key in self._open if key not in rows or rows[key]["state"] in client.ENDED]
        unexplained = [key for key in over if key not in rows or rows[key]["state"] == "CANCELLED"]
        accounts = self._accounts(unexplained[:MOST_ACCOUNTS])
        later = set(unexplained[MOST_ACCOUNTS:])
        for key in (each for each in over if each not in later and self._open[each].exists()):
            folder, verdict = self._open[key], (accounts or {}).get(key) or Verdict()
            record = folder.read(RECORD)
            if key in rows:
                verdict = {**client.verdict_of(rows[key]), "by": verdict.get("by")}
            elif accounts is None and is_patient and info_of(record).get("by_hand"):
                continue  # It has no exit file of ours.
            if info_of(record).get("by_hand"):
                verdict = by_hand.concluded(folder, record, verdict)
            verdict.setdefault("state", None)
            folder.update(VERDICT, verdict)
            alert_files.erase(folder)
        for folder in (each for each in self._unsubmitted if not each.has(SUBMISSION)):
            folder.update(VERDICT, Verdict(state=None))
        return accounts is not None
