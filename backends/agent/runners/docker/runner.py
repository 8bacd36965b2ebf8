"""Runs a job's command in a Docker container."""

import contextlib
import json
import os
import time
from typing import Dict, List, Optional, Sequence

from ...core import job_state, launch
from ...core.job_files import CONTAINER, RECORD, SECRETS
from ...core.parts import Mounts, Runner, Signalling
from ...core.store import JobFolder
from ...protocol.jobs import Increment
from ...protocol.record import Launch, Record, StopPlan, Stored
from ...protocol.stacks import Stacks
from ...shared.refusal import Refusal
from ...stopping.sequence import Stop
from ...telemetry.gpus import Gpus
from . import client, mounts
from .inside import Inside


class DockerRunner(Runner):
    name = "docker"
    entrypoint = "--container"
    is_direct = False
    sets_up_inside = True

    def lay_out(self, launch: Launch) -> Launch:
        return mounts.lay_out(launch)

    def plan(self, launch: Launch, cards: Gpus) -> Launch:
        return client.plan(launch, cards)

    def is_ready(self, record: Record, env: Optional[Dict[str, str]]) -> bool:
        sources = [mount.split(":")[0] for mount in record.get("mounts") or ()]
        return all(map(os.path.exists, sources)) and client.call(env, "ps", "-q").status == 0

    def confirm(self, folder: JobFolder) -> None:
        deadline = time.monotonic() + launch.START_WAIT  # A longer pull goes on as part of the job.
        while time.monotonic() < deadline and not folder.read(CONTAINER):
            job = job_state.view(folder)
            ran_nothing = job["exit_code"] in client.OWN_EXIT_CODES and not folder.read(CONTAINER)
            if job["state"] == "failed" and ran_nothing:
                said = launch.last_lines(folder, "log")
                launch.discard(folder)
                raise Refusal(
                    "{} did not start: {}".format(job["name"], said), "check the image and the command"
                )
            if job["state"] != "running":
                return
            time.sleep(0.05)

    def plan_stop(self, folder: JobFolder) -> StopPlan:
        return {"container": client.name_of(folder.id)}

    def stop_outside(self, folder: JobFolder, grace: float) -> None:
        if folder.read(RECORD).get("waiting"):
            return
        inside = Inside(folder)
        if inside.can_be_signalled():  # `docker stop` reaches only the command itself.
            Stop(folder, grace, inside.find, inside.send).run()
            if not inside.find():
                client.await_last_words(folder)
            grace = 0
        client.stop(folder, grace)

    def signalling(self, folder: JobFolder) -> Optional[Signalling]:
        inside = Inside(folder)
        return (inside.find, inside.send) if inside.can_be_signalled() else None

    def stacks_inside(self, folder: JobFolder, bundle: bytes) -> Optional[Stacks]:
        return Inside(folder).stacks(bundle)

    def environment(self, folder: JobFolder) -> Optional[Dict[str, str]]:
        """The image's, since a container's processes may be root's, and so cannot be read."""
        with contextlib.suppress(ValueError, LookupError, TypeError, Refusal):
            env, image = folder.read(SECRETS).get("inherited"), folder.read(RECORD)["image"] or ""
            entries = json.loads(client.call(env, "image", "inspect", image).output)[0]["Config"]["Env"] or ()
            return dict(entry.partition("=")[::2] for entry in entries)
        return None

    def to_host(self, record: Stored, request: Increment) -> Increment:
        pattern, named = request.get("checkpoints"), request.get("checkpoint")
        return {
            **request,
            "checkpoints": pattern and mounts.saved_at(record, pattern),
            "checkpoint": named and (mounts.on_host(record, named) or named),
        }

    def to_program(self, record: Stored, path: str) -> str:
        return mounts.inside(record, path) or path

    def host_paths(self, record: Stored, path: str, folders: Sequence[str]) -> List[str]:
        return list(filter(None, [mounts.on_host(record, path)]))

    def mounts(self, record: Stored) -> Mounts:
        split = ([*mount.split(":"), ""][:3] for mount in record.get("mounts") or ())
        writable = [(source, target) for source, target, options in split if "ro" not in options.split(",")]
        return Mounts(writable, record.get("docker_args") or ())
