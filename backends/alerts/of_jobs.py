"""The alerts of jobs: what their supervisors raised, and what the cockpit finds where none is watching."""

import math
from collections.abc import Iterator

from pitboard.backends.agent.shared import endings
from pitboard.backends.agent.shared.stall_threshold import StallThreshold, span
from pitboard.backends.alerts.conditions import Condition, between, standing
from pitboard.backends.alerts.ledger import KEPT
from pitboard.backends.model.alert import Alert, Delivery, SupervisorAlert
from pitboard.backends.model.job import Job
from pitboard.backends.model.price import DAY, HOUR
from pitboard.backends.model.snapshot import Snapshot

RECALLED = 7 * DAY  # of what supervisors raised while no cockpit was open
CAUSE_WAIT = 5.0


def _lasts(kind: str) -> float | None:
    """How long a one-off alert is active. `began_again` outlasts its job: it says where the model is."""
    usual = HOUR if kind in endings.ENDS else None
    return {"finished": HOUR / 6, "began_again": DAY, "restarted": HOUR}.get(kind, usual)


def is_unguarded(job: Job) -> bool:
    """It was started by an earlier release or by hand, or its supervisor has died."""
    return job.state == "running" and not (job.alerts and job.alerts.watching)


class JobAlerts:
    def __init__(self, began: float, shortest_stall: float) -> None:
        self._began, self._shortest = began, shortest_stall
        self._seen_alive: dict[str, float] = {}
        self._settled: set[str] = set()  # old jobs that the ledger has all of
        self._thresholds: dict[str, tuple[StallThreshold, int, bool]] = {}  # a log's size, and if it grew
        self.to_read: list[Job] = []  # those whose logs the cockpit must read for itself

    def news(self, snapshot: Snapshot) -> list[Alert]:
        """One-off alerts, each with a key that is never used again."""
        continued = {job.parent_id for job in snapshot.jobs}
        self.to_read = [job for job in snapshot.jobs if is_unguarded(job)]
        found: list[Alert] = []
        for job in snapshot.jobs:
            fresh = job.id in self._seen_alive or (job.ended or job.started or 0) >= self._began
            if job.over and job.id in self._settled and not fresh:
                continue
            reported = job.alerts.raised if job.alerts else ()
            for alert in reported:
                # One that the ledger has forgotten would be news again.
                forgotten = alert.cleared and snapshot.now - alert.cleared >= KEPT
                if not forgotten and (not job.over or snapshot.now - alert.time < RECALLED):
                    found.append(self._told(job, alert, fresh, job.id in continued, snapshot.now))
            if job.state in ("running", "waiting"):
                self._seen_alive[job.id] = snapshot.now
            elif job.over and fresh and standing(job).isdisjoint(endings.ENDS):
                found += self._ended(job, job.id in continued, snapshot)
        return found

    def settle(self, snapshot: Snapshot) -> None:
        """After their news has been entered, so that a long history costs nothing each second."""
        self._settled |= {
            job.id
            for job in snapshot.jobs
            if job.id not in self._settled and job.over and snapshot.now - (job.ended or 0) > DAY
        }

    def _told(self, job: Job, alert: SupervisorAlert, fresh: bool, continued: bool, now: float) -> Alert:
        lasts = _lasts(alert.kind)
        unheard = alert.webhook == "failed" and now - alert.time < DAY
        quiet = not (fresh or unheard) and bool(job.over or alert.cleared or job.state == "unknown")
        over = bool(alert.cleared) or (continued if lasts and alert.kind != "restarted" else job.over)
        raised = min(alert.time, now)
        state = "host" if alert.webhook == "sending" else alert.webhook
        return Alert(
            key=f"job:{job.id}:{alert.kind}:{alert.serial}",
            kind=alert.kind,
            title=endings.title(alert.kind, job.name, job.hosts) if alert.kind in endings.VERBS else job.name,
            message=alert.message,
            host=job.host,
            job=job.name,
            raised=raised,
            cleared=(alert.cleared or now) if over else None,
            until=lasts and (raised if quiet else now) + lasts,
            quiet=quiet,
            webhook=Delivery(state, alert.error, now) if state else None,
        )

    def _ended(self, job: Job, continued: bool, snapshot: Snapshot) -> Iterator[Alert]:
        kind, host, now = endings.kind_of(job.state, job.why), snapshot.host(job.host), snapshot.now
        if not kind or (job.alerts and job.alerts.watching and host and host.up):
            return
        if now - (last := self._seen_alive.setdefault(job.id, now)) > RECALLED:
            return
        if kind == "failed" and not job.failure and now - last < CAUSE_WAIT:
            self.to_read.append(job)
            return
        status = f"Exit code {job.exit_code} after " if kind == "failed" and job.exit_code else "Ran for "
        message = "; ".join(filter(None, [status + span(job.runtime(now) or 0), job.note]))
        earlier = [each.serial for each in job.alerts.raised if each.kind == kind] if job.alerts else []
        yield Alert(
            key=f"job:{job.id}:{kind}:{max(earlier, default=0) + 1}",
            kind=kind,
            title=endings.title(kind, job.name, job.hosts),
            message=endings.one_line(message + (f": {job.failure.message}" if job.failure else "")),
            host=job.host,
            job=job.name,
            raised=now,
            cleared=now if continued else None,
            until=now + (_lasts(kind) or 0),
        )

    def conditions(self, snapshot: Snapshot) -> Iterator[Condition]:
        """Stalls, NaN and dead simulators, for the jobs that no supervisor watches."""
        jobs = [job for job in snapshot.jobs if is_unguarded(job)]
        # A job whose host was unreachable starts afresh, as it may not have been quiet.
        self._thresholds = {job.id: self._thresholds[job.id] for job in jobs if job.id in self._thresholds}
        for job in jobs:
            verdicts = {"stall": self._pace(job, snapshot.now), "nan": _loss(job, snapshot)}
            if job.drfc and job.drfc.workers_alive is not None:
                verdicts["simulator"] = job.drfc.loss or "", bool(job.drfc.loss)
            for kind, (message, present) in verdicts.items():
                if kind not in standing(job):
                    title = endings.title(kind, job.name, job.hosts)
                    alert = Alert(f"{kind}:{job.id}", kind, title, message, job.host, job.name)
                    yield Condition(alert, present)

    def _pace(self, job: Job, now: float) -> tuple[str, bool | None]:
        if job.drfc:
            return endings.NO_EPISODES, job.drfc.stalled
        if job.id not in self._thresholds:
            self._thresholds[job.id] = StallThreshold(now, self._shortest), job.log_size, False
        threshold, size, moved = self._thresholds[job.id]
        if size != job.log_size:
            threshold.sign(now)
            moved = True
        self._thresholds[job.id] = threshold, job.log_size, moved
        threshold.busy(now)  # The cockpit cannot see whether it is idle, so it assumes not.
        if threshold.verdict(now) and moved:
            return f"No output for {span(now - threshold.last)}", True
        return "", between(False, moved)


def _loss(job: Job, snapshot: Snapshot) -> tuple[str, bool | None]:
    run = snapshot.runs.get(job.id)
    if run is None or run.read < 1:
        return "", None
    losses = [each for name, each in run.digest.series.items() if "loss" in name and each.goal == "min"]
    if names := [each.name for each in losses if math.isnan(each.last)]:
        return f"{names[0]} is NaN", True
    return "", between(False, all(math.isfinite(y) for each in losses for y in each.y[-5:]))
