"""Copies files from a host: many to a request, and each from a single version of it."""

import asyncio
import contextlib
import functools
import hashlib
import os
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TypedDict

from pitboard.backends.agent.protocol.copying import (
    PIECE,
    READ_PIECES,
    PiecesRead,
    ReadPieces,
    SourceState,
    WantedPiece,
)
from pitboard.backends.agent.protocol.results import ResultFile
from pitboard.backends.agent.shared import file_io
from pitboard.backends.hosts.pipeline import Pipeline, batches, digests, in_thread, new_lane, spans
from pitboard.backends.hosts.pulled_folder import Fetched, PulledFolder
from pitboard.backends.hosts.session import HostSession
from pitboard.backends.hosts.tally import Tally
from pitboard.backends.model.plan import Report

ATTEMPTS = 3  # at a file that has changed since it was listed
UNFLUSHED = 32 << 20  # bytes of a large file, after which the disk is set to work while more arrive


@dataclass
class Fetch:
    """One version of a file, on its way."""

    file: ResultFile
    draft: str
    begun: int  # bytes that an earlier pull fetched
    replaces: bool  # Something here has its name.
    changed: int | None  # the change time that every piece must have
    dropped: bool = False

    def pieces(self) -> Iterator[tuple["Fetch", WantedPiece]]:
        source, stamp = self.file["source"], self.file["stamp"]
        for offset, length in spans(stamp[0], self.begun):
            if self.dropped:
                return
            piece = WantedPiece(source=source, stamp=stamp, offset=offset, length=length)
            if log := self.file.get("log"):
                piece["log"] = log
            if self.replaces and offset + length == stamp[0]:
                piece["check"] = True
            yield self, piece

    def accepts(self, piece: WantedPiece, about: SourceState) -> bool:
        if self.changed is None:
            self.changed = about.get("changed")
        is_same = (
            about.get("stamp") == self.file["stamp"] and about.get("changed", self.changed) == self.changed
        )
        return is_same and about["length"] == piece["length"]


class FileList(TypedDict):
    """What a pull needs of a ResultList."""

    name: str  # for the progress line
    chain: str  # Only a pull with the same one goes on after a cut, or replaces what this one wrote.
    files: list[ResultFile]


Batch = list[tuple[Fetch, WantedPiece]]


