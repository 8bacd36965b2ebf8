"""Alerts, and the state of their delivery."""

from dataclasses import dataclass
from typing import NamedTuple

from pitboard.backends.agent.protocol.alerts import AlertDocument
from pitboard.backends.model.fields import iso_time

KINDS = (
    *("finished", "ended", "failed", "lost", "stopped", "stall", "nan", "began_again", "interrupted"),
    *("restarted", "simulator", "heat", "disk", "gpu", "budget", "idle", "forgotten"),
)


@dataclass(frozen=True)
class SupervisorAlert:
    """An alert as a job's supervisor raised it."""

    kind: str
    serial: int  # counts those of its kind
    message: str
    time: float
    since: float | None = None  # when a stall began
    cleared: float | None = None
    webhook: str | None = None  # sending, sent or failed; None if the supervisor has none
    error: str | None = None


@dataclass(frozen=True)
class SupervisorAlerts:
    raised: tuple[SupervisorAlert, ...] = ()
    watching: bool = False  # The supervisor has yet to say how the job ended.
    webhook: bool = False  # The job's folder holds the address.


@dataclass(frozen=True)
class Delivery:
    """The state is `host` while the supervisor tries, then due, sending, and sent or failed."""

    state: str
    error: str | None = None
    at: float = 0

    def to_json(self) -> dict[str, object]:
        return {"state": self.state if self.state in ("sent", "failed") else "sending", "error": self.error}


@dataclass(frozen=True)
class Alert:
    key: str  # the same for every cockpit that sees the same thing
    kind: str
    title: str
    message: str = ""
    host: str | None = None
    job: str | None = None  # its name
    raised: float = 0
    cleared: float | None = None
    until: float | None = None  # when news such as a job's end clears by itself
    quiet: bool = False  # It was over before any cockpit saw it, so it is only history.
    webhook: Delivery | None = None
    command: Delivery | None = None

    @property
    def id(self) -> tuple[str, float]:
        return self.key, self.raised

    @property
    def good(self) -> bool:
        return self.kind in ("finished", "test")

    @property
    def text(self) -> str:
        return f"{self.title}: {self.message}" if self.message else self.title

    @property
    def errors(self) -> list[str]:
        """The error of each delivery that failed."""
        ways = self.webhook, self.command
        return [each.error or "" for each in ways if each and each.state == "failed"]

    def document(self) -> AlertDocument:
        return AlertDocument(
            kind=self.kind,
            title=self.title,
            message=self.message,
            host=self.host,
            job=self.job,
            raised=iso_time(self.raised),
        )

    def to_json(self) -> dict[str, object]:
        return {
            **self.document(),
            "active": self.cleared is None,
            "cleared": iso_time(self.cleared),
            "webhook": self.webhook and self.webhook.to_json(),
            "command": self.command and self.command.to_json(),
        }


class AlertEvent(NamedTuple):
    event: str  # raised, cleared, undelivered, or standing since before this cockpit opened
    alert: Alert
