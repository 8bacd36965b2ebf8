"""The forms for launching and for incrementing."""

import os
import re
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

from textual.strip import Strip
from textual.widgets import Input

from pitboard.backends.actions.action import Values
from pitboard.backends.all_actions import INCREMENT, LAUNCH
from pitboard.backends.cockpit import Cockpit
from pitboard.backends.logs.sanitise import plain
from pitboard.backends.model.copy_options import COPY_OPTIONS
from pitboard.backends.model.host import LOCAL
from pitboard.backends.model.liblinear_options import LIBLINEAR_OPTIONS
from pitboard.backends.model.option import LAUNCH_OPTIONS
from pitboard.backends.model.plan import Plan
from pitboard.backends.model.problem import Problem
from pitboard.backends.model.queue_options import QUEUE_OPTIONS
from pitboard.backends.model.race_options import RACE_INCREMENT_OPTIONS
from pitboard.backends.model.slurm_options import SLURM_OPTIONS
from pitboard.backends.model.sweep_options import ANY_HOST, EACH, SHARE
from pitboard.tui.dialogs.action_form import COMMAND_KINDS, ActionForm
from pitboard.tui.dialogs.dialog import problem_lines
from pitboard.tui.look import LOOK
from pitboard.tui.selection import ScreenSelection
from pitboard.tui.widgets.multi_picker import MultiPicker
from pitboard.tui.widgets.outside_text import ink, line_of
from pitboard.tui.widgets.picker import Picker
from pitboard.tui.work import CarryOut

NEWEST, BLANK = "automatic", "blank"
SWEEP = replace(EACH, label="Sweep", help="such as lr=1e-4,1e-3 seed=1,2, to fill in {lr} and {seed}")
EVERYDAY = ("host", "gpus", "cwd", "setup", "command", "each", "any_host", "name")
_OPTIONS = {
    each.name: each
    for each in (*LAUNCH_OPTIONS, SHARE, *COPY_OPTIONS, *QUEUE_OPTIONS, *SLURM_OPTIONS, SWEEP, ANY_HOST)
}
FIELDS = tuple(_OPTIONS[name] for name in dict.fromkeys([*EVERYDAY, *_OPTIONS]))
_FOR_SLURM = (*EVERYDAY[:5], "slurm", "partition", "time", "nodes", "sbatch_args", "each", "name")
SLURM_FIELDS = tuple(_OPTIONS[name] for name in dict.fromkeys([*_FOR_SLURM, *_OPTIONS]))
# Not a shell's ${NAME}, nor what the host fills in.
PLACEHOLDER = re.compile(r"(?<![$\\{])\{(?!(?:name|gpus|checkpoint|experiment)\})([A-Za-z_][\w.-]*)\}")


def _recent_starts(cockpit: Cockpit, host: str) -> tuple[dict[str, Values], bool]:
    """The last launch on the selected host or else on any, and whether the form should open on it.

    It should not if another host is selected, or if that launch was of another project than this folder's.
    """
    here, elsewhere = cockpit.recent_launches()
    fits = (each for each in [*here, *elsewhere] if host in cockpit.hosts_of(each.values.get("host")))
    # This machine is selected until the user selects something.
    recent = (host != LOCAL and next(fits, None)) or next(iter([*here, *elsewhere]), None)
    if not recent:
        return {}, False
    hosts = cockpit.hosts_of(recent.values.get("host"))
    variants = cockpit.config.presets.get(recent.preset or "", {}).get("variants")
    values = recent.values | ({"variants": variants} if variants else {})
    is_usable = set(hosts) <= set(cockpit.host_names()) and bool(variants) == bool(recent.preset)
    is_ours = recent in here or not cockpit.in_a_project()
    label = "folder just copied" if recent.copied else "last launch"
    return {label: values}, is_usable and is_ours and host in (LOCAL, *hosts)


