"""Stop an instance and keep its disk; its jobs resume when it starts."""

from pitboard.backends.actions.action import Action, Outcome, Risk, Values, World
from pitboard.backends.model.plan import Plan
from pitboard.backends.model.problem import Problem


async def plan_stop(world: World, values: Values) -> Plan:
    raise Problem("stop is declared but not built yet")


async def run_stop(world: World, plan: Plan) -> Outcome:
    raise Problem("stop is declared but not built yet")


STOP = Action(
    name="stop",
    key="S",
    title="Stop instance",
    help="stop an instance and keep its disk; its jobs resume when it starts",
    example="pitboard stop racer",
    risk=Risk.STOPS,
    plan=plan_stop,
    run=run_stop,
    subject="instance",
)
