"""Every verb that changes something, each declared once."""

from pitboard.backends.actions.add_host import ADD_HOST
from pitboard.backends.actions.code import CODE
from pitboard.backends.actions.forget_host import FORGET_HOST
from pitboard.backends.actions.increment import INCREMENT
from pitboard.backends.actions.init import INIT
from pitboard.backends.actions.kill import KILL
from pitboard.backends.actions.launch import LAUNCH
from pitboard.backends.actions.marks import NOTE, STAR
from pitboard.backends.actions.process import ADOPT, SIGNAL
from pitboard.backends.actions.pull import PULL
from pitboard.backends.actions.push import PUSH
from pitboard.backends.actions.remove import REMOVE_JOBS
from pitboard.backends.actions.saves import PRUNE_SAVES
from pitboard.backends.actions.shell import SHELL
from pitboard.backends.actions.try_alert import TEST_ALERT
from pitboard.backends.ec2.actions.allow_ssh import ALLOW_SSH
from pitboard.backends.ec2.actions.clear_leftovers import CLEAR_LEFTOVERS
from pitboard.backends.ec2.actions.down import DOWN
from pitboard.backends.ec2.actions.move import MOVE
from pitboard.backends.ec2.actions.save_image import SAVE_IMAGE
from pitboard.backends.ec2.actions.set_limit import SET_LIMIT
from pitboard.backends.ec2.actions.start import START
from pitboard.backends.ec2.actions.stop import STOP
from pitboard.backends.ec2.actions.up import UP
from pitboard.backends.kinds.drfc.model_actions import EVALUATE, PACK, UPLOAD_MODEL, VIDEO
from pitboard.backends.kinds.drfc.set_up import DRFC_SETUP
from pitboard.backends.kinds.liblinear.prepare import PREPARE
from pitboard.backends.kinds.rllib.export import EXPORT

RENTING = (UP, DOWN, STOP, START, MOVE, SAVE_IMAGE, SET_LIMIT, ALLOW_SSH, CLEAR_LEFTOVERS)
RACING = (DRFC_SETUP, EVALUATE, UPLOAD_MODEL, PACK, VIDEO)
TRAINING = (LAUNCH, INCREMENT, KILL, PULL, CODE, PRUNE_SAVES, REMOVE_JOBS, STAR, NOTE, EXPORT)
HOSTING = (PUSH, SHELL, ADD_HOST, FORGET_HOST, PREPARE, SIGNAL, ADOPT)
ACTIONS = {action.name: action for action in (*TRAINING, *HOSTING, *RENTING, *RACING, INIT, TEST_ALERT)}
__all__ = [
    "ACTIONS",
    "ADD_HOST",
    "DOWN",
    "EXPORT",
    "INCREMENT",
    "LAUNCH",
    "PREPARE",
    "PULL",
    "RENTING",
    "STAR",
    "UP",
]