class LaunchForm(ActionForm):
    AUTO_FOCUS = "#command"
    DEFAULT_CLASSES = "planning commanding"
    unfolded = len(EVERYDAY)

    def __init__(self, selection: ScreenSelection, carry_out: CarryOut) -> None:
        cockpit, job = selection.cockpit, selection.job
        self._host = selection.open_host()
        self._presets_problem: str | None = None
        self._before_spreading: tuple[str, str] | None = None  # the Host field, and what it became
        presets = self._preset_starts(cockpit)
        recent, opens_on_it = _recent_starts(cockpit, self._host)
        host = cockpit.snapshot().host(self._host)
        for_slurm = {"slurm": True} if host and host.figures.slurm else {}
        blank: dict[str, Values] = {
            BLANK: {"host": self._host, **cockpit.project_values(self._host), **for_slurm}
        }
        starts = recent | blank if opens_on_it else blank | recent
        if job and job.arguments and cockpit.kind_of({"job": job}) in COMMAND_KINDS:
            starts |= cockpit.ways_to_copy(job)
        super().__init__(
            LAUNCH, selection, carry_out, SLURM_FIELDS if for_slurm else FIELDS, starts | presets
        )
        self.suggest("after", self._unfinished, after=["host"])
        self.suggest("setup", self.cockpit.setup_lines, after=["host"])
        self.fields["host"] = MultiPicker([*cockpit.host_names(), *cockpit.rented_groups()], id="host")

    def _preset_starts(self, cockpit: Cockpit) -> dict[str, Values]:
        try:
            cockpit.read_presets()
            self._presets_problem = None
        except Problem as problem:
            self._presets_problem = problem.message
        return {
            # not the host of the preset before it
            f"preset {name}": {
                "host": self._spread(cockpit) if preset.get("any_host") else self._host,
                **preset,
            }
            for name, preset in cockpit.config.presets.items()
        }

    def _spread(self, cockpit: Cockpit) -> str:
        """The hosts that "Any host" stands for when none is marked."""
        hosts = [host for host in cockpit.snapshot().hosts if not host.problem]
        with_cards = [host for host in hosts if host.figures.gpus or host.at is None]
        return ",".join(host.name for host in with_cards or hosts) or self._host

    def on_screen_resume(self) -> None:
        self.offer_starts(self._preset_starts(self.cockpit))

    def on_descendant_focus(self) -> None:
        if self.focused is self._start_choice:
            self.offer_starts(self._preset_starts(self.cockpit))

    def fill(self, values: Values) -> None:
        super().fill(values)
        self._before_spreading = None
        if self.focused is not self._start_choice and isinstance(field := self.fields["command"], Input):
            field.select_all()  # The form has just opened: typing replaces the last command.

    def on_picker_changed(self, event: Picker.Changed) -> None:
        if event.picker.id == "any_host":
            self._mark_hosts(event.picker.value == "yes")
        if event.picker.id in ("host", "any_host"):
            self._offer_copy()

    def _mark_hosts(self, anywhere: bool) -> None:
        field = self.fields["host"]
        if anywhere and not self.cockpit.hosts_of(field.value)[1:]:
            self._before_spreading = field.value, self._spread(self.cockpit)
            field.value = self._before_spreading[1]
        elif not anywhere and self._before_spreading and field.value == self._before_spreading[1]:
            field.value = self._before_spreading[0]

    def _offer_copy(self) -> None:
        """The offer of a copy follows the host, until the user has typed a folder."""
        is_untouched = all(self.fields[name].value == self._filled[name][1] for name in ("copy", "cwd"))
        start = self._starts[self._start_choice.value]
        has_no_place = self._start_choice.value == "last launch" and not any(
            start.get(name) for name in ("copy", "cwd", "code_of")
        )
        if is_untouched and (self._start_choice.value == BLANK or (has_no_place and start["host"] == LOCAL)):
            offered = self.cockpit.project_values(self.fields["host"].value)
            for name in ("copy", "cwd"):
                self.put(name, offered.get(name, ""))

    async def _unfinished(self, host: str) -> list[str]:
        return [job.name for job in self.cockpit.snapshot().jobs if job.host == host and not job.over]

    def _cautions(self, values: Values) -> Iterator[Strip]:
        if self._presets_problem:
            yield ink(f" ! The presets are as they were last read: {self._presets_problem}", LOOK.warning)
        named = PLACEHOLDER.findall(" ".join(values.get("command") or ()))
        if unfilled := [name for name in named if name not in (values.get("each") or ())]:
            said = f'{{{unfilled[0]}}} is passed as it is, unless "{SWEEP.label}" has {unfilled[0]}=V1,V2'
            yield ink(f" ! {said}", LOOK.warning)

    def preface(self, values: Values) -> tuple[list[Strip], bool]:
        snapshot, names = self.cockpit.snapshot(), self.cockpit.hosts_of(values["host"])
        parts: list[Strip] = []
        for name in names:
            host = snapshot.host(name)
            if host and (problem := host.problem) and not values["any_host"]:
                return problem_lines(problem.at(name) if names[1:] else problem), False
            if host is None or not host.up:  # A preset may name one that is not watched yet.
                continue
            cards = [gpu for gpu in host.figures.gpus if (gpu.can_share if values["share"] else gpu.free)]
            free = ", ".join(f"{gpu.index} {gpu.short_name}" for gpu in cards)
            free = (
                f"{len(cards)} of {len(host.figures.gpus)}"
                if cards[1:] and (names[1:] or cards[2:])
                else free
            )
            if (cluster := host.figures.slurm) and not host.figures.gpus:
                free = ", ".join(
                    f"{each.gpus_free} in {each.name}" for each in cluster.partitions if each.gpus_free
                )
            label = f"{' · ' if parts else 'Free GPUs on '}{name}: "
            parts.append(line_of(label, ink(free, LOOK.good) if free else ink("none")))
        return [line_of(*parts), *self._cautions(values)], self.names_work(values)

    def carried_out(self, values: Values, plan: Plan) -> None:
        self.cockpit.note_launch(values)


