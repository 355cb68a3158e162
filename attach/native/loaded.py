"""An ELF image as a process has it loaded: what its memory says of it, and whether a file is the one it came from."""

import struct
from contextlib import suppress

from stillframe.attach.errors import AttachError
from stillframe.attach.native import elf_file
from stillframe.attach.native.elf_file import BadElf, ElfFile, read_segments
from stillframe.attach.native.symbol_table import MAX_ENTRIES, SymbolTable
from stillframe.attach.process.elf_headers import (
    DYNAMIC,
    HEADER_SIZE,
    LOAD,
    NOTES,
    UNWIND_INDEX,
    Segment,
    build_id_among,
)
from stillframe.attach.process.memory import PAGE, Memory
from stillframe.attach.process.view import DELETED, Mapping, ProcessView

_HASH, _STRINGS, _SYMBOLS, _STRINGS_SIZE, _GNU_HASH = 4, 5, 6, 10, 0x6FFFFEF5
_MAX_DYNAMIC = 16 * 1024
_MAX_CHAIN = 1024
_MAX_COMPARED = 256 << 10


class LoadedImage:
    def __init__(self, mapping: Mapping, head: bytes, process: ProcessView | None) -> None:
        self.mapping, self._head = mapping, head
        self.segments: list[Segment] = []
        self._memory: Memory | None = None
        with suppress(AttachError, OSError):  # the process may have ended, or have something else there by now
            if process and (memory := process.memory()).read(mapping.start, len(head)) == head:
                self._memory = memory
        with suppress(BadElf):
            self.segments = read_segments(self._read)

    def _read(self, offset: int, size: int) -> bytes:
        """Reads at a distance from the ELF header."""
        if offset >= 0 and offset + size <= len(self._head):
            return self._head[offset : offset + size]
        with suppress(AttachError):
            if self._memory:
                return self._memory.read(self.mapping.start + offset, size)
        raise BadElf

    def _read_at(self, address: int, size: int) -> bytes:
        """Reads at a link-time address."""
        return self._read(address - _base(self.segments), size)

    def build_id(self) -> str:
        for segment in self.segments:
            with suppress(BadElf):
                if segment.type == NOTES:
                    notes = self._read_at(segment.start, min(segment.stored, elf_file.MAX_NOTES))
                    if found := build_id_among([notes]):
                        return found
        return ""

    def came_from(self, file: ElfFile) -> bool:
        """Whether the file has the same first page, and the same build id or else the same code.

        Only the first page is left of a process that has ended. It has the size of every segment, and usually the build
        id. Without one it is accepted for a file that the process still had in place, but not for a deleted one.
        """
        segments = read_segments(file.read)
        base, first = _base(segments), next(each for each in segments if each.type == LOAD)
        # patchelf can put the dynamic section, which the loader changes, into the first page.
        size = HEADER_SIZE if first.is_writable else min(len(self._head), file.size)
        if file.read(0, size) != self._head[:size]:
            return False
        is_whole = size > HEADER_SIZE
        if not is_whole and segments != self.segments:
            return False
        compared = False
        for segment in _witnesses(file, segments):
            stored = file.read(segment.offset, min(segment.stored, _MAX_COMPARED))
            with suppress(BadElf):
                if self._read(segment.start - base, len(stored)) != stored:
                    return False
                compared = True
        return compared or (is_whole and not self.mapping.path.endswith(DELETED))

    def exports(self) -> SymbolTable:
        """`.dynsym`, which is loaded with the code. Raises BadElf if it cannot be read."""
        dynamic = next((segment for segment in self.segments if segment.type == DYNAMIC), None)
        if not dynamic:
            raise BadElf
        tags: dict[int, int] = {}
        for tag, value in struct.iter_unpack(
            "<QQ", self._read_at(dynamic.start, min(dynamic.size, _MAX_DYNAMIC) & ~15)
        ):
            if not tag:
                break
            tags[tag] = value
        if not tags.keys() >= {_SYMBOLS, _STRINGS, _STRINGS_SIZE}:
            raise BadElf
        # glibc's loader relocates the addresses among these in place, and musl's does not.
        bias = self.mapping.start - _base(self.segments)
        tables = {tag: value - bias * (value >= self.mapping.start) for tag, value in tags.items()}
        return SymbolTable(self._read_at, tables[_SYMBOLS], self._count(tables), tables[_STRINGS], tags[_STRINGS_SIZE])

    def _count(self, tables: dict[int, int]) -> int:
        """Only the hash table tells how many symbols there are. In GNU's, the last is at the end of the last chain."""
        if _HASH in tables:
            return int.from_bytes(self._read_at(tables[_HASH] + 4, 4), "little")
        if _GNU_HASH not in tables:
            raise BadElf
        bucket_count, first, filter_words = struct.unpack("<III", self._read_at(tables[_GNU_HASH], 12))
        if not 0 < bucket_count <= MAX_ENTRIES:
            raise BadElf
        buckets = tables[_GNU_HASH] + 16 + 8 * filter_words
        last = max(memoryview(self._read_at(buckets, 4 * bucket_count)).cast("I"))
        for index in range(last, last + _MAX_CHAIN) if last else ():
            if self._read_at(buckets + 4 * (bucket_count + index - first), 1)[0] & 1:
                return index + 1
        raise BadElf


def _base(segments: list[Segment]) -> int:
    """The link-time address of the ELF header."""
    for segment in segments:
        if segment.type == LOAD:
            return segment.start // PAGE * PAGE
    raise BadElf


def _witnesses(file: ElfFile, segments: list[Segment]) -> list[Segment]:
    """The parts that tell one build from another: the note with the build id, or else the functions and their index."""
    for each in segments:
        if each.type == NOTES and build_id_among([file.read(each.offset, min(each.stored, elf_file.MAX_NOTES))]):
            return [each]
    code = [each for each in segments if each.is_code]
    return code[:1] + [each for each in segments if each.type == UNWIND_INDEX][:1]
