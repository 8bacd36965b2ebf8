"""What the keys would act on now, and why one would not."""

from collections.abc import Sequence
from dataclasses import dataclass

from textual.binding import Binding

from pitboard.backends.actions.action import Action, Values
from pitboard.backends.actions.remove import REMOVE_JOBS
from pitboard.backends.all_actions import ACTIONS
from pitboard.backends.cockpit import READ_ONLY, Cockpit
from pitboard.backends.model.instance import Instance
from pitboard.backends.model.job import Job
from pitboard.backends.model.price import PriceHistory
from pitboard.backends.model.problem import Problem
from pitboard.backends.model.process import HostProcess
from pitboard.backends.model.saves import Checkpoint
from pitboard.backends.model.snapshot import Snapshot
from pitboard.tui.job_rows import JobRow
from pitboard.tui.keyboard.hints import key_now
from pitboard.tui.keyboard.key_names import action_named

SUGGESTED_BUDGET = 5.0  # so that the form opens on a whole plan


def _no_job() -> Problem:
    return Problem("no job is selected", f"{key_now('2')} shows the jobs, and {key_now('L')} launches one")


def sole_job(
    snapshot: Snapshot, hosts: Sequence[str | None], names: Sequence[str | None] | None = None
) -> Job | None:
    """The live job on these hosts, by one of these names, if there is just one."""
    found = [
        job
        for job in snapshot.jobs
        if (job.alive or job.state == "running")
        and set(hosts) & set(job.hosts)
        and (names is None or job.name in names)
    ]
    return found[0] if len(found) == 1 else None


@dataclass(frozen=True)
class ScreenSelection:
    cockpit: Cockpit
    job: Job | None  # only if it is on the screen
    host: str
    instance: Instance | None
    price: PriceHistory | None
    process: HostProcess | None = None
    checkpoint: Checkpoint | None = None
    sweep: JobRow | None = None  # if that is the selected row; `job` is then its best run
    marked: tuple[Job, ...] = ()

    def jobs_for(self, action: Action) -> Sequence[Job]:
        """The marked jobs, or else the sweep's, or else the one."""
        if action.several and self.marked:
            return self.marked
        if action.several and self.sweep and action is REMOVE_JOBS:  # Nothing of it is to be left.
            return self.sweep.jobs
        return self.sweep.runs if action.several and self.sweep else [self.job] if self.job else []

    def _objection_to_jobs(self, action: Action) -> Problem | None:
        if not (jobs := self.jobs_for(action)):
            return _no_job()
        if self.sweep and not action.several:
            return Problem(f"{action.title} takes one job, not a sweep", f"{key_now('→')} unfolds its runs")
        if not all(map(action.objection, jobs)):
            return None
        first = action.objection(jobs[0])
        if first and jobs[1:]:
            return Problem(f"{action.title} applies to none of these {len(jobs)} jobs", first.message)
        return first

    def need_job(self) -> Job:
        if self.job is None:
            raise _no_job()
        return self.job

    def objection(self, action: Action) -> Problem | None:
        if self.cockpit.read_only:
            return READ_ONLY
        if action.subject == "job":
            return self._objection_to_jobs(action)
        if action.subject == "instance" and not self.instance:
            return Problem("no instance is selected", f"{key_now('5')} shows the instances")
        if action.subject == "instance" and self.instance and self.instance.state == "terminated":
            # Its name may have passed to another, after a move or a new rental.
            reading = self.cockpit.snapshot().instances
            others = (each for each in (reading.value if reading else ()) if each.state != "terminated")
            if any(each.target == self.instance.target for each in others):
                return Problem(f"{self.instance.id} is terminated", f"select the live {self.instance.target}")
        if action.subject == "pid" and not self.process:
            return Problem("no process is selected", f"{key_now('p')} shows a host's processes")
        if action.subject == "type" and not self.price:
            return Problem("no instance type is selected", f"{key_now('4')} shows the Spot prices")
        return None

    def values_for(self, action: Action) -> Values:
        if action.subject == "instance" and self.instance:
            return {"instance": self.instance.target}
        if action.subject == "pid" and self.process:
            return {"host": self.host, "pid": self.process.pid, "identity": self.process.identity}
        if action.subject == "type" and self.price:
            return {"type": self.price.type, "region": self.price.region, "budget": SUGGESTED_BUDGET}
        if action.subject == "job":
            first, *others = self.jobs_for(action) or [self.need_job()]
            note = {"text": first.comment} if action.name == "note" else {}
            return {"job": first, "jobs": [first, *others]} if others else {"job": first, **note}
        return {"host": self.open_host()} if action.subject == "host" else {}

    def allows(self, binding: Binding) -> bool:
        if binding.action == "cause":
            return bool(self.job and self.job.failure)
        if binding.action in ("view('log')", "view('curves')"):
            return self.job is not None
        name = action_named(binding)
        return not (name and self.objection(ACTIONS[name]))

    def open_host(self) -> str:
        """The host's name. A selected instance first becomes a host."""
        return self.cockpit.include_instance(self.instance) if self.instance else self.host
