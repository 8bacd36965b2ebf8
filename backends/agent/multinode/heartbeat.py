"""The heartbeat between a job's supervisors, by which its end on one node is its end on all.

Each member keeps telling the first node how it stands. The first node alone decides how the job ends,
unless a member can no longer hear it.
"""

import contextlib
import os
import select
import socket
import threading
import time
import traceback
from typing import Dict, List, Optional, Sequence, Tuple, Union

from ..core import causes, job_state, old_notes, stop, store
from ..core.job_files import RUN, SECRETS, STOP, Processes
from ..core.log_writer import LogWriter
from ..core.shell import Start
from ..core.watcher import Supervised, Watcher
from ..protocol.record import Cause
from ..protocol.stacks import Stacks
from ..resuming import interruption
from ..shared import nodes, stacks
from ..shared.endings import Reason
from ..shared.typed import TypedDict
from . import failed_node
from .failed_node import NodeExit, NodeLook, NodeReport
from .output import Output
from .peer import Peer

SILENCE = 30.0
SILENCE_VARIABLE = "PITBOARD_SILENCE"
JOIN = 60.0
LOOK_WAIT = 20.0  # for the other nodes' stacks
BEAT, TICK = 1.0, 0.2
MOST_STRANGERS = 64  # connections that have yet to show the token


class GroupNews(TypedDict):
    """What the first node keeps telling the others."""

    joined: bool
    cause: Cause
    notice: Optional[float]  # of any node
    look: int  # When it changes, each node reports its stacks.
    beat: int  # It changes, so that the news is sent again.


ToHead = Peer[NodeReport, GroupNews]
ToMember = Peer[GroupNews, NodeReport]


def silence_of(env: Dict[str, str]) -> float:
    return float(env.get(SILENCE_VARIABLE) or SILENCE)


def listen(address: Tuple[str, int]) -> socket.socket:
    listener = socket.socket()
    listener.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
    listener.bind(address)
    listener.listen(MOST_STRANGERS)
    listener.setblocking(False)
    return listener


