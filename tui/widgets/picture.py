"""The base of widgets that draw all their rows at once."""

from rich.style import Style
from textual.geometry import Region, Size
from textual.strip import Strip
from textual.widget import Widget


class Picture(Widget, can_focus=True):
    DEFAULT_CSS = "Picture { width: 1fr; height: 1fr; }"
    ALLOW_SELECT = False

    def __init__(self, *, id: str | None = None, classes: str | None = None) -> None:
        self._strips: list[Strip] = []
        self._base = Style()
        self._drawn_for: Size | None = None
        super().__init__(id=id, classes=classes)

    def draw(self, width: int, height: int) -> list[Strip]:
        raise NotImplementedError

    @property
    def in_sight(self) -> bool:
        return self.is_attached and self.screen.is_current and self.visible and self.size.area > 0

    def redraw(self) -> None:
        """Repaint only the rows that differ, since Textual resends all that is refreshed."""
        if not self.in_sight:
            self._drawn_for = None
            self.refresh()
            return
        before = self._strips
        self._draw_now()
        for y, strip in enumerate(self._strips):
            if y >= len(before) or strip != before[y]:
                self.refresh(Region(0, y, self.size.width, 1))

    def _draw_now(self) -> None:
        width, height = self._drawn_for = self.size
        strips = self.draw(width, height) if width and height else []
        self._strips = strips + [Strip([])] * (height - len(strips))

    def notify_style_update(self) -> None:
        super().notify_style_update()
        self._drawn_for = None

    def render_lines(self, crop: Region) -> list[Strip]:
        if self._drawn_for != self.size:
            self._draw_now()
            self._styles_cache.clear()
        self._base = self.rich_style  # once, since it walks up the whole tree
        return super().render_lines(crop)

    def render_line(self, y: int) -> Strip:
        strip = self._strips[y] if y < len(self._strips) else Strip([])
        return strip.adjust_cell_length(self._drawn_for.width if self._drawn_for else 0).apply_style(
            self._base
        )
