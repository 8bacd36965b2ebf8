"""Runs a job through DRFC's own commands. Its containers belong to DRFC, and are not its processes."""

import contextlib
import shutil
import time
from typing import Optional

from ...core import job_state, programs
from ...core.job_files import RECORD, SECRETS, STOP, StopIntent
from ...core.parts import Runner
from ...core.store import JobFolder
from ...protocol.kinds import RaceInfo
from ...protocol.record import JobView, Launch, StopPlan
from ...shared.refusal import Refusal
from ...shared.simulators import dead_simulators
from .finder import FINDER
from .install import DEPLOY_WAIT, Install
from .records import STATUS, race_of, stop_plan
from .teardown import Teardown

EPISODE_WAIT = 600.0
DEVICE_SETTINGS = ("DR_SAGEMAKER_CUDA_DEVICES", "DR_ROBOMAKER_CUDA_DEVICES")


class DrfcRunner(Runner):
    name = "drfc"
    grace = 5.0  # for the entrypoint; the containers have gone by then
    entrypoint = "--keep"
    is_direct = runs_typed_command = shows_processes = survives_supervisor = False

    def own_devices(self, launch: Launch) -> Optional[str]:
        with contextlib.suppress(Refusal):  # A run that was only found may have lost its folder.
            install = Install(race_of(launch).get("config") or "/", launch.get("inherited"))
            return ",".join(filter(None, map(install.get, DEVICE_SETTINGS)))
        return ""

    def is_stalled(self, folder: JobFolder) -> Optional[bool]:
        return bool(folder.read(STATUS).get("stalled"))

    def lost_workers(self, folder: JobFolder) -> Optional[str]:
        status, wanted = folder.read(STATUS), race_of(folder.read(RECORD)).get("workers") or 1
        return dead_simulators(
            wanted, status.get("workers_alive"), status.get("workers_seen"), status.get("phase")
        )

    def confirm(self, folder: JobFolder) -> None:
        """Returns at the first episode, or once its containers have been up too long without one."""
        deadline = time.monotonic() + DEPLOY_WAIT + EPISODE_WAIT
        while time.monotonic() < deadline:
            job = job_state.view(folder)
            race = job["drfc"]
            if race.get("confirmed") or race.get("quiet") or job["state"] in ("killed", "interrupted"):
                return
            if race.get("workers_alive"):
                deadline = min(deadline, time.monotonic() + EPISODE_WAIT)
            if job["ended"] or not job["supervised"]:
                message = "{} did not start: {}".format(
                    job["name"], race.get("trouble") or job["note"] or "it ended"
                )
                if race.get("coach"):
                    message += ". The coach's log ends: " + " | ".join(race["coach"])
                if race.get("containers") or race.get("coach") or job["parent_id"]:
                    raise Refusal(message, "`pitboard logs {}` has the whole log".format(job["name"]))
                shutil.rmtree(folder.path, ignore_errors=True)  # Nothing ran, so the name is free again.
                raise Refusal(message, "put that right, then try again")
            time.sleep(0.1)

    def outside(self, folder: JobFolder) -> int:
        own = folder.read(STATUS).get("containers") or ()
        return sum(each.id in own for seen in FINDER.latest() for each in seen.containers)

    def describe(self, folder: JobFolder, job: JobView) -> JobView:
        status, note = folder.read(STATUS), job["note"]
        trouble = status.get("trouble")
        if trouble and job["state"] in ("running", "failed"):
            left = job["alive"] and job["state"] == "failed"
            note = trouble + "; kill removes the containers that remain" * left
        race: RaceInfo = {**race_of(folder.read(RECORD)), **status}
        if not job["supervised"] or job["ended"]:  # Nothing updates these any more.
            race.update({"workers_alive": None, "stalled": False})
        return {"drfc": race, "note": note, "bad_resume": False}

    def plan_stop(self, folder: JobFolder) -> StopPlan:
        record = folder.read(RECORD)
        return stop_plan(race_of(record), record["name"])

    def stop_outside(self, folder: JobFolder, grace: float) -> None:
        if job_state.view(folder)["foreign"]:
            return
        env = programs.environment(folder.read(SECRETS).get("inherited"))
        try:
            remark = Teardown(race_of(folder.read(RECORD)), env).run()
        finally:
            FINDER.look()
        stop = folder.read(STOP)
        if remark and stop:
            with contextlib.suppress(OSError):
                folder.update(STOP, StopIntent(reason="; ".join(filter(None, [stop.get("reason"), remark]))))
