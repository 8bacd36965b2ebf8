"""Reads the stacks of a running CPython's threads from its memory."""

import contextlib
import os
import struct
from typing import Dict, Iterator, List, Optional, Tuple

from ..protocol.stacks import Frame
from . import layouts, line_tables
from .memory import Memory, Program, Torn, mappings

SYMBOLS = ("PyCode_Type", "Py_Version", *layouts.NEW_IN)
TRIES, WALKS = 30, 3  # at a stack that changes while it is read
DEEPEST, MOST_THREADS, LONGEST_NAME = 2000, 200, 4096
OWNED_BY_PYTHON = 2  # A frame with a higher owner only marks a call from C.
_FLAGS_FROM_3_11, _YIELDS = 48, 0x20 | 0x80 | 0x200  # in a code object: generators and coroutines
_CODECS = {1: "latin-1", 2: "utf-16-le", 4: "utf-32-le"}  # by the bytes in a character


class Unreadable(Exception):
    """It says why."""


def _programs(pid: int, memory: Memory) -> List[Program]:
    """The executable comes last, since its symbols override the library's."""
    executable = os.readlink("/proc/{}/exe".format(pid))
    starts = [each for each in mappings(pid) if not each.offset]
    chosen = [each for each in starts if os.path.basename(each.path).startswith("libpython")]
    found = {}
    for mapping in [*chosen, *(each for each in starts if each.path == executable)]:
        if mapping.path not in found:
            with contextlib.suppress(Torn):
                found[mapping.path] = Program(memory, mapping.start)
    return list(found.values())


