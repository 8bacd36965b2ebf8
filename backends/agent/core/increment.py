"""Continues a job from its newest good checkpoint, as the next job of its chain."""

import os
from typing import List, Optional, Tuple

from .. import registry
from ..checkpoints import backup, integrity, layouts, matching, rates, resume_arguments, retention
from ..checkpoints.choice import CheckpointChooser, skipped_lines
from ..checkpoints.log_position import progress_of
from ..checkpoints.resume_option import BY_ITSELF, ResumeOption
from ..checkpoints.survey import Survey
from ..protocol.jobs import Increment
from ..protocol.record import JobView, Launch, Rate, Record
from ..queue import placeholders
from ..resuming import interruption
from ..shared.refusal import Refusal
from ..shells.arguments import extended
from ..source import own_copy, recording
from . import handover, inference, job_state, stop, store, succession
from .job_files import RECORD, SECRETS
from .launch import Starter, await_start, host_lock, with_needs
from .parts import Known, Trainer
from .store import JobFolder


def _named(job: JobView, name: str, survey: Optional[Survey]) -> str:
    path = os.path.normpath(os.path.join(job["cwd"], os.path.expanduser(name)))
    path = layouts.pointed_to(path) or path
    if survey and path in dict(survey.skipped):  # The stop may have torn it.
        path = next((each.path for each in survey.whole if each.original == path), path)
    fault = integrity.fault(path)
    if fault not in (None, integrity.UNCHECKED):
        raise Refusal("cannot continue from {}: {}".format(path, fault), "name another with --checkpoint")
    return path


def _choose(job: JobView, pattern: str, chooser: CheckpointChooser) -> Tuple[str, List[str]]:
    """The checkpoint to continue from, and what the user should know about the choice."""
    usable, skipped, doubts = chooser.choose(pattern)
    if not usable:
        found = "; ".join(skipped_lines(skipped)) or "nothing matches"
        raise Refusal(
            "{} has no complete checkpoint at {} in {} ({})".format(job["name"], pattern, job["cwd"], found),
            "wait for one, correct --checkpoints, or name a file with --checkpoint",
        )
    paths, warnings = [each.path for each in usable], ["Skipped " + each for each in skipped_lines(skipped)]
    if paths[0] not in chooser.survey.originals:
        warnings.append("This is the copy that was kept: {}".format(paths[0]))
    failed = [index for index, each in enumerate(usable) if job["checkpoint"] == each.path]
    if job["bad_resume"] and failed:
        tried, *older = paths[failed[0] :]
        died = "{} died before any progress from {}".format(job["name"], os.path.basename(tried))
        if older:
            return older[0], [*warnings, died + ", so this is the checkpoint before it."]
        return tried, [*warnings, died + ", and there is no earlier checkpoint."]
    return paths[0], [*warnings, *doubts]


def _check(folder: JobFolder, request: Increment, known: Known) -> None:
    job, record, private = job_state.view(folder), folder.read(RECORD), folder.read(SECRETS)
    stop.check_here(job)
    if not record or not private:
        raise Refusal("the record of {} is damaged".format(job["name"]), "launch it again by hand")
    succession.check_started(job, record)
    if store.is_from_newer_release(record):
        raise Refusal("{} was started by a newer pitboard".format(job["name"]), "upgrade to increment it")
    if request.get("automatic") and not (job["resumes"] or job["bad_resume"]):
        raise Refusal("{} has been killed or continued meanwhile".format(job["name"]))
    succession.check_not_continued(job, known, lambda job_id: matching.chain_of(JobFolder(job_id))[-1].id)


def _trainer_for(request: Increment) -> Trainer:
    if request.get("job") and JobFolder(request["job"]).exists():
        return registry.parts_of(JobFolder(request["job"]).read(RECORD)).trainer
    return registry.trainer_named(registry.TRAINER_WITHOUT_RECORD)


