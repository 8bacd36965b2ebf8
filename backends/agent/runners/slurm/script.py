"""The batch script of a job, and the sbatch line that submits it."""

import os
import shlex
from typing import List, Mapping, Optional

from ...core import store
from ...core.store import JobFolder
from ...protocol.record import Stored
from . import client, directives
from .files import OUTPUT, info_of

# The variables of sbatch outrank a script's lines, but not what the user has just asked for.
_VARIABLES = {"partition": "SBATCH_PARTITION", "time": "SBATCH_TIMELIMIT", "gpus": "SBATCH_GRES"}


class BatchScript:
    def __init__(
        self, job: Stored, awaited: Optional[str] = None, coming: Optional[Mapping[str, str]] = None
    ):
        """`awaited` is the Slurm id of a job that has to succeed first."""
        self._job, self._info, self._awaited = job, info_of(job), awaited
        self.text = directives.text_of(self._info.get("script") or "", coming or {})
        self._theirs = directives.lines_in(self.text)
        self._given = [*directives.words_in(self._theirs), *self._info["args"]]

    def given(self, name: str) -> Optional[str]:
        """By the user, in their script or in --sbatch-args."""
        return directives.value_of(name, self._given)

    def lines(self) -> List[str]:
        """Of two lines for one option, the later counts."""
        info = self._info
        ours = {
            "partition": info.get("partition"),
            "nodes": info.get("nodes"),
            "gres": info.get("gpus") and "gpu:{}".format(info["gpus"]),
            "time": info.get("time"),
            "open-mode": "append",
        }
        flags = ["--{}={}".format(name, value) for name, value in ours.items() if value]
        flags += ["--requeue"] * (self.given("no-requeue") is None)
        return [*self._theirs, *("#SBATCH " + each for each in flags)]

    def flags(self) -> List[str]:
        """Free text goes here, where it needs no quoting."""
        flags = ["--chdir=" + self._job["cwd"]]
        if self.given("job-name") is None:
            flags.append("--job-name=" + self._job["name"])
        if self.given("output") is None:
            flags.append("--output=" + JobFolder(self._job["id"]).file(OUTPUT).replace("%", "%%"))
        waits = ",".join(filter(None, [self.given("dependency"), "afterok:{}".format(self._awaited)]))
        after = ["--dependency=" + waits, "--kill-on-invalid-dep=yes"] if self._awaited else []
        return [*self._info["args"], *flags, *after]

    def environment(self, inherited: Optional[Mapping[str, str]]) -> Mapping[str, str]:
        overruled = {name for key, name in _VARIABLES.items() if self._info.get(key)} | {"SBATCH_OPEN_MODE"}
        return {k: v for k, v in client.environment(dict(inherited or {})).items() if k not in overruled}

    def whole(self, agent: str) -> bytes:
        words = [*store.PYTHON[1:], agent, "--slurm", JobFolder(self._job["id"]).path]
        python = shlex.quote(store.PYTHON[0])  # A node may have another.
        start = 'exec "$(command -v {} || echo python3)" {}'.format(python, " ".join(map(shlex.quote, words)))
        return os.fsencode("\n".join(["#!/bin/sh", *self.lines(), start, ""]))
