"""The process of a DRFC job. It starts the run, captures its logs, and lasts as long as the run does."""

import contextlib
import os
import sys
import time
from typing import List, Optional

from ...core import causes, job_secrets, programs
from ...core.job_files import RECORD, STOP, StopIntent
from ...core.store import JobFolder
from ...protocol.kinds import RaceInfo
from ...resuming import interruption
from ...shared.refusal import Refusal
from ...shared.wire import Json
from . import envfile
from .capture import Capture
from .docker import DrfcDocker
from .install import DEPLOY_WAIT, PREFIX, Install
from .records import STATUS, race_of
from .runs import COACH, TRAINER, WORKER, Container
from .teardown import Teardown

CONTAINER_WAIT = 8.0  # when nothing says that one is on its way
TRAINER_WAIT = 120.0  # of silence from a coach that has made no trainer
QUIET = 20.0  # of silence, after which nobody should be kept waiting for the first episode
SOUND_LOOKS = 5  # in a row with every container up, after a worker's first episode
KILLED = 128 + 9
STOP_WAIT = 15.0  # for the rest to follow the trainer, as they do in a stop by hand


class DrfcEntrypoint:
    def __init__(self, folder: JobFolder) -> None:
        self.folder = folder
        self.race = race_of(folder.read(RECORD))
        self.env = programs.environment()
        self.docker = DrfcDocker(self.env, may_sudo=True)
        self.capture = Capture(self.env, sys.stdout.buffer)
        self.seen: List[Container] = []
        self.alive: List[Container] = []
        self.last_words = ""  # what the start wrote to its standard error
        self._status: RaceInfo = {}

    def say(self, text: str) -> None:
        for line in text.splitlines():
            self.capture.say(os.fsencode(line))

    def report(self, status: RaceInfo) -> None:
        if any(self._status.get(name) != value for name, value in status.items()):
            with contextlib.suppress(OSError):  # A full disk must not end the watch.
                self.folder.update(STATUS, status)
                self._status.update(status)

    def count(self, role: str, among: Optional[List[Container]] = None) -> int:
        return sum(each.role == role for each in (self.alive if among is None else among))

    def _call(self, install: Install, *calls: str, config: Optional[str] = None) -> None:
        self.say("$ " + " && ".join(calls))
        command = install.call(*calls, prefix=self.race["prefix"], config=config)
        result = programs.run(command, install.env, DEPLOY_WAIT)
        self.say(result.errors + result.output)
        self.last_words = "; ".join(result.errors.strip().splitlines()[-2:])
        if result.status:
            said = (result.errors + result.output).strip().splitlines()[-6:]
            raise Refusal("; ".join(filter(None, map(str.strip, said))) or result.said)

    def start(self) -> None:
        install = Install(self.race["config"])
        if not self.race.get("evaluation"):
            upload = ["dr-upload-custom-files"] if self.race["upload"] else []
            return self._call(install, *upload, "dr-start-training -q")
        config = None
        if install.prefix != self.race["prefix"]:  # An earlier model, from a copy that names it.
            config = self.folder.file("run.env")
            text = envfile.edited(envfile.read(install.config), {PREFIX: self.race["prefix"]})
            envfile.replace(config, envfile.encoded(text))
        return self._call(install, "dr-start-evaluation -q" + " -c" * bool(self.race["clone"]), config=config)

    def _note_secrets(self, containers: List[Container]) -> None:
        for each in containers:
            if each not in self.seen:
                job_secrets.note_environment(self.folder, self.docker.variables(each.id))

    def look(self) -> None:
        while True:
            try:
                self.alive = self.docker.containers_of(self.race)
                break
            except Refusal as refusal:  # Silence from Docker says nothing of the run.
                self.report(RaceInfo(trouble=refusal.message))
                time.sleep(2)
        self._note_secrets(self.alive)
        if not self.seen:
            self.capture.catch_up(self.alive)
        self.seen += [each for each in self.alive if each not in self.seen]
        self.capture.follow(self.alive)
        self.report(
            {
                "containers": [each.id for each in self.seen],
                "workers_alive": self.count(WORKER),
                "workers_seen": self.count(WORKER, self.seen),
                "phase": self.capture.phase,
                "stalled": self.capture.stalled,
                "updated": self.capture.updated,
                "trouble": None,
            }
        )

    def _is_whole(self) -> bool:
        """Whether it has the containers that it needs."""
        return bool(self.count(WORKER) and (self.count(TRAINER) or self.race.get("evaluation")))

    def _is_pending(self) -> bool:
        words = {word for task in self.docker.tasks(self.race) for word in task.split()}
        return bool(words & {"New", "Pending", "Assigned", "Accepted", "Preparing", "Starting"})

    def _start_fault(self, waited: float) -> Optional[str]:
        silence = time.monotonic() - self.capture.heard
        if self.count(TRAINER, self.seen) and not self.count(TRAINER):
            return "the trainer ended before the first episode"
        if self.count(WORKER, self.seen) and not self.count(WORKER):
            return "the simulator ended before the first episode"
        if self._is_whole() or waited < CONTAINER_WAIT or (waited < DEPLOY_WAIT and self._is_pending()):
            return None
        if not self.alive:
            return "no container is running" + (": " + self.last_words if self.last_words else "")
        if not self.count(WORKER):
            return "no simulator is running"
        if not self.count(COACH):
            return "the coach ended without making a trainer"
        had_trainer = self.count(TRAINER, self._with_exited())
        if had_trainer and not self.count(TRAINER, self.docker.containers_of(self.race)):
            return "the trainer ended before the first episode"
        complained = any(b"Traceback" in line or b"Error" in line for line in self.capture.coach_said)
        return "the coach made no trainer" if silence > (QUIET if complained else TRAINER_WAIT) else None

    def confirm(self) -> None:
        """dr-start-training exits 0 whether or not anything was deployed."""
        began, sound_looks = time.monotonic(), 0
        while True:
            self.look()
            whole = self._is_whole() and not self.capture.fatal
            # A worker's episode counts only once the trainer has outlived it for a while.
            sound_looks = sound_looks + 1 if whole and self.capture.episode_seen else 0
            evaluated = self.race.get("evaluation") and self.capture.episode_seen
            if evaluated or (whole and self.capture.trainer_has_episode) or sound_looks > SOUND_LOOKS:
                return self.report(RaceInfo(confirmed=True))
            fault = self._start_fault(time.monotonic() - began)
            if fault:
                raise Refusal(fault)
            self.report(RaceInfo(quiet=self._is_whole() and time.monotonic() - self.capture.heard > QUIET))
            time.sleep(0.5 if time.monotonic() - began < 30 else 2)

    def _with_exited(self) -> List[Container]:
        """All of its containers, but not the leftovers of earlier runs."""
        created = self.folder.read(RECORD)["created"]
        with contextlib.suppress(Refusal):
            return [
                each
                for each in self.docker.containers_of(self.race, "-a")
                if each in self.seen or (self.docker.started(each.id) or created) > created - 2
            ]
        return self.seen

    def _capture_exited(self) -> List[Container]:
        self.capture.close(2)
        dead = self._with_exited()
        self._note_secrets(dead)
        self.capture.catch_up([each for each in dead if each not in self.seen])
        return dead

    def _is_stopping(self) -> bool:
        return self.folder.has(STOP)

    def fail_to_start(self, fault: str) -> int:
        self._capture_exited()
        fault += ": " + self.capture.fatal if self.capture.fatal else ""
        if not self._is_stopping() and not interruption.read(self.folder):
            coach = [
                os.fsdecode(line).strip() for line in self.capture.coach_said if b"Traceback (" not in line
            ]
            self.report(RaceInfo(trouble=fault, coach=coach))
            self.say("pitboard: the run did not start: " + fault)
            if self.seen or self.docker.tasks(self.race):  # What is left would block the next attempt.
                with contextlib.suppress(Refusal):
                    Teardown(self.race, self.env).run()
        return 1

    def end(self) -> int:
        trouble = "its trainer has ended" if self.count(WORKER) else "its simulators have ended"
        main = next((each for each in self.seen if each.role == TRAINER), self.seen[0] if self.seen else None)
        state = (self.docker.inspect(main.id).get("State") or {}) if main else {}
        finished = state.get("ExitCode") == 0 and not state.get("Running") and not self.capture.fatal
        deadline = time.monotonic() + (0 if self.capture.fatal or state.get("ExitCode") else STOP_WAIT)
        while self.alive and time.monotonic() < deadline and not self._is_stopping():
            time.sleep(1)
            self.look()
        dead = self._capture_exited()
        if self._is_stopping() or interruption.read(self.folder):
            return 1 - self._is_stopping()
        # A stop removes containers. A crash or a shutdown leaves them.
        if not dead and not self.alive and not self.capture.fatal:
            self.folder.update(STOP, StopIntent(time=time.time(), reason="it was stopped outside pitboard"))
        elif self.race.get("evaluation"):
            finished = not self.capture.fatal and self.capture.episode_seen
            with contextlib.suppress(Refusal):
                Teardown(self.race, self.env).run()
        if not finished:
            self.report(RaceInfo(trouble=trouble))
            if main and main.role == TRAINER and not (state.get("Running") or self._is_stopping()):
                self._state_cause(state)
        return 0 if finished else 1

    def _state_cause(self, state: Json) -> None:
        """A trainer that the kernel kills prints nothing, so only Docker can say why it ended."""
        if state.get("OOMKilled"):
            hint = "use fewer workers or a smaller batch_size, or a host with more memory"
            causes.state(self.folder, "the trainer ran out of memory (OOMKilled)", "host-oom", hint=hint)
        elif state.get("ExitCode") == KILLED and self.count(WORKER) and not self.capture.fatal:
            hint = "look for the out-of-memory killer in dmesg"
            causes.state(self.folder, "the trainer was killed by SIGKILL", "signal", hint=hint)

    def run(self) -> int:
        try:
            if not self.race.get("adopted"):
                self.start()
                self.confirm()
        except Refusal as refusal:
            return self.fail_to_start(refusal.message)
        self.look()
        self.report(RaceInfo(confirmed=True))
        while self._is_whole():
            time.sleep(2)
            self.look()
        return self.end()


def main(path: str) -> None:
    os._exit(DrfcEntrypoint(JobFolder(os.path.basename(path), path)).run())
