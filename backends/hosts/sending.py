"""Chooses what a push sends: not what git ignores, credentials or pulled results, unless they are named."""

import gc
import os
import stat
from collections.abc import Iterable, Sequence
from operator import attrgetter
from pathlib import Path

from pitboard.backends.agent.protocol.copying import PushEntry
from pitboard.backends.agent.shared.credentials import is_known_place, real_paths
from pitboard.backends.hosts import credentials, ignoring, pulled_folder
from pitboard.backends.hosts.cleared import ClearedFiles
from pitboard.backends.hosts.tally import explained
from pitboard.backends.model.problem import Problem

NEVER = (".git", ".pitboard")
MOST_NAMES = 100  # in a sentence


def _named(source: Path, name: str) -> list[Path]:
    """The path, and what it leads to if it is a link."""
    given = source / Path(name).expanduser()
    if not os.path.exists(given):
        raise Problem(f"there is no {given} to include", f"name it by its path from {source}")
    path, real = given.parent.resolve() / given.name, given.resolve()
    if real == source or not real.is_relative_to(source) or set(NEVER) & set(real.relative_to(source).parts):
        raise Problem(
            f"{name} cannot be included, as it leads to {real}",
            f"name a file or folder within {source}, apart from {' and '.join(NEVER)}",
        )
    return [real, path] if path.is_symlink() and path.is_relative_to(source) else [real]


def _listed(names: Sequence[str], most: int = MOST_NAMES) -> str:
    return ", ".join(names[:most]) + f" and {len(names) - most} more" * (len(names) > most)


