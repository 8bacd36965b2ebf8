"""Chooses jobs by words, by state, by date and by the user's own marks."""

import re
from collections.abc import Callable
from datetime import datetime, timedelta

from pitboard.backends.model.chain import state_word
from pitboard.backends.model.job import STATES, Job
from pitboard.backends.model.problem import UsageProblem

Test = Callable[[Job], bool]
_SECONDS = {"m": 60, "h": 3600, "d": 86_400, "w": 7 * 86_400}
_IS: dict[str, Test] = {
    "starred": lambda job: job.starred,
    "noted": lambda job: bool(job.comment),
    "ended": lambda job: job.over,
    "continued": lambda job: state_word(job) == "continued",
}


def _is(kinds: str) -> Test:
    wanted = kinds.split(",")
    if unknown := [kind for kind in wanted if kind not in (*_IS, *STATES)]:
        raise UsageProblem(
            f"is:{unknown[0]} is nothing that a job can be", f"try {', '.join((*_IS, *STATES))}"
        )
    return lambda job: any(_IS[kind](job) if kind in _IS else job.state == kind for kind in wanted)


def _moment(text: str, now: float) -> float:
    """A day begins at midnight where the user is."""
    if ago := re.fullmatch(r"(\d{1,6})([mhdw])", text):
        return now - int(ago[1]) * _SECONDS[ago[2]]
    if text in ("today", "yesterday"):
        midnight = datetime.fromtimestamp(now).replace(hour=0, minute=0, second=0, microsecond=0)
        return (midnight - timedelta(days=text == "yesterday")).timestamp()
    try:
        return datetime.fromisoformat(text.upper().replace("/", "-")).timestamp()
    except (ValueError, OverflowError):
        raise UsageProblem(f"{text!r} is no date", "write 2026-03-01, today, yesterday, 12h or 2d") from None


def _began(job: Job, now: float) -> float:
    return job.started or job.queued or job.ended or now


def _words_of(job: Job) -> str:
    sweep = [job.sweep.name, *(f"{k}={v}" for k, v in job.sweep.values.items())] if job.sweep else []
    own = [job.name, job.id, job.state, job.trainer, job.comment or ""]
    return " ".join([*own, *job.hosts, *sweep, *job.command]).lower()


def _test(term: str, now: float) -> Test:
    key, _, value = term.partition(":")
    if key == "is" and value:
        return _is(value)
    if key in ("since", "before") and value:
        moment = _moment(value, now)
        return lambda job: (_began(job, now) >= moment) == (key == "since")
    return lambda job: term in _words_of(job)


def matcher(query: str, now: float) -> Test:
    """Every term must hold: a word, `is:starred`, `is:failed,lost`, `since:2d` or `before:2026-03-01`."""
    tests = [_test(term, now) for term in query.lower().split()]
    return lambda job: all(test(job) for test in tests)
