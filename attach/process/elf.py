"""Exported symbols of an ELF image, as it is loaded in a process.

Reading the image from memory needs no file, so it works for one that was deleted or replaced, that
lies in another mount namespace, or that we may not open.
"""

import struct
from collections.abc import Iterable, Iterator

from stillframe.attach.errors import TornRead
from stillframe.attach.process.memory import PAGE, Memory

_MAGIC = b"\x7fELF\x02\x01"  # 64 bits, little-endian
_LOAD, _DYNAMIC, _NOTES = 1, 2, 4
_BUILD_ID = struct.pack("<I", 3) + b"GNU\0"  # a note's type and owner; the sizes of owner and contents come before
_HASH, _STRINGS, _SYMBOLS, _GNU_HASH = 4, 5, 6, 0x6FFFFEF5
_PLT_SIZE, _RELOCATIONS, _RELOCATIONS_SIZE, _PLT_RELOCATIONS = 2, 7, 8, 23
_VERSIONS = 0x6FFFFFF0
_TLS_DESCRIPTOR = 36  # on x86-64
_SEGMENT = struct.Struct("<I12xQ8xQQ8x")  # type, address, size in the file, size in memory
_SYMBOL = struct.Struct("<I2xHQ8x")  # name, section, value
_FUNCTION, _INDIRECT = 2, 10
_MAX_SEGMENTS = 256
_MAX_ENTRIES = 1024
_MAX_SECTION = 16 << 20


def build_id_among(segments: Iterable[bytes]) -> str:
    """The build id in the contents of an image's note segments, in hex. It is empty if there is none."""
    for notes in segments:
        if (at := notes.find(_BUILD_ID)) >= 8:
            return notes[at + 8 :][: int.from_bytes(notes[at - 4 : at], "little")].hex()
    return ""


class Image:
    def __init__(self, memory: Memory, start: int) -> None:
        """Raises TornRead if there is no dynamic ELF image at `start`."""
        self._memory = memory
        header = memory.read(start, 64)
        table, count = struct.unpack_from("<Q16xH", header, 32)
        if not header.startswith(_MAGIC) or count > _MAX_SEGMENTS:
            raise TornRead(start)
        segments = list(_SEGMENT.iter_unpack(memory.read(start + table, count * _SEGMENT.size)))
        self._loads = [segment[1:] for segment in segments if segment[0] == _LOAD]
        self._notes = [segment[1:3] for segment in segments if segment[0] == _NOTES]
        dynamic = next((segment[1] for segment in segments if segment[0] == _DYNAMIC), None)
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