class HeartbeatWatcher(Watcher):
    """What every node does. Making one gives the subclass that holds this node's side of the conversation."""

    needs_child = True

    def __new__(cls, job: Supervised) -> "HeartbeatWatcher":
        return object.__new__(MemberHeartbeat if (job.record["group"] or {})["index"] else HeadHeartbeat)

    def __init__(self, job: Supervised) -> None:
        super().__init__(job)
        self.group = self.record["group"] or {}
        self.index = self.group["index"]
        self.idles = bool(self.group["idle"] and self.index)
        self.hosts = [node["host"] for node in self.group["nodes"]]
        self.head_address = self.group["nodes"][0]["address"], self.group["port"]
        private = self.folder.read(SECRETS)
        self.token = private["token"] or ""
        self.silence = silence_of(private["env"])
        self.output = Output(self.folder, job.log, nodes.prefix(self.hosts[self.index]))
        self.merged = LogWriter(self.folder, "log")
        self.cause: Cause = {}
        self.exit: Optional[NodeExit] = None  # how the program ended here
        self.gone = False  # Nothing of the job is left here.
        self.joined, self.parted = threading.Event(), threading.Event()
        self.began = time.monotonic()
        self._stopper: Optional[threading.Thread] = None
        self._stop_after = 0.0

    # For the supervisor's own thread.

    def equip(self, start: Start) -> None:
        if self.idles:
            start.setup, start.command, start.wrapped = "", self.record["command"], None
        unset = {name: each for name, each in self.group["defaults"].items() if name not in start.inherited}
        start.added = {**unset, **self.group["env"], **start.added}

    def may_start(self) -> bool:
        """Waits until every node is there."""
        threading.Thread(target=self._run, daemon=True).start()
        while not (self.joined.wait(0.05) or self.cause):
            pass
        if not self.cause:
            self.folder.update(RUN, Processes(joined=time.time()))
        return not self.cause

    def job_ended(self) -> None:
        """Waits until the job has ended everywhere."""
        code, tail = self.job.code or 0, self.output.tail()
        last = os.fsdecode(tail.strip().rpartition(b"\n")[2][-300:])
        started = bool(self.folder.read(RUN).get("ready"))
        self.exit = {"code": code, "victim": nodes.is_victim(tail), "started": started, "last": last}
        while not self.cause:
            time.sleep(0.05)
        deadline = time.monotonic() + failed_node.longest_stop(self.record)
        while self._must_stop() and job_state.members(self.folder) and time.monotonic() < deadline:
            self.job.tick()
        self.gone = True
        self.parted.wait()
        said_already = not started and self.joined.is_set() and self.cause.get("node") == self.index
        if self.cause["kind"] not in (causes.DONE, causes.KILLED) and not said_already:
            words = "pitboard: stopped on every node: {}\n".format(self.cause["message"])
            self.merged.write(words.encode("utf-8", "replace"))
        self.merged.end()

    # On the heartbeat's thread.

    def _run(self) -> None:
        try:
            self.converse()
        except Exception as error:
            traceback.print_exc()
            message = "the heartbeat failed on {}: {}".format(self.hosts[self.index], error)
            self.end({"kind": "failed", "node": self.index, "message": message})
        self.parted.set()
        while not self.gone:
            self.check_for_end()
            time.sleep(TICK)

    def converse(self) -> None:
        raise NotImplementedError

    def end(self, cause: Optional[Cause]) -> None:
        if cause and not self.cause:
            self.cause = causes.adopt(self.folder, cause)

    def _must_stop(self) -> bool:
        return bool(self.cause) and (self.cause["kind"] != causes.DONE or self.idles)

    def check_for_end(self) -> None:
        """Notices an end that began on this node, and carries out one that has been decided."""
        if not self.cause:
            self.end(causes.read(self.folder))
            marked = interruption.read(self.folder).get("cause", "notice")
            if self.folder.has(STOP):
                intent = self.folder.read(STOP)
                reason = intent.get("reason")
                killed: Cause = {"kind": causes.KILLED, "why": old_notes.why_of(intent, reason)}
                self.end({**killed, "message": reason} if reason else killed)
            elif marked != "notice":
                self.end(failed_node.cut_short(self.hosts, self.index, marked))
        waiting = time.monotonic() < self._stop_after or (self._stopper and self._stopper.is_alive())
        if self._must_stop() and not (waiting or self.gone):
            self._stop_after = time.monotonic() + 1
            if job_state.members(self.folder):
                self._stopper = threading.Thread(
                    target=stop.stop_unless_under_way,
                    args=(self.folder, Reason(self.cause.get("message"), self.cause.get("why"))),
                    daemon=True,
                )
                self._stopper.start()

    def report(self, gone: bool) -> NodeReport:
        notice = self.job.own_notice()
        return {
            "index": self.index,
            "exit": self.exit,
            "cause": self.cause,
            "notice": notice,
            "gone": gone,
            "seen": None,
        }

    @staticmethod
    def pause(peers: Sequence[Union[ToHead, ToMember]]) -> None:
        live = [peer for peer in peers if not peer.closed]
        poll = select.poll()
        for peer in live:
            poll.register(peer, select.POLLIN | (select.POLLOUT if peer.busy else 0))
        poll.poll(TICK * 1000)


class MemberHeartbeat(HeartbeatWatcher):
    look = 0
    unsent: Optional[NodeLook] = None

    def _take_look(self, look: int) -> None:
        self.unsent = {"look": look, "stacks": self.job.own_stacks()}

    def _connect(self) -> Optional[ToHead]:
        while not self.cause:
            try:
                return Peer(socket.create_connection(self.head_address, 3), self.token, leads=False)
            except OSError as error:
                if time.monotonic() - self.began > JOIN:
                    self.end(failed_node.unconnected(self.hosts, self.index, self.head_address, error))
            time.sleep(TICK)
            self.check_for_end()
        return None

    def converse(self) -> None:
        peer = self._connect()
        said: Optional[NodeReport] = None
        said_at = 0.0
        while peer:
            for message, _ in peer.exchange():
                self.end(message["cause"])
                self.job.relayed_notice = message["notice"]
                if message["joined"]:
                    self.joined.set()
                if message["look"] != self.look:
                    self.look = message["look"]
                    threading.Thread(target=self._take_look, args=(self.look,), daemon=True).start()
            self.check_for_end()
            if peer.closed or time.monotonic() - peer.heard > self.silence:
                self.end(failed_node.lost(self.hosts, 0, peer.closed, self.silence))
                return peer.close()
            gone, text = self.gone, b""
            if peer.ready:
                text = self.output.take(gone) if said and not self.group["idle"] else b""
                report = self.report(gone and bool(said) and not text)
                seen = self.unsent if said else None
                if text or seen or report != said or time.monotonic() - said_at > BEAT:
                    said, said_at, self.unsent = report, time.monotonic(), None if seen else self.unsent
                    # The first node hangs up once it has heard that all is gone.
                    peer.send({**report, "seen": seen}, text)
            if len(text) < 1 << 16 or peer.busy:
                self.pause([peer])
        return None