class IncrementForm(ActionForm):
    AUTO_FOCUS = "#arguments"
    DEFAULT_CLASSES = "planning commanding"

    def __init__(self, selection: ScreenSelection, carry_out: CarryOut) -> None:
        job = selection.need_job()
        start = {
            "job": job,
            "arguments": job.arguments,
            "checkpoints": job.checkpoints,
            "resume_with": job.resume_with,
            **dict.fromkeys(job.inferred),
        }
        options = [
            option
            for option in INCREMENT.options
            if option not in (INCREMENT.trailing, *RACE_INCREMENT_OPTIONS, *LIBLINEAR_OPTIONS)
        ]
        super().__init__(INCREMENT, selection, carry_out, options, {job.name: start})
        self._from = self.fields["checkpoint"] = Picker([NEWEST], id="checkpoint")
        self._paths: dict[str, str] = {}
        origin = job.copy.get("origin") if job.copy else self.cockpit.project_values(job.host).get("copy")

        async def folders() -> list[str]:
            return [origin] if origin else []

        self.suggest("copy", folders)

    def values(self) -> dict[str, Any]:
        return super().values() | {"checkpoint": self._paths.get(self._from.value)}

    def planned(self, plan: Plan) -> None:
        for name in plan.details.get("inferred", ()):
            if isinstance(field := self.fields[name], Input):
                field.placeholder = f"inferred: {plain(plan.details[name]).strip() or 'nothing is needed'}"
        paths = plan.details["choices"]
        names = [os.path.basename(path) for path in paths]
        self._paths |= zip(names if len(set(names)) == len(names) else paths, paths, strict=True)
        self._from.offer([NEWEST, *(name for name, path in self._paths.items() if path in paths)])
