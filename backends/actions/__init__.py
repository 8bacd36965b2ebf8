"""Every verb that changes something, each declared once."""

from pitboard.backends.actions.add_host import ADD_HOST
from pitboard.backends.actions.forget_host import FORGET_HOST
from pitboard.backends.actions.increment import INCREMENT
from pitboard.backends.actions.kill import KILL
from pitboard.backends.actions.launch import LAUNCH
from pitboard.backends.actions.shell import SHELL

ACTIONS = {action.name: action for action in (LAUNCH, INCREMENT, KILL, SHELL, ADD_HOST, FORGET_HOST)}
__all__ = ["ACTIONS", "ADD_HOST", "INCREMENT", "LAUNCH"]
