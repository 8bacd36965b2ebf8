"""What an action is about to do. The confirmation, --dry-run and the command log all show this."""

import time
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Generic, NamedTuple, Protocol, TypeVar

FRESH = 0.5  # seconds between a plan and its run, as when nobody is asked in between
T = TypeVar("T")


class Fresh(Generic[T]):
    """What a plan has read, which spares a run that follows at once from reading it again."""

    def __init__(self, value: T) -> None:
        self._value: T | None = value
        self._planned = time.time()

    def take(self) -> T | None:
        """Only once, since the history keeps every plan."""
        value, self._value = self._value, None
        return value if 0 <= time.time() - self._planned < FRESH else None


class Source(NamedTuple):
    """A folder here that is to be a job's code."""

    folder: Path
    include: tuple[str, ...]
    linked: tuple[str, ...]
    ticket: str  # by which the host knows it


class Delivery(NamedTuple):
    source: Source
    host: str
    folder: str  # of the job's own copy
    tree: Fresh[Any]  # the source's files, as the plan found them
    near: str | None = None  # a folder of the host that may hold the same files


@dataclass(frozen=True)
class Plan:
    host: str
    summary: str
    steps: tuple[str, ...]
    warnings: tuple[str, ...] = ()
    action: str = ""  # `Action.plan` fills in this and the next
    command: str = ""  # the command line that does the same, with secrets masked
    kind: str = "command"  # of a launch, an increment or a kill: the one that runs it
    details: Mapping[str, Any] = field(default_factory=dict)
    # For the run that goes with the planner, and of their own type. Never shown: it may hold secrets.
    request: Any = field(default_factory=dict, repr=False)
    deliveries: tuple[Delivery, ...] = ()  # that come before all else
    question: str | None = None  # Why it must be agreed to, though its action never asks otherwise.

    def to_json(self) -> dict[str, Any]:
        shown = {"summary": self.summary, "steps": self.steps, "warnings": self.warnings, "host": self.host}
        return {**shown, **self.details}


class Report(Protocol):
    def __call__(self, stage: str, share: float | None, about: str = "", /) -> None:
        """The stage that long work has reached, and the share done.

        A stage with the same `about` as the one before replaces it, and is not a further step.
        """


@dataclass(frozen=True)
class Done:
    """An entry in the log of commands run for the user."""

    at: float
    plan: Plan
    outcome: str
    failed: bool