def plan(starter: Starter, request: Increment, handed_over: Optional[List[str]] = None) -> Launch:
    """The launch that would follow the stop. It changes nothing."""
    known = starter.job_list.read()
    if request.get("job") and JobFolder(request["job"]).exists():
        _check(JobFolder(request["job"]), request, known)
    successor = _trainer_for(request).successor(request, known)
    successor = successor or _from_file(store.existing(request["job"]), request, known, handed_over)
    planned = starter.plan(successor)
    shown: Launch = {
        **successor,
        "waiting": planned.get("waiting"),
        "docker": planned.get("docker"),
        "batch": planned.get("batch"),
        "boot_line": planned.get("boot_line"),
        "visible": planned.get("visible"),
        "warnings": own_copy.planned(successor).get("warnings") or [],
    }
    return with_needs(shown, planned.get("needs"))


def _resume_words(record: Record, finder: Trainer, template: str, path: str, command: List[str]) -> List[str]:
    seen = registry.parts_of(record).runner.to_program(record, path)
    experiment = os.path.dirname(os.path.dirname(seen))  # what Tune's Tuner.restore takes
    return resume_arguments.expand(template, finder.path_to_resume(seen), experiment, command, record["cwd"])


def _about_rate(rate: Optional[Rate], option: ResumeOption) -> List[str]:
    if not (rate and option.restores_optimiser()):
        return []
    who, sure = (option.framework.name, "will") if option.framework else ("its script", "may")
    said = "{} {} {} be ignored: {} restores the optimiser from the checkpoint, with its learning rate{}."
    return [
        said.format(
            rate["flag"], rate["asked"], sure, who, " of {:g}".format(rate["base"]) if rate["base"] else ""
        )
    ]


def _about_edits(job: JobView, request: Increment) -> List[str]:
    edits = [] if request.get("copy") else recording.edits_since(job.get("code") or {})
    said = "{} ran in place, so the new job runs what has been edited since: {}."
    return [said.format(job["name"], recording.listed(edits))] if edits else []


def _redone(folder: JobFolder, job: JobView, survey: Optional[Survey], checkpoint: str) -> Launch:
    """Going on from a job that has finished wastes nothing, whichever save is taken."""
    saves = survey.candidates if survey else []
    since = saved_at = next((each.written for each in saves if each.path == checkpoint), None)
    if not since and checkpoint == (job["checkpoint"] or "") and progress_of(folder).last():
        since = job["started"]
    return {
        "saved_at": saved_at,
        "redoes_from": None if job["state"] == "succeeded" else since,
        "saves_every": survey.pause_between_saves() if survey else None,
    }


def _from_file(
    folder: JobFolder, request: Increment, known: Known, handed_over: Optional[List[str]]
) -> Launch:
    job, record, private = job_state.view(folder), folder.read(RECORD), folder.read(SECRETS)
    first_name = matching.chain_of(folder)[-1].read(RECORD).get("name") or job["name"]
    request = placeholders.in_increment(request, record, first_name)
    request = registry.parts_of(record).runner.to_host(record, request)
    arguments = succession.arguments_of(private, request)
    option = inference.option_of(record, arguments, request)
    inferred, pattern, template = (
        record.get("inferred") or [],
        record["checkpoints"] or "",
        private["resume_with"] or "",
    )
    if not request.get("afresh"):  # which needs no way to resume
        request, inferred = inference.complete(folder, request, option)
        pattern, template = succession.resume_settings(record, private, request)
    survey = backup.settle(folder, pattern, backup.PLAN_WAIT) if pattern else None
    finder = matching.finder(folder, pattern)
    named, automatic = request.get("checkpoint"), request.get("automatic")
    warnings: List[str] = []
    if request.get("afresh"):
        checkpoint = ""
    elif named or not survey:
        checkpoint = _named(job, named or "", survey)
    else:
        others = [] if finder.finds_checkpoints else known  # Its search tells the jobs apart itself.
        checkpoint, warnings = _choose(job, pattern, CheckpointChooser(survey, others, not automatic))
    if template == BY_ITSELF:
        warnings.append("Its script looks for a checkpoint by itself, and may pick another.")
    elif template and "{checkpoint}" not in template:
        warnings.append("--resume-with has no {checkpoint}, so the program picks its own.")
    elif checkpoint and not named:
        warnings += finder.resume_warnings(folder, checkpoint)

    resume = _resume_words(record, finder, template, checkpoint, arguments) if checkpoint else []
    warnings += retention.cost(folder, pattern, checkpoint) if checkpoint else []
    command, unread = extended(arguments, resume)
    rate = rates.expected(folder, record, private["arguments"], arguments, checkpoint) if checkpoint else None
    if rate:
        rate["is_restored"] = bool(option.framework)
    warnings += [*_about_rate(rate, option), *_about_edits(job, request)]
    return {
        **succession.inherited(job, record, private, request, known, handed_over),
        **own_copy.for_successor(record, request.get("copy")),
        **_redone(folder, job, survey, checkpoint),
        "inferred": inferred,
        "rate": rate,
        "checkpoint": checkpoint or None,
        "checkpoints": pattern or None,
        "resume_with": template or None,
        "arguments": arguments,
        "command": command,
        "stops": stop.plan(folder) if job["alive"] else None,
        "choices": [each.path for each in survey.whole] if survey else [],
        "warnings": [*warnings, *filter(None, [unread])],
    }


