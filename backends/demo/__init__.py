"""A simulated fleet behind the real protocols. Only `pitboard demo` imports it."""

from pitboard.backends.model.problem import Problem


def not_simulated(what: str) -> Problem:
    return Problem(f"the demo does not simulate {what}", "its hosts are not real, and it touches no file")
