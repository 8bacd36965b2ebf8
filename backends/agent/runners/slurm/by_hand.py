"""Gives a record to each job that was submitted some other way, so that it is a job like any other."""

import contextlib
import hashlib
import os
import re
import shutil
import time
from typing import Dict, Iterable, List, Optional

from ... import registry
from ...core import job_secrets, store
from ...core.job_files import MARKS, RECORD, SECRETS, STOP, Secrets
from ...core.store import JobFolder
from ...protocol.record import Record
from ...resuming import interruption
from ...shared import names, secrets, wire
from ...shared.typed import pick
from . import client, endings, output_files
from .client import REST, Row, Verdict
from .files import VERDICT, info_of

MOST_ENDED = 1000  # records; the jobs' own files are never touched
MOST_UNSEEN = 1000  # tasks of one array


def folder_of(cluster: str, key: str) -> JobFolder:
    return JobFolder(hashlib.sha256(os.fsencode("slurm {} {}".format(cluster, key))).hexdigest()[:12])


def _name(text: str) -> str:
    return re.sub(r"[\0-\x1f\x7f]", " ", text).strip().lstrip("-")[: names.LONGEST - 12] or "job"


def _command(row: Row) -> List[str]:
    """squeue joins the script's path and its arguments with spaces, and the path may have some too."""
    words = row["command"].split(" ")
    ends = range(1, min(10, len(words)) + 1)
    end = next((each for each in ends if os.path.isfile(" ".join(words[:each]))), 1) if words[1:] else 1
    return [" ".join(words[:end]), *words[end:]] if row["command"] else []


def _record(cluster: str, row: Row) -> Record:
    name, array, command = _name(row["name"]), row["array"], secrets.mask_arguments(_command(row))
    tasks = "rest" if row["key"].endswith(REST) else row["tasks"] or ""
    has_run = row["state"] not in client.WAITING and bool(row["node_list"])
    return {
        "id": folder_of(cluster, row["key"]).id,
        "name": "{}_{}".format(name, tasks) if array else name,
        "version": store.VERSION,
        "parts": {"runner": "sbatch", "launcher": "direct", "trainer": "command"},
        "trainer": "sbatch",
        "machine": {"hostname": cluster},
        "command": command,
        "arguments": command,
        "cwd": row["cwd"],
        "env": {},
        "shell": True,  # so the secrets of its start-up files are masked
        "queued": row["submitted"],
        "created": (row["start"] if has_run else row["submitted"]) or time.time(),
        "waiting": None if has_run else "for Slurm",
        "sweep": {"id": cluster + ":" + array, "name": name, "values": {"task": tasks}} if array else None,
        "slurm": {
            "by_hand": True,
            "cluster": cluster,
            "id": row["key"],
            "array": array,
            "partition": row["partition"],
            "outputs": output_files.paths_of(row),
        },
    }


def _note_secrets(folder: JobFolder, row: Row) -> None:
    folder.update(SECRETS, Secrets(command=_command(row), arguments=_command(row), env={}))
    registry.load("watchers.secrets:note_files")(folder)
    job_secrets.note(folder, job_secrets.in_script(job_secrets.read_script("".join(_command(row)[:1]))))


def _write(folder: JobFolder, record: Record) -> None:
    if folder.exists():
        return folder.update(RECORD, record)
    store.make_private(folder.path)
    draft = folder.file("record.{}.tmp".format(os.urandom(4).hex()))
    with open(draft, "wb", opener=store.open_private) as file:  # Not synced: there may be thousands.
        file.write(wire.dumps({**pick(Record, {}), **record}))
    return os.replace(draft, folder.json_path(RECORD))


def note(cluster: str, row: Row, before: Optional[Row]) -> Optional[JobFolder]:
    """Brings its record up to date. Returns its folder if it has ended and has no verdict yet."""
    folder, is_over = folder_of(cluster, row["key"]), row["state"] in client.ENDED
    is_news = not before or (before["state"], before["restarts"]) != (row["state"], row["restarts"])
    if not is_news and (is_over or row["state"] in client.WAITING):  # The user may have removed it.
        return None
    record = _record(cluster, row)
    if is_news or not folder.exists():
        if not is_over and folder.has(VERDICT):  # It was requeued after its end.
            for name in ("verdict.json", "stop.json", "exit.json", interruption.UNWANTED):
                with contextlib.suppress(FileNotFoundError):
                    os.unlink(folder.file(name))
        _write(folder, record)
        if not record["waiting"]:
            _note_secrets(folder, row)
    if not (record["waiting"] or is_over):
        output_files.look(folder, info_of(record)["outputs"], record["created"])
    return folder if is_over and not folder.has(VERDICT) else None


def note_unseen(cluster: str, before: Row, rows: Dict[str, Row]) -> List[JobFolder]:
    """Of an array that was waiting: the tasks that have run and been forgotten since."""
    rest, now = folder_of(cluster, before["key"]), rows.get(before["key"])
    if before["state"] in client.ENDED or rest.has(STOP) or (now and now["tasks"] == before["tasks"]):
        return []
    found = []
    for task in sorted(client.tasks_in(before["tasks"]) - client.tasks_in(now["tasks"] if now else None))[
        :MOST_UNSEEN
    ]:
        key = "{}_{}".format(before["array"], task)
        if key not in rows and not folder_of(cluster, key).exists():
            own = [each for each in before["outputs"] if "%j" not in each.lower()]  # Its number is not known.
            found.append(folder_of(cluster, key))
            _write(found[-1], _record(cluster, {**before, "key": key, "tasks": str(task), "outputs": own}))
    if not now:
        shutil.rmtree(rest.path, ignore_errors=True)
    return found


def concluded(folder: JobFolder, record: Record, verdict: Verdict) -> Verdict:
    """Takes the last look at its output, which may also tell what Slurm no longer can."""
    paths = info_of(record)["outputs"]
    written = max((os.path.getmtime(each) for each in paths if os.path.isfile(each)), default=0)
    if not verdict.get("state"):
        has_run = written >= record["created"] or not record["waiting"]
        verdict = {
            "state": endings.state_in(paths[-1]) if has_run and paths else None,
            "start": record["created"] if has_run else None,
            "end": max(written, record["created"]),
        }
    start = verdict.get("start")
    if start:
        folder.update(RECORD, Record(created=start, waiting=None))
        output_files.look(folder, paths, start, verdict.get("end") or start)
    return verdict


def forget_oldest(ended: Iterable[JobFolder]) -> None:
    plain = [each for each in ended if not each.has(MARKS) and each.has(VERDICT)]
    if len(plain) > MOST_ENDED:
        for folder in sorted(plain, key=lambda each: each.read(VERDICT).get("end") or 0)[:-MOST_ENDED]:
            shutil.rmtree(folder.path, ignore_errors=True)
