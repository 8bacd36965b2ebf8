"""Where each version of CPython keeps what a stack is read from, on 64-bit machines."""

from typing import NamedTuple, Optional

from .memory import Memory


class Layout(NamedTuple):
    """Offsets in bytes."""

    interpreters: int  # in the runtime
    next_interpreter: int  # in an interpreter
    threads: int
    next_thread: int  # in a thread
    frame: int
    caller: int  # in a frame
    code: int
    instruction: int
    owner: int  # from 3.11
    file: int  # in a code object
    function: int
    first_line: int
    lines: int
    bytecode: int  # from 3.11


_FIXED = {
    6: Layout(0, 0, 8, 8, 24, 24, 32, 120, 0, 96, 104, 36, 112, 0),
    7: Layout(24, 0, 8, 8, 24, 24, 32, 104, 0, 96, 104, 36, 112, 0),
    8: Layout(32, 0, 8, 8, 24, 24, 32, 104, 0, 104, 112, 40, 120, 0),
    9: Layout(32, 0, 8, 8, 24, 24, 32, 104, 0, 104, 112, 40, 120, 0),
    10: Layout(32, 0, 8, 8, 24, 24, 32, 96, 0, 104, 112, 40, 120, 0),
    11: Layout(40, 0, 16, 8, 56, 48, 32, 56, 69, 112, 120, 72, 136, 184),
    12: Layout(40, 0, 72, 8, 56, 8, 0, 56, 70, 112, 120, 68, 136, 192),
}
# Later versions publish their offsets, in a table at the start of the runtime. This is where in it.
_PUBLISHED = {
    13: Layout(40, 64, 72, 168, 184, 232, 240, 248, 264, 280, 288, 312, 304, 344),
    14: Layout(40, 64, 72, 192, 208, 256, 264, 272, 288, 320, 328, 352, 344, 384),
    15: Layout(40, 64, 72, 192, 208, 320, 328, 336, 352, 384, 392, 416, 408, 448),
}
_FREE_THREADED = 16  # in that table; such a build has other strings
WITHIN_C_FRAME = {11: 8, 12: 0}  # These two reach a thread's frame through one more pointer.
# Before `Py_Version`, the newest of these that it has tells the version.
NEW_IN = {"PyOS_FSPath": 6, "_PyRuntime": 7, "PyCode_NewWithPosOnlyArgs": 8, "PyFrame_GetCode": 9}
NEW_IN["PyIter_Send"] = 10


def of(minor: int, memory: Memory, runtime: int) -> Optional[Layout]:
    if minor in _PUBLISHED and not memory.number(runtime + _FREE_THREADED):
        return Layout(*(memory.number(runtime + place) for place in _PUBLISHED[minor]))
    return _FIXED.get(minor)
