"""Renting from the command line, against instances that are real hosts."""

import json
import re
import shutil
import time

import pytest

from pitboard.backends import config
from pitboard.backends.agent.ec2.limit_service import SOCKET
from pitboard.backends.cockpit import Cockpit
from tests import needs
from tests.doubles.spot_cloud import Cloud
from tests.doubles.sshd import make_key
from tests.driving import ask, cli, soon, until
from tests.screen import cockpit_screen

HOURLY = 36  # a cent a second
COUNTER = """
import pathlib, sys, time
step = int(pathlib.Path(sys.argv[1]).read_text()) if sys.argv[1:] else 0
print("starting after step", step, flush=True)
pathlib.Path("out").mkdir(exist_ok=True)
while True:
    step += 1
    pathlib.Path("draft").write_text(str(step))
    pathlib.Path("draft").replace(f"out/step_{step}.txt")
    print(f"step {step} loss={1 / step:.5f}", flush=True)
    time.sleep(0.5)
"""


class Account(Cloud):
    def run(self, verb, *words, **options):
        return cli(verb, "--yes", "--ssh-config", self.ssh_config, *words, **options)

    def ask(self, verb, *words):
        return ask(verb, "--yes", "--ssh-config", self.ssh_config, *words)

    def up(self, *words):
        return self.ask("up", "g4dn.xlarge", "--name", "racer", "--ssh-from", "127.0.0.1", *words)

    def jobs(self, *words):
        return [(job["name"], job["state"]) for job in reversed(self.ask("jobs", *words))]

    def logs_on(self, id):
        """Read from the disk, so that no cockpit is open."""
        logs = self.machines[id].home.glob(".local/state/pitboard/jobs/*/log")
        return [log.read_text() for log in sorted(logs, key=lambda log: log.stat().st_mtime)]

    def await_progress(self, id, jobs, pattern, times):
        def far_enough():
            logs = self.logs_on(id)
            return len(logs) == jobs and len(re.findall(pattern, logs[-1])) >= times

        until(far_enough, lambda: f"{self.logs_on(id)}\n{self.machines[id].console}")

    def limit_on(self, id):
        """As its own timer has it."""
        ask_timer = "import socket; s = socket.socket(socket.AF_UNIX); s.connect(%r); s.send(b'{}')"
        answer = self.machines[id].run("python3", "-c", ask_timer % SOCKET + "; print(s.recv(9999).decode())")
        return json.loads(answer)["limit_seconds"]


@pytest.fixture
def account(aws, tmp_path_factory):
    needs.root("to run instances in namespaces")
    for zone in "ab":
        aws.add_prices("g4dn.xlarge", f"us-east-1{zone}", [(time.time() - 86400, HOURLY)])
    aws.set_on_demand("g4dn.xlarge", 100)
    cloud = Account(aws, tmp_path_factory.mktemp("cloud"))
    yield cloud
    cloud.close()


@pytest.fixture
def project(home):
    folder = home / "project"
    folder.mkdir()
    (folder / "count.py").write_text(COUNTER)
    (folder / ".gitignore").write_text("*.key\n")
    (folder / "private.key").write_text("stays here")
    return folder


@pytest.mark.long
async def test_rent_train_survive_twice_stop_at_the_budget_and_leave_nothing(account, project, home):
    shutil.copy(needs.REPOSITORY / "examples/ddp_train.py", project)
    torchrun = [needs.torchrun(), "--nproc_per_node=2", "--standalone", "--local_addr=127.0.0.1"]
    resumable = ["--checkpoints", "out/ckpt_*.pt", "--resume-with", "--resume {checkpoint}"]
    id = account.up("--budget", 20, "--copy", project, *resumable, "--", *torchrun, "ddp_train.py")["id"]
    machine = account.machines[id]
    assert sorted(file.name for file in machine.home.glob("project/*.[pk]*")) == ["count.py", "ddp_train.py"]
    assert account.limit_on(id) == pytest.approx(20 / 0.012 * 0.855, rel=0.02)

    addresses = {machine.address}
    for attempt in (1, 2):
        account.await_progress(id, attempt, r"epoch \d+/", 12)
        account.interrupt(id)
        account.restart(id)
        addresses.add(machine.address)
    account.await_progress(id, 3, r"epoch \d+/", 12)
    assert len(addresses) == 3
    assert [state for _, state in account.jobs()] == ["interrupted", "interrupted", "running"]

    budget = round(account.ask("instances")[0]["spent"] + 0.15, 2)
    account.run("set-limit", "racer", "--budget", budget)
    until(lambda: account.state(id) == "stopped", lambda: machine.console)
    (row,) = account.ask("instances")
    assert (row["stopped_by"], row["hourly_cost"], row["budget"]) == ("limit", 0, budget)
    # At this price, each second that a clean stop takes shows.
    assert budget - 0.2 < row["spent"] < budget + 0.6

    assert "--snapshot" in account.run("down", "racer", status=1).stderr
    assert "past its limit" in account.run("start", "racer").stderr
    names = [name for name, state in account.jobs() if state != "running"]
    assert len(names) == 3
    assert "have not been pulled" in account.run("down", "racer", status=1).stderr
    account.run("down", "racer", "--pull")
    assert account.holdings() == [] and account.ask("leftovers") == []
    assert list(home.glob("**/ckpt_*.pt"))

    cockpit = Cockpit(config.load())
    try:
        cockpit.include([])
        (chain,) = await cockpit.read_chains(await cockpit.find_jobs(names[-1:]))
    finally:
        await cockpit.close()
    curve = chain.curve("loss", "step")
    assert list(curve.x) == list(range(1, len(curve.x) + 1)) and len(curve.x) > 30
    assert [name for _, name in curve.joins] == names[1:]
    assert "2 ranks, starting after epoch" in account.run("logs", names[-1]).stdout


