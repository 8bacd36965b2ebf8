"""What a chain has wasted, by cause, and what would have saved it."""

from dataclasses import replace

import pytest

from pitboard.backends.model.alert import SupervisorAlert, SupervisorAlerts
from pitboard.backends.model.chain_waste import waste_of, with_waste
from pitboard.backends.model.job import Job

MINUTE = 60


def job(number, started, ended, *alerts, **more):
    """Times are in minutes, and a minute costs a dollar."""
    more |= {key: more[key] * MINUTE for key in ("redoes_from", "saves_every") if key in more}
    return Job(
        **{"id": f"{number:08}", "name": f"a-{number}", "host": "h", "hourly_cost": 60, **more},
        state="failed" if ended else "running",
        parent_id=f"{number - 1:08}" if number > 1 else None,
        started=started * MINUTE,
        ended=ended and ended * MINUTE,
        alerts=SupervisorAlerts(alerts),
    )


def alert(kind, time, cleared=None, since=None):
    return SupervisorAlert(kind, 1, "", time * MINUTE, since and since * MINUTE, cleared and cleared * MINUTE)


def minutes(waste):
    return {part.cause: pytest.approx(part.seconds / MINUTE) for part in waste.parts if part.seconds}


def test_each_moment_counts_once_and_pauses_between_jobs_not_at_all():
    chain = [
        job(1, 1, 100, alert("stall", 25, 30, since=20), alert("stall", 95, 101, since=90)),
        job(2, 110, 150, alert("nan", 120, 121), alert("nan", 140), redoes_from=80),
        job(3, 160, None, redoes_from=130),
    ]
    waste = waste_of(chain, 200 * MINUTE)
    assert minutes(waste) == {"stalls": 20, "divergence": 10, "redone": 20}
    assert waste.to_json()["dollars"] == pytest.approx(50)
    assert [each.waste.seconds / MINUTE for each in with_waste(chain, 200 * MINUTE)] == [20, 40, 50]


def test_a_step_back_past_its_parent_undoes_all_of_that_and_a_skewed_clock_changes_nothing():
    chain = [job(1, 1, 50), job(2, 50, 55, redoes_from=40), job(3, 60, None, redoes_from=30)]
    skewed = [
        replace(e, skew=500, started=e.started + 500, ended=e.ended and e.ended + 500, hourly_cost=None)
        for e in chain
    ]
    assert minutes(waste_of(chain, 1e5)) == minutes(waste_of(skewed, 1e5)) == {"redone": 25}
    assert waste_of(skewed, 1e5).dollars is None


@pytest.mark.parametrize(
    ("chain", "advice"),
    [
        (
            [job(1, 1, 101), job(2, 101, 200, redoes_from=61, saves_every=60)],
            "Saving every 15m 00s, not every 1h 00m, would have saved about 32m 30s",
        ),
        (
            [job(1, 1, 300, alert("stall", 65, since=60))],
            "--restarts would have ended each stall at its alert, and saved 3h 55m",
        ),
        (
            [job(1, 1, 300, alert("nan", 180))],
            "--restarts would have rolled it back at once, and saved 2h 00m",
        ),
        (
            [job(1, 1, 61), job(2, 61, 200, alert("began_again", 62), redoes_from=60)],
            "A resume that loads its checkpoint would have saved 1h 00m",
        ),
        ([job(1, 1, 101), job(2, 101, 200, redoes_from=99)], None),
    ],
)
def test_advice_is_from_the_runs_own_figures_and_only_where_the_waste_is_large(chain, advice):
    assert waste_of(chain, 1e6).advice == advice
