"""The declared inputs of the planners are the options that users give, with the types that those parse to."""

from typing import get_type_hints

import pytest

from pitboard.backends.all_actions import ACTIONS
from pitboard.backends.config import PRESET_KEYS
from pitboard.backends.ec2.actions.rental_options import RentalInputs
from pitboard.backends.kinds.rllib.export import ExportInputs

NOT_OPTIONS = {
    "job",
    "instance",
    "type",
    "path",
    "copy_of",
    "variants",
    "args",
    "planned",
    "own_copy",
    "near",
    "trees",
    *("sweep", "order", "may_move_to", "moved_from", "marks"),
}


@pytest.mark.parametrize("inputs", [RentalInputs, ExportInputs])
def test_every_declared_input_is_an_option_of_its_type(inputs):
    parsers = [(each.name, each.parse) for action in ACTIONS.values() for each in action.options]
    parsed = {(name, get_type_hints(parse)["return"]) for name, parse in [*parsers, *PRESET_KEYS.items()]}
    declared = {(name, kind) for name, kind in get_type_hints(inputs).items() if name not in NOT_OPTIONS}
    assert declared - parsed == set()
