"""Our own processes are killed, or get in each other's way."""

import asyncio
import json
import subprocess

import psutil

from pitboard.backends.agent.core import store
from tests.driving import PITBOARD, job_folder, processes_of, soon
from tests.faults.acting import act, agent_under, jobs_of, last_saved, opened, starts, trainer_in
from tests.screen import cockpit_screen


async def launched(cockpit, folder):
    job = await act(cockpit, "launch", name="fit-1", **trainer_in(folder))
    await soon((folder / "ready").exists)
    return job


async def increment_under_way(folder):
    command = subprocess.Popen([*PITBOARD, "increment", "fit-1", "--yes"], stdin=subprocess.DEVNULL)
    await soon((folder / "stopping").exists)
    return command


async def test_an_increment_outlives_its_cockpit(home):
    async with opened() as cockpit:
        await launched(cockpit, home)
        with await increment_under_way(home) as command:
            command.kill()
        (home / "go").touch()
        await soon(lambda: len(starts(home)) == 2)
        jobs = await jobs_of(cockpit)
    assert (jobs["fit-1"].note, jobs["fit-2"].checkpoint) == ("continued as fit-2", last_saved(home))


async def test_an_increment_outlives_its_agent(home):
    async with opened() as cockpit:
        increment = asyncio.create_task(act(cockpit, "increment", job=await launched(cockpit, home)))
        await soon((home / "stopping").exists)
        agent_under().kill()
        (home / "go").touch()
        await increment
        jobs = await jobs_of(cockpit)
    assert {name: job.state for name, job in jobs.items()} == {"fit-1": "killed", "fit-2": "running"}
    assert (jobs["fit-1"].note, jobs["fit-2"].checkpoint) == ("continued as fit-2", last_saved(home))


async def test_with_both_dead_between_the_stop_and_the_start_the_next_cockpit_goes_on(home):
    async with cockpit_screen() as screen:
        cockpit = screen.app.cockpit
        await launched(cockpit, home)
        with await increment_under_way(home) as command:
            agent = agent_under(command.pid)
            command.kill()
            agent.kill()
        (home / "go").touch()
        await screen.press("2")
        await screen.shows("● fit-2 ▸1")
        await screen.press("right", "down")
        await screen.shows("↳ fit-1", "continued as fit-2")
        assert (await jobs_of(cockpit))["fit-2"].checkpoint == last_saved(home)


async def test_a_successor_that_cannot_start_is_not_claimed_either(home):
    async with opened() as cockpit:
        job = await launched(cockpit, home)
        (home / "go").touch()
        for _ in range(2):  # of a running job, then of the stopped one
            (failure,) = await asyncio.gather(
                act(cockpit, "increment", job=job, arguments=["no-such-program"]), return_exceptions=True
            )
            assert "fit-2 did not start" in str(failure)
            (job,) = (await jobs_of(cockpit)).values()
            assert job.note == "stopped for an increment that did not start"


async def test_a_job_whose_supervisor_and_agent_are_killed_keeps_its_log_and_can_be_continued(home):
    async with cockpit_screen() as screen:
        cockpit = screen.app.cockpit
        job = await launched(cockpit, home)
        psutil.Process(store.JobFolder(job.id).read("run")["supervisor"][0]).kill()
        agent_under().kill()
        await screen.shows("● fit-1", "its supervisor died")
        (home / "go").touch()
        assert (await act(cockpit, "increment", job=job)).checkpoint == last_saved(home)
        await screen.shows("● fit-2 ▸1")
    assert (job_folder(home, {"id": job.id}) / "log").read_text().startswith("started \n")
    assert not processes_of([job.id])


async def test_a_kill_from_another_cockpit_during_an_increment_spares_the_successor(home):
    async with opened() as one, opened() as other:
        job = await launched(one, home)
        increment = asyncio.create_task(act(one, "increment", job=job))
        await soon((home / "stopping").exists)
        kill = asyncio.create_task(act(other, "kill", job=job))
        lock = f":{(job_folder(home, {'id': job.id}) / 'stop.lock').stat().st_ino} "

        def is_queued():
            with open("/proc/locks") as locks:
                return any("->" in line and lock in line for line in locks)

        await soon(is_queued)
        (home / "go").touch()
        heir, killed = await asyncio.gather(increment, kill)
        assert (killed.state, killed.note) == ("killed", "continued as fit-2")
        assert (await jobs_of(other))["fit-2"].state == "running"
        assert heir.checkpoint == last_saved(home)


async def test_a_pid_reused_within_one_boot_is_neither_the_job_nor_signalled(home):
    async with opened() as cockpit:
        job = await launched(cockpit, home)
        with subprocess.Popen(["cat"], stdin=subprocess.PIPE) as stranger:
            file = job_folder(home, {"id": job.id}) / "run.json"
            run = json.loads(file.read_text())
            psutil.Process(run["supervisor"][0]).kill()
            file.write_text(
                json.dumps(run | {key: [stranger.pid, run[key][1]] for key in ("supervisor", "leader")})
            )
            assert "supervisor died" in (await jobs_of(cockpit))["fit-1"].note
            (home / "go").touch()
            assert (await act(cockpit, "kill", job=job)).state == "killed"
            assert stranger.poll() is None
    assert not processes_of([job.id])
