"""`launch --any-host` over two hosts with one card each, and the move of a waiting job."""

import asyncio
import itertools
import shutil

import pytest

from pitboard.backends import config
from pitboard.backends.agent.protocol import jobs, queue
from pitboard.backends.all_actions import ACTIONS
from pitboard.backends.cockpit import Cockpit
from pitboard.backends.hosts.session import HostSession
from pitboard.backends.model.job import Job
from pitboard.backends.model.problem import Problem, Unreachable
from pitboard.backends.model.sweep import Sweep
from tests.doubles.nvml import IDLE
from tests.driving import soon

TRAIN = """import os, sys, time
import json, special
with open(sys.argv[1], "a") as runs:
    runs.write("%s %s first\\n" % (sys.argv[2], os.path.basename(os.path.dirname(os.environ["HOME"]))[:3]))
while sys.argv[2].startswith("long") and not os.path.exists(sys.argv[1] + "." + sys.argv[2]):
    time.sleep(0.1)
"""


class Lab:
    def __init__(self, new_sshd, gpus, home):
        gpus.set(IDLE)
        self.hosts = {name: new_sshd(name) for name in ("ada", "bob")}
        for host in self.hosts.values():
            (host.home / "lib").mkdir()
            (host.home / "lib/special.py").touch()
            (host.home / "activate").write_text("export PYTHONPATH=~/lib\n")
            host.env |= gpus.env()
            host.start()
        self.ssh_config, self.runs, self.project = home / "ssh_config", home / "runs", home / "project"
        self.ssh_config.write_text("".join(host.block() for host in self.hosts.values()))
        self.project.mkdir()
        (self.project / "train.py").write_text(TRAIN)
        self.runs.touch()
        self.cockpit, self.notices = Cockpit(config.load(), self.ssh_config), []
        self.cockpit.on_notice = self.notices.append
        self.cockpit.include(self.hosts, usual=False)

    async def plan(self, word, **values):
        command = ["python3", "train.py", str(self.runs), word]
        usual = {"host": "ada,bob", "any_host": True, "copy": str(self.project), "setup": ". ~/activate"}
        return await self.cockpit.plan(ACTIONS["launch"], usual | {"command": command} | values)

    async def launch(self, word, **values):
        return await self.cockpit.run(ACTIONS["launch"], await self.plan(word, **values))

    async def jobs(self):
        await self.cockpit.fleet.read(HostSession.read_all)
        return {job.name: job for job in self.cockpit.fleet.jobs()}

    async def until(self, name, state):
        while (job := (await self.jobs())[name]).state != state:
            assert not job.over, job
            await asyncio.sleep(0.1)
        return job

    async def release(self, name):
        self.runs.with_suffix(f".{name}").touch()
        await self.until(name, "succeeded")

    async def waiting_on_ada(self, name):
        """It may move to bob, whose card is free."""
        plan = await self.plan(name, name=name)
        plan.request["placer"]._out["bob"] = Problem("it is away")
        job = (await self.cockpit.run(ACTIONS["launch"], plan)).job
        assert (job.host, job.state) == ("ada", "waiting")
        await self.jobs()
        return job

    def ran(self):
        return self.runs.read_text().splitlines()


@pytest.fixture
async def lab(new_sshd, gpus, home):
    lab = Lab(new_sshd, gpus, home)
    yield lab
    await lab.cockpit.close()


