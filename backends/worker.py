"""Runs functions in another process, so that boto3 and bulk parsing never hold the screen's GIL.

multiprocessing is no use here: it cannot spawn once Textual has replaced sys.stderr.
"""

import asyncio
import contextlib
import pickle
import sys
from collections.abc import Callable
from typing import ParamSpec, TypeVar, cast

from pitboard.backends import worker_process
from pitboard.backends.model.problem import Problem
from pitboard.backends.worker_process import LENGTH, pack

P = ParamSpec("P")
T = TypeVar("T")


class Worker:
    """One child process, started on first use. Calls run one at a time and may keep module state."""

    def __init__(self, purpose: str) -> None:
        self._purpose = purpose
        self._process: asyncio.subprocess.Process | None = None
        self._lock = asyncio.Lock()
        self._closed = False

    async def call(self, function: Callable[P, T], /, *args: P.args, **kwargs: P.kwargs) -> T:
        # Shielded, because an answer left unread would be handed to the next caller.
        exchange = asyncio.ensure_future(self._exchange(pack((function, args, kwargs))))
        exchange.add_done_callback(lambda done: done.cancelled() or done.exception())
        return cast(T, await asyncio.shield(exchange))

    async def _exchange(self, request: bytes) -> object:
        async with self._lock:
            if self._closed:
                raise Problem(f"the process for {self._purpose} has been closed")
            if self._process is None or self._process.returncode is not None:
                self._process = await asyncio.create_subprocess_exec(
                    *(sys.executable, "-P", "-m", worker_process.__name__),
                    stdin=asyncio.subprocess.PIPE,
                    stdout=asyncio.subprocess.PIPE,
                    stderr=asyncio.subprocess.DEVNULL,
                    start_new_session=True,
                )
                if self._closed:  # while it was starting
                    await self.interrupt()
            process = self._process
            assert process.stdin and process.stdout
            try:
                process.stdin.write(request)
                (size,) = LENGTH.unpack(await process.stdout.readexactly(LENGTH.size))
                answer = pickle.loads(await process.stdout.readexactly(size))
            except (asyncio.IncompleteReadError, ConnectionError):
                await process.wait()
                raise Problem(f"the process for {self._purpose} ended unexpectedly", "try again") from None
        if isinstance(answer, Problem):
            raise answer
        return answer

    async def close(self) -> None:
        self._closed = True
        await self.interrupt()

    async def interrupt(self) -> None:
        """End the process and what it is doing. The next call starts another."""
        if self._process is not None:
            with contextlib.suppress(ProcessLookupError):
                self._process.kill()
            await self._process.wait()
