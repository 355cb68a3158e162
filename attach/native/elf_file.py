"""The headers, sections and notes of an ELF file. Nothing in them is trusted."""

import os
import struct
import zlib
from collections.abc import Callable
from typing import NamedTuple

LOAD, DYNAMIC, NOTES, UNWIND_INDEX = 1, 2, 4, 0x6474E550  # kinds of segment
_EXECUTABLE, WRITABLE = 1, 2  # a segment's flags
SYMTAB, DYNSYM, _NOTE_SECTION = 2, 11, 7  # kinds of section
MAX_NOTES = 4096

_MAGIC = b"\x7fELF\x02\x01"  # 64 bits, little-endian
_HEADER = struct.Struct("<32xQQ8xH2xHH")
_SEGMENT = struct.Struct("<IIQQ8xQQ8x")
_SECTION = struct.Struct("<II16xQQI20x")
_BUILD_ID = struct.pack("<I", 3) + b"GNU\0"  # a note's type and owner; the sizes of owner and contents come before
_MAX_SEGMENTS = 256
_MAX_SECTION_NAMES = 1 << 20
_MAX_EMBEDDED = 32 << 20
_MAX_DECOMPRESSOR = 80 << 20  # xz's highest preset needs 65 MB of addresses, and touches only what it fills
_MAX_CHECKSUMMED = 512 << 20
_CHUNK = 1 << 18

Read = Callable[[int, int], bytes]  # gives exactly that many bytes from that position, or raises


class BadElf(Exception):
    """The bytes are not those of a sound ELF image."""


class Segment(NamedTuple):
    kind: int
    flags: int
    offset: int
    address: int
    file_size: int
    size: int

    @property
    def is_code(self) -> bool:
        return self.kind == LOAD and bool(self.flags & _EXECUTABLE)


class Section(NamedTuple):
    name: int
    kind: int
    offset: int
    size: int
    link: int


def _header(read: Read) -> tuple[int, int, int, int, int]:
    """Where the segments and the sections are listed, how many each list has, and which section has the names."""
    if not (header := read(0, _HEADER.size)).startswith(_MAGIC):
        raise BadElf
    return _HEADER.unpack(header)


def read_segments(read: Read) -> list[Segment]:
    table, _, count, _, _ = _header(read)
    if count > _MAX_SEGMENTS:
        raise BadElf
    return [Segment(*fields) for fields in _SEGMENT.iter_unpack(read(table, count * _SEGMENT.size))]


def find_build_id(notes: bytes) -> str:
    at = notes.find(_BUILD_ID, 8)
    return notes[at + 8 :][: int.from_bytes(notes[at - 4 : at], "little")].hex() if at >= 0 else ""


class ElfFile:
    """Its methods raise BadElf or OSError."""

    def __init__(self, size: int, read: Read) -> None:
        self.size, self._read = size, read
        _, table, _, count, self._names = _header(self.read)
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
        notes = [section for section in self.sections if section.kind == _NOTE_SECTION][:_MAX_SEGMENTS]
        return next(
            filter(None, (find_build_id(self.read(at, min(size, MAX_NOTES))) for _, _, at, size, _ in notes)), ""
        )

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
