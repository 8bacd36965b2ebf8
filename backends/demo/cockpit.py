"""The real cockpit over the simulation, with all of its files in a folder that goes when it does."""

import contextlib
import os
import tempfile
import time
from collections.abc import AsyncIterator, Iterator, Sequence
from dataclasses import replace
from pathlib import Path

from pitboard.backends import paths
from pitboard.backends.actions.action import Action, Outcome, Values
from pitboard.backends.cockpit import Cockpit
from pitboard.backends.config import Config, LookSettings
from pitboard.backends.demo import not_simulated
from pitboard.backends.demo.story import PRESETS, REGION, Story
from pitboard.backends.demo.wiring import SimulatedAccount, SimulatedConnector
from pitboard.backends.ec2.actions.run_up import UpRequest
from pitboard.backends.ec2.api import rentals
from pitboard.backends.hosts.readings import HISTORY
from pitboard.backends.model.alert_settings import AlertSettings
from pitboard.backends.model.aws_settings import AwsSettings
from pitboard.backends.model.chain import Chain
from pitboard.backends.model.host import Figures, Gpu, HostAddress
from pitboard.backends.model.plan import Plan, Report
from pitboard.backends.model.problem import Problem

SIMULATED = ("launch", "increment", "kill", "prune", "remove", "star", "note", "up", "down")
# Their planners ask only hosts and AWS. The others' would read this machine's files, or need more of a host.
PLANNED = (
    *("pull", "forget-host", "stop", "start", "move", "save-image", "set-limit", "allow-ssh"),
    *("clear-leftovers", "add-host"),
)
FOLDERS = ("XDG_CONFIG_HOME", "XDG_STATE_HOME", "XDG_CACHE_HOME")
# Options that would read or write this machine's files, or keep something in the account.
REAL_OPTIONS = {"copy": "copying a folder", "pull": "pulling results", "snapshot": "snapshots"}


class DemoCockpit(Cockpit):
    def __init__(self, folder: Path, read_only: bool, look: LookSettings) -> None:
        self.story = story = Story(time.time())
        (ssh_config := folder / "ssh_config").touch()
        config = Config(
            paths.config_dir() / "config.toml",
            hosts=tuple(map(HostAddress, story.own)),
            presets=dict(PRESETS),
            aws=AwsSettings(configured=True, regions=(REGION,)),
            # A desktop's notification would not say DEMO.
            alerts=AlertSettings(terminal=False, hold_seconds=0),
            look=look,
        )
        super().__init__(config, ssh_config, read_only)
        self.fleet.connector = SimulatedConnector(story, ssh_config)
        self.poller.account = SimulatedAccount(story, config.aws)
        story.on_instances = self.refresh

    async def fill(self) -> None:
        """So that the first frame shows a fleet that has been watched for a while."""
        now = time.time()
        for name, machine in self.story.machines.items():
            past = [now - ago for ago in range(HISTORY, 0, -1)]
            gpus = (
                Gpu(index, history=tuple(machine.use(index, moment) for moment in past))
                for index in range(machine.count)
            )
            session = self.fleet.session(name)
            session.host = replace(session.host, figures=Figures(gpus=tuple(gpus)))
        await self.poller.read_instances()
        await self.poller.read_prices()
        await self.poller.read_leftovers()
        await self.read_hosts()

    async def plan(self, action: Action, values: Values) -> Plan:
        if action.name not in (*SIMULATED, *PLANNED):
            raise Problem(f"this would {action.help}", "the demo does not simulate that")
        for name, what in REAL_OPTIONS.items():
            if values.get(name):
                raise not_simulated(what)
        plan = await super().plan(action, values)
        if plan.details.get("refusal"):
            refusal = "its results would be lost; in the demo, set Discard results to yes"
            return replace(plan, details={**plan.details, "refusal": refusal})
        return plan

    async def run(self, action: Action, plan: Plan, report: Report = lambda *_: None) -> Outcome:
        if action.name not in SIMULATED:
            raise not_simulated(f"`{action.name}` beyond its plan")
        if refusal := plan.details.get("refusal"):
            raise Problem(f"{plan.host} cannot be ended yet, as {refusal}")
        if isinstance(plan.request, UpRequest):  # With a key in place, ssh-keygen is not run.
            for suffix in (".pub", ""):
                paths.replace_file(rentals.key_file(plan.request.rental.id).with_suffix(suffix), b"")
        return await super().run(action, plan, report)

    def read_presets(self) -> None:
        """It reads no project's file, and those that it saves are in memory too."""

    def in_a_project(self) -> bool:
        return False

    def project_values(self, hosts: str | None) -> Values:
        return {}

    async def export(self, chains: Sequence[Chain], path: Path) -> int:
        raise Problem("the demo does not simulate exporting", "it writes no files")


@contextlib.contextmanager
def _scratch() -> Iterator[Path]:
    before = {name: os.environ.get(name) for name in FOLDERS}
    with tempfile.TemporaryDirectory(prefix="pitboard-demo-") as folder:
        os.environ.update(dict.fromkeys(FOLDERS, os.path.abspath(folder)))
        try:
            yield Path(folder)
        finally:
            for name, value in before.items():
                os.environ.pop(name) if value is None else os.environ.update({name: value})


@contextlib.asynccontextmanager
async def demo_cockpit(
    read_only: bool = False, look: LookSettings | None = None
) -> AsyncIterator[DemoCockpit]:
    with _scratch() as folder:
        cockpit = DemoCockpit(folder, read_only, look or LookSettings())
        try:
            await cockpit.fill()
            yield cockpit
        finally:
            await cockpit.close()
            # An alerter writes its ledger as it ends, which must be before the folder goes.
            await cockpit.background.ended()
