"""A form that shows its action's plan as it is typed."""

import asyncio
import contextlib
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from typing import Any
from weakref import WeakKeyDictionary

from textual.binding import Binding
from textual.strip import Strip
from textual.widget import Widget
from textual.widgets import Input

from pitboard.backends.actions.action import Action, Risk, Values
from pitboard.backends.all_actions import LAUNCH
from pitboard.backends.cockpit import Cockpit
from pitboard.backends.logs.sanitise import plain
from pitboard.backends.model.option import Option, command
from pitboard.backends.model.plan import Plan
from pitboard.backends.model.problem import Problem
from pitboard.tui.dialogs.dialog import Note, command_line, plan_lines, problem_lines
from pitboard.tui.dialogs.field_names import FieldNames
from pitboard.tui.dialogs.fields import labelled
from pitboard.tui.dialogs.form import TYPING_PAUSE, Form
from pitboard.tui.dialogs.settings import preset_form
from pitboard.tui.dialogs.text_fields import TextField
from pitboard.tui.look import LOOK
from pitboard.tui.selection import ScreenSelection
from pitboard.tui.widgets.outside_text import clip, ink, line_of
from pitboard.tui.widgets.picker import Picker
from pitboard.tui.work import CarryOut, Work

DRAFT = "last typed"
SHORT = 32  # rows of a screen
COMMAND_KINDS = ("command", "multinode", "slurm")  # those that run a command typed into the form
_DRAFTS: WeakKeyDictionary[Cockpit, dict[object, Values]] = WeakKeyDictionary()  # in memory only


def presets_now(cockpit: Cockpit) -> Mapping[str, Values]:
    """As the files have them now, or as they last did if one is half edited."""
    with contextlib.suppress(Problem):
        cockpit.read_presets()
    return cockpit.config.presets


