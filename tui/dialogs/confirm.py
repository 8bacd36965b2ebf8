"""Shows a plan and asks. Cancel has the focus, and the action's own key does nothing here."""

from collections.abc import Mapping

from textual.binding import Binding

from pitboard.backends.actions.action import Action, Values
from pitboard.backends.cockpit import Cockpit
from pitboard.backends.model import units
from pitboard.backends.model.plan import Plan
from pitboard.backends.model.problem import Problem
from pitboard.tui.dialogs.dialog import Dialog, command_line, plan_lines, problem_lines
from pitboard.tui.look import LOOK
from pitboard.tui.widgets.outside_text import ink, line_of
from pitboard.tui.work import CarryOut


class Question(Dialog[bool]):
    AUTO_FOCUS = "#cancel"
    BINDINGS = [
        Binding("y", "accept", "Yes"),
        Binding("n", "cancel", "No"),
        Binding("right", "app.focus_next", show=False),
        Binding("left", "app.focus_previous", show=False),
    ]
    keys = "y goes ahead · Esc cancels"

    def action_accept(self) -> None:
        self.close(True)


class QuitQuestion(Question):
    """Asked while the cockpit is renting, ending or copying: unlike jobs, that work stops with it."""

    DEFAULT_CLASSES = "dangerous"

    def __init__(self, under_way: Mapping[str, str]) -> None:
        lines = [ink("Quitting leaves this unfinished, and an instance may go on billing:", LOOK.strong)]
        for command, stage in under_way.items():
            lines += [ink(f" ● {stage}", LOOK.busy), line_of("   To finish it, run ", ink(command))]
        super().__init__("Quit", "Quit", lines)


class Confirmation(Question):
    DEFAULT_CLASSES = "dangerous"

    def __init__(self, cockpit: Cockpit, action: Action, values: Values, carry_out: CarryOut) -> None:
        super().__init__(action.title, action.title, [line_of("Asking the host…")])
        self._cockpit, self._action, self._values, self._carry_out = cockpit, action, values, carry_out
        self._plan: Plan | None = None

    def on_mount(self) -> None:
        self.run_worker(self._load())

    async def _load(self) -> None:
        try:
            self._plan = await self._cockpit.plan(self._action, self._values)
        except Problem as problem:
            self.note.show(problem_lines(problem))
            return
        lines = list(plan_lines(self._plan))
        if (job := self._values.get("job")) and "jobs" not in self._values:
            lines.insert(1, line_of(f"   {job.command_line}"))
            if job.hourly_cost:
                lines.append(line_of(f"   {job.host} stays on, at {units.dollars(job.hourly_cost)} an hour."))
        self.command = self._plan.command
        self.note.show([*lines, ink(""), command_line(self.command)])
        self.show_shortcuts()

    def action_accept(self) -> None:
        if plan := self._plan:  # Nothing can be agreed to before it has been shown.
            self.work(plan.summary, lambda work: self._carry_out(plan, work))
