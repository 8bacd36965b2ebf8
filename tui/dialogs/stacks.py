"""Where a job's ranks are, on a page."""

from textual.binding import Binding

from pitboard.backends.cockpit import Cockpit
from pitboard.backends.model.job import Job
from pitboard.backends.model.problem import Problem
from pitboard.tui.dialogs.dialog import Page, problem_lines
from pitboard.tui.look import LOOK
from pitboard.tui.widgets.outside_text import ink, line_of


class StacksPage(Page):
    DEFAULT_CLASSES = "wide"
    BINDINGS = [Binding("r", "look", "Look again")]
    keys = "↑↓ scroll · r looks again · Esc closes"

    def __init__(self, cockpit: Cockpit, job: Job) -> None:
        super().__init__(f"Stacks of {job.name}", [line_of("Asking the host…")], indent=6)
        self._cockpit, self._job = cockpit, job

    def on_mount(self) -> None:
        self.action_look()

    def action_look(self) -> None:
        self.run_worker(self._load(), exclusive=True)

    async def _load(self) -> None:
        try:
            found = await self._cockpit.stacks(self._cockpit.snapshot().job(self._job.id) or self._job)
        except Problem as problem:
            self.note.show(problem_lines(problem))
            return
        tones = {"heading": LOOK.strong, "danger": LOOK.danger, "worker": LOOK.accent, "library": LOOK.muted}
        self.note.show([ink(text, tones.get(tone)) for text, tone in found.lines()])
