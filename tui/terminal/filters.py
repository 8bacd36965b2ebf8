"""Fits what is drawn to a terminal with fewer colours or characters. No widget needs to know."""

import colorsys
import unicodedata
from functools import cache, lru_cache

from rich.cells import cell_len
from rich.color import Color
from rich.color_triplet import ColorTriplet
from rich.segment import Segment
from rich.style import Style
from textual.color import Color as Backdrop
from textual.filter import LineFilter

from pitboard.themes import Palette
from pitboard.tui.look import GROUND, STAND_INS

NAMED = {stand_in: name for name, stand_in in STAND_INS.items()}
WHEEL = ("red", "yellow", "green", "cyan", "blue", "magenta")
LOOK_ALIKES = {
    "-": "─╌┄–—−‐╴╶╸▄",
    "=": "━═≡▅▆",
    "|": "│┃║▏▎▍▐▕↕",
    ":": "┊┆╎",
    "+": "╭╮╰╯┌┐└┘├┤┬┴┼┏┓┗┛╔╗╚╝✚✓✔±",
    "_": "▁▂▔",
    ".": "▃·…░",
    "#": "▇█■▉▊▋▓▒▀",
    ">": "▌▸▶►›→»⏎↳≥",
    "<": "←‹◂◀«≤",
    "^": "↑▲▴",
    "v": "↓▼▾",
    "*": "●•◆★",
    "o": "○◌◇◦",
    "x": "✗✘×",
    "!": "⚠↯⚑",
    "~": "≈↻✎",
    "'": "‘’",
    '"': "“”",
    " ": "°\u2800",
    "u": "µ",
}
ASCII = {each: plain for plain, alike in LOOK_ALIKES.items() for each in alike}


@lru_cache(4096)
def _ascii(character: str) -> str:
    """As wide as the character, so that nothing moves."""
    if character in ASCII:
        return ASCII[character]
    if 0 < (dots := ord(character) - 0x2800) < 256:  # Braille: which half of the cell has dots?
        upper, lower = dots & 0x1B, dots & 0xE4
        return ("|" if dots.bit_count() > 3 else ":") if upper and lower else "'" if upper else "."
    letters = unicodedata.normalize("NFKD", character).encode("ascii", "ignore").decode()
    return (letters if letters.isprintable() else "").ljust(2, "?")[: cell_len(character)]


def to_ascii(text: str) -> str:
    if text.isascii():
        return text
    width = cell_len(text)  # A joined emoji is narrower than its parts.
    return "".join(map(_ascii, text)).ljust(width)[:width]


class AsciiOnly(LineFilter):
    def apply(self, segments: list[Segment], background: Backdrop) -> list[Segment]:
        return [Segment(to_ascii(text), style) for text, style, _ in segments]


class Restyling(LineFilter):
    def __init__(self) -> None:
        super().__init__()
        self._restyled = lru_cache(2048)(self.restyle)

    def restyle(self, style: Style) -> Style:
        raise NotImplementedError

    def apply(self, segments: list[Segment], background: Backdrop) -> list[Segment]:
        return [Segment(text, style and self._restyled(style)) for text, style, _ in segments]


@cache
def _fixed_colours() -> dict[int, tuple[float, ...]]:
    """The 240 that are the same in every terminal."""
    return {number: _seen(Color.from_ansi(number).get_truecolor()) for number in range(16, 256)}


def _seen(colour: ColorTriplet) -> tuple[float, ...]:
    """Brightness counts double, since it is what keeps text readable."""
    red, green, blue = colour
    light = 0.3 * red + 0.59 * green + 0.11 * blue
    return 2 * light, red - light, 0.7 * (blue - light)


@lru_cache(1024)
def nearest_of_256(colour: ColorTriplet) -> int:
    """Rich's own choice turns dark greys black or teal, and the selected row with them."""
    (light, red, blue), known = _seen(colour), _fixed_colours()
    return min(
        known, key=lambda n: (known[n][0] - light) ** 2 + (known[n][1] - red) ** 2 + (known[n][2] - blue) ** 2
    )


class Colours256(Restyling):
    def restyle(self, style: Style) -> Style:
        ink, ground = (
            Color.from_ansi(nearest_of_256(each.triplet)) if each and each.triplet else each
            for each in (style.color, style.bgcolor)
        )
        return style + Style.from_color(ink, ground)


class TerminalColours(Restyling):
    """Puts the terminal's own colours in place of their stand-ins. A highlight becomes reverse video."""

    def __init__(self, palette: Palette, coloured: bool) -> None:
        super().__init__()
        self._own, self._coloured = palette.colours, coloured
        self._throughout = palette.background == "default"

    def _name(self, colour: Color | None) -> str | None:
        """None for a colour that stays as it is."""
        if colour is None or colour.triplet is None:
            return None
        if (code := colour.triplet.hex) == GROUND:
            return "ground"
        if code in NAMED or code in self._own or not self._throughout:
            return NAMED.get(code)
        hue, saturation, value = colorsys.rgb_to_hsv(*colour.triplet.normalized)  # a blend, or a log's own
        if saturation > 0.3 and value > 0.45:
            return WHEEL[round(hue * 6) % 6]
        return "default" if value > 0.7 else "dim"

    def restyle(self, style: Style) -> Style:
        ink, ground = self._name(style.color), self._name(style.bgcolor)
        colour: str | None
        if ground not in (None, "ground", "dim"):
            colour = "default" if ground == "reverse" else ground
            style += Style(color=colour, bgcolor="default", reverse=not style.reverse, dim=False)
        else:
            colour = "default" if ink in ("ground", "dim", "reverse") else ink
            style += Style(color=colour, bgcolor=ground and "default", dim=ink == "dim" or None)
        return style if self._coloured else style.without_color
