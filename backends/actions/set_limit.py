"""Change the budget or the hours of a rental, counted from its start."""

from pitboard.backends.actions import rental_options as given
from pitboard.backends.actions.action import Action, Outcome, Risk, Values, World
from pitboard.backends.model.plan import Plan
from pitboard.backends.model.problem import Problem


async def plan_set_limit(world: World, values: Values) -> Plan:
    raise Problem("set-limit is declared but not built yet")


async def run_set_limit(world: World, plan: Plan) -> Outcome:
    raise Problem("set-limit is declared but not built yet")


SET_LIMIT = Action(
    name="set-limit",
    key="R",
    title="Set limit",
    help="change the budget or the hours of a rental, counted from its start",
    example="pitboard set-limit racer --budget 10",
    risk=Risk.SPENDS,
    plan=plan_set_limit,
    run=run_set_limit,
    subject="instance",
    options=(given.BUDGET, given.HOURS),
)
