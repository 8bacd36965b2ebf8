"""How far a host is from training with DRFC, judged afresh each time, and the next step to take."""

import os
import shlex
from typing import Dict, List

from .. import machine
from ..launch import host_lock
from ..refusal import Refusal
from ..wire import Json
from . import envfile, old_boot, programs
from .install import BUCKET, USUAL_FOLDER, Install, absolute, is_folder
from .planning import suggested_workers

SOURCE = "https://github.com/aws-deepracer-community/deepracer-for-cloud.git"
PREPARED = ".pitboard-prepared"  # holds the boot in which prepare.sh succeeded
STAGES = ("clone", "prepare", "reboot", "init")


def _stage(folder: str) -> int:
    if not is_folder(folder):
        if os.path.exists(folder) and os.listdir(folder):
            raise Refusal("{} holds something other than DRFC".format(folder), "name another with --drfc")
        return 0
    prepared = machine.read_text(os.path.join(folder, PREPARED)).strip()
    # init.sh replaces run.env and the custom files, so it is repeated only if it was ours and was cut short.
    has_settings = any(os.path.exists(os.path.join(folder, name)) for name in ("system.env", "run.env"))
    if os.path.exists(os.path.join(folder, "DONE")) or (has_settings and not prepared):
        return len(STAGES)
    if has_settings and "<DOCKER_STYLE>" not in machine.read_text(os.path.join(folder, "system.env")):
        return len(STAGES)
    return 1 if not prepared else 2 if prepared == machine.identity()["boot"] else 3


def _scripts(folder: str, request: Json, has_gpu: bool) -> Dict[str, str]:
    quoted, draft = shlex.quote(folder), shlex.quote(folder + ".partial")
    cloud = " -c " + shlex.quote(request["cloud"]) if request.get("cloud") else ""
    return {
        "clone": "rm -rf {1} && git clone {2} {1} && mv -T {1} {0}".format(quoted, draft, SOURCE),
        "prepare": "cd {} && bin/prepare.sh && echo {} >{}".format(
            quoted, shlex.quote(machine.identity()["boot"]), PREPARED
        ),
        "reboot": "sudo shutdown -r +1",
        "init": "cd {} && bin/init.sh{} -a {}".format(quoted, cloud, "gpu" if has_gpu else "cpu"),
    }


def _changes(request: Json) -> Dict[str, str]:
    given = {BUCKET: "bucket", "DR_UPLOAD_S3_BUCKET": "upload_bucket", "DR_WORKERS": "workers"}
    changes = {key: str(request[name]) for key, name in given.items() if request.get(name)}
    envfile.edited("", changes)  # Refuses a bad value now, not after the reboot.
    return changes


def plan(request: Json, has_gpu: bool) -> Json:
    folder = absolute(request.get("drfc") or USUAL_FOLDER)
    if " " in folder:
        raise Refusal("DRFC cannot be installed in a path with spaces", "name another with --drfc")
    stages: List[str] = list(STAGES[_stage(folder) :])
    scripts, changes = _scripts(folder, request, has_gpu), _changes(request)
    ours = os.path.exists(os.path.join(folder, PREPARED))
    if stages or ours:
        changes.setdefault("DR_WORKERS", str(suggested_workers()))
    return {
        "folder": folder,
        "stages": [{"name": name, "script": scripts[name]} for name in stages],
        "changes": changes,
        "cpus": os.cpu_count(),
        "suggested_workers": suggested_workers(),
        "old_boot": old_boot.find(programs.environment()),
        "is_ubuntu": "ubuntu" in machine.read_text("/etc/os-release").lower(),
        "danger": old_boot.DANGER,
    }


def finish(request: Json) -> Json:
    planned = plan(request, False)
    if planned["stages"]:
        raise Refusal("{} is not installed yet".format(planned["folder"]), "run the set-up again")
    with host_lock():
        Install(planned["folder"]).write(planned["changes"])
    if os.path.exists(os.path.join(planned["folder"], PREPARED)):
        os.unlink(os.path.join(planned["folder"], PREPARED))
    for path in planned["old_boot"] if request.get("disable_old_boot") else ():
        try:
            old_boot.disable(path)
        except PermissionError:
            raise Refusal("{} belongs to another user".format(path), "remove it with sudo") from None
    return planned
