"""Help: the focused pane's keys on one screen, and every key on a longer page."""

import itertools
from collections.abc import Iterable, Iterator, Mapping
from typing import NamedTuple

from textual.app import App
from textual.binding import Binding
from textual.dom import DOMNode
from textual.strip import Strip

from pitboard.backends.all_actions import ACTIONS, RACING
from pitboard.tui.dialogs.dialog import Page
from pitboard.tui.keyboard.key_names import action_named
from pitboard.tui.keyboard.remapping import default_keys, keys_of
from pitboard.tui.look import LOOK
from pitboard.tui.widgets.outside_text import clip, ink, line_of, wrapped

KEY_WIDTH, WIDEST = 10, 170
PREFACE = "Capitals change things; lower case only looks. Jobs outlive the cockpit."
ABOUT_A_JOB = ("logs", "curves", "cause", "checkpoints", "diff")
EVERYDAY = ("launch", "up", "add-host", "shell")  # the actions that are listed beside any pane
SELDOM = ("select_copied", "help", "target")
NUMBERED = ("tab(", "file(")


class Key(NamedTuple):
    keys: str
    title: str
    more: str = ""

    def line(self, width: int, in_full: bool) -> Strip:
        more = f": {self.more[0].lower()}{self.more[1:]}" if self.more and in_full else ""
        return line_of(ink(f"{self.keys} ".ljust(width), LOOK.key), ink(self.title), more)


NEXT_PANE = Key("tab", "Next pane")


def _keys(app: App[None], node: DOMNode, names: Iterable[str], most: int | None = None) -> Iterator[Key]:
    defaults = default_keys(node)
    for name in names:
        bound = [each for like in defaults[name] for each in keys_of(node, like)]
        shown = list(dict.fromkeys(app.get_key_display(each.with_key(each.key)) for each in bound))
        yield Key(" ".join(shown[:most]), defaults[name][0].description, defaults[name][0].tooltip)


def _in_pane(app: App[None], most: int | None = None) -> list[Key]:
    if not (pane := app.focused):
        return []
    here = default_keys(pane)
    return list(_keys(app, pane, sorted(here, key=lambda name: not here[name][0].show), most))


def _groups(app: App[None]) -> dict[str, list[Key]]:
    on_job, anywhere, numbered = [], [], []
    for name, (binding, *_) in default_keys(app).items():
        action = ACTIONS.get(action_named(binding) or "")
        if binding.action.startswith(NUMBERED):
            numbered.append(name)
        elif name in ABOUT_A_JOB or (action and action.subject == "job" and action not in RACING):
            on_job.append(name)
        elif action.name in EVERYDAY if action else name not in SELDOM:
            anywhere.append(name)
    views = [each.keys for each in _keys(app, app, numbered, 1) if each.keys]
    span = f"{views[0]}-{views[-1]}" if views[2:] and "".join(views) in "123456789" else " ".join(views)
    has_job = getattr(app.focused, "about_a_job", False)
    groups = {
        "In this pane": (here := _in_pane(app, 2)),
        "On the selected job": [each for each in _keys(app, app, on_job * has_job, 1) if each not in here],
        "Everywhere": [
            Key(span, "Views"),
            NEXT_PANE,
            *(each for each in _keys(app, app, anywhere, 1) if each[:2] not in [one[:2] for one in here]),
        ],
    }
    bound = {title: [each for each in keys if each.keys] for title, keys in groups.items()}
    return {title: keys for title, keys in bound.items() if keys}


def _side_by_side(groups: Mapping[str, list[Key]], width: int, height: int, in_full: bool) -> list[Strip]:
    """A group that is too long for the screen goes on in the next column."""
    room, columns = width // max(3 - in_full, len(groups)), list[list[Strip]]()
    for title, keys in groups.items():
        indent = min(KEY_WIDTH, max(len(each.keys) for each in keys) + 1)
        lines = [each.line(indent, in_full) for each in keys]
        rows = [row for line in lines for row in (wrapped(line, room - 2, indent) if in_full else [line])]
        rows = [ink(title, LOOK.strong), *rows]
        cut = height if len(groups) < 3 and not in_full else len(rows)
        columns += filter(None, [rows[:cut], rows[cut:]])
    return [
        Strip.join(clip(cell, room - 1).adjust_cell_length(room) for cell in row)
        for row in itertools.zip_longest(*columns, fillvalue=Strip([]))
    ]


def _every_key(app: App[None]) -> list[Strip]:
    named = default_keys(app)
    acting = [name for name, same in named.items() if "act(" in same[0].action]
    groups = {
        "In this pane": _in_pane(app),
        "Actions": list(_keys(app, app, acting)),
        "Everywhere": [*_keys(app, app, (name for name in named if name not in acting)), NEXT_PANE],
    }
    return [
        line
        for title, keys in groups.items()
        for line in (ink(title, LOOK.strong), *(each.line(KEY_WIDTH, True) for each in keys), ink(""))
    ][:-1]


class HelpPage(Page):
    DEFAULT_CLASSES = "wide"
    BINDINGS = [Binding("a", "every_key", "Every key")]
    keys = "a explains every key · Esc closes"

    def __init__(self, app: App[None]) -> None:
        width, height = min(app.size.width, WIDEST) - 4, app.size.height - 4
        groups = _groups(app)
        lines = _side_by_side(groups, width, height, True)
        if len(lines) > height or width < 100:
            lines = _side_by_side(groups, width, height, False)
        super().__init__("Help", [line_of(PREFACE), *[ink("")] * (len(lines) <= height), *lines], 0)
        self._every_key = _every_key(app)

    def action_every_key(self) -> None:
        self.app.switch_screen(Page("Every key", self._every_key, KEY_WIDTH))
