"""Somewhere commands run, and what was last read there. An unsupported reading is None."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass
from typing import NamedTuple

from pitboard.backends.model.fields import iso_time
from pitboard.backends.model.problem import Problem
from pitboard.backends.model.slurm import Cluster

LOCAL = "local"
STALE_AFTER = 3.5  # seconds; readings come once a second


@dataclass(frozen=True)
class HostAddress:
    """How to reach a host."""

    name: str
    ssh: str | None = None  # what to give ssh, or an EC2 instance's id, if that is not the name
    python: str | None = None
    key: str | None = None  # a private key file, tried before those of the SSH config
    hourly_cost: float | None = None  # for a machine that is not priced by EC2
    # For its launches under Slurm:
    slurm: bool = False  # It is the default.
    partition: str | None = None
    time: str | None = None
    sbatch_args: Sequence[str] = ()
    slurm_every: float | None = None

    @property
    def destination(self) -> str:
        return self.ssh or self.name


class Endpoint(NamedTuple):
    """Where an instance is now, in ssh's terms."""

    destination: str
    options: tuple[str, ...]


@dataclass(frozen=True)
class GpuProcess:
    pid: int
    user: str | None = None
    memory: int | None = None
    job: str | None = None  # its name
    rank: int | None = None
    command: str | None = None


@dataclass(frozen=True)
class Gpu:
    index: int
    uuid: str | None = None
    name: str | None = None
    utilization: int | None = None
    memory_used: int | None = None
    memory_total: int | None = None
    shared_memory: bool = False  # It has none of its own, and the two above are the host's.
    temperature: int | None = None
    power: float | None = None
    power_limit: float | None = None
    fan: int | None = None
    clock_sm: int | None = None
    clock_memory: int | None = None
    throttle: tuple[str, ...] | None = None
    ecc_corrected: int | None = None
    ecc_uncorrected: int | None = None
    processes: tuple[GpuProcess, ...] = ()
    processes_known: bool = False
    job: str | None = None  # the one that was given this card
    free: bool = False
    can_share: bool = False  # It is free, or has only something small and idle on it.
    mig: bool = False  # split into instances, so never given to a job as a whole
    stranded_memory: int | None = None  # held by no live process
    error: str | None = None
    lost: str | None = None  # why, if the error is that it has gone from the driver
    age: float | None = None  # of the readings above, while the card hangs
    history: tuple[int | None, ...] = ()  # utilization, one a second, oldest first

    @property
    def short_name(self) -> str:
        return (self.name or "GPU").removeprefix("NVIDIA ").removeprefix("Tesla ").removeprefix("GeForce ")

    @property
    def jobs(self) -> tuple[str, ...]:
        return tuple(dict.fromkeys(filter(None, [self.job, *(process.job for process in self.processes)])))


@dataclass(frozen=True)
class Disk:
    path: str
    used: int
    total: int


@dataclass(frozen=True)
class Figures:
    """Rates are bytes a second."""

    cpus: int | None = None
    cpu_percent: float | None = None
    iowait_percent: float | None = None
    memory_used: int | None = None
    memory_total: int | None = None
    swap_used: int | None = None
    swap_total: int | None = None
    disk_read: float | None = None
    disk_write: float | None = None
    network_in: float | None = None
    network_out: float | None = None
    disks: tuple[Disk, ...] = ()
    driver: str | None = None
    gpu_error: str | None = None  # why no GPU can be read
    gpus: tuple[Gpu, ...] = ()
    slurm: Cluster | None = None  # of a login node


@dataclass(frozen=True)
class Host:
    name: str
    figures: Figures = Figures()
    at: float | None = None  # when the figures were read
    problem: Problem | None = None  # why it cannot be reached
    instance: str | None = None  # its id, if it is on EC2
    hourly_cost: float | None = None

    @property
    def up(self) -> bool:
        return self.at is not None and self.problem is None

    def is_stale(self, now: float) -> bool:
        return self.at is not None and (self.problem is not None or now - self.at > STALE_AFTER)

    def to_json(self) -> dict[str, object]:
        figures = asdict(self.figures)
        for gpu in figures["gpus"]:
            del gpu["history"], gpu["lost"]
        return {
            "name": self.name,
            "state": "up" if self.up else "unreachable",
            "error": str(self.problem) if self.problem else self.figures.gpu_error,
            "instance": self.instance,
            "hourly_cost": self.hourly_cost,
            "read_at": iso_time(self.at),
            **figures,
        }
