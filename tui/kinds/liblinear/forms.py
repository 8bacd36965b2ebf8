"""The forms for MPI LIBLINEAR, and for preparing the hosts that run it."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

from textual.strip import Strip

from pitboard.backends.actions.action import Action, Values
from pitboard.backends.all_actions import INCREMENT, LAUNCH, PREPARE
from pitboard.backends.model import liblinear_options as given
from pitboard.backends.model.host import LOCAL
from pitboard.backends.model.option import LAUNCH_OPTIONS, NAME, Option
from pitboard.tui.dialogs.action_form import ActionForm, presets_now
from pitboard.tui.selection import ScreenSelection
from pitboard.tui.widgets.outside_text import line_of
from pitboard.tui.widgets.picker import Picker
from pitboard.tui.work import CarryOut

SOLVERS = {f"{number} {name}": number for number, name in given.SOLVERS.items()}
HOSTS = next(option for option in PREPARE.options if option.name == "host")
USUAL = {option.name: option for option in LAUNCH_OPTIONS}
OWN = [replace(each, help=each.help.removeprefix("LIBLINEAR: ")) for each in given.LIBLINEAR_OPTIONS]
OWN[0] = replace(given.DATA, help="a LIBSVM file on the first host; it may be packed")


def _groups(selection: ScreenSelection, may_be_all: bool = True) -> list[str]:
    """Likely sets of hosts, the selected one's first."""
    snapshot = selection.cockpit.snapshot()
    known = list(selection.cockpit.rented_groups().items())
    known += [(",".join(job.hosts), job.hosts) for job in snapshot.jobs if job.hosts[1:]]
    remote = tuple(host.name for host in snapshot.hosts if host.name != LOCAL)
    chosen = selection.open_host()
    known += [(",".join(remote), remote)] if remote and may_be_all else []
    names = [name for name, hosts in sorted(known, key=lambda pair: chosen not in pair[1])]
    return list(dict.fromkeys([*names, chosen]))


class GroupForm(ActionForm):
    def offer_hosts(self, groups: Sequence[str]) -> None:
        async def source() -> Sequence[str]:
            return groups

        self.suggest("host", source)


class SolverForm(GroupForm):
    def __init__(
        self,
        action: Action,
        selection: ScreenSelection,
        carry_out: CarryOut,
        options: Sequence[Option],
        starts: Mapping[str, Values],
    ) -> None:
        self._solvers = dict(SOLVERS)
        for number in {start.get("solver") or 0 for start in starts.values()} - set(given.SOLVERS):
            self._solvers[str(number)] = number
        options = [
            replace(each, parse=self._solvers.get) if each.name == "solver" else each for each in options
        ]
        super().__init__(action, selection, carry_out, options, starts)
        self.heading = f"{action.title} MPI LIBLINEAR"
        self.fields["solver"] = Picker(list(self._solvers), id="solver")

    def fill(self, values: Values) -> None:
        label = next(name for name, number in self._solvers.items() if number == (values.get("solver") or 0))
        super().fill({**values, "solver": label})

    def preface(self, values: Values) -> tuple[list[Strip], bool]:
        if values["liblinear"]:
            return [], True
        return [line_of("Name the data file, and every host is checked before anything starts.")], False


class LiblinearLaunchForm(SolverForm):
    AUTO_FOCUS = "#liblinear"

    def __init__(self, selection: ScreenSelection, carry_out: CarryOut) -> None:
        groups, job = _groups(selection), selection.job
        starts: dict[str, Values] = {"blank": {"host": groups[0]}}
        if job and job.liblinear:
            starts[f"copy of {job.name}"] = selection.cockpit.values_to_copy(job)
        for name, preset in presets_now(selection.cockpit).items():
            if preset.get("liblinear"):
                starts[f"preset {name}"] = {"host": groups[0], **preset}
        options = [HOSTS, *OWN[:6], USUAL["cwd"], replace(NAME, help="by default the data's, with a number")]
        options += [*OWN[6:], *(USUAL[name] for name in ("setup", "env", "max_hours"))]
        super().__init__(LAUNCH, selection, carry_out, options, starts)
        self.offer_hosts(groups)


class LiblinearIncrementForm(SolverForm):
    AUTO_FOCUS = "#cost"

    def __init__(self, selection: ScreenSelection, carry_out: CarryOut) -> None:
        job = selection.need_job()
        start = {option.name: (job.liblinear or {}).get(option.name) for option in OWN} | {"job": job}
        options = [*OWN[:6], replace(NAME, help="by default the next number"), *OWN[6:]]
        super().__init__(INCREMENT, selection, carry_out, options, {"": start})


class PrepareForm(GroupForm):
    AUTO_FOCUS = "#source"

    def __init__(self, selection: ScreenSelection, carry_out: CarryOut) -> None:
        groups = _groups(selection, may_be_all=False)  # On some hosts nothing may be installed.
        super().__init__(PREPARE, selection, carry_out, PREPARE.options, {"": {"host": groups[0]}})
        self.offer_hosts(groups)
