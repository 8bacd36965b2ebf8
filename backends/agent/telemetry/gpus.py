"""All of a host's GPUs, read so that one that hangs or dies spoils only its own row."""

import functools
import threading
import time
from typing import Callable, Dict, Generic, Iterable, List, NamedTuple, Optional, Sequence, Tuple, TypeVar

from ..core import machine, processes, store
from ..core.job_files import CONTAINER, RECORD
from ..protocol.host import GpuReading, GpuSample, GpuUser
from ..protocol.record import JobView
from ..shared import secrets
from ..shared.refusal import Refusal

RESTART_INTERVAL = 15
PATIENCE = 2.0  # seconds of silence before a call counts as hanging
FIRST_WAIT = 5.0  # a driver without persistence mode first has to wake the cards
HEAD_START = 0.02  # for each card: read all at once, they spend most of their CPU passing the GIL about
CONTAINER_WAIT = 10.0  # for the job of a new process to note which container is its own
Value = TypeVar("Value")
Claims = Dict[str, str]  # the name of the job that holds each card, by UUID


class Probe(Generic[Value]):
    """Runs a blocking call on a thread of its own, never more than one at a time."""

    def __init__(self, call: Callable[[], Value], value: Value) -> None:
        self._call = call
        # Bare locks as signals, since an Event costs several times as much.
        self._wanted, self._busy = threading.Lock(), threading.Lock()
        self._wanted.acquire()
        self.asked_at = 0.0
        self.value = value
        self.error: Optional[str] = None
        threading.Thread(target=self._run, daemon=True).start()

    def _run(self) -> None:
        while self._wanted.acquire():
            try:
                self.value, self.error = self._call(), None
            except Exception as error:
                self.error = str(error)
            self._busy.release()

    def ask(self) -> None:
        if self._busy.acquire(blocking=False):
            self.asked_at = time.monotonic()
            self._wanted.release()

    def silence(self, wait: float) -> float:
        """Wait until `wait` seconds after asking; then how long the call has gone unanswered, or 0."""
        if self._busy.acquire(timeout=max(0.0, self.asked_at + wait - time.monotonic())):
            self._busy.release()
            return 0.0
        return time.monotonic() - self.asked_at


class CardReader:
    def __init__(self, index: int) -> None:
        self.index = index
        self.identity: GpuReading = {}
        self.lost: Optional[str] = None
        self.probe: Probe[GpuReading] = Probe(self._read, {})

    def _read(self) -> GpuReading:
        from . import nvml  # See `Gpus._start_driver`.

        try:
            identity, figures = nvml.read(self.index, self.identity)
        except nvml.NvmlFault as fault:
            self.identity["denied"] = fault.code == nvml.NO_PERMISSION
            self.lost = nvml.LOSSES.get(fault.code)
            raise
        self.identity.pop("denied", None)
        self.lost = None
        self.identity.update(identity)
        return figures

    def sample(self, wait: float) -> GpuReading:
        silence = self.probe.silence(wait if self.probe.value else max(wait, PATIENCE))
        row: GpuReading = {**self.identity, "index": self.index, "error": self.probe.error}
        if not self.probe.error:
            row.update(self.probe.value)
        if silence >= PATIENCE:
            row["error"] = "hanging: the driver has not answered for {:.0f} s".format(silence)
            row["age"] = silence
        elif row["error"] and self.lost:
            row["lost"] = self.lost
        return row


class Gpus:
    def __init__(self) -> None:
        self.driver_mismatch = False  # The library and the kernel module differ.
        self._driver: Probe[Tuple[int, Optional[str]]] = Probe(self._start_driver, (0, None))
        self._cards: List[CardReader] = []
        self._described: Dict[Tuple[int, float], GpuUser] = {}
        self._first_seen: Dict[Tuple[int, float], float] = {}
        self._lock = threading.Lock()

    def _start_driver(self) -> Tuple[int, Optional[str]]:
        from . import nvml  # Compiling pynvml is most of the agent's start-up, so it waits until needed.

        try:
            started = nvml.start()
        except nvml.NvmlFault as fault:
            self.driver_mismatch = fault.code == nvml.MISMATCH
            raise
        self.driver_mismatch = False
        return started

    def sample(self, wait: float = 0.4) -> GpuSample:
        with self._lock:
            driver, first = self._driver, not self._driver.asked_at
            if first or (not self._cards and time.monotonic() - driver.asked_at > RESTART_INTERVAL):
                driver.ask()
            silence = driver.silence(FIRST_WAIT if first else wait)
            (count, version), error = driver.value, driver.error
            if silence >= PATIENCE:
                error = "hanging: the NVIDIA driver has not answered for {:.0f} s".format(silence)
            if not self._cards:
                self._cards = [CardReader(index) for index in range(count)]
            for card in self._cards:
                card.probe.ask()
                card.probe.silence(HEAD_START)
            rows = [card.sample(wait) for card in self._cards]
            self._describe_processes(rows)
            return {"gpus": rows, "driver": version, "gpu_error": error}

    def _describe_processes(self, rows: List[GpuReading]) -> None:
        known, self._described = self._described, {}
        seen, self._first_seen, now = self._first_seen, {}, time.monotonic()
        firsts = functools.lru_cache(1)(_first_processes)
        for row in rows:
            for process in row.get("processes") or ():
                # In a container NVML gives the outer host's pids, which may name nothing here.
                key = processes.key_of(process["pid"])
                if key:
                    self._described[key] = known.get(key) or _describe(process["pid"])
                    self._first_seen[key] = seen.get(key, now)
                    if not self._described[key]["job_id"] and now - self._first_seen[key] < CONTAINER_WAIT:
                        self._described[key]["job_id"] = _container_job(process["pid"], firsts())
                    process.update(self._described[key])


