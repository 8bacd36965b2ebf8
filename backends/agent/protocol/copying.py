"""Copying files in either direction. One request is about many files, or pieces of them."""

from typing import List, Optional, Tuple

from ..shared.typed import Literal, TypedDict
from . import Verb
from .results import Stamp

PIECE = 512 * 1024  # the most of one file that is read or written at a time


class Sources(TypedDict):
    sources: List[str]


class Digests(TypedDict):
    digests: List[Optional[str]]  # None for a file that cannot be read


class WantedPiece(TypedDict, total=False):
    source: str
    stamp: Stamp  # No bytes are sent of any other version.
    offset: int
    length: int
    log: str  # as in ResultFile; its secrets are then masked
    check: bool  # Say whether the file is cut off.


class ReadPieces(TypedDict):
    lane: str
    pieces: List[WantedPiece]


class SourceState(TypedDict, total=False):
    length: int  # how many of the reply's bytes are this piece's
    error: str
    stamp: Optional[Stamp]  # None if it has gone
    changed: int  # its change time, unless it is a log
    torn: bool  # It is cut off.
    executable: bool


class PiecesRead(TypedDict):
    pieces: List[SourceState]


class PushEntry(TypedDict, total=False):
    """A folder, a link, or a file with a stamp and a mode."""

    path: str  # in the pushed folder
    folder: bool
    link: str
    stamp: Stamp
    mode: int
    changed: int  # the change time of a file of several pieces, so that two versions are never joined


class PushOffer(TypedDict, total=False):
    lane: str
    folder: str
    files: List[PushEntry]


class PushStep(TypedDict, total=False):
    do: Literal["send", "same", "leave"]
    offset: int  # where to send from
    digest: Optional[str]  # of the host's file, if that has the same size


class PushSteps(TypedDict):
    folder: str  # absolute
    is_new: bool  # There was no such folder.
    files: List[PushStep]


class SentPiece(TypedDict, total=False):
    file: PushEntry
    offset: int
    length: int
    abandon: bool  # Delete what has arrived of it.


class WritePieces(TypedDict):
    lane: str
    folder: str
    pieces: List[SentPiece]
    payload: bytes  # theirs, one after another


class PiecesWritten(TypedDict):
    finished: int  # how many files were put in place
    saved: List[Tuple[str, str]]  # for each that replaced the host's own: its path, and where that is now


READ_PIECES = Verb[ReadPieces, Tuple[PiecesRead, bytes]]("pull.read", has_data=True)
DIGESTS = Verb[Sources, Digests]("pull.digests")
OFFER = Verb[PushOffer, PushSteps]("push.offer")
WRITE_PIECES = Verb[WritePieces, PiecesWritten]("push.write", finish_after_hangup=True)