async def test_jobs_spread_by_free_cards_then_by_queue_and_one_moves_with_its_own_code(lab):
    outcome = await lab.launch("{w}", name="s", each={"w": "long1,long2,c,d,e"})
    assert [(job.host, job.state) for job in outcome.compare] == [
        *(("ada", "running"), ("bob", "running")),
        *(("ada", "waiting"), ("bob", "waiting"), ("ada", "waiting")),
    ]
    (lab.project / "train.py").write_text(TRAIN.replace("first", "edited"))
    await lab.cockpit.run(
        ACTIONS["star"], await lab.cockpit.plan(ACTIONS["star"], {"job": outcome.compare[2]})
    )
    lab.runs.with_suffix(".long2").touch()
    await lab.until("s-d", "succeeded")  # with no cockpit watching
    shutil.rmtree(lab.hosts["bob"].home / ".local/state/pitboard/code")
    lab.cockpit.watch()
    moved = await lab.cockpit.wait(outcome.compare[2])
    await lab.cockpit.wait(outcome.compare[4])
    assert (moved.host, moved.state, moved.starred, moved.sweep) == (
        "bob",
        "succeeded",
        True,
        outcome.compare[2].sweep,
    )
    assert moved.code.digest == outcome.compare[2].code.digest
    assert sorted(lab.ran()) == [
        "c bob first",
        "d bob first",
        "e bob first",
        "long1 ada first",
        "long2 bob first",
    ]
    await soon(lambda: len(list(lab.hosts["ada"].home.glob("pitboard-jobs/*"))) == 1)
    assert len(await lab.jobs()) == 5 and not lab.notices


async def test_a_host_without_the_code_or_the_environment_is_passed_over(lab):
    async def passed_over(**values):
        plan = await lab.plan("{w}", each={"w": "a,b"}, **values)
        assert {each["host"] for each in plan.details["variants"]} == {"bob"}
        return next(warning for warning in plan.warnings if warning.startswith("ada is passed over"))

    ada, bob = (host.home for host in lab.hosts.values())
    shutil.copytree(lab.project, bob / "project")
    assert "there is no folder" in await passed_over(copy=None, cwd="project")
    (ada / "project").mkdir()
    assert "lacks the script train.py" in await passed_over(copy=None, cwd="project")
    (ada / "lib/special.py").unlink()
    assert "lacks the module special" in await passed_over()
    (ada / "activate").unlink()
    assert "lacks a set-up line that works" in await passed_over()

    # A line that does more than activate is not run for a plan, so the launch finds out.
    setup = "touch ~/prepared && . ~/activate"
    plan = await lab.plan("a", setup=setup)
    assert plan.host == "ada" and not (ada / "prepared").exists()
    outcome = await lab.cockpit.run(ACTIONS["launch"], plan)
    assert outcome.job.host == "bob" and "ada is passed over" in outcome.message
    lab.hosts["ada"].stop()
    await lab.cockpit.fleet.session("ada").close()
    assert "refused" in await passed_over()
    with pytest.raises(Problem, match=r"no host can run it: .*bob: there is no .*train\.py"):
        await lab.plan("a", copy=None, setup=None)
    with pytest.raises(Problem, match="no host that answers has a GPU; ada: "):
        await lab.plan("a", host="ada,local")
    assert "local is passed over: it has no GPU." in (await lab.plan("a", host="bob,local")).warnings


async def test_a_link_that_is_lost_in_one_launch_does_not_hold_up_the_others(lab, monkeypatch):
    real = HostSession.change

    async def change(session, verb, request):
        job = await real(session, verb, request)
        if session.name == "ada":
            raise Unreachable("the link was cut")
        return job

    monkeypatch.setattr(HostSession, "change", change)
    with pytest.raises(Problem, match=r"s-b, s-c went ahead, but then s-a: the link was cut; .*--name s"):
        await lab.launch("{w}", name="s", each={"w": "a,b,c"})
    assert {name: job.host for name, job in (await lab.jobs()).items()} == {
        "s-a": "ada",
        "s-b": "bob",
        "s-c": "bob",
    }
    plan = await lab.plan("{w}", name="s", each={"w": "a,b,c,d"}, any_host=None)
    assert plan.details["variants"][0]["name"] == "s-d" and "--any-host gives each job one" in str(
        plan.warnings
    )


