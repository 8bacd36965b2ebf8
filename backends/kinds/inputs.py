"""The values that a launch, an increment or a kill is planned from."""

from pitboard.backends.agent.protocol.kinds import LiblinearOptions
from pitboard.backends.agent.protocol.record import JobView, Marks, Order, SweepInfo
from pitboard.backends.agent.protocol.source import Copy
from pitboard.backends.config import Variants
from pitboard.backends.hosts.source_tree import SourceTree
from pitboard.backends.model.job import Job
from pitboard.backends.model.plan import Source


class JobInputs(LiblinearOptions, total=False):
    """By option name. One that was not given is absent, or None."""

    job: Job  # of an increment or a kill
    host: str
    name: str
    command: list[str]
    cwd: str
    setup: str
    env: dict[str, str]
    gpus: int
    checkpoints: str
    resume_with: str
    max_hours: float
    restarts: int
    grace: float
    on_notice: str
    after: str
    no_wait: bool
    resume_after_reboot: bool
    image: str
    mount: list[str]
    docker_args: list[str]
    copy: str
    link: list[str]
    include: list[str]
    code_of: str
    arguments: list[str]
    drfc: str
    bucket: str
    variant: list[str]
    each: dict[str, str]
    any_host: bool
    share: bool
    slurm: bool
    no_slurm: bool
    partition: str
    nodes: int
    time: str
    sbatch_args: list[str]
    # Not options:
    sweep: SweepInfo
    order: Order  # if it may move to another host
    may_move_to: list[str]
    moved_from: str
    marks: Marks
    copy_of: str  # the id of the job whose secrets it takes
    own_copy: Copy
    near: str  # a folder of the host that holds the same files as `copy`
    trees: dict[object, tuple[Source, SourceTree]]  # the folders that this plan has read
    variants: Variants
    args: list[str]  # what a variant adds to the command
    planned: list[JobView]  # the variants before this one, as the host will list them
