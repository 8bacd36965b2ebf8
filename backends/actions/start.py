"""Start a stopped instance."""

from pitboard.backends.actions import rental_options as given
from pitboard.backends.actions.action import Action, Outcome, Risk, Values, World
from pitboard.backends.model.plan import Plan
from pitboard.backends.model.problem import Problem


async def plan_start(world: World, values: Values) -> Plan:
    raise Problem("start is declared but not built yet")


async def run_start(world: World, plan: Plan) -> Outcome:
    raise Problem("start is declared but not built yet")


START = Action(
    name="start",
    key="B",
    title="Start instance",
    help="start a stopped instance",
    example="pitboard start racer",
    risk=Risk.SPENDS,
    plan=plan_start,
    run=run_start,
    subject="instance",
    options=(given.NO_WAIT,),
)
