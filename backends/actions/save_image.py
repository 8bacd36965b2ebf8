"""Save the disk of an instance as an image to rent others from."""

from pitboard.backends.actions import rental_options as given
from pitboard.backends.actions.action import Action, Outcome, Risk, Values, World
from pitboard.backends.model.option import Option
from pitboard.backends.model.plan import Plan
from pitboard.backends.model.problem import Problem

NAME = Option("name", "Name", "the image's name; by default the instance's, with the time", "N", given.name)


async def plan_save_image(world: World, values: Values) -> Plan:
    raise Problem("save-image is declared but not built yet")


async def run_save_image(world: World, plan: Plan) -> Outcome:
    raise Problem("save-image is declared but not built yet")


SAVE_IMAGE = Action(
    name="save-image",
    key="W",
    title="Save as image",
    help="save the disk of an instance as an image to rent others from",
    example="pitboard save-image racer --name racer-base",
    risk=Risk.SPENDS,
    plan=plan_save_image,
    run=run_save_image,
    subject="instance",
    options=(NAME,),
)
