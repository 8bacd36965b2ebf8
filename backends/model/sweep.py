"""Jobs that were launched together, to be compared."""

from collections.abc import Mapping
from dataclasses import dataclass, field


@dataclass(frozen=True)
class Sweep:
    """A job's place in one. Its successors keep it."""

    id: str
    name: str
    values: Mapping[str, str] = field(default_factory=dict)  # this job's, as they were typed
