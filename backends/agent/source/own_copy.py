"""Makes the folder that a chain runs in, and gives it the code of each of its jobs in turn."""

import contextlib
import os
import shutil
import tempfile
import time
from typing import Dict, List, Optional, cast

from ..checkpoints import copies
from ..core import store
from ..core.job_files import CODE, RECORD
from ..core.machine import names_in, read_bytes
from ..core.store import JobFolder
from ..protocol.record import Launch, Record
from ..protocol.source import Code, Copy, Manifest
from ..results import folders, pushed
from ..shared import credentials, wire
from ..shared.refusal import Refusal
from ..shared.safe_paths import is_within, stays_inside
from ..shared.source_names import is_code, is_source
from ..shared.typed import TypedDict
from . import versions

NOTES = ".pitboard/copy.json"
REPLACED = ".pitboard/replaced"


class Laid(TypedDict, total=False):
    version: str
    stamps: Dict[str, List[int]]  # of each file as it was written
    links: Dict[str, str]


def _at_home(path: str) -> str:
    return os.path.normpath(os.path.join(os.path.expanduser("~"), os.path.expanduser(path)))


def _stamp(path: str) -> Optional[List[int]]:
    try:
        status = os.lstat(path)
    except OSError:
        return None
    return [status.st_size, status.st_mtime_ns]


def laid_in(folder: str) -> Laid:
    return cast(Laid, store.read_json(os.path.join(folder, NOTES)))


def unchanged(folder: str) -> List[str]:
    """The files of its source that nothing has written to since."""
    stamps = laid_in(folder).get("stamps", {})
    return [name for name, stamp in stamps.items() if _stamp(os.path.join(folder, name)) == stamp]


def planned(request: Launch) -> Launch:
    """With the copy's paths in full and its links checked. It writes nothing."""
    given = request.get("copy")
    if not given or not (given.get("ticket") or given.get("like")):
        return request
    asked = {name: _at_home(path) for name, path in given.get("links", {}).items()}
    for name, path in asked.items():
        if not os.path.exists(path):
            hint = "give its place on this host, as in --link {}=/mnt/data".format(name)
            raise Refusal("there is no {} to link into the copy".format(path), hint)
    guessed = {name: _at_home(path) for name, path in given.get("if_there", {}).items() if name not in asked}
    like = given.get("like")
    if like:
        record = store.existing(like).read(RECORD)
        data = [name for name in names_in(record["cwd"]) if folders.is_named_as_data(name)]
        guessed = (record.get("copy") or {}).get("links", {n: os.path.join(record["cwd"], n) for n in data})
    links = {**{name: path for name, path in guessed.items() if os.path.isdir(path)}, **asked}
    absent = "{0}/ is not copied, and there is no {1} to link in. If the job needs it, add --link {0}=DIR."
    warnings = [absent.format(name, path) for name, path in guessed.items() if name not in links and not like]
    outside = [word for word in request["arguments"] if word.endswith(".py") and word.startswith(("/", "~"))]
    warnings += [
        "{} is outside the copy, so later edits to it do reach the job.".format(each) for each in outside
    ]
    folder = _at_home(given["folder"])
    shown = [folder, *links.values()] if request.get("image") else ()
    mounts = request.get("mounts") or []
    return {
        **request,
        "copy": {**given, "folder": folder, "links": links, "if_there": {}},
        "mounts": [*mounts, *(each for each in shown if each not in mounts)] or None,
        "warnings": list(dict.fromkeys([*(request.get("warnings") or ()), *warnings])),
    }


def for_successor(record: Record, new: Optional[Copy]) -> Launch:
    """What changes for one that is given new code. It goes on in its parent's copy, if that had one."""
    own = record.get("copy")
    if not new:
        return {}
    new = {**new, "texts": {}}
    if own:
        links = {**own.get("links", {}), **new.get("links", {})}
        return {"copy": {**new, "folder": own["folder"], "cwd": own.get("cwd"), "links": links}}
    if record.get("image"):
        raise Refusal(
            "a container's job that ran in place cannot move to a copy", "push the code, and increment"
        )
    return {"copy": {**new, "over": record["cwd"], "if_there": {}}, "cwd": _at_home(new["folder"])}


def as_stored(copy: Copy) -> Copy:
    return Copy(
        folder=copy["folder"], origin=copy.get("origin"), cwd=copy.get("cwd"), links=copy.get("links", {})
    )


def _code_for(request: Launch, copy: Copy) -> Code:
    ticket, job = copy.get("ticket"), copy.get("like") or request.get("parent_id")
    code = versions.sent_under(ticket) if ticket else JobFolder(job or "").read(CODE).get("code")
    if not code or not versions.manifest_of(code["version"]):
        raise Refusal("its source is not on this host", "launch it with --copy")
    return code


def _write(source: str, path: str, executable: bool) -> None:
    """Never a hard link: a job that wrote to it would change the record, and every other job's file."""
    draft = path + ".pitboard-part"
    try:
        copies.duplicate(source, draft, reflink=True)
    except OSError:
        copies.duplicate(source, draft)
    os.chmod(draft, 0o755 if executable else 0o644)
    os.utime(draft)  # Python would take its cached bytecode for that of a file with the same size and time.
    os.replace(draft, path)
    if path.endswith(".py"):
        shutil.rmtree(os.path.join(os.path.dirname(path), "__pycache__"), ignore_errors=True)


