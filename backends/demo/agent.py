"""Answers a cockpit as a host's agent would, for one simulated machine at one moment."""

import os
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any, cast

from pitboard.backends.agent.core.launch import masked
from pitboard.backends.agent.multinode.verbs import better_name
from pitboard.backends.agent.protocol import (
    Empty,
    JobRef,
    Reply,
    Request,
    Verb,
    doctor,
    drfc,
    ec2,
    host,
    jobs,
    logs,
    multinode,
    nodes,
    processes,
    queue,
    results,
    source,
    storage,
)
from pitboard.backends.agent.protocol.record import JobView, Launch, Move, Order, Place, StopPlan
from pitboard.backends.agent.shared.refusal import Code, Refusal
from pitboard.backends.demo import inventory, not_simulated, planning
from pitboard.backends.demo.cloud import Cloud
from pitboard.backends.demo.machines import Machine
from pitboard.backends.demo.runs import SimulatedRun
from pitboard.backends.model.problem import Problem

PIECE = 1 << 20
KEPT_SAVES, SAVE_SIZE = 5, 36 << 20


@dataclass(frozen=True)
class SimulatedAgent:
    machines: Mapping[str, Machine]
    cloud: Cloud
    machine: Machine
    now: float

    def ask(self, verb: Verb[Request, Reply], request: Request) -> Reply:
        if verb.name not in _HANDLERS:
            raise not_simulated("DeepRacer's files" if verb.name == drfc.CUSTOM_FILE.name else "that")
        try:
            return cast(Reply, _HANDLERS[verb.name](self, request))
        except Refusal as refusal:
            raise Problem(refusal.message, refusal.hint, refusal.code) from None

    def _run(self, job_id: str) -> SimulatedRun:
        if run := self.machine.find(job_id):
            return run
        raise Refusal(f"there is no job {job_id} on this host", code=Code.NO_SUCH_JOB)

    def _start(self, plan: Launch, resumed_at: int = 0) -> SimulatedRun:
        """Of the nodes of a group, the first to be asked starts them all."""
        group = plan.get("group")
        hosts = tuple(node["host"] for node in group["nodes"]) if group else (self.machine.name,)
        run = SimulatedRun(plan, hosts, resumed_at)
        if not plan.get("waiting"):
            self.machine.start(run, plan["gpus"] or (), self.now)
        for name in hosts:
            self.machines[name].runs.append(run)
        return run

    def plan_launch(self, request: Launch) -> Launch:
        return masked(planning.launch(self.machine, request, self.now))

    def launch(self, request: Launch) -> JobView:
        run = self.machine.find(request["id"]) or self._start(
            planning.launch(self.machine, request, self.now)
        )
        return self.machine.view(run, self.now)

    def plan_increment(self, request: jobs.Increment) -> Launch:
        return masked(planning.increment(self.machine, self._run(request["job"]), request, self.now)[0])

    def increment(self, request: jobs.Increment) -> JobView:
        if not (run := self.machine.find(request["id"])):
            parent = self._run(request["job"])
            plan, resumed_at = planning.increment(self.machine, parent, request, self.now)
            if parent.alive:
                parent.end(self.now, "killed", f"continued as {plan['name']}")
            parent.resumes = False
            run = self._start(plan, resumed_at)
            run.marks = parent.marks
        return self.machine.view(run, self.now)

    def plan_node_launch(self, request: Launch) -> Launch:
        plan = self.plan_launch(request)
        return self.plan_launch({**request, "name": name}) if (name := better_name(plan, request)) else plan

    def plan_node_increment(self, request: jobs.Increment) -> Launch:
        plan = self.plan_increment(request)
        return (
            self.plan_increment({**request, "name": name}) if (name := better_name(plan, request)) else plan
        )

    def plan_kill(self, request: JobRef) -> StopPlan:
        return planning.plan_stop(self.machine, self._run(request["job"]), self.now)

    def kill(self, job_id: str, reason: str | None = None) -> JobView:
        if (run := self._run(job_id)).alive or run.resumes:
            run.end(self.now, "killed", reason)
        return self.machine.view(run, self.now)

    def mark(self, request: jobs.Marking) -> Empty:
        run = self._run(request["job"])
        run.marks = run.marks | request["marks"]
        return {}

    def remove(self, request: storage.Removal) -> storage.Leaves:
        self.machine.runs[:] = [
            run for run in self.machine.runs if self.machine.part_id(run) not in request["jobs"]
        ]
        return {"remarks": []}

    # Moving a job that waits

    def try_host(self, request: queue.Trial) -> queue.Findings:
        return {"has": [], "place": Place(hostname=self.machine.name)}

    def order(self, request: JobRef) -> Order:
        if order := self._run(request["job"]).order:
            return order
        raise Refusal("it was not launched with --any-host")

    def hold(self, request: queue.Holding) -> Empty:
        if (run := self._run(request["job"])).state != "waiting":
            raise Refusal(f"{run.name} no longer waits")
        run.move = request["move"]
        return {}

    def arrival(self, request: Move) -> queue.Arrival:
        return {"began": self.machine.find(request["id"]) is not None}

    def settle(self, request: queue.Settling) -> Empty:
        if run := self.machine.find(request["job"]):
            run.move = None
            if request["began"]:
                self.machine.runs.remove(run)
        return {}

    # What it holds

    def sample(self, request: Empty) -> host.HostReport:
        return {"jobs": self.machine.views(self.now), "host": self.machine.figures(self.now), "gone": []}

    def read_job_file(self, request: logs.ReadJobFile) -> tuple[logs.PieceFacts, bytes]:
        data, offset = self._run(request["job"]).files[request["file"]], request["offset"]
        facts = logs.PieceFacts(size=len(data), inode=None, secrets=[], unsure=0, known=0)
        return facts, bytes(data[offset : offset + PIECE])

    def unpulled(self, request: results.ResultsOf) -> results.Unpulled:
        chains = [
            results.UnpulledChain(
                id=self.machine.part_id(run), name=run.name, bytes=KEPT_SAVES * SAVE_SIZE, gaps=[]
            )
            for run in self.machine.runs
            if run.saved
        ]
        return {"jobs": chains, "strays": None, "digest": ""}

    def saves(self, request: JobRef) -> storage.Saves:
        run = self._run(request["job"])
        pattern, size = run.record["checkpoints"], len(run.files["log"])
        numbers = [number for number in run.saved[::-1][:KEPT_SAVES] if number not in run.pruned]
        saves = [
            storage.Save(
                path=(path := os.path.join(run.record["cwd"], pattern.replace("*", str(number)))),
                files=[path],
                real=[path],
                count=1,
                size=SAVE_SIZE,
                written=self.now,
                position={"count": number},
                job=run.id,
                log_sizes=[0, size],
                series=pattern.replace("*", "#"),
                stepped=True,
                fault=None,
                last=number == numbers[0],
                named_best=False,
                needed=None,
                stamp="",
            )
            for number in numbers
            if pattern
        ]
        return {"pattern": pattern, "saves": saves, "remarks": []}

    def prune(self, request: storage.Pruning) -> storage.Pruned:
        doomed = [each for each in self.saves(request)["saves"] if each["path"] in request["stamps"]]
        self._run(request["job"]).pruned |= {int(each["position"]["count"]) for each in doomed}
        return {"deleted": [each["path"] for each in doomed], "freed": SAVE_SIZE * len(doomed), "spared": []}

    def results(self, request: results.ResultsOf) -> results.ResultList:
        run, first = self._run(request["job"]), self.machine.first_of_chain(request["job"])
        sizes = {each["path"]: each["size"] for each in self.saves(JobRef(job=request["job"]))["saves"]}
        files = [
            results.ResultFile(path=os.path.relpath(path, run.record["cwd"]), source=path, stamp=[size, 0])
            for path, size in sizes.items()
        ]
        files.append({"path": f"{run.name}.log", "source": "log", "stamp": [len(run.files["log"]), 0]})
        marks = [""] * len(files)
        return {
            "name": first.name,
            "chain": first.id,
            "files": files,
            "marks": marks,
            "gaps": [],
            "remarks": [],
        }

    def disk_use(self, request: JobRef) -> storage.DiskUse:
        saved = SAVE_SIZE * len(self.saves(request)["saves"])
        return {
            "results": saved,
            "kept": 0,
            "source": 0,
            "record": len(self._run(request["job"]).files["log"]),
        }

    def limit_status(self, request: object) -> ec2.LimitStatus:
        instance = self.cloud.instance_of(self.machine)
        return instance.timer(self.now) if instance else {}


