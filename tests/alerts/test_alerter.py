"""From snapshots to alerts, on a clock that the test moves."""

import time
from dataclasses import replace

import pytest

from pitboard.backends.agent.shared.endings import Why
from pitboard.backends.alerts.alerter import Alerter
from pitboard.backends.model.alert import SupervisorAlert, SupervisorAlerts
from pitboard.backends.model.alert_settings import AlertSettings
from pitboard.backends.model.cost import GIB
from pitboard.backends.model.host import Disk, Figures, Gpu, Host
from pitboard.backends.model.instance import Instance
from pitboard.backends.model.job import Job
from pitboard.backends.model.problem import Problem
from pitboard.backends.model.race import Race
from pitboard.backends.model.reading import Reading
from pitboard.backends.model.snapshot import Snapshot
from tests.driving import soon

START = time.time()
RUNNING = Job(
    "a" * 12, "seg-1", "racer", "running", started=START - 60, alerts=SupervisorAlerts(watching=True)
)
RENTED = Instance(
    "i-1", "racer", "g5.xlarge", "us-east-1", None, "running", True, START, rental="racer", rental_id="r1"
)


class World:
    def __init__(self, **settings):
        self.now, self.settings = START, AlertSettings(**settings)
        self.gpus, self.used, self.total = (Gpu(0, temperature=60),), 10 * GIB, 100 * GIB
        self.jobs, self.instances, self.problem, self.path = (), (), None, "/data"
        self.reopen()

    def reopen(self):
        self.alerter = Alerter(self.settings, self.now)

    def after(self, seconds, **changes):
        """What the user is told, as the world stays like this for that long."""
        vars(self).update(changes)
        news = []
        for step in 0, seconds / 2, seconds / 2:
            self.now += step
            figures = Figures(gpus=self.gpus, disks=(Disk(self.path, self.used, self.total),))
            host = Host("racer", figures, self.now, self.problem, "i-1")
            news += self.alerter.look(
                Snapshot(self.now, (host,), self.jobs, {}, None, Reading(self.instances, self.now))
            )
        return [f"{each.event} {each.alert.kind}" for each in news]


def at(degrees):
    return (Gpu(0, temperature=degrees),)


def test_heat_must_last_and_clears_only_well_below_the_line():
    world = World()
    assert world.after(4, gpus=at(90)) + world.after(60, gpus=at(70)) == []
    assert world.after(12, gpus=at(86)) == ["raised heat"]
    assert world.after(60, gpus=at(82)) + world.after(60, gpus=at(88)) == []
    assert world.after(600, problem=Problem("unreachable"), gpus=()) == []
    world.reopen()
    assert world.after(60, problem=None, gpus=at(88)) == []
    assert world.after(12, gpus=at(70)) == ["cleared heat"]
    assert world.after(12, gpus=at(86)) == ["raised heat"]


def test_a_disk_is_judged_by_its_room_and_its_trend():
    world = World()
    assert world.after(12, used=96 * GIB) == ["raised disk"]
    assert world.after(12, used=93 * GIB) == []
    assert world.after(12, used=50 * GIB) == ["cleared disk"]
    assert World().after(60, used=9600 * GIB, total=10_000 * GIB) == []
    assert World().after(60, used=99 * GIB, path="/boot") == []
    assert world.after(60, used=99 * GIB, path="/snapshots") == ["raised disk"]
    assert world.after(60, used=0) == ["cleared disk"]

    world = World()
    assert [each for step in range(20) for each in world.after(30, used=(10 + 60 * (step > 8)) * GIB)] == []
    world = World()
    assert [each for step in range(20) for each in world.after(30, used=(10 + 2 * step) * GIB)] == [
        "raised disk"
    ]


def test_a_card_that_vanishes_or_hangs_is_lost():
    world = World()
    assert world.after(30) + world.after(30, gpus=(Gpu(0, error="hanging", age=20),)) == []
    assert world.after(30, gpus=(Gpu(0, error="hanging", age=90),)) == ["raised gpu"]
    assert world.after(30, gpus=at(50)) == ["cleared gpu"]
    assert world.after(30, gpus=()) == ["raised gpu"]


