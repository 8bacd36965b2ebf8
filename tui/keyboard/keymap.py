"""`[keys]` in the config, checked against every binding of every pane."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path

from textual.binding import Binding
from textual.dom import DOMNode
from textual.keys import Keys, format_key, key_to_character

from pitboard.backends.config import did_you_mean
from pitboard.backends.model.problem import Problem
from pitboard.tui.keyboard.key_names import by_name, slug
from pitboard.tui.terminal.internals import current_bindings, set_bindings

Named = dict[str, list[Binding]]
KeyContext = tuple[Named, Named]  # keys that can be live together: an app's, and those of one of its panes
SPELLINGS = {"esc": "escape", "return": "enter", "pgup": "pageup", "pgdn": "pagedown", "del": "delete"}
RESERVED = {
    "ctrl+c": "it always quits",
    **dict.fromkeys(("tab", "shift+tab"), "it moves between panes"),
    **dict.fromkeys(("ctrl+i", "ctrl+m", "ctrl+h"), "terminals send it as Tab, Enter or Backspace"),
}
# These are in the palette too, and give up their key to any name that the config gives it to.
YIELDING = ("checkpoints", "diff", "stacks", "code", "prune", "remove", "star", "note", "mark_rest")


def shown(key: str) -> str:
    return key.replace("ctrl+", "^") if "+" in key else format_key(key)


def _is_spare(binding: Binding) -> bool:
    """A short cut in one pane, which gives way to whatever else there has its key."""
    return (binding.id or "").startswith("spare.")


def _key(written: str) -> str:
    word = written.strip() or "space"
    if len(word) == 1 and word.isprintable():
        return "comma" if word == "," else next(iter(Binding.make_bindings([(word, "")]))).key
    word = re.sub(r"^(?:\^|(?:control|ctrl|c)\s*[-+]\s*)", "ctrl+", word.lower())
    word = re.sub(r"^shift\s*[-+]\s*", "shift+", word).replace(" ", "")
    if re.fullmatch(r"shift\+[a-z]", word):
        return word[-1].upper()
    word = SPELLINGS.get(word, word)
    if word in RESERVED:
        raise ValueError(f"cannot be {written}: {RESERVED[word]}")
    if word not in {each.value for each in Keys} and not (key_to_character(word) or "\0").isprintable():
        raise ValueError(f"cannot be {written!r}, which is not a key")
    return word


def _keys(value: object) -> tuple[str, ...]:
    listed = value if isinstance(value, list) else [] if value == "" else [value]
    if not all(type(each) in (str, int) and each != "" for each in listed):
        raise ValueError("needs a key or a list of keys")
    return tuple(dict.fromkeys(_key(str(each)) for each in listed))


class Keymap:
    def __init__(self, written: Mapping[str, object], path: Path, contexts: Sequence[KeyContext]) -> None:
        self._contexts = contexts
        known = sorted({name for context in self._contexts for named in context for name in named})
        self.keys: dict[str, tuple[str, ...]] = {}
        for spelling, value in written.items():
            if (name := slug(spelling)) not in known:
                hint = did_you_mean(name, known) or f"the names are {', '.join(known)}"
                raise Problem(f"{path}: unknown name keys.{spelling}", hint)
            if name in self.keys:
                raise Problem(f"{path}: keys.{spelling} is given twice, in different spellings", "keep one")
            try:
                self.keys[name] = _keys(value)
            except ValueError as error:
                hint = 'write a key as "x", "ctrl+k" or "f5", several as ["x", "f5"], or none as []'
                raise Problem(f"{path}: keys.{spelling} {error}", hint) from None
        taken = {key for keys in self.keys.values() for key in keys}
        for name, same in (item for both in self._contexts for named in both for item in named.items()):
            if name in YIELDING and taken & {each.key for each in same}:
                self.keys.setdefault(name, ())
        for app, pane in self._contexts:
            self._check([*app.items(), *pane.items()], path)

    def _check(self, live: list[tuple[str, list[Binding]]], path: Path) -> None:
        """Refuses two names on one key, unless they share one by default, as the log and the app share r."""
        live = [(name, same) for name, same in live if not _is_spare(same[0])]
        for name, bindings in live:
            for key in self.keys.get(name, ()):
                for other, others in live:
                    before = [each.key for each in others]
                    shared = {each.key for each in bindings} & set(before)
                    as_before = key in shared or (shared and other in self.keys)
                    if other != name and key in self.keys.get(other, before) and not as_before:
                        raise Problem(
                            f"{path}: keys.{name} and {other} would both be {shown(key)}",
                            f"give {other} another key in [keys], or none with {other} = []",
                        )

    def apply(self, node: DOMNode) -> None:
        bindings: list[Binding] = []
        for name, same in by_name(current_bindings(node)).items():
            if name in self.keys:
                fixed = [each for each in same if each.key in RESERVED]
                model = max(same, key=lambda each: each.show)
                same = [*(replace(model, key=key, key_display=None) for key in self.keys[name]), *fixed]
            bindings += same
        set_bindings(node, sorted(bindings, key=_is_spare))

    def moved(self) -> dict[str, str]:
        """What stands for each default key in a hint. Where a key has two meanings, hints mean the app's."""
        meant: dict[str, str] = {}
        for named in [self._contexts[0][0], *(pane for _, pane in self._contexts)]:
            for name, same in named.items():
                meant.setdefault(shown(same[0].key).replace("space", "Space"), name)
        return {
            default: shown(self.keys[name][0]) if self.keys[name] else f"{name} in the palette"
            for default, name in meant.items()
            if name in self.keys
        }
