"""The screen for logs and metric files that belong to no job."""

import os
from collections.abc import Sequence

from textual.app import ComposeResult
from textual.binding import Binding

from pitboard.backends.cockpit import Cockpit, OpenPath
from pitboard.backends.model.chain import Chain, Leg
from pitboard.tui.board import Board
from pitboard.tui.frame import Frame
from pitboard.tui.layout import VIEWS
from pitboard.tui.look import LOOK
from pitboard.tui.widgets.bars import KeyBar, TitleBar
from pitboard.tui.widgets.outside_text import ink

MOST_TABS = 9


class ViewerApp(Frame):
    _count = 1  # of the runs that the keys were last offered for
    BINDINGS = [
        Binding("right_square_bracket", "step(1)", "Next file", key_display="]"),
        Binding("left_square_bracket", "step(-1)", "Previous file", show=False),
        Binding("a", "overlay", "All files", tooltip="Overlay the curves of every file and run"),
        *(
            Binding(str(number), f"file({number - 1})", f"File {number}", show=False)
            for number in range(1, MOST_TABS + 1)
        ),
    ]

    def __init__(self, cockpit: Cockpit, paths: Sequence[OpenPath]) -> None:
        super().__init__(cockpit, "opened log")
        self._paths, self._index = paths, 0
        self._overlaid: bool | None = None  # until the user has chosen
        self._title_bar = TitleBar()
        self.board = Board(self.details, self.metrics, self.curves, self.gpu_use, self.log_pane)

    @property
    def _runs(self) -> list[Leg]:
        """Named without the folders that all their names share."""
        runs = [leg for path in self._paths for leg in path.runs]
        short = [os.path.basename(leg.name.rstrip("/")) or leg.name for leg in runs]
        if len(set(short)) < len(short):
            shared = os.path.commonpath([leg.name.lstrip("/") for leg in runs])
            short = [leg.name.lstrip("/").removeprefix(f"{shared}/") if shared else leg.name for leg in runs]
        return [leg._replace(name=name) for leg, name in zip(runs, short, strict=True)]

    @property
    def _current(self) -> Leg:
        return (runs := self._runs)[min(self._index, len(runs) - 1)]

    def _is_overlaid(self) -> bool:
        """A folder of runs opens with all of them."""
        return any(path.runs[1:] for path in self._paths) if self._overlaid is None else self._overlaid

    def compose(self) -> ComposeResult:
        def applies(binding: Binding) -> bool:
            return binding.action != "cause" or self._current.run.digest.failure is not None

        yield from (self._title_bar, self.board, KeyBar(lambda: applies))

    def start_work(self) -> None:
        self.cockpit.follow_open_paths()

    def show_panes(self) -> None:
        runs, (name, run, _) = self._runs, self._current
        place = [ink(f"{self._index + 1} of {len(runs)}", LOOK.muted)] * (len(runs) > 1)
        if len(runs) <= MOST_TABS:
            self._title_bar.show([each.name for each in runs], name, place + self.stopped_work())
        else:
            self._title_bar.show([], name, [ink(name, LOOK.strong), *place, *self.stopped_work()])
        if len(runs) != self._count:
            self._count = len(runs)
            self.refresh_bindings()
        with self.updating(self.details):
            self.details.update_for_file(run)
        with self.updating(self.log_pane):
            empty = (
                "Metric files have no log." if run.scalars else f"{name} is empty. Waiting for it to grow…"
            )
            self.log_pane.update(name, run, empty if run.read else "Opening…")
        with self.updating(self.curves, self.metrics, self.gpu_use):
            charted = runs if self._is_overlaid() else [self._current]
            self.curves.update(
                [Chain((leg,)) for leg in charted], "", current=min(self._index, len(charted) - 1)
            )
        needs = {
            "job": len(self.details.rows(self.size.width - 4)),
            "curves": len(self.metrics.items),
            "gpu-use": 0,
            "log": not run.scalars,
        }
        self.board.arrange_view(VIEWS[self.view], needs)

    def action_cause(self) -> None:
        run = self._current.run
        self.log_pane.go_to_cause(run.digest.failure, run)
        self.action_view("log")

    def check_action(self, action: str, parameters: tuple[object, ...]) -> bool | None:
        if action == "file":
            return len(self._runs) > 1 and parameters[0] in range(len(self._runs))
        if action in ("step", "overlay"):
            return len(self._runs) > 1
        return super().check_action(action, parameters)

    def action_file(self, index: int) -> None:
        self._index = index % len(self._runs)
        self.update_panes()

    def action_step(self, count: int) -> None:
        self.action_file(self._index + count)

    def action_overlay(self) -> None:
        self._overlaid = not self._is_overlaid()
        self.update_panes()
