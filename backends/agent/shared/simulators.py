"""When a DeepRacer run has lost a simulator, in the same words from its supervisor and from a cockpit."""

from typing import Optional


def dead_simulators(
    wanted: int, alive: Optional[int], seen: Optional[int], phase: Optional[str]
) -> Optional[str]:
    """While it starts, only those that have been seen can be missed. With none alive, the job ends."""
    dead = (min(wanted, seen or 0) if phase == "starting" else wanted) - (alive or 0)
    if dead <= 0 or not alive:
        return None
    return "{} of {} simulators {} died".format(dead, wanted, "has" if dead == 1 else "have")
