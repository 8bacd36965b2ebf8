"""The cockpit: it composes the panes, hands them snapshots, and routes keys."""

import math
from collections.abc import Hashable, Iterable, Sequence
from typing import Any

from textual.app import ComposeResult, SystemCommand
from textual.binding import Binding
from textual.screen import Screen

from pitboard.backends.actions.action import Outcome
from pitboard.backends.all_actions import ACTIONS
from pitboard.backends.cockpit import Cockpit, OpenPath
from pitboard.backends.model.chain import Chain
from pitboard.backends.model.comparison import MetricTarget
from pitboard.backends.model.host import LOCAL
from pitboard.backends.model.job import Job
from pitboard.backends.model.problem import Problem
from pitboard.backends.model.run import Run
from pitboard.tui.alerting import announce
from pitboard.tui.board import Board
from pitboard.tui.frame import Frame
from pitboard.tui.inspection import Inspection
from pitboard.tui.job_rows import sweep_key
from pitboard.tui.keyboard.hints import key_now
from pitboard.tui.keyboard.keys import app_keys, keyless_commands
from pitboard.tui.kinds import KINDS
from pitboard.tui.layout import VIEWS
from pitboard.tui.panes.checkpoints import CheckpointsPane
from pitboard.tui.panes.compare import ComparePane
from pitboard.tui.panes.curves import foremost
from pitboard.tui.panes.host_details import GpuHistoryPane, HostDetailsPane
from pitboard.tui.panes.hosts import HostsPane
from pitboard.tui.panes.instances import InstancesPane
from pitboard.tui.panes.job_table import successors
from pitboard.tui.panes.jobs import JobsPane
from pitboard.tui.panes.leftovers import LeftoversPane
from pitboard.tui.panes.spot import PriceChartPane, PricesPane
from pitboard.tui.panes.summary import summary
from pitboard.tui.selection import ScreenSelection, sole_job
from pitboard.tui.widgets.bars import KeyBar, TitleBar
from pitboard.tui.widgets.table import Table

COMMON_TABS = ("Overview", "Jobs", "Hosts", "Spot", "Instances", "Compare")
TABS = (*COMMON_TABS, *(title for kind in KINDS.values() for title in kind.views))
KIND_OF_VIEW = {title.lower(): name for name, kind in KINDS.items() for title in kind.views}
DAYS = (1, 7, 30, 90)
NOTHING_READ = Run()
JOB_PANES = ("jobs", "job", "log", "curves", "checkpoints", "compare")
JOB_VIEWS = ("log", "curves", "checkpoints")


