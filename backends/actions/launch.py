"""Start a job."""

from functools import partial

from pitboard.backends.actions.action import Action, ActionContext, Outcome, Risk
from pitboard.backends.kinds import own_copy
from pitboard.backends.kinds.inputs import JobInputs
from pitboard.backends.kinds.registry import KINDS, checked_kind
from pitboard.backends.kinds.slurm.options import with_host_defaults
from pitboard.backends.model.copy_options import COPY_OPTIONS
from pitboard.backends.model.liblinear_options import LIBLINEAR_OPTIONS
from pitboard.backends.model.option import COMMAND, LAUNCH_OPTIONS
from pitboard.backends.model.plan import Plan
from pitboard.backends.model.queue_options import QUEUE_OPTIONS
from pitboard.backends.model.race_options import RACE_LAUNCH_OPTIONS
from pitboard.backends.model.slurm_options import SLURM_OPTIONS
from pitboard.backends.model.sweep_options import SWEEP_OPTIONS


async def plan_launch(context: ActionContext, values: JobInputs) -> Plan:
    values = with_host_defaults(context.fleet, values)
    kind = checked_kind(LAUNCH, values)
    return await own_copy.plan_launch(context, kind, values, partial(kind.plan_launch, LAUNCH, context))


async def run_launch(context: ActionContext, plan: Plan) -> Outcome:
    await own_copy.deliver(context, plan)
    return await KINDS[plan.kind].run_launch(context, plan)


LAUNCH = Action(
    name="launch",
    key="L",
    title="Launch",
    help="start a job, which outlives the cockpit",
    example="pitboard launch --host marvin --gpus 2 -- torchrun --nproc_per_node=2 train.py",
    risk=Risk.ADDS,
    planner=plan_launch,
    run=run_launch,
    options=(
        *LAUNCH_OPTIONS,
        *COPY_OPTIONS,
        *SWEEP_OPTIONS,
        *QUEUE_OPTIONS,
        *SLURM_OPTIONS,
        *RACE_LAUNCH_OPTIONS,
        *LIBLINEAR_OPTIONS,
    ),
    trailing=COMMAND,
)
