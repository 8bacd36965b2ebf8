"""Admit SSH from your current address instead of the old one."""

from pitboard.backends.actions import rental_options as given
from pitboard.backends.actions.action import Action, Outcome, Risk, Values, World
from pitboard.backends.model.plan import Plan
from pitboard.backends.model.problem import Problem


async def plan_allow_ssh(world: World, values: Values) -> Plan:
    raise Problem("allow-ssh is declared but not built yet")


async def run_allow_ssh(world: World, plan: Plan) -> Outcome:
    raise Problem("allow-ssh is declared but not built yet")


ALLOW_SSH = Action(
    name="allow-ssh",
    key="O",
    title="Allow SSH",
    help="admit SSH from your current address instead of the old one",
    example="pitboard allow-ssh racer",
    risk=Risk.ADDS,
    plan=plan_allow_ssh,
    run=run_allow_ssh,
    subject="instance",
    options=(given.SSH_FROM,),
)
