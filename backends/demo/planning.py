"""Plans for a simulated host. The agent's own code decides, and this stands in for its files."""

import os
import re
import shlex

from pitboard.backends.agent import registry
from pitboard.backends.agent.checkpoints import resume_arguments
from pitboard.backends.agent.core import stop, succession
from pitboard.backends.agent.core.launch import named, with_secrets
from pitboard.backends.agent.multinode.launching import as_node
from pitboard.backends.agent.protocol.jobs import Increment
from pitboard.backends.agent.protocol.kinds import RaceInfo, RaceRequest
from pitboard.backends.agent.protocol.record import Launch, StopPlan
from pitboard.backends.agent.queue import allocate, bounds, placeholders, waiting
from pitboard.backends.agent.runners.drfc import records
from pitboard.backends.agent.shared import names
from pitboard.backends.agent.shells.arguments import extended
from pitboard.backends.agent.trainers.liblinear import layout
from pitboard.backends.agent.trainers.liblinear.planning import given
from pitboard.backends.demo import not_simulated
from pitboard.backends.demo.machines import Machine, SimulatedGpus
from pitboard.backends.demo.runs import SimulatedRun
from pitboard.backends.model.problem import Problem

# Any other would be detected by reading the user's real scripts.
TRAINERS = [each for each in registry.TRAINERS if each.name in ("drfc", "liblinear", "command")]
DRFC = "deepracer-for-cloud"
RUN_ENV: RaceInfo = {"track": "reinvent_base", "race_type": "TIME_TRIAL", "workers": 2}


def _race(machine: Machine, request: Launch) -> Launch:
    asked, before, folder = request["race"], request.get("drfc") or RUN_ENV, f"{machine.home}/{DRFC}"
    if not machine.card:
        raise Problem("it has no GPU for DeepRacer", "choose another host")
    if asked.get("pretrained") not in (None, "none"):
        raise Problem("the demo does not simulate a bucket of models", "increment the model's job instead")
    name = request["name"] or asked.get("prefix") or names.first_name("model", machine.names())
    race: RaceInfo = {
        "prefix": name,
        "run_id": "0",
        "folder": folder,
        "config": f"{folder}/run.env",
        "style": "compose",
        "bucket": "demo-models",
        "track": asked.get("track") or before["track"],
        "race_type": asked.get("race_type") or before["race_type"],
        "workers": min(asked.get("workers") or before["workers"], machine.cpus),
    }
    if request.get("parent"):
        race |= {"pretrained": request["parent"], "kind": asked.get("checkpoint") or "last"}
    words = ["dr-start-training", "-q"]
    steps = [f"set DR_LOCAL_S3_MODEL_PREFIX={name} in run.env", shlex.join(words)]
    return {"name": name, "drfc": race, "cwd": folder, "steps": steps, "gpu_count": 1, "arguments": words}


def _liblinear(machine: Machine, request: Launch) -> Launch:
    options, group = given(layout.options_of(request)), request.get("group")
    data, nodes = options["liblinear"], len(group["nodes"]) if group else 1
    words = ["mpirun", "train", *layout.solver_words(options), data]
    return {
        "name": request["name"] or names.first_name(layout.stem(data).split(".")[0], machine.names()),
        "liblinear": options,
        "own_files": {"program": "MPI LIBLINEAR", "folder": f"{machine.home}/mpi-liblinear"},
        "arguments": words,
        "steps": [f"split {data} into {nodes}", shlex.join(words), "predict, and keep the model"],
    }


def launch(machine: Machine, request: Launch, now: float) -> Launch:
    """As `Starter.plan`, and for a group as `NodeStarter.plan`."""
    if request.get("image"):
        raise not_simulated("containers")
    known, cards, group = machine.views(now), SimulatedGpus(machine, now), request.get("group")
    plan: Launch = {"env": {}, "setup": None, "cwd": "", "gpu_count": None, **request}
    part_names = registry.choose(plan, TRAINERS)
    if prepare := {"drfc": _race, "liblinear": _liblinear}.get(part_names["trainer"]):
        plan |= prepare(machine, plan)
    if original := machine.find(request.get("copy_of") or ""):
        plan = with_secrets(plan, original.secrets)
    plan = allocate.expanded(named(plan, part_names, known))
    plan["cwd"] = os.path.normpath(os.path.join(machine.home, re.sub(r"^~/*", "", plan["cwd"] or "")))
    plan["command"] = plan.get("command") or plan["arguments"]
    plan["cuda"] = {"bound": bounds.combined({}, plan["env"], plan["command"])}
    plan["may_wait"] = plan.get("may_wait") and not group
    plan |= waiting.place(plan, [*known, *plan.pop("planned", ())], cards)
    plan["visible"] = allocate.exports(plan, cards)
    return as_node(plan, group, cards) if group else plan


def plan_stop(machine: Machine, run: SimulatedRun, now: float) -> StopPlan:
    plan, race = stop.plan_for(machine.view(run, now), run.record, machine.pids(run)), run.record["drfc"]
    return plan | records.stop_plan(race, run.name) if race else plan


def _from_checkpoint(run: SimulatedRun, request: Increment) -> tuple[Launch, int]:
    """What resumes it, and the number of the checkpoint."""
    record, numbers = (
        run.record,
        [*filter(None, [run.resumed_at]), *(each for each in run.saved[-5:] if each not in run.pruned)],
    )
    pattern, template = (
        ("", "") if record["drfc"] else succession.resume_settings(record, run.secrets, request)
    )
    if not numbers:
        raise Problem(f"{run.name} has no complete checkpoint", "wait for one")
    if record["drfc"]:
        race, checkpoint = request.get("race") or RaceRequest(), f"{numbers[-1]}_Step-0.ckpt"
        return {"race": race, "drfc": record["drfc"], "checkpoint": checkpoint, "choices": []}, numbers[-1]
    paths = {os.path.join(record["cwd"], pattern.replace("*", str(each))): each for each in numbers}
    choices = list(reversed(paths))
    # The one that was asked for may have been saved over while the form was open.
    path = next((each for each in choices if each == request.get("checkpoint")), choices[0])
    arguments = succession.arguments_of(run.secrets, request)
    # Given no command, it reads no script.
    resume = resume_arguments.expand(template, path, os.path.dirname(os.path.dirname(path)), [], "")
    command, unread = extended(arguments, resume)
    return {
        "checkpoints": pattern,
        "resume_with": template,
        "arguments": arguments,
        "command": command,
        "checkpoint": path,
        "choices": choices,
        "warnings": [unread] if unread else [],
    }, paths[path]


def increment(machine: Machine, run: SimulatedRun, request: Increment, now: float) -> tuple[Launch, int]:
    """As `increment.plan`. With it, the number of the checkpoint that it starts from."""
    job, record, known = machine.view(run, now), machine.record(run), machine.views(now)
    succession.check_started(job, record)
    succession.check_not_continued(job, known, lambda job_id: machine.first_of_chain(job_id).id)
    request = placeholders.in_increment(request, record, machine.first_of_chain(job["id"]).name)
    own: Launch = {"liblinear": given({**(record["liblinear"] or {}), **(request.get("changes") or {})})}
    own, number = (own, 0) if record["liblinear"] else _from_checkpoint(run, request)
    successor = succession.inherited(job, record, run.secrets, request, known) | own
    successor["group"] = request.get("group")
    successor["stops"] = plan_stop(machine, run, now) if run.alive else None
    return launch(machine, successor, now), number
