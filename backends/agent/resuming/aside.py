"""Copies what a job wrote before it is started again, since a wrong --checkpoints may have missed a model."""

import os
import shutil

from ..checkpoints import copies
from ..core import store
from ..core.store import JobFolder
from ..results.chain import ASIDE, JobChain, Results
from ..shared.refusal import Refusal


def set_aside(folder: JobFolder) -> None:
    results = Results(JobChain([folder]))
    if results.gaps:
        raise Refusal("it saved no checkpoint, and not all that it wrote can be found: " + results.gaps[0])
    own = os.path.join(os.path.realpath(folder.path), "")
    files = [each for each in results.files.values() if not each["source"].startswith(own)]
    if shutil.disk_usage(folder.path).free < 2 * sum(each["stamp"][0] for each in files):
        raise Refusal("it saved no checkpoint, and there is no room to set aside what it wrote")
    for each in files:
        copies.duplicate(each["source"], os.path.join(store.make_private(folder.file(ASIDE)), each["path"]))
    if files:
        os.sync()
