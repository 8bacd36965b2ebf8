import contextlib
import json
import subprocess

import psutil
import pytest

from pitboard.backends.model.problem import Problem
from tests.doubles.nvml import IDLE, uuid
from tests.driving import PITBOARD, alive, ask, end_jobs, processes_of, soon

SAVES = """import os, pickle, sys, time
print("arguments", *sys.argv[1:])
pickle.dump(1, open(os.environ["PITBOARD_JOB_NAME"] + ".pkl", "wb"))
print("saved")
while not os.path.exists(os.path.expanduser("~/done")):
    time.sleep(0.1)
"""
RESUMABLE = {
    "command": ["python3", "-c", SAVES],
    "checkpoints": "*.pkl",
    "resume_with": "--from {checkpoint}",
    "cwd": "runs-{name}",
}


async def test_jobs_start_in_order_as_cards_come_free(marvin):
    marvin.gpus.set(IDLE + "process 5000001 900\n" + IDLE + "gpu\nstate lost\n")
    await marvin.job((await marvin.hold("first", gpus=1)).name, gpus=(uuid(1),))
    with pytest.raises(Problem, match=r"0 of the 3 GPUs.*waiting would not help"):
        await marvin.hold("greedy", gpus=3)
    with pytest.raises(Problem, match="GPU 1: held by first"):
        await marvin.hold("hasty", gpus=1, no_wait=True)

    big = ask("launch", *marvin.flags, "--name=big", "--gpus=2", "--", "echo", "at last")
    assert (big["state"], big["started"], big["gpus"], big["gpu_count"]) == ("waiting", None, None, 2)
    assert big["note"].startswith("for 2 GPUs, none free (held by first, used by pid 5000001")
    await marvin.hold("brief", after="first", max_hours=2 / 3600)
    followers = [
        subprocess.Popen([*PITBOARD, *words, *marvin.flags], stdout=subprocess.PIPE, text=True)
        for words in (["logs", "big", "-f"], ["wait", "big"])
    ]
    for name in ("dropped", "orphan", "a", "b", "c"):
        await marvin.hold(name, gpus=1)
    assert (await marvin.plan("kill", "dropped")).steps == ("take it out of the line; it has not started",)
    dropped = await marvin.do("kill", "dropped")
    assert (dropped.state, dropped.runtime(0), dropped.alive) == ("killed", None, False)
    with pytest.raises(Problem, match="has not started"):
        await marvin.plan("increment", "a")
    marvin.process(await marvin.job("orphan"), "supervisor").kill()
    assert "its supervisor died while it waited" in (await marvin.job("orphan", state="lost")).note

    marvin.gpus.set(IDLE * 2)  # One card is now free, but not for those behind `big`.
    await marvin.job("big", note="for 2 GPUs, 1 free (held by first)")
    await marvin.job("a", note="for 1 GPU, behind big")
    with pytest.raises(Problem, match="would have to wait for 1 GPU, behind c"):
        await marvin.hold("hasty", gpus=1, no_wait=True)
    order = [job.name for job in marvin.cockpit.fleet.jobs()]
    assert order[:6] == ["first", "big", "brief", "a", "b", "c"]

    await marvin.session.close()
    marvin.release("first")
    await soon(lambda: all(each.poll() is not None for each in followers))
    assert [each.communicate()[0] for each in followers] == ["at last\n", "big: succeeded\n"]
    a, b = [await marvin.job(name, state="running") for name in "ab"]
    assert a.queued < (await marvin.job("big")).ended <= a.started <= b.started
    assert sorted(a.gpus + b.gpus) == [uuid(0), uuid(1)]
    await marvin.job("c", state="waiting", note="for 1 GPU, none free (held by a, held by b)")
    brief = await marvin.job("brief", state="killed")
    assert brief.runtime(0) >= 2  # Its limit began when it did.
    marvin.release("b", code=3)
    c = await marvin.job("c", state="running")
    await soon(lambda: marvin.read(c) == f"{[uuid(0), uuid(1)].index(b.gpus[0])}\n")


async def test_a_job_follows_another_through_increments_but_not_past_a_failure(marvin):
    seg = await marvin.do("launch", "seg-1", gpus=1, **RESUMABLE)
    assert (await marvin.hold("test", after=seg.id[:6], gpus=2)).note == "for seg-1 to succeed"
    await marvin.hold("report", after="test")
    await marvin.hold("mail", after="report")
    assert (await marvin.hold("other", gpus=1)).state == "running"  # `test` is not in line yet.
    marvin.release("other")

    await soon(lambda: "saved" in marvin.read(seg))
    heir = await marvin.do("increment", "seg-1", extra=["--tag", "{name}"])
    assert heir.cwd == str(marvin.home / "runs-seg-1")
    assert heir.command[3:] == ("--tag", "seg-1", "--from", f"{heir.cwd}/seg-1.pkl")
    await marvin.job("test", state="waiting", note="for seg-2 to succeed")
    assert (await marvin.plan("kill", "seg-2")).warnings == (
        "test waits for it to succeed, and so will never start.",
    )
    (marvin.home / "done").touch()
    await marvin.job("test", state="running", gpus=(uuid(0), uuid(1)))
    marvin.release("test", code=1)
    await marvin.job("report", state="killed", note="it never started, as test failed")
    await marvin.job("mail", state="killed", note="it never started, as report was killed")
    for name, why in {"test": "test failed", "nobody": "names no job here"}.items():
        with pytest.raises(Problem, match=why):
            await marvin.hold("late", after=name)
    assert (await marvin.hold("late", after="seg-1")).state == "running"


