"""Reads a running job's cards and stacks from a login node. Its step lasts only while someone looks."""

import contextlib
import threading
import time
from typing import Dict

from ...core import launch, store
from ...core.handlers import AgentState, Handlers
from ...core.job_files import RECORD
from ...core.store import JobFolder
from ...protocol import Empty, JobRef
from ...protocol.slurm import LOOK_AT_CARDS
from ...protocol.stacks import Stacks
from ...shared.refusal import Refusal
from . import readings
from .files import ALLOCATION, info_of, slurm_id
from .probe import Probe

PAUSE, LINGER = 2.0, 10.0  # seconds between readings, and after the last sign that someone looks
AFTER_FAILURE = 60.0
_wanted: Dict[str, float] = {}
_lock = threading.Lock()


def _probe(folder: JobFolder, bundle: bytes) -> Probe:
    record = folder.read(RECORD)
    key = slurm_id(folder, record) or ""
    row = readings.queue_of(info_of(record)["cluster"]).read().get("rows", {}).get(key)
    nodes = folder.read(ALLOCATION).get("nodes") or (row["nodes"] if row else 1)
    return Probe(folder.id, row["number"] if row else key, nodes, launch.keep_copy(bundle))


def stacks_of(folder: JobFolder, bundle: bytes) -> Stacks:
    with contextlib.closing(_probe(folder, bundle)) as probe:
        return probe.stacks()


def _read_cards(folder: JobFolder, bundle: bytes) -> None:
    def is_wanted() -> bool:
        return time.monotonic() - _wanted[folder.id] < LINGER

    try:
        with contextlib.closing(_probe(folder, bundle)) as probe:
            while is_wanted():
                answers = [each for each in probe.ask({"do": "cards"}, 10) if each]
                readings.CARDS[folder.id] = {
                    "cards": [card for each in answers for card in each["cards"]],
                    "cards_error": next(filter(None, (each["error"] for each in answers)), None),
                }
                if not any(readings.CARDS[folder.id].values()):  # It has none, so there is no need of a step.
                    probe.close()
                    while is_wanted():
                        time.sleep(PAUSE)
                time.sleep(PAUSE)
    except (Refusal, OSError) as error:
        readings.CARDS[folder.id] = {"cards_error": str(error)}
        time.sleep(AFTER_FAILURE)
    finally:
        with _lock:
            readings.CARDS.pop(folder.id, None)
            del _wanted[folder.id]


def look(agent: AgentState, request: JobRef) -> Empty:
    folder = store.existing(request["job"])
    with _lock:
        is_new, _wanted[folder.id] = folder.id not in _wanted, time.monotonic()
    if is_new:
        threading.Thread(target=_read_cards, args=(folder, agent.bundle), daemon=True).start()
    return {}


HANDLERS = Handlers()
HANDLERS.add(LOOK_AT_CARDS, look)
