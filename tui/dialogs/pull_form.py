"""The form of a pull, which lists what there is with its size."""

import shlex

from textual.strip import Strip

from pitboard.backends.all_actions import PULL
from pitboard.backends.logs.sanitise import plain
from pitboard.backends.model import units
from pitboard.backends.model.plan import Plan
from pitboard.tui.dialogs.action_form import ActionForm
from pitboard.tui.selection import ScreenSelection
from pitboard.tui.widgets.outside_text import ink, line_of
from pitboard.tui.work import CarryOut


class PullForm(ActionForm):
    spare_rows = 10

    def __init__(self, selection: ScreenSelection, carry_out: CarryOut) -> None:
        start = {
            **selection.values_for(PULL),
            "only": [selection.checkpoint.name] if selection.checkpoint else None,
        }
        super().__init__(PULL, selection, carry_out, PULL.options, {"": start})
        self._has_offers = False
        self.suggest("only", self._choices)

    async def _choices(self) -> list[str]:
        return ["best", "last"]

    def planned(self, plan: Plan) -> None:
        if not self._has_offers:  # A later plan lists only what has been chosen.
            self._has_offers = True
            paths = [plain(shlex.quote(each["path"])) for each in plan.details.get("largest", ())]
            self._offer("only", ["best", "last", *paths])
            self._show_suggestions()

    def appendix(self, plan: Plan) -> list[Strip]:
        entries = plan.details.get("largest", ())
        return [
            ink(""),
            *(line_of(f"{units.size(each['size']):>10}  ", ink(each["path"])) for each in entries),
        ]
