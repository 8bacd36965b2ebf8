"""Delete the leftovers of ours that hold nothing unpulled."""

from pitboard.backends.actions.action import Action, Outcome, Risk, Values, World
from pitboard.backends.model.plan import Plan
from pitboard.backends.model.problem import Problem


async def plan_sweep(world: World, values: Values) -> Plan:
    raise Problem("sweep is declared but not built yet")


async def run_sweep(world: World, plan: Plan) -> Outcome:
    raise Problem("sweep is declared but not built yet")


SWEEP = Action(
    name="sweep",
    key="Z",
    title="Clear leftovers",
    help="delete the leftovers of ours that hold nothing unpulled",
    example="pitboard sweep --dry-run",
    risk=Risk.DESTROYS,
    plan=plan_sweep,
    run=run_sweep,
)
