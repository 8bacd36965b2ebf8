"""The actions' keys. Each works anywhere, but takes a place in the footer only beside its subject."""

from functools import partial

from textual.app import App, SystemCommand
from textual.binding import Binding

from pitboard.backends.actions.action import Action
from pitboard.backends.all_actions import ACTIONS

ALWAYS_SHOWN = ("launch", "increment", "kill", "pull", "star", "note")
SELDOM = ("drfc-setup", "forget-host", "prepare")  # The help and the palette have them.


def _binding(action: Action, key: str, show: bool) -> Binding:
    return Binding(key, f"app.act({action.name!r})", action.title, show=show, tooltip=action.help)


def app_keys() -> list[Binding]:
    return [_binding(each, each.key, each.name in ALWAYS_SHOWN) for each in ACTIONS.values() if each.key]


def pane_key(key: str, name: str) -> Binding:
    """For an action that has no key of its own, and so works only in the pane that binds it."""
    return _binding(ACTIONS[name], key, name not in SELDOM)


def keys_named(*names: str) -> list[Binding]:
    return [pane_key(ACTIONS[name].key, name) for name in names if ACTIONS[name].key]


def action_keys(subject: str) -> list[Binding]:
    return keys_named(*(action.name for action in ACTIONS.values() if action.subject == subject))


def keyless_commands(app: App[None]) -> list[SystemCommand]:
    """For the palette, unless the pane with the focus has put them there."""
    bound = {each.binding.action for each in app.screen_stack[0].active_bindings.values()}
    return [
        SystemCommand(each.title, each.help, partial(app.run_action, call))
        for each in ACTIONS.values()
        if not each.key and (call := f"app.act({each.name!r})") not in bound
    ]