class Interpreter:
    def __init__(self, memory: Memory, symbols: Dict[str, int]) -> None:
        self._memory, self._code_type = memory, symbols["PyCode_Type"]
        self._runtime = symbols.get("_PyRuntime", 0)
        if "Py_Version" in symbols:
            self._minor = memory.number(symbols["Py_Version"]) >> 16 & 255
        else:
            self._minor = max((minor for name, minor in layouts.NEW_IN.items() if name in symbols), default=0)
        layout = layouts.of(self._minor, memory, self._runtime)
        if not layout:
            raise Unreadable("pitboard does not know this build of Python")
        self._at = layout

    def _chain(self, first: int, link: int, most: int) -> Iterator[int]:
        for _ in range(most):
            if not first:
                return
            yield first
            first = self._memory.number(first + link)

    def _search(self, programs: List[Program]) -> Optional[int]:
        """Python 3.6 exports no way to its interpreter, but that and its first thread point at each other."""
        number = self._memory.number
        for start, length in (each for program in programs for each in program.writable):
            words = struct.iter_unpack("=Q", self._memory.read(start & ~7, length & ~7))
            for address in {word for (word,) in words if word > 1 << 16 and not word & 7}:
                with contextlib.suppress(Torn):
                    thread = number(address + self._at.threads)
                    is_pair = number(thread + 16) == address and not number(
                        address + self._at.next_interpreter
                    )
                    # Other lists are linked both ways too; this one's frames have code.
                    if is_pair and any(self.threads(address)):
                        return int(address)
        return None

    def find(self, programs: List[Program]) -> Optional[int]:
        """The main interpreter, which is the oldest."""
        if not self._runtime:
            return self._search(programs)
        newest = self._memory.number(self._runtime + self._at.interpreters)
        return [None, *self._chain(newest, self._at.next_interpreter, MOST_THREADS)][-1]

    def _text(self, address: int) -> str:
        length, state = struct.unpack("=16xq8xI", self._memory.read(address, 36))
        width, is_compact, is_ascii = state >> 2 & 7, state & 32, state & 64
        if not (is_compact and width in _CODECS and 0 <= length <= LONGEST_NAME):
            raise Torn
        heading = (40 if is_ascii else 56) if self._minor >= 12 else (48 if is_ascii else 72)
        return self._memory.read(address + heading, length * width).decode(_CODECS[width], "replace")

    def _places(self, thread: int) -> List[Tuple[int, int]]:
        """Each frame's code, and the byte that it is at. Nothing else is read, so as to be quick."""
        memory, at, found = self._memory, self._at, []
        frame = memory.number(thread + at.frame)
        if frame and self._minor in layouts.WITHIN_C_FRAME:
            frame = memory.number(frame + layouts.WITHIN_C_FRAME[self._minor])
        size = max(at.caller, at.code, at.instruction) + 8
        for _ in range(DEEPEST):
            if not frame:
                break
            data = memory.read(frame, max(size, at.owner + 1))
            frame, code, pointer = (
                struct.unpack_from("=Q", data, e)[0] for e in (at.caller, at.code, at.instruction)
            )
            code &= ~3  # From 3.14 these bits are a tag.
            if self._minor <= 10:
                index = struct.unpack_from("=i", data, at.instruction)[0]
                found.append((code, index * 2 if self._minor == 10 else index))
            elif data[at.owner] <= OWNED_BY_PYTHON:
                found.append((code, pointer - code - at.bytecode))
        return found

    def _frame(self, code: int, offset: int) -> Frame:
        memory, at = self._memory, self._at
        if memory.number(code + 8) != self._code_type:
            raise Torn
        table = memory.number(code + at.lines)
        lines = memory.read(table + 32, memory.number(table + 16) & ~(self._minor <= 10))
        return {
            "file": self._text(memory.number(code + at.file)),
            "line": memory.number(code + at.first_line, "i")
            + line_tables.lines_down(self._minor, lines, offset),
            "function": self._text(memory.number(code + at.function)),
        }

    def _is_whole(self, walk: List[Tuple[int, int]], others: List[List[Tuple[int, int]]]) -> bool:
        """A frame that yields or returns while it is read loses its caller."""
        ends = [each[-1][0] if each else 0 for each in (walk, *others)]
        if not walk or ends.count(ends[0]) < len(ends):
            return False
        flags = _FLAGS_FROM_3_11 if self._minor >= 11 else self._at.first_line - 4
        return not self._memory.number(ends[0] + flags, "I") & _YIELDS

    def _stack(self, thread: int) -> List[Frame]:
        longest: Optional[List[Frame]] = None
        for _ in range(TRIES):
            with contextlib.suppress(Torn):
                walk, *others = (self._places(thread) for _ in range(WALKS))
                frames = [self._frame(*place) for place in walk]
                if self._is_whole(walk, others):
                    return frames
                longest = max(frames, longest or [], key=len)
        if longest is None:
            raise Torn
        return longest

    def threads(self, interpreter: int) -> List[List[Frame]]:
        """The main thread's first. Another may end while it is read, and is then left out."""
        newest = self._memory.number(interpreter + self._at.threads)
        found = list(self._chain(newest, self._at.next_thread, 50 * MOST_THREADS))
        stacks = [self._stack(found.pop())] if found else []
        for thread in reversed(found[-MOST_THREADS:]):
            with contextlib.suppress(Torn):
                stacks.append(self._stack(thread))
        return stacks


def _read(pid: int, memory: Memory) -> List[List[Frame]]:
    programs = _programs(pid, memory)
    symbols = {name: place for each in programs for name, place in each.addresses(SYMBOLS).items()}
    if "PyCode_Type" not in symbols:
        return []
    python = Interpreter(memory, symbols)
    interpreter = python.find(programs)
    return python.threads(interpreter) if interpreter else []


def threads_of(pid: int) -> List[List[Frame]]:
    """Empty if the process runs no Python. It raises PermissionError where we may not look."""
    with contextlib.suppress(FileNotFoundError, ProcessLookupError), contextlib.closing(
        Memory(pid)
    ) as memory:
        for _ in range(3):
            with contextlib.suppress(Torn):
                return _read(pid, memory)
        raise Unreadable("it kept changing while it was read")
    return []
