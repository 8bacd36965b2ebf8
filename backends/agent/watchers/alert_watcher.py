"""Raises alerts for a job's end, a stall, NaN and a failed resume, and posts them to the webhook."""

import contextlib
import os
import threading
import time
import traceback
from typing import List, Optional

from .. import registry
from ..checkpoints import verifier
from ..core import alert_files, causes, job_secrets, job_state, stop
from ..core.alert_files import ALERTS, WEBHOOK, JobAlertsFile
from ..core.job_files import EXIT, LOSSES, RUN, STOP
from ..core.watcher import Hang, Supervised, Watcher
from ..protocol.alerts import AlertDocument
from ..protocol.kinds import RaisedAlert
from ..protocol.record import JobView
from ..resuming import interruption
from ..shared import endings, secrets, stacks
from ..shared.nodes import prefix as node_prefix
from ..shared.stall_threshold import StallThreshold, span
from .life_signs import LifeSigns
from .tail import LONGEST_LINE, Tail

MOST_KEPT = 50
UNRECORDED = 10.0  # An exit that takes this long to record may have met a full disk.
REFUSAL_WAIT = 10.0
LOSS_HOLD = 6.0  # A stop by hand also takes the workers, one after another.
SENDING_WAIT = 150.0


class AlertWatcher(Watcher):
    def __init__(self, job: Supervised) -> None:
        super().__init__(job)
        folder, record = job.folder, job.record
        kept = folder.read(ALERTS)
        self.settings = kept.get("settings") or {}
        self.runner = registry.parts_of(record).runner
        self.hook = folder.read(WEBHOOK)
        self.shortest: float = self.settings.get("stall") or 300
        self.pause = min(1.0, self.shortest / 5)  # between two looks
        self.inherited: float = kept.get("longest") or 0
        self.raised: List[RaisedAlert] = kept.get("raised") or []
        self.threshold: Optional[StallThreshold] = None
        self.tails = [Tail(folder, "log"), Tail(folder, LOSSES)]
        self.signs = LifeSigns(job)
        self.verifier = verifier.Verifier(folder, record)
        self.probed = self.stalled_at = self.exited_at = self.whole_at = self.longest = 0.0
        self.done = bool((record.get("group") or {}).get("index"))  # Only a job's first node raises alerts.
        # A job that waits again may have been saved as done.
        self.unsaved = self.done != bool(kept.get("done"))
        self.lock, self.wake = threading.RLock(), threading.Event()
        self.senders: List[threading.Thread] = []
        self.thread = threading.Thread(target=self._watch, daemon=True)
        self.thread.start()

    def after_exit(self) -> None:
        """Waits for the last alerts to be sent. It is the last watcher, so any resume has begun."""
        self.wake.set()
        deadline = time.monotonic() + SENDING_WAIT
        self.thread.join(SENDING_WAIT)
        for sender in self.senders:
            sender.join(max(0.0, deadline - time.monotonic()))
        self._save()
        if not job_state.view(self.folder)["resumes"]:
            alert_files.erase(self.folder)

    def _watch(self) -> None:
        last, failed = False, False
        while not (self.done or last):
            last = self.wake.wait(self.pause)
            try:
                self._look(time.monotonic())
            except Exception:  # Whatever went wrong, the job's end must still be told.
                with contextlib.suppress(OSError):
                    if not failed:
                        traceback.print_exc()
                failed = True
            self._save()

    def _look(self, now: float) -> None:
        if self.threshold is None and self.folder.read(RUN).get("leader"):  # Until then it only waits.
            self.threshold = StallThreshold(now, self.shortest, self.inherited)
            self._tell_of_restart()
        exited = os.path.exists(self.folder.file("exit.json"))
        marked = interruption.read(self.folder)
        if marked.get("cause") == "notice" and not self._find("interrupted"):  # while there is still power
            self._raise("interrupted", "EC2 is taking the instance back")
        elif not marked:
            self._clear("interrupted")
        try:
            if self.threshold:
                for tail in self.tails:
                    self._read(tail, self.threshold, now)
                if not (exited or marked or self.job.code or self.folder.has(STOP)):
                    self._judge_pace(self.threshold, now)
                    self._judge_workers(now)
                self._judge_resume(now, exited)
        finally:
            if exited or self.job.code is not None:
                self._judge_end(exited, now)

    # While it runs

    def _read(self, tail: Tail, threshold: StallThreshold, now: float) -> None:
        text, lines = tail.read()
        if not text:
            return
        if tail.name == LOSSES:
            threshold.sign(now, step=True)
        else:
            threshold.output(now, text[-LONGEST_LINE:])
        # What a hung job prints as it is stopped ends no pause that its successor should be allowed.
        if threshold.trains and threshold.longest > 1.2 * self.longest and threshold.last_step >= now:
            self.longest, self.unsaved = threshold.longest, True
        for line in lines:
            tail.divergence.read(line.partition(b" ")[2] if tail.name == LOSSES else line)  # without its time
            if self.runner.starts_processes:  # Otherwise its file may hold the NaN of an earlier run.
                self._judge_loss()
        self._judge_loss()

    def _judge_resume(self, now: float, exited: bool) -> None:
        account = self.verifier.look(now, exited)
        if account:
            self._raise("began_again", account)

    def _judge_loss(self) -> None:
        line = next(filter(None, (tail.divergence.line for tail in self.tails)), None)
        self.job.diverged = line is not None
        if line is None:
            self._clear("nan")
        elif not self._find("nan"):
            self._raise("nan", endings.one_line(self._masked(line)))

    def _judge_workers(self, now: float) -> None:
        loss, alert = self.runner.lost_workers(self.folder), self._find("simulator")
        if not (loss and self.whole_at):
            self.whole_at = now
        if alert and alert["message"] != loss:  # A further death is news too.
            self._clear("simulator")
            self.whole_at = now
        elif loss and not alert and now - self.whole_at > LOSS_HOLD:
            self._raise("simulator", loss)

    def _judge_pace(self, threshold: StallThreshold, now: float) -> None:
        if min(now - threshold.last, now - self.probed) > self.shortest / 10:
            self.probed = now
            self.signs.look(threshold, now)
        verdict = threshold.verdict(now)
        stalled = self.runner.is_stalled(self.folder)
        if stalled:
            verdict = verdict or endings.NO_EPISODES
        if not self.stalled_at and verdict:
            self.stalled_at = now
            quiet = now - threshold.last
            self._raise("stall", ". ".join([verdict, *self._about_stall(quiet)]), time.time() - quiet)
        elif self.stalled_at and not verdict and (threshold.last > self.stalled_at or stalled is False):
            self.stalled_at = 0
            self._clear("stall")
        seen = self.signs.stacks if verdict and self.signs.is_hung(threshold, now, 1.5 * self.pause) else None
        self.job.hang = Hang(stacks.summary(seen), seen) if seen else None
        after, rented = self.settings.get("end_stalled"), self.record["machine"].get("rental")
        if after and rented and self.stalled_at and now - self.stalled_at > after:
            lasted = span(now - min(threshold.last, self.stalled_at))
            reason = endings.Reason("it stalled for " + lasted, endings.Why.STALLED)
            threading.Thread(target=stop.stop_unless_under_way, args=(self.folder, reason)).start()

    def _about_stall(self, quiet: float) -> List[str]:
        """Where its ranks are, and what the wait has cost."""
        seen, said = self.signs.stacks, []
        if seen and seen["ranks"] and self.runner.shows_processes:
            words = endings.one_line(self._masked(os.fsencode(stacks.summary(seen))))
            said.append(words[0].upper() + words[1:])
        nodes = len((self.record.get("group") or {}).get("nodes") or ()) or 1  # taken to be alike
        price, cards = self.settings.get("hourly_cost"), nodes * len(self.record.get("gpus") or ())
        if price:
            said.append("So far that has cost about ${:.2f}".format(nodes * price * quiet / 3600))
        elif cards:
            said.append("So far that has cost {} of GPU time".format(span(cards * quiet)))
        return said

    def _tell_of_restart(self) -> None:
        record, trouble = self.record, self.record.get("restarted_for")
        if trouble and not self._find("restarted"):
            start = os.path.basename(record["checkpoint"] or "") or "the beginning"
            said = "Restart {} of {}, from {}. {} {}"
            self._raise(
                "restarted",
                said.format(
                    record["restarted"], record["restarts"], start, record["parent"], trouble["words"]
                ),
            )

    # When it has ended

    def _judge_end(self, recorded: bool, now: float) -> None:
        job = job_state.view(self.folder)
        self.exited_at = self.exited_at or now
        if not recorded and now - self.exited_at > UNRECORDED and not job["note"] and self._is_disk_full():
            state = "failed" if self.job.code else "succeeded"
            note = "its exit cannot be recorded, as the disk is full"
            job.update({"state": state, "exit_code": self.job.code, "note": note})
        # After an exit that was recorded during this look, the next one reads the last lines.
        if job["state"] in ("running", "waiting") or (not recorded and self.folder.read(EXIT)):
            return
        if job["why"] == endings.Why.RESTARTING:  # Whether it is the end is not yet known.
            return
        kind = endings.kind_of(job["state"], job["why"])
        if kind == "failed" and self._was_refused():
            self.done = True
            return
        with self.lock:
            self._clear("stall")
            self._clear("simulator")
            if kind and not self._find(kind):
                self._raise(kind, self._account(kind, job))
            self.done = self.unsaved = True

    def _is_disk_full(self) -> bool:
        self.unsaved = True
        self._save()
        return self.unsaved

    def _was_refused(self) -> bool:
        """A launch that sees its job fail to start tells the user itself, and removes the folder."""
        deadline = time.monotonic() + REFUSAL_WAIT
        if self.folder.read(RUN).get("ready") or self.record.get("resumed"):
            return False
        while self.folder.exists() and time.monotonic() < deadline:
            time.sleep(0.05)
        return not self.folder.exists()

    def _account(self, kind: str, job: JobView) -> str:
        code, ran = job["exit_code"], span(time.time() - (job["started"] or 0))
        status = "Exit code {} after {}".format(code, ran) if code and kind == "failed" else "Ran for " + ran
        cause, group, words = job.get("cause") or {}, job.get("group") or {}, ""
        if kind in ("failed", "lost") and cause.get("message") and cause["kind"] != causes.EXITED:
            # The host knows better than the log, which tells only of the effects.
            words = endings.one_line(self._masked(os.fsencode(cause["message"])))
        elif kind in ("failed", "finished", "ended", "lost"):
            tail = ""
            with contextlib.suppress(OSError), open(self.folder.file("log"), "rb") as log:
                log.seek(max(0, self.folder.size("log") - endings.TAIL))
                tail = self._masked(log.read(endings.TAIL))
            if kind == "failed":
                culprit = group.get("culprit") or 0
                apart = cause and group and (culprit or not group.get("idle"))
                words = endings.last_words(
                    tail, code, node_prefix(group["nodes"][culprit]["host"]) if apart else b""
                )
            elif kind != "finished":
                words = endings.evident_error(tail)
            if not words and kind != "lost":
                words = endings.last_line(tail)
        stated = job["note"] or cause.get("message") or ""
        note = endings.one_line(self._masked(os.fsencode(stated)))
        words = "" if words.lower() in note.lower() else words
        return "; ".join(filter(None, [status, note])) + (words and ": " + words)

    def _masked(self, data: bytes) -> str:
        data = job_secrets.masked(self.folder, data)
        if self.hook.get("url"):
            data = data.replace(os.fsencode(self.hook["url"]), secrets.MASK.encode())
        return data.decode("utf-8", "replace")

    # The record, and the webhook

    def _find(self, kind: str) -> Optional[RaisedAlert]:
        return next((each for each in self.raised if each["kind"] == kind and not each["cleared"]), None)

    def _clear(self, kind: str) -> None:
        alert = self._find(kind)
        if alert:
            alert["cleared"], self.unsaved = time.time(), True

    def _raise(self, kind: str, message: str, since: Optional[float] = None) -> None:
        sends = self.hook and kind not in self.settings.get("mute", ())
        with self.lock:
            last = max((each["serial"] for each in self.raised if each["kind"] == kind), default=0)
            alert: RaisedAlert = {
                "kind": kind,
                "serial": last + 1,
                "message": message,
                "time": time.time(),
                "since": since,
                "cleared": None,
                "webhook": "sending" if sends else None,
                "error": None,
            }
            self.raised, self.unsaved = [*self.raised[1 - MOST_KEPT :], alert], True
        if sends:
            self.senders.append(threading.Thread(target=self._send, args=(alert,), daemon=True))
            self.senders[-1].start()

    def _send(self, alert: RaisedAlert) -> None:
        name, host = self.record["name"], self.settings.get("host") or self.record["machine"]["hostname"]
        nodes = (self.record.get("group") or {}).get("nodes") or ()
        document: AlertDocument = {
            "kind": alert["kind"],
            "title": endings.title(alert["kind"], name, [node["host"] for node in nodes] or [host]),
            "message": alert["message"],
            "host": host,
            "job": name,
            "raised": time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime(alert["time"])),
        }
        try:
            from ..shared import webhook  # ssl is heavy for each supervisor to hold, and may be missing.

            error = webhook.send(self.hook["url"], self.hook.get("format"), document)
        except ImportError:
            error = "the host's Python has no ssl module"
        with self.lock:
            alert["webhook"], alert["error"] = "failed" if error else "sent", error
            self.unsaved = True
        self._save()

    def _save(self) -> None:
        with self.lock:
            if self.unsaved:
                self.unsaved = False
                longest = max(self.longest, self.inherited)
                content = JobAlertsFile(raised=self.raised, done=self.done, longest=longest)
                try:
                    self.folder.update(ALERTS, content)
                except OSError:
                    self.unsaved = True
