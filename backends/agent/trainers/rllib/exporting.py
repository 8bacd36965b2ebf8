"""Turns a request to export a policy into the launch of an ordinary job. It does not load the policy."""

import os
import re
from typing import List, Optional, Tuple

from ...checkpoints import backup, integrity, matching, rllib_layout
from ...checkpoints.script import Script
from ...core import store
from ...core.job_files import RECORD, SECRETS, JsonFile, Secrets
from ...core.parts import Known, Trainer
from ...core.store import JobFolder
from ...protocol.kinds import ExportReport
from ...protocol.record import JobView, Launch, Record
from ...shared import names
from ...shared.refusal import Refusal
from . import old_api, saves

PACKAGE = "pitboard_exporter"  # in the job's folder
REPORT: JsonFile[ExportReport] = JsonFile("export")


def _newest_of_job(folder: JobFolder) -> Tuple[str, List[str]]:
    record = folder.read(RECORD)
    survey = backup.settle(folder, record["checkpoints"] or matching.AUTOMATIC, backup.PLAN_WAIT)
    skipped = ["{}: {}".format(os.path.basename(path), why) for path, why in survey.skipped[:5]]
    if not survey.whole:
        found = "; ".join(skipped) or "none was found"
        raise Refusal(
            "{} has no complete checkpoint ({})".format(record["name"], found),
            "wait for one, or name one with --checkpoint",
        )
    path = survey.whole[0].path
    return path, [*("Skipped " + each for each in skipped), *saves.sweep_warnings(folder, path)]


def _named(path: str) -> Tuple[str, List[str]]:
    """A checkpoint, one of its top files, or a trial's or an experiment's folder."""
    if not os.path.exists(path):
        raise Refusal("there is no job or checkpoint {}".format(path), "check the path, and --host")
    if rllib_layout.is_old(path):
        path = re.sub(r"\.tune_metadata\Z", "", path)
    parent = os.path.dirname(path)
    is_ray_1 = re.match(r"checkpoint-[0-9]+\Z", os.path.basename(path))  # A folder may hold several.
    if os.path.isfile(path) and not is_ray_1 and rllib_layout.is_checkpoint(parent):
        path = parent
    if os.path.isfile(path) or rllib_layout.is_checkpoint(path) or rllib_layout.is_module(path):
        return path, []
    inside = sorted(saves.search([path], in_experiments=True), key=matching.written_at, reverse=True)
    chosen = next((each for each in inside if not _fault(each)), inside[0] if inside else path)
    warning = "This is the newest of {} checkpoints in {}.".format(len(inside), path)
    return chosen, [warning] if inside[1:] else []


def _fault(path: str) -> Optional[str]:
    fault = integrity.fault(path)
    return None if fault == integrity.UNCHECKED else fault


def _check(path: str) -> None:
    if not (rllib_layout.is_checkpoint(path) or rllib_layout.is_module(path)):
        raise Refusal(
            "{} is not an RLlib checkpoint".format(path), "name the folder that holds " + rllib_layout.MARKER
        )
    if _fault(path):
        raise Refusal("cannot export {}: {}".format(path, _fault(path)), "name a complete checkpoint")


def _output(wanted: str, cwd: str, stem: str, overwrite: bool, known: Known) -> str:
    path = os.path.normpath(os.path.join(cwd, os.path.expanduser(wanted or ".")))
    coming = {job["export"].get("output") for job in known if "export" in job and not job["ended"]}
    if os.path.isdir(path) or wanted.endswith("/"):
        base, number = os.path.join(path, re.sub(r"[^\w.-]+", "-", stem)), 1
        path = base + ".onnx"
        while not overwrite and (os.path.lexists(path) or path in coming):
            number += 1
            path = "{}.{}.onnx".format(base, number)
    if not path.endswith(".onnx"):
        raise Refusal("{} is neither a folder nor an ONNX file's name".format(path), "end it in .onnx or /")
    if os.path.lexists(path) and not overwrite:
        raise Refusal("{} already exists".format(path), "choose another --output, or add --overwrite")
    return path


def _python_in(arguments: List[str]) -> str:
    words = (word for word in [*arguments[:1], *" ".join(arguments).split()] if not re.search(r"\s-", word))
    return next((word for word in words if re.search(r"(?:^|/)python[\d.]*$", word)), "python3")


