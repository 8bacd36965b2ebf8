"""The containers of DRFC runs, and which run each belongs to."""

import calendar
import glob
import json
import os
import re
import time
from typing import Dict, List, NamedTuple, Optional, Tuple

from ..machine import read_text
from ..refusal import Refusal
from ..wire import Json
from . import programs
from .programs import Environment

COACH, TRAINER, WORKER = "rl_coach", "sagemaker", "robomaker"
COMPOSE_FILES = "/tmp/sagemaker"
# Swarm, compose and docker-compose each join the parts in their own way.
_IN_STACK = re.compile(r"(deepracer-(eval-)?(.+?))([-_])(rl_coach|robomaker)([-_.])(\d+)(?:\.\w+)?\Z")
_TRAINER = re.compile(r"[-_](algo-\d+-[a-z0-9]+)")
_RUN_ID = re.compile(r"""(?<![A-Za-z])RUN_ID["']?[=:] ?["']?([\w-]+)""")
_PREFIX = re.compile(
    r"""(?i)(?<!\w)(?:(?:SM_HP_|MODEL_)?s3_prefix|DR_LOCAL_S3_MODEL_PREFIX)[\\"']*[=:][\s\\"']*([^\s\\"',}]+)"""
)


class Container(NamedTuple):
    id: str
    name: str
    role: str
    label: str  # what marks its lines in the job's log


class Run:
    """One stack with its trainer, or a trainer that has outlived its stack."""

    def __init__(self, run_id: Optional[str], evaluation: bool = False, style: Optional[str] = None) -> None:
        self.run_id, self.evaluation, self.style = run_id, evaluation, style
        self.containers: List[Container] = []
        self.variables: Dict[str, str] = {}
        self.prefix: Optional[str] = None
        self.unplaced = False  # a trainer that could belong to any of several stacks

    def having(self, role: str) -> List[Container]:
        return [each for each in self.containers if each.role == role]


def stack_name(race: Json) -> str:
    return "deepracer-{}{}".format("eval-" if race.get("evaluation") else "", race["run_id"])


def is_of(run: Run, race: Json) -> bool:
    """Whether the run holds the place, a run id, that this race has or wants."""
    if run.evaluation != bool(race.get("evaluation")) or (run.unplaced and race["run_id"] is not None):
        return False
    if run.run_id is None:  # A trainer before 5.3 knows only its prefix.
        return run.prefix in (None, race["prefix"], race.get("pretrained"))
    return bool(run.run_id == race["run_id"])


