"""Every part, watcher and family of verbs, by name. One is loaded only when it is needed, since each import
on a host compiles source.
"""

import functools
import importlib
import os
from typing import Any, Callable, List, Mapping, NamedTuple, Optional, Sequence, Tuple

from .core import programs, store
from .core.parts import Finder, Parts, Scheduler, Site, Trainer
from .protocol.record import Launch, PartNames, Record, Stored

USUAL_GRACE = 15.0


class Entry(NamedTuple):
    name: str
    location: str  # module:Class
    keys: Tuple[str, ...] = ()  # A launch with any of these gets it. With none, its `detect` is asked.


# In each list, the first that fits a launch is chosen.
RUNNERS = [
    Entry("adopted", "runners.adopted.runner:AdoptedRunner", ("adopted",)),
    Entry("slurm", "runners.slurm.runner:SlurmRunner", ("slurm",)),
    Entry("sbatch", "runners.slurm.runner:SbatchRunner", ("slurm",)),  # never chosen: its jobs are found
    Entry("drfc", "runners.drfc.runner:DrfcRunner", ("race", "drfc")),
    Entry("docker", "runners.docker.runner:DockerRunner", ("image",)),
    Entry("process", "core.parts:Runner"),
]
LAUNCHERS = [
    Entry("mpirun", "launchers.mpi.launcher:Mpirun", ("liblinear",)),
    Entry("torchrun", "launchers.torchrun:Torchrun"),
    Entry("mpirun", "launchers.mpi.launcher:Mpirun"),
    Entry("direct", "core.parts:Launcher"),
]
TRAINERS = [
    Entry("drfc", "trainers.drfc:DrfcTrainer", ("race", "drfc")),
    Entry("export", "trainers.rllib.exporting:ExportTrainer", ("export",)),
    Entry("liblinear", "trainers.liblinear.trainer:LiblinearTrainer", ("liblinear",)),
    Entry("rllib", "trainers.rllib.trainer:RllibTrainer"),
    Entry("command", "core.parts:Trainer"),
]
TRAINER_WITHOUT_RECORD = "drfc"  # continues a run that is not one of our jobs
TRAINER_FOR_AUTOMATIC = "rllib"  # looks for the checkpoints of a job whose own trainer cannot

WATCHERS: List[Tuple[str, Callable[[Record], object]]] = [
    ("watchers.secrets:SecretWatcher", lambda record: True),
    ("watchers.source:SourceWatcher", lambda record: not (record.get("group") or {}).get("index")),
    ("trainers.rllib.watcher:RayWatcher", lambda record: record["trainer"] in ("rllib", "command")),
    ("watchers.metric_files:MetricWatcher", lambda record: not (record.get("group") or {}).get("index")),
    ("watchers.rate:RateWatcher", lambda record: record.get("rate")),
    ("watchers.usage:UsageWatcher", lambda record: True),
    ("watchers.stacks:StacksWatcher", lambda record: True),
    ("ec2.spot_watcher:SpotWatcher", lambda record: record["machine"].get("rental")),
    (
        "watchers.reboot:RebootWatcher",
        lambda record: not (record["machine"].get("rental") or record.get("slurm")),
    ),
    ("runners.slurm.watcher:SlurmWatcher", lambda record: record.get("slurm")),
    ("multinode.heartbeat:HeartbeatWatcher", lambda record: record.get("group")),
    ("watchers.restarts:RestartWatcher", lambda record: record.get("restarts")),
    ("watchers.alert_watcher:AlertWatcher", lambda record: True),
]
# Functions that revise a job's view, by the key of the record that calls for one.
JUDGES = {
    "slurm": "runners.slurm.view:judge",
    "group": "multinode.view:judge",
    "restarts": "restarts.view:judge",
}
FINDER = "runners.drfc.finder:FINDER"
SCHEDULER = "runners.slurm.scheduler:SLURM"
RENTED_SITE, RENTAL_SETTINGS = "ec2.rental:RentedSite", "/etc/pitboard/rental.json"
VERB_FAMILIES = {
    "host": "core.host_verbs",
    "jobs": "core.job_verbs",
    "queue": "queue.verbs",
    "logs": "core.log_files",
    "metrics": "metrics.verbs",
    "alerts": "core.alert_verbs",
    "results": "results.verbs",
    "pull": "results.transfer",
    "push": "results.incoming",
    "multinode": "multinode.verbs",
    "source": "source.verbs",
    "storage": "storage.verbs",
    "stacks": "stacks.verbs",
    "nodes": "multinode.preflight",
    "drfc": "runners.drfc.verbs",
    "doctor": "doctor.survey",
    "processes": "core.process_verbs",
    "adopted": "runners.adopted.adoption",
    "ec2": "ec2.verbs",
    "slurm": "runners.slurm.looking",
}


