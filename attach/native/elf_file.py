"""The headers, sections and notes of an ELF file. Nothing in them is trusted."""

import os
import struct
import zlib
from collections.abc import Callable
from typing import NamedTuple

from stillframe.attach.process.elf_headers import (
    HEADER_SIZE,
    MAX_SEGMENTS,
    Header,
    Segment,
    build_id_among,
    segments_of_binary,
)

SYMTAB, DYNSYM, _NOTE_SECTION = 2, 11, 7  # kinds of section
MAX_NOTES = 4096

_SECTION = struct.Struct("<II16xQQI20x")
_MAX_SECTION_NAMES = 1 << 20
_MAX_EMBEDDED = 32 << 20
_MAX_DECOMPRESSOR = 80 << 20  # xz's highest preset needs 65 MB of addresses, and touches only what it fills
_MAX_CHECKSUMMED = 512 << 20
_CHUNK = 1 << 18

Read = Callable[[int, int], bytes]  # gives exactly that many bytes from that position, or raises


class BadElf(Exception):
    """The bytes are not those of a sound ELF image."""


class Section(NamedTuple):
    name: int
    kind: int
    offset: int
    size: int
    link: int


def read_segments(read: Read) -> list[Segment]:
    if not (segments := segments_of_binary(read)):
        raise BadElf
    return segments


class ElfFile:
    """Its methods raise BadElf or OSError."""

    def __init__(self, size: int, read: Read) -> None:
        self.size, self._read = size, read
        read_segments(self.read)
        header = Header.parse(self.read(0, HEADER_SIZE))
        table, count, self._names = header.sections_at, header.section_count, header.section_names
        self.sections = [Section(*fields) for fields in _SECTION.iter_unpack(self.read(table, count * _SECTION.size))]

    @classmethod
    def of_descriptor(cls, descriptor: int) -> "ElfFile":
        return cls(os.fstat(descriptor).st_size, lambda offset, size: os.pread(descriptor, size, offset))

    def read(self, offset: int, size: int) -> bytes:
        """Reads nothing past the stated size, which is 0 for the files of /proc that a read would change."""
        if offset + size > self.size or len(data := self._read(offset, size)) != size:
            raise BadElf
        return data

    def of_kind(self, kind: int) -> Section | None:
        return next((section for section in self.sections if section.kind == kind), None)

    def section(self, index: int) -> Section:
        if index >= len(self.sections):
            raise BadElf
        return self.sections[index]

    def build_id(self) -> str:
        """From the sections, because a debug file keeps the list of segments without their contents."""
        notes = [section for section in self.sections if section.kind == _NOTE_SECTION][:MAX_SEGMENTS]
        return build_id_among(self.read(at, min(size, MAX_NOTES)) for _, _, at, size, _ in notes)

    def debug_link(self) -> tuple[str, int] | None:
        """The name and the checksum of the file to which the symbols were moved."""
        if not (data := self._named(b".gnu_debuglink", 512)):
            return None
        return os.path.basename(os.fsdecode(data.partition(b"\0")[0])), int.from_bytes(data[-4:], "little")

    def checksum(self) -> int:
        if self.size > _MAX_CHECKSUMMED:
            raise BadElf
        value = 0
        for offset in range(0, self.size, _CHUNK):
            value = zlib.crc32(self.read(offset, min(_CHUNK, self.size - offset)), value)
        return value

    def embedded(self) -> "ElfFile | None":
        """The compressed file in which Fedora and RHEL keep the functions that `.dynsym` lacks (MiniDebugInfo)."""
        if not (packed := self._named(b".gnu_debugdata", _MAX_EMBEDDED)):
            return None
        try:
            import lzma  # a Python can be built without it
        except ImportError:
            return None
        try:
            data = lzma.LZMADecompressor(memlimit=_MAX_DECOMPRESSOR).decompress(packed, _MAX_EMBEDDED)
        except lzma.LZMAError:
            raise BadElf from None
        return ElfFile(len(data), lambda offset, size: data[offset : offset + size])

    def _named(self, name: bytes, limit: int) -> bytes:
        listed = self.section(self._names)
        names = self.read(listed.offset, min(listed.size, _MAX_SECTION_NAMES))
        found = next((each for each in self.sections if names.startswith(name + b"\0", each.name)), None)
        return self.read(found.offset, found.size) if found and found.size <= limit else b""