class ActionForm(Form):
    DEFAULT_CLASSES = "planning"
    BINDINGS = [Binding("ctrl+o", "save_preset", "Save as a preset")]
    keys = "↑↓ fields · ←→ choices · Enter goes ahead · Esc cancels"
    spare_rows = 0  # beyond those that a plan needs

    def __init__(
        self,
        action: Action,
        selection: ScreenSelection,
        carry_out: CarryOut,
        options: Sequence[Option],
        starts: Mapping[str, Values],
    ) -> None:
        """`starts` are ways to fill the form, by name. The first is used at once."""
        super().__init__(action.title, action.title, options, next(iter(starts.values())))
        self.action, self.cockpit, self._carry_out = action, selection.cockpit, carry_out
        if "preset" in self.fields:
            self.suggest("preset", self._preset_names)
        # What was typed and never carried out is offered again, for the same subject.
        subject = self._start.get(action.subject or "")
        ids = [getattr(each, "id", each) for each in self._start.get("jobs") or [subject]]
        self._draft_key = type(self).__name__, action.name, *ids
        self._drafts = _DRAFTS.setdefault(selection.cockpit, {})
        if draft := self._drafts.get(self._draft_key):
            starts = {name or "as suggested": each for name, each in starts.items()} | {DRAFT: draft}
        self._command = Note(id="command-line")
        self._starts, self._start_choice = starts, Picker(list(starts), id="start")
        self._start_row = labelled("Start from", self._start_choice)
        self._name_typed = TextField("typed") if action.risk is Risk.DESTROYS else None
        self._shown: tuple[dict[str, Any], Plan] | None = None
        self._pause = 0.0
        self._watched = set(self.cockpit.host_names())
        self._planning = self._hurried = False
        self.set_class(action.risk is Risk.DESTROYS, "dangerous")
        self.set_class(action.risk is Risk.SPENDS, "spending")

    async def _preset_names(self) -> list[str]:
        return list(presets_now(self.cockpit))

    def rows(self) -> list[Widget]:
        self._show_start_row()
        return [
            self._start_row,
            *super().rows(),
            *([labelled("Type the name", self._name_typed)] if self._name_typed else []),
        ]

    def body(self) -> Iterable[Widget]:
        return [*super().body(), self._command]

    def values(self) -> dict[str, Any]:
        return {**self._starts[self._start_choice.value], **super().values()}

    def offer_starts(self, starts: Mapping[str, Values]) -> None:
        """More ways to fill the form. The one in use stays as it is."""
        self._starts = {
            **self._starts,
            **starts,
            self._start_choice.value: self._starts[self._start_choice.value],
        }
        self._start_choice.offer(list(self._starts))
        self._show_start_row()

    def _show_start_row(self) -> None:
        self._start_row.display = self._start_choice.can_focus = len(self._starts) > 1

    def _field_names(self) -> FieldNames:
        commands = [self.fields[each.name].value for each in self.options if each.parse is command]
        return FieldNames(self.options, commands)

    def preface(self, values: Values) -> tuple[list[Strip], bool]:
        """Lines to show above the plan, and whether there is enough to make one."""
        return [], True

    def appendix(self, plan: Plan) -> list[Strip]:
        """Lines to show below the plan."""
        return []

    def planned(self, plan: Plan) -> None:
        if self._name_typed:
            self._name_typed.placeholder = f"type {plain(plan.details['name'])} to go ahead"

    def carried_out(self, values: Values, plan: Plan) -> None:
        """Called even if the form has been closed meanwhile."""

    def on_mount(self) -> None:
        # A fixed height, so that the fields stay put as the plan changes. Longer forms have longer plans.
        fields = len(self.query(".field")) - (not self._start_row.display)
        self.query_one("#box").styles.max_height = fields + (16 if fields < 5 else 20) + self.spare_rows
        self.note.show([line_of("Making the plan…")])
        self.call_after_refresh(self._replan)
        if self._name_typed:
            self._name_typed.focus()

    def on_unmount(self) -> None:
        """Drops the hosts that never answered, of those that looking at a preset connected to."""
        named = {name for start in self._starts.values() for name in self.cockpit.hosts_of(start.get("host"))}
        if not self.working and (new := named - self._watched):
            self.app.run_worker(self.cockpit.drop_unanswered(new))

    def on_picker_changed(self, event: Picker.Changed) -> None:
        if event.picker is self._start_choice:
            self.fill(self._starts[event.picker.value])
        self._replan()

    def on_input_changed(self, event: Input.Changed) -> None:
        if event.input is not self._name_typed:
            self._replan()

    def _replan(self) -> None:
        if not self.working:
            self._planning = True
            self.workers.cancel_node(self)
            self.run_worker(self._preview)  # type: ignore[arg-type]

    async def _preview(self) -> None:
        await asyncio.sleep(self._pause)
        self._pause = TYPING_PAUSE
        lines: list[Strip] = []
        same = ""
        try:
            values = self.values()
            lines, ready = self.preface(values)
            if ready:
                plan = await self.cockpit.plan(self.action, values)
                self._shown = values, plan
                self.planned(plan)
                lines += [*plan_lines(self._field_names().plan(plan)), *self.appendix(plan)]
                same = plan.command
                if self._hurried:
                    lines.insert(0, line_of(ink("Here is the plan. Enter now goes ahead.", LOOK.warning)))
        except Problem as problem:
            self._shown = None
            lines += problem_lines(self._field_names().problem(problem))
        self._planning = self._hurried = False
        self.note.show(lines)
        self.command = same
        line, width = command_line(same), self.note.size.width
        if self.has_class("commanding") and self.app.size.height < SHORT and line.cell_length > 1.7 * width:
            line = clip(line, width)  # Its field shows the command, and the plan needs the rows.
        self._command.show([line] if same else [])
        self.show_shortcuts()

    def shortcuts(self) -> list[tuple[str, str]]:
        return super().shortcuts() + [("ctrl+o", "Save preset")] * (self.action is LAUNCH)

    def names_work(self, values: Values) -> bool:
        """Whether a launch has a command, or is of a kind that needs none."""
        kind = self.cockpit.kind_of({**values, "each": None, "any_host": None})
        return bool(values.get("command")) or kind not in COMMAND_KINDS

    def action_save_preset(self) -> None:
        if self.action is not LAUNCH:
            raise Problem("only a launch can be saved as a preset", "^y copies this as a command")
        if not self.names_work(values := self.values()):
            raise Problem("there is nothing to save yet", "type a command first")
        self.app.push_screen(preset_form(self.app, values))

    def _keep_draft(self) -> None:
        typed = {
            option.name: self.typed(option)
            for option in self.options
            if self.fields[option.name].value != self._filled[option.name][1]
            and (isinstance(self.fields[option.name], Input) or self.fields[option.name].value != "no")
        }
        if any(isinstance(self.fields[name], Input) for name in typed) and not self._name_typed:
            self._drafts[self._draft_key] = {**self._starts[self._start_choice.value], **typed}

    def action_cancel(self) -> None:
        self._keep_draft()
        super().action_cancel()

    def work_succeeded(self) -> None:
        self._drafts.pop(self._draft_key, None)
        super().work_succeeded()

    def action_accept(self) -> None:
        try:
            values = self.values()
        except Problem as problem:
            self.note.show(problem_lines(problem))
            return
        shown_for, shown = self._shown or ({}, None)
        # Money is spent and work is stopped only by a plan that has been seen. What was just typed into
        # an increment's command is the one thing that the user need not be shown again.
        seen = shown and all(
            value == shown_for[name] for name, value in values.items() if name != "arguments"
        )
        if self.action.risk is not Risk.ADDS and not seen:
            if not self.working:
                self._hurried = True
                self.note.show(
                    [line_of("Making the plan… ", ink("Wait for it, then press Enter.", LOOK.warning))]
                )
            if not self._planning:  # Starting again at each Enter would put the plan off.
                self._replan()
        elif shown and self._name_typed and self._name_typed.value.strip() != shown.details["name"]:
            self._name_typed.focus()
            asked = problem_lines(Problem(f"type {shown.details['name']} to go ahead"))
            self.note.show([*asked, *plan_lines(self._field_names().plan(shown))])
        else:
            plan, names = shown if values == shown_for else None, self._field_names()

            async def go(work: Work) -> None:
                try:
                    made = plan or await self.cockpit.plan(self.action, values)
                    await self._carry_out(replace(made, question=names.plan(made).question), work)
                except Problem as problem:
                    raise names.problem(problem) from None
                self.carried_out(values, made)

            self._planning = False
            self.workers.cancel_node(self)
            self.work(plan.summary if plan else self.action.title, go)
