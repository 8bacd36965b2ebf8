"""What the cockpit and the log viewer share: the look, views, help, messages and the pace of painting."""

import asyncio
import contextlib
import time
from collections.abc import Iterable
from typing import Any

from textual.app import SystemCommand
from textual.binding import Binding
from textual.screen import Screen
from textual.strip import Strip
from textual.timer import Timer

from pitboard.backends.cockpit import Cockpit
from pitboard.themes import DIALOG_STYLESHEET, STYLESHEET
from pitboard.tui.appearance import Appearance
from pitboard.tui.base import BaseApp
from pitboard.tui.board import Board
from pitboard.tui.keyboard.hints import key_now
from pitboard.tui.keyboard.key_order import OrderedKeys
from pitboard.tui.keyboard.remapping import Remapping
from pitboard.tui.look import LOOK
from pitboard.tui.pane_errors import PaneErrors
from pitboard.tui.panes.curves import CurvesPane
from pitboard.tui.panes.job_details import JobDetailsPane
from pitboard.tui.panes.log import LogPane
from pitboard.tui.panes.metrics import MetricsPane
from pitboard.tui.prompter import DialogPrompter
from pitboard.tui.terminal.crashes import VITAL
from pitboard.tui.terminal.outside import show_for_selection
from pitboard.tui.terminal.painting import LOOK_AGAIN, Painter
from pitboard.tui.widgets.chart import Chart
from pitboard.tui.widgets.outside_text import ink, shorten

SHORTEST_GAP, LONGEST_GAP = 0.4, 1.0  # seconds between two updates that no key asked for
QUICK, REST, LONGEST_SCROLL = 0.004, 0.15, 3.0  # seconds


class WorkKey(BaseApp):
    BINDINGS = [
        Binding("ctrl+x", "work", "Work under way", show=False, tooltip="See its progress, or stop it")
    ]

    def action_work(self) -> None:
        from pitboard.tui.dialogs.progress import WorkPage  # not for the first frame

        self.push_screen(WorkPage(self.works)) if self.works else self.tell("Nothing is under way.")


