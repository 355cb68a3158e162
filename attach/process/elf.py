"""Exported symbols of an ELF image, as it is loaded in a process.

Reading the image from memory needs no file, so it works for one that was deleted or replaced, that
lies in another mount namespace, or that we may not open.
"""

import struct
from collections.abc import Iterator

from stillframe.attach.errors import TornRead
from stillframe.attach.process.elf_headers import DYNAMIC, LOAD, NOTES, build_id_among, segments_of_binary
from stillframe.attach.process.memory import PAGE, Memory

_HASH, _STRINGS, _SYMBOLS, _GNU_HASH = 4, 5, 6, 0x6FFFFEF5
_PLT_SIZE, _RELOCATIONS, _RELOCATIONS_SIZE, _PLT_RELOCATIONS = 2, 7, 8, 23
_VERSIONS = 0x6FFFFFF0
_TLS_DESCRIPTOR = 36  # on x86-64
_SYMBOL = struct.Struct("<I2xHQ8x")  # name, section, value
_FUNCTION, _INDIRECT = 2, 10
_MAX_ENTRIES = 1024
_MAX_SECTION = 16 << 20


class Image:
    def __init__(self, memory: Memory, start: int) -> None:
        """Raises TornRead if there is no dynamic ELF image at `start`."""
        self._memory = memory
        segments = segments_of_binary(lambda at, size: memory.read(start + at, size))
        self._loads = [(each.start, each.stored, each.size) for each in segments if each.type == LOAD]
        self._notes = [(each.start, each.stored) for each in segments if each.type == NOTES]
        dynamic = next((each.start for each in segments if each.type == DYNAMIC), None)
        if not self._loads or dynamic is None:
            raise TornRead(start)
        self._bias = start - self._loads[0][0] // PAGE * PAGE
        self._numbers: dict[int, int] = {}
        for entry in range(self._bias + dynamic, self._bias + dynamic + 16 * _MAX_ENTRIES, 16):
            tag, value = struct.unpack("<QQ", memory.read(entry, 16))
            if not tag:
                break
            self._numbers[tag] = value
        # glibc's loader relocates the addresses among these in place, and musl's does not.
        self._tables = {tag: value + self._bias * (value < start) for tag, value in self._numbers.items()}
        if _SYMBOLS not in self._tables or _STRINGS not in self._tables:
            raise TornRead(start)

    def symbol(self, name: str) -> int | None:
        """The address of a symbol that this image defines."""
        found = self._find(name)
        return self._bias + found[1] if found else None

    def why_not_callable(self, name: str) -> str | None:
        found = self._find(name)
        kind = self._memory.byte(self._tables[_SYMBOLS] + found[0] * _SYMBOL.size + 4) & 0xF if found else _FUNCTION
        return {_FUNCTION: None, _INDIRECT: "only chooses among versions for this CPU"}.get(kind, "is not a function")

    def build_id(self) -> str:
        return build_id_among(self._memory.read(self._bias + at, min(size, PAGE)) for at, size in self._notes)

    def thread_local(self, name: str) -> tuple[int, int] | None:
        """Where a thread-local variable is: its module's index in each thread's vector, and its offset in that block.

        The loader left both in the variable's TLS descriptor. With module 0, the offset is from the thread pointer.
        """
        if not (found := self._find(name)):
            return None
        word = self._memory.word
        for table, size in (_PLT_RELOCATIONS, _PLT_SIZE), (_RELOCATIONS, _RELOCATIONS_SIZE):
            data = self._memory.read(self._tables.get(table, 0), min(self._numbers.get(size, 0), _MAX_SECTION))
            at = data.find(struct.pack("<II", _TLS_DESCRIPTOR, found[0]))
            if at % 24 == 8:  # the second word of a relocation
                argument = word(self._bias + struct.unpack_from("<Q", data, at - 8)[0] + 8)
                return (0, argument) if argument >> 63 else (word(argument), word(argument + 8))
        return None

    def _find(self, name: str) -> tuple[int, int] | None:
        """A symbol's index and value."""
        for index in self._gnu_chain(name) if _GNU_HASH in self._tables else self._sysv_chain(name):
            entry = self._memory.read(self._tables[_SYMBOLS] + index * _SYMBOL.size, _SYMBOL.size)
            text, section, value = _SYMBOL.unpack(entry)
            if section and self._memory.holds_c_string(self._tables[_STRINGS] + text, name):
                # A version with its top bit set is hidden: it is kept only for programs that were linked long ago.
                versions = self._tables.get(_VERSIONS)
                if versions is None or self._memory.byte(versions + 2 * index + 1) < 0x80:
                    return index, value
        return None

    def zeroed_data(self) -> bytes:
        """The current contents of .bss."""
        address, in_file, in_memory = self._loads[-1]
        size = min(max(in_memory - in_file, 0), _MAX_SECTION)
        return self._memory.read(self._bias + address + in_file, size)

    def _number(self, table: int, index: int) -> int:
        return int.from_bytes(self._memory.read(table + 4 * index, 4), "little")

    def _gnu_chain(self, name: str) -> Iterator[int]:
        table = self._tables[_GNU_HASH]
        bucket_count, first, filter_words = struct.unpack("<III", self._memory.read(table, 12))
        buckets = table + 16 + 8 * filter_words
        digest = 5381
        for byte in name.encode():
            digest = (digest * 33 + byte) & 0xFFFFFFFF
        start = self._number(buckets, digest % bucket_count) if bucket_count else 0
        for index in range(start, start + _MAX_ENTRIES) if start else ():
            link = self._number(buckets, bucket_count + index - first)
            if link | 1 == digest | 1:
                yield index
            if link & 1:
                return

    def _sysv_chain(self, name: str) -> Iterator[int]:
        table = self._tables.get(_HASH)
        if table is None or not (bucket_count := self._number(table, 0)):
            return
        digest = 0
        for byte in name.encode():
            digest = (digest << 4) + byte
            digest = (digest ^ digest >> 24 & 0xF0) & 0x0FFFFFFF
        index = self._number(table, 2 + digest % bucket_count)
        for _ in range(_MAX_ENTRIES):
            if not index:
                return
            yield index
            index = self._number(table, 2 + bucket_count + index)
