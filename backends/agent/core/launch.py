"""Decides what a launch would do, and does it."""

import hashlib
import os
import shutil
import subprocess
import time
from typing import ContextManager, Dict, List, Optional, Sequence

from .. import registry
from ..logind import host, needs, scope
from ..protocol.record import JobView, Launch, LogindNeeds, PartNames, Record, Sensitive, Stored
from ..queue import allocate
from ..resuming import boot_line
from ..shared import names, secrets
from ..shared.refusal import Refusal
from ..shared.typed import pick
from ..shells import arguments
from ..source import own_copy
from . import alert_files, arrivals, handover, job_secrets, job_state, machine, parts, processes, store
from .handlers import AgentState
from .job_files import CODE, MARKS, RECORD, RUN, SECRETS, CodeNotes, Secrets
from .store import JobFolder

START_WAIT = 20.0  # A set-up line that takes longer goes on as part of the running job.
OWN_VARIABLES = (processes.JOB_TAG, processes.SUPERVISOR_TAG, "PITBOARD_CHECKPOINT", "PITBOARD_JOB_NAME")


def reveal_arguments(edited: Sequence[str], original: Sequence[str]) -> List[str]:
    return secrets.reveal("\0".join(edited), "\0".join(original)).split("\0")


def with_secrets(request: Launch, source: Secrets) -> Launch:
    """A copy of a job arrives with its secrets masked; only this host has those of the original."""
    if not source:
        return request
    hidden = secrets.mask_environment(source["env"])
    return {
        **request,
        "arguments": reveal_arguments(request["arguments"], source["arguments"]),
        "setup": secrets.reveal(request["setup"] or "", source["setup"] or "") or None,
        "resume_with": secrets.reveal(request["resume_with"] or "", source["resume_with"] or "") or None,
        "env": {k: source["env"][k] if hidden.get(k) == v else v for k, v in request["env"].items()},
    }


def _check_revealed(request: Launch) -> None:
    texts = ["\0".join(request["arguments"]), request.get("setup") or "", request.get("resume_with") or ""]
    if any(map(secrets.still_masked, texts)) or secrets.MASK in request["env"].values():
        raise Refusal("{} stands where a secret should be".format(secrets.MASK), "type the secret again")


def named(request: Launch, part_names: PartNames, known: parts.Known) -> Launch:
    """The request, checked, with its parts and a free name."""
    _check_revealed(request)
    taken = {job["name"] for job in known}
    if request["name"]:
        names.check_name(request["name"], taken)
    name = request["name"] or names.first_name(names.stem_of(request["arguments"]), taken)
    if request.get("resume_with"):  # Better refused now than when the job has to resume unattended.
        arguments.extended(request["arguments"], ["checkpoint"])
    label = parts.label_of(registry.parts_of({"parts": part_names}))
    return {**request, "name": name, "parts": part_names, "trainer": label}


def masked(plan: Launch) -> Launch:
    setup, resume_with = plan.get("setup"), plan.get("resume_with")
    return {
        **plan,
        "inherited": None,
        "args": None,
        "order": None,
        "command": secrets.mask_arguments(plan["command"]),
        "arguments": secrets.mask_arguments(plan["arguments"]),
        "setup": setup and secrets.mask(setup),
        "resume_with": resume_with and secrets.mask(resume_with),
        "env": secrets.mask_environment(plan["env"]),
    }


def _hash(bundle: bytes) -> str:
    return hashlib.sha256(bundle).hexdigest()[:16]


def keep_copy(bundle: bytes) -> str:
    """Stores the agent for the job's supervisor to run, and deletes the copies that no job needs."""
    path = store.agent_copy(_hash(bundle))
    if not os.path.exists(path):
        copies = store.make_private(os.path.dirname(path))
        store.replace_file(path, bundle)
        needed = {_hash(bundle), *(each.read(RECORD).get("agent") for each in store.job_folders())}
        for name in os.listdir(copies):
            if name.endswith(".py") and name[:-3] not in needed:
                os.unlink(os.path.join(copies, name))
    return path


def host_lock() -> ContextManager[bool]:
    """Held while names and GPUs are given out."""
    return store.locked(os.path.join(store.make_private(store.root()), "launch.lock"))


def own_environment() -> Dict[str, str]:
    return {name: value for name, value in os.environ.items() if name not in OWN_VARIABLES}


def discard(folder: JobFolder, job: Optional[Stored] = None) -> None:
    """For a job that never ran: nothing of it is kept, and its name is free."""
    job = job or folder.read(RECORD)
    shutil.rmtree(folder.path, ignore_errors=True)
    copy = job.get("copy")
    if copy and not job.get("parent_id"):
        own_copy.clear(copy["folder"])


