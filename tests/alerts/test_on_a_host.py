"""Real jobs under Python 3.6 behind sshd, with cards from the NVML stand-in."""

import asyncio
import json
import signal
import subprocess
from dataclasses import replace

import pytest

from pitboard.backends import config
from pitboard.backends.alerts import imaging
from pitboard.backends.all_actions import ACTIONS
from pitboard.backends.cockpit import Cockpit
from pitboard.backends.model.problem import Problem
from tests.alerts.conftest import SECRET
from tests.doubles.nvml import IDLE
from tests.driving import PATIENCE, PITBOARD, ask, cli, job_named, processes_of, soon, until
from tests.screen import cockpit_screen

# It does what the file named after it says.
TRAINER = """
import os, sys, time, zipfile
name, step = sys.argv[1], 0
while True:
    order = open(name).read() if os.path.exists(name) else ""
    step += 1
    if order == "finish":
        sys.exit(0)
    if order == "fail":
        raise ValueError("bad shard, with key " + os.environ["API_KEY"])
    if order == "save" or step == 1:
        with zipfile.ZipFile(name + ".tmp", "w") as file:
            file.writestr("step", str(step))
        os.rename(name + ".tmp", name + ".pt")
    if order in ("", "nan") or step < 20:
        print("step", step, "loss", order == "nan" and "nan" or 1 / step, "| nan iterations: 0", flush=True)
    time.sleep(0.1)
"""


class Host:
    def __init__(self, sshd):
        self.sshd, self.cockpit = sshd, Cockpit(config.load(), sshd.ssh_config)
        (sshd.home / "train.py").write_text(TRAINER)

    async def act(self, verb, **values):
        plan = await self.cockpit.plan(ACTIONS[verb], values)
        assert SECRET not in repr((plan, plan.request))
        return (await self.cockpit.run(ACTIONS[verb], plan)).job

    async def launch(self, name, order=""):
        self.order(name, order)
        return await self.act(
            "launch",
            host="marvin",
            name=name,
            command=["python3", "train.py", name],
            env={"API_KEY": "hunter2hunter2"},
            checkpoints=f"{name}.pt",
            resume_with="{checkpoint}",
        )

    def order(self, name, order):
        (self.sshd.home / "draft").write_text(order)
        (self.sshd.home / "draft").replace(self.sshd.home / name)

    def file(self, job, name):
        return self.sshd.home / ".local/state/pitboard/jobs" / job.id / name

    def raised(self, job):
        return json.loads(self.file(job, "alerts.json").read_text()).get("raised", [])


def holding_the_secret(*folders):
    files = [path for folder in folders for path in folder.rglob("*") if path.is_file()]
    return {path.name for path in files if SECRET.encode() in path.read_bytes()}


async def test_supervisors_tell_the_webhook_with_no_cockpit_open(sshd, home, hook, configure):
    configure(webhook=hook.url, stall_minutes=0.1)
    host = Host(sshd)
    try:
        quiet, healthy = await host.launch("quiet", "save"), await host.launch("healthy")
        first = await host.launch("seg-1")
        session = host.cockpit.fleet.session("marvin")
        session.alerts = replace(session.alerts, stall_minutes=0.04)  # An increment takes the new settings.
        await soon(lambda: (sshd.home / "seg-1.pt").exists())
        second = await host.act("increment", job=first)
        await soon(lambda: host.file(second, "log").read_text().count("\n") > 35)
    finally:
        await host.cockpit.close()
    assert holding_the_secret(sshd.home, home / ".local") == {"webhook.json"}
    assert host.file(second, "webhook.json").stat().st_mode & 0o777 == 0o600

    hook.answers.append(503)
    host.order("seg-1", "nan")
    assert "loss nan" in await soon(lambda: hook.about("seg-2 has diverged on marvin"))
    host.order("seg-1", "hang")
    assert "No progress for" in await soon(lambda: hook.about("seg-2 has stalled on marvin"))
    host.order("seg-1", "")
    await soon(lambda: [bool(each["cleared"]) for each in host.raised(second)] == [True, True])
    host.order("seg-1", "fail")
    host.order("quiet", "finish")
    said = await soon(lambda: hook.about("seg-2 failed on marvin"))
    assert said.startswith("Exit code 1 after") and said.endswith("ValueError: bad shard, with key ****")
    try:
        await host.act("kill", job=healthy)
    finally:
        await host.cockpit.close()
    await soon(
        lambda: not any(host.file(job, "webhook.json").exists() for job in (first, second, quiet, healthy))
    )

    told = [
        f"{each} on marvin"
        for each in ("quiet finished", "seg-2 failed", "seg-2 has diverged", "seg-2 has stalled")
    ]
    assert hook.titles == told
    listed = ask("alerts", *sshd.flags)
    assert sorted(each["title"] for each in listed) == told
    assert {each["webhook"]["state"] for each in listed} == {"sent"}
    assert holding_the_secret(sshd.home, home / ".local") == set()

    assert ask("test-alert", "--from", "marvin", *sshd.flags[:2]) == {"sent": ["webhook"]}
    assert hook.about("Test alert from pitboard") == "Sent from marvin"