class CockpitApp(Frame):
    BINDINGS = [
        *app_keys(),
        *(
            Binding(str(number), f"tab({tab.lower()!r})", tab, show=False)
            for number, tab in enumerate(TABS, 1)
        ),
        *(key for kind in KINDS.values() for key in kind.keys),
        Binding("t", "target", "Target", tooltip="Set the target to compare by"),
        Binding(
            "i", "inspect('doctor')", "Doctor", show=False, tooltip="What the host has, and what is amiss"
        ),
        Binding("p", "inspect('processes')", "Processes", show=False, tooltip="All that runs on the host"),
        Binding(
            "f",
            "view('checkpoints')",
            "Checkpoints",
            show=False,
            tooltip="The job's saves, and its use of the disk",
        ),
        Binding(
            "d",
            "diff",
            "Diff",
            show=False,
            tooltip="Two marked jobs' source, flags and packages, or a job's and its parent's",
        ),
        Binding(
            "u", "stacks", "Stacks", show=False, tooltip="Where each rank of the job is, and which is stuck"
        ),
        Binding("b", "alerts", "Alerts", show=False, tooltip="What needs attention, and what did"),
        Binding("r", "retry", "Refresh", show=False, tooltip="Try hosts and AWS again now"),
        Binding(
            "at", "history", "Command log", show=False, key_display="@", tooltip="Every command run for you"
        ),
    ]

    def __init__(
        self,
        cockpit: Cockpit,
        compare: Sequence[str] = (),
        target: MetricTarget | None = None,
        paths: Sequence[OpenPath] = (),
    ) -> None:
        """The Compare view opens on the jobs with the ids in `compare`, and the runs of `paths`."""
        super().__init__(cockpit, "compare" if compare or paths else "overview")
        self._paths = paths
        self.snapshot = cockpit.snapshot()
        self._shown_jobs: set[str] | None = None
        self.hosts, self.jobs = HostsPane(id="hosts"), JobsPane(id="jobs")
        self.instances, self.leftovers = InstancesPane(id="instances"), LeftoversPane(id="leftovers")
        self.prices, self.compare = PricesPane(id="prices"), ComparePane(self.metrics, self.curves)
        self.host, self.history = HostDetailsPane(id="host"), GpuHistoryPane(id="history")
        self.price_chart = PriceChartPane(self.prices)
        self.compare.subjects, self.compare.target = list(compare), target
        self.inspection, self.checkpoints = Inspection(self), CheckpointsPane(cockpit)
        self.kind_views = {
            title.lower(): make() for kind in KINDS.values() for title, make in kind.views.items()
        }
        kind_panes = [pane for view in self.kind_views.values() for pane in view.panes]
        self._job_panes = {*JOB_PANES, *(pane.id for pane in kind_panes)}
        self._layouts = VIEWS | {name: view.arrange for name, view in self.kind_views.items()}
        self.title_bar = TitleBar()
        self.key_bar = KeyBar(lambda: self.selection().allows)
        self.board = Board(
            *(self.hosts, self.host, self.history),
            *(self.prices, self.price_chart, self.instances, self.leftovers),
            *(self.jobs, self.details, self.compare, self.log_pane, self.metrics, self.curves, self.gpu_use),
            self.checkpoints,
            *kind_panes,
            *self.inspection.panes,
        )

    def compose(self) -> ComposeResult:
        yield from (self.title_bar, self.board, self.key_bar)

    def start_work(self) -> None:
        self.cockpit.on_alerts = lambda news: announce(self, news)
        self.cockpit.watch()
        self.cockpit.follow_open_paths()

    def _job_under_cursor(self) -> Job | None:
        """That of the selected card or process, or the one job that runs on the selected host or instance."""
        pane, item, snapshot = self.board.focused, self.hosts.selected, self.snapshot
        if process := self.inspection.process:
            return sole_job(snapshot, [self.inspection.host], [process.job])
        if item and pane in ("hosts", "host", "history"):
            return sole_job(snapshot, [item.host.name], item.gpu.jobs if item.gpu else None)
        if pane == "instances" and (instance := self.instances.selected):
            return sole_job(snapshot, [host.name for host in snapshot.hosts if host.instance == instance.id])
        return None

    @property
    def _table(self) -> ComparePane | JobsPane:
        """The one whose selected row the other panes show."""
        return self.compare if self.home_view == "compare" and self.view != "checkpoints" else self.jobs

    def _jobs_with(self, ids: Iterable[Hashable]) -> list[Job]:
        rows = filter(None, map(self.jobs.rows.get, ids))
        return [job for row in rows for job in row.runs]

    def selection(self) -> ScreenSelection:
        pane, item, places = self.board.focused, self.hosts.selected, self.board.places
        on_job = pane in self._job_panes
        job = self._table.job if on_job else self._job_under_cursor()
        # Marks and whole sweeps count only where their table can be seen.
        table = self._table
        in_table = on_job and table.id in places and pane != "checkpoints"
        row = self.jobs.selected if in_table and table is self.jobs else None
        return ScreenSelection(
            self.cockpit,
            job=job,
            sweep=row if row and row.sweep else None,
            marked=tuple(self._jobs_with(table.marked)) if in_table else (),
            host=self.inspection.host or (job.host if job and on_job else item.host.name if item else LOCAL),
            process=self.inspection.process,
            checkpoint=self.checkpoints.selected if pane == "checkpoints" else None,
            instance=self.instances.selected if pane == "instances" else None,
            price=self.prices.selected if self.board.places.keys() & {"prices", "price-chart"} else None,
        )

    def show_panes(self) -> None:
        before, snapshot = self.snapshot, self.cockpit.snapshot()
        self.snapshot, self.jobs.leaders.window = snapshot, self.curves.window
        if snapshot.jobs != before.jobs and (new_ids := successors(before, snapshot)):
            self.jobs.follow(new_ids)
            self.compare.follow(new_ids)
        with self.updating(self.hosts):
            self.hosts.update(snapshot)
        with self.updating(self.host):
            self.host.update(self.hosts.selected if self.view == "hosts" else None, snapshot.now)
        with self.updating(self.history):
            self.history.update(self.hosts.selected if self.view == "hosts" else None)
        with self.updating(self.prices):
            self.prices.update(snapshot, every_zone=self.view == "spot")
        with self.updating(self.price_chart):
            self.price_chart.update(snapshot)
        with self.updating(self.instances):
            self.instances.update(snapshot, roomy=self.view == "instances")
        with self.updating(self.leftovers):
            self.leftovers.update(snapshot)
        with self.updating(self.jobs):
            self.jobs.update(snapshot)
        self._show_runs()
        tab = next(tab for tab in TABS if tab.lower() == self.home_view)
        parts, brief = summary(snapshot, self.cockpit.read_only, self.under_way.values(), self.cockpit.alerts)
        stopped = self.stopped_work()
        self.title_bar.show(self._tabs_offered(), tab, parts + stopped, None if stopped else brief)
        width = self.size.width - 4
        needs = {
            name: pane.wanted_height for name, pane in self.board.panes.items() if isinstance(pane, Table)
        }
        needs |= {"job": len(self.details.rows(width)), "host": len(self.host.rows(width))}
        with self.updating(*self.inspection.panes):
            needs |= self.inspection.update(snapshot.now)
        self.board.arrange_view(
            self._layouts[self.view],
            needs | {"gpu-use": self.curves.has_gpu_use, "aws": bool(snapshot.prices)},
        )
        self.cockpit.look_at(self._table.job if "job" in self.board.places else None)
        self.key_bar.redraw()

    def _tabs_offered(self) -> Sequence[str]:
        """A kind's tab is left off the end while it has no job."""
        count = len(COMMON_TABS)
        for number, (name, view) in enumerate(self.kind_views.items(), count + 1):
            if name == self.home_view or any(map(view.is_for, self.snapshot.jobs)):
                count = number
        return TABS[:count]

    def _show_curves(self) -> list[Chain]:
        snapshot, row = self.snapshot, self.jobs.selected
        if self._table is self.compare:
            chains = list(map(snapshot.chain, self._jobs_with(self.compare.subjects)))
            chains += (Chain((leg,)) for path in self._paths for leg in path.runs)
            self.compare.update(chains, snapshot.now)
            return chains
        chains, job = list(map(snapshot.chain, row.runs if row else ())), self.jobs.job
        if not self.board.places.keys() & {"curves"} and self.view != "curves" and chains[1:]:
            chains = [snapshot.chain(job)] if job else []
        best = row.runs.index(job) if row and job and chains[1:] else 0
        colours = foremost(range(len(chains)), best) if chains[1:] else None
        self.curves.update(chains, "The selected job's curves appear here.", None, best, colours)
        return chains

    def _show_runs(self) -> None:
        snapshot, chains = self.snapshot, list[Chain]()
        with self.updating(self.curves, self.metrics, self.gpu_use, self.compare):
            chains = self._show_curves()
        job, row = self._table.job, self.jobs.selected
        ids = {leg.job.id for chain in chains for leg in chain.legs if leg.job}
        if self._shown_jobs != (ids := ids | {*self.jobs.wanted_logs(), *([job.id] if job else [])}):
            self._shown_jobs = ids
            self.cockpit.show_jobs(ids)
        run = snapshot.runs.get(job.id, NOTHING_READ) if job else NOTHING_READ
        with self.updating(self.details):
            if row and row.sweep:
                self.details.update_for_sweep(row, self.jobs.leader_of(row))
            else:
                self.details.update(job, run, snapshot.now, snapshot.hosts)
        with self.updating(self.checkpoints):
            self.checkpoints.update(job if self.view == "checkpoints" else None)
        if view := self.kind_views.get(self.view):
            with self.updating(*view.panes):
                view.update(snapshot.chain(job) if job else None)
        with self.updating(self.log_pane):
            if job:
                self.log_pane.update(job.name, run, "Fetching the log…" if job.log_size else "No output.")
            else:
                self.log_pane.update(None, run, "The selected job's log appears here.")

    def action_cause(self) -> None:
        job = self.selection().need_job()
        run = self.snapshot.runs.get(job.id, NOTHING_READ)
        self.log_pane.go_to_cause(job.failure or (None if job.over else run.digest.failure), run)
        self.action_view("log")

    def check_action(self, action: str, parameters: tuple[object, ...]) -> bool | None:
        if action == "back":
            return self.view != "overview"
        return action != "target" or self.view == "compare"

    def get_system_commands(self, screen: Screen[Any]) -> Iterable[SystemCommand]:
        return [*super().get_system_commands(screen), *keyless_commands(self)]

    def action_view(self, view: str) -> None:
        """A job's own view shows the job of the selected row, whichever table that is in."""
        elsewhere = view in JOB_VIEWS and self.board.focused not in self._job_panes
        if elsewhere or (view == "checkpoints" and self._table is self.compare):
            selection = self.selection()
            if selection.job or "jobs" not in self.board.places:
                self.jobs.select(selection.need_job().id)
        super().action_view(view)

    def _choose_what_to_compare(self) -> None:
        """The marked jobs, or else the selected sweep. With neither, the last comparison stays."""
        row = self.jobs.selected
        if self.jobs.marked:
            self.compare.choose(self.jobs.marked)
        elif row and row.sweep:
            whole = len(row.inside) == len(self.jobs.rows[row.id].inside)
            self.compare.choose([row.id] if whole else self.jobs.keys_in(row))
        elif row and row.job.sweep and row.job not in self._jobs_with(self.compare.subjects):
            self.compare.choose([key] if (key := sweep_key(row.job.sweep)) in self.jobs.rows else [row.id])

    def _open_tab(self, view: str) -> None:
        self.home_view = view
        super().action_view(view)

    def action_tab(self, view: str) -> None:
        if view == "compare" and self.home_view != view:
            self._choose_what_to_compare()
        if kind := self.kind_views.get(view):
            jobs = filter(None, [self.jobs.job, *self.snapshot.jobs])
            if (job := next(filter(kind.is_for, jobs), None)) and job != self.jobs.job:
                self.jobs.select(job.id)
        self._open_tab(view)

    def action_open_job(self) -> None:
        self.jobs.select(self.selection().need_job().id)
        self._open_tab("jobs")

    async def action_back(self) -> None:
        self._open_tab("overview" if self.view == self.home_view else self.home_view)

    def action_act(self, name: str, kind: str = "") -> None:
        from pitboard.tui.acting import begin  # not for the first frame

        table = self._table
        table.hold_selection()
        action, selection = ACTIONS[name], self.selection()
        acted_on = {job.id for job in selection.jobs_for(action) if action.subject == "job"}

        def show(outcome: Outcome) -> None:
            if action.several and selection.marked:  # or the next key would act on them too
                table.marked = [key for key in table.marked if key not in acted_on]
            self._show_outcome(outcome, acted_on)

        begin(self, action, selection, kind or KIND_OF_VIEW.get(self.view, ""), show)

    def _show_outcome(self, outcome: Outcome, acted_on: set[str]) -> None:
        if outcome.compare:
            sweep = outcome.compare[0].sweep if outcome.compare[1:] else None
            keys = [sweep_key(sweep)] if sweep else [job.id for job in outcome.compare]
            self.jobs.select(keys[0])
            self.compare.choose(keys)
            self._open_tab("compare")
        elif outcome.job and outcome.job.id not in acted_on:
            self.jobs.select(outcome.job.id)
        said = outcome.message.splitlines()  # The log of commands has them all.
        self.tell("; ".join(said if len(said) < 4 else [*said[:2], f"and {len(said) - 2} more"]))
        self.checkpoints.expire()
        self.update_panes()

    async def action_quit(self) -> None:
        from pitboard.tui.dialogs.confirm import QuitQuestion  # not for the first frame

        if self.under_way and not isinstance(self.screen, QuitQuestion):
            self.push_screen(QuitQuestion(self.under_way), lambda agreed: self.exit() if agreed else None)
        else:
            self.exit()

    def action_inspect(self, view: str) -> None:
        self.inspection.open(view, self.selection().open_host())

    def action_retry(self) -> None:
        self.cockpit.refresh()
        self.tell("Trying hosts and AWS again.")

    def action_alerts(self) -> None:
        from pitboard.tui.dialogs.alerts import AlertsPage  # not for the first frame

        self.push_screen(AlertsPage())

    def action_diff(self) -> None:
        from pitboard.tui.dialogs.difference import DifferencePage  # not for the first frame

        jobs = self._jobs_with(self._table.marked)
        if self._table is self.compare and not jobs:  # The selected one against the best of the others.
            jobs = [row.job for row in self.compare.items if row.job]
        if len(jobs) != 2 and (job := self.selection().job):
            others = [each for each in jobs if each.id != job.id] or self.snapshot.ancestry(job)[-2:-1]
            jobs = [*others[:1], job]
        if len(jobs) != 2:
            raise Problem("a diff needs two jobs", f"mark them with {key_now('Space')}")
        self.push_screen(DifferencePage(self.cockpit, *sorted(jobs, key=lambda job: job.started or math.inf)))

    def action_stacks(self) -> None:
        from pitboard.tui.dialogs.stacks import StacksPage  # not for the first frame

        if not (job := self.selection().job):
            raise Problem("no job is selected")
        self.push_screen(StacksPage(self.cockpit, job))

    def action_history(self) -> None:
        from pitboard.tui.dialogs.pages import history_page  # not for the first frame

        self.push_screen(history_page(list(self.cockpit.history)))

    def action_target(self) -> None:
        from pitboard.tui.dialogs.settings import target_form  # not for the first frame

        def choose(target: MetricTarget | None) -> None:
            self.compare.target = target
            self.update_panes()

        self.push_screen(target_form(self.compare.target, self.metrics.selected, choose))

    def action_days(self) -> None:
        query = self.cockpit.price_query
        days = next((days for days in DAYS if days > query.days), DAYS[0])
        self.cockpit.watch_prices(query.types, query.regions, days)

    def action_edit_prices(self) -> None:
        from pitboard.tui.dialogs.settings import prices_form  # not for the first frame

        self.push_screen(prices_form(self.cockpit))

    def action_open_instance(self) -> None:
        self.hosts.select((self.selection().open_host(), None))
        self.action_tab("hosts")
