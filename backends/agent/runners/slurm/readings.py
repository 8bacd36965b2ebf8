"""Slurm's last answers. They are kept in the home folder, so that every cockpit and command shares them."""

import contextlib
import os
import re
import threading
import time
from typing import Dict, List, Optional, Tuple, cast

from ...core import machine, store
from ...protocol.slurm import Partition, SlurmInfo
from ...shared import wire
from ...shared.safe_paths import folder_name
from ...shared.typed import TypedDict
from . import client
from .client import Row

SETTINGS_LAST = 86400.0
CARDS: Dict[str, SlurmInfo] = {}  # by job, while someone looks at it


class Reading(TypedDict, total=False):
    time: float  # of the last question
    wait: float  # at least, until the next
    error: Optional[str]  # The rest is then from the last answer.
    rows: Dict[str, Row]
    partitions: List[Partition]
    has_accounts: bool
    account_failures: int  # in a row
    cluster: str  # of a login node


class Kept:
    """A reading's file. On a full disk the reading lasts as long as this process."""

    def __init__(self, name: str) -> None:
        self.path = os.path.join(store.root(), "slurm", folder_name(name) + ".json")
        self.lock = threading.Lock()
        self._known: Tuple[object, Reading] = (None, {})

    def _stamp(self) -> object:
        with contextlib.suppress(OSError):
            status = os.stat(self.path)
            return status.st_ino, status.st_mtime_ns
        return None

    def read(self) -> Reading:
        stamp = self._stamp()
        if stamp != self._known[0]:
            self._known = stamp, cast(Reading, store.read_json(self.path))
        return self._known[1]

    def hold(self, reading: Reading) -> None:
        self._known = self._stamp(), reading

    def write(self, reading: Reading) -> None:
        with contextlib.suppress(OSError):
            store.make_private(os.path.dirname(self.path))
            store.replace_file(self.path, wire.dumps(reading))
        self.hold(reading)

    def age(self) -> float:
        return abs(time.time() - self.read().get("time", 0))


_kept: Dict[str, Kept] = {}


def kept(name: str) -> Kept:
    return _kept.get(name) or _kept.setdefault(name, Kept(name))


def queue_of(cluster: str) -> Kept:
    return kept("queue-" + cluster)


def login_node() -> Kept:
    """Two clusters may share a home folder."""
    return kept("node-" + machine.identity()["hostname"])


def cluster_here() -> Optional[str]:
    """None on a host that only shares the home folder."""
    return login_node().read().get("cluster") or os.environ.get("SLURM_CLUSTER_NAME")


def ask_settings() -> Reading:
    settings = dict(re.findall(r"(?m)^(\w+) += (.*)", client.output_of("scontrol", "show", "config")))
    storage = settings.get("AccountingStorageType", "")
    return {"cluster": settings.get("ClusterName") or "slurm", "has_accounts": storage.endswith("slurmdbd")}
