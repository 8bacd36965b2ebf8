"""A log's line as the search for errors reads it: without its prefixes, or a progress bar glued to it."""

import re
from typing import Optional

from ..log_prefixes import prefix_pattern, prefixes_of

WIDTH = 4096  # characters of a line that patterns see, which bounds their cost
_END = 300  # of a longer one, since a launcher's verdict comes after the command that it quotes
_HOLE = bytes(8)
_ESCAPES = re.compile(r"\x1b(?:\[[0-?]*[ -/]*[@-~]|\][^\a\x1b]*(?:\a|\x1b\\)?|[(-/]?.?)|[\0-\x08\ufeff]")
_BAR_END = re.compile(
    r"""\[\d[\d:]{3,12}(?:<[\d:?]{1,12}|(?=,[^\[\]]{1,40}/))            # tqdm
        (?:,(?:[^\[\]]|\[[^\[\]]{0,200}\]){0,1000})?\]
    | (?:\[[=>.]{10,80}\]|\u2501\u2501(?=\ \d[\d:]{0,8}s?\ [\d-]))      # Keras
        (?:(?:\ -)?\ (?:ETA:\ )?\d[\d:]{0,8}s?(?:\ \d{1,6}[mu]?s/(?:step|sample|epoch))?)?
        (?:\ -\ [\w/@.-]{1,80}:\ (?:-?\d{1,12}\.\d{4}(?:e[-+]\d\d)?|nan|-?inf)){0,64}""",
    re.VERBOSE,
)
# What shows that a message begins, whatever came before it with no line end.
_OPENING = (
    r"\[rank\d{1,6}\]:|20\d\d-\d\d-\d\d \d\d:\d\d:\d\d\.\d+: [EF] |(?<![A-Z])[EF]\d{4} \d\d:\d\d:\d\d"
    r"|terminate called |slurmstepd: |srun: error: |Fatal Python error: |Error executing job "
    r"|(?<![A-Za-rt-z'\"])(?:Killed|Terminated|Segmentation fault|Aborted|Bus error)(?: \(core dumped\))?$"
)
_OPENS, _GLUED_OPENING = re.compile(_OPENING), re.compile(r"(?<=[^\s\[])(?:{})".format(_OPENING))
_AN_ERROR = re.compile(r"\w(?:Error|Exception): |Traceback \(")


class Line:
    """What lies between two line ends or carriage returns."""

    def __init__(self, raw: bytes, offset: int, number: int) -> None:
        self.offset, self.number = offset, number
        whole = _clean(raw)
        prefixes = prefixes_of(whole)
        message = _after_a_bar(whole[prefixes.end :])
        self.glued = message is not None
        self.source, self.rank = prefixes.source, prefixes.rank
        if message is not None:
            whole, prefixes = message, prefixes_of(message)
            self.source = self.source or prefixes.source
            self.rank = self.rank if prefixes.rank is None else prefixes.rank
        if len(whole) > prefixes.end + WIDTH:
            whole = whole[: prefixes.end + WIDTH - _END] + " ... " + whole[-_END:]
        self.level = prefixes.level  # I, W or E, or empty
        self.lead = whole[: prefixes.end]  # everything before the message
        self.text = whole[prefixes.end :]  # the message, with its indentation
        self.said = whole[prefixes.said :].strip()  # with a warning's or an error's level still in front


def _clean(raw: bytes) -> str:
    raw = raw.rpartition(_HOLE)[2]  # what precedes a run of zeros is a line that was cut off
    if len(raw) > 4 * WIDTH:
        raw = raw[: 2 * WIDTH] + b" ... " + raw[-2 * WIDTH :]
    text = raw.decode("utf-8", "replace")
    return (text if text.isprintable() else _ESCAPES.sub("", text).replace("\xa0", " ")).rstrip()


def _after_a_bar(text: str) -> Optional[str]:
    """What was printed after a bar's last frame, or after another unfinished line, if any."""
    start = max((bar.end() for bar in _BAR_END.finditer(text)), default=0)
    opening = _GLUED_OPENING.search(text, start)
    if opening and not (start and prefix_pattern().match(text, start)):
        start = opening.start()
    if not start or _AN_ERROR.search(text, 0, start):
        return None
    unpadded = text[start:].lstrip()  # A bar rubs out a longer frame with spaces.
    return unpadded if prefix_pattern().match(unpadded) or _OPENS.match(unpadded) else text[start:]