def load(location: str) -> Any:
    module, _, name = location.partition(":")
    return getattr(importlib.import_module("." + module, __package__), name)


@functools.lru_cache(maxsize=None)
def _instance(location: str) -> Any:
    return load(location)()


def _named(entries: Sequence[Entry], name: str) -> Any:
    """A part that only a later release has reads as the plain one."""
    return _instance(next((each for each in entries if each.name == name), entries[-1]).location)


def _first(entries: Sequence[Entry], launch: Launch) -> str:
    values: Mapping[str, object] = launch
    return next(
        each.name
        for each in entries
        if (any(map(values.get, each.keys)) if each.keys else _instance(each.location).detect(launch))
    )


def choose(launch: Launch, trainers: Sequence[Entry] = ()) -> PartNames:
    """Done once, at launch. `trainers` narrows the choice, since some are detected by reading files."""
    names: PartNames = {"runner": _first(RUNNERS, launch), "launcher": "", "trainer": ""}
    names["launcher"] = _first(LAUNCHERS, {**launch, "parts": names})
    names["trainer"] = _first(trainers or TRAINERS, {**launch, "parts": names})
    return names


def _names_before_parts(record: Stored) -> PartNames:
    """The first release stored only the one word, which names the trainer or else the launcher."""
    values: Mapping[str, object] = record
    word = record.get("trainer") or ""
    runner = next(each.name for each in RUNNERS if not each.keys or any(map(values.get, each.keys)))
    return {"runner": runner, "launcher": "mpirun" if word == "liblinear" else word, "trainer": word}


def parts_of(job: Stored) -> Parts:
    """Of a record, or of a launch that is being planned."""
    names = job.get("parts") or _names_before_parts(job)
    return Parts(
        _named(RUNNERS, names["runner"]),
        _named(LAUNCHERS, names["launcher"]),
        _named(TRAINERS, names["trainer"]),
    )


def grace_of(job: Stored) -> float:
    """Seconds between SIGTERM and SIGKILL."""
    graces = [job.get("grace"), *(part.grace for part in parts_of(job))]
    return float(next((each for each in graces if each is not None), USUAL_GRACE))


def trainer_named(name: str) -> Trainer:
    trainer: Trainer = _named(TRAINERS, name)
    return trainer


def checkpoint_finder(job: Stored) -> Trainer:
    """For a job whose checkpoints are automatic."""
    own = parts_of(job).trainer
    return own if own.finds_checkpoints else trainer_named(TRAINER_FOR_AUTOMATIC)


def site() -> Site:
    found: Site = _instance(RENTED_SITE) if os.path.exists(RENTAL_SETTINGS) else Site()
    return found


def finder() -> Optional[Finder]:
    """Only a host with Docker has one."""
    found: Optional[Finder] = load(FINDER) if programs.may_have_engine(programs.environment()) else None
    return found


def scheduler() -> Optional[Scheduler]:
    """Only a login node has one."""
    found: Optional[Scheduler] = load(SCHEDULER) if programs.may_have_slurm(store.root()) else None
    return found
