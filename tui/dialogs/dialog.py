"""The box that every question and form sits in."""

from collections.abc import Awaitable, Callable, Iterable, Iterator, Sequence
from typing import TypeVar

from textual import getters
from textual.app import ComposeResult
from textual.binding import Binding
from textual.containers import Horizontal, Vertical
from textual.content import Content
from textual.screen import ModalScreen
from textual.strip import Strip
from textual.widget import Widget
from textual.widgets import Button

from pitboard.backends.logs.sanitise import plain
from pitboard.backends.model.plan import Plan
from pitboard.backends.model.problem import Problem
from pitboard.tui.base import BaseApp
from pitboard.tui.keyboard.hints import key_now
from pitboard.tui.look import LOOK
from pitboard.tui.widgets.bars import Shortcuts
from pitboard.tui.widgets.outside_text import ink, line_of
from pitboard.tui.widgets.pane import Copied
from pitboard.tui.widgets.sheet import Sheet
from pitboard.tui.work import Work

T = TypeVar("T")
MOST_WARNINGS = 3


def plan_lines(plan: Plan) -> Iterator[Strip]:
    yield ink(plan.summary, LOOK.strong)
    if refusal := plan.details.get("refusal"):
        yield ink(f" ✗ {refusal}", LOOK.danger)
    warnings = [ink(f" ! {each}", LOOK.warning) for each in plan.warnings if each not in (refusal or "")]
    # Those of many jobs would push the list of the jobs out of sight.
    first = MOST_WARNINGS - 1 if plan.kind == "several" and len(warnings) > MOST_WARNINGS else len(warnings)
    yield from warnings[:first]
    if later := warnings[first:]:
        yield ink(f" ! {len(later)} more warnings follow the list.", LOOK.warning)
    yield from (line_of(f"{number:2} ", ink(step)) for number, step in enumerate(plan.steps, 1))
    yield from later


def problem_lines(problem: Problem) -> list[Strip]:
    advice = [ink(f"   {problem.hint}")] if problem.hint else []
    return [ink(f" ✗ {problem.message}", LOOK.danger), *advice]


def command_line(command: str) -> Strip:
    return ink("$ ", LOOK.accent) + ink(command, LOOK.muted)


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
        Binding("ctrl+x", "stop", "Stop", priority=True),
        Binding("ctrl+y", "copy_command", "Copy the command"),
    ]
    keys = "Enter accepts · Esc cancels"
    app = getters.app(BaseApp)

    def __init__(self, title: str, verb: str | None = None, lines: Sequence[Strip] = ()) -> None:
        super().__init__()
        self.heading, self._verb = title, verb
        self.note = Note()
        self.note.show(lines)
        self.command = ""  # the command line that does the same
        self._work: Work | None = None
        self._shortcuts, self._cancel = Shortcuts(), Button("Cancel", id="cancel", compact=True)

    @property
    def working(self) -> bool:
        return self._work is not None and not self._work.over

    def body(self) -> Iterable[Widget]:
        return [self.note]

    def compose(self) -> ComposeResult:
        with Vertical(id="box") as box:
            box.border_title = Content(plain(self.app.dialog_mark + self.heading))
            box.border_subtitle = self.keys
            yield from self.body()
            if self._verb is not None:
                accept = [Button(self._verb, id="accept", compact=True)] if self._verb else []
                yield Horizontal(self._shortcuts, self._cancel, *accept, id="buttons")

    def shortcuts(self) -> list[tuple[str, str]]:
        return [("ctrl+y", "Copy command")] if self.command else []

    def show_shortcuts(self) -> None:
        self._shortcuts.show([("ctrl+x", "Stop")] if self.working else self.shortcuts())
        self._cancel.label = "Hide" if self.working else "Cancel"

    def check_action(self, action: str, parameters: tuple[object, ...]) -> bool | None:
        return {"stop": self.working, "copy_command": bool(self.command)}.get(action, True)

    def action_copy_command(self) -> None:
        self.post_message(Copied(self.command))

    def on_button_pressed(self, event: Button.Pressed) -> None:
        self.action_accept() if event.button.id == "accept" else self.action_cancel()

    def action_accept(self) -> None:
        raise NotImplementedError

    def action_cancel(self) -> None:
        if self.working:
            self.app.tell(f"It carries on. {key_now('^x')} brings it back, and can stop it.")
        self.close(None)

    def action_scroll_note(self, count: int) -> None:
        self.note.action_rows(count * max(1, self.note.size.height - 2))

    def close(self, result: T | None) -> None:
        """Does nothing if it has closed already, and waits if a password prompt is on top of it."""
        if self.is_active:
            self.dismiss(result)
        elif self in self.app.screen_stack:
            self.set_timer(0.2, lambda: self.close(result))

    # Long work

    def work(self, doing: str, task: Callable[[Work], Awaitable[None]]) -> None:
        """Run a task that outlives the dialog. A failure leaves all that was typed in place."""
        app, work = self.app, Work(doing)

        async def run() -> None:
            try:
                await app.carry(work, task)
            except Problem as problem:
                self.note.show(problem_lines(problem)) if self in app.screen_stack else app.tell(problem)
                return
            if not work.stopped:
                self.work_succeeded()
            elif self in app.screen_stack:
                self.note.show(work.stopped_lines())
            else:
                app.push_screen(stopped_page(work))

        if not self.working:
            self.follow(work)
            app.run_worker(run())

    def follow(self, work: Work) -> None:
        self._work, work.on_change = work, self.show_work
        self.show_work()

    def show_work(self) -> None:
        if self._work and self.is_attached:
            if self.working:
                self.note.show([*self._work.progress(), line_of("Esc closes this; the work carries on.")])
            self.show_shortcuts()

    def work_succeeded(self) -> None:
        self.close(None)

    def action_stop(self) -> None:
        if self._work:
            self._work.stop()


class Page(Dialog[None]):
    """A dialog that is only read."""

    BINDINGS = [Binding("q,question_mark,at,enter", "cancel", "Close")]
    keys = "↑↓ scroll · Esc closes"

    def __init__(self, title: str, lines: Sequence[Strip], indent: int) -> None:
        super().__init__(title, lines=lines)
        self.note.can_focus, self.note.indent = True, indent


def stopped_page(work: Work) -> Page:
    return Page("Stopped", work.stopped_lines(), 3)
