"""Which keys get the footer's room: those that are used most in the pane with the focus."""

from collections.abc import Iterable

from textual.binding import ActiveBinding, Binding
from textual.widget import Widget

ON_A_JOB = ("Launch", "Increment", "Kill", "Pull", "Logs", "Curves", "Cause")
# By the pane's id. Its other keys follow, and then the app's.
FIRST = {
    "jobs": (*ON_A_JOB, "Filter", "Mark", "Star", "Note"),
    "job": ON_A_JOB,
    "compare": ("Mark", "Kill", "Pull", "Logs", "Metric", "Smooth", "Target", "Star", "Increment", "Back"),
    "checkpoints": ("Pull", "Prune", "Increment", "Logs", "Curves", "Back"),
    "log": ("Search", "Filter", "Follow", "Wrap", "Cause", "Clear", "Back", "Curves"),
    "curves": ("Metric", "X axis", "Smooth", "Zoom in", "Logs", "Reset", "Back"),
    "hosts": ("Launch", "Shell", "Doctor", "Processes", "Add host", "Copy folder", "Details"),
}


def in_footer(active: Iterable[ActiveBinding], pane: Widget | None) -> list[Binding]:
    first = FIRST.get(pane.id or "", ()) if pane else ()

    def place(each: ActiveBinding) -> tuple[int, int]:
        binding = each.binding
        if binding.description in first:
            return 0, first.index(binding.description)
        if each.node is not pane:
            return 4, 0
        return 1 if "act(" in binding.action else 3 if binding.id else 2, 0  # General widgets' keys have ids.

    shown: dict[str, ActiveBinding] = {}
    for each in active:
        if each.binding.show:
            shown.setdefault(each.binding.action, each)
    return [each.binding for each in sorted(shown.values(), key=place)]
