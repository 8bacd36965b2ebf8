"""Another process's memory, and the symbols of the programs that are loaded in it. For 64-bit Linux."""

import os
import struct
from typing import Dict, Iterable, List, NamedTuple

PT_LOAD, PT_DYNAMIC = 1, 2
DT_HASH, DT_STRTAB, DT_SYMTAB, DT_STRSZ, DT_GNU_HASH = 4, 5, 6, 10, 0x6FFFFEF5
LONGEST = 1 << 26  # bytes in one read


class Torn(Exception):
    """What was read makes no sense, as when the process changed it meanwhile."""


class Mapping(NamedTuple):
    start: int
    end: int
    rights: str
    offset: int
    path: str


def mappings(pid: int) -> List[Mapping]:
    found = []
    with open("/proc/{}/maps".format(pid), "rb") as file:
        for line in file:
            span, rights, offset, _, _, path = [*os.fsdecode(line).rstrip("\n").split(None, 5), ""][:6]
            start, end = (int(each, 16) for each in span.split("-"))
            found.append(Mapping(start, end, rights, int(offset, 16), path))
    return found


class Memory:
    def __init__(self, pid: int) -> None:
        self._file = os.open("/proc/{}/mem".format(pid), os.O_RDONLY)

    def close(self) -> None:
        os.close(self._file)

    def read(self, address: int, size: int) -> bytes:
        try:
            data = os.pread(self._file, size, address) if 0 <= size <= LONGEST else b""
        except (OSError, OverflowError):
            raise Torn from None
        if len(data) != size:
            raise Torn
        return data

    def number(self, address: int, code: str = "Q") -> int:
        """A pointer, unless `code` names another of `struct`'s types."""
        return int(struct.unpack("=" + code, self.read(address, struct.calcsize("=" + code)))[0])


class Program:
    """An executable or a library. It is read from memory, as its file may be deleted or in a container."""

    def __init__(self, memory: Memory, base: int) -> None:
        self._memory, head = memory, memory.read(base, 64)
        if head[:5] != b"\x7fELF\x02":
            raise Torn
        start, size, count = struct.unpack_from("=Q14xHH", head, 32)
        headers = memory.read(base + start, size * count)
        segments = [struct.unpack_from("=II8xQ16xQ", headers, index * size) for index in range(count)]
        self._shift = base - min(place for kind, _, place, _ in segments if kind == PT_LOAD)
        self._base = base
        self.writable = [
            (place + self._shift, length)
            for kind, rights, place, length in segments
            if kind == PT_LOAD and rights & 2
        ]
        self._tags: Dict[int, int] = {}
        for kind, _, place, length in segments:
            if kind == PT_DYNAMIC:
                self._tags = dict(
                    struct.iter_unpack("=QQ", memory.read(place + self._shift, length // 16 * 16))
                )

    def _table(self, tag: int) -> int:
        """glibc rewrites these as addresses, and musl does not."""
        value = self._tags[tag]
        return value if value >= self._base else value + self._shift

    def _symbol_count(self) -> int:
        memory = self._memory
        if DT_GNU_HASH not in self._tags:
            return memory.number(self._table(DT_HASH) + 4, "I")
        table = self._table(DT_GNU_HASH)
        count, first, filters = struct.unpack("=III", memory.read(table, 12))
        buckets = table + 16 + 8 * filters
        last: int = max(struct.unpack("={}I".format(count), memory.read(buckets, 4 * count)))
        while last >= first and not memory.number(buckets + 4 * (count + last - first), "I") & 1:
            last += 1
        return last + 1

    def addresses(self, names: Iterable[str]) -> Dict[str, int]:
        """Of those symbols that it defines."""
        if DT_SYMTAB not in self._tags:
            return {}
        strings = self._memory.read(self._table(DT_STRTAB), self._tags[DT_STRSZ])
        symbols = self._memory.read(self._table(DT_SYMTAB), 24 * self._symbol_count())
        wanted, found = set(map(str.encode, names)), {}
        for start, section, value in struct.iter_unpack("=I2xHQ8x", symbols):
            name = strings[start : strings.find(b"\0", start)]
            if section and name in wanted:
                found[name.decode()] = value + self._shift
        return found
