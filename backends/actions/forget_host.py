"""Stop watching a host."""

from pitboard.backends import config
from pitboard.backends.actions.action import Action, Outcome, Risk, Values, World
from pitboard.backends.model.host import LOCAL
from pitboard.backends.model.plan import Plan
from pitboard.backends.model.problem import Problem


async def plan_forget_host(world: World, values: Values) -> Plan:
    name = values["host"]
    if name == LOCAL:
        raise Problem("this machine is always a host")
    if name not in world.fleet.configured and name not in world.fleet.stations:
        raise Problem(
            f"{name} is not in {world.config.path}", config.did_you_mean(name, world.fleet.configured)
        )
    saved = [f"remove [hosts.{name}] from {world.config.path}"] if name in world.fleet.configured else []
    return Plan(
        action=FORGET_HOST.name,
        host=name,
        summary=f"Forget {name}",
        steps=(*saved, "stop watching it; it stays on and its jobs carry on"),
        command=FORGET_HOST.command_line({}, [name]),
    )


async def run_forget_host(world: World, plan: Plan) -> Outcome:
    if plan.host in world.fleet.configured:
        config.save_host(world.config.path, plan.host, None)
        del world.fleet.configured[plan.host]
    await world.fleet.drop(plan.host)
    return Outcome(f"Forgot {plan.host}")


FORGET_HOST = Action(
    name="forget-host",
    key="X",
    title="Forget host",
    help="stop watching a host; its jobs carry on",
    example="pitboard forget-host marvin",
    risk=Risk.STOPS,
    plan=plan_forget_host,
    run=run_forget_host,
    subject="host",
)
