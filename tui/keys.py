"""The actions' keys. Each works anywhere, but takes a place in the footer only beside its subject."""

from textual.binding import Binding

from pitboard.backends.actions import ACTIONS
from pitboard.backends.actions.action import Action

ALWAYS_SHOWN = ("launch", "increment", "kill")


def _binding(action: Action, show: bool) -> Binding:
    return Binding(action.key, f"app.act({action.name!r})", action.title, show=show, tooltip=action.help)


def app_keys() -> list[Binding]:
    return [_binding(action, action.name in ALWAYS_SHOWN) for action in ACTIONS.values()]


def keys_named(*names: str) -> list[Binding]:
    return [_binding(ACTIONS[name], True) for name in names]


def action_keys(subject: str) -> list[Binding]:
    return keys_named(*(action.name for action in ACTIONS.values() if action.subject == subject))
