"""Copies files to a host: many to a request, and each from a single version of it."""

import asyncio
import contextlib
import functools
import os
from collections import deque
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path

from pitboard.backends.agent.protocol.copying import (
    OFFER,
    PIECE,
    WRITE_PIECES,
    PiecesWritten,
    PushEntry,
    PushOffer,
    PushStep,
    PushSteps,
    SentPiece,
    WritePieces,
)
from pitboard.backends.agent.shared import file_io
from pitboard.backends.hosts.pipeline import BATCH, Pipeline, batches, new_lane, spans
from pitboard.backends.hosts.session import HostSession
from pitboard.backends.hosts.tally import Tally
from pitboard.backends.model.plan import Report

Piece = tuple[SentPiece, bytes]
MANY = 2000  # files, which take longer to offer than one more round trip does


def size_of(files: Iterable[PushEntry]) -> int:
    return sum(file["stamp"][0] for file in files if "stamp" in file)


def abandoning(file: PushEntry, offset: int) -> Piece:
    return SentPiece(file=file, offset=offset, length=0, abandon=True), b""


class Writer(Pipeline[WritePieces, PiecesWritten]):
    """Writes pieces into a folder on a host. Those of one file follow each other, in order."""

    def __init__(self, session: HostSession, folder: str, tally: Tally, owner: str = "the host") -> None:
        super().__init__(session, WRITE_PIECES)
        self._folder, self._tally, self._owner = folder, tally, owner
        self._lanes = deque(new_lane() for _ in range(3))  # The host writes a batch while it flushes others.

    async def write(self, pieces: Sequence[Piece], size: int) -> None:
        if not pieces[0][0]["offset"]:
            self._lanes.rotate()
        payload = b"".join(data for _, data in pieces)
        request = WritePieces(
            lane=self._lanes[0], folder=self._folder, pieces=[piece for piece, _ in pieces], payload=payload
        )
        await self.send(request, size, functools.partial(self._count, len(payload)))

    async def _count(self, size: int, reply: PiecesWritten) -> None:
        self._tally.copied += reply["finished"]
        self._tally.remarks += [
            f"{self._owner}'s own {name} is kept as {path}" for name, path in reply["saved"]
        ]
        self._tally.advance(size)


class Push:
    """`origins` has, for a path on the host, the file to read here in place of that path in `source`."""

    def __init__(
        self,
        session: HostSession,
        source: Path,
        folder: str,
        files: list[PushEntry],
        report: Report,
        origins: Mapping[str, Path] | None = None,
    ) -> None:
        self.session, self.source, self.folder, self.files = session, source, folder, files
        self.tally = Tally(f"copying {source.name} to {session.name}", size_of(files), report)
        self.missed: list[str] = []  # the paths of files that were not copied, as they changed or went
        self._top, self._origins = os.path.join(source, ""), origins or {}
        self._wanted: list[tuple[PushEntry, int]] = []  # each with the bytes that the host has of it

    def _origin(self, file: PushEntry) -> str:
        return str(self._origins.get(file["path"]) or self._top + file["path"])

    def _versioned(self, file: PushEntry) -> PushEntry:
        if "stamp" in file and file["stamp"][0] > PIECE:
            with contextlib.suppress(FileNotFoundError):  # That is told when it is read.
                return file | {"changed": os.stat(self._origin(file)).st_ctime_ns}
        return file

    async def run(self) -> None:
        lane, self._wanted, unknown = new_lane(), [], self.files
        if (
            len(unknown) > MANY
            and (await self.session.ask(OFFER, PushOffer(folder=self.folder, files=[])))["is_new"]
        ):
            # The host has none of them, and a folder comes with what it holds.
            self._wanted = [(self._versioned(file), 0) for file in unknown if "stamp" in file]
            holders = {file["path"].rpartition("/")[0] for file in unknown}
            unknown = [file for file in unknown if "stamp" not in file and file["path"] not in holders]
        async with Pipeline(self.session, OFFER) as offers:
            # Small batches, so that the host looks at one while the next is made.
            for files, size in batches(
                map(self._versioned, unknown), lambda f: len(f["path"]), lambda: BATCH // 4
            ):
                offer = PushOffer(lane=lane, folder=self.folder, files=files)
                await offers.send(offer, size, functools.partial(self._take_steps, files))
        self.tally.advance(self.tally.total - sum(file["stamp"][0] - begun for file, begun in self._wanted))
        pieces = (piece for file, begun in self._wanted for piece in self._pieces(file, begun))
        async with Writer(self.session, self.folder, self.tally) as writer:
            unread = batches(
                pieces, lambda piece: len(piece[1]) + len(piece[0]["file"]["path"]), writer.batch_size
            )
            while batch := await asyncio.to_thread(next, unread, None):
                await writer.write(*batch)

    async def _take_steps(self, files: Sequence[PushEntry], reply: PushSteps) -> None:
        steps = [pair for pair in zip(files, reply["files"], strict=True) if pair[1]["do"] != "same"]
        alike: set[str] = set()
        for batch, _ in batches(
            (pair for pair in steps if pair[1].get("digest")), lambda pair: pair[0]["stamp"][0]
        ):
            alike.update(await asyncio.to_thread(self._alike, batch))
        for file, step in steps:
            if file["path"] in alike:
                continue
            if step["do"] == "send":
                self._wanted.append((file, step.get("offset", 0)))
            else:
                self.tally.remarks.append(
                    f"{file['path']} was left alone: the host's is newer, or of another kind"
                )

    def _alike(self, steps: Sequence[tuple[PushEntry, PushStep]]) -> list[str]:
        return [file["path"] for file, step in steps if self._has_digest(file, step["digest"])]

    def _has_digest(self, file: PushEntry, digest: str | None) -> bool:
        try:
            return digest == file_io.digest_of(self._origin(file))
        except FileNotFoundError:
            return False

    def _give_up(self, file: PushEntry, offset: int, why: str) -> Piece:
        self.missed.append(file["path"])
        self.tally.remarks.append(f"{file['path']} was not copied, as {why}")
        return abandoning(file, offset)

    def _pieces(self, file: PushEntry, begun: int) -> Iterator[Piece]:
        origin = self._origin(file)
        for offset, length in spans(file["stamp"][0], begun):
            try:
                status, data = file_io.read_piece(origin, offset, length)
            except FileNotFoundError:
                yield self._give_up(file, offset, "it has gone")
                return
            is_same = [status.st_size, status.st_mtime_ns] == file["stamp"] and len(data) == length
            if not is_same or file.get("changed", status.st_ctime_ns) != status.st_ctime_ns:
                yield self._give_up(file, offset, "it is being written")
                return
            yield {"file": file, "offset": offset, "length": length}, data
