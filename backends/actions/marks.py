"""Star jobs, and give them a note."""

from collections.abc import Sequence

from pitboard.backends.actions.action import Action, ActionContext, Outcome, Risk, Values
from pitboard.backends.actions.several import listed
from pitboard.backends.agent.protocol.jobs import MARK, Marking
from pitboard.backends.agent.protocol.record import Marks
from pitboard.backends.agent.shared import secrets
from pitboard.backends.model import option
from pitboard.backends.model.job import Job
from pitboard.backends.model.option import Option
from pitboard.backends.model.plan import Plan
from pitboard.backends.model.problem import Problem, UsageProblem

LONGEST = 500
OFF = Option("off", "Off", "take the star away", "", option.switch)
TEXT = Option("text", "Note", "what to remember about it; empty takes the note away", "TEXT")


def _objection(job: Job) -> Problem | None:
    said = f"{job.name} was not started by pitboard, and has no record to mark"
    return Problem(said) if job.found else None


def _plan(jobs: Sequence[Job], summary: str, done: str, marks: Marks, is_list: bool) -> Plan:
    for objection in filter(None, map(_objection, jobs)):
        raise objection
    names = [job.name for job in jobs]
    return Plan(
        host=jobs[0].host,
        summary=f"{summary} {listed(names)}",
        steps=tuple(f"keep that with the record of {job.name} on {job.host}" for job in jobs),
        details={"names": names, **marks},
        request=(jobs, marks, f"{done} {listed(names)}", is_list),
    )


async def plan_star(context: ActionContext, values: Values) -> Plan:
    """With no word on it, as from the key, it takes the stars away if all have one."""
    jobs: Sequence[Job] = values.get("jobs") or [values["job"]]
    off = values["off"] if "off" in values else all(job.starred for job in jobs)
    words = ("Unstar", "Unstarred") if off else ("Star", "Starred")
    return _plan(jobs, *words, Marks(starred=not off), bool(jobs[1:] or values.get("as_list")))


async def plan_note(context: ActionContext, values: Values) -> Plan:
    text = secrets.mask(" ".join((values.get("text") or "").split()))
    if len(text) > LONGEST:
        raise UsageProblem(f"a note has at most {LONGEST} characters, and this has {len(text):,}")
    words = ("Give a note to", "Noted on") if text else ("Take the note from", "Took the note from")
    return _plan([values["job"]], *words, Marks(comment=text or None), is_list=False)


async def run_mark(context: ActionContext, plan: Plan) -> Outcome:
    jobs, marks, said, is_list = plan.request
    for job in jobs:
        await context.fleet.session(job.host).ask(MARK, Marking(job=job.id, marks=marks))
    for host in {job.host for job in jobs}:
        await context.fleet.session(host).read_jobs()
    marked = [context.fleet.find_job(job.id).to_json() for job in jobs]
    return Outcome(said, document=marked if is_list else marked[0])


STAR = Action(
    name="star",
    key="F",
    title="Star",
    help="star jobs, to find them again",
    example="pitboard star seg-2",
    risk=Risk.ADDS,
    planner=plan_star,
    run=run_mark,
    subject="job",
    several=True,
    options=(OFF,),
    objection=_objection,
)
NOTE = Action(
    name="note",
    key="N",
    title="Note",
    help="give a job a note",
    example="pitboard note seg-2 --text 'best so far, with the new crop'",
    risk=Risk.ADDS,
    planner=plan_note,
    run=run_mark,
    subject="job",
    options=(TEXT,),
    objection=_objection,
)
