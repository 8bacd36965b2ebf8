"""A host's readings and its jobs. What a card or a host does not support is None, or left out."""

from typing import List, Optional

from ..shared.typed import TypedDict
from . import Empty, Verb
from .record import JobView
from .slurm import Cluster


class GpuUser(TypedDict, total=False):
    """A process that uses a card."""

    pid: int
    memory: Optional[int]
    graphics: bool
    # If the pid names a process that the agent can see:
    user: Optional[str]
    command: str
    job_id: Optional[str]
    rank: Optional[int]
    job: Optional[str]  # its name; only for a cockpit


class GpuReading(TypedDict, total=False):
    index: int
    error: Optional[str]
    lost: str  # why, if it has gone from the driver
    age: float  # of the figures, while the card hangs
    denied: bool  # This user may not use it.
    # Once the card has been read, and still after an error:
    uuid: str
    name: Optional[str]
    mig: bool
    shared_memory: bool  # It uses the host's, so it gives no figures for memory.
    bus: Optional[List[int]]  # domain, bus and device
    generation: List[int]  # its compute capability
    # Unless it cannot be read:
    utilization: Optional[int]
    memory_used: Optional[int]
    memory_total: Optional[int]
    stranded_memory: Optional[int]  # held by no live process
    temperature: Optional[int]
    power: Optional[float]
    power_limit: Optional[float]
    fan: Optional[int]
    clock_sm: Optional[int]
    clock_sm_max: Optional[int]  # only while its power is capped
    clock_memory: Optional[int]
    throttle: Optional[List[str]]
    ecc_corrected: Optional[int]
    ecc_uncorrected: Optional[int]
    processes: Optional[List[GpuUser]]
    # Only for a cockpit:
    free: bool
    can_share: bool
    job: Optional[str]  # the name of the one that holds it
    partial: bool  # It amends the row that had its place in the stream's last sample.


class GpuSample(TypedDict, total=False):
    gpus: List[GpuReading]
    driver: Optional[str]
    gpu_error: Optional[str]  # why no card can be read


class DiskSpace(TypedDict):
    path: str
    used: int
    total: int


class SystemSample(TypedDict, total=False):
    """Rates are bytes a second."""

    cpus: Optional[int]
    cpu_percent: float
    iowait_percent: float
    memory_used: int
    memory_total: int
    swap_used: int
    swap_total: int
    disk_read: Optional[int]
    disk_write: Optional[int]
    network_in: Optional[int]
    network_out: Optional[int]
    disks: List[DiskSpace]


class HostSample(GpuSample, SystemSample, total=False):
    slurm: Optional[Cluster]


class Looking(TypedDict, total=False):
    slurm_every: Optional[float]  # seconds between two questions to Slurm


class HostReport(TypedDict, total=False):
    jobs: List[JobView]
    host: HostSample
    # In a stream, which has only the jobs that changed:
    event: str  # sample or error
    gone: List[str]
    message: str


JOBS = Verb[Looking, HostReport]("host.jobs")
SAMPLE = Verb[Looking, HostReport]("host.sample")
WATCH = Verb[Looking, Empty]("host.watch")