def _link_outputs(old: str, new: str, manifest: Manifest, inside: str = "") -> None:
    """So that what a parent in place wrote and read is where its successor looks for it."""
    held = {path[len(inside) :].split("/")[0] for path in manifest["files"] if path.startswith(inside)}
    for name in names_in(old):
        there, here = os.path.join(old, name), os.path.join(new, name)
        if name[0] == "." or name == "__pycache__" or is_within(new, there) or os.path.islink(here):
            continue
        code = any(path.startswith(inside + name + "/") and is_code(path) for path in manifest["files"])
        is_output = folders.is_model(name) or (folders.is_named_as_output(name) and not code)
        if not os.path.exists(here) and (is_output or (name not in held and not is_code(name))):
            os.makedirs(new, exist_ok=True)
            os.symlink(there, here)
        elif os.path.isdir(there):
            _link_outputs(there, here, manifest, inside + name + "/")


def _is_own(folder: str, name: str) -> bool:
    """Whether the path is in the copy itself, and not behind one of its links."""
    above = os.path.dirname(name)
    real = os.path.realpath(os.path.join(folder, above))
    return stays_inside(name) and real == os.path.normpath(os.path.join(os.path.realpath(folder), above))


def _set_aside(folder: str, name: str) -> None:
    os.makedirs(os.path.join(folder, REPLACED), exist_ok=True)
    shelf = tempfile.mkdtemp("", time.strftime("%Y%m%d-"), os.path.join(folder, REPLACED))
    os.renames(os.path.join(folder, name), os.path.join(shelf, name))


def _take_away(folder: str, manifest: Manifest, links: Dict[str, str]) -> None:
    """What came with earlier code and is not in this, with the folders that held nothing else."""
    paths = [os.path.join(folder, name) for name in unchanged(folder) if name not in manifest["files"]]
    for name, target in laid_in(folder).get("links", {}).items():
        path = os.path.join(folder, name)
        if links.get(name) != target and os.path.islink(path) and os.readlink(path) == target:
            paths.append(path)
    for path in paths:
        os.unlink(path)
        if path.endswith(".py"):
            shutil.rmtree(os.path.join(os.path.dirname(path), "__pycache__"), ignore_errors=True)
        with contextlib.suppress(OSError):
            os.removedirs(os.path.dirname(path))


def _lay_out(folder: str, version: str, manifest: Manifest, links: Dict[str, str]) -> None:
    """What a job has written stays, unless it is source: that is set aside."""
    laid, intact = laid_in(folder), set(unchanged(folder))
    before = versions.files_of(laid.get("version"))
    stamps = {name: laid["stamps"][name] for name in intact}
    for name, file in manifest["files"].items():
        path = os.path.join(folder, name)
        if (name in intact and before.get(name) == file) or not _is_own(folder, name):
            continue
        if os.path.lexists(path) and name not in intact and not versions.holds(path, file["hash"]):
            if not is_source(name):
                continue
            _set_aside(folder, name)
        _write(versions.path("files", file["hash"]), path, file["executable"])
        stamps[name] = _stamp(path) or []
    for name in manifest["folders"]:
        if _is_own(folder, name) and not os.path.lexists(os.path.join(folder, name)):
            os.makedirs(os.path.join(folder, name))
    store.replace_file(
        os.path.join(folder, NOTES), wire.dumps(Laid(version=version, stamps=stamps, links=links))
    )


def _link(folder: str, links: Dict[str, str]) -> None:
    for name, target in links.items():
        path = os.path.join(folder, name)
        if _is_own(folder, name) and not os.path.lexists(path):
            os.makedirs(os.path.dirname(path), exist_ok=True)
            os.symlink(target, path)


def make(request: Launch) -> Code:
    """For a request that `planned` has been through, while no job of its chain runs."""
    copy = request["copy"] or {}
    folder, code, over = copy["folder"], _code_for(request, copy), copy.get("over")
    manifest = versions.manifest_of(code["version"])
    assert manifest
    try:
        store.make_private(os.path.join(folder, ".pitboard"))
        with store.locked(os.path.join(folder, NOTES + ".lock")):  # Nodes may share the folder.
            links = {**manifest["links"], **copy.get("links", {})}
            _take_away(folder, manifest, links)
            _link(folder, copy.get("links", {}))
            if over and not laid_in(folder):
                _link_outputs(over, folder, manifest)
            _lay_out(folder, code["version"], manifest, links)
            _link(folder, manifest["links"])
    except OSError as error:
        message = "its copy could not be made in {}: {}".format(folder, error.strerror)
        raise Refusal(message, "make room there, or name another place with --cwd") from None
    return code


def _is_sent_credential(path: str) -> bool:
    is_sent = pushed.is_unchanged(path, os.path.realpath(path))
    return is_sent and credentials.is_credential(path, read_bytes(path, credentials.LONGEST_READ))


def clear(folder: str) -> bool:
    """Deletes a copy's source and links, and nothing that a job wrote. Returns whether it is then gone."""
    for name in unchanged(folder):
        with contextlib.suppress(FileNotFoundError):  # Nodes may share the folder.
            os.unlink(os.path.join(folder, name))
    notes = [os.path.join(folder, NOTES + ending) for ending in ("", ".lock")]
    walked = list(os.walk(folder, topdown=False))
    entries = [os.path.join(above, name) for above, inner, files in walked for name in inner + files]
    spare = [path for path in entries if path in notes or path.endswith(".pyc") or _is_sent_credential(path)]
    if all(path in spare or os.path.isdir(path) or os.path.islink(path) for path in entries):
        shutil.rmtree(folder, ignore_errors=True)
    for path in [*spare, *(above for above, _, _ in walked if os.path.basename(above) == "__pycache__")]:
        with contextlib.suppress(OSError):
            (os.rmdir if os.path.isdir(path) else os.unlink)(path)
    return not os.path.exists(folder)