async def move_cut_after(lab, monkeypatch, is_last):
    """The chosen request arrives. Then both links drop, before its answer, and stay down meanwhile."""
    real, asked = HostSession.ask, []

    async def ask(session, verb, request):
        if None not in asked:
            asked.append(verb)
            answer = await real(session, verb, request)
            if not is_last(asked):
                return answer
            asked.append(None)
            for host in lab.hosts.values():
                host.cut_links()
        raise Unreachable("the link was cut")

    with monkeypatch.context() as patch:
        patch.setattr(HostSession, "ask", ask)
        lab.cockpit._mover._refused.clear()
        await lab.cockpit._mover.move_one()
    for session in lab.cockpit.fleet.sessions.values():
        await session.close()
    await lab.jobs()
    return asked


async def test_a_job_runs_once_wherever_its_move_is_cut(lab, monkeypatch):
    await lab.launch("long", name="long", host="ada")
    names, job, seen = (f"j{number}" for number in itertools.count()), None, set()
    for step in itertools.count(1):
        job = job or await lab.waiting_on_ada(next(names))
        asked = await move_cut_after(lab, monkeypatch, lambda asked, step=step: len(asked) == step)
        await lab.cockpit.catch_up()
        now = (await lab.jobs())[job.name]
        assert (now.host, now.moving_to) == ("bob" if jobs.LAUNCH in asked else "ada", None), asked
        seen.update(asked[step - 1 : step])
        if now.host == "bob":
            await lab.until(job.name, "succeeded")
            job = None
        if None not in asked:
            break
    assert {queue.HOLD, jobs.LAUNCH, queue.ARRIVAL, queue.SETTLE} <= seen
    await lab.release("long")
    everywhere = [job.name for session in lab.cockpit.fleet.sessions.values() for job in session.jobs()]
    assert sorted(line.split()[0] for line in lab.ran()) == sorted(everywhere) == sorted(set(everywhere))


async def test_a_held_job_waits_for_the_answer_and_a_late_launch_is_barred(lab, monkeypatch):
    await lab.launch("long", name="long", host="ada")
    killed, held = await lab.waiting_on_ada("long-killed"), await lab.waiting_on_ada("held")
    await move_cut_after(lab, monkeypatch, lambda asked: asked[-1] is jobs.LAUNCH)
    await lab.cockpit.fleet.session("ada").change(jobs.KILL, {"job": killed.id})
    await lab.cockpit.catch_up()
    assert (await lab.jobs())["long-killed"].state == "killed"
    assert not lab.notices  # One refusal may only mean that another cockpit came first.

    await move_cut_after(lab, monkeypatch, lambda asked: asked[-1] is queue.HOLD)
    await lab.release("long")
    await lab.launch("after", name="after", host="ada")  # It has the card that the held job did not take.
    await lab.until("after", "succeeded")
    move = (await lab.jobs())["held"].move
    assert (await lab.jobs())["held"].state == "waiting"
    with pytest.raises(Problem, match="not the machine"):
        await lab.cockpit.fleet.session("ada").ask(queue.ARRIVAL, move)
    await lab.cockpit.catch_up()
    late = (await lab.plan("held", host="bob", any_host=None, copy=None)).request
    with pytest.raises(Problem, match="is over"):
        await lab.cockpit.fleet.session("bob").ask(
            jobs.LAUNCH, late | {"id": move["id"], "moved_from": held.id}
        )
    await lab.until("held", "succeeded")
    assert [line for line in lab.ran() if line.startswith("held")] == ["held ada first"]


def test_a_host_that_keeps_refusing_is_told_of_once_for_a_sweep():
    cockpit, notices = Cockpit(config.load()), []
    cockpit.on_notice = notices.append
    first, second = (Job(name * 8, name, "ada", "waiting", sweep=Sweep("1", "s", {})) for name in "ab")
    assert cockpit._mover._has_room("bob", second)
    cockpit._mover._note_refusal(first, "bob", Problem("it lacks torch"))
    assert not notices and not cockpit._mover._has_room("bob", second)
    for job in (first, second, second):
        cockpit._mover._note_refusal(job, "bob", Problem("it lacks torch"))
    assert [each.message for each in notices] == ["a did not move to bob: it lacks torch"]
