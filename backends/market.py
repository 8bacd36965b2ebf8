"""Keeps Spot prices and instances current."""

import asyncio
import contextlib
import re
from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TypeVar

from pitboard.backends.aws.account import Account, check_regions, check_types, is_set_up
from pitboard.backends.config import Config
from pitboard.backends.model.host import Endpoint, HostAddress
from pitboard.backends.model.instance import Instance
from pitboard.backends.model.price import PriceHistory
from pitboard.backends.model.problem import Problem, Unreachable
from pitboard.backends.model.reading import Reading

T = TypeVar("T")
INSTANCE = re.compile(r"(?:(.+)@)?(i-[0-9a-f]{8}(?:[0-9a-f]{9})?)")
PRICE_INTERVAL, INSTANCE_INTERVAL, RETRY_INTERVAL = 300.0, 20.0, 30.0


@dataclass(frozen=True)
class Query:
    types: tuple[str, ...]
    regions: tuple[str, ...]  # empty for the profile's own
    days: int


class Market:
    def __init__(self, config: Config, on_change: Callable[[], None]) -> None:
        self.account = Account(config.aws)
        self.query = Query(config.spot_types, config.aws.regions, config.spot_days)
        self.is_set_up = is_set_up(config.aws)
        self.prices: Reading[tuple[PriceHistory, ...]] = Reading(())
        self.instances: Reading[tuple[Instance, ...]] = Reading(())
        self._on_change = on_change
        self._wakers = asyncio.Event(), asyncio.Event()

    def ask_for(self, query: Query) -> None:
        self.query = replace(query, types=check_types(query.types), regions=check_regions(query.regions))
        self.refresh()

    def refresh(self) -> None:
        for waker in self._wakers:
            waker.set()

    async def read_prices(self) -> Reading[tuple[PriceHistory, ...]]:
        query = self.query
        self.prices = await _or_old(self.account.prices(query.types, query.regions, query.days), self.prices)
        self._on_change()
        return self.prices

    async def read_instances(self) -> Reading[tuple[Instance, ...]]:
        # A region that is added to compare prices must not hide the instances of the usual ones.
        usual: Sequence[str] = ()
        with contextlib.suppress(Problem):
            usual = await self.account.regions()
        self.instances = await _or_old(self.account.instances([*usual, *self.query.regions]), self.instances)
        self._on_change()
        return self.instances

    async def find_instance(self, instance_id: str) -> Instance:
        reading = await self.read_instances()
        for instance in reading.value:
            if instance.id == instance_id:
                return instance
        problem = reading.problem or Problem(
            f"there is no instance {instance_id}", "add its region to [aws] regions"
        )
        raise Unreachable(problem.message, problem.hint)

    async def locate(self, address: HostAddress) -> Endpoint | None:
        """None for a host that is not an instance."""
        if not (match := INSTANCE.fullmatch(address.destination)):
            return None
        instance = await self.find_instance(match[2])
        place = instance.address or instance.private_address
        if not instance.running or not place:
            raise Unreachable(f"{instance.id} is {instance.state}, with no address to connect to")
        user, usual_key = match[1] or instance.login, Path.home() / ".ssh" / f"{instance.key_name}.pem"
        # Addresses pass from one instance to the next, so the host key is filed under the id.
        options = (
            "-o",
            f"HostKeyAlias={instance.id}",
            *(("-i", str(usual_key)) if usual_key.is_file() else ()),
        )
        return Endpoint(f"{user}@{place}" if user else place, options)

    async def watch(self) -> None:
        async def poll(
            read: Callable[[], Awaitable[Reading[T]]], waker: asyncio.Event, interval: float
        ) -> None:
            while True:
                waker.clear()
                stale = (await read()).stale
                with contextlib.suppress(TimeoutError):
                    await asyncio.wait_for(waker.wait(), RETRY_INTERVAL if stale else interval)

        if self.is_set_up:
            await asyncio.gather(
                poll(self.read_instances, self._wakers[0], INSTANCE_INTERVAL),
                poll(self.read_prices, self._wakers[1], PRICE_INTERVAL),
            )


async def _or_old(reading: Awaitable[Reading[T]], old: Reading[T]) -> Reading[T]:
    try:
        return await reading
    except Problem as problem:
        return replace(old, problem=problem)
