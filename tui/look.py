"""The palette as styles. Widgets name a meaning, never a colour."""

from rich.style import Style
from textual.theme import Theme

from pitboard.themes import Palette, load_palette


class Look:
    def __init__(self, palette: Palette) -> None:
        self.palette = palette
        self.text = Style(color=palette.text)
        self.strong = Style(color=palette.text, bold=True)
        self.muted = Style(color=palette.muted)
        self.faint = Style(color=palette.faint)
        self.accent = Style(color=palette.accent)
        self.key = Style(color=palette.accent, bold=True)
        self.busy = Style(color=palette.busy)
        self.good = Style(color=palette.good)
        self.warning = Style(color=palette.warning)
        self.danger = Style(color=palette.danger)
        self.stale = Style(color=palette.stale)
        self.selection = Style(bgcolor=palette.selection)
        self.match = Style(color=palette.background, bgcolor=palette.warning)
        self.chosen = Style(color=palette.background, bgcolor=palette.accent, bold=True)
        self.series = tuple(Style(color=colour) for colour in palette.series)

    def theme(self) -> Theme:
        """The same palette for the stylesheet and Textual's own widgets."""
        palette = self.palette
        return Theme(
            name=f"pitboard-{palette.name}",
            dark=palette.dark,
            primary=palette.accent,
            secondary=palette.busy,
            accent=palette.accent,
            foreground=palette.text,
            background=palette.background,
            surface=palette.surface,
            panel=palette.selection,
            success=palette.good,
            warning=palette.warning,
            error=palette.danger,
            variables={name: getattr(palette, name) for name in ("muted", "faint", "selection", "danger")},
        )


LOOK = Look(load_palette())
