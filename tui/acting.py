"""From a key to its action: the form or question, then the run."""

from typing import TYPE_CHECKING

from pitboard.backends.actions import ADD_HOST, INCREMENT, LAUNCH
from pitboard.backends.actions.action import Action, Risk, Values
from pitboard.backends.model.plan import Plan
from pitboard.backends.model.problem import Problem
from pitboard.tui.dialogs.action_forms import AddHostForm, IncrementForm, LaunchForm
from pitboard.tui.dialogs.confirm import Confirmation
from pitboard.tui.outside import hand_over
from pitboard.tui.selection import Selection

if TYPE_CHECKING:
    from pitboard.tui.app import CockpitApp


def begin(app: "CockpitApp", action: Action, selection: Selection) -> None:
    async def carry_out(plan: Plan) -> None:
        outcome = await app.cockpit.run(action, plan)
        if outcome.hand_over:
            hand_over(app, outcome.hand_over)
            return
        if outcome.job:
            app.jobs.select(outcome.job.id)
        app.tell(outcome.message)
        app.update_panes()

    async def at_once(values: Values) -> None:
        try:
            await carry_out(await app.cockpit.plan(action, values))
        except Problem as problem:
            app.tell(problem)

    try:
        if objection := selection.objection(action):
            raise objection
        if action is ADD_HOST:
            app.push_screen(AddHostForm(selection, carry_out))
        elif action is INCREMENT:
            app.push_screen(IncrementForm(selection, carry_out))
        elif action is LAUNCH:
            app.push_screen(LaunchForm(selection, carry_out))
        else:
            # The job itself is held, so rows moving underneath cannot change the victim.
            values = {"job": selection.job} if action.subject == "job" else {"host": selection.open_host()}
            if action.risk is Risk.STOPS:
                app.push_screen(Confirmation(app.cockpit, action, values, carry_out))
            else:
                app.run_worker(at_once(values))
    except Problem as problem:
        app.tell(problem)