class ExportTrainer(Trainer):
    name = "export"
    writes_metrics = False

    def prepare(self, launch: Launch, known: Known) -> Launch:
        asked, home = launch["export"].copy(), os.path.expanduser("~")
        source = store.existing(asked["job"]) if asked["job"] else None
        record, private = (source.read(RECORD), source.read(SECRETS)) if source else (Record(), Secrets())
        if source and not (record and private):
            raise Refusal("the record of that job is damaged", "export its checkpoint by path")
        cwd = os.path.join(home, os.path.expanduser(launch["cwd"] or record.get("cwd") or "~"))
        # --cwd only says where the source is, so adding it moves neither the checkpoint nor the output.
        base = record.get("cwd") or home
        base = base if os.path.isdir(base) else cwd
        if source and not asked["checkpoint"]:
            checkpoint, warnings = _newest_of_job(source)
        else:
            given = os.path.normpath(os.path.join(base, os.path.expanduser(asked["checkpoint"])))
            whole = rllib_layout.around(given)  # Only the whole tells of the policy's preprocessing.
            if whole and rllib_layout.is_module(given):
                asked["policy"] = os.path.basename(os.path.realpath(given))
            checkpoint, warnings = _named(whole or given)
        _check(checkpoint)
        stem = record.get("name") or os.path.basename(checkpoint)
        stem = "checkpoint_" * stem.isdigit() + stem
        output = _output(asked["output"], base, stem, asked["overwrite"], known)
        if output.startswith(os.path.join(checkpoint, "")):
            raise Refusal("{} would be inside the checkpoint".format(output), "choose another --output")

        ray, arguments = source.read(saves.RAY) if source else saves.RayNotes(), private.get("arguments", [])
        # A set-up line of the user's own chooses its own Python.
        usual = "python3" if launch["setup"] else ray.get("python") or _python_in(arguments)
        python = asked["python"] or usual
        command = [os.path.expanduser(python), JobFolder(launch["id"]).file(PACKAGE), checkpoint, output]
        command += ["--policy=" + asked["policy"]] if asked["policy"] else []
        command += ["--overwrite"] * asked["overwrite"] + ["--quick"] * asked["quick"]
        folders = Script(arguments, cwd).import_folders()
        folders += filter(None, (ray.get("path") or "").split(os.pathsep))
        command += ["--import-from=" + os.path.normpath(os.path.join(cwd, each)) for each in folders]
        command, script = sorted(set(command), key=command.index), asked.pop("script", None)
        if rllib_layout.is_old(checkpoint):
            command += old_api.flags(checkpoint, ray.get("trials", ()), script, arguments, cwd)
            if source and not script and cwd == record["cwd"] and old_api.script_of(arguments):
                warnings += old_api.about_edits(source, record["name"])
        elif script:
            raise Refusal("only a checkpoint of RLlib's old API needs its script", "leave out --script")
        return {
            **launch,
            "name": launch["name"] or names.first_name("export", {job["name"] for job in known}),
            "cwd": cwd,
            "arguments": command,
            "setup": launch["setup"] or private.get("setup"),
            "env": {**private.get("env", {}), **launch["env"]},
            "inherited": private.get("inherited"),
            "shell": record.get("shell", launch["shell"]),
            "export": {
                **asked,
                "checkpoint": checkpoint,
                "output": output,
                "replaces": os.path.lexists(output),
            },
            "warnings": warnings,
        }

    def before_start(self, launch: Launch, known: Known) -> None:
        """The exporter's source travels with the request, and stays with the job."""
        folder, asked = JobFolder(launch["id"]), launch["export"]
        package = store.make_private(folder.file(PACKAGE))
        for name, text in asked["sources"].items():
            store.replace_file(os.path.join(package, os.path.basename(name)), text.encode("utf-8"))
        folder.update(REPORT, ExportReport(checkpoint=asked["checkpoint"], output=asked["output"]))

    def describe(self, folder: JobFolder, job: JobView) -> JobView:
        report = folder.read(REPORT)
        done = job["state"] == "succeeded" and report.get("summary")
        note = "{}: {}".format(os.path.basename(report["output"]), done) if done else job["note"]
        return {"export": report, "note": note}
