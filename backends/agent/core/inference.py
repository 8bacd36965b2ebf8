"""Works out --checkpoints and --resume-with for a job that was launched without them."""

import os
from typing import List, Optional, Tuple

from .. import registry
from ..checkpoints import locating, matching
from ..checkpoints.resume_option import ResumeOption
from ..protocol.jobs import Increment
from ..protocol.record import Launch, Record, Stored
from ..protocol.source import Copy
from ..results.chain import JobChain, Results
from ..results.listing import APART
from ..shared.refusal import Refusal
from ..source.recording import script_of
from .job_files import RECORD, SECRETS
from .store import JobFolder

NO_PATTERN = "wait for one, or set --checkpoints 'out/ckpt_*.pt' (where it saves)"


def _given(record: Record, key: str, own: Optional[str], asked: Optional[str]) -> Optional[str]:
    """What the user has said, now or at a launch. A form repeats what was inferred before."""
    was_inferred = key in (record.get("inferred") or ())
    return asked if asked and asked != own else None if was_inferred else own


def _saves_of(job: JobFolder, name: str) -> Tuple[Optional[str], bool]:
    """Their pattern, and whether it is sure that they are the job's own."""
    chain = JobChain([job])
    results, own = Results(chain), os.path.realpath(job.path)
    files = [each for each in results.files.values() if not each["source"].startswith(own)]
    likely = [each for each in files if not each["path"].startswith(APART)]
    # On a cluster, a program on another node may write to the same folder and leave no sign here.
    is_shared = registry.parts_of(job.read(RECORD)).runner.is_scheduled
    sure = [each for each in likely if not (is_shared and chain.claimant.is_astray(each["source"]))]
    for some in (sure, likely, files):
        found = locating.pattern_for(map(results.as_known, some), job.read(RECORD)["cwd"], name)
        if found:
            return found, some is sure
    return None, True


def pattern_of(folder: JobFolder, asked: Optional[str], unattended: bool = False) -> Optional[str]:
    """With nobody to read a warning, it refuses saves that may be another job's."""
    record = folder.read(RECORD)
    own, doubtful = record.get("checkpoints"), None
    given = _given(record, "checkpoints", own, asked)
    if given:
        return given
    # The latest job that saved anything decides, since its arguments may have moved the output.
    for job in matching.chain_of(folder):
        found, is_sure = _saves_of(job, record["name"])
        if found and (is_sure or not unattended):
            return found
        doubtful = doubtful or found
    if doubtful and not own:
        raise Refusal(
            "the saves at {} may be another job's".format(doubtful), "name its own with --checkpoints"
        )
    return own


def option_of(record: Stored, arguments: List[str], request: Increment) -> ResumeOption:
    root = (record.get("copy") or {}).get("folder") or record["cwd"]
    coming = {
        os.path.join(root, name): text for name, text in (request.get("copy") or {}).get("texts", {}).items()
    }
    return ResumeOption(script_of(record, arguments, coming), arguments)


def why_not_resumable(job: Stored, arguments: List[str], copy: Optional[Copy]) -> Optional[str]:
    """As far as its source shows, before it has saved anything."""
    option, refusals = option_of(job, arguments, {"copy": copy}), []
    for saves_folders in (False, True):
        try:
            option.template(saves_folders)
        except Refusal as refusal:
            refusals.append(refusal.message)
    return refusals[0] if refusals[1:] else None


def doubts_about_restarts(plan: Launch, request: Launch) -> List[str]:
    """Better heard at the launch than after the first crash."""
    copy = request.get("copy")
    if not plan.get("restarts") or plan.get("resume_with") or (copy and not copy.get("texts")):
        return []
    why = why_not_resumable(plan, plan["arguments"], copy)
    return ["Once it has saved, it cannot be restarted without --resume-with: {}.".format(why)] if why else []


def complete(folder: JobFolder, request: Increment, option: ResumeOption) -> Tuple[Increment, List[str]]:
    """The request with what can be inferred, and the names of that. It refuses if too little can."""
    record, own = folder.read(RECORD), folder.read(SECRETS).get("resume_with")
    asked = request.get("checkpoints"), request.get("resume_with")
    if matching.AUTOMATIC in (record.get("checkpoints"), asked[0]):  # Its trainer has looked already.
        return request, []
    template = _given(record, "resume_with", record.get("resume_with"), asked[1])
    inferred = ["checkpoints"] * (not _given(record, "checkpoints", record.get("checkpoints"), asked[0]))
    reasons, hints = [], []
    request = request.copy()
    try:
        request["checkpoints"] = pattern_of(folder, asked[0], bool(request.get("automatic")))
        if not request["checkpoints"]:
            raise Refusal("no file that it wrote looks like a checkpoint", NO_PATTERN)
    except Refusal as refusal:
        inferred = []
        if not request.get("checkpoint"):
            reasons, hints = [refusal.message], [refusal.hint]
    if not template:
        inferred.append("resume_with")
        try:
            saves = matching.matches(record["cwd"], request.get("checkpoints") or "")
            request["resume_with"] = option.template(any(map(os.path.isdir, saves)))
        except Refusal as refusal:
            if not own:
                reasons.append(refusal.message)
                hints.append(refusal.hint)
    if reasons:
        said = "{} has no way to resume, so nothing was stopped: {}".format(
            record["name"], ", and ".join(reasons)
        )
        raise Refusal(said, "; ".join(filter(None, hints)))
    return request, inferred
