"""Running the command line as a user does, and waiting for things to happen."""

import asyncio
import contextlib
import json
import os
import subprocess
import sys
import time

import psutil

PITBOARD = (sys.executable, "-m", "pitboard")
PATIENCE = float(os.environ.get("PITBOARD_TEST_PATIENCE", 180))  # seconds to wait for anything


def cli(*words, status=0, **options):
    options.setdefault("stdin", None if "input" in options else subprocess.DEVNULL)
    options.setdefault("errors", "surrogateescape")
    options.setdefault("timeout", 200)
    result = subprocess.run([*PITBOARD, *map(str, words)], capture_output=True, **options)
    assert "Traceback (most recent" not in str(result.stderr), result.stderr
    assert status is None or result.returncode == status, (
        f"{result.returncode}: {result.stdout}{result.stderr}"
    )
    return result


def ask(command, *words, **options):
    """The command's JSON."""
    return json.loads(cli(command, "--json", *words, **options).stdout)


def job_named(name, *flags):
    (job,) = [job for job in ask("jobs", *flags) if job["name"] == name]
    return job


def until(condition, what=lambda: "", patience=PATIENCE):
    deadline = time.monotonic() + patience
    while True:
        asked = time.monotonic()
        if result := condition():
            return result
        assert time.monotonic() < deadline, f"gave up waiting\n{what()}"
        # A condition that starts pitboard would otherwise take a core from what it waits for.
        time.sleep(min(max(0.05, (time.monotonic() - asked) / 2), 1))


async def soon(condition, what=lambda: "", patience=PATIENCE):
    deadline = time.monotonic() + patience
    while not (result := condition()):
        assert time.monotonic() < deadline, f"gave up waiting\n{what()}"
        await asyncio.sleep(0.05)
    return result


def alive(pid):
    try:
        return psutil.Process(pid).status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


def job_folder(home, job):
    return home / ".local/state/pitboard/jobs" / job["id"]


def processes_of(job_ids):
    found = []
    for process in psutil.process_iter():
        with contextlib.suppress(psutil.Error):
            tags = process.environ()
            if {tags.get("PITBOARD_JOB"), tags.get("PITBOARD_SUPERVISOR")} & set(job_ids):
                found.append(process)
    return found


def end_jobs(home):
    """Ends the processes of the jobs recorded under a scratch home, and no others."""
    if ids := [folder.name for folder in home.glob(".local/state/pitboard/jobs/*")]:
        for process in processes_of(ids):
            with contextlib.suppress(psutil.Error):
                process.kill()
