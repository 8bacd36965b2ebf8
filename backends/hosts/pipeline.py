"""Keeps many requests of a copy under way at once, so that its time is not spent on round trips."""

import asyncio
import os
import time
from collections import deque
from collections.abc import Awaitable, Callable, Iterable, Iterator
from typing import Generic, Self, TypeVar

from pitboard.backends.agent.protocol import Reply, Request, Verb
from pitboard.backends.agent.protocol.copying import DIGESTS, PIECE, Digests, Sources
from pitboard.backends.hosts.session import HostSession

BATCH = 1 << 20  # bytes in one request or reply at first, roughly
ENTRY = 100  # bytes that a file adds to either, beside its path and its content
FIRST_WINDOW, WIDEST_WINDOW = 4 * BATCH, 16 * BATCH
PROMPT = 1.0  # seconds. Every other request to the host waits behind a copy's, so they must not pile up.
T = TypeVar("T")


def new_lane() -> str:
    return os.urandom(6).hex()


def spans(size: int, begun: int = 0) -> Iterator[tuple[int, int]]:
    """The offset and length of each piece that a file still lacks. The last is sent in any case."""
    for offset in range(min(begun, max(0, size - 1)), max(1, size), PIECE):
        yield offset, min(PIECE, size - offset)


def batches(
    items: Iterable[T], weigh: Callable[[T], int], most: Callable[[], int] = lambda: BATCH
) -> Iterator[tuple[list[T], int]]:
    """Each with its weight. `most` is asked anew for each."""
    batch, weight, full = list[T](), 0, most()
    for item in items:
        batch.append(item)
        weight += ENTRY + weigh(item)
        if weight >= full:
            yield batch, weight
            batch, weight, full = [], 0, most()
    if batch:
        yield batch, weight


async def in_thread(work: Callable[[], T]) -> T:
    """If cancelled, it still waits for the work to end, so that nothing is written after the copy has."""
    future = asyncio.get_running_loop().run_in_executor(None, work)
    try:
        return await asyncio.shield(future)
    except asyncio.CancelledError:
        await asyncio.gather(future, return_exceptions=True)
        raise


class Pipeline(Generic[Request, Reply]):
    """Replies are taken in the order of their requests, and the first failure ends it all."""

    def __init__(self, session: HostSession, verb: Verb[Request, Reply]) -> None:
        self._session, self._verb = session, verb
        self._waiting: deque[tuple[asyncio.Task[Reply], int, Callable[[Reply], Awaitable[None]]]] = deque()
        self._window, self._under_way = FIRST_WINDOW, 0

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, failure: type[BaseException] | None, *_: object) -> None:
        try:
            while self._waiting and not failure:
                await self._take_first()
        finally:
            for task, _size, _take in self._waiting:
                task.cancel()
            await asyncio.gather(*(each[0] for each in self._waiting), return_exceptions=True)

    def batch_size(self) -> int:
        """Larger on a fast link, where what each request costs at both ends sets the pace."""
        return max(BATCH, self._window // 5)

    async def send(self, request: Request, size: int, take: Callable[[Reply], Awaitable[None]]) -> None:
        """Waits only for room. `size` is the bytes that the request and its reply put on the link."""
        while self._waiting and self._under_way + size > self._window:
            await self._take_first()
        # Asking on a link that has dropped would connect again, and carry on past the pieces that were lost.
        while any(task.done() and task.exception() for task, _, _ in self._waiting):
            await self._take_first()
        self._waiting.append((asyncio.create_task(self._ask(request, size)), size, take))
        self._under_way += size
        await asyncio.sleep(0)

    async def _ask(self, request: Request, size: int) -> Reply:
        began = time.monotonic()
        reply = await self._session.ask(self._verb, request)
        is_prompt = time.monotonic() - began < PROMPT
        self._window = min(WIDEST_WINDOW, max(2 * BATCH, self._window + (size if is_prompt else -size // 2)))
        return reply

    async def _take_first(self) -> None:
        task, size, take = self._waiting[0]
        await take(await task)
        self._waiting.popleft()
        self._under_way -= size


async def digests(session: HostSession, sources: Iterable[str]) -> dict[str, str | None]:
    """Of files on the host. None stands for one that cannot be read."""
    found: dict[str, str | None] = {}
    async with Pipeline(session, DIGESTS) as pipeline:
        for batch, size in batches(dict.fromkeys(sources), len):

            async def take(reply: Digests, batch: list[str] = batch) -> None:
                found.update(zip(batch, reply["digests"], strict=True))

            await pipeline.send(Sources(sources=batch), size, take)
    return found