def test_a_budget_nearly_spent():
    world = World()
    assert world.after(60, jobs=(RUNNING,), instances=(replace(RENTED, budget=5, spent=3.9),)) == []
    assert world.after(60, instances=(replace(RENTED, budget=5, spent=4.1),)) == ["raised budget"]
    assert "$4.10 of $5.00" in world.alerter.alerts[0].message
    assert world.after(60, instances=(replace(RENTED, budget=5, spent=3.9),)) == []
    assert world.after(60, instances=(replace(RENTED, budget=10, spent=4.2),)) == ["cleared budget"]


def test_hours_nearly_spent_even_with_no_price():
    world, timed = World(), replace(RENTED, hours=10, budget=50, used=7.9 * 3600)
    assert world.after(60, jobs=(RUNNING,), instances=(timed,)) == []
    timed = replace(timed, used=8.5 * 3600)
    assert world.after(60, instances=(timed,)) == ["raised budget"]
    assert "spent its hours" in world.alerter.alerts[0].title
    assert "8h 30m of 10h 00m" in world.alerter.alerts[0].message
    assert world.after(60, instances=(replace(timed, spent=5),)) == []
    assert world.after(60, instances=(replace(timed, spent=5, hours=20),)) == ["cleared budget"]


def test_what_a_long_job_got_over_a_month_ago_is_not_raised_again():
    world, month = World(), 31 * 86400
    stalled = SupervisorAlert("stall", 1, "", START, cleared=START + 1)
    world.after(2, jobs=(replace(RUNNING, alerts=SupervisorAlerts((stalled,), True)),))
    assert world.after(month) + world.after(10) == []


def test_a_paid_instance_with_no_job():
    world = World()
    stranger = replace(RENTED, id="i-2", rental=None, rental_id=None)  # not a host, so nothing is known
    assert world.after(600, instances=(RENTED, stranger)) == []
    assert world.after(700) == ["raised idle"]
    assert world.after(3600, jobs=(replace(RUNNING, state="waiting"),)) == ["cleared idle"]
    assert world.after(600, jobs=()) == []
    assert world.after(700) == ["raised idle"]
    assert world.after(60, instances=(replace(RENTED, state="stopped"),)) == ["cleared idle"]


def test_an_interruption_is_told_once_by_the_job_or_else_by_the_instance():
    world, taken = World(), replace(RENTED, state="stopped", stopped_by="interrupted")
    assert world.after(60, instances=(taken,)) == ["raised interrupted"]
    assert world.after(60, instances=(RENTED,), jobs=(RUNNING,)) == ["cleared interrupted"]
    noticed = replace(
        RUNNING, alerts=SupervisorAlerts((SupervisorAlert("interrupted", 1, "", world.now),), True)
    )
    assert world.after(60, jobs=(noticed,)) == ["raised interrupted"]
    assert world.after(60, instances=(taken,), jobs=(replace(noticed, state="unknown"),)) == []
    heir = replace(RUNNING, id="b" * 12, parent_id=RUNNING.id)
    jobs = replace(noticed, state="interrupted", ended=world.now), heir
    assert world.after(60, instances=(RENTED,), jobs=jobs) == ["cleared interrupted"]


@pytest.mark.parametrize(
    ("state", "why", "kind"),
    [
        ("succeeded", None, "finished"),
        ("failed", None, "failed"),
        ("lost", None, "lost"),
        ("killed", Why.TIME_LIMIT, "stopped"),
        ("interrupted", None, "interrupted"),
        ("interrupted", Why.INSTANCE_STOPPED, None),
        ("lost", Why.EXIT_UNKNOWN, "ended"),
        ("killed", None, None),
        ("killed", Why.CONTINUED, None),
    ],
)
def test_the_end_of_a_job_that_no_supervisor_told_of(state, why, kind):
    world, job = World(), replace(RUNNING, alerts=None)
    old = replace(job, id="b" * 12, state=state, why=why, ended=START - 5)
    assert world.after(20, jobs=(job, old)) == []
    ended = replace(job, state=state, why=why, ended=world.now)
    assert world.after(20, jobs=(ended, old)) == [f"raised {kind}"] * bool(kind)
    assert world.after(4000) == [f"cleared {kind}"] * bool(kind)