class FilesToSend:
    """`source` has no link in its path. `include` names paths in it that go whatever they are.

    Files that are `tracked` go though they are ignored or were pulled, but never as credentials.
    """

    def __init__(
        self, source: Path, include: Sequence[str] = (), tracked: Iterable[str] = (), may_fork: bool = False
    ) -> None:
        self.source = source
        self.files: list[PushEntry] = []  # each folder before what it holds
        self.remarks: list[str] = []
        self.left_out: list[str] = []  # credentials
        self.credentials: list[str] = []  # those that go, as they were named
        self.gone: list[str] = []  # files that were there as it began
        self._top = os.path.join(source, "")
        # Paths are kept as text, since making a Path costs more than all else that is done for a file.
        named = [path for name in include for path in _named(source, name)]
        self._named = set(map(str, named))
        self._on_the_way = {str(folder) for path in named for folder in path.parents}
        self._tracked = {self._top + name for name in tracked}
        holders = {path.rpartition("/")[0] for path in self._tracked}
        self._above_tracked = {str(each) for path in map(Path, holders) for each in (path, *path.parents)}
        known = set(map(Path, real_paths()))
        self._known = set(map(str, known.union(*map(credentials.link_targets, known))))
        self._cleared = ClearedFiles(source)
        # All of it first, since a link may show that a file before it is a credential.
        self._entries: list[tuple[str, os.stat_result]] = []
        self._walk(str(source), ignoring.at_start(source), only_named=False)
        if may_fork:
            self._cleared.read_ahead(self._entries)
        self._choose({str(source): True} if self._is_asked_for(source) else {})
        self._entries.clear()
        self._cleared.save()
        self._leave_out_pulled_files()

    def _is_secret(self, folder: Path) -> bool:
        known = str(folder) in self._known and not Path.home().resolve().is_relative_to(folder)
        return known or is_known_place(str(folder))

    def _is_asked_for(self, folder: Path) -> bool:
        """Whether it lies in a folder of credentials that was named, as the source or with `include`."""
        around = (folder, *folder.parents)
        named = (each for each in around if str(each) in self._named or each == self.source)
        return any(self._is_secret(above) for each in named for above in (each, *each.parents))

    def _walk(self, folder: str, rules: ignoring.Rules, only_named: bool) -> None:
        for entry in sorted(os.scandir(folder), key=attrgetter("name")):
            path, is_folder = entry.path, entry.is_dir(follow_symlinks=False)
            if is_folder or entry.is_symlink():
                self._known.update(map(str, credentials.link_targets(Path(path))))
            named, on_the_way = path in self._named, path in self._on_the_way
            is_wanted = named or (not is_folder and path in self._tracked)
            holds_wanted = on_the_way or (is_folder and path in self._above_tracked)
            ignored = not is_wanted and (only_named or ignoring.is_ignored(path, is_folder, rules))
            if entry.name in NEVER:
                continue
            if is_folder and not (named or ignored) and os.path.isfile(f"{path}/{pulled_folder.RECEIPTS}"):
                ignored, name = True, path.removeprefix(self._top)
                what = f"the rest of {name}/" if holds_wanted else f"{name}/"
                self.remarks.append(
                    f"{what} was pulled from a host, so it is left out unless named with --include"
                )
            if ignored and not holds_wanted:
                continue
            try:
                self._entries.append((path, entry.stat(follow_symlinks=False)))
                if is_folder:
                    inner = Path(path)
                    if on_the_way or not self._is_secret(inner) or self._is_asked_for(inner):
                        self._walk(path, ignoring.within(inner, () if named else rules), ignored)
            except FileNotFoundError:  # An editor's own files come and go.
                self.gone.append(path.removeprefix(self._top))

    def _choose(self, secret_folders: dict[str, bool]) -> None:
        """`secret_folders` has the folders of credentials, and whether all in each was asked for."""
        for path, status in self._entries:
            name, parent = path.removeprefix(self._top), path.rpartition("/")[0] or "/"
            kind, around, real = stat.S_IFMT(status.st_mode), secret_folders.get(parent), path
            if kind == stat.S_IFLNK:
                real = os.path.realpath(path)
                if not Path(real).is_relative_to(self.source) and around is not False:
                    self.remarks.append(f"{name} is a link that leads out of the folder, so it is not copied")
                    continue
            try:
                is_secret = (
                    around is not None or real in self._known or self._cleared.is_credential(path, status)
                )
            except FileNotFoundError:
                self.gone.append(name)
                continue
            if is_secret:
                goes = bool(around) or path in self._named
                if kind == stat.S_IFDIR:
                    secret_folders[path] = goes
                if not goes and path not in self._on_the_way:
                    if around is None or parent in self._on_the_way:
                        self.left_out.append(name + "/" * (kind == stat.S_IFDIR))
                    continue
                if kind == stat.S_IFREG:
                    self.credentials.append(name)
            if kind == stat.S_IFREG:
                stamp = [status.st_size, status.st_mtime_ns]
                self.files.append({"path": name, "stamp": stamp, "mode": stat.S_IMODE(status.st_mode)})
            elif kind == stat.S_IFDIR:
                self.files.append({"path": name, "folder": True})
            elif kind == stat.S_IFLNK:
                self.files.append({"path": name, "link": os.path.relpath(real, parent)})

    def _leave_out_pulled_files(self) -> None:
        """Those that a pull put among the source's own, if unchanged, and folders with nothing else."""
        receipts = pulled_folder.read_receipts(self.source / pulled_folder.RECEIPTS)
        own = (file["path"] for file in self.files if "stamp" in file and file["path"] not in receipts)
        # A folder of results alone was named in order to send them. A file manager may have left dot files.
        if not receipts or all(os.path.basename(name).startswith(".") for name in own):
            return
        named = tuple(path.removeprefix(self._top) + "/" for path in self._named)
        pulled = [
            file["path"]
            for file in self.files
            if file["path"] in receipts
            and receipts[file["path"]].get("here") == file.get("stamp", ())
            and not (file["path"] + "/").startswith(named)
            and self._top + file["path"] not in self._tracked
        ]
        if not pulled:
            return
        unwanted, emptied, needed = set(pulled), set[str](), set[str]()
        for file in reversed(self.files):
            if file["path"] in emptied and file["path"] not in needed:
                unwanted.add(file["path"])
            (emptied if file["path"] in unwanted else needed).add(file["path"].rpartition("/")[0])
        self.files = [file for file in self.files if file["path"] not in unwanted]
        self.credentials = [name for name in self.credentials if name not in unwanted]
        said = _listed(pulled, most=3)
        self.remarks.append(f"what was pulled from a host is left out, unless named with --include: {said}")

    def about_credentials(self) -> list[str]:
        said = []
        if self.left_out:
            said.append(f"credentials are left out, unless named with --include: {_listed(self.left_out)}")
        if self.credentials:
            said.append(f"credentials go too, as they were named: {_listed(self.credentials)}")
        return said

    def to_json(self) -> dict[str, list[str]]:
        return {"credentials_left_out": self.left_out, "credentials_sent": self.credentials}


def choose(source: Path, include: Sequence[str]) -> FilesToSend:
    """For a Worker, which ends after it."""
    gc.disable()  # It would look through every file's entry, again and again.
    with explained(source):
        return FilesToSend(source, include, may_fork=True)