class Docker:
    def __init__(self, env: Environment, may_sudo: bool = False) -> None:
        self.env, self._may_sudo = env, may_sudo
        self._details: Dict[str, Json] = {}
        self._origins: Dict[str, str] = {}

    def call(self, *arguments: str, patience: float = 60) -> programs.Result:
        return programs.run(["docker", *arguments], self.env, patience)

    def listing(self, *flags: str) -> List[Tuple[str, str, str]]:
        """Each container's id, image and name."""
        result = self.call("ps", *flags, patience=30)
        if result.status and programs.may_have_engine(self.env):
            raise Refusal(
                "docker ps failed: {}".format(result.said),
                "check that Docker is running and that this user is in the docker group",
            )
        rows = [line.split() for line in result.output.splitlines() if not line.startswith("CONTAINER")]
        return [(row[0], row[1], row[-1]) for row in rows if len(row) > 2]

    def inspect(self, container_id: str) -> Json:
        try:
            return dict(json.loads(self.call("inspect", container_id, patience=30).output)[0])
        except (ValueError, LookupError, TypeError):
            return {}

    def details(self, container_id: str) -> Json:
        """For what cannot change during a container's life."""
        if container_id not in self._details:
            self._details[container_id] = self.inspect(container_id)
        return self._details[container_id]

    def variables(self, container_id: str) -> Dict[str, str]:
        entries = (self.details(container_id).get("Config") or {}).get("Env") or ()
        return dict(str(entry).partition("=")[::2] for entry in entries)

    def started(self, container_id: str) -> Optional[float]:
        details = self.details(container_id)
        stamp = (details.get("State") or {}).get("StartedAt") or details.get("Created")
        try:
            return calendar.timegm(time.strptime(str(stamp)[:19], "%Y-%m-%dT%H:%M:%S"))
        except ValueError:
            return None

    def tasks(self, race: Json) -> List[str]:
        """What a swarm still lists for the stack. DRFC refuses to start until there is nothing."""
        if race.get("style") != "swarm":
            return []
        return self.call("stack", "ps", stack_name(race)).output.splitlines()[1:]

    def _compose_file(self, service: str, may_sudo: bool) -> str:
        paths = glob.glob(os.path.join(COMPOSE_FILES, "*", "docker-compose.yaml"))
        text = next((text for text in map(read_text, paths) if service in text), "")
        if text or not may_sudo:
            return text
        search = ["-name", "docker-compose.yaml", "-exec", "grep", "-l", "--", service, "{}", "+"]
        paths = programs.run(["sudo", "find", COMPOSE_FILES, *search], self.env).output.splitlines()
        return programs.run(["sudo", "cat", paths[0]], self.env).output if paths else ""

    def _origin(self, trainer: Container, service: str, may_sudo: bool) -> str:
        """Text that names a trainer's run id or prefix, since it is in no stack."""
        if trainer.id not in self._origins:
            text = "\n".join(map("=".join, self.variables(trainer.id).items()))
            if not _PREFIX.search(text):
                text += "\n" + self._compose_file(service, may_sudo)
            self._origins[trainer.id] = text
        return self._origins[trainer.id]

    def _place(self, trainer: Container, service: str, runs: List[Run]) -> None:
        stacks = [run for run in runs if run.style and not run.evaluation]
        origin = self._origin(trainer, service, self._may_sudo or len(stacks) > 1)
        run_id, prefix = (next(iter(pattern.findall(origin)), None) for pattern in (_RUN_ID, _PREFIX))
        stacks = [run for run in stacks if run_id in (None, run.run_id)]
        words = {prefix} if prefix else set(re.split(r"""[\s\\"',=:{}]+""", origin))
        owners = [run for run in stacks if run.prefix and run.prefix in words]
        if not owners and len(stacks) == 1 and not (prefix and stacks[0].prefix):
            owners = stacks if run_id or not stacks[0].having(TRAINER) else []
        if not owners:
            owners = [Run(run_id)]
            owners[0].unplaced = not (run_id or prefix) and len(stacks) > 1
            runs += owners
        owners[0].containers.append(trainer)
        owners[0].prefix = owners[0].prefix or prefix

    def runs(self, *flags: str) -> List[Run]:
        stacks: Dict[str, Run] = {}
        trainers = []
        for container_id, image, name in sorted(self.listing(*flags), key=lambda row: row[2]):
            member, trainer = _IN_STACK.match(name), _TRAINER.search(name)
            if member:
                stack, evaluation, run_id, _, role, joint, number = member.groups()
                style = "swarm" if joint == "." else "compose"
                run = stacks.setdefault(stack, Run(run_id, bool(evaluation), style))
                label = role if role == COACH else "{}-{}".format(role, number)
                run.containers.append(Container(container_id, name, role, label))
            # Any other use of SageMaker's local mode names its container in the same way.
            elif trainer and re.search(r"deepracer|simapp|^[0-9a-f]{12}$", image):
                trainers.append((Container(container_id, name, TRAINER, TRAINER), trainer.group(1)))
        runs = list(stacks.values())
        for run in runs:
            for container in run.having(WORKER)[:1] + run.having(COACH)[:1]:
                run.variables.update(self.variables(container.id))
            names = ("MODEL_S3_PREFIX", "SAGEMAKER_SHARED_S3_PREFIX", "DR_LOCAL_S3_MODEL_PREFIX")
            run.prefix = next(
                (run.variables[name].strip() for name in names if run.variables.get(name)), None
            )
        for container, service in trainers:
            self._place(container, service, runs)
        return runs