def test_the_cockpit_judges_the_pace_of_a_job_from_an_earlier_release():
    world = World()
    for size in range(40):
        assert world.after(10, jobs=(replace(RUNNING, alerts=None, log_size=size),)) == []
    assert world.after(25 * 60) == []
    assert world.after(20 * 60) == ["raised stall"]
    assert world.after(60, jobs=(replace(RUNNING, alerts=None, log_size=99),)) == ["cleared stall"]


def test_a_dead_simulator_of_a_run_that_was_only_found():
    def run(alive, seen, phase):
        race = Race(workers=3, workers_alive=alive, workers_seen=seen, phase=phase)
        return (replace(RUNNING, alerts=None, drfc=race),)

    world = World()
    assert world.after(60, jobs=run(1, 1, "starting")) == []
    assert world.after(60, jobs=run(1, 2, "starting")) == ["raised simulator"]
    assert world.after(60, jobs=run(3, 3, "driving")) == ["cleared simulator"]
    assert world.after(60, jobs=run(2, None, None)) == ["raised simulator"]
    assert world.alerter.alerts[0].text.startswith("seg-1 has lost a simulator on racer: 1 of ")


def test_a_reopened_cockpit_neither_repeats_nor_clears_a_failure():
    world = World()
    assert world.after(2, jobs=(RUNNING,)) == []
    remarks = SupervisorAlerts((SupervisorAlert("failed", 1, "", world.now),))
    failed = replace(RUNNING, state="failed", ended=world.now, alerts=remarks)
    assert world.after(20, jobs=(failed,)) == ["raised failed"]
    world.reopen()
    assert world.after(20, jobs=(failed, replace(failed, id="b" * 12))) == []
    assert [each.cleared is None for each in world.alerter.alerts] == [True, False]


async def test_the_cockpit_sends_only_what_the_supervisor_could_not(hook):
    def stalled(serial, state):
        return SupervisorAlert("stall", serial, f"number {serial}", START, webhook=state)

    world = World(webhook=hook.url)
    world.after(
        1,
        jobs=(
            replace(RUNNING, alerts=SupervisorAlerts((stalled(1, "sending"), stalled(2, "sending")), True)),
        ),
    )
    world.after(
        1, jobs=(replace(RUNNING, alerts=SupervisorAlerts((stalled(1, "sent"), stalled(2, "failed")), True)),)
    )
    await soon(lambda: world.after(0) or {each.webhook.state for each in world.alerter.alerts} == {"sent"})
    assert [each["message"] for each in hook.alerts] == ["number 2"]


async def test_a_failure_to_deliver_is_news_and_muted_kinds_are_not(hook):
    hook.answers.append(403)
    world = World(webhook=hook.url, mute=("disk",))
    assert world.after(12, gpus=at(95), used=99 * GIB) == ["raised heat"]
    assert await soon(lambda: world.after(0)) == ["undelivered heat"]
    assert world.alerter.alerts[0].errors == ["the webhook answered 403 Forbidden"]


@pytest.mark.parametrize(
    "spoil", [lambda path: path.write_text('{"alerts": [7]}'), lambda path: path.mkdir()]
)
def test_alerts_go_on_when_their_file_is_damaged_or_cannot_be_written(home, spoil):
    (folder := home / ".local/state/pitboard").mkdir(parents=True)
    spoil(folder / "alerts.json")
    world = World()
    assert world.after(12, gpus=at(95)) + world.after(60) == ["raised heat"]