def _is_from_file(folder: JobFolder, successor: Launch) -> bool:
    return bool(successor.get("checkpoint")) and registry.parts_of(folder.read(RECORD)).trainer.saves_files


def keep_for(folder: JobFolder, successor: Launch) -> None:
    if _is_from_file(folder, successor):
        retention.prepare(folder, successor)


def increment(starter: Starter, request: Increment) -> JobView:
    if JobFolder(request["id"]).exists():  # a retry
        return await_start(JobFolder(request["id"]))
    request = _trainer_for(request).take_over(request, starter.job_list.read(), starter.lock_and_start)
    if not request["job"]:
        return starter.launch(plan(starter, request))
    folder = store.existing(request["job"])
    with store.locked(folder.file("stop.lock")):
        return increment_holding_lock(starter, folder, request)


def increment_holding_lock(starter: Starter, folder: JobFolder, request: Increment) -> JobView:
    if JobFolder(request["id"]).exists():  # a retry that had to wait
        return job_state.view(JobFolder(request["id"]))
    successor = plan(starter, request)
    if not successor["stops"]:
        was_due = request.get("automatic") or job_state.view(folder)["state"] == "interrupted"
        keep_for(folder, successor)
        started = starter.launch(successor)
        if request.get("afresh"):
            said = "started again as {}, having saved no checkpoint; what it wrote is set aside for `pull`"
            interruption.conclude(folder, said.format(started["name"]))
        elif was_due:
            interruption.conclude(folder, "continued as " + started["name"])
        return started
    named = _is_from_file(folder, successor) and matching.literal(successor["checkpoint"] or "")
    keeping = backup.Backup(folder, successor["checkpoints"] or named or None)
    keeping.before_stop()
    stopped, told = False, successor.get("warnings") or ()
    try:
        with host_lock():  # No other launch may take the cards or the name in between.
            handover.intend(folder, request)
            stop.stop_holding_lock(folder, keeping, handover.PENDING)
            stopped = True
            # The stop may have saved a newer checkpoint, or cut one off, so choose again.
            successor = plan(starter, request, successor["gpus"])
            keep_for(folder, successor)
            starter.start(successor)
        started = await_start(JobFolder(request["id"]))
        news = " ".join(each for each in successor.get("warnings") or () if each not in told)
        return {**started, "note": started["note"] or news or None}
    except Refusal as refusal:
        handover.give_up(folder)
        if not stopped:
            raise
        message = "{} was stopped, but {}".format(folder.read(RECORD)["name"], refusal.message)
        raise Refusal(message, refusal.hint) from None
