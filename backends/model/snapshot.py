"""Everything that the screen shows, at one moment."""

from collections.abc import Mapping
from dataclasses import dataclass, field

from pitboard.backends.model.chain import Chain, Leg
from pitboard.backends.model.host import Host
from pitboard.backends.model.instance import Instance
from pitboard.backends.model.job import Job
from pitboard.backends.model.leftover import Leftover
from pitboard.backends.model.offer import Offer
from pitboard.backends.model.price import PriceHistory
from pitboard.backends.model.reading import Reading
from pitboard.backends.model.run import Run


@dataclass(frozen=True)
class Snapshot:
    now: float
    hosts: tuple[Host, ...]
    jobs: tuple[Job, ...]  # those that run first, then the newest
    runs: Mapping[str, Run]  # by job id, for the jobs whose logs have been read
    prices: Reading[tuple[PriceHistory, ...]] | None  # None until AWS is set up
    instances: Reading[tuple[Instance, ...]] | None
    offers: Mapping[tuple[str, str], Offer] = field(default_factory=dict)  # by type and region
    leftovers: Reading[tuple[Leftover, ...]] | None = None

    def host(self, name: str) -> Host | None:
        return next((host for host in self.hosts if host.name == name), None)

    def job(self, job_id: str | None) -> Job | None:
        return next((job for job in self.jobs if job_id in (job.id, job.moved_from or job.id)), None)

    def ancestry(self, job: Job) -> list[Job]:
        """The jobs that it continues, oldest first, then the job."""
        jobs = [job]
        while jobs[0].parent_id and (parent := self.job(jobs[0].parent_id)) and parent not in jobs:
            jobs.insert(0, parent)
        return jobs

    def chain(self, job: Job) -> Chain:
        return Chain(
            tuple(Leg(each.name, self.runs.get(each.id) or Run(), each) for each in self.ancestry(job))
        )
