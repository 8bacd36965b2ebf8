"""The forms that choose among a job's results: to pull them, or to keep them from pruning."""

import shlex
from collections.abc import Sequence
from dataclasses import replace

from textual.strip import Strip

from pitboard.backends.all_actions import ACTIONS, PULL
from pitboard.backends.logs.sanitise import plain
from pitboard.backends.model import units
from pitboard.backends.model.plan import Plan
from pitboard.tui.dialogs.action_form import ActionForm
from pitboard.tui.selection import ScreenSelection
from pitboard.tui.widgets.outside_text import ink, line_of
from pitboard.tui.work import CarryOut

PRUNE = ACTIONS["prune"]
INTO_SEVERAL = "the folder here that gets a folder for each job"


class PullForm(ActionForm):
    AUTO_FOCUS = "#only"
    spare_rows = 10

    def __init__(self, selection: ScreenSelection, carry_out: CarryOut) -> None:
        start = dict(selection.values_for(PULL))
        self._is_several = len(start.get("jobs") or ()) > 1
        into, only = PULL.options
        if self._is_several:
            into = replace(into, help=INTO_SEVERAL)
        elif selection.checkpoint:
            start["only"] = [selection.checkpoint.name]
        only = replace(only, help="best, last, or a path; by default everything")
        super().__init__(PULL, selection, carry_out, [only, into], {"": start})
        self._paths: list[str] | None = None
        self.suggest("only", self._choices)

    async def _choices(self) -> list[str]:
        return ["best", "last", *(self._paths or ())]

    def planned(self, plan: Plan) -> None:
        if self._paths is None:  # A later plan lists only what has been chosen.
            self._paths = [plain(shlex.quote(each["path"])) for each in plan.details.get("largest", ())]
            self._offer("only", ["best", "last", *self._paths])
            self._show_suggestions()

    def appendix(self, plan: Plan) -> list[Strip]:
        if self._is_several:
            sizes = [(each["bytes"], each["name"]) for each in plan.details["jobs"]]
            sizes.append((sum(size for size, _ in sizes), "in all"))
        else:
            sizes = [(each["size"], each["path"]) for each in plan.details["largest"]]
        return [ink(""), *(line_of(f"{units.size(size):>10}  ", ink(name)) for size, name in sizes)]


class PruneForm(ActionForm):
    spare_rows = 10

    def __init__(self, selection: ScreenSelection, carry_out: CarryOut) -> None:
        super().__init__(PRUNE, selection, carry_out, PRUNE.options, {"": selection.values_for(PRUNE)})
        self.suggest("keep", self._choices)

    async def _choices(self) -> Sequence[str]:
        return "best", "last", "best,last"

    def appendix(self, plan: Plan) -> list[Strip]:
        freed = [each["bytes"] for each in plan.details.get("jobs", ())]
        return [line_of("   In all that frees ", ink(units.size(sum(freed))))] if freed else []
