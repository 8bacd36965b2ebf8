"""Finds the simple commands and the pipelines of a shell line, without running anything."""

import os
import re
import shlex
from typing import Iterator, List, NamedTuple, Optional, Sequence, Tuple

SHELLS = ("sh", "bash", "dash", "ash", "zsh", "ksh")
# Programs that run the rest of their arguments as a command.
WRAPPERS = (
    "env", "exec", "command", "time", "nice", "ionice", "nohup", "setsid", "timeout", "stdbuf", "taskset",
    "numactl", "flock", "sudo", "xvfb-run", "srun", "conda", "mamba", "micromamba", "uv", "poetry", "pipenv",
    "pixi", "pdm", "hatch", "apptainer", "singularity",
)  # fmt: skip
ASSIGNMENT = re.compile(r"[A-Za-z_]\w*=")
_SPACE = re.compile(r"(?:[ \t]|\\\n)*(?:#[^\n]*)?")
_REDIRECTION = re.compile(r"(?:\d*(?:<<<|<<-?|[<>]&|>>|>\||<>|[<>])|&>>?)(?!\()")
_OPERATOR = re.compile(r";;&?|;&|&&|\|[|&]?|[;&)\n]|\(\s*\)|\((?!\()")
_STRING = re.compile(r"\$'(?:\\.|[^'\\])*'|'[^']*'", re.S)
_CLOSERS = {"(": ")", "${": "}", '"': '"', "`": "`"}
_OPENERS = {"(": ")", "{": "}", "if": "fi", "case": "esac"}
_OPENERS.update(dict.fromkeys(("for", "select", "while", "until"), "done"))
_CONDITIONS = ("if", "elif", "while", "until")


class Token(NamedTuple):
    kind: str  # word, operator or redirection
    start: int
    end: int
    text: str

    @property
    def value(self) -> str:
        """Without its quotes. Nothing is expanded."""
        try:
            (word,) = shlex.split(self.text)
        except ValueError:
            return self.text
        return word

    @property
    def is_literal(self) -> bool:
        return not re.search(r"[$`]", re.sub(r"""'[^']*'|("(?:\\.|[^"\\])*")""", r"\1", self.text))


class Pipeline(NamedTuple):
    start: int
    bars: List[Token]
    end: int


class ShellLine(NamedTuple):
    commands: List[List[Token]]
    pipelines: List[Pipeline]  # but not those that only decide an `if` or a loop, or are negated


def _past(text: str, at: int, quoted: bool = False) -> int:
    """The end of the character, escape, quotation or substitution that starts there."""
    if text[at] == "\\":
        return at + 2
    string = not quoted and _STRING.match(text, at)
    if string:
        return string.end()
    if text[at] == "'" and not quoted:
        raise ValueError("'")
    dollar = int(text.startswith("$(", at))
    opener = next((each for each in _CLOSERS if text.startswith(each, at + dollar)), None)
    if opener is None or (quoted and opener == "(" and not dollar):
        return at + 1
    at += dollar + len(opener)
    while text[at] != _CLOSERS[opener]:
        at = _past(text, at, opener == '"')
    return at + 1


def _word_end(text: str, at: int) -> int:
    at += text.startswith(("<(", ">("), at)
    while at < len(text) and text[at] not in " \t\n;&|<>)" and not text.startswith("()", at):
        at = _past(text, at)
    return at


def _tokens(text: str) -> Iterator[Token]:
    def skip(at: int) -> int:
        space = _SPACE.match(text, at)
        return space.end() if space else at

    at = skip(0)
    documents: List[str] = []
    while at < len(text):
        redirection, operator = _REDIRECTION.match(text, at), _OPERATOR.match(text, at)
        if redirection:
            target = skip(redirection.end())
            kind, end = "redirection", _word_end(text, target)
            if redirection.group().lstrip("0123456789") in ("<<", "<<-"):
                documents.append(Token("word", target, end, text[target:end]).value)
        else:
            kind, end = ("operator", operator.end()) if operator else ("word", _word_end(text, at))
        if end == at:
            raise ValueError(text[at:])
        yield Token(kind, at, end, text[at:end])
        while documents and text[at] == "\n":
            last = re.compile(r"(?m)^\t*{}$\n?".format(re.escape(documents.pop(0)))).search(text, end)
            end = last.end() if last else len(text)
        at = skip(end)


