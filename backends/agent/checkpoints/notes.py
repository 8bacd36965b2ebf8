"""The JSON files in which a job's folder describes its copies of checkpoints, and how its resume went."""

from typing import Dict, List, Optional, Sequence, Tuple

from ..core.job_files import JsonFile
from ..shared.typed import TypedDict

Position = Dict[str, float]  # by unit: step, epoch or count
Signature = Tuple[Tuple[str, int, int], ...]  # each file's name, size and modification time
StoredSignature = Sequence[Tuple[str, int, int]]  # JSON has made lists of its tuples.


def as_signature(stored: StoredSignature) -> Signature:
    return tuple((name, size, modified) for name, size, modified in stored)


class CopyFacts(TypedDict, total=False):
    original: str  # where it was saved
    name: str  # in its folder kept/copy-N
    written: float
    writer: Optional[str]  # the id of the job that saved it
    signature: StoredSignature  # of the original, when it was copied
    as_made: StoredSignature  # of the copy
    spare: bool  # It is held for a restart, and only `rollback` removes it.
    pinned: bool  # Only the user may delete it.


class Baseline(TypedDict, total=False):
    """What a successor's log and saves are compared with. With no shape, only the first two are there."""

    stated: Position  # by the checkpoint itself
    saved_as: str
    shape: Optional[str]  # of the log's lines that tell of training
    first: Position  # at the start of the chain
    first_losses: List[float]
    least: Position  # The log was between these two at the save.
    most: Position
    losses: List[float]  # just before the save


class SuccessorStart(TypedDict, total=False):
    checkpoint: str
    copy: Optional[str]  # of that checkpoint
    copies: List[str]  # all that are kept until the successor has shown that it went on
    baseline: Baseline


class KeptNotes(TypedDict, total=False):
    copies: Dict[str, CopyFacts]  # by folder
    original: str  # the newest whole checkpoint before the stop
    signature: StoredSignature  # of that one
    damaged: Dict[str, float]  # the modification times of those that the stop cut short, by path
    starts: Dict[str, SuccessorStart]  # by the successor's id


class ResumeProof(TypedDict, total=False):
    verdict: str


KEPT: JsonFile[KeptNotes] = JsonFile("kept")  # also the name of the folder that holds the copies
PROOF: JsonFile[ResumeProof] = JsonFile("proof")