class HeadHeartbeat(HeartbeatWatcher):
    def __init__(self, job: Supervised) -> None:
        if not (job.record["group"] or {})["idle"]:
            job.log = "output"  # Its `log` takes the lines of every node.
            os.close(store.open_private(job.folder.file("log"), os.O_WRONLY))
        super().__init__(job)
        self.members: Dict[int, ToMember] = {}
        self.strangers: List[ToMember] = []
        needed, signalled = 1 if self.group["idle"] else len(self.hosts), bool(self.record.get("on_notice"))
        self.reports = failed_node.NodeReports(self.hosts, needed, signalled, self.silence)
        self.look = 0
        self.seen: Dict[int, NodeLook] = {}
        job.stacks = self._gather_stacks

    def _gather_stacks(self) -> Stacks:
        """For another watcher's thread."""
        self.look = wanted = self.look + 1
        parts, deadline = [self.job.own_stacks()], time.monotonic() + LOOK_WAIT
        for index in range(1, len(self.hosts)):
            while not (
                self.cause
                or time.monotonic() > deadline
                or (index in self.seen and self.seen[index]["look"] == wanted)
            ):
                time.sleep(0.05)
            seen = self.seen.get(index)
            parts.append(seen["stacks"] if seen and seen["look"] == wanted else None)
        return stacks.joined(list(zip(self.hosts, parts)))

    def _admit(self, listener: socket.socket) -> None:
        with contextlib.suppress(OSError):
            while len(self.strangers) < MOST_STRANGERS:
                self.strangers.append(Peer(listener.accept()[0], self.token, leads=True))
        for peer in list(self.strangers):
            for message, text in peer.exchange():
                self.members.setdefault(message["index"], peer)
                self._hear(message, text)
            if not peer.received and time.monotonic() - peer.heard > self.silence:
                peer.close()
            if peer.received or peer.closed:
                self.strangers.remove(peer)

    def _hear(self, report: NodeReport, text: bytes) -> None:
        self.merged.write(text)
        self.reports.hear(report)
        if report["seen"]:
            self.seen[report["index"]] = report["seen"]
        if report["gone"]:
            self.members[report["index"]].close()

    def _decide(self) -> None:
        self.reports.hear(self.report(self.gone))
        # One node's notice is every node's, since the rank that saves may be on another.
        self.job.relayed_notice = self.reports.notice()
        absent = [index for index in range(1, len(self.hosts)) if index not in self.members]
        if not absent:
            self.joined.set()
        elif time.monotonic() - self.began > JOIN + 5:
            self.end(failed_node.unconnected(self.hosts, absent[0], self.head_address, None))
        now = time.monotonic()
        quiet = {index: now - peer.heard for index, peer in self.members.items()}
        self.end(self.reports.decide(quiet, [index for index, peer in self.members.items() if peer.closed]))

    def converse(self) -> None:
        told: Dict[int, GroupNews] = {}
        deadline = None
        with listen(self.head_address) as listener:
            while True:
                self._admit(listener)
                for peer in self.members.values():
                    for report, text in peer.exchange():
                        self._hear(report, text)
                gone = self.gone
                text = b"" if self.group["idle"] else self.output.take(gone)
                self.merged.write(text)
                self.check_for_end()
                self._decide()
                now = time.monotonic()
                news: GroupNews = {
                    "joined": self.joined.is_set(),
                    "cause": self.cause,
                    "notice": self.reports.notice(),
                    "look": self.look,
                    "beat": int(now / BEAT),
                }
                for index, peer in self.members.items():
                    if peer.ready and told.get(index) != news:
                        told[index] = news
                        peer.send(news)
                # Once the job has ended, a silent node is not waited for. It stops when it misses us.
                there = [
                    p for p in self.members.values() if not p.closed and now - p.heard < 2 * failed_node.LATE
                ]
                if gone and not text:
                    deadline = deadline or now + failed_node.longest_stop(self.record)
                    if not there or now > deadline:
                        break
                if len(text) < 1 << 16:
                    self.pause([*self.members.values(), *self.strangers])
        # A stranger may be a node that has come early for the restart, and would wait here for ever.
        for peer in (*self.members.values(), *self.strangers):
            peer.close()