class Frame(PaneErrors, Painter, Appearance, Remapping, WorkKey, OrderedKeys):
    CSS_PATH = STYLESHEET
    AUTO_FOCUS = None
    BINDINGS = [
        Binding("l", "view('log')", "Logs", tooltip="The log, on the whole screen"),
        Binding("v", "view('curves')", "Curves", tooltip="The curves, on the whole screen"),
        Binding(
            "exclamation_mark",
            "cause",
            "Cause",
            key_display="!",
            tooltip="Go to the line that killed the run",
        ),
        Binding("escape", "back", "Back"),
        Binding("C", "select_copied", "Show the last copy for selection", show=False),
        Binding("colon,ctrl+p", "command_palette", "Command palette", show=False),
        Binding("question_mark", "help", "Help", key_display="?"),
        Binding("q", "quit", "Quit", tooltip="Leave; jobs carry on"),
        Binding("ctrl+c", "quit", "Quit", show=False, priority=True),
    ]
    board: Board

    def __init__(self, cockpit: Cockpit, view: str) -> None:
        super().__init__()
        self.apply_theme(cockpit.config.look)
        self.stylesheet.set_variables(self.get_css_variables())
        self._styled_for = self.current_theme
        self.animation_level = "none"
        self.cockpit = cockpit
        self.view = self.home_view = view
        self.metrics, self.gpu_use = MetricsPane(id="metrics"), Chart(id="gpu-use")
        self.curves = CurvesPane(self.metrics, self.gpu_use)
        self.log_pane, self.details = LogPane(id="log"), JobDetailsPane(id="job")
        self._updated_at, self._news = 0.0, asyncio.Event()
        self._moved = False  # since the panes were last updated
        self._update_took = 0.0
        self._resting: Timer | None = None

    def refresh_css(self, animate: bool = True) -> None:
        """Skips the first theme, or the stylesheet would be parsed twice before the first frame."""
        if self._styled_for is not self.current_theme:
            self._styled_for = self.current_theme
            super().refresh_css(animate)

    async def run_to_end(self) -> int | None:
        await self.run_async()
        if self.crash:
            raise self.crash
        return self.return_code

    def start_work(self) -> None:
        raise NotImplementedError

    def show_panes(self) -> None:
        raise NotImplementedError

    def action_cause(self) -> None:
        raise NotImplementedError

    def on_mount(self) -> None:
        self.contain(self.board.panes.values())
        self.cockpit.ask_with(DialogPrompter(self))
        # Links made before the screen call this too, outside its context, where Textual's timers die.
        self.cockpit.on_change = self._news.set
        self.cockpit.on_notice = self.tell
        self.update_panes()
        self.run_worker(self._keep_current(), group=VITAL)
        self.call_after_refresh(self._after_first_frame)

    def _after_first_frame(self) -> None:
        self.stylesheet.read(DIALOG_STYLESHEET)
        self.stylesheet.parse()
        for screen in self.screen_stack[1:]:  # opened by a key that was typed ahead
            self.stylesheet.update(screen)
        self.start_work()

    def on_unmount(self) -> None:
        self.cockpit.on_change = lambda: None
        self.cockpit.on_notice = lambda notice: None

    def update_panes(self) -> None:
        self._updated_at, self._moved = time.monotonic(), False
        self._news.clear()
        if self.is_running and self.board.is_attached:
            began = time.thread_time()
            self.show_panes()
            self._update_took = max(time.thread_time() - began, self._update_took / 2)

    async def _keep_current(self) -> None:
        """Updates the panes after news, and each second so that ages move on. Keys update them at once."""
        while True:
            with contextlib.suppress(TimeoutError):
                await asyncio.wait_for(self._news.wait(), LONGEST_GAP)
            # Hosts report once a second. With many, one update waits for them all.
            least, gap = (0.02, SHORTEST_GAP) if len(self.cockpit.host_names()) < 5 else (0.25, 0.95)
            await asyncio.sleep(max(least, self._updated_at + gap - time.monotonic()))
            while self.backlog.behind:
                await asyncio.sleep(LOOK_AGAIN)
            is_due = self._news.is_set() or time.monotonic() - self._updated_at >= gap
            is_scrolling = self._moved and time.monotonic() - self._updated_at < LONGEST_SCROLL
            if is_due and not is_scrolling:  # or a key has seen to it, or is about to
                self.update_panes()

    def stopped_work(self) -> list[Strip]:
        """Names failed background work in the title bar, since a message is gone in seconds."""
        names = ", ".join(self.cockpit.stopped_work)
        return [ink(f"✗ {shorten(names, 24)} stopped", LOOK.danger)] if names else []

    def on_resize(self) -> None:
        self.call_later(self.update_panes)

    def on_table_moved(self) -> None:
        """The cursor is painted first. Where the other panes are slow to follow, they wait for it to rest."""
        self._moved = True
        if self._resting:
            self._resting.stop()
        if self._update_took > QUICK and time.monotonic() - self._updated_at < LONGEST_SCROLL:
            self._resting = self.set_timer(REST, self._catch_up_with_cursor)
        else:
            self.call_after_refresh(self._catch_up_with_cursor)

    def _catch_up_with_cursor(self) -> None:
        if self._moved:
            self.update_panes()

    async def run_action(self, action: Any, default_namespace: Any = None, namespaces: Any = None) -> bool:
        if not str(action).startswith("move("):  # It may read a pane.
            self._catch_up_with_cursor()
        return await super().run_action(action, default_namespace, namespaces)

    # Keys

    def check_action(self, action: str, parameters: tuple[object, ...]) -> bool | None:
        return action != "back" or self.view != self.home_view

    def action_view(self, view: str) -> None:
        self.view = view
        self.update_panes()
        self.board.focus_pane(None)
        self.refresh_bindings()

    async def action_back(self) -> None:
        self.action_view(self.home_view)

    def action_focus_next(self) -> None:
        self.board.focus_pane(1) if self.screen is self.board.screen else super().action_focus_next()

    def action_focus_previous(self) -> None:
        self.board.focus_pane(-1) if self.screen is self.board.screen else super().action_focus_previous()

    def action_help(self) -> None:
        from pitboard.tui.dialogs.help import HelpPage  # not for the first frame

        self.push_screen(HelpPage(self))

    def action_export(self) -> None:
        from pitboard.tui.dialogs.settings import ExportForm  # not for the first frame

        self.push_screen(ExportForm(self.curves.chains))

    def action_select_copied(self) -> None:
        if self.copied:
            show_for_selection(self, self.copied)
        else:
            self.tell(f"Nothing has been copied yet: {key_now('c')} copies.")

    def get_system_commands(self, screen: Screen[Any]) -> Iterable[SystemCommand]:
        return [*self.key_commands(screen), *self.theme_commands()]
