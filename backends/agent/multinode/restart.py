"""Restarts a job on all its nodes. The first node's supervisor asks of the others what a cockpit would."""

import contextlib
import hashlib
import hmac
import os
import select
import socket
import time
from typing import Any, Callable, Dict, List, Optional, Tuple

from ..core import store
from ..core.handlers import AgentState
from ..core.job_files import RECORD, RESTART, SECRETS, Restart
from ..core.store import JobFolder
from ..protocol.copying import PIECE, WritePieces
from ..protocol.jobs import Increment
from ..protocol.kinds import GroupInfo
from ..protocol.multinode import CheckpointListing
from ..restarts import decision, standing
from ..results import incoming
from ..resuming import resume
from ..shared import file_io
from ..shared.nodes import following
from ..shared.refusal import Refusal
from ..shared.wire import Json
from . import checkpoint_copy, failed_node, heartbeat, network, verbs
from .peer import Peer

Link = Peer[Json, Json]
PATIENCE = 900.0  # for any one message; a pause, or copying a checkpoint to another node, may come first
LAST_CALL = 10.0  # for nodes that are only to be told that there is no restart
GONE = "its first node did not come back"
TRIES, RETRY = 4, 2.0  # The cards of a job that has just ended may still show its memory.


def _hear(link: Link, patience: float) -> Optional[Tuple[Json, bytes]]:
    """Each end waits for the other's message before it sends another. None if the link is lost."""
    deadline = time.monotonic() + patience
    while not link.closed and time.monotonic() < deadline:
        for message in link.exchange():
            return message
        if not link.closed:
            select.select([link], [link] * link.busy, [], 0.2)
    return None


def _say(link: Link, message: Json, data: bytes = b"") -> None:
    deadline = time.monotonic() + heartbeat.JOIN
    while not (link.ready or link.closed) and time.monotonic() < deadline:
        _hear(link, 0.01)
    if link.ready:
        link.send(message, data)


def _next_token(folder: JobFolder, request: Increment) -> Increment:
    """The link is signed but not secret, so each node works out the new token from the old."""
    old = (folder.read(SECRETS)["token"] or "").encode()
    token = hmac.new(old, b"next " + request["group"]["id"].encode(), hashlib.sha256).hexdigest()
    return {**request, "for_node": {**(request.get("for_node") or {}), "token": token}}


class Member:
    """Answers the first node. Whatever that names, it acts only on this job and its successor."""

    def __init__(self, folder: JobFolder) -> None:
        self._folder, self._agent = folder, resume.own_starter(folder, await_cards=False).agent
        self._place = self._heir = ""

    def answer(self, verb: str, request: Any, data: bytes) -> object:
        folder, agent = self._folder, self._agent
        request = {**request, "job": folder.id}
        if verb == "names":
            return [job["name"] for job in agent.job_list.read()]
        if verb == "plan":
            decision.check_limit()
            folder.update(RESTART, Restart(due=True))
            return verbs.plan_increment(agent, request)["name"]
        if verb == "holdings":
            held = checkpoint_copy.holdings(agent, request)
            self._place = held["folder"]
            return held["files"]
        if verb == "write" and self._place:
            return incoming.write_pieces(
                agent, WritePieces(lane="", folder=self._place, pieces=request["pieces"], payload=data)
            )
        if verb == "start":
            self._heir = request["id"]
            verbs.begin_successor(agent, _next_token(folder, request))
        if verb == "abandon" and self._heir:
            verbs.abandon(agent, {"job": self._heir, "discard": True})
            folder.update(RESTART, Restart(next=None))
        return None


def _address(folder: JobFolder) -> Tuple[str, int]:
    group = folder.read(RECORD)["group"] or {}
    return group["nodes"][0]["address"], group["port"]


def _link(folder: JobFolder, connection: socket.socket, leads: bool) -> Link:
    """Signed otherwise than the heartbeat, which may still be listening on that port."""
    return Peer(connection, "restart " + (folder.read(SECRETS)["token"] or ""), leads)


def _serve(folder: JobFolder, link: Link) -> Optional[str]:
    """Returns the first node's last words, or None if it said nothing at all."""
    member, words = None, None
    _say(link, {"index": (folder.read(RECORD)["group"] or {})["index"]})
    while True:
        message, data = _hear(link, PATIENCE) or ({}, b"")
        if "verb" not in message:
            return message.get("refusal", words)
        try:
            member, words = member or Member(folder), GONE
            reply = {"result": member.answer(message["verb"], message["request"], data)}
        except (Refusal, OSError) as error:
            reply = {"error": resume.said(error)}
        _say(link, reply)


def follow(folder: JobFolder) -> None:
    """For every node but the first. It raises why the job was not restarted."""
    deadline = time.monotonic() + heartbeat.JOIN + failed_node.longest_stop(folder.read(RECORD))
    words = None
    while words is None and time.monotonic() < deadline and not standing.is_settled(folder):
        with contextlib.suppress(OSError), socket.create_connection(_address(folder), 3) as connection:
            words = _serve(folder, _link(folder, connection, leads=False))
        time.sleep(0.2)
    raise Refusal(words or GONE)


