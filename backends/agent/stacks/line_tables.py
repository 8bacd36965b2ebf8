"""The line of an instruction, from the table that a code object holds."""

import struct
from typing import Iterator

NO_LINE = -128


def _pairs_before_3_10(table: bytes, offset: int) -> int:
    reached = line = 0
    for length, step in struct.iter_unpack("Bb", table):
        reached += length
        if reached > offset:
            break
        line += step
    return line


def _pairs_of_3_10(table: bytes, offset: int) -> int:
    reached = line = 0
    for length, step in struct.iter_unpack("Bb", table):
        reached, line = reached + length, line + step * (step != NO_LINE)
        if reached > offset:
            break
    return line


def _signed(rest: Iterator[int]) -> int:
    value = 0
    for place, byte in enumerate(rest):
        value |= (byte & 63) << 6 * place
        if not byte & 64:
            break
    return -(value >> 1) if value & 1 else value >> 1


def _locations(table: bytes, offset: int) -> int:
    """Each entry begins with the only byte of it that has its top bit set."""
    reached = line = 0
    rest = iter(table)
    for byte in rest:
        if byte & 128:
            kind = byte >> 3 & 15
            line += _signed(rest) if kind in (13, 14) else kind - 10 if kind in (11, 12) else 0
            reached += 2 * ((byte & 7) + 1)
            if reached > offset:
                break
    return line


def lines_down(minor: int, table: bytes, offset: int) -> int:
    """How far below the code's first line the instruction at that byte is."""
    read = _locations if minor > 10 else _pairs_of_3_10 if minor == 10 else _pairs_before_3_10
    return read(table, offset) if offset >= 0 else 0
