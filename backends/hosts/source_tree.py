"""A folder here as a job's code: which files that is, and sending a host those that it lacks."""

import hashlib
import os
import stat
from collections.abc import Collection, Sequence
from pathlib import Path

from pitboard.backends.agent.protocol.copying import PushEntry
from pitboard.backends.agent.protocol.source import (
    COPIES,
    KEEP_SOURCE,
    OFFER_SOURCE,
    Manifest,
    Offered,
    Sent,
)
from pitboard.backends.agent.shared.checkout import Checkout
from pitboard.backends.agent.shared.safe_paths import is_within
from pitboard.backends.agent.shared.source_names import DATA_FOLDER
from pitboard.backends.hosts import ignoring
from pitboard.backends.hosts.pushing import Push, size_of
from pitboard.backends.hosts.sending import FilesToSend
from pitboard.backends.hosts.session import HostSession
from pitboard.backends.model.plan import Report
from pitboard.backends.model.problem import Problem

MOST_FILES, MOST_BYTES = 20000, 500 << 20  # that are sent with no question
PROJECT_MARKS = (".git", "pyproject.toml", "pitboard.toml", "setup.py", "requirements.txt", "environment.yml")


def project_of(folder: Path) -> Path | None:
    """The checkout that a folder lies in, or else the folder itself if it looks like a project."""
    below_home = [
        each for each in (folder, *folder.parents) if not Path.home().resolve().is_relative_to(each)
    ]
    checkouts = (each for each in below_home if (each / ".git").exists())
    marked = (each for each in below_home[:1] if any((each / name).exists() for name in PROJECT_MARKS))
    return next(checkouts, None) or next(marked, None)


def is_huge(count: int, size: int) -> bool:
    return count > MOST_FILES or size > MOST_BYTES


class SourceTree:
    """What a push would send and whatever else git tracks, apart from the folders that are `linked`."""

    def __init__(self, folder: Path, include: Sequence[str], linked: Collection[str]) -> None:
        self.folder, self.checkout = folder, Checkout(str(folder))

        def is_own(name: str) -> bool:
            return not any(is_within(name, each) for each in (COPIES, *linked))

        # A pattern such as data/ also covers src/data/, whose files git was made to track.
        self.chosen = chosen = FilesToSend(folder, include, filter(is_own, self.checkout.tracked))
        secret = set(chosen.credentials)
        self.files = [file for file in chosen.files if file["path"] not in secret and is_own(file["path"])]
        self.paths = {file["path"] for file in (*self.files, *self.credentials)}
        self.count, self.size = sum("stamp" in file for file in self.files), size_of(self.files)
        if not self.count:
            said = [f"{folder} holds nothing that is not ignored", *chosen.about_credentials()]
            raise Problem("; ".join([*said, *chosen.remarks]), "check the folder and its .gitignore")

    @property
    def credentials(self) -> list[PushEntry]:
        """Those that were named, with their folders. They go to the job's copy, and into no record."""
        names = self.chosen.credentials
        return [
            file
            for file in (self.chosen.files if names else ())
            if any(is_within(name, file["path"]) for name in names)
        ]

    @property
    def is_huge(self) -> bool:
        return is_huge(self.count, self.size)

    def heaviest(self) -> str:
        """The entry at its top that holds the most."""
        weights: dict[str, float] = {}
        for file in self.files:
            top = file["path"].partition("/")[0]
            weights[top] = weights.get(top, 0) + size_of([file]) / MOST_BYTES + 1 / MOST_FILES
        return max(weights, key=lambda top: weights[top])

    def data_folders(self) -> list[str]:
        """Those at its top that are named as data, and of which no more than a placeholder is sent."""
        rules = ignoring.at_start(self.folder)
        names = [each.name for each in self.folder.iterdir() if each.is_dir()]
        # The data may be on the host alone.
        names += [
            name for name in ("data", "datasets") if ignoring.is_ignored(f"{self.folder}/{name}", True, rules)
        ]
        held = (file["path"] for file in self.files if "folder" not in file)
        filled = {
            path.partition("/")[0]
            for path in held
            if not Path(path).name.lower().startswith((".git", ".keep", "readme"))
        }
        return [name for name in dict.fromkeys(names) if DATA_FOLDER.match(name) and name not in filled]


class Edited(Exception):
    """A file, by its path, is no longer as its tree has it."""


class Contents:
    """What a tree holds, if that is still what was searched for credentials. A launch's jobs share it."""

    def __init__(self, tree: SourceTree) -> None:
        self.tree = tree
        if tree.chosen.gone:  # An editor may save a file by moving it away and writing it again.
            raise Edited(tree.chosen.gone[0])
        # Before the files are checked, so that git has seen the versions that are sent.
        names = (file["path"] for file in tree.files if "folder" not in file)
        self._commit, self._dirty = tree.checkout.state(names)
        self._manifest = manifest = Manifest(files={}, links={}, folders=[])
        self._entries: dict[str, PushEntry] = {}  # by hash
        for file in tree.files:
            if "link" in file:
                manifest["links"][file["path"]] = file["link"]
            elif "folder" in file:
                manifest["folders"].append(file["path"])
            else:
                self._add(file)

    def _add(self, file: PushEntry) -> None:
        name = file["path"]
        try:
            with (self.tree.folder / name).open("rb") as content:
                digest = hashlib.file_digest(content, "sha256").hexdigest()
                status = os.fstat(content.fileno())
        except FileNotFoundError:
            raise Edited(name) from None
        if [status.st_size, status.st_mtime_ns] != file["stamp"]:
            raise Edited(name)
        executable = bool(status.st_mode & stat.S_IXUSR)
        self._manifest["files"][name] = {"hash": digest, "size": status.st_size, "executable": executable}
        self._entries[digest] = file | {"mode": 0o600}

    async def send(self, session: HostSession, ticket: str, near: str | None, report: Report) -> None:
        """The host also checks each file against its hash."""
        offer = Offered(hashes={digest: file["path"] for digest, file in self._entries.items()}, near=near)
        wanted = await session.ask(OFFER_SOURCE, offer)
        if wanted["hashes"]:
            origins = {
                digest: self.tree.folder / self._entries[digest]["path"] for digest in wanted["hashes"]
            }
            files = [self._entries[digest] | {"path": digest} for digest in origins]
            push = Push(session, self.tree.folder, wanted["folder"], files, report, origins)
            await push.run()
            if push.missed:
                raise Edited(self._entries[push.missed[0]]["path"])
        sent = Sent(ticket=ticket, manifest=self._manifest, commit=self._commit, dirty=self._dirty)
        await session.ask(KEEP_SOURCE, sent)
