"""One run of a trainer. Its secrets stay on its host: every text here is already masked."""

import re
import shlex
from collections.abc import Mapping
from dataclasses import asdict, dataclass, field
from typing import Any

from pitboard.backends.agent.protocol.kinds import ExportReport, LiblinearOptions
from pitboard.backends.agent.protocol.record import Move, Rate, Trouble
from pitboard.backends.agent.protocol.source import Copy
from pitboard.backends.agent.shared.endings import VERBS, Why
from pitboard.backends.model.alert import SupervisorAlert, SupervisorAlerts
from pitboard.backends.model.code import Code
from pitboard.backends.model.curves import Failure
from pitboard.backends.model.fields import iso_time
from pitboard.backends.model.group import Group, Node
from pitboard.backends.model.pace import Pace
from pitboard.backends.model.process import Adoption
from pitboard.backends.model.race import Race
from pitboard.backends.model.slurm import SlurmJob
from pitboard.backends.model.stage import Stage
from pitboard.backends.model.sweep import Sweep
from pitboard.backends.model.waste import Waste

STATES = ("waiting", "running", "succeeded", "failed", "killed", "interrupted", "lost", "unknown")
TROUBLE_WORDS = {"began_again": "began again", "nan": "diverged", "stall": "stalled", "simulator": "degraded"}


