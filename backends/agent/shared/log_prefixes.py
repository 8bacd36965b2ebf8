"""Reads the prefixes that launchers, containers and loggers put in front of a log's lines."""

import functools
import re
from typing import NamedTuple, Optional, Pattern, Tuple

_CLOCK = r"\d\d:\d\d:\d\d(?:[.,]\d{1,9})?"
_LEVEL = r"(?:DEBUG|INFO|WARN(?:ING)?|ERROR|CRITICAL|FATAL)"
MONTHS = ("Jan", "Feb", "Mar", "Apr", "May", "Jun", "Jul", "Aug", "Sep", "Oct", "Nov", "Dec")
_MONTH = "|".join(MONTHS)
_OWN_WORDS = r"(?!(?i:epoch|ep\d|step|iter|batch|train(?!er)|val|eval|test|dev\b|loss\b|acc(?:uracy)?\b))"
_PREFIX = rf"""(?:
      \ ?\[?(?P<iso>\d{{4}}[-/]\d\d[-/]\d\d[T\ _]{_CLOCK}(?:Z|[+-]\d\d:?\d\d)?)(?:\ UTC)?\]?:?
    | \[@(?P<at>[\w@.-]{{1,120}})\]
    | \[(?P<rank>(?i:rank)[\ _]?\d{{1,6}})\]:?
    | \[(?P<local>(?:default|trainer|worker)\d{{1,6}})\]:
    | \[(?P<mpi>[\w@.-]{{1,60}},\d{{1,6}})\]\ ?<std(?:out|err|diag)>:
    | \[?(?P<glog>[IWEF](?:\d{{4}}){{1,2}}\ {_CLOCK})\ [^\]]{{1,160}}\]
    | \[?(?P<dated>(?:[A-Z][a-z]{{2}}\ )?(?:{_MONTH})\ [\ \d]?\d\ {_CLOCK}(?:\ 20\d\d(?![-/,;\d]))?
                 | \d\d/\d\d(?:/\d{{4}})?\ {_CLOCK}(?:\ [AP]M)? | {_CLOCK}(?:\ [AP]M)?)\]?:?
    | \[?(?P<unix>1\d{{9}}(?:\.\d{{1,9}})?)(?:,\ [\d.]{{1,20}})?(?:\]:?|(?=\s))
    | (?P<level>
          {_LEVEL}:[\w.]{{1,80}}:(?!\ )
        | [-|]\ (?:[\w./\\-]{{1,200}}\ [-|]\ )?{_LEVEL}\ {{0,5}}[-|:](?:\ [\w.:<>]{{1,80}}\ [-|](?=\ ))?
        | \[\ ?{_LEVEL}(?:[|\ ][^\]]{{0,80}})?\]:?(?:\ -(?=\ ))?
        | [IWEF]\ [\w./-]{{1,160}}:\d{{1,6}}\]
        | {_LEVEL}(?::|\ -(?=\ )|(?=\s)))
    | {_OWN_WORDS}(?P<container>[A-Za-z\d][\w.@-]{{0,120}})\ {{1,60}}\|(?=\ |$)
    | \[{_OWN_WORDS}(?P<node>[A-Za-z][\w./-]{{0,120}}-\d{{1,4}}|pod/[\w./-]{{1,200}})\]
    | \((?P<actor>[A-Za-z]\w{{0,60}})[^\n]{{0,120}}?\ pid=\d+(?:,\ ip=[\d.]+)?\)
    | (?P<host>(?:node|worker|host|ip)[\w.-]{{0,40}}\d|\d{{1,3}}(?:\.\d{{1,3}}){{3}}):(?=\ |$)
    | \ {{0,3}}(?P<task>\d{{1,4}}):(?=\ |$)
    | \[{_OWN_WORDS}(?P<tag>[A-Za-z_][A-Za-z_.]{{0,60}})(?::\d+)?\]:?
    )[\ \t]?"""
_DIGITS = re.compile(r"\d+")


class Prefixes(NamedTuple):
    end: int  # where the message starts
    said: int  # where it starts with a warning's or an error's level still in front
    level: str  # I, W or E, or empty
    source: str  # the rank or container, or empty
    tag: str  # the last word in brackets, or empty
    rank: Optional[int]
    stamp: Optional[Tuple[str, str]]  # its kind and its text


@functools.lru_cache(maxsize=None)
def prefix_pattern() -> Pattern[str]:
    """Slow to compile, and most commands read no log."""
    return re.compile(_PREFIX, re.VERBOSE)


def prefixes_of(text: str) -> Prefixes:
    at, level, source, tag = 0, "", "", ""
    said = rank = stamp = None
    prefix = prefix_pattern()
    for _ in range(10):
        found = prefix.match(text, at)
        if not found:
            break
        kind = found.lastgroup
        value = found.group(kind) if kind else ""
        if kind == "level":
            level = _level(value)  # the innermost, where one logger relays another
            said = None if level == "I" else at
        elif kind in ("iso", "glog", "dated", "unix"):
            stamp = stamp or (kind, value)
            level = value[0].replace("F", "E") if kind == "glog" else level
        elif kind == "tag":
            tag = value
        elif kind == "container" and not _names_a_container(value):
            break
        elif kind:
            if kind in ("rank", "local", "mpi", "task"):
                rank = int(_DIGITS.findall(value)[-1])  # the innermost is the global rank
            source = source or value
        at = found.end()
    return Prefixes(at, at if said is None else said, level, source, tag, rank, stamp)


def _level(prefix: str) -> str:
    if "WARN" in prefix or prefix.startswith("W "):
        return "W"
    return "I" if "INFO" in prefix or "DEBUG" in prefix or prefix.startswith("I ") else "E"


def _names_a_container(word: str) -> bool:
    """Tells `robomaker-1 | text` from the first cell of a table."""
    numbered = re.search(r"[A-Za-z][-_.]\d", word) is not None
    return numbered or word.endswith(("maker", "coach", "trainer", "worker"))
