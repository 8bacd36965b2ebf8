"""The demo's fleet, what has happened on it so far, and the interruption that is to come."""

import itertools
import shlex
from collections.abc import Callable
from dataclasses import replace

from pitboard.backends.agent.protocol.jobs import INCREMENT, LAUNCH, Increment
from pitboard.backends.agent.protocol.kinds import GroupInfo, GroupNode, RaisedAlert
from pitboard.backends.agent.protocol.record import Launch, SweepInfo
from pitboard.backends.agent.shared.typed import pick
from pitboard.backends.demo import planning, prices
from pitboard.backends.demo.agent import SimulatedAgent
from pitboard.backends.demo.chance import hex_id
from pitboard.backends.demo.cloud import IMAGE, OWNER, VPC, Cloud, SimulatedInstance
from pitboard.backends.demo.machines import CardModel, Machine
from pitboard.backends.demo.runs import SimulatedRun
from pitboard.backends.ec2.api import rentals, tags
from pitboard.backends.model import cost
from pitboard.backends.model.problem import Problem
from pitboard.backends.model.rental import Choice, Member, Order, Rental, Stay

MINUTE = 60
REGION, HOME_ADDRESS = "us-east-1", "198.51.100.7"
NOTICE, TAKEN, STOPPED, BACK = 20, 32, 35, 50  # seconds after the demo opens; EC2's notice is two minutes
GTX = CardModel("GeForce GTX 1080 Ti", 10.9, 250, "6.1", 1860)
A100 = CardModel("NVIDIA A100-SXM4-40GB", 40, 400, "8.0", 1410)
RTX = CardModel("NVIDIA GeForce RTX 4090", 24, 450, "8.9", 2520)
RESUMABLE: Launch = {"checkpoints": "runs/epoch_*.pt", "resume_with": "--resume {checkpoint}"}
BRATS = "torchrun --nproc_per_node=4 train_brats.py"
ON_MARVIN = {"host": "marvin", "gpus": 1, **RESUMABLE}
PRESETS = {
    "brats": {**ON_MARVIN, "command": shlex.split("python train_brats.py --batch-size 1")},
    "quick": {**ON_MARVIN, "command": ["python", "train.py"]},
    "sweep": {
        **RESUMABLE,
        "command": shlex.split("python birds.py --epochs 60 --lr {lr} --seed {seed} --out runs/{name}"),
        "checkpoints": "runs/{name}/epoch_*.pt",
        "each": {"lr": "2e-4,3e-4,5e-4", "seed": "1,2"},
        "any_host": True,
    },
}


