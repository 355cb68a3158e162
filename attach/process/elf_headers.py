"""The ELF header and the program headers, with which a core and a binary both begin, and the build id."""

import struct
from collections.abc import Callable, Iterable
from typing import NamedTuple

MAGIC = b"\x7fELF"
HEADER_SIZE = 64
LOAD, DYNAMIC, NOTES, UNWIND_INDEX = 1, 2, 4, 0x6474E550  # types of segment
MAX_SEGMENTS = 256  # in a binary
_EXECUTABLE, _WRITABLE, _READABLE = 1, 2, 4
_HEADER = struct.Struct("<4x2s10xHH12xQQ8xH2xHH")
_SEGMENT = struct.Struct("<IIQQ8xQQ8x")
SEGMENT_SIZE = _SEGMENT.size
_BUILD_ID = struct.pack("<I", 3) + b"GNU\0"  # a note's type and owner; the sizes of owner and contents come before


class Header(NamedTuple):
    encoding: bytes  # the size of a word, and the order of its bytes
    type: int
    machine: int
    segments_at: int
    sections_at: int
    segment_count: int
    section_count: int
    section_names: int  # the index of the section that has them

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

    @property
    def is_code(self) -> bool:
        return self.type == LOAD and self.is_executable


def parse_segments(table: bytes) -> list[Segment]:
    """Leaves out a last entry that is not whole."""
    return [*map(Segment._make, _SEGMENT.iter_unpack(table[: len(table) - len(table) % SEGMENT_SIZE]))]


def segments_of_binary(read: Callable[[int, int], bytes]) -> list[Segment]:
    """`read` takes a distance from the header, and a size. There are no segments unless it is 64-bit little-endian."""
    header = Header.parse(start := read(0, HEADER_SIZE))
    if not start.startswith(MAGIC + b"\2\1") or header.segment_count > MAX_SEGMENTS:
        return []
    return parse_segments(read(header.segments_at, header.segment_count * SEGMENT_SIZE))


def build_id_among(notes: Iterable[bytes]) -> str:
    """The build id in the contents of a binary's note segments or sections, in hex. It is empty if there is none."""
    for each in notes:
        if (at := each.find(_BUILD_ID, 8)) >= 0:
            return each[at + 8 :][: int.from_bytes(each[at - 4 : at], "little")].hex()
    return ""


def without_sections(header: bytes) -> bytes:
    """The header, less the fields that locate its sections. `strip` changes those, and nothing that runs."""
    return header[:40] + header[48:58]