class Starter:
    def __init__(self, agent: AgentState) -> None:
        self.agent, self.cards, self.job_list = agent, agent.cards, agent.job_list

    def plan(self, request: Launch) -> Launch:
        """Checks the request and fills in its parts, name, folder and GPUs. It writes nothing."""
        request = own_copy.planned(request)
        # Where hosts share a home folder, a job that moves here would meet itself.
        known = [job for job in self.job_list.read() if job["id"] != request.get("moved_from")]
        part_names = registry.choose(request)
        launch = registry.parts_of({"parts": part_names}).trainer.prepare(request, known)
        original = launch.get("copy_of")
        launch = with_secrets(launch, JobFolder(original).read(SECRETS) if original else {})
        launch = named(launch, part_names, known)
        launch = allocate.arrange(launch, known, self.cards, _hash(self.agent.bundle))
        launch["command"] = launch.get("command") or launch["arguments"]
        is_here = not registry.parts_of(launch).runner.is_scheduled
        return with_needs(launch, needs.of(launch) if is_here and host.is_used() else None)

    def launch(self, request: Launch) -> JobView:
        self.lock_and_start(request)
        return await_start(JobFolder(request["id"]))

    def lock_and_start(self, request: Launch) -> None:
        with host_lock():
            self.start(request)

    def start(self, request: Launch) -> None:
        """The caller holds the host's lock."""
        folder = JobFolder(request["id"])
        try:
            if not folder.exists():  # Otherwise this is a retry.
                arrivals.check_expected(request)
                request = own_copy.planned(request)
                if request.get("copy"):  # First, since the plan reads the source.
                    store.make_private(folder.path)
                    folder.update(CODE, CodeNotes(code=own_copy.make(request)))
                self._start(folder, self.plan(request))
        except BaseException:
            if not folder.read(RUN):
                discard(folder, request)
            raise

    def _start(self, folder: JobFolder, plan: Launch) -> None:
        if plan.get("linger"):
            needs.switch_on_linger()
        for part in registry.parts_of(plan):
            part.before_start(plan, self.job_list.read())
        for path in plan["makes"]:
            os.makedirs(path, exist_ok=True)
        store.make_private(folder.path)
        alert_files.equip(folder, self.agent.alerts, plan.get("parent_id"))
        environment, site = own_environment(), registry.site()
        private = pick(Secrets, plan, only=Sensitive)
        private["inherited"] = plan.get("inherited") or environment
        private["order"] = plan.get("order") if plan.get("waiting") else None
        folder.update(SECRETS, private)
        parent = plan.get("parent_id")
        marks = JobFolder(parent).read(MARKS) if parent else plan.get("marks")
        if marks:
            folder.update(MARKS, marks)
        site.before_start()
        record: Record = {
            **pick(Record, masked(plan), only=Stored),
            "version": store.VERSION,
            "agent": _hash(self.agent.bundle),
            "created": plan.get("created") or time.time(),
            "machine": {**machine.identity(), "rental": next(reversed(site.rentals()), None)},
            "launcher": processes.key_of(os.getpid()),
        }
        if plan.get("copy"):
            record["copy"] = own_copy.as_stored(plan["copy"] or {})
        elif plan.get("waiting"):
            registry.load("source.recording:note_at_launch")(folder, record, plan["arguments"])
        folder.update(RECORD, record)
        if record["boot_line"]:
            boot_line.sync(plan.get("inherited"))
        runner, copy = registry.parts_of(record).runner, keep_copy(self.agent.bundle)
        runner.submit(folder, copy) if runner.is_scheduled else supervise(folder, copy, environment)


def with_needs(plan: Launch, found: Optional[LogindNeeds]) -> Launch:
    """Adds to a plan the step and the warnings that logind calls for."""
    if not found:
        return plan
    warnings = list(plan.get("warnings") or ())
    warnings += [each for each in found["warnings"] if each not in warnings]  # A successor is planned twice.
    plan = {**plan, "needs": found, "linger": found["linger"], "warnings": warnings}
    if found["linger"] and "steps" in plan:
        plan["steps"] = [found["linger"], *plan["steps"]]
    return plan


def run_supervisor(folder: JobFolder, command: List[str], environment: Dict[str, str]) -> bool:
    with open(folder.file("supervisor.log"), "ab", opener=store.open_private) as errors:
        return not subprocess.call(
            command,
            cwd="/",
            env={**environment, processes.SUPERVISOR_TAG: folder.id},
            stdin=subprocess.DEVNULL,
            stdout=errors,
            stderr=errors,
            start_new_session=True,
        )


def supervise(folder: JobFolder, copy: str, environment: Dict[str, str]) -> None:
    command = [*store.PYTHON, copy, folder.path]
    prefix = scope.prefix(folder) if host.is_used() else []
    if prefix and run_supervisor(folder, prefix + command, {**environment, **host.manager_variables()}):
        return scope.guard(folder, copy)
    # Where a scope was expected and not had, it runs as it is, unless a logout would then kill it.
    doomed = prefix and host.own_cgroup().kind == host.SESSION and host.policy().kills
    if doomed or not run_supervisor(folder, command, environment):
        raise Refusal("the job's supervisor did not start: {}".format(last_lines(folder, "supervisor.log")))
    return None


def last_lines(folder: JobFolder, name: str) -> str:
    text = os.fsdecode(job_secrets.masked(folder, os.fsencode(machine.read_text(folder.file(name)))))
    return "; ".join(line.replace("pitboard: ", "", 1) for line in text.strip().splitlines()[-3:])[-600:]


class NotStarted(Refusal):
    def __init__(self, job: JobView, said: str) -> None:
        hint = "check the command, the folder and the set-up line"
        super().__init__("{} did not start: {}".format(job["name"], said), hint)
        self.job = job  # its last view, since its folder is gone


def await_start(folder: JobFolder) -> JobView:
    deadline = time.monotonic() + START_WAIT
    while time.monotonic() < deadline:
        job = job_state.view(folder)
        if folder.read(RUN).get("ready") or job["state"] in ("killed", "waiting"):
            break
        if not job["alive"]:
            said = last_lines(folder, "log") or last_lines(folder, "supervisor.log")
            handover.withdraw(folder)
            discard(folder)
            raise NotStarted(job, said)
        time.sleep(0.02)
    registry.parts_of(folder.read(RECORD)).runner.confirm(folder)
    return job_state.view(folder)