def _first_processes() -> Dict[Tuple[float, ...], store.JobFolder]:
    """Each job, by the first process of its container."""
    return {tuple(each.read(CONTAINER).get("first") or ()): each for each in store.job_folders()}


def _container_job(pid: int, firsts: Dict[Tuple[float, ...], store.JobFolder]) -> Optional[str]:
    """A container's processes are usually root's, so their tag cannot be read. Their ancestry can."""
    process = processes.table().find(pid) if any(firsts) else None
    while process and process.pid > 1:
        folder = firsts.get(process.key)
        if folder and machine.is_this_boot(folder.read(RECORD).get("machine", {})):
            return folder.id
        process = processes.table().find(process.parent)
    return None


def _describe(pid: int) -> GpuUser:
    command = " ".join(secrets.mask_arguments(processes.table().command(pid)))
    rank = processes.table().environment(pid).get("RANK", "")
    return {
        "user": processes.owner(pid),
        "command": command[:300],
        "job_id": processes.job_of(pid),
        "rank": int(rank) if rank.isdecimal() else None,
    }


SMALL, IDLE = 0.1, 5  # of its memory and percent of its time, within which a card can be shared


class Taken(NamedTuple):
    reason: str
    names_holder: bool = False  # The reason says which job or process has the card.


def _is_hardly_used(gpu: GpuReading) -> bool:
    used, total, busy = gpu.get("memory_used"), gpu.get("memory_total"), gpu.get("utilization")
    return used is not None and busy is not None and used <= (total or 0) * SMALL and busy < IDLE


def why_taken(gpu: GpuReading, claims: Claims, share: bool = False) -> Optional[Taken]:
    """Why a card cannot be given to a new job, or None if it is free."""
    if gpu.get("error") or not gpu.get("uuid"):
        return Taken("unreadable")
    if gpu["uuid"] in claims:
        return Taken("held by " + claims[gpu["uuid"]], names_holder=True)
    if gpu.get("mig"):
        return Taken("split by MIG")
    listed = gpu.get("processes") or []
    for process in listed:
        if not (process["graphics"] or (share and _is_hardly_used(gpu))):
            hardly = ", but so little that --share would take it" * _is_hardly_used(gpu)
            return Taken("used by pid {}{}".format(process["pid"], hardly), names_holder=True)
    # A container's NVML may list none of the processes that hold the memory.
    hidden = (gpu.get("memory_used") or 0) - sum(process["memory"] or 0 for process in listed)
    if hidden > max(2**30, (gpu.get("memory_total") or 0) / 10):
        return Taken("its memory is in use")
    return None


def claims_of(jobs: Iterable[JobView]) -> Claims:
    """A job holds its cards from launch, long before CUDA starts and NVML can see it."""
    return {uuid: job["name"] for job in jobs if job["alive"] for uuid in job["gpus"] or ()}


def usable(sample: GpuSample) -> List[GpuReading]:
    """The cards that are free, or could come free."""
    return [gpu for gpu in sample["gpus"] if gpu.get("uuid") and not (gpu.get("error") or gpu.get("mig"))]


def shortage(sample: GpuSample, count: int, claims: Claims, hint: str, share: bool = False) -> Refusal:
    gpus = sample["gpus"]
    reasons = [(gpu["index"], why_taken(gpu, claims, share)) for gpu in gpus]
    taken = ["GPU {}: {}".format(index, why.reason) for index, why in reasons if why]
    has = ["the host has {}".format(len(gpus) or "no GPU")] if len(gpus) < count else []
    reason = sample["gpu_error"] or "; ".join(has + taken)
    free = len(gpus) - len(taken)
    return Refusal("{} of the {} GPUs asked for are free ({})".format(free, count, reason), hint)


def pick(
    sample: GpuSample,
    count: int,
    claims: Claims,
    prefer: Sequence[str] = (),
    share: bool = False,
    avoid: Sequence[str] = (),
) -> List[GpuReading]:
    free = [gpu for gpu in sample["gpus"] if not why_taken(gpu, claims, share)]
    if len(free) < count:
        raise shortage(sample, count, claims, "ask for fewer, or wait for a job to end", share)
    # Cards of one model first: ranks on mixed cards all run at the pace of the slowest.
    alike = {gpu["uuid"]: sum(other["name"] == gpu["name"] for other in free) >= count for gpu in free}
    model = next((gpu["name"] for gpu in free if alike[gpu["uuid"]]), None)
    best = sorted(
        free,
        key=lambda gpu: (
            gpu["uuid"] in avoid,
            gpu["uuid"] not in prefer,
            bool(why_taken(gpu, claims)),
            gpu["name"] != model,
        ),
    )[:count]
    return [gpu for gpu in free if gpu in best]
