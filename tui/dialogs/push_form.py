"""The form for copying a folder to a host."""

from pitboard.backends.actions.action import Values
from pitboard.backends.all_actions import ACTIONS
from pitboard.backends.model.host import LOCAL
from pitboard.backends.model.option import HOST
from pitboard.backends.model.plan import Plan
from pitboard.tui.dialogs.action_form import ActionForm
from pitboard.tui.selection import ScreenSelection
from pitboard.tui.widgets.picker import Picker
from pitboard.tui.work import CarryOut

PUSH = ACTIONS["push"]


class PushForm(ActionForm):
    AUTO_FOCUS = "#folder"

    def __init__(self, selection: ScreenSelection, carry_out: CarryOut) -> None:
        host, cockpit = selection.open_host(), selection.cockpit
        if host == LOCAL:  # The folder is here already.
            host = next((each.name for each in cockpit.snapshot().hosts if each.name != LOCAL), LOCAL)
        super().__init__(PUSH, selection, carry_out, [HOST, *PUSH.options], {"": {"host": host}})
        self.fields["host"] = Picker([*cockpit.host_names(), *cockpit.rented_groups()], id="host")

    def carried_out(self, values: Values, plan: Plan) -> None:
        self.cockpit.note_copy(values["host"], plan.details["folder"])
