"""The app's output: only the cells that changed, and no faster than the terminal takes them."""

import os
from collections.abc import Callable, Iterator
from typing import Any, TextIO, cast

from rich.console import Console, RenderableType
from textual import events
from textual._compositor import ChopsUpdate, CompositorUpdate, LayoutUpdate
from textual._styles_cache import StylesCache
from textual.app import App
from textual.binding import Binding
from textual.driver import Driver
from textual.drivers.linux_driver import LinuxDriver
from textual.geometry import Region, Size
from textual.message import Message
from textual.screen import Screen
from textual.strip import Strip

from pitboard.tui.terminal.backlog import TerminalBacklog
from pitboard.tui.terminal.cells import Cells

LOOK_AGAIN = 0.05  # seconds between looks at a terminal that is behind


def is_behind(app: App[Any]) -> bool:
    """Whether a repaint that no key asked for should wait."""
    return isinstance(app, Painter) and app.backlog.behind


def _pieces(update: LayoutUpdate | ChopsUpdate) -> Iterator[tuple[int, int, Strip]]:
    if isinstance(update, LayoutUpdate):
        for y, line in enumerate(update.strips, update.region.y):
            x = update.region.x
            for whole in line:
                yield x, y, whole
                x += whole.cell_length
        return
    for y, left, right in update.spans:
        for end, (x, strip) in zip(update.chop_ends[y], update.chops[y].items(), strict=False):
            if strip is not None and x < right and end > left:
                yield x, y, strip if end <= right else strip.crop(0, right - x)


class _Changes(CompositorUpdate):
    """The cells that differ, which are worked out only if Textual goes on to write the frame."""

    def __init__(self, app: "Painter", update: LayoutUpdate | ChopsUpdate) -> None:
        self._app, self._update = app, update

    def render_segments(self, console: Console) -> str:
        for x, y, strip in _pieces(self._update):
            self._app.cells.put(x, y, strip)
        text = self._app.cells.take()
        return text + self._app.backlog.sending(len(text.encode(errors="replace")))


class _Output:
    """Textual's writing thread would die with the terminal, and the app then wait for it for ever."""

    def __init__(self, file: TextIO, on_lost: Callable[[], object]) -> None:
        self._file, self._on_lost = file, on_lost
        self.fileno = file.fileno

    def write(self, text: str) -> None:
        try:
            self._file.write(text)
            self._file.flush()
        except OSError:
            os.dup2(os.open(os.devnull, os.O_WRONLY), self._file.fileno())
            self._on_lost()

    def flush(self) -> None:
        pass


class _Driver(LinuxDriver):
    def __init__(self, app: App[Any], **settings: Any) -> None:
        super().__init__(app, **settings)
        # No SIGHUP comes to a program that has left its terminal's session, as under `su -c`.
        output = _Output(cast(TextIO, self._file), lambda: self._loop.call_soon_threadsafe(app.exit))
        self._file = cast(Any, output)

    @property
    def _painter(self) -> "Painter":
        return cast(Painter, self._app)

    def start_application_mode(self) -> None:
        self._painter.cells.forget()  # A shell or an editor may have had the screen.
        super().start_application_mode()  # type: ignore[no-untyped-call]

    def process_message(self, message: Message) -> None:
        if isinstance(message, events.CursorPosition):
            self._painter.backlog.answered()
        else:
            super().process_message(message)

    def disable_input(self) -> None:
        self._painter.backlog.settle()
        super().disable_input()


class _Backdrop(Screen[None]):
    def on_screen_resume(self) -> None:
        # Textual keys this cache by each widget's lines, and so would keep those of 1,024 closed ones.
        StylesCache.get_inner_outer.cache_clear()

    def render_lines(self, crop: Region) -> list[Strip]:
        """Every line is the same, and Textual would work out each of them in every frame."""
        return super().render_lines(crop._replace(height=1)) * crop.height


class Painter(App[None]):
    BINDINGS = [Binding("ctrl+l", "repaint", "Repaint the screen", show=False)]

    def __init__(self) -> None:
        super().__init__()
        self.cells, self.backlog = Cells(self.console), TerminalBacklog()
        self._painted_size: Size | None = None
        self._frame_owed = False

    def get_default_screen(self) -> Screen[None]:
        return _Backdrop(id="_default")

    def get_driver_class(self) -> type[Driver]:
        usual = super().get_driver_class()
        return _Driver if usual is LinuxDriver else usual

    def _display(self, screen: Screen[Any], renderable: RenderableType | None) -> None:
        if isinstance(self._driver, _Driver) and isinstance(renderable, LayoutUpdate | ChopsUpdate):
            if screen.outer_size != self._painted_size:
                self._painted_size = screen.outer_size
                self.cells.forget()
            if self.backlog.full:
                renderable = None
                if not self._frame_owed:
                    self._frame_owed = True
                    self._catch_up()
            else:
                renderable = cast(RenderableType, _Changes(self, renderable))
        elif renderable is not None:
            self.cells.forget()
        super()._display(screen, renderable)

    def _catch_up(self) -> None:
        """Once the terminal has caught up, paints one frame in place of all that were skipped."""
        if self.backlog.full:
            self.set_timer(LOOK_AGAIN, self._catch_up)
        else:
            self._frame_owed = False
            self.refresh()

    def on_resize(self) -> None:
        self.cells.forget()

    def action_repaint(self) -> None:
        self.cells.forget()
        self.refresh()
