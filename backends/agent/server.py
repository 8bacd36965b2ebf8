"""Answers one cockpit over stdin and stdout, until it hangs up or falls silent."""

import collections
import contextlib
import fcntl
import gc
import os
import select
import signal
import sys
import threading
import time
from typing import Deque, Dict, List

from . import registry
from .core import store
from .core.handlers import AgentState
from .shared import wire
from .shared.refusal import Refusal
from .shared.wire import Json
from .telemetry.gpus import Gpus

SILENCE_LIMIT = 60.0  # sshd does not notice a laptop that has gone to sleep.
LONGEST_QUIET = 3.0  # while a request is arriving, behind which the cockpit's heartbeats wait
PIPE_SIZE, SET_PIPE_SIZE = 1 << 18, 1031  # Linux's F_SETPIPE_SZ, which Python 3.6 does not name


class AgentServer:
    def __init__(self, bundle: bytes, output: int) -> None:
        self.output = os.fdopen(output, "wb")
        self.sending = threading.Lock()
        self.state = AgentState(bundle, Gpus())
        self.state.push = self.send
        self.spoke = time.monotonic()
        self.to_finish: List[threading.Thread] = []
        self._lanes: Dict[str, Deque[Json]] = {}  # those that are busy, with what waits in each
        self._lanes_lock = threading.Lock()

    def send(self, message: Json, data: bytes = b"") -> None:
        # A stop or an increment carries on to its end even though nobody is listening.
        with self.sending, contextlib.suppress(OSError):
            self.output.write(wire.heading(message, len(data)))
            self.output.write(data)
            self.output.flush()
            self.spoke = time.monotonic()

    def take(self, message: Json, data: bytes) -> None:
        """Has the request answered by a thread of its own, or by that of its lane."""
        request = message.get("request") or {}
        if wire.PAYLOAD in request:
            request[wire.PAYLOAD] = data
        lane = request.get(wire.LANE)
        if lane:
            with self._lanes_lock:
                is_busy = lane in self._lanes
                self._lanes.setdefault(lane, collections.deque()).append(message)
            if is_busy:
                return
            thread = threading.Thread(target=self._work_through, args=(lane,), daemon=True)
        else:
            thread = threading.Thread(target=self.handle, args=(message,), daemon=True)
        thread.start()
        if message.get("finish"):
            self.to_finish = [each for each in self.to_finish if each.is_alive()] + [thread]

    def _work_through(self, lane: str) -> None:
        while True:
            with self._lanes_lock:
                if not self._lanes[lane]:
                    del self._lanes[lane]
                    return
                message = self._lanes[lane].popleft()
            self.handle(message)

    def handle(self, message: Json) -> None:
        reply, data = {"id": message["id"]}, b""
        self.state.alerts = message.get("alerts") or self.state.alerts
        try:
            family = registry.VERB_FAMILIES[message["verb"].partition(".")[0]]
            answer = registry.load(family + ":HANDLERS")[message["verb"]](self.state, message["request"])
            reply["result"], data = answer if isinstance(answer, tuple) else (answer, b"")
        except Refusal as refusal:
            reply["error"] = {"message": refusal.message, "hint": refusal.hint, "code": refusal.code}
        except OSError as error:
            place = error.filename or store.root()
            reply["error"] = {"message": "{}: {}".format(place, error.strerror or error)}
        except Exception as error:
            reply["error"] = {"message": "the agent failed: {}: {}".format(type(error).__name__, error)}
        self.send(reply, data)


def _widen_pipes() -> None:
    """A copy then stops less often to wait for sshd."""
    if sys.platform == "linux":
        for descriptor in (0, 1):
            with contextlib.suppress(OSError):
                fcntl.fcntl(descriptor, SET_PIPE_SIZE, PIPE_SIZE)


def main(bundle: bytes) -> None:
    gc.set_threshold(10_000)  # A request may list thousands of files, none of which is garbage yet.
    _widen_pipes()
    signal.signal(signal.SIGHUP, lambda *_: None)
    server = AgentServer(bundle, os.dup(1))
    os.dup2(2, 1)  # A library that prints must not land inside a frame.
    server.send({"event": "hello", "time": time.time()})
    reader = wire.FrameReader()
    while select.select([0], [], [], SILENCE_LIMIT)[0]:
        chunk = os.read(0, 1 << 18)
        if not chunk:
            break
        frames = reader.feed(chunk)
        if not frames and time.monotonic() - server.spoke > LONGEST_QUIET:
            server.send({})
        for message, data in frames:
            if "verb" in message:
                server.take(message, data)
            else:
                server.send({})  # a heartbeat, returned
    for thread in server.to_finish:
        thread.join()
    server.state.close()
    os._exit(0)  # Past threads that are stuck in the driver.
