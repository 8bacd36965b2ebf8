"""Palettes, which name meanings, and the stylesheet that lays out the screen."""

import tomllib
from dataclasses import dataclass
from pathlib import Path

FOLDER = Path(__file__).parent
STYLESHEET = FOLDER / "cockpit.tcss"


@dataclass(frozen=True)
class Palette:
    name: str
    dark: bool
    background: str
    surface: str  # dialogs and bars
    selection: str  # behind the selected row
    text: str
    muted: str  # labels, units, axes
    faint: str  # borders, the empty part of a meter
    accent: str  # focus and keys
    busy: str  # work under way
    good: str
    warning: str
    danger: str
    stale: str  # a reading that is no longer current
    series: tuple[str, ...]  # the lines of a chart, in order


def load_palette(name: str = "dark") -> Palette:
    values = tomllib.loads((FOLDER / f"{name}.toml").read_text(encoding="utf-8"))
    return Palette(name=name, **{**values, "series": tuple(values["series"])})
