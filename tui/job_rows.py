"""The jobs as rows that unfold: a sweep holds its runs, and a job holds those that it continues."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property

from pitboard.backends.model.job import Job
from pitboard.backends.model.sweep import Sweep
from pitboard.tui.widgets.sorting import rank


@dataclass(frozen=True, eq=False)
class JobRow:
    id: str  # of its job, or from `sweep_key`
    job: Job  # for a sweep, its first run
    inside: tuple["JobRow", ...] = ()
    sweep: Sweep | None = None  # if the row is a whole sweep
    depth: int = 0

    @cached_property
    def runs(self) -> list[Job]:
        """The latest job of each chain that the row stands for."""
        return [each.job for each in self.inside] if self.sweep else [self.job]

    @cached_property
    def jobs(self) -> list[Job]:
        """With all that they continue."""
        return [each.job for each in self.walk() if not each.sweep]

    def walk(self) -> Iterator["JobRow"]:
        yield self
        for each in self.inside:
            yield from each.walk()


def sweep_key(sweep: Sweep) -> str:
    return f"sweep {sweep.id}"


def _chains(jobs: Sequence[Job]) -> list[list[Job]]:
    """Each newest first. A job with two successors goes under the first, and one that lives under none."""
    ended = {job.id: job for job in jobs if job.over and not job.alive}
    continued = {job.parent_id for job in jobs} & ended.keys()
    chains = []
    for job in jobs:
        if job.id not in continued:
            ended.pop(job.id, None)
            chains.append([job])
            while parent := ended.pop(chains[-1][-1].parent_id or "", None):
                chains[-1].append(parent)
    return chains + [[job] for job in ended.values()]  # Damaged records may name each other.


def _chain_row(chain: Sequence[Job], depth: int) -> JobRow:
    earlier = tuple(JobRow(job.id, job, depth=depth + 1) for job in chain[1:])
    return JobRow(chain[0].id, chain[0], earlier, depth=depth)


def rows_of(jobs: Sequence[Job]) -> list[JobRow]:
    """In the order of the jobs, with a sweep where its first is. A sweep of one is just that job."""
    groups: dict[str, list[list[Job]]] = {}
    for chain in _chains(jobs):
        groups.setdefault(sweep_key(chain[0].sweep) if chain[0].sweep else chain[0].id, []).append(chain)
    rows = []
    for key, chains in groups.items():
        if len(chains) == 1:
            rows.append(_chain_row(chains[0], 0))
        else:
            chains.sort(key=lambda chain: rank(chain[-1].name))
            runs = tuple(_chain_row(chain, 1) for chain in chains)
            rows.append(JobRow(key, runs[0].job, runs, runs[0].job.sweep))
    return rows