class _Block:
    """The whole line, or a compound command in it, with the pipeline that is being read."""

    def __init__(self, closer: str, outer: bool, condition: bool) -> None:
        self.closer, self.outer, self.condition = closer, outer, condition
        self.start: Optional[int] = None
        self.end = 0
        self.bars: List[Token] = []
        self.words: List[Token] = []
        self.negated = False

    @property
    def decides(self) -> bool:
        return self.outer or self.condition or self.negated

    def extend(self, token: Token) -> None:
        self.start, self.end = token.start if self.start is None else self.start, token.end

    def end_command(self, line: ShellLine) -> None:
        line.commands.extend([self.words] if self.words else [])
        self.words = []

    def end_pipeline(self, line: ShellLine) -> None:
        self.end_command(line)
        if self.bars and self.start is not None and not self.decides:
            line.pipelines.append(Pipeline(self.start, self.bars, self.end))
        self.start, self.bars, self.negated = None, [], False


def _parse(text: str) -> ShellLine:
    line, blocks, tokens = ShellLine([], []), [_Block("", False, False)], _tokens(text)

    def skip_to(*texts: str) -> Token:
        return next(each for each in tokens if each.text in texts)

    for token in tokens:
        block = blocks[-1]
        keyword = token.text if token.kind == "operator" or not block.words else None
        if keyword in _OPENERS:
            block.extend(token)
            block = _Block(_OPENERS[keyword], block.decides, keyword in _CONDITIONS)
            blocks.append(block)
        if keyword in ("case", ";;", ";;&", ";&"):  # A pattern's bar and bracket are its own.
            block.end_pipeline(line)
            token = skip_to(")", "esac")
            keyword = "esac" if token.text == "esac" else ";"
        if keyword in _OPENERS:
            continue
        if keyword in _OPENERS.values():
            if blocks.pop().closer != keyword:
                raise ValueError(keyword)
            block.end_pipeline(line)
            blocks[-1].extend(token)
        elif keyword in ("then", "do", "else", "elif"):
            block.end_pipeline(line)
            block.condition = keyword in _CONDITIONS
        elif keyword in ("|", "|&"):
            block.end_command(line)
            block.bars.append(token)
        elif keyword == "!":
            block.negated = True
        elif keyword == "function":
            next(tokens)
        elif keyword == "[[":
            block.extend(token)
            block.extend(skip_to("]]"))
        elif token.kind != "operator":
            block.extend(token)
            block.words += [token] * (token.kind == "word")
        elif token.text.startswith("("):  # The words before it named a function.
            block.words, block.start = [], None
        elif not (token.text == "\n" and block.bars and block.bars[-1].start >= block.end):
            block.end_pipeline(line)
    (whole,) = blocks
    if whole.bars and whole.bars[-1].start >= whole.end:
        raise ValueError("|")
    whole.end_pipeline(line)
    return line


def parse(text: str) -> ShellLine:
    """A line that is not understood has neither, and so is left to the shell as it is."""
    try:
        return _parse(text)
    except (ValueError, IndexError, StopIteration, RecursionError):
        return ShellLine([], [])


def programs_in(words: Sequence[str]) -> Sequence[int]:
    """Where a program may be named: in the first place, or anywhere after a wrapper."""
    first = next((index for index, word in enumerate(words) if not ASSIGNMENT.match(word)), None)
    if first is None:
        return ()
    return range(first, len(words)) if os.path.basename(words[first]) in WRAPPERS else [first]


def script_in(words: Sequence[str]) -> Optional[Tuple[int, int]]:
    """The places of the shell and of its script, in a command such as `nice bash -ec SCRIPT`."""
    shell = next((index for index in programs_in(words) if os.path.basename(words[index]) in SHELLS), None)
    if shell is None:
        return None
    at, takes_script = shell + 1, False
    while at < len(words) and words[at].startswith(("-", "+")):
        takes_script = takes_script or bool(re.match(r"-[a-zA-Z]*c", words[at]))
        at += 2 if re.fullmatch(r"[-+][a-zA-Z]*[oO]c?|--rcfile|--init-file", words[at]) else 1
    return (shell, at) if takes_script and at < len(words) else None
