"""Slurm as a runner. Each method loads what it needs, since most of those who ask only list jobs."""

import signal
import time
from typing import Optional

from ...core import job_state
from ...core.job_files import RECORD, RUN
from ...core.parts import Known, OutsideLog, Runner
from ...core.store import JobFolder
from ...protocol.record import JobView, Launch
from ...protocol.stacks import Stacks
from . import readings
from .files import SUBMISSION, info_of
from .output_files import MergedLog

HANDOVER_WAIT = 15.0


class SlurmRunner(Runner):
    name = "slurm"
    is_scheduled = True
    survives_supervisor = False

    def lay_out(self, launch: Launch) -> Launch:
        from . import planning

        return planning.with_script(launch)

    def place(self, launch: Launch, known: Known) -> Launch:
        from . import planning

        return planning.placed(launch, known)

    def submit(self, folder: JobFolder, agent: str) -> None:
        from . import submitting

        submitting.submit(folder, agent)

    def confirm(self, folder: JobFolder) -> None:
        """A successor in its parent's allocation starts at once."""
        from .inside import is_inside

        parent, deadline = folder.read(RECORD).get("parent_id"), time.monotonic() + HANDOVER_WAIT
        if parent and JobFolder(parent).read(SUBMISSION) == folder.read(SUBMISSION) and not is_inside(folder):
            is_running = info_of(job_state.view(folder)).get("state") == "RUNNING"
            while is_running and not folder.read(RUN).get("ready") and time.monotonic() < deadline:
                time.sleep(0.1)

    def stop_outside(self, folder: JobFolder, grace: float) -> None:
        from . import inside, submitting

        if not inside.is_inside(folder):
            submitting.take_back(folder)
        elif inside.has_steps(folder):
            with inside.scripts_held(folder):
                inside.ask_to_save(folder, signal.SIGTERM, grace)

    def stacks_inside(self, folder: JobFolder, bundle: bytes) -> Optional[Stacks]:
        from . import inside, looking

        return None if inside.is_inside(folder) else looking.stacks_of(folder, bundle)

    def describe(self, folder: JobFolder, job: JobView) -> JobView:
        seen = readings.CARDS.get(folder.id) if job["state"] == "running" else None
        return {"slurm": {**info_of(job), **seen}} if seen else {}


class SbatchRunner(SlurmRunner):
    """For a job that was submitted some other way. It has no supervisor."""

    name = "sbatch"
    starts_processes = runs_typed_command = False

    def log(self, folder: JobFolder) -> Optional[OutsideLog]:
        paths = info_of(folder.read(RECORD))["outputs"]
        merged = MergedLog(folder, paths)
        return OutsideLog(merged.read, merged.size) if paths[1:] else None