class Pull:
    """Without `receipts` the files become the user's own, which no pull replaces and a push sends."""

    def __init__(
        self, session: HostSession, listing: FileList, folder: Path, report: Report, receipts: bool = True
    ) -> None:
        self.session, self.folder, self.files = session, folder.resolve(), listing["files"]
        self.tally = Tally(f"pulling {listing['name']}", sum(f["stamp"][0] for f in self.files), report)
        self.missed: list[str] = []  # a sentence for each file that could not be copied
        self._here = PulledFolder(self.folder, listing["chain"], session.name, receipts)
        self._changed: list[ResultFile] = []  # as they are now
        self._whole: list[Fetched] = []
        self._unflushed = 0
        self._storing: asyncio.Task[None] | None = None

    async def run(self) -> None:
        await in_thread(functools.partial(self._here.open, self.files))
        try:
            changed = await self._fetch(await self._lacking())
            # A large one has its tries by itself, or it would change again while the others are copied.
            await self._retry([file for file in changed if file["stamp"][0] <= PIECE])
            for file in changed:
                if file["stamp"][0] > PIECE:
                    await self._retry([file])
        finally:
            self.tally.copied += self._here.placed
            self.tally.remarks += self._here.remarks
            self.missed += self._here.missed
        await in_thread(self._here.finish)

    async def _lacking(self) -> list[ResultFile]:
        alike = await asyncio.to_thread(lambda: [self._here.look_alikes(file) for file in self.files])
        unsure = [(file, paths) for file, paths in zip(self.files, alike, strict=True) if paths is not None]
        theirs = await digests(self.session, (file["source"] for file, paths in unsure if paths))
        lacking = []
        for batch, _ in batches(unsure, lambda each: each[0]["stamp"][0] * len(each[1])):
            lacking += await asyncio.to_thread(self._differing, batch, theirs)
        self.tally.advance(self.tally.total - sum(file["stamp"][0] for file in lacking))
        return lacking

    @staticmethod
    def _differing(
        unsure: Sequence[tuple[ResultFile, list[str]]], theirs: dict[str, str | None]
    ) -> list[ResultFile]:
        return [
            file
            for file, paths in unsure
            if not any(file_io.digest_of(path) == theirs[file["source"]] for path in paths)
        ]

    async def _retry(self, files: list[ResultFile]) -> None:
        for _ in range(ATTEMPTS):
            if files:
                files = await self._fetch(files)
        self.missed += [f"{file['path']} changes too fast to copy" for file in files]

    def _begin(self, files: Sequence[ResultFile]) -> list[Fetch]:
        drafts = str(self._here.drafts)
        begun = {entry.name: entry.stat().st_size for entry in os.scandir(drafts)}
        fetches = {}
        for file in files:
            version = ascii((file["path"], file["source"], file["stamp"], file.get("changed")))
            name = hashlib.sha1(version.encode()).hexdigest()
            replaces = self._here.has(file["path"])
            fetches[name] = Fetch(file, f"{drafts}/{name}", begun.get(name, 0), replaces, file.get("changed"))
        return list(fetches.values())

    async def _fetch(self, files: Sequence[ResultFile]) -> list[ResultFile]:
        """Returns those that changed meanwhile."""
        fetches, lane = await asyncio.to_thread(self._begin, files), new_lane()
        self._changed = []
        self.tally.advance(sum(fetch.begun for fetch in fetches))
        pieces = (piece for fetch in fetches for piece in fetch.pieces())
        try:
            async with Pipeline(self.session, READ_PIECES) as pipeline:
                for batch, size in batches(
                    pieces, lambda each: each[1]["length"] + len(each[1]["source"]), pipeline.batch_size
                ):
                    request = ReadPieces(lane=lane, pieces=[piece for _, piece in batch])
                    await pipeline.send(request, size, functools.partial(self._take, batch))
        finally:
            storing, self._storing = self._storing, None
            if storing:
                await storing
        await in_thread(functools.partial(self._store, self._whole, None))
        self._whole = []
        return self._changed

    async def _take(self, batch: Batch, reply: tuple[PiecesRead, bytes]) -> None:
        await in_thread(functools.partial(self._write, batch, reply[0]["pieces"], memoryview(reply[1])))
        self.tally.advance(len(reply[1]))
        self._unflushed += len(reply[1])
        if self._storing and self._storing.done():
            self._storing.result()
            self._storing = None
        # The disk works while more arrives, and one flush serves all that came during the one before.
        if not self._storing and (self._whole or self._unflushed > UNFLUSHED):
            store = functools.partial(self._store, self._whole, batch[-1][0].draft)
            self._storing, self._whole, self._unflushed = asyncio.create_task(in_thread(store)), [], 0

    def _store(self, whole: Sequence[Fetched], growing: str | None) -> None:
        if whole:
            self._here.place(whole)
        elif growing:
            with contextlib.suppress(FileNotFoundError):  # It has changed, and was dropped.
                file_io.flush([growing])

    def _write(self, batch: Batch, states: Sequence[SourceState], data: memoryview) -> None:
        for (fetch, piece), about in zip(batch, states, strict=True):
            own, data = data[: about["length"]], data[about["length"] :]
            if fetch.dropped:
                continue
            if not fetch.accepts(piece, about) or len(own) != piece["length"]:
                self._drop(fetch, about)
                continue
            descriptor = os.open(fetch.draft, os.O_WRONLY | os.O_CREAT, 0o666)
            try:
                # Another pull into this folder may have taken the draft, and a hole must not pass for data.
                if piece["offset"] and os.fstat(descriptor).st_size < piece["offset"]:
                    self._drop(fetch, about)
                    continue
                file_io.write_piece(descriptor, piece["offset"], own)
            finally:
                os.close(descriptor)
            if piece["offset"] + len(own) == fetch.file["stamp"][0]:
                self._whole.append(Fetched(fetch.file, fetch.draft, about))

    def _drop(self, fetch: Fetch, about: SourceState) -> None:
        fetch.dropped = True
        if "error" in about:
            self.missed.append(f"{fetch.file['path']} was not copied ({about['error']})")
            return
        Path(fetch.draft).unlink(missing_ok=True)
        if about["stamp"] is not None:  # or the job has deleted it since
            file = fetch.file | {"stamp": about["stamp"]}
            if "changed" in file and "changed" in about:
                file["changed"] = about["changed"]
            self._changed.append(file)
