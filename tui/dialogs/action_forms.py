"""Forms that show their action's plan as it is typed."""

import asyncio
import os
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from textual.strip import Strip
from textual.widget import Widget

from pitboard.backends.actions import ADD_HOST, INCREMENT, LAUNCH
from pitboard.backends.actions.action import Action, Risk
from pitboard.backends.actions.launch import values_of
from pitboard.backends.model.option import HOST, Option
from pitboard.backends.model.plan import Plan
from pitboard.backends.model.problem import Problem
from pitboard.tui.dialogs.dialog import CarryOut, plan_lines, problem_lines
from pitboard.tui.dialogs.form import Form, labelled
from pitboard.tui.look import LOOK
from pitboard.tui.panes.hosts import short_name
from pitboard.tui.selection import Selection
from pitboard.tui.widgets.choice import Choice
from pitboard.tui.widgets.outside_text import ink, line_of

TYPING_PAUSE = 0.25
NEWEST = "automatic"


class ActionForm(Form):
    DEFAULT_CLASSES = "planning"
    keys = "↑↓ fields · ←→ choices · Enter goes ahead · Esc cancels"

    def __init__(
        self,
        action: Action,
        selection: Selection,
        carry_out: CarryOut,
        options: Sequence[Option],
        starts: Mapping[str, Mapping[str, Any]],
    ) -> None:
        """`starts` are ways to fill the form, by name. The first is used at once."""
        super().__init__(action.title, action.title, options, next(iter(starts.values())))
        self.action, self.cockpit, self._carry_out = action, selection.cockpit, carry_out
        self._starts, self._start_choice = starts, Choice(list(starts), id="start")
        self._shown: tuple[dict[str, Any], Plan] | None = None

    def body(self) -> Iterable[Widget]:
        return [
            *([labelled("Start from", self._start_choice)] if len(self._starts) > 1 else []),
            *super().body(),
        ]

    def values(self) -> dict[str, Any]:
        return {**self._starts[self._start_choice.value], **super().values()}

    def preface(self, values: Mapping[str, Any]) -> tuple[list[Strip], bool]:
        """Lines to show above the plan, and whether there is enough to make one."""
        return [], True

    def planned(self, plan: Plan) -> None:
        pass

    def on_mount(self) -> None:
        self.call_after_refresh(self.on_input_changed)

    def on_choice_changed(self, event: Choice.Changed) -> None:
        if event.choice is self._start_choice:
            self.fill(self._starts[event.choice.value])
        self.on_input_changed()

    def on_input_changed(self) -> None:
        if not self.working:
            self.workers.cancel_node(self)
            self.run_worker(self._preview)  # type: ignore[arg-type]

    async def _preview(self) -> None:
        await asyncio.sleep(TYPING_PAUSE if self.note.rows(1) else 0)
        lines: list[Strip] = []
        try:
            values = self.values()
            lines, ready = self.preface(values)
            if ready:
                plan = await self.cockpit.plan(self.action, values)
                self._shown = values, plan
                self.planned(plan)
                lines += plan_lines(plan)
        except Problem as problem:
            self._shown = None
            lines += problem_lines(problem)
        self.note.show(lines)

    def action_accept(self) -> None:
        try:
            values = self.values()
        except Problem as problem:
            self.note.show(problem_lines(problem))
            return
        if self.action.risk is Risk.STOPS and not (self._shown and self._agreed(values, self._shown[0])):
            self.on_input_changed()
            return

        async def go() -> None:
            await self._carry_out(await self.cockpit.plan(self.action, values))

        self.workers.cancel_node(self)
        self.work(
            self._shown[1].summary if self._shown and self._shown[0] == values else self.action.title, go
        )

    @staticmethod
    def _agreed(values: Mapping[str, Any], shown: Mapping[str, Any]) -> bool:
        """Whether the plan on the screen is for these values, give or take the command as just typed."""
        return all(value == shown[name] for name, value in values.items() if name != "arguments")


class LaunchForm(ActionForm):
    AUTO_FOCUS = "#command"

    def __init__(self, selection: Selection, carry_out: CarryOut) -> None:
        host, job = selection.open_host(), selection.job
        starts: dict[str, Mapping[str, Any]] = {"blank": {"host": host}}
        if job:
            starts[f"copy of {job.name}"] = values_of(job)
        starts |= {f"preset {name}": preset for name, preset in selection.cockpit.config.presets.items()}
        super().__init__(LAUNCH, selection, carry_out, LAUNCH.options, starts)
        self.fields["host"] = Choice(list(self.cockpit.fleet.stations), id="host")

    def preface(self, values: Mapping[str, Any]) -> tuple[list[Strip], bool]:
        host = self.cockpit.snapshot().host(values["host"])
        if host is None or not host.up:
            return problem_lines(host.problem) if host and host.problem else [], False
        free = ", ".join(f"{gpu.index} {short_name(gpu)}" for gpu in host.figures.gpus if gpu.free)
        gpus = line_of(f"Free GPUs on {host.name}: ", ink(free, LOOK.good) if free else ink("none"))
        return [gpus], bool(values["command"])


class IncrementForm(ActionForm):
    AUTO_FOCUS = "#arguments"

    def __init__(self, selection: Selection, carry_out: CarryOut) -> None:
        job = selection.need_job()
        start = {
            "job": job,
            "arguments": job.arguments,
            "checkpoints": job.checkpoints,
            "resume_with": job.resume_with,
        }
        options = [option for option in INCREMENT.options if option is not INCREMENT.trailing]
        super().__init__(INCREMENT, selection, carry_out, options, {job.name: start})
        self._from = self.fields["checkpoint"] = Choice([NEWEST], id="checkpoint")
        self._paths: dict[str, str] = {}

    def values(self) -> dict[str, Any]:
        return super().values() | {"checkpoint": self._paths.get(self._from.value)}

    def planned(self, plan: Plan) -> None:
        paths = plan.details["choices"]
        names = [os.path.basename(path) for path in paths]
        self._paths |= zip(names if len(set(names)) == len(names) else paths, paths, strict=True)
        self._from.offer([NEWEST, *(name for name, path in self._paths.items() if path in paths)])


class AddHostForm(ActionForm):
    def __init__(self, selection: Selection, carry_out: CarryOut) -> None:
        fleet = selection.cockpit.fleet
        seen = [station.address for station in fleet.stations.values() if not station.is_local]
        if selection.instance:
            seen.insert(0, selection.cockpit.host_for(selection.instance))
        starts = {address.name: {"host": address.name, "ssh": address.ssh} for address in seen}
        starts |= {name: {"host": name} for name in selection.cockpit.ssh_aliases() if name not in starts}
        starts = {name: start for name, start in starts.items() if name not in fleet.configured}
        super().__init__(ADD_HOST, selection, carry_out, [HOST, *ADD_HOST.options], {**starts, "another": {}})

    def preface(self, values: Mapping[str, Any]) -> tuple[list[Strip], bool]:
        return [], bool(values["host"])
