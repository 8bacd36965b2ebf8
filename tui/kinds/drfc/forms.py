"""The forms for launching and incrementing DeepRacer, with its three custom files an editor away."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from textual.binding import Binding
from textual.strip import Strip
from textual.widget import Widget

from pitboard.backends.actions.action import Action, Values
from pitboard.backends.all_actions import INCREMENT, LAUNCH
from pitboard.backends.model import race_options as given
from pitboard.backends.model.option import HOST, Option
from pitboard.backends.model.problem import Problem
from pitboard.tui.dialogs.action_form import ActionForm, presets_now
from pitboard.tui.dialogs.dialog import problem_lines
from pitboard.tui.dialogs.fields import labelled
from pitboard.tui.look import LOOK
from pitboard.tui.selection import ScreenSelection
from pitboard.tui.terminal.outside import edit_text
from pitboard.tui.widgets.outside_text import ink, line_of
from pitboard.tui.widgets.picker import Picker
from pitboard.tui.work import CarryOut

USUAL_FOLDER = "~/deepracer-for-cloud"
AS_SET = "as in run.env"


def _kept(*options: Option) -> list[Option]:
    return [replace(option, help=AS_SET) for option in options]


class FilePicker(Picker):
    BINDINGS = [Binding("e,enter", "screen.edit", "Edit")]


class RaceForm(ActionForm):
    """Edits are held here until the plan runs, so a file that fails its check loses no typing."""

    keys = "↑↓ fields · ←→ choices · e edits a file · Enter goes ahead · Esc cancels"

    def __init__(
        self,
        action: Action,
        selection: ScreenSelection,
        carry_out: CarryOut,
        options: Sequence[Option],
        start: Values,
    ) -> None:
        # The choice stands in for the option's own check, which knows nothing of AS_SET.
        options = [
            replace(each, parse=str) if each.name in ("race_type", "checkpoint") else each for each in options
        ]
        presets = {
            f"preset {name}": {**start, **preset}
            for name, preset in presets_now(selection.cockpit).items()
            if action is LAUNCH and preset.get("drfc")
        }
        starts = {"blank": start, **presets} if presets else {"": start}
        super().__init__(action, selection, carry_out, options, starts)
        self.heading = f"{action.title} DeepRacer"
        self.fields["race_type"] = Picker([AS_SET, *given.RACE_TYPES], id="race_type")
        self._file = FilePicker(given.CUSTOM_FILES, id="file")
        self._edits: dict[str, str] = {}

    def rows(self) -> list[Widget]:
        return [*super().rows(), labelled("Edit", self._file)]

    def values(self) -> dict[str, Any]:
        values = {name: None if value == AS_SET else value for name, value in super().values().items()}
        return values | {"files": dict(self._edits)}

    def preface(self, values: Values) -> tuple[list[Strip], bool]:
        edited = [line_of("Edited: ", ink(", ".join(self._edits), LOOK.good))] if self._edits else []
        return edited, bool(values.get("job") or values.get("drfc"))

    def action_edit(self) -> None:
        self.app.run_worker(self._edit(self._file.value))

    async def _edit(self, name: str) -> None:
        try:
            before = self._edits.get(name)
            if before is None:
                before = await self.cockpit.custom_file(self.values(), name)
            if (after := edit_text(self.app, name, before)) != before:
                self._edits[name] = after
        except Problem as problem:
            self.note.show(problem_lines(self._field_names().problem(problem)))
        else:
            self._replan()


class RaceLaunchForm(RaceForm):
    AUTO_FOCUS = "#prefix"

    def __init__(self, selection: ScreenSelection, carry_out: CarryOut) -> None:
        host = selection.open_host()
        jobs = [*filter(None, [selection.job]), *selection.cockpit.snapshot().jobs]
        known = next(
            (job.drfc.config for job in jobs if job.host == host and job.drfc and job.drfc.config), None
        )
        options = [
            *(HOST, given.DRFC, *_kept(given.PREFIX, given.TRACK, given.RACE_TYPE, given.WORKERS)),
            replace(given.PRETRAINED, help=f"{AS_SET}; a prefix, or none"),
        ]
        start = {"host": host, "drfc": (known or USUAL_FOLDER).removesuffix("/run.env")}
        if known and "/experiments/" in known:
            start["drfc"] = known
        super().__init__(LAUNCH, selection, carry_out, options, start)
        self.fields["host"] = Picker(self.cockpit.host_names(), id="host")


class RaceIncrementForm(RaceForm):
    AUTO_FOCUS = "#checkpoint"

    def __init__(self, selection: ScreenSelection, carry_out: CarryOut) -> None:
        options = [
            given.KIND,
            replace(given.PRETRAINED, help="the newest that holds a checkpoint"),
            Option("name", "New prefix", "the next free number", "N"),
            *_kept(given.TRACK, given.RACE_TYPE, given.WORKERS),
            replace(given.UPLOAD, help="custom_files, as they are on the host"),
        ]
        super().__init__(INCREMENT, selection, carry_out, options, {"job": selection.need_job()})
        self.fields["checkpoint"] = Picker(["last", "best"], id="checkpoint")
