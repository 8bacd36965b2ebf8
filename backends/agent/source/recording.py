"""Records the source of a job that runs in place."""

import collections
import contextlib
import os
import re
import stat
from typing import Iterator, List, Mapping, Optional, Sequence

from .. import registry
from ..checkpoints.script import Script
from ..core.job_files import CODE, CodeNotes
from ..core.machine import read_bytes
from ..core.store import JobFolder
from ..protocol.record import Stored
from ..protocol.source import COPIES, Code, Manifest
from ..results import folders
from ..shared import credentials
from ..shared.checkout import Checkout
from ..shared.safe_paths import is_within
from ..shared.source_names import is_source
from . import versions

MOST_FILES, MOST_BYTES, LARGEST = 5000, 20 << 20, 1 << 20
MOST_ENTRIES = 20000  # that are looked at
MOST_NAMED = 5
_OF_A_RUN = re.compile(r"\.hydra\Z|tfevents|\A(?:hparams\.yaml|trainer_state\.json|wandb-metadata\.json)\Z")
_WRITTEN = re.compile(
    r"(?:outputs?|out|multirun|lightning_logs|mlruns|wandb|runs|results|logs|checkpoints?)\Z"
)


def script_of(job: Stored, command: Sequence[str], texts: Optional[Mapping[str, str]] = None) -> Script:
    """With the paths of a container as the host sees them."""
    runner = registry.parts_of(job).runner
    named = [word for word in command if word.endswith((".py", ".sh")) and " " not in word]
    there = [path for word in named for path in runner.host_paths(job, word, [job["cwd"]])]
    return Script([*command, *there], job["cwd"], texts)


def _walk(root: str, places: folders.Folders) -> Iterator[str]:
    """The nearest first, and without the folders that runs have made."""
    pending, seen = collections.deque([root]), 0
    while pending and seen < MOST_ENTRIES:
        folder = pending.popleft()
        with contextlib.suppress(OSError), os.scandir(folder) as listing:
            entries = [entry for entry, _ in zip(listing, range(MOST_ENTRIES - seen))]
            seen += len(entries)
            if folder != root and any(_OF_A_RUN.search(entry.name) for entry in entries):
                continue
            for entry in sorted(entries, key=lambda entry: entry.name):
                if not entry.is_dir(follow_symlinks=False):
                    yield entry.path[len(root) + 1 :]
                elif entry.name[0] == "." or entry.name == COPIES or _WRITTEN.match(entry.name):
                    continue
                elif places.mode_of(entry.path, folders.ALL) in (folders.ALL, folders.DATA):
                    pending.append(entry.path)


def _root(cwd: str, scripts: List[str], places: folders.Folders) -> str:
    within = not places.is_shared(cwd) and all(is_within(each, cwd) for each in scripts[:1])
    return cwd if within or not scripts else os.path.dirname(scripts[0])


def _candidates(root: str, script: Script, scripts: List[str], checkout: Optional[Checkout]) -> List[str]:
    """What it runs comes first, in case there is too much. With no checkout, `root` holds much else."""
    said = "\n".join([script.line, *script.texts])
    names = [os.path.relpath(each, root) for each in scripts if is_within(each, root)]
    if not checkout:
        given = re.findall(r"[\w./-]+\.(?:ya?ml|toml|json)\b", script.line)
        return [*names, *(os.path.normpath(each) for each in given if not each.startswith(("/", "..")))]
    found = [
        name
        for name in _walk(root, folders.Folders(0))
        if name not in checkout.tracked
        if is_source(name) or (name.endswith((".json", ".txt")) and _is_read(name, script.line, said))
    ]
    others = checkout.tracked.union(found) - checkout.ignored(found)
    return [*names, *sorted(others, key=lambda name: (not is_source(name), name.count("/"), name))]


def _is_read(name: str, line: str, said: str) -> bool:
    """A script names what it writes too, so only settings count."""
    is_settings = re.search(r"conf|param|setting|prompt|args", name)
    return bool(is_settings and os.path.basename(name) in said) or " " + name in line


def record(job: Stored, command: Sequence[str]) -> Optional[Code]:
    """None if it has no source that can be found."""
    places, script = folders.Folders(0), script_of(job, command)
    scripts = [each for each in map(os.path.realpath, script.files) if not places.is_out_of_bounds(each)]
    root = _root(os.path.realpath(job["cwd"]), scripts, places)
    checkout = None if places.is_shared(root) else Checkout(root)
    manifest, total, left_out = Manifest(files={}, links={}, folders=[]), 0, 0
    secret = credentials.real_paths()
    for name in dict.fromkeys(_candidates(root, script, scripts, checkout)):
        path = os.path.join(root, name)
        with contextlib.suppress(OSError):
            status = os.lstat(path)
            if stat.S_ISLNK(status.st_mode) and is_within(os.path.realpath(path), root):
                manifest["links"][name] = os.path.relpath(os.path.realpath(path), os.path.dirname(path))
            elif not stat.S_ISREG(status.st_mode) or credentials.lies_in(path, secret):
                continue
            elif status.st_size > min(LARGEST, MOST_BYTES - total) or len(manifest["files"]) >= MOST_FILES:
                left_out += 1
            elif not credentials.is_credential(path, read_bytes(path, LARGEST)):
                total += status.st_size
                manifest["files"][name] = {
                    "hash": versions.take(path),
                    "size": status.st_size,
                    "executable": bool(status.st_mode & stat.S_IXUSR),
                }
    if not manifest["files"]:
        return None
    commit, dirty = checkout.state(manifest["files"]) if checkout else (None, None)
    return {**versions.keep(manifest, commit, dirty), "root": root, "left_out": left_out}


def note_at_launch(folder: JobFolder, job: Stored, command: Sequence[str]) -> None:
    """For one that has to wait, whose source is recorded again as it starts."""
    with contextlib.suppress(OSError):
        code = record(job, command) if registry.parts_of(job).runner.runs_typed_command else None
        if code:
            folder.update(CODE, CodeNotes(code=code, at_launch=code["version"]))


def changes(before: Optional[str], after: Optional[str]) -> List[str]:
    """The paths in which two versions differ."""
    old, new = versions.files_of(before), versions.files_of(after)
    return sorted(name for name in {*old, *new} if old.get(name) != new.get(name))


def edits_since(code: Code) -> List[str]:
    """The source of a job in place that is no longer as it ran."""
    files = versions.files_of(code.get("version")) if code.get("root") else {}
    sources = [name for name in sorted(files) if is_source(name)]
    return [
        name for name in sources if not versions.holds(os.path.join(code["root"], name), files[name]["hash"])
    ]


def listed(names: Sequence[str]) -> str:
    return ", ".join(names[:MOST_NAMED]) + " and {} more".format(len(names) - MOST_NAMED) * bool(
        names[MOST_NAMED:]
    )
