"""A simulated job: it follows its script as time passes, and records what a supervisor would."""

import bisect
import itertools
import math

from pitboard.backends.agent.core.job_files import Secrets
from pitboard.backends.agent.core.launch import masked
from pitboard.backends.agent.protocol.kinds import RaisedAlert, StageInfo
from pitboard.backends.agent.protocol.record import Launch, Marks, Move, Stored
from pitboard.backends.agent.shared.typed import pick
from pitboard.backends.agent.trainers.liblinear.layout import STAGES
from pitboard.backends.demo import racing, scripts
from pitboard.backends.demo.chance import drift, noise
from pitboard.backends.demo.scripts import Script, ScriptStep
from pitboard.backends.model.price import HOUR

GPU_USE = {"training": 95, "validating": 58, "driving": 34, "updating": 88, "evaluating": 22}
SAMPLE_EVERY = 10.0


class SimulatedRun:
    def __init__(self, plan: Launch, hosts: tuple[str, ...], resumed_at: int) -> None:
        self.record, self.secrets = pick(Stored, masked(plan)), pick(Secrets, plan)
        self.id, self.name, self.hosts = plan["id"], plan["name"], hosts
        self.resumed_at = resumed_at  # the number of the checkpoint that it starts from
        self.cards: tuple[int, ...] = ()  # the same on each of its hosts
        self.state, self.note, self.resumes = "waiting", plan.get("waiting"), False
        self.started: float | None = None
        self.ended: float | None = None
        self.exit_code: int | None = None
        self.saved: list[int] = []
        self.files = {"log": bytearray(), "usage": bytearray()}
        self.phases: list[tuple[float, str]] = []  # when each began
        self.alerts: list[RaisedAlert] = []
        self.marks: Marks = plan.get("marks") or {}
        self.pruned: set[int] = set()
        self.order = plan.get("order")
        self.move: Move | None = None

    @property
    def alive(self) -> bool:
        return self.state in ("waiting", "running")

    def _script(self, card_gib: float) -> Script:
        if race := self.record.get("drfc"):
            return racing.deepracer(race["track"] or "", race["workers"], self.resumed_at)
        if options := self.record.get("liblinear"):
            cost, tolerance = options.get("cost") or 1, options.get("tolerance") or 0.01
            return scripts.liblinear(cost, tolerance, len(self.hosts))
        cards = len(self.cards) * len(self.hosts)
        return scripts.for_command(self.record["command"], self.resumed_at, cards, card_gib)

    def start(self, now: float, cards: tuple[int, ...], card_gib: float) -> None:
        self.state, self.note, self.started, self.cards = "running", None, now, cards
        self._steps, self._step, self._due = self._script(card_gib), ScriptStep(0, ""), now
        self._sample_due, self.record["waiting"] = now, None
        self.advance(now)

    def advance(self, now: float) -> None:
        hours = self.record["max_hours"]
        limit = self.started + hours * HOUR if hours and self.started else math.inf
        self._play(min(now, limit))
        if self.state == "running" and limit <= now:
            self.end(limit, "killed", f"it reached its limit of {hours:g} h")

    def _play(self, now: float) -> None:
        while self.state == "running" and min(self._due, self._sample_due) <= now:
            if self._sample_due <= self._due:
                self._sample(self._sample_due)
                continue
            self.files["log"] += self._step.text.encode()
            self.saved += [self._step.saved] if self._step.saved else []
            try:
                self._step = next(self._steps)
            except StopIteration as end:
                self.end(self._due, "failed" if end.value else "succeeded", code=end.value)
                return
            if not self.phases or self.phases[-1][1] != self._step.phase:
                self.phases.append((self._due, self._step.phase))
            self._due += self._step.seconds

    def end(self, now: float, state: str, note: str | None = None, code: int | None = None) -> None:
        if self.state == "running":
            self._sample(now)
        self.state, self.note, self.ended, self.exit_code, self.resumes = state, note, now, code, False

    def _sample(self, now: float) -> None:
        cards = f',"gpu":{self.gpu_use(now, 0)},"cards":{len(self.cards)}' if self.cards else ""
        self.files["usage"] += f'{{"time":{now},"log":{len(self.files["log"])}{cards}}}\n'.encode()
        young = now - (self.started or 0) < 2 * SAMPLE_EVERY
        self._sample_due = now + (2 if young else SAMPLE_EVERY)

    def phase_at(self, moment: float) -> str | None:
        index = bisect.bisect_right(self.phases, moment, key=lambda each: each[0])
        return self.phases[index - 1][1] if index and moment <= (self.ended or moment) else None

    def gpu_use(self, moment: float, card: int) -> int:
        usual = GPU_USE.get(self.phase_at(moment) or "", 0)
        wobble = 4 * noise(int(moment), self.id, card) + 4 * drift(moment / 9, self.id)
        return usual and min(100, round(usual + wobble))

    def stages(self) -> list[StageInfo]:
        spans = itertools.pairwise([*self.phases, (self.ended or 0.0, "")])
        stages = {name: StageInfo(name=name, state="waiting") for name in STAGES}
        for (start, name), (end, _) in spans:
            stages[name] = {"name": name, "state": "done", "seconds": end - start}
        if self.phases and self.state != "succeeded":
            name = self.phases[-1][1]
            stages[name] = {"name": name, "state": "running" if self.alive else "stopped"}
        return list(stages.values())