class Leader:
    def __init__(self, folder: JobFolder, listener: socket.socket) -> None:
        self._folder, self._listener = folder, listener
        self._group = folder.read(RECORD)["group"] or {}
        self._others = range(1, len(self._group["nodes"]))
        self._links: Dict[int, Link] = {}

    def _host(self, index: int) -> str:
        return self._group["nodes"][index]["host"]

    def gather(self, patience: float) -> List[str]:
        """Returns the hosts that have not come."""
        deadline = time.monotonic() + patience
        strangers: List[Link] = []
        while len(self._links) < len(self._others) and time.monotonic() < deadline:
            with contextlib.suppress(OSError):
                while len(strangers) < heartbeat.MOST_STRANGERS:
                    strangers.append(_link(self._folder, self._listener.accept()[0], leads=True))
            for link in strangers:
                self._links.update((message["index"], link) for message, _ in link.exchange())
            strangers = [link for link in strangers if not (link.received or link.closed)]
            time.sleep(0.02)
        return [self._host(index) for index in self._others if index not in self._links]

    def dismiss(self, words: str) -> None:
        for link in self._links.values():
            _say(link, {"refusal": words})
            link.close()

    def _ask(self, index: int, verb: str, request: object, data: bytes = b"") -> Any:
        _say(self._links[index], {"verb": verb, "request": request}, data)
        reply, _ = _hear(self._links[index], PATIENCE) or ({"error": "it went away"}, b"")
        if "error" in reply:
            raise Refusal("on {}: {}".format(self._host(index), reply["error"]))
        return reply["result"]

    def _send(self, index: int, checkpoint: CheckpointListing) -> None:
        held = self._ask(index, "holdings", {"checkpoint": checkpoint, "prepare": True})
        for file, there in zip(checkpoint["files"], held):
            if there["same"] or (there["digest"] and there["digest"] == file_io.digest_of(file["source"])):
                continue
            entry = {"path": file["path"], "stamp": file["stamp"], "mode": file["mode"]}
            for offset in range(0, max(1, file["stamp"][0]), PIECE):
                status, data = file_io.read_piece(file["source"], offset, PIECE)
                if [status.st_size, status.st_mtime_ns] != file["stamp"]:
                    raise Refusal("{} changed while it was being copied".format(file["source"]))
                piece = {"file": entry, "offset": offset, "length": len(data)}
                self._ask(index, "write", {"pieces": [piece]}, data)

    def _requests(self, request: Increment) -> List[Increment]:
        old, trouble = self._group, (request["automatic"] or {}).get("restarted_for") or {}
        nodes = [each.copy() for each in old["nodes"]]
        for node in nodes:
            node["id"] = os.urandom(6).hex()
        port, rendezvous = network.free_ports([])
        group: GroupInfo = {
            **old,
            "id": nodes[0]["id"],
            "nodes": nodes,
            "port": port,
            "rendezvous": rendezvous,
        }
        group["rekey"] = False
        cards = decision.faulty_cards(trouble, len(self._folder.read(RECORD)["gpus"] or ()))
        return [
            {
                **request,
                "id": node["id"],
                "group": {**group, "index": index},
                "avoid": cards if index == (trouble.get("node") or 0) else [],
            }
            for index, node in enumerate(nodes)
        ]

    def _plan(
        self, agent: AgentState, request: Increment
    ) -> Tuple[List[Increment], Optional[CheckpointListing]]:
        """The first node chooses the checkpoint and the name, and the others follow."""
        requests = self._requests(request)
        taken = [name for index in self._others for name in self._ask(index, "names", {})]
        first = verbs.plan_increment(agent, {**requests[0], "for_node": {"taken": taken}})
        path = first.get("checkpoint")
        checkpoint = checkpoint_copy.listing(agent, {"job": self._folder.id, "path": path}) if path else None
        requests[0]["name"] = first["name"]
        for index in self._others:
            requests[index] = each = following(first, {**requests[index], "checkpoint": None})
            if checkpoint:
                each["for_node"] = {"origin": checkpoint["origin"]}
            self._ask(index, "plan", each)
        return requests, checkpoint

    def restart(self, request: Increment) -> None:
        absent = self.gather(heartbeat.JOIN)
        if absent:
            raise Refusal(
                "{} did not come back".format(", ".join(absent)), "increment it once all nodes are up"
            )
        agent = resume.own_starter(self._folder, await_cards=False).agent
        for _ in range(TRIES - 1):
            with contextlib.suppress(Refusal):
                requests, checkpoint = self._plan(agent, request)
                break
            time.sleep(RETRY)
        else:
            requests, checkpoint = self._plan(agent, request)
        if checkpoint:
            for index in self._others:
                self._send(index, checkpoint)
        try:
            for index in self._others:
                self._ask(index, "start", requests[index])
            with store.locked(self._folder.file("stop.lock")):  # A kill then finds the successor.
                verbs.start_successor(agent, _next_token(self._folder, requests[0]))
        except (Refusal, OSError):
            for index in self._others:
                with contextlib.suppress(Refusal):
                    self._ask(index, "abandon", {})
            raise


def lead(folder: JobFolder, decide: Callable[[], Optional[Increment]]) -> None:
    """For the first node. `decide` gives the increment that is due, if any. It may wait, or refuse."""
    with heartbeat.listen(_address(folder)) as listener:
        leader, words = Leader(folder, listener), "it was not to be"
        try:
            request = decide()
            with store.locked(folder.file("claim.lock")):  # A cockpit may be continuing it.
                if request and standing.is_due(folder):
                    leader.restart(request)
        except (Refusal, OSError) as error:
            words = resume.said(error)
            standing.refuse(folder, words)
        leader.gather(LAST_CALL)
        leader.dismiss(words)