_HANDLERS: dict[str, Callable[[SimulatedAgent, Any], object]] = {}


def _add(verb: Verb[Request, Reply], handler: Callable[[SimulatedAgent, Request], Reply]) -> None:
    _HANDLERS[verb.name] = handler


def _always(verb: Verb[Request, Reply], reply: Reply) -> None:
    _add(verb, lambda agent, request: reply)


_add(host.JOBS, lambda agent, _: host.HostReport(jobs=agent.machine.views(agent.now)))
_add(host.SAMPLE, SimulatedAgent.sample)
_always(host.WATCH, Empty())
_add(jobs.PLAN_LAUNCH, SimulatedAgent.plan_launch)
_add(jobs.LAUNCH, SimulatedAgent.launch)
_add(jobs.PLAN_INCREMENT, SimulatedAgent.plan_increment)
_add(jobs.INCREMENT, SimulatedAgent.increment)
_add(jobs.PLAN_KILL, SimulatedAgent.plan_kill)
_add(jobs.KILL, lambda agent, request: agent.kill(request["job"]))
_add(jobs.MARK, SimulatedAgent.mark)
_add(queue.TRY_HOST, SimulatedAgent.try_host)
_add(queue.READ_ORDER, SimulatedAgent.order)
_add(queue.HOLD, SimulatedAgent.hold)
_add(queue.ARRIVAL, SimulatedAgent.arrival)
_add(queue.SETTLE, SimulatedAgent.settle)
_add(results.RESULTS, SimulatedAgent.results)
_add(storage.PRUNE, SimulatedAgent.prune)
_always(storage.PLAN_REMOVE, storage.Leaves(remarks=[]))
_add(storage.REMOVE, SimulatedAgent.remove)
_add(logs.READ_JOB_FILE, SimulatedAgent.read_job_file)
_add(results.UNPULLED, SimulatedAgent.unpulled)
_add(storage.SAVES, SimulatedAgent.saves)
_add(storage.DISK_USE, SimulatedAgent.disk_use)
_always(source.READ_SOURCE, source.Recorded(manifest=None, files=[], packages=None))
_add(ec2.LIMIT_STATUS, SimulatedAgent.limit_status)
_add(ec2.CHANGE_LIMIT, SimulatedAgent.limit_status)
_add(doctor.EXAMINE, lambda agent, _: inventory.examine(agent.machine))
_add(doctor.SETUPS, lambda agent, _: inventory.setups(agent.machine))
_add(doctor.TRY_IMPORT, lambda agent, request: inventory.try_import(agent.machine, request["path"]))
_add(processes.LIST_PROCESSES, lambda agent, _: inventory.processes(agent.machine, agent.now))
_add(multinode.SURVEY, lambda agent, _: inventory.survey(agent.machine))
_add(multinode.PLAN_NODE_LAUNCH, SimulatedAgent.plan_node_launch)
_add(multinode.LAUNCH_NODE, SimulatedAgent.launch)
_add(multinode.PLAN_NODE_INCREMENT, SimulatedAgent.plan_node_increment)
_add(multinode.INCREMENT_NODE, SimulatedAgent.increment)
_add(multinode.HALT, lambda agent, request: agent.kill(request["job"], request.get("reason")))
# The nodes of a simulated group always reach each other, and share their checkpoints.
_add(nodes.DESCRIBE, lambda agent, request: inventory.describe(request))
_always(nodes.LISTEN, nodes.PortAnswer(port=29500))
_always(nodes.REACH, nodes.PortAnswer())
_always(nodes.RELEASE, Empty())
_always(nodes.LOG_IN, nodes.LoginAnswer(ssh="node"))
_always(multinode.CLAIM, multinode.Claim(held=True))
_always(multinode.CHECKPOINT, multinode.CheckpointListing(origin={"under": "cwd", "path": ""}, files=[]))
_always(multinode.HOLDINGS, multinode.NodeHoldings(folder="", files=[]))
_always(multinode.CONCLUDE, Empty())
_always(multinode.ABANDON, Empty())
