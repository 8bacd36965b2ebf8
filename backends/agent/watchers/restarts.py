"""Ends a job that hangs or diverges, and continues one that has failed, for `launch --restarts`."""

import contextlib
import os
import threading
import time
import traceback
from typing import Optional

from ..checkpoints import rollback
from ..checkpoints.notes import KEPT
from ..core import causes, increment, job_state, stop, store
from ..core.job_files import RESTART, RUN, SAVED_STACKS, STOP, Restart
from ..core.watcher import Supervised, Watcher
from ..protocol.jobs import Increment
from ..protocol.record import Trouble
from ..restarts import decision, standing
from ..restarts import trouble as troubles
from ..resuming import interruption, resume
from ..shared.endings import HANG, Reason, Why
from ..shared.refusal import Refusal

SHORTEST_PAUSE, LONGEST_PAUSE = 0.1, 2.0  # between two looks; short at first, for a job whose steps are
LEFT_ALONE = 60.0  # seconds until it is asked again whether a job in trouble could be continued


class RestartWatcher(Watcher):
    needs_child = True

    def __init__(self, job: Supervised) -> None:
        super().__init__(job)
        self.group = self.record.get("group") or {}
        self.decides = not self.group.get("index")
        self.trouble: Optional[Trouble] = None
        self.takes_part = False  # in a restart, or in learning that there is none
        self._began, self._not_before = time.monotonic(), 0.0
        self._diverged_at: Optional[float] = None
        self._ended = threading.Event()
        self._thread = threading.Thread(target=self._watch, daemon=True)

    # While it runs

    def started(self) -> None:
        if self.decides:
            self._thread.start()

    def _watch(self) -> None:
        copies, has_failed = rollback.RollbackCopies(self.folder), False
        while not self._ended.wait(
            min(LONGEST_PAUSE, max(SHORTEST_PAUSE, (time.monotonic() - self._began) / 300))
        ):
            try:
                if not (self.folder.has(STOP) or interruption.read(self.folder)):
                    self._look(copies)
            except Exception:  # One odd file must not end the watch.
                with contextlib.suppress(OSError):
                    if not has_failed:
                        traceback.print_exc()
                has_failed = True

    def _is_paused(self) -> bool:
        """By the user, through pitboard."""
        stacks = self.job.hang and self.job.hang.stacks
        seen = [
            each for rank in (stacks["ranks"] if stacks else ()) for each in (rank["stack"], *rank["workers"])
        ]
        return bool(self.folder.read(RESTART).get("paused")) and any(
            each["state"] == "stopped" for each in seen
        )

    def _divergence(self, seconds: float) -> Optional[Trouble]:
        found = troubles.of_loss(self.folder, seconds)
        if found and not decision.has_saved(self.folder):
            self._not_before = time.monotonic() + (time.monotonic() - self._began) / 20
            return None
        return found

    def _look(self, copies: rollback.RollbackCopies) -> None:
        now, is_news = time.monotonic(), self.job.diverged and not self._diverged_at
        self._diverged_at = (self._diverged_at or now) if self.job.diverged else None
        copies.look(is_urgent=bool(is_news))
        if now < self._not_before:
            return
        hang = None if self._is_paused() else self.job.hang
        found = self._diverged_at and self._divergence(now - self._diverged_at)
        found = found or (hang and troubles.of_hang(self.folder, hang.words))
        if not found:
            if self.folder.read(RESTART).get("left_alone"):
                self.folder.update(RESTART, Restart(left_alone=None))
            return
        try:
            decision.check_resumable(self.folder, found)
        except Refusal as refusal:
            self._not_before = now + LEFT_ALONE
            self.folder.update(
                RESTART, Restart(left_alone="It is not restarted, as {}.".format(refusal.with_hint))
            )
            return
        if hang and hang.stacks:
            self.folder.update(SAVED_STACKS, hang.stacks)
        self.trouble, why = found, Why.HUNG if found["kind"] == HANG else Why.DIVERGED
        # The supervisor's own thread has to reap the job meanwhile.
        reason = Reason("it " + troubles.in_words(found), why)
        threading.Thread(target=stop.stop_unless_under_way, args=(self.folder, reason)).start()
        self._not_before = now + LEFT_ALONE

    # When it has ended

    def _is_unwanted(self) -> bool:
        """A kill, a limit, an increment or the host itself has ended it."""
        cause, intent = causes.read(self.folder), self.folder.read(STOP)
        if os.path.exists(self.folder.file(interruption.UNWANTED)) or interruption.read(self.folder):
            return True
        if self.group and cause.get("kind") == causes.LOST and self.record["machine"].get("rental"):
            return True
        if self.group:  # Its heartbeat stops each node after any failure.
            return cause.get("kind") == causes.KILLED and cause.get("why") not in Why.TROUBLES
        return self.folder.has(STOP) and intent.get("why") not in Why.TROUBLES

    def _trouble_at_end(self) -> Optional[Trouble]:
        cause = causes.read(self.folder)
        if (cause.get("why") or self.folder.read(STOP).get("why")) in Why.TROUBLES:
            return self.trouble
        if cause.get("kind") == causes.DONE or not (self.job.code or self.group):
            return self._divergence(troubles.SLOW)
        code = cause.get("code", self.job.code) if self.group else self.job.code
        found = troubles.of_crash(self.folder, code)
        return None if troubles.is_by_hand(found, code) else found

    def job_ended(self) -> None:
        self._ended.set()
        if self._thread.is_alive():
            self._thread.join(stop.RECORD_WAIT / 2)  # A stop waits no longer for the exit to be recorded.
        self.takes_part = (
            bool(self.folder.read(RUN).get("joined" if self.group else "ready")) and not self._is_unwanted()
        )
        self.trouble = self._trouble_at_end() if self.takes_part and self.decides else None
        is_awaited = (
            self.takes_part and not self.decides and causes.read(self.folder).get("kind") != causes.DONE
        )
        if self.trouble or is_awaited:
            pause = decision.pause_before(self.record, time.monotonic() - self._began)
            standing.note(self.folder, Restart(due=True, pause=pause, trouble=self.trouble))
        if self.trouble and not self.folder.has(STOP) and job_state.members(self.folder):
            threading.Thread(target=stop.end_leftovers, args=(self.folder,)).start()

    def _request(self) -> Optional[Increment]:
        """Once its pause is over. None if it is not to be restarted."""
        if not (self.trouble and standing.is_due(self.folder)):
            return None
        deadline = time.monotonic() + (self.folder.read(RESTART).get("pause") or 0)
        request = decision.request_for(self.folder, self.trouble)
        while standing.is_due(self.folder) and time.monotonic() < deadline:
            time.sleep(0.2)
        decision.check_limit()
        return request if standing.is_due(self.folder) else None

    def _restart(self) -> None:
        if self.group:
            from ..multinode import restart  # Most jobs are on one host.

            if self.decides:
                restart.lead(self.folder, self._request)
            else:
                restart.follow(self.folder)
        else:
            request = self._request()
            if request:
                increment.increment(resume.own_starter(self.folder, await_cards=False), request)

    def after_exit(self) -> None:
        try:
            if self.takes_part:
                self._restart()
        except Exception as error:  # Its alerts are still to be sent.
            standing.refuse(self.folder, resume.said(error))
        with contextlib.suppress(OSError, Refusal), store.locked(self.folder.file("stop.lock")):
            self._release_copies()

    def _release_copies(self) -> None:
        """A successor sees to them itself. Without one, all go but the one that an increment would need."""
        job = job_state.view(self.folder)
        if job["resumes"] or self.folder.read(KEPT).get("starts") or self.folder.read(RESTART).get("next"):
            return
        if job["state"] == "succeeded" and not self.job.diverged:
            rollback.release(self.folder)
        elif rollback.held(self.folder):
            rollback.release(self.folder, [decision.Saves(self.folder).best()])
