"""From a key to its action: the form or question, then the run."""

import asyncio
from collections.abc import Callable

from pitboard.backends.actions.action import Action, Outcome, Risk, Values
from pitboard.backends.all_actions import ADD_HOST, INCREMENT, LAUNCH, PULL, RENTING
from pitboard.backends.model.plan import Plan
from pitboard.backends.model.problem import Problem
from pitboard.tui.base import BaseApp
from pitboard.tui.dialogs.action_form import ActionForm
from pitboard.tui.dialogs.confirm import Confirmation, Question
from pitboard.tui.dialogs.dialog import stopped_page
from pitboard.tui.dialogs.host_form import AddHostForm
from pitboard.tui.dialogs.job_forms import IncrementForm, LaunchForm
from pitboard.tui.dialogs.pull_form import PruneForm, PullForm
from pitboard.tui.dialogs.push_form import PushForm
from pitboard.tui.dialogs.signal import SignalQuestion
from pitboard.tui.kinds import KINDS
from pitboard.tui.kinds.kind import MakeForm
from pitboard.tui.selection import ScreenSelection
from pitboard.tui.terminal.outside import hand_over
from pitboard.tui.widgets.outside_text import ink
from pitboard.tui.work import Work

# The other actions' forms are made from their options.
FORMS: dict[str, MakeForm] = {
    # The kinds' own actions. Their launch and increment give way to the usual ones here.
    **{name: form for kind in KINDS.values() for name, form in kind.forms().items()},
    LAUNCH.name: LaunchForm,
    INCREMENT.name: IncrementForm,
    PULL.name: PullForm,
    "prune": PruneForm,
    "push": PushForm,
    ADD_HOST.name: AddHostForm,
    "signal": SignalQuestion,
}
# On the screen nothing blocks: Esc leaves long work to go on by itself. The star's key toggles it.
NOT_ASKED = ("no_wait", "off")


def _form_for(action: Action, selection: ScreenSelection, kind: str) -> MakeForm | None:
    if action.subject == "job":
        kind = selection.cockpit.kind_of(selection.values_for(action))
    return {**FORMS, **(KINDS[kind].forms() if kind in KINDS else {})}.get(action.name)


def begin(
    app: BaseApp, action: Action, selection: ScreenSelection, kind: str, show: Callable[[Outcome], None]
) -> None:
    """`kind` chooses the form of an action that is on no job, such as a launch."""

    async def carry_out(plan: Plan, work: Work) -> None:
        if plan.question and not await app.push_screen_wait(
            Question("Send it?", "Send", [ink(plan.question)])
        ):
            raise Problem("nothing was sent", plan.question)
        work.doing, work.command = plan.summary, plan.command
        work.bills = action in RENTING or action.risk is Risk.SPENDS

        def progress(stage: str, share: float | None, about: str = "") -> None:
            app.under_way[plan.command] = stage if share is None else f"{stage} {share:.0%}"
            work(stage, share, about)

        try:
            outcome = await app.cockpit.run(action, plan, progress)
        except asyncio.CancelledError:
            app.cockpit.note_stopped(plan, work.reached)
            raise
        finally:
            app.under_way.pop(plan.command, None)
        if outcome.hand_over:
            hand_over(app, outcome.hand_over)
        else:
            show(outcome)

    async def at_once(values: Values) -> None:
        async def go(work: Work) -> None:
            await carry_out(await app.cockpit.plan(action, values), work)

        try:
            await app.carry(work := Work(action.title), go)
            if work.stopped:
                app.push_screen(stopped_page(work))
        except Problem as problem:
            app.tell(problem)

    if objection := selection.objection(action):
        raise objection
    app.clear_notifications()  # They would cover the plan and its buttons.
    if form := _form_for(action, selection, kind):
        app.push_screen(form(selection, carry_out))
        return
    # The subject itself is held, so rows moving underneath cannot change the victim.
    values = selection.values_for(action)
    options = [option for option in action.options if option.name not in NOT_ASKED]
    if options or action.risk is Risk.DESTROYS:
        app.push_screen(ActionForm(action, selection, carry_out, options, {"": values}))
    elif action.risk is Risk.ADDS:
        app.run_worker(at_once(values))
    else:
        app.push_screen(Confirmation(app.cockpit, action, values, carry_out))