@pytest.mark.long
def test_a_move_resumes_the_job_and_a_dearer_hour_shortens_the_limit(account, project):
    resumable = ["--checkpoints", "out/step_*.txt", "--resume-with", "{checkpoint}"]
    rented = account.up("--budget", 20, "--copy", project, *resumable, "--", "python3", "count.py")
    old = rented["id"]
    assert "/pitboard-jobs/project-" in rented["job"]["cwd"] and rented["job"]["code"]
    account.await_progress(old, 1, "loss=", 6)
    account.interrupt(old)
    assert "pitboard move racer" in account.run("jobs").stderr
    spent = account.ask("instances")[0]["spent"]

    new = account.ask("move", "racer")["id"]
    account.await_progress(new, 2, "loss=", 2)
    assert int(re.search(r"after step (\d+)", account.logs_on(new)[-1])[1]) >= 2
    assert account.jobs("--host", "racer") == [("count-1", "interrupted"), ("count-2", "running")]
    assert account.ask("instances")[0]["spent"] > spent > 0 and account.most_at_once == 1

    before = account.limit_on(new)
    account.front.add_prices("g4dn.xlarge", "us-east-1b", [(time.time(), 2 * HOURLY)])
    account.jobs("--read-only")
    assert account.limit_on(new) == before
    account.jobs()
    assert account.limit_on(new) == pytest.approx(before * 1.2 / 2, rel=0.1)

    account.front.fail("CancelSpotInstanceRequests", "UnauthorizedOperation", times=1)
    account.run("down", "racer", "--discard", status=1)
    assert "count-2 is still running" in account.run("down", "racer", status=1).stderr

    account.run("stop", "racer")
    assert account.ask("clear-leftovers") == {"cleared": []}
    account.run("start", "racer")
    account.await_progress(new, 3, "loss=", 1)
    account.run("down", "racer", "--discard")
    assert account.jobs()[-1] == ("count-3", "killed") and account.holdings() == []
    assert "starting after step" in account.run("logs", "count-3").stdout


async def test_an_open_cockpit_follows_a_group_and_trusts_only_the_console(account, tmp_path):
    cockpit = Cockpit(config.load(), account.ssh_config)

    def hosts():
        return {host.name: host for host in cockpit.snapshot().hosts if host.name != "local"}

    try:
        cockpit.include([])
        cockpit.watch()
        first, second = account.up("--hours", 1, "--count", 2)["ids"]
        await soon(lambda: [host.up for host in hosts().values()] == [True, True], hosts)
        assert hosts()["racer-2"].instance == second
        assert hosts()["racer-2"].hourly_cost == pytest.approx(HOURLY + 0.016, abs=0.001)

        for id in (first, second):
            account.interrupt(id)
        await soon(lambda: not any(host.up for host in hosts().values()), hosts)
        impostor = make_key(tmp_path / "other")
        for suffix in ("", ".pub"):
            shutil.copy(
                f"{impostor}{suffix}", account.machines[second].disk / f"etc/ssh/ssh_host_ed25519_key{suffix}"
            )
        for id in (first, second):
            account.restart(id)
        await soon(
            lambda: hosts()["racer-1"].up and "key has changed" in str(hosts()["racer-2"].problem), hosts
        )

        account.run("down", "racer", "--discard")
        await soon(lambda: not hosts(), hosts)
    finally:
        await cockpit.close()


async def test_a_stopped_disk_shows_and_with_nothing_unpulled_needs_no_discard(account):
    account.up("--hours", 1)
    account.run("stop", "racer")
    async with cockpit_screen(ssh_config=account.ssh_config, size=(80, 24)) as screen:
        await screen.shows("stopped disk $8.00/mo")
    assert [each["clearable"] for each in account.ask("leftovers") if each["kind"] == "instance"] == [True]
    account.run("clear-leftovers")
    assert account.holdings() == []


async def test_from_a_price_row_to_nothing_left_by_keys(account, project, home):
    async with cockpit_screen(ssh_config=account.ssh_config, size=(100, 40)) as screen:
        await screen.press("4", "e")
        await screen.fill(types="g4dn.xlarge")
        await screen.press("enter")
        await screen.shows("g4dn.xlarge  T4")
        await screen.press("U")
        await screen.fill(name="racer", ssh_from="127.0.0.1", copy="project", command="python3 count.py")
        await screen.shows(
            "Rent racer", "$5.00 at up to $43.216/h", "quota", "the job cannot resume", "count.py"
        )
        assert account.holdings() == []
        await screen.press("enter")
        await screen.shows("racer is ready", "$36.02/h")
        await screen.press("2")
        await screen.shows("● count-1", "step 2 loss=0.5")

        await screen.press("5", "D")
        await screen.shows("count-1 is still running", 'or "Discard results" to give them up')
        await screen.press(*"racer", "enter")
        await screen.lacks("End racer")
        assert account.holdings(), "it was refused, though the name was typed"
        await screen.press("ctrl+u", *"race", "up", "up", "up", "right")
        await screen.shows("pull the results")
        await screen.press("enter")
        await screen.shows("type racer to go ahead")
        await screen.press("end", "r", "enter")
        await screen.shows("racer is gone", "$0.00/h")
    assert account.holdings() == []
    assert (home / "count-1-results/out/step_2.txt").read_text() == "2"
