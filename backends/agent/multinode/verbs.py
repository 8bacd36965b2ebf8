"""What a cockpit asks of each node of a job."""

import contextlib
import os
import pwd
import time
from typing import Dict, Optional, Union

from .. import registry
from ..checkpoints.backup import Backup
from ..core import causes, handover, increment, job_state, machine, stop, store
from ..core.handlers import AgentState, Handlers
from ..core.job_files import RECORD, STOP, StopIntent
from ..core.launch import NotStarted, await_start, discard, host_lock, masked
from ..core.store import JobFolder
from ..protocol import Empty, JobRef, multinode
from ..protocol.jobs import Automatic, Increment
from ..protocol.record import JobView, Launch
from ..resuming import aside, interruption, resume
from ..shared import names
from ..shared.endings import Reason
from ..shared.refusal import Code, Refusal
from ..shared.typed import pick
from . import checkpoint_copy, network
from .launching import NodeStarter

# Locks that a cockpit holds from one request to another, by job.
_claims: Dict[str, contextlib.ExitStack] = {}
_cards: Dict[str, contextlib.ExitStack] = {}


def survey(agent: AgentState, request: multinode.SurveyRequest) -> multinode.NodeSurvey:
    client, _, server = [*os.environ.get("SSH_CONNECTION", "").split(), None, None, None][:3]
    home = os.path.expanduser("~")
    return {
        "interfaces": network.interfaces(),
        "reached_at": server,
        "reached_from": client,
        "ports": network.free_ports(request.get("ports") or []),
        "hostname": machine.identity()["hostname"],
        "place": [machine.identity()["boot"], store.root()],
        "user": pwd.getpwuid(os.getuid()).pw_name,
        "cwd": os.path.normpath(os.path.join(home, os.path.expanduser(request.get("cwd") or "~"))),
        "cpus": os.cpu_count(),
        "names": [job["name"] for job in agent.job_list.read()],
    }


def _starter(agent: AgentState, request: Union[Launch, Increment]) -> NodeStarter:
    return NodeStarter(agent, request["group"] or {}, request.get("for_node") or {})


def better_name(plan: Launch, request: Union[Launch, Increment]) -> Optional[str]:
    """In place of a default name that is taken on another node."""
    taken = (request.get("for_node") or {}).get("taken") or ()
    return names.next_name(plan["name"], taken) if not request.get("name") and plan["name"] in taken else None


def _await_part(job_id: str) -> JobView:
    try:
        return await_start(JobFolder(job_id))
    except NotStarted as refusal:
        group = refusal.job.get("group") or {}
        if group.get("culprit") not in (None, group.get("index")):
            refusal.code = Code.OTHER_NODE
        raise


def plan_launch(agent: AgentState, request: Launch) -> Launch:
    node = _starter(agent, request)
    plan = node.plan(request)
    name = better_name(plan, request)
    plan = masked(node.plan({**request, "name": name}) if name else plan)
    of_site = registry.site().warnings(request, registry.parts_of(plan))
    return {**plan, "warnings": [*plan["warnings"], *of_site]}


def launch(agent: AgentState, request: Launch) -> JobView:
    _starter(agent, request).lock_and_start(request)
    return _await_part(request["id"])


def abandon(agent: AgentState, request: multinode.Abandonment) -> Empty:
    """After a start that failed on another node. As on one host, nothing is kept and the name is free."""
    folder = JobFolder(request["job"])
    if folder.exists() and job_state.view(folder)["alive"]:
        stop.kill(folder)
    if request["discard"]:
        discard(folder)
    return {}


def _hold_cards(folder: JobFolder) -> None:
    for _ in range(20):  # Not for ever: nodes on one home share the lock.
        with contextlib.ExitStack() as held:
            if held.enter_context(store.locked(os.path.join(store.root(), "launch.lock"), wait=False)):
                _cards[folder.id] = held.pop_all()
                return
        time.sleep(0.1)


def hold(agent: AgentState, request: multinode.LockRequest) -> Empty:
    """Keeps a job's GPUs from waiting jobs until its successor starts."""
    folder = store.existing(request["job"])
    if request["release"]:
        _cards.pop(folder.id, contextlib.ExitStack()).close()
    elif folder.read(RECORD)["gpus"] and job_state.view(folder)["alive"]:
        _hold_cards(folder)
    return {}


def halt(agent: AgentState, request: multinode.HaltRequest) -> JobView:
    """Stops a part that may be continued. Unlike a kill, it refuses if the checkpoint cannot be kept safe."""
    folder = store.existing(request["job"])
    if request.get("cause"):
        causes.adopt(folder, request["cause"])
    with store.locked(folder.file("stop.lock")):
        keeping = Backup(folder, request.get("checkpoints"))
        if job_state.view(folder)["alive"]:
            keeping.before_stop()
        if request.get("intent") and not (folder.read(RECORD)["group"] or {})["index"]:
            handover.intend(folder, request["intent"])
        stop.stop_holding_lock(folder, keeping, Reason(request.get("reason"), request.get("why")))
    return job_state.view(folder)