@dataclass(frozen=True)
class Job:
    id: str
    name: str
    host: str
    state: str
    trainer: str = "command"
    note: str | None = None  # what the state alone does not say
    why: str | None = None  # the same for programs: see `endings.Why`
    exit_code: int | None = None
    alive: bool = False  # Some process of it exists, perhaps only a leftover.
    foreign: bool = False  # This host sees its folder, but another runs it.
    started: float | None = None
    ended: float | None = None
    skew: float = 0.0  # how far its host's clock is behind ours, by which its times have been put right
    command: tuple[str, ...] = ()  # as run
    arguments: tuple[str, ...] = ()  # the same without what resumes it
    cwd: str | None = None
    setup: str | None = None
    env: Mapping[str, str] = field(default_factory=dict)
    gpus: tuple[str, ...] | None = None  # UUIDs; None if it was given no particular cards
    checkpoints: str | None = None
    resume_with: str | None = None
    inferred: tuple[str, ...] = ()  # which of those two nobody gave
    code: Code | None = None
    copy: Copy | None = None  # if it runs in a copy of its own
    rate: Rate | None = None  # a new learning rate that it was given
    rate_used: float | None = None  # if that is another
    cautions: tuple[str, ...] = ()  # about what it ran
    max_hours: float | None = None
    grace: float | None = None
    on_notice: str | None = None  # the signal that it gets at a Spot notice
    resumed: int | None = None  # how many times in a row its chain has continued by itself
    restarts: int | None = None  # that its chain may have
    restarted: int | None = None  # how many of those are used
    restarted_for: Trouble | None = None  # its parent's
    restarted_as: str | None = None  # the id of the job that a restart made of it
    redoes_from: float | None = None  # by its host's clock: what its chain did since then is done again
    saves_every: float | None = None  # seconds between its parent's saves
    wasted: Waste | None = None  # by its chain; None if that is only itself, and it has wasted nothing
    resumes: bool = False  # It was interrupted or has failed, and is still to be continued.
    pending: bool = False  # An increment has stopped it, or is stopping it, and has yet to start the next.
    supervised: bool = True
    untraced: bool = False  # Nothing followed all of its processes, so one that left it may live on.
    resume_after_reboot: bool = False
    gpu_count: int | None = None  # as asked for; a waiting job has no cards yet
    queued: float | None = None  # when it began to wait, if it had to
    after: str | None = None  # the job that has to succeed first
    after_id: str | None = None
    sweep: Sweep | None = None
    share: bool = False  # It may have a card on which something small is idle.
    may_move_to: tuple[str, ...] = ()  # hosts, while it waits
    move: Move | None = None  # that is under way
    moved_from: str | None = None  # the id that it had on the host where it waited
    starred: bool = False
    comment: str | None = None  # the user's note
    written: Mapping[str, Any] = field(default_factory=dict)  # the options that held {name}, as typed
    image: str | None = None
    mounts: tuple[str, ...] = ()
    docker_args: tuple[str, ...] = ()
    parent: str | None = None
    parent_id: str | None = None
    checkpoint: str | None = None  # the one it started from
    bad_resume: bool = False  # It died before making any progress from that checkpoint.
    log_size: int = 0
    usage_size: int = 0
    metrics_size: int = 0
    first_scalar: float | None = None
    hourly_cost: float | None = None  # of its host
    failure: Failure | None = None
    cause: Failure | None = None  # as its host states it, whatever the log says
    group: Group | None = None  # of a job on several hosts, where `host` is the first
    first_step_seconds: float | None = None  # from its start, which comes after any waiting
    export: ExportReport | None = None
    pace: Pace | None = None  # while it runs
    adopted: Adoption | None = None
    drfc: Race | None = None
    slurm: SlurmJob | None = None
    liblinear: LiblinearOptions | None = None
    stages: tuple[Stage, ...] = ()
    model: str | None = None  # the file that it has trained
    alerts: SupervisorAlerts | None = None  # from its supervisor
    found: bool = False  # It was started some other way, and its host keeps no record of it.

    def __post_init__(self) -> None:
        # The id names a folder on this machine too.
        if not re.fullmatch(r"[0-9a-f]{8,32}", self.id) or self.state not in STATES:
            raise TypeError(f"not a job: id {self.id!r:.40}, state {self.state!r:.40}")
        if not abs(self.started or 0) + abs(self.ended or 0) + abs(self.queued or 0) < 1e11:
            raise TypeError("a job's times are not dates")

    @property
    def over(self) -> bool:
        return self.state not in ("waiting", "running", "unknown")

    @property
    def moving_to(self) -> str | None:
        return self.move["host"] if self.move else None

    @property
    def stopped_in_vain(self) -> bool:
        """Whether an increment has stopped it, and no successor has started."""
        return self.why in (Why.INCREMENT_PENDING, Why.INCREMENT_FAILED)

    @property
    def unattended(self) -> bool:
        """Whether something may have fallen due that nothing on its host is there to do."""
        return not self.foreign and (self.pending or (self.alive and not (self.supervised or self.found)))

    @property
    def troubles(self) -> list[SupervisorAlert]:
        """What is wrong with it that its state does not say, the gravest first."""
        standing = {
            each.kind: each for each in (self.alerts.raised if self.alerts else ()) if not each.cleared
        }
        if self.over:  # A supervisor that was killed, or lost power, never cleared it.
            standing.pop("stall", None)
            standing.pop("simulator", None)
        return [standing[kind] for kind in TROUBLE_WORDS if kind in standing]

    @property
    def warnings(self) -> tuple[str, ...]:
        return (*(f"It {VERBS[each.kind]}. {each.message}" for each in self.troubles), *self.cautions)

    @property
    def nodes(self) -> tuple[Node, ...]:
        """Empty for a job on one host."""
        return self.group.nodes if self.group else ()

    @property
    def parts(self) -> tuple[Node, ...]:
        """Its record on each of its hosts."""
        return self.nodes or (Node(self.id, self.host),)

    @property
    def hosts(self) -> tuple[str, ...]:
        return tuple(part.host for part in self.parts)

    @property
    def command_line(self) -> str:
        return shlex.join(self.command)

    @property
    def waste(self) -> Waste:
        return self.wasted or Waste.none(self.cost(0))

    @property
    def awaits_restart(self) -> bool:
        return self.why == Why.RESTARTING

    @property
    def is_queued_again(self) -> bool:
        return self.why == Why.QUEUED_AGAIN

    def is_of_sweep(self, called: str) -> bool:
        array = self.slurm and self.slurm.array
        return self.sweep is not None and called in (self.sweep.name, self.sweep.id, array)

    def runtime(self, now: float) -> float | None:
        end = self.ended or (now if self.state == "running" else None)
        return None if self.started is None or end is None else max(0.0, end - self.started)

    def cost(self, seconds: float | None) -> float | None:
        """An estimate: the whole host, at the price last seen while the job ran."""
        return None if seconds is None or self.hourly_cost is None else self.hourly_cost * seconds / 3600

    def to_json(self) -> dict[str, Any]:
        same = (
            *("trainer", "state", "exit_code", "parent", "parent_id", "checkpoint", "note", "command", "cwd"),
            *("setup", "env", "gpus", "checkpoints", "resume_with", "max_hours", "log_size", "hourly_cost"),
            *("on_notice", "resumed", "resumes", "found", "first_step_seconds", "export"),
            *("gpu_count", "after", "image", "mounts", "resume_after_reboot"),
            *("starred", "comment", "moving_to", "moved_from", "restarts", "restarted", "restarted_as"),
        )
        trouble = self.restarted_for
        return {
            "id": self.id,
            "name": self.name,
            "hosts": list(self.hosts),
            "nodes": [node.to_json() for node in self.nodes] or None,
            **{key: getattr(self, key) for key in same},
            "code": self.code and self.code.to_json(),
            "sweep": self.sweep and asdict(self.sweep),
            "restarted_for": trouble and {key: trouble.get(key) for key in ("kind", "message")},
            "wasted": self.waste.to_json(),
            "warnings": list(self.warnings),
            "failure": self.failure and self.failure.to_json(),
            "pace": self.pace and asdict(self.pace),
            "adopted": self.adopted and self.adopted.to_json(),
            "drfc": self.drfc and asdict(self.drfc),
            "slurm": self.slurm and self.slurm.to_json(),
            "liblinear": self.liblinear,
            "stages": [asdict(stage) for stage in self.stages],
            "model": self.model,
            "queued": iso_time(self.queued),
            "started": iso_time(self.started),
            "ended": iso_time(self.ended),
        }
