"""Kinds of training: how each is recognised, stopped and continued."""

from typing import Sequence

from .command import Command
from .torchrun import Torchrun

# The first that recognises a command is its trainer.
TRAINERS = (Torchrun(), Command())


def trainer_for(command: Sequence[str]) -> Command:
    return next(trainer for trainer in TRAINERS if trainer.recognises(command))
