"""The ELF header and the program headers, with which a core and a binary both begin."""

import struct
from typing import NamedTuple

MAGIC = b"\x7fELF"
HEADER_SIZE = 64
LOAD, NOTES = 1, 4
_EXECUTABLE, _WRITABLE, _READABLE = 1, 2, 4
_HEADER = struct.Struct("<4x2s10xHH12xQQ8xH6x")
_SEGMENT = struct.Struct("<IIQQ8xQQ8x")
SEGMENT_SIZE = _SEGMENT.size


class Header(NamedTuple):
    encoding: bytes  # the size of a word, and the order of its bytes
    type: int
    machine: int
    segments_at: int
    sections_at: int
    segment_count: int

    @classmethod
    def parse(cls, data: bytes) -> "Header":
        return cls(*_HEADER.unpack_from(data))


class Segment(NamedTuple):
    type: int
    flags: int
    offset: int
    start: int
    stored: int  # how many of its first bytes the file should have
    size: int

    @property
    def end(self) -> int:
        return self.start + self.size

    @property
    def is_readable(self) -> bool:
        return bool(self.flags & _READABLE)

    @property
    def is_writable(self) -> bool:
        return bool(self.flags & _WRITABLE)

    @property
    def is_executable(self) -> bool:
        return bool(self.flags & _EXECUTABLE)


def parse_segments(table: bytes) -> list[Segment]:
    """Leaves out a last entry that is not whole."""
    return [*map(Segment._make, _SEGMENT.iter_unpack(table[: len(table) - len(table) % SEGMENT_SIZE]))]


def without_sections(header: bytes) -> bytes:
    """The header, less the fields that locate its sections. `strip` changes those, and nothing that runs."""
    return header[:40] + header[48:58]
