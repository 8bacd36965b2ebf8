"""The kinds of job. One is chosen for each launch, increment or kill, and its plan carries the name."""

from pitboard.backends.actions.action import Action, Values
from pitboard.backends.kinds.command import Kind
from pitboard.backends.kinds.drfc.training import DrfcKind
from pitboard.backends.kinds.inputs import JobInputs
from pitboard.backends.kinds.liblinear.plans import LiblinearKind
from pitboard.backends.kinds.multinode.kind import MultinodeKind
from pitboard.backends.kinds.slurm.kind import SlurmKind
from pitboard.backends.kinds.variants import VariantsKind
from pitboard.backends.model.job import Job

# The first that fits is chosen.
KINDS = {
    each.name: each
    for each in (SlurmKind(), LiblinearKind(), VariantsKind(), DrfcKind(), MultinodeKind(), Kind())
}


def kind_of(values: JobInputs) -> Kind:
    return next(kind for kind in KINDS.values() if kind.fits(values))


def checked_kind(action: Action, values: JobInputs) -> Kind:
    """Refuses options that the chosen kind would ignore."""
    chosen = kind_of(values)
    for kind in KINDS.values():
        kind.check_options(action, values)
        if kind is chosen:
            break
    return chosen


def installer_of(values: JobInputs) -> Kind | None:
    """The kind of the launch, or of its variants, if that installs itself."""
    return next((kind for kind in KINDS.values() if kind.installs_itself and kind.fits(values)), None)


def values_of(job: Job) -> Values:
    """The options that would launch a copy of the job."""
    return kind_of({"job": job}).values_of(job)
