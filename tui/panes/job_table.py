"""What the tables of jobs share: marks, stars, notes, the filter, and following a job that changes its id."""

from collections.abc import Callable, Hashable, Mapping, Sequence
from typing import TypeVar

from textual.binding import Binding
from textual.strip import Strip

from pitboard.backends.model.job import Job
from pitboard.backends.model.job_filter import matcher
from pitboard.backends.model.problem import Problem
from pitboard.backends.model.snapshot import Snapshot
from pitboard.tui.look import LOOK
from pitboard.tui.widgets.outside_text import ink, shorten
from pitboard.tui.widgets.table import Table

T = TypeVar("T")


def successors(before: Snapshot, now: Snapshot) -> dict[Hashable, Hashable]:
    """The new id of each job that has just been continued, or has moved to another host."""
    known = {job.id for job in before.jobs}
    found: dict[Hashable, Hashable] = {}
    for job in now.jobs:
        if job.moved_from:
            found[job.moved_from] = job.id
        if job.parent_id and job.parent_id in known and job.id not in known:
            found[job.parent_id] = job.id
    return found


def signs_of(job: Job) -> Strip:
    return ink(" ★" * job.starred, LOOK.warning) + ink(" ✎" * bool(job.comment), LOOK.accent)


class JobTable(Table[T]):
    about_a_job = always_titled = True
    filter_hint = "words, is:starred, is:noted, is:failed, since:2d, before:2026-03-01"
    BINDINGS = [
        Binding(
            "space", "mark", "Mark", tooltip="To compare, or to kill, pull, prune, remove or star together"
        ),
        Binding("a", "mark_rest", "Mark rest", show=False, tooltip="This row and all below it"),
        Binding("escape", "clear", "Clear filter", tooltip="With no filter, it clears the marks"),
    ]
    now = 0.0

    def follow(self, new_ids: Mapping[Hashable, Hashable]) -> None:
        self.marked = list(dict.fromkeys(new_ids.get(key, key) for key in self.marked))
        if self._key is not None:
            self._key = new_ids.get(self._key, self._key)

    def job_test(self, query: str) -> Callable[[Job], bool]:
        """A term that is wrong, or half typed, hides everything and says why."""
        try:
            return matcher(query, self.now)
        except Problem as problem:
            self.no_match = f"{problem}."
            return lambda job: False

    def note_on_border(self, job: Job | None) -> Sequence[str]:
        return [f"✎ {shorten(job.comment, max(20, self.size.width - 40))}"] if job and job.comment else []

    def keys_in(self, item: T) -> Sequence[Hashable]:
        """What marking the item marks."""
        return [self.key_of(item)]

    def is_marked(self, item: T) -> bool:
        return bool(self.marked) and set(self.keys_in(item)) <= set(self.marked)

    def _toggle(self, keys: Sequence[Hashable]) -> None:
        if (chosen := set(keys)) <= set(self.marked):
            self.marked = [key for key in self.marked if key not in chosen]
        else:
            self.marked = list(dict.fromkeys([*self.marked, *keys]))
        self.refresh_bindings()
        self.action_move(0)

    def action_mark(self) -> None:
        self._toggle([] if self.selected is None else self.keys_in(self.selected))

    def action_mark_rest(self) -> None:
        self._toggle([key for item in self.items[self._index :] for key in self.keys_in(item)])

    def action_clear(self) -> None:
        if self._filter:
            self.hold_selection()  # What was found stays selected.
        else:
            self.marked = []
        super().action_clear()

    def check_action(self, action: str, parameters: tuple[object, ...]) -> bool | None:
        return (action == "clear" and bool(self.marked)) or super().check_action(action, parameters)
