"""What a job that may be restarted shows of that."""

import os

from ..core.job_files import RESTART
from ..core.store import JobFolder
from ..protocol.record import Cause, JobView, Record
from ..resuming import interruption
from ..shared.endings import HANG, NAN, Why

_HINTS = {
    HANG: "`pitboard stacks` shows where each rank was",
    NAN: "lower the learning rate, and check the data or the reward function for NaN",
}


def judge(folder: JobFolder, record: Record, job: JobView) -> JobView:
    kept = folder.read(RESTART)
    trouble, heir = kept.get("trouble") or {}, kept.get("next")
    if job["state"] == "running" and kept.get("left_alone"):
        return {**job, "cautions": [*job["cautions"], kept["left_alone"] or ""]}
    kind = {Why.HUNG: HANG, Why.DIVERGED: NAN}.get(job["why"] or "") if job["state"] == "killed" else None
    if kind or (job["state"] == "succeeded" and trouble):
        kind, message = kind or NAN, trouble.get("message") or job["note"] or ""
        cause = Cause(kind=kind, message=message, hint=_HINTS[kind])
        job = {**job, "state": "failed", "note": None, "why": None, "exit_code": None, "cause": cause}
    if job["state"] != "failed" or not kept.get("due"):
        return job
    if heir:
        word = "restarted" if heir["automatic"] else "continued"
        named = heir["id"] if heir["automatic"] else None
        return {
            **job,
            "note": "{} as {}".format(word, heir["name"]),
            "why": Why.RESTARTED,
            "restarted_as": named,
        }
    refusal = kept.get("refusal")
    if not refusal and os.path.exists(folder.file(interruption.UNWANTED)):
        refusal = "it was killed"
    if refusal or not job["supervised"]:
        return {**job, "note": "not restarted: " + (refusal or "its supervisor ended first")}
    pause = " after a pause of {:g} s".format(kept["pause"]) if kept.get("pause") else ""
    return {**job, "note": "it is to be restarted" + pause, "why": Why.RESTARTING, "resumes": True}
