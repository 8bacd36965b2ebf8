"""The box that every question and form sits in."""

from collections.abc import Awaitable, Callable, Iterable, Iterator
from typing import TYPE_CHECKING, TypeVar, cast

from textual.app import ComposeResult
from textual.binding import Binding
from textual.containers import Horizontal, Vertical
from textual.content import Content
from textual.screen import ModalScreen
from textual.strip import Strip
from textual.widget import Widget
from textual.widgets import Button

from pitboard.backends.actions.action import Report
from pitboard.backends.logs.sanitise import plain
from pitboard.backends.model.plan import Plan
from pitboard.backends.model.problem import Problem
from pitboard.tui.look import LOOK
from pitboard.tui.widgets.meter import meter
from pitboard.tui.widgets.outside_text import ink, line_of
from pitboard.tui.widgets.sheet import Sheet

if TYPE_CHECKING:
    from pitboard.tui.frame import Frame

T = TypeVar("T")
CarryOut = Callable[[Plan, Report], Awaitable[None]]


def plan_lines(plan: Plan) -> Iterator[Strip]:
    yield ink(plan.summary, LOOK.strong)
    if refusal := plan.details.get("refusal"):
        yield ink(f" ✗ {refusal}", LOOK.danger)
    yield from (ink(f" ! {warning}", LOOK.warning) for warning in plan.warnings)
    yield from (line_of(f"{number:2} ", ink(step)) for number, step in enumerate(plan.steps, 1))


def problem_lines(problem: Problem) -> list[Strip]:
    return [ink(f" ✗ {problem.message}", LOOK.danger), *([ink(f"   {problem.hint}")] if problem.hint else [])]


class Note(Sheet, can_focus=False):
    indent = 3


class Dialog(ModalScreen[T | None]):
    AUTO_FOCUS = "*"
    BINDINGS = [
        Binding("escape", "cancel", "Cancel"),
        Binding("down", "app.focus_next", show=False),
        Binding("up", "app.focus_previous", show=False),
        Binding("pageup", "scroll_note(-1)", show=False, priority=True),
        Binding("pagedown", "scroll_note(1)", show=False, priority=True),
    ]
    keys = "Enter accepts · Esc cancels"

    def __init__(self, title: str, verb: str | None = None) -> None:
        super().__init__()
        self._title, self._verb = title, verb
        self.note = Note()
        self.working = False

    def body(self) -> Iterable[Widget]:
        return [self.note]

    def compose(self) -> ComposeResult:
        with Vertical(id="box") as box:
            box.border_title, box.border_subtitle = Content(plain(self._title)), self.keys
            yield from self.body()
            if self._verb:
                buttons = (
                    Button("Cancel", id="cancel", compact=True),
                    Button(self._verb, id="accept", compact=True),
                )
                yield Horizontal(*buttons, id="buttons")

    def on_button_pressed(self, event: Button.Pressed) -> None:
        self.action_accept() if event.button.id == "accept" else self.action_cancel()

    def action_accept(self) -> None:
        raise NotImplementedError

    def action_cancel(self) -> None:
        self.close(None)

    def action_scroll_note(self, count: int) -> None:
        self.note.action_rows(count * max(1, self.note.size.height - 2))

    def close(self, result: T | None) -> None:
        """It may have been closed already, or have a password prompt on top of it."""
        if self.is_active:
            self.dismiss(result)
        elif self in self.app.screen_stack:
            self.set_timer(0.2, lambda: self.close(result))

    def work(self, doing: str, task: Callable[[Report], Awaitable[None]]) -> None:
        """Run a task that outlives the dialog. A failure leaves all that was typed in place."""
        app = cast("Frame", self.app)

        stages: list[str] = []

        def report(stage: str, share: float | None) -> None:
            if stage not in ("", *stages[-1:]):
                stages.append(stage)
            lines = [
                ink(f"{doing}…", LOOK.strong),
                *(line_of(ink(" ✓ ", LOOK.good), done) for done in stages[-6:-1]),
            ]
            bar = "" if share is None else line_of(" ", meter(share, 20), f" {share:.0%}")
            lines += [line_of(ink(f" ● {now}", LOOK.busy), bar) for now in stages[-1:]]
            self.note.show([*lines, line_of("Esc closes this; the work carries on.")])

        async def run() -> None:
            try:
                await task(report)
            except Problem as problem:
                self.working = False
                self.note.show(problem_lines(problem)) if self in app.screen_stack else app.tell(problem)
            else:
                self.close(None)

        if not self.working:
            self.working = True
            report("", None)
            app.run_worker(run())