async def restart(marvin, jobs):
    """Ends everything as a power cut would, and makes the records those of an earlier boot."""
    pids = [process.pid for process in processes_of([job.id for job in jobs])]
    end_jobs(marvin.home)
    await soon(lambda: not any(map(alive, pids)))
    for job in jobs:
        record = json.loads(marvin.read(job, "record.json"))
        record["machine"]["boot"] = "an earlier one"
        marvin.file(job, "record.new").write_text(json.dumps(record))
        marvin.file(job, "record.new").replace(marvin.file(job, "record.json"))


async def test_only_jobs_that_asked_for_it_come_back_after_a_reboot(marvin):
    own = b"MAILTO=me\n0 3 * * * rsync -a caf\xe9 /backup\n"
    marvin.crontab.write_bytes(own)
    asked = {"resume_after_reboot": True, "gpus": 2, **RESUMABLE}
    with pytest.raises(Problem, match="no way to resume"):
        await marvin.hold("vague", resume_after_reboot=True)
    marvin.control(crontab="denied")
    with pytest.raises(Problem, match="not allowed"):
        await marvin.do("launch", "seg-1", **asked)
    marvin.control(crontab=None)
    plan = await marvin.plan("launch", "seg-1", **asked)
    assert marvin.crontab.read_bytes() == own

    seg, next_ = [await marvin.do("launch", name, **asked) for name in ("seg-1", "next")]
    plain = await marvin.hold("plain")
    line = marvin.crontab.read_bytes().removeprefix(own).decode()
    assert line.count("\n") == 1
    assert f"keep in your crontab until it ends: {line.partition(' # ')[0]}" in plan.steps
    await soon(lambda: "saved" in marvin.read(seg))

    # A shutdown sends SIGTERM to everything, and that is no failure of the job.
    marvin.install("systemctl", "echo stopping")
    for job, role in ((next_, "supervisor"), (seg, "supervisor"), (seg, "leader")):
        marvin.process(job, role).terminate()
    await soon(lambda: not processes_of([seg.id, next_.id]))
    marvin.install("systemctl", "echo running")
    await restart(marvin, [seg, next_, plain])
    await marvin.job("seg-1", state="interrupted", note="the host restarted; cron is to resume it at boot")

    env = {name: str(value) for name, value in marvin.sshd.env.items()}
    subprocess.run(["sh", "-c", line.removeprefix("@reboot ")], env=env, check=True, timeout=200)
    heir = await marvin.job("seg-2", state="running", checkpoint=f"{seg.cwd}/seg-1.pkl", gpus=seg.gpus)
    await marvin.job("next", state="waiting", note="for 2 GPUs, none free (held by seg-2)")
    await marvin.job("plain", state="lost")
    assert heir.resume_after_reboot
    assert marvin.crontab.read_bytes() == own + line.encode()
    await marvin.do("kill", "seg-2")
    assert marvin.crontab.read_bytes() == own + line.encode()
    (marvin.home / "done").touch()
    await marvin.job("next", state="succeeded")
    await soon(lambda: marvin.crontab.read_bytes() == own)


async def test_cron_finishes_an_increment_that_a_power_loss_cut_off(marvin):
    deaf = ["python3", "-c", "import signal; signal.signal(15, signal.SIG_IGN)\n" + SAVES]
    seg = await marvin.do(
        "launch", "seg-1", resume_after_reboot=True, grace=170, **RESUMABLE | {"command": deaf}
    )
    await soon(lambda: "saved" in marvin.read(seg))
    await marvin.cockpit.close()
    with subprocess.Popen([*PITBOARD, "increment", "seg-1", "--yes", *map(str, marvin.flags)]) as increment:
        await soon(marvin.file(seg, "stop.json").exists)
        agents = psutil.Process(marvin.sshd.process.pid).children(recursive=True)
        increment.kill()
        for agent in agents:
            with contextlib.suppress(psutil.NoSuchProcess):
                agent.kill()
    await restart(marvin, [seg])
    line = marvin.crontab.read_text().removeprefix("@reboot ")
    env = {name: str(value) for name, value in marvin.sshd.env.items()}
    subprocess.run(["sh", "-c", line], env=env, check=True, timeout=200)
    logs = list(marvin.home.glob(".local/state/pitboard/jobs/*/log"))
    await soon(lambda: any(f"--from {seg.cwd}/seg-1.pkl" in log.read_text() for log in logs))
