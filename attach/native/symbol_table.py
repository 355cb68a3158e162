"""The functions of one ELF symbol table, by address and by name.

A table can have a million entries, so it is kept as arrays, and no step runs Python code for each entry.
"""

from array import array
from bisect import bisect_right
from collections.abc import Iterator
from functools import cached_property
from itertools import compress, islice

from stillframe.attach.native.elf_file import BadElf, ElfFile, Read, Section

ENTRY_SIZE = 24
MAX_ENTRIES = 1 << 20
_MAX_STRINGS = 64 << 20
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
        self._near: dict[int, list[tuple[int, int, str]]] = {}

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
        for _, end, name in self._functions_near(address):
            if address < end:
                return name
        return None

    def sizeless(self, address: int) -> str | None:
        """The name of a function that starts there and has no stated size, as happens in assembly."""
        for start, end, name in self._functions_near(address):
            if start == end == address:
                return name
        return None

    def address_of(self, name: str) -> int | None:
        """A linker stores a name only once if it is the end of another, so each place that has the text is tried."""
        names = self._names.tobytes()
        for at in islice(_places(self._strings, name.encode(errors="replace") + b"\0"), _MAX_NEIGHBOURS):
            for found in islice(_places(names, at.to_bytes(4, "little")), _MAX_NEIGHBOURS):
                if found % 4 == 0:
                    return self._starts[found // 4]
        return None

    def _functions_near(self, address: int) -> list[tuple[int, int, str]]:
        """The start, end and name of each function that reaches the last start before the address.

        The one that starts last is first, and among those that start together, the one with the best name.
        """
        starts, sizes = self._starts, self._sizes
        place = bisect_right(self._by_start, address, key=starts.__getitem__)
        if (found := self._near.get(place)) is None:
            before = self._by_start[max(place - _MAX_NEIGHBOURS, 0) : place]
            last = starts[before[-1]] if before else 0
            reaching = [each for each in before if starts[each] == last or starts[each] + sizes[each] > last]
            ranked = sorted((-starts[each], self._ranked(each), sizes[each]) for each in reaching)
            found = self._near[place] = [
                (-start, size - start, name) for start, (_, _, _, name), size in ranked if name
            ]
        return found

    def _ranked(self, symbol: int) -> tuple[tuple[bool, bool], int, int, str]:
        """Sorts `malloc` before `__libc_malloc`, `open` before `open64`, and any exported name before a local one.

        Last come the compiler's own labels, such as `.LTHUNK7`.
        """
        text = self._strings[self._names[symbol] : self._names[symbol] + _MAX_NAME].partition(b"\0")[0]
        name = text.partition(b"@")[0].decode(errors="replace")
        return (
            (name.startswith("."), self._infos[symbol] >> 4 == _LOCAL),
            len(name) - len(name.lstrip("_")),
            len(name),
            name,
        )


def _places(data: bytes, wanted: bytes) -> Iterator[int]:
    at = -1
    while (at := data.find(wanted, at + 1)) >= 0:
        yield at
