"""Finds the cause in the end of a failed job's log, with no reader of formats, as its host must."""

import re
from typing import Dict, Iterator, Optional, Tuple

from ..writers import Writers
from .candidates import Finding
from .detect import CUES, Detector
from .errors import Errors
from .exit_codes import settle
from .line import WIDTH, Line

_NOISE = b"0123456789+- \t\xc2\xa0"
_CUES = {cue.encode().lower().translate(None, _NOISE) for cue in CUES}
_COLOUR = re.compile(rb"\x1b\[[\d;?]*[A-Za-z]")
_BAR = re.compile(rb"(?<!\d)\d{1,12}(?:/[\d?]{1,12}|it) (?=\[\d\d:|\[[=>.]{10}|\x1b|\xe2\x94\x81)")
_TRAINING_BAR = re.compile(
    rb"train|step|iter|epoch|loss|acc|(?:/s|/it), \w+=|^[^a-z]*\d+(?:%\||/\d)|\]: +\d+%\|"
)
_METRIC = re.compile(
    r"(?:loss|reward|acc|dice|return|ppl|score)[\w@/()]{0,20}['\"]?[\s:=|]{1,40}['\"\[]?(?:-?\d*\.?\d|nan)"
    r"|(?<![a-z])(?:step|epoch|iter|episode|batch|round)[a-z_ ]{0,8}['\"]?[\s:=#\[(]{0,9}\d.{0,300}\d\.\d"
    r"|^\[?\d{1,9}[\]:]\s+[\w' -]{1,60}: ?-?\d+\.\d"
    r"|^(?:sim_trace_log:|\s*all )?[\s|]*(?:[-+\d./e%g]{1,30}[\s,;|]+){2,}[-+\d.]*\d"
    r"|^(?:epoch|step) \d+(?:/\d+)?$|finished iteration \d|\| running +\|.*\d\.\d|,(?:true|false),.*\d\.\d"
    r"|^\d{1,9}[ \t,;]+-?\d+\.\d+$|trial \d+ finished with value"
)
_NOT_TRAINING = re.compile(
    r"wandb:|comet |\W{0,8}(?:new best|best |metric \S+ improved|sav(?:ing|ed) |load(?:ing|ed) |resum)"
)


class _Training:
    """Tells training from other output by its looks."""

    def __init__(self) -> None:
        self.work, self.writers = 0.0, Writers()
        self._previous, self._frame = "", b""

    def read(self, raw: bytes, offset: int, number: int) -> None:
        line = Line(raw, offset, number)
        text = line.text.lower()
        bar = _BAR.search(raw, 0, WIDTH)
        if bar:
            if bar[0].startswith(b"0") or not _TRAINING_BAR.search(raw[:WIDTH].lower()):
                return
            self.work += 0.5 * (bar[0] != self._frame)  # It is drawn once more as its program dies.
            self._frame = bar[0]
        elif _METRIC.search(text) and not _NOT_TRAINING.match(text):
            self.work += text != self._previous
            self._previous = text
        else:
            return
        self.writers.note(line)


def cause_in(tail: bytes, code: Optional[int], prefix: bytes = b"") -> Finding:
    """With a node's prefix, from its lines alone: the others only report a lost peer, or being stopped."""
    errors = errors_in(tail, prefix)
    return settle(errors.failure(), errors.suspect(), code)


def errors_in(tail: bytes, prefix: bytes = b"") -> Errors:
    training = _Training()
    errors = Errors(training)
    detector = Detector(errors)
    cued: Dict[bytes, bool] = {}
    for raw, offset, number in _lines(tail, prefix):
        shape = _COLOUR.sub(b"", raw).lower().translate(None, _NOISE)
        if shape not in cued:
            cued[shape] = any(cue in shape for cue in _CUES)
        if not ((cued[shape] or detector.following) and detector.read(raw, offset, number)):
            training.read(raw, offset, number)
    errors.ended = True
    return errors


def _lines(tail: bytes, prefix: bytes) -> Iterator[Tuple[bytes, int, int]]:
    offset = 0
    for number, line in enumerate(tail.split(b"\n"), 1):
        if line.startswith(prefix):
            for frame in re.finditer(rb"[^\r]+", line):
                yield frame[0].replace(prefix, b""), offset + frame.start(), number
        offset += len(line) + 1
