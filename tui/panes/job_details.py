"""All that is known of the selected job, or of an opened log."""

import shlex
import time
from collections.abc import Iterator, Sequence

from textual.strip import Strip

from pitboard.backends.model import units
from pitboard.backends.model.chain import state_word
from pitboard.backends.model.curves import Failure
from pitboard.backends.model.host import Host
from pitboard.backends.model.job import Job
from pitboard.backends.model.run import Run
from pitboard.tui.job_rows import JobRow
from pitboard.tui.keyboard.hints import key_now
from pitboard.tui.kinds import KINDS
from pitboard.tui.look import LOOK
from pitboard.tui.panes.jobs import bad_resume_text, cause_text, cost_text, state_look
from pitboard.tui.panes.sweeps import Leader, sweep_lines, values_text
from pitboard.tui.widgets.outside_text import ink, line_of
from pitboard.tui.widgets.sheet import Sheet, field


def _log_lines(run: Run, failure: Failure | None) -> Iterator[Strip]:
    if failure:
        key = ink(key_now("!"), LOOK.key)
        jump = line_of("  ", key, f" shows line {failure.line}") if failure.line else ink("")
        yield field("Cause", ink(cause_text(failure), LOOK.danger) + jump)
        if failure.hint:
            yield field("Try", failure.hint)
    for warning in [*run.digest.warnings, *([str(run.problem)] if run.problem else [])]:
        yield field("Warning", ink(warning, LOOK.warning))


def _fact_lines(run: Run) -> Iterator[Strip]:
    if facts := run.digest.facts:
        shown = {
            name: units.number(value) if isinstance(value, float) else value for name, value in facts.items()
        }
        yield field(
            "Facts", ", ".join(f"{name} {value}" for name, value in shown.items() if value is not None)
        )


def _job_lines(job: Job, run: Run, now: float, hosts: Sequence[Host]) -> Iterator[Strip]:
    code = "" if job.exit_code is None else f", exit {job.exit_code}"
    began = time.strftime(" · started %a %d %b %H:%M", time.localtime(job.started)) if job.started else ""
    state = ink(job.state + code, state_look(job)[1]) + ink(f": {job.note}" if job.note else "")
    if state_word(job) != job.state:  # Its note says by which job.
        state = ink(job.note or state_word(job), state_look(job)[1])
    yield field("State", line_of(state, f"{began} · id {job.id}"))
    if job.comment:
        yield field("Note", ink(job.comment, LOOK.accent))
    yield from (field("Warning", ink(warning, LOOK.danger)) for warning in job.warnings)
    yield from (line for kind in KINDS.values() for line in kind.state_lines(job))
    yield from _log_lines(run, job.failure)
    places = [line for kind in KINDS.values() for line in kind.place_lines(job, hosts)]
    yield from places
    if job.state == "running" and (pace := job.pace):
        if pace.verdict and pace.wording:
            yield field("Slow", line_of(ink(pace.verdict, LOOK.warning), f". Try: {pace.wording[2]}"))
        yield field("Uses", pace.figures)
    if job.bad_resume:
        yield field("Resume", ink(bad_resume_text(job), LOOK.warning))
    if (progress := run.digest.progress) and job.state == "running" and run.speed:
        left = f", {units.duration(run.time_left)} left" if run.time_left is not None else ""
        yield field("Progress", f"{progress.label}, {units.pace(run.speed, progress.unit)}{left}")
    if job.waste.words:
        yield field("Wasted", job.waste.words + (f". {job.waste.advice}" if job.waste.advice else ""))
    export, trouble = job.export or {}, job.restarted_for or {}
    last_restart = f"; {job.parent} {trouble['words']}" if "words" in trouble else ""
    fields = {
        "Cost": job.hourly_cost and f"about {cost_text(job, run, now)} at {units.dollars(job.hourly_cost)}/h",
        "Restarts": job.restarts and f"{job.restarted or 0} of {job.restarts} used{last_restart}",
        "First step": job.first_step_seconds is not None
        and f"{units.duration(round(job.first_step_seconds))} after its launch",
        "Policy": f"{export.get('output')}, from {export.get('checkpoint')}" if export else None,
        "Serve": export.get("script") and shlex.join(["python", export["script"]]),
        "Adopted": job.adopted and str(job.adopted),
        "Sweep": job.sweep and f"{job.sweep.name}: {values_text(job)}".removesuffix(": "),
        "Command": job.command_line,
        "Folder": f"{job.host}:{job.cwd}",
        "Code": job.code and f"{job.code}, {'in a copy of its own' if job.copy else 'in place'}",
        "Container": job.image and ", ".join([job.image, *job.mounts]),
        "After": job.after,
        "Reboot": job.resume_after_reboot and "it resumes by itself",
        "Set-up": job.setup,
        "Variables": shlex.join(f"{name}={value}" for name, value in job.env.items()),
        "Continues": job.parent and f"{job.parent}, from {job.checkpoint or 'the beginning'}",
        "Trainer": job.trainer != "command" and job.trainer,
        "Checkpoints": job.checkpoints,
        "GPUs": not places and ", ".join(job.gpus or ()),
    }
    yield from (field(label, value) for label, value in fields.items() if value)
    yield from _fact_lines(run)


class JobDetailsPane(Sheet):
    about_a_job = True
    indent = 12

    def update(self, job: Job | None, run: Run, now: float, hosts: Sequence[Host]) -> None:
        self.caption(job.name + " ★" * job.starred if job else "Job")
        lines = list(_job_lines(job, run, now, hosts)) if job else []
        self.show(lines, "A job's command and state appear here.")

    def update_for_sweep(self, row: JobRow, leader: Leader | None) -> None:
        self.caption(f"{row.sweep and row.sweep.name} · a sweep of {len(row.inside)}")
        self.show(list(sweep_lines(row, leader)))

    def update_for_file(self, run: Run) -> None:
        self.caption("Summary")
        progress = f", {run.digest.progress.label}" if run.digest.progress else ""
        lines = [*_log_lines(run, run.digest.failure), *_fact_lines(run)]
        self.show([field("Format", run.digest.format + progress), *lines])