class Story:
    def __init__(self, now: float) -> None:
        disks = {"/": (220, 0.63), "/data": (3600, 0.78)}
        marvin = Machine("marvin", 12, 64, GTX, 2, disks, "lab", old=True)
        disks = {"/": (900, 0.22), "/scratch": (14000, 0.47)}
        atlas = Machine("atlas", 128, 1024, A100, 8, disks, "lab", address="192.168.1.21")
        juno = Machine("juno", 32, 128, RTX, 2, {"/": (1800, 0.35)}, "lab", address="192.168.1.22")
        self.machines = {each.name: each for each in (marvin, atlas, juno)}
        self.own = tuple(self.machines)
        self.cloud = Cloud(self.machines)
        self.on_instances: Callable[[], None] = lambda: None  # when one changes its state
        self._workstation(now)
        self._sweep(now)
        self.featured = self._segmentation(now)
        self._racer = self._racing(now)
        self._solving(now)
        acts = (NOTICE, self._notice), (TAKEN, self._take), (STOPPED, self._stop), (BACK, self._give_back)
        self._to_come = [(now + seconds, act) for seconds, act in acts]
        self.advance(now)

    def advance(self, now: float) -> None:
        while self._to_come and self._to_come[0][0] <= now:
            moment, act = self._to_come.pop(0)
            self._play(moment)
            if not self._racer.ended:
                act(moment)
                self.on_instances()
        self._play(now)

    def _play(self, now: float) -> None:
        if self.cloud.advance(now):
            self.on_instances()
        for machine in self.machines.values():
            for run in machine.runs:
                run.advance(now)
            if not machine.away:
                machine.run_queue(now)

    def agent(self, machine: Machine, now: float) -> SimulatedAgent:
        return SimulatedAgent(self.machines, self.cloud, machine, now)

    # What came before

    def _launch(self, host: str, name: str, at: float, command: str, more: Launch) -> SimulatedRun:
        request = Launch(
            id=hex_id(12, name), name=name, arguments=shlex.split(command), may_wait=True, queued=at
        )
        self.agent(self.machines[host], at).ask(LAUNCH, request | more)
        return self.machines[host].runs[-1]

    def _continue(self, run: SimulatedRun, at: float, more: Increment) -> SimulatedRun:
        run.advance(at)
        machine = self.machines[run.hosts[0]]
        self.agent(machine, at).ask(INCREMENT, Increment(job=run.id, id=hex_id(12, run.id)) | more)
        return machine.runs[-1]

    def _rent(self, name: str, type: str, count: int, budget: float, at: float) -> list[SimulatedInstance]:
        id, zone = hex_id(8, name), REGION + "b"
        labels = tags.of(id, name) | {tags.COUNT: str(count), tags.DISK: "100"}
        servers = self.cloud.launch(labels, type, zone, True, at)
        choice = Choice(type, zone, "", cost.whole_hourly(prices.history(type, zone, at, at).current, 100))
        order = Order(name, REGION, (type,), IMAGE, "/dev/sda1", "ubuntu", 100, HOME_ADDRESS, VPC, count)
        members = tuple(Member(each.machine.name, each.instance.id) for each in servers)
        stays = (Stay(choice, at),)
        rentals.create(Rental(id, order, "", at, "ready", OWNER, budget, members=members, stays=stays))
        return servers

    def _workstation(self, now: float) -> None:
        usual: Launch = {"gpu_count": 1, "setup": "workon vision", **RESUMABLE}
        command = "python train.py --model resnet50 --epochs 90"
        self._launch("marvin", "resnet50-1", now - 71 * MINUTE, command, usual | {"cwd": "/data/flowers"})
        command = "python train_brats.py --batch-size 4"
        failed = self._launch(
            "marvin", "brats-big-1", now - 26 * MINUTE, command, usual | {"cwd": "/data/brats"}
        )
        failed.advance(now)
        message = "Exit code 1 after 3 min: CUDA out of memory"
        alert = {"kind": "failed", "serial": 1, "message": message, "time": failed.ended}
        failed.alerts.append(pick(RaisedAlert, alert))

    def _sweep(self, now: float) -> None:
        """Two at a time, for eight minutes each. The last two still run."""
        usual: Launch = {"gpu_count": 1, "setup": "conda activate monai", "cwd": "~/birds", **RESUMABLE}
        for index, (rate, seed) in enumerate(itertools.product(("1e-4", "3e-4", "1e-3"), "12")):
            at, name = now - (19 - 8.1 * (index // 2)) * MINUTE + index % 2, f"birds-lr{rate}-seed{seed}"
            for run in self.machines["juno"].runs:
                run.advance(at)
            sweep = SweepInfo(id=hex_id(12, "birds"), name="birds", values={"lr": rate, "seed": seed})
            command = f"python birds.py --epochs 480 --lr {rate} --seed {seed} --out runs/{name}"
            own: Launch = {"sweep": sweep, "checkpoints": f"runs/{name}/epoch_*.pt"}
            self._launch("juno", name, at, command, usual | own)
        self.machines["juno"].runs[2].marks = {"starred": True, "comment": "best so far; try more epochs"}

    def _segmentation(self, now: float) -> SimulatedRun:
        usual: Launch = {
            "gpu_count": 4,
            "setup": "conda activate monai",
            "cwd": "/scratch/brats",
            **RESUMABLE,
        }
        first = self._launch("atlas", "brats-1", now - 58 * MINUTE, f"{BRATS} --epochs 120 --lr 2e-4", usual)
        self._launch("atlas", "swin-1", now - 52 * MINUTE, f"{BRATS} --model swin --epochs 50", usual)
        slower = shlex.split(f"{BRATS} --epochs 120 --lr 1e-4")
        second = self._continue(first, now - 33 * MINUTE, {"arguments": slower})
        self._launch("atlas", "swin-fast-1", now - 9 * MINUTE, f"{BRATS} --model swin --lr 4e-4", usual)
        return second

    def _racing(self, now: float) -> SimulatedInstance:
        (server,) = self._rent("racer", "g4dn.2xlarge", 1, 5, now - 24 * MINUTE)
        self._launch("racer", "fast-line-1", now - 17 * MINUTE, "", {"race": {"folder": planning.DRFC}})
        return server

    def _solving(self, now: float) -> None:
        machines = [each.machine for each in self._rent("svm", "c5.4xlarge", 4, 8, now - 11 * MINUTE)]
        nodes = [GroupNode(id=hex_id(12, e.name), host=e.name, address=e.address) for e in machines]
        group = GroupInfo(id=nodes[0]["id"], nodes=nodes, index=0)
        request = Launch(id=group["id"], group=group, liblinear={"liblinear": "kddb", "tolerance": 0.0001})
        self._launch("svm-1", "kddb-1", now - 5 * MINUTE, "", request)

    # The interruption

    def _notice(self, now: float) -> None:
        for run in self._racer.machine.running():
            run.note = "EC2 is about to take the instance back"

    def _take(self, now: float) -> None:
        for run in self._racer.machine.running():
            if not run.hosts[1:]:
                note = "EC2 took the instance back; it is to be resumed when the instance is back"
                run.end(now, "interrupted", note)
                run.resumes = True

    def _stop(self, now: float) -> None:
        self._racer.set("stopped", "interrupted")

    def _give_back(self, now: float) -> None:
        self._racer.set("running")
        self._racer.instance = replace(self._racer.instance, launched=now)
        for run in [each for each in self._racer.machine.runs if each.resumes]:
            try:
                successor = self._continue(run, now, {"automatic": {"resumed": 1, "stalls": 0, "spent": 0}})
            except Problem as problem:
                run.note, run.resumes = f"EC2 took the instance back; not resumed: {problem.message}", False
            else:
                run.note = f"EC2 took the instance back; continued as {successor.name}"
