"""The links to hosts and the AWS account that the demo gives to the cockpit."""

import asyncio
import time
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any, NoReturn, TypeVar, cast

from pitboard.backends.agent.protocol import Reply, Request, Verb
from pitboard.backends.agent.protocol.alerts import AlertSetup
from pitboard.backends.agent.protocol.host import SAMPLE, WATCH, Looking
from pitboard.backends.demo import not_simulated, prices
from pitboard.backends.demo.cloud import Cloud
from pitboard.backends.demo.machines import Machine
from pitboard.backends.demo.story import HOME_ADDRESS, REGION, Story
from pitboard.backends.ec2.api.account import Account, Args, Reader
from pitboard.backends.ec2.api.parts import ReadingPart, ReadingParts
from pitboard.backends.ec2.api.tags import AwsRecord
from pitboard.backends.hosts.connect import Connector
from pitboard.backends.hosts.link import Link
from pitboard.backends.model.aws_settings import AwsSettings
from pitboard.backends.model.host import HostAddress
from pitboard.backends.model.instance import Instance
from pitboard.backends.model.offer import Offer
from pitboard.backends.model.price import DAY, PriceHistory
from pitboard.backends.model.problem import Problem, Unreachable
from pitboard.backends.model.reading import Reading

T = TypeVar("T")


def _now(story: Story) -> float:
    """The time, which the story is first brought up to."""
    story.advance(now := time.time())
    return now


class SimulatedLink(Link):
    def __init__(self, story: Story, machine: Machine) -> None:
        self._story, self._machine = story, machine
        self.on_event, self.problem, self.skew = lambda event: None, None, 0.0
        self._watched_at: float | None = None
        self._task = asyncio.create_task(self._run())

    def _is_up(self) -> bool:
        if self._machine.away:
            self.problem = self.problem or Unreachable(self._machine.away)
        return self.problem is None

    def _send_sample(self, now: float) -> None:
        self._watched_at = now
        self.on_event(self._story.agent(self._machine, now).ask(SAMPLE, Looking()) | {"event": "sample"})

    async def _run(self) -> None:
        while self._is_up():
            await asyncio.sleep(1)
            now = _now(self._story)
            if self._watched_at not in (None, now) and self._is_up():  # A frozen clock sends nothing new.
                self._send_sample(now)

    async def ask(
        self, verb: Verb[Request, Reply], request: Request, alerts: AlertSetup | None = None
    ) -> Reply:
        now = _now(self._story)
        if not self._is_up():
            assert self.problem
            raise self.problem
        if verb.name == WATCH.name:
            self._send_sample(now)
        return self._story.agent(self._machine, now).ask(verb, request)

    async def close(self) -> None:
        self.problem = self.problem or Unreachable("the link was closed")
        self._task.cancel()


async def _no_ssh(address: HostAddress) -> NoReturn:
    raise not_simulated("SSH")


class SimulatedConnector(Connector):
    def __init__(self, story: Story, ssh_config: Path) -> None:
        super().__init__(ssh_config, None, _no_ssh)
        self._story = story

    async def connect(self, address: HostAddress) -> Link:
        _now(self._story)
        if not (machine := self._story.machines.get(address.name)):
            raise Unreachable("the demo has no such host", f"try {' or '.join(self._story.own)}")
        if machine.away:
            raise Unreachable(machine.away)
        return SimulatedLink(self._story, machine)


def _each(wanted: list[ReadingPart], now: float, read: Callable[[str, str], Iterable[T]]) -> ReadingParts[T]:
    parts: ReadingParts[T] = {}
    for part in wanted:
        try:
            parts[part] = Reading(tuple(read(part.type, part.region)), now)
        except Problem as problem:
            parts[part] = Reading((), None, problem)
    return parts


class SimulatedReader(Reader):
    def __init__(self, cloud: Cloud) -> None:
        self._cloud = cloud

    def prices(self, now: float, wanted: list[ReadingPart], days: float) -> ReadingParts[PriceHistory]:
        def read(type: str, region: str) -> list[PriceHistory]:
            return [prices.history(type, zone, now - days * DAY, now) for zone in prices.zones(region)]

        return _each(wanted, now, read)

    def instances(self, now: float, wanted: list[ReadingPart]) -> ReadingParts[Instance]:
        found = [each.priced(now) for each in self._cloud.servers]
        found.sort(key=lambda each: each.state == "terminated")
        return _each(wanted, now, lambda _, region: [each for each in found if each.region == region])

    def offers(self, now: float, wanted: list[ReadingPart]) -> ReadingParts[Offer]:
        return _each(wanted, now, lambda type, region: [prices.offer(type, region)])

    def list_price(self, now: float, type: str, region: str) -> Reading[float | None]:
        return Reading(prices.kind_of(type).on_demand, now)

    def my_address(self, now: float) -> str:
        return HOME_ADDRESS

    def home_region(self, now: float) -> str:
        return REGION

    def ask(self, now: float, permission: str, region: str, key: str | None, given: AwsRecord) -> Any:
        return self._cloud.items(key, region) if key else self._cloud.call(permission, given, now)


class SimulatedAccount(Account):
    def __init__(self, story: Story, settings: AwsSettings) -> None:
        super().__init__(settings)
        self._story, self._reader = story, SimulatedReader(story.cloud)

    async def _call(self, method: Callable[[Reader, float, *Args], T], *args: *Args) -> T:
        """Every way to the real AWS leads through here."""
        return cast(T, getattr(self._reader, method.__name__)(_now(self._story), *args))
