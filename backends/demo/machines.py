"""A simulated machine, whose readings follow from what runs on it."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from pitboard.backends.agent.protocol.host import GpuReading, GpuSample, GpuUser, HostSample
from pitboard.backends.agent.protocol.kinds import PaceReading
from pitboard.backends.agent.protocol.record import JobView, Listed, Marks, Stored
from pitboard.backends.agent.queue import waiting
from pitboard.backends.agent.shared.endings import Why
from pitboard.backends.agent.shared.refusal import Refusal
from pitboard.backends.agent.shared.typed import pick
from pitboard.backends.agent.telemetry.gpus import Gpus
from pitboard.backends.demo.chance import drift, hex_id, noise
from pitboard.backends.demo.runs import SimulatedRun
from pitboard.backends.model.cost import GIB


class CardModel(NamedTuple):
    name: str
    gib: float
    watts: int
    capability: str
    megahertz: int


@dataclass
class Machine:
    name: str
    cpus: int
    memory_gib: int
    card: CardModel | None = None
    count: int = 0
    disks: dict[str, tuple[int, float]] = field(default_factory=lambda: {"/": (100, 0.41)})  # GiB, share used
    user: str = "ubuntu"
    old: bool = False  # Its system is dated, and its first card is badly cooled.
    away: str | None = None  # why it cannot be reached
    address: str = "192.168.1.20"
    runs: list[SimulatedRun] = field(default_factory=list)

    @property
    def driver(self) -> str | None:
        return ("440.100" if self.old else "570.133.20") if self.card else None

    @property
    def home(self) -> str:
        return f"/home/{self.user}"

    def names(self) -> list[str]:
        return [run.name for run in self.runs]

    def part_id(self, run: SimulatedRun) -> str:
        group = run.record["group"]
        return group["nodes"][run.hosts.index(self.name)]["id"] if group else run.id

    def find(self, job_id: str) -> SimulatedRun | None:
        return next((run for run in self.runs if self.part_id(run) == job_id), None)

    def first_of_chain(self, job_id: str) -> SimulatedRun:
        run = self.find(job_id)
        assert run
        while parent := next((each for each in self.runs if each.id == run.record["parent_id"]), None):
            run = parent
        return run

    def uuid(self, index: int) -> str:
        return f"GPU-{hex_id(8, self.name, index)}"

    def pid(self, run: SimulatedRun, rank: int = 0) -> int:
        return 2000 + int(hex_id(4, self.name, run.id), 16) + rank

    def pids(self, run: SimulatedRun) -> list[int]:
        return [self.pid(run, rank) for rank in range(len(run.cards) or 1)] if run.state == "running" else []

    def running(self) -> list[SimulatedRun]:
        return [run for run in self.runs if run.state == "running"]

    def holder(self, index: int) -> SimulatedRun | None:
        return next((run for run in self.running() if index in run.cards), None)

    def use(self, index: int, moment: float) -> int:
        return max((run.gpu_use(moment, index) for run in self.runs if index in run.cards), default=0)

    def is_hot(self, index: int) -> bool:
        return self.old and index == 0 and self.holder(0) is not None

    def gpu_memory(self, run: SimulatedRun) -> int:
        return int(self.card.gib * GIB * (0.78 + 0.14 * noise(run.id))) if self.card else 0

    def gpu(self, card: CardModel, index: int, now: float) -> GpuReading:
        run, use, hot = self.holder(index), self.use(index, now), self.is_hot(index)
        lately = sum(self.use(index, now - ago) for ago in range(0, 20, 4)) / 500
        heat = 33 + lately * (60 if self.old and index == 0 else 36) + 3 * noise(self.name, index)
        memory, processes = self.gpu_memory(run) if run else 0, []
        if run:
            rank = run.cards.index(index)
            process = GpuUser(pid=self.pid(run, rank), user=self.user, memory=memory, job=run.name)
            process |= {"rank": rank if run.cards[1:] else None, "command": "python", "graphics": False}
            processes.append(process)
        return {
            "index": index,
            "uuid": self.uuid(index),
            "name": card.name,
            "error": None,
            "utilization": use,
            "memory_used": memory,
            "memory_total": int(card.gib * GIB),
            "temperature": round(heat + drift(now / 13, self.name, index)),
            "power": round(card.watts * (0.12 + use / (150 if hot else 122)), 1),
            "power_limit": card.watts,
            "fan": min(100, round(23 + 90 * lately)) if self.old else None,
            "clock_sm": round(card.megahertz * (0.68 if hot else 1 if run else 0.15)),
            "throttle": ["thermal"] if hot else [],
            "processes": processes,
            "job": run.name if run else None,
            "free": not run,
            "can_share": not run,
        }

    def cores(self, run: SimulatedRun, now: float) -> float:
        share = (
            0.88 if not run.cards else 0.7 if run.record.get("drfc") else 0.5 * len(run.cards) / self.count
        )
        return self.cpus * share * (1 + 0.1 * drift(now / 4, self.name, run.id))

    def gpus(self, now: float) -> GpuSample:
        cards = [self.gpu(self.card, index, now) for index in range(self.count)] if self.card else []
        return {"gpus": cards, "driver": self.driver, "gpu_error": None}

    def figures(self, now: float) -> HostSample:
        busy = min(1.0, sum(self.cores(run, now) for run in self.running()) / self.cpus)
        chatter = 9e7 if any(run.hosts[1:] for run in self.running()) else 4e4

        def about(usual: float, what: str) -> int:
            return round(usual * (1 + 0.4 * drift(now / 3, self.name, what)))

        return {
            "cpus": self.cpus,
            "cpu_percent": round(max(0.4, 100 * busy), 1),
            "iowait_percent": round(1.5 * busy, 1),
            "memory_total": self.memory_gib * GIB,
            "memory_used": int(self.memory_gib * GIB * (0.52 if self.running() else 0.04)),
            "swap_total": 0,
            "swap_used": 0,
            "disk_read": about(busy * self.count * 6e7, "read"),
            "disk_write": about(busy * 8e5, "write"),
            "network_in": about(chatter, "in"),
            "network_out": about(chatter, "out"),
            "disks": [
                {"path": path, "total": gib * GIB, "used": int(gib * GIB * share)}
                for path, (gib, share) in self.disks.items()
            ],
            **self.gpus(now),
            "slurm": None,
        }

    def pace(self, run: SimulatedRun, now: float) -> PaceReading:
        now -= now % 5  # as often as a supervisor looks
        pace = PaceReading(cpu_percent=round(100 * self.cores(run, now)), iowait_percent=1, disk_write=4e5)
        pace["disk_read"] = 3e7 * len(run.cards)
        if run.cards:
            pace["gpu_percent"] = run.gpu_use(now, run.cards[0])
        if self.card and any(map(self.is_hot, run.cards)):
            pace |= {"limit": "heat", "evidence": f"GPU 0 at {self.gpu(self.card, 0, now)['temperature']} C"}
        return pace

    def record(self, run: SimulatedRun) -> Stored:
        """Of this machine's part of the job."""
        return {**run.record, "id": self.part_id(run), "gpus": list(map(self.uuid, run.cards)) or None}

    def view(self, run: SimulatedRun, now: float) -> JobView:
        record, running, index = self.record(run), run.state == "running", run.hosts.index(self.name)
        view: JobView = {
            **pick(JobView, record, only=Listed),
            **pick(JobView, run.marks, only=Marks),
            "move": run.move,
            "state": run.state,
            "note": run.note,
            "why": Why.CONTINUED if (run.note or "").startswith("continued as") else None,
            "exit_code": run.exit_code,
            "alive": run.alive,
            "supervised": run.alive,
            "resumes": run.resumes,
            "bad_resume": False,
            "foreign": False,
            "started": run.started,
            "ended": run.ended,
            "log_size": 0 if index else len(run.files["log"]),
            "usage_size": 0 if index else len(run.files["usage"]),
            "pace": self.pace(run, now) if running else None,
            "alerts": {"watching": running, "raised": run.alerts, "webhook": False},
        }
        if record["sweep"]:
            view["code"] = {"commit": hex_id(12, "commit"), "dirty": False, "digest": hex_id(12, "digest")}
        if group := record["group"]:
            ending, slots = {"succeeded": "done", "killed": "killed"}.get(run.state), len(run.cards) or 1
            view["group"] = {**group, "index": index, "slots": slots, "supervised": running, "ending": ending}
        if race := record["drfc"]:
            view["drfc"] = {**race, "workers_alive": race["workers"] * running}
            if phase := run.phase_at(now):
                view["drfc"]["phase"] = phase
        if options := record["liblinear"]:
            model = f"{record['cwd']}/{options['liblinear']}.model" if run.state == "succeeded" else None
            view |= {"stages": run.stages(), "model": model}
        return view

    def views(self, now: float) -> list[JobView]:
        return [self.view(run, now) for run in self.runs]

    def start(self, run: SimulatedRun, uuids: Sequence[str], now: float) -> None:
        cards = tuple(index for index in range(self.count) if self.uuid(index) in uuids)
        run.start(now, cards, self.card.gib if self.card else 0)

    def run_queue(self, now: float) -> None:
        """Does what the supervisor of each waiting job would."""
        for run in [each for each in self.runs if each.state == "waiting" and not each.move]:
            try:
                turn = waiting.turn_in_line(run.record, self.views(now), SimulatedGpus(self, now))
            except Refusal as refusal:
                run.end(now, "killed", f"it never started, as {refusal.message}")
                continue
            run.note = turn.waits
            if not turn.waits:
                self.start(run, [gpu["uuid"] for gpu in turn.cards], now)


class SimulatedGpus(Gpus):
    """A machine's cards at one moment, for the agent's planner. No driver is started."""

    def __init__(self, machine: Machine, now: float) -> None:
        self._machine, self._now = machine, now

    def sample(self, wait: float = 0) -> GpuSample:
        return self._machine.gpus(self._now)
