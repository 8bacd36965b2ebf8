"""A braille chart with a cursor, zoom, a log scale and smoothing."""

from textual import events
from textual.binding import Binding
from textual.strip import Strip

from pitboard.tui.widgets.figure import Figure
from pitboard.tui.widgets.outside_text import notice
from pitboard.tui.widgets.pane import Pane
from pitboard.tui.widgets.plot import Plot, PlotLine
from pitboard.tui.widgets.ticks import Scale, widened

__all__ = ["Chart", "Plot", "PlotLine"]

SMOOTHING = (0, 0.6, 0.9, 0.99)
DEEPEST = 1 << 16


class Chart(Pane):
    BINDINGS = [
        Binding("left,h", "cursor(-1)", "Cursor left", id="chart.left", show=False),
        Binding("right", "cursor(1)", "Cursor right", id="chart.right", show=False),
        Binding("shift+left,pageup", "cursor(-10)", "Jump left", id="chart.jump_left", show=False),
        Binding("shift+right,pagedown", "cursor(10)", "Jump right", id="chart.jump_right", show=False),
        Binding("plus,equals_sign", "zoom(True)", "Zoom in", id="chart.zoom_in", key_display="+"),
        Binding("minus", "zoom(False)", "Zoom out", id="chart.zoom_out", key_display="-"),
        Binding("0,escape", "reset", "Reset", id="chart.reset"),
        Binding("y", "log_scale", "Log scale", id="chart.log_scale"),
        Binding("m", "smooth", "Smooth", id="chart.smooth"),
    ]
    keeps_smoothing = False  # from one plot to the next

    def __init__(self, *, id: str | None = None) -> None:
        super().__init__(id=id)
        self.plot: Plot | None = None
        self.settings = ""  # the scale, smoothing and zoom, in words
        self._placeholder = ""
        self._prepared: Figure | None = None
        self._log: bool | None = None  # None leaves it to the plot
        self._smoothing: float = 0
        self._zoom = 1
        self._start: float | None = None  # of the zoomed view; None keeps it at the live end
        self._cursor: float | None = None

    def show(self, plot: Plot | None, placeholder: str = "") -> None:
        if plot is None or self.plot is None or plot.key != self.plot.key:
            self._log, self._smoothing = None, self._smoothing if self.keeps_smoothing else 0
            self._zoom, self._start, self._cursor = 1, None, None
        self.plot, self._placeholder, self._prepared = plot, placeholder, None
        self._update()

    @property
    def _figure(self) -> Figure | None:
        """Prepared on first use, so that a hidden chart costs nothing."""
        if self.plot and not self._prepared:
            self._prepared = Figure(self.plot)
            if self._cursor is not None:
                self._cursor = max(self._prepared.low, min(self._prepared.high, self._cursor))
        return self._prepared if self._prepared and not self._prepared.empty else None

    @property
    def _log_scale(self) -> bool:
        return bool(self.plot and self.plot.log_scale) if self._log is None else self._log

    def _view(self, figure: Figure) -> Scale:
        if self._zoom == 1:
            return Scale(figure.low, figure.high)
        span = (figure.high - figure.low) / self._zoom
        if self._start is None or self._start + span >= figure.high:
            return Scale(*widened(figure.high - span, figure.high))
        start = max(figure.low, self._start)
        return Scale(*widened(start, start + span))

    def draw(self, width: int, height: int) -> list[Strip]:
        if not (figure := self._figure):
            return notice(self._placeholder, width, height)
        return figure.draw(width, height, self._view(figure), self._log_scale, self._smoothing, self._cursor)

    def _update(self) -> None:
        self.redraw()
        parts = (
            "log" if self._log_scale else "",
            f"smooth {self._smoothing}" if self._smoothing else "",
            f"zoom {self._zoom}x" if self._zoom > 1 else "",
        )
        if (settings := " · ".join(filter(None, parts))) != self.settings:
            self.settings = settings
            self.show_status(settings)

    def _adjusted(self) -> None:
        self._update()
        self.refresh_bindings()

    def check_action(self, action: str, parameters: tuple[object, ...]) -> bool | None:
        return action != "reset" or self._zoom > 1 or self._cursor is not None

    def action_cursor(self, cells: int) -> None:
        if not (figure := self._figure):
            return
        view, old = self._view(figure), self._cursor
        span = view.high - view.low
        if old is None:
            cursor = self._snap(figure, view.high)
        else:
            cursor = self._snap(figure, old + cells * span / figure.columns, old)
        self._cursor = cursor
        self._start = min(cursor, max(view.low, cursor - span))
        self._adjusted()

    def _snap(self, figure: Figure, x: float, leaving: float | None = None) -> float:
        """The nearest real point, other than any at or behind the one being left."""
        x = max(figure.low, min(figure.high, x))
        if any(trace.line.steps for trace in figure.traces):
            return x
        points = [p for trace in figure.traces for p in trace.neighbours(x) if figure.low <= p <= figure.high]
        if leaving is not None:
            points = [p for p in points if x != leaving != p and (p > leaving) == (x > leaving)]
        return min(points, key=lambda point: abs(point - x), default=x if leaving is None else leaving)

    def action_zoom(self, closer: bool, about: float | None = None) -> None:
        if not (figure := self._figure):
            return
        view, before = self._view(figure), self._zoom
        self._zoom = min(DEEPEST, before * 2) if closer else max(1, before // 2)
        about = self._cursor if about is None else about
        if about is not None:
            self._start = about - (about - view.low) * before / self._zoom
        self._adjusted()

    def action_reset(self) -> None:
        self._zoom, self._start, self._cursor = 1, None, None
        self._adjusted()

    def action_log_scale(self) -> None:
        self._log = not self._log_scale
        self._update()

    def action_smooth(self) -> None:
        self._smoothing = SMOOTHING[(SMOOTHING.index(self._smoothing) + 1) % len(SMOOTHING)]
        self._update()

    def _under(self, event: events.MouseEvent, figure: Figure) -> float:
        view = self._view(figure)
        share = (event.get_content_offset_capture(self).x - figure.left + 0.5) / figure.columns
        return view.low + max(0, min(1, share)) * (view.high - view.low)

    def on_click(self, event: events.Click) -> None:
        if figure := self._figure:
            self._cursor = self._snap(figure, self._under(event, figure))
            self.action_cursor(0)

    def on_mouse_scroll_up(self, event: events.MouseScrollUp) -> None:
        self._wheel(event, True)

    def on_mouse_scroll_down(self, event: events.MouseScrollDown) -> None:
        self._wheel(event, False)

    def _wheel(self, event: events.MouseEvent, closer: bool) -> None:
        if figure := self._figure:
            event.stop()
            self.action_zoom(closer, self._under(event, figure))