def conclude(agent: AgentState, request: multinode.Conclusion) -> Empty:
    """Records what came of a job that was to be continued."""
    folder, final = store.existing(request["job"]), request.get("final", True)
    if folder.has(STOP) and request.get("reason"):
        folder.update(STOP, StopIntent(reason=request["reason"], why=request["why"]))
    if final:
        handover.cancel(folder)
    if job_state.view(folder)["state"] == "interrupted" and request.get("note"):
        interruption.conclude(folder, request["note"], final)
    return {}


def claim(agent: AgentState, request: multinode.LockRequest) -> multinode.Claim:
    """Only one cockpit may continue a job. The claim ends with its connection, if not before."""
    folder, held = store.existing(request["job"]), contextlib.ExitStack()
    if request["release"]:
        _claims.pop(folder.id, held).close()
    elif held.enter_context(store.locked(folder.file("claim.lock"), wait=False)):
        _claims[folder.id] = held
    else:
        held.close()
        return {"held": False}
    return {"held": True}


def due(agent: AgentState, request: JobRef) -> multinode.RestartDue:
    """The increment by which the job would restart."""
    folder = store.existing(request["job"])
    with store.locked(folder.file("claim.lock"), wait=False) as free:
        if not free:
            return {}
        for job in agent.job_list.read():
            if job["parent_id"] == folder.id:
                return {"note": "continued as " + job["name"]}
        try:
            intended = handover.intended(folder)
            return {"request": intended or resume.request_for(folder, job_state.view(folder))}
        except Refusal as refusal:
            return {"note": "not restarted: " + refusal.with_hint}


def _successor(node: NodeStarter, request: Increment) -> Launch:
    folder = store.existing(request["job"])
    record, automatic = folder.read(RECORD), request.get("automatic")
    cards = record["gpus"] if folder.id in _cards else None
    origin = (request.get("for_node") or {}).get("origin")
    if request["group"]["index"]:  # The first node has decided, whatever this one saw of the end.
        request = {**request, "automatic": None}
    if origin and registry.parts_of(record).trainer.saves_files:
        # The first node has judged the checkpoint, which need not be here yet. Any whole file stands in.
        path, stand_in = checkpoint_copy.path_here(folder, origin), folder.file("record.json")
        successor = increment.plan(node, {**request, "checkpoint": stand_in}, cards)
        command = [word.replace(stand_in, path) for word in successor["command"]]
        successor.update({"checkpoint": path, "command": command, "warnings": []})
    else:
        successor = increment.plan(node, request, cards)
    return {**successor, **pick(Launch, automatic, only=Automatic)} if automatic else successor


def plan_increment(agent: AgentState, request: Increment) -> Launch:
    node = _starter(agent, request)
    plan = node.plan(_successor(node, request))
    name = better_name(plan, request)
    return masked(node.plan(_successor(node, {**request, "name": name})) if name else plan)


def begin_successor(agent: AgentState, request: Increment) -> None:
    if not JobFolder(request["id"]).exists():  # Otherwise this is a retry.
        node = _starter(agent, request)
        successor = _successor(node, request)
        if not request["group"]["index"]:
            increment.keep_for(store.existing(request["job"]), successor)
        elif request.get("afresh"):  # The first node did so when it decided.
            aside.set_aside(store.existing(request["job"]))
        with _cards.pop(request["job"], None) or host_lock():
            node.start(successor)


def start_successor(agent: AgentState, request: Increment) -> JobView:
    begin_successor(agent, request)
    return _await_part(request["id"])


HANDLERS = Handlers()
HANDLERS.add(multinode.SURVEY, survey)
HANDLERS.add(multinode.PLAN_NODE_LAUNCH, plan_launch)
HANDLERS.add(multinode.LAUNCH_NODE, launch)
HANDLERS.add(multinode.ABANDON, abandon)
HANDLERS.add(multinode.HOLD, hold)
HANDLERS.add(multinode.HALT, halt)
HANDLERS.add(multinode.CONCLUDE, conclude)
HANDLERS.add(multinode.CLAIM, claim)
HANDLERS.add(multinode.DUE, due)
HANDLERS.add(multinode.CHECKPOINT, checkpoint_copy.listing)
HANDLERS.add(multinode.HOLDINGS, checkpoint_copy.holdings)
HANDLERS.add(multinode.PLAN_NODE_INCREMENT, plan_increment)
HANDLERS.add(multinode.INCREMENT_NODE, start_successor)