async def test_a_job_that_has_diverged_or_stalled_does_not_look_healthy(home, configure):
    configure(stall_minutes=0.04)
    (home / "train.py").write_text(TRAINER)
    ask("launch", "--name", "a", "--", "python3", "train.py", "order")
    await soon(lambda: cli("logs", "a").stdout.count("\n") > 35)
    async with cockpit_screen(size=(80, 24)) as screen:
        for order, word in (("nan", "diverged"), ("hang", "stalled")):
            (home / "order").write_text(order)
            await soon(lambda word=word: word in " ".join(job_named("a")["warnings"]))
            assert word in cli("jobs").stdout
            await screen.press("2")
            await screen.shows(f"It has {word}")
        (home / "order").write_text("")
        await soon(lambda: job_named("a")["warnings"] == [])


async def test_a_cockpit_and_watch_together_send_each_alert_once(new_sshd, gpus, home, hook, configure):
    command = 'case $PITBOARD_ALERT_KIND in test) exit 3; esac; echo "$PITBOARD_ALERT_TITLE" >> told'
    # The disks are this machine's own, however full they are. The hold lets both read the same.
    configure(webhook=hook.url, command=command, hold_seconds=4, mute=["disk"])
    sshd = new_sshd()
    gpus.set(IDLE * 2)
    sshd.env |= gpus.env()
    host = Host(sshd.start())
    try:
        await host.cockpit.wait(await host.launch("old", "fail"))
        await host.launch("seg-1")
    finally:
        await host.cockpit.close()
    await soon(lambda: hook.titles == ["old failed on marvin"])

    with open(home / "printed", "w") as printed:
        watch = subprocess.Popen(
            [*PITBOARD, "watch", "--json", *sshd.flags], stdout=printed, stderr=subprocess.PIPE
        )
    try:
        await asyncio.wait_for(asyncio.to_thread(watch.stderr.readline), PATIENCE)
        async with cockpit_screen("marvin", ssh_config=sshd.ssh_config, size=(80, 24)) as screen:
            await screen.shows("seg-1")
            await screen.press("b")
            await screen.shows("None.", "Earlier", "old failed on marvin")
            await screen.press("escape")
            assert "alert" not in screen.text

            gpus.set(IDLE.replace("temp 40", "temp 93") + "gpu\nstate lost\n")
            host.order("seg-1", "finish")
            await screen.shows("✗ 2 alerts (b)")
            await screen.press("b")
            await screen.shows("GPU 1 is lost on marvin", "93 °C", "seg-1 finished", "webhook ✓ · command ✓")
            await soon(lambda: (home / "printed").read_text().count("\n") == 3)
            gpus.set(IDLE * 2)
            await screen.shows("cleared after")
            await screen.press("T")
            await screen.shows("the command exited with 3")
            await screen.press("escape")
            await screen.lacks("(b)")  # What is left is a success.
        await soon(lambda: (home / "printed").read_text().count("\n") == 5)
        watch.send_signal(signal.SIGTERM)
        assert watch.wait(PATIENCE) == 0
    finally:
        watch.kill()
        watch.communicate()

    told = ["GPU 0 is hot on marvin", "GPU 1 is lost on marvin", "seg-1 finished on marvin"]
    assert sorted((home / "told").read_text().splitlines()) == told
    assert hook.titles == sorted([*told, "old failed on marvin", "Test alert from pitboard"])
    events = sorted(f"{each['event']} {each['kind']}" for each in json.loads((home / "printed").read_text()))
    assert events == ["cleared gpu", "cleared heat", "raised finished", "raised gpu", "raised heat"]


async def test_a_full_disk_and_a_lost_job_are_not_sent_again_by_a_reopened_cockpit(sshd, hook, configure):
    configure(webhook=hook.url, hold_seconds=0, disk_percent=1)
    host = Host(sshd)
    try:
        job = await host.launch("seg-1")
        host.cockpit.watch()
        await soon(lambda: hook.about("/ is filling on marvin"))
        for process in processes_of([job.id]):  # The supervisor goes too, so it must not see the job end.
            process.suspend()
        for process in processes_of([job.id]):
            process.kill()
        await soon(lambda: hook.about("seg-1 was lost on marvin"))
        await soon(lambda: {each.webhook.state for each in host.cockpit.alerts} == {"sent"})
    finally:
        await host.cockpit.close()
    sent, cockpit, looks = hook.titles, Host(sshd).cockpit, []
    try:
        cockpit.include(["marvin"], usual=False)
        await cockpit.read_hosts()
        cockpit.on_alerts = looks.append
        cockpit.watch()
        await soon(lambda: len(looks) > 1)
        assert sorted(each.title for each in cockpit.alerts if not each.cleared) == sent

        session = cockpit.fleet.session("marvin")
        with pytest.raises(Problem, match="would hold the alerts' webhook"):
            imaging.check(session, answered=False)
        await imaging.erase(session)
    finally:
        await cockpit.close()
    assert not any(looks) and hook.titles == sent
    assert holding_the_secret(sshd.home) == set()


def test_a_job_on_two_nodes_is_told_of_once(new_sshd, home, hook, configure):
    configure(webhook=hook.url)
    nodes = new_sshd("node1").start(), new_sshd("node2").start()
    (home / "ssh_config").write_text("".join(node.block() for node in nodes))
    flags = "--ssh-config", home / "ssh_config", "--host", "node1", "--host", "node2"
    (nodes[1].home / "broken").touch()
    script = "test -e broken && echo ValueError: bad shard && exit 3; sleep 600"
    ask("launch", *flags, "--name", "pair", "--", "sh", "-c", script)
    until(lambda: hook.requests and not any(list(node.home.glob("**/webhook.json")) for node in nodes))
    assert hook.titles == ["pair failed on 2 nodes"]
    assert "node2 exited with 3" in hook.alerts[0]["message"] and "bad shard" in hook.alerts[0]["message"]
