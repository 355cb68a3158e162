"""A core file's segments, and the memory that it holds itself."""

import errno
import os
from bisect import bisect_right
from collections.abc import Iterator
from itertools import pairwise

from stillframe.attach.errors import AttachError, TornRead
from stillframe.attach.process.core.formats import objection_to
from stillframe.attach.process.elf_headers import (
    HEADER_SIZE,
    LOAD,
    NOTES,
    SEGMENT_SIZE,
    Header,
    Segment,
    parse_segments,
)
from stillframe.attach.process.memory import PAGE, Descriptor, Memory
from stillframe.attach.process.rooted import reopen_regular

_MANY = 0xFFFF  # PN_XNUM: the true count of segments is in the first section header
_MAX_SEGMENTS = 1 << 21


class CoreFile(Memory):
    def __init__(self, path: str) -> None:
        self.path = path
        try:
            self._descriptor = reopen_regular(Descriptor(os.open(path, os.O_PATH)), path)
        except OSError as error:
            remedy = "Save the core to a file, and give that" if error.errno == errno.EINVAL else "Check the path"
            remedy = "Run as its owner" if isinstance(error, PermissionError) else remedy
            raise AttachError(f"cannot read {path}: {error.strerror}. {remedy}.") from None
        self.size = os.fstat(self._descriptor).st_size
        if objection := objection_to(path, start := self.bytes_at(0, HEADER_SIZE)):
            raise AttachError(f"{path} {objection}")
        segments = self._segments(Header.parse(start))
        self.notes = [each for each in segments if each.type == NOTES]
        # With the setting kernel.core_sort_vma, the kernel orders them by size.
        self.loads = sorted((each for each in segments if each.type == LOAD and each.size), key=lambda x: x.start)
        self._starts = [each.start for each in self.loads]
        stored = sorted((each.offset, each.offset + each.stored) for each in self.notes + self.loads if each.stored)
        for ranges in stored, ((each.start, each.end) for each in self.loads):
            if any(end > start for (_, end), (start, _) in pairwise(ranges)):
                raise self.damaged("its segments overlap")
        self.full_size = stored[-1][1] if stored else 0

    @property
    def is_cut_off(self) -> bool:
        return self.size < self.full_size

    def damaged(self, how: str) -> AttachError:
        return AttachError(f"{self.path} is damaged: {how}. Copy it again, or take another core.")

    def bytes_at(self, offset: int, size: int) -> bytes:
        """Fewer than `size`, if the file ends sooner."""
        return os.pread(self._descriptor, min(size, self.size - offset), offset) if offset < self.size else b""

    def _segments(self, header: Header) -> list[Segment]:
        count = header.segment_count
        if count == _MANY:
            # The kernel puts that section header last, so a cut-off core lacks it. Its notes follow the table, though.
            if counted := self.bytes_at(header.sections_at + 44, 4):
                count = int.from_bytes(counted, "little")
            elif first := parse_segments(self.bytes_at(header.segments_at, SEGMENT_SIZE)):
                count = (first[0].offset - header.segments_at) // SEGMENT_SIZE
        if not 0 < count <= _MAX_SEGMENTS:
            raise self.damaged(f"it claims to have {count} segments")
        segments = parse_segments(self.bytes_at(header.segments_at, count * SEGMENT_SIZE))
        if len(segments) < count:
            raise AttachError(f"{self.path} is cut off within its header. Copy it again, or take another core.")
        return segments

    def segment_at(self, address: int) -> Segment | None:
        index = bisect_right(self._starts, address) - 1
        return self.loads[index] if index >= 0 and address < self.loads[index].end else None

    def has_lost(self, address: int) -> bool:
        """Whether the address is in the part that is cut off."""
        segment = self.segment_at(address)
        return bool(segment and self.size - segment.offset <= address - segment.start < segment.stored)

    def piece(self, address: int, size: int) -> bytes | None:
        """Some of the bytes at an address, or None if its writer left them out. Raises TornRead if they are cut off."""
        segment = self.segment_at(address)
        if not segment or (into := address - segment.start) >= segment.stored:
            return None
        if not (data := self.bytes_at(segment.offset + into, min(size, segment.stored - into))):
            raise TornRead(address)
        return data

    def read(self, address: int, size: int) -> bytes:
        data = b""
        while len(data) < size:
            if not (more := self.piece(address + len(data), size - len(data))):
                raise TornRead(address + len(data))
            data += more
        return data

    def filled_ranges(self, segment: Segment) -> Iterator[tuple[int, int]]:
        """A segment's addresses, without the holes that the kernel leaves in the file for untouched pages."""
        into, size = 0, min(segment.stored, segment.size, self.size - segment.offset) // PAGE * PAGE
        while into < size:
            try:
                first = os.lseek(self._descriptor, segment.offset + into, os.SEEK_DATA) - segment.offset
                last = os.lseek(self._descriptor, segment.offset + first, os.SEEK_HOLE) - segment.offset
            except OSError as error:
                if error.errno == errno.ENXIO:  # the rest is one hole
                    return
                first, last = into, size
            first, into = first // PAGE * PAGE, min(last + -last % PAGE, size)
            if first < into:
                yield segment.start + first, segment.start + into
