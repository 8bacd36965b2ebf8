"""Move a stopped instance, with its disk and budget, to another zone."""

from pitboard.backends.actions import rental_options as given
from pitboard.backends.actions.action import Action, Outcome, Risk, Values, World
from pitboard.backends.model.plan import Plan
from pitboard.backends.model.problem import Problem


async def plan_move(world: World, values: Values) -> Plan:
    raise Problem("move is declared but not built yet")


async def run_move(world: World, plan: Plan) -> Outcome:
    raise Problem("move is declared but not built yet")


MOVE = Action(
    name="move",
    key="M",
    title="Move",
    help="move a stopped instance, with its disk and budget, to another zone",
    example="pitboard move racer --zone us-east-1f",
    risk=Risk.SPENDS,
    plan=plan_move,
    run=run_move,
    subject="instance",
    options=(given.ZONE, given.FALLBACK, given.NO_WAIT),
)
