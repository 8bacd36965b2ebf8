"""What a kind of job can add to the screen. Each part is optional."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, Protocol

from textual.binding import Binding
from textual.geometry import Region
from textual.screen import Screen
from textual.strip import Strip

from pitboard.backends.model.chain import Chain
from pitboard.backends.model.host import Host
from pitboard.backends.model.job import Job
from pitboard.backends.model.run import Run
from pitboard.tui.layout import Needs, Places
from pitboard.tui.selection import ScreenSelection
from pitboard.tui.widgets.pane import Pane
from pitboard.tui.work import CarryOut

MakeForm = Callable[[ScreenSelection, CarryOut], Screen[Any]]
RowCells = dict[str, Strip]  # by column title


class KindView(Protocol):
    """A tab of its own, which shows the selected job. The launch key there launches this kind."""

    @property
    def panes(self) -> Sequence[Pane]: ...

    def is_for(self, job: Job) -> bool:
        """The title bar offers the tab while there is such a job."""

    def arrange(self, area: Region, needs: Needs) -> Places: ...

    def update(self, chain: Chain | None) -> None: ...


class KindScreen:
    """The methods are called for every job, since one may be of several kinds: LIBLINEAR on many nodes."""

    keys: Sequence[Binding] = ()  # that work everywhere
    views: Mapping[str, Callable[[], KindView]] = {}  # by the tab's title

    def forms(self) -> Mapping[str, MakeForm]:
        """By action: in place of the usual launch and increment forms, and for the kind's own actions."""
        return {}

    def host_label(self, job: Job) -> str | None:
        """For the jobs table, in place of the host's name."""
        return None

    def note(self, job: Job) -> str | None:
        """For the jobs table, in place of the job's own."""
        return None

    def remark(self, job: Job, run: Run) -> Strip | None:
        """For the jobs table, in place of the figures."""
        return None

    def figures(self, job: Job, run: Run, usual: RowCells) -> RowCells:
        """For the jobs table: the progress, the metric and its trend."""
        return usual

    def state_lines(self, job: Job) -> Iterable[Strip]:
        """For the details, below the state."""
        return ()

    def place_lines(self, job: Job, hosts: Sequence[Host]) -> Iterable[Strip]:
        """For the details: where the job runs, in place of the list of its GPUs."""
        return ()
