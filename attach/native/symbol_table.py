"""The functions of one ELF symbol table, by address and by name.

A table can have a million entries, so it is kept as arrays, and no step runs Python code for each entry.
"""

from array import array
from bisect import bisect_right
from collections.abc import Iterator
from functools import cached_property
from itertools import compress, islice, takewhile

from stillframe.attach.native.elf_file import BadElf, ElfFile, Read, Section

ENTRY_SIZE = 24
MAX_ENTRIES = 2 << 20
_MAX_STRINGS = 128 << 20
_MAX_NAME = 4096
_MAX_NEIGHBOURS = 64  # aliases of a function, and functions inside it
_CHUNK = 4096 * ENTRY_SIZE
_LOCAL = 0
_IS_FUNCTION = bytes(info & 0xF == 2 for info in range(256))
_IS_NONZERO = bytes(map(bool, range(256)))


def _flags(column: bytes, table: bytes) -> int:
    """One byte for each entry, in one number, so that `&` and `|` work on whole columns."""
    return int.from_bytes(column.translate(table))


class SymbolTable:
    """It has copied all that it needs when the constructor returns."""

    def __init__(self, read: Read, entries: int, count: int, strings: int, strings_size: int) -> None:
        if count > MAX_ENTRIES or strings_size > _MAX_STRINGS:
            raise BadElf
        self._starts, self._sizes, self._names, self._infos = array("Q"), array("I"), array("I"), bytearray()
        end = entries + count * ENTRY_SIZE
        for at in range(entries, end, _CHUNK):
            self._add(read(at, min(_CHUNK, end - at)))
        self._strings = read(strings, strings_size)

    @classmethod
    def of_section(cls, file: ElfFile, section: Section) -> "SymbolTable":
        strings = file.section(section.link)
        return cls(file.read, section.offset, section.size // ENTRY_SIZE, strings.offset, strings.size)

    def _add(self, entries: bytes) -> None:
        """An entry is a name (4 bytes), its kind and binding (1), a spare byte, a section (2), a start and a size."""
        infos, halves = entries[4::ENTRY_SIZE], array("I", entries)
        defined = _flags(entries[6::ENTRY_SIZE], _IS_NONZERO) | _flags(entries[7::ENTRY_SIZE], _IS_NONZERO)
        wanted = (_flags(infos, _IS_FUNCTION) & defined).to_bytes(len(infos))
        self._starts.fromlist(list(compress(array("Q", entries)[1::3], wanted)))
        self._sizes.fromlist(list(compress(halves[4::6], wanted)))
        self._names.fromlist(list(compress(halves[0::6], wanted)))
        self._infos += bytes(compress(infos, wanted))

    def __len__(self) -> int:
        return len(self._starts)

    @cached_property
    def _by_start(self) -> "array[int]":
        return array("I", sorted(range(len(self)), key=self._starts.__getitem__))

    def containing(self, address: int) -> str | None:
        """The name of the innermost function that has the address."""
        starts, sizes = self._starts, self._sizes
        for symbol in self._at_or_before(address):
            if address < (start := starts[symbol]) + sizes[symbol]:
                return self._best([each for each in self._at(start) if address < start + sizes[each]])
        return None

    def sizeless(self, start: int) -> str | None:
        """The name of a function that starts there and has no stated size, as happens in assembly."""
        return self._best([each for each in self._at(start) if not self._sizes[each]])

    def address_of(self, name: str) -> int | None:
        """A linker stores a name only once if it is the end of another, so each place that has the text is tried."""
        names = self._names.tobytes()
        for at in islice(_places(self._strings, name.encode(errors="replace") + b"\0"), _MAX_NEIGHBOURS):
            for found in islice(_places(names, at.to_bytes(4, "little")), _MAX_NEIGHBOURS):
                if found % 4 == 0:
                    return self._starts[found // 4]
        return None

    def _at_or_before(self, address: int) -> "array[int]":
        """The functions that start last, latest first."""
        after = bisect_right(self._by_start, address, key=self._starts.__getitem__)
        return self._by_start[max(after - _MAX_NEIGHBOURS, 0) : after][::-1]

    def _at(self, start: int) -> Iterator[int]:
        return takewhile(lambda symbol: self._starts[symbol] == start, self._at_or_before(start))

    def _best(self, aliases: list[int]) -> str | None:
        return min(map(self._ranked, aliases))[-1] or None if aliases else None

    def _ranked(self, symbol: int) -> tuple[bool, int, int, str]:
        """Sorts `malloc` before `__libc_malloc`, `open` before `open64`, and any exported name before a local one."""
        text = self._strings[self._names[symbol] : self._names[symbol] + _MAX_NAME].partition(b"\0")[0]
        name = text.partition(b"@")[0].decode(errors="replace")
        return self._infos[symbol] >> 4 == _LOCAL, len(name) - len(name.lstrip("_")), len(name), name


def _places(data: bytes, wanted: bytes) -> Iterator[int]:
    at = -1
    while (at := data.find(wanted, at + 1)) >= 0:
        yield at
