"""The programs and libraries that a core names, which have the code and the constants that it leaves out."""

import os
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import cached_property

from stillframe.attach.errors import OutOfDescriptors, TornRead
from stillframe.attach.process.core.file import CoreFile
from stillframe.attach.process.core.notes import MappedFile
from stillframe.attach.process.elf_headers import (
    HEADER_SIZE,
    LOAD,
    NOTES,
    SEGMENT_SIZE,
    Header,
    Segment,
    build_id_among,
    segments_of_binary,
    without_sections,
)
from stillframe.attach.process.memory import PAGE, Descriptor
from stillframe.attach.process.view import DELETED


class Binary:
    """One loaded ELF file. All that describes it comes from the core, and its file is opened only when needed."""

    def __init__(self, core: CoreFile, first: MappedFile, open_file: Callable[[str], Descriptor]) -> None:
        """Raises TornRead unless the core has an ELF header for this mapping."""
        self.path, self._start, self._core, self._open_file = first.path, first.start, core, open_file
        self.problem: str | None = None  # why its file cannot be used, once that has been needed
        header = Header.parse(core.read(first.start, HEADER_SIZE))
        self._table = header.segments_at, header.segment_count * SEGMENT_SIZE
        segments = segments_of_binary(lambda at, size: core.read(first.start + at, size))
        self._notes = [each for each in segments if each.type == NOTES]
        self._loads = [each for each in segments if each.type == LOAD]
        if not self._loads:
            raise TornRead(first.start)
        self._bias = first.start - self._loads[0].start // PAGE * PAGE

    def segment_at(self, address: int, offset: int) -> Segment | None:
        """The segment for which the loader maps this offset of the file here. A later one replaces a shared page."""
        page = (address - self._bias) // PAGE * PAGE
        covering = (each for each in reversed(self._loads) if each.start - PAGE < page < each.start + each.stored)
        found = next(covering, None)
        return found if found and address - self._bias - found.start == offset - found.offset else None

    def constants(self, address: int, offset: int, size: int) -> bytes:
        """Some bytes from the file, or none if the process may have changed them or the file cannot be used."""
        segment = self.segment_at(address, offset)
        if not segment or segment.is_writable or self.descriptor is None:
            return b""
        end = segment.offset + segment.stored
        size = min(size, end + -end % PAGE - offset)  # the last page is mapped whole, with zeros past the file's end
        return os.pread(self.descriptor, size, offset).ljust(size, b"\0") if size > 0 else b""

    @cached_property
    def descriptor(self) -> Descriptor | None:
        """Of its file, provided that this is the one that the process had loaded."""
        is_deleted = self.path.endswith(DELETED)
        try:
            found = self._open_file(self.path.removesuffix(DELETED))
            self.problem = self._difference(found)
        except (FileNotFoundError, NotADirectoryError):
            self.problem = "was deleted while the process ran" if is_deleted else "is missing"
        except OSError as error:
            if error.errno in OutOfDescriptors.NUMBERS:
                raise OutOfDescriptors from None
            self.problem = f"cannot be read: {error.strerror}"
        if not self.problem:
            return found
        self.problem += f" (the process had build id {self._build_id})" * bool(self._build_id)
        return None

    def _difference(self, file: int) -> str | None:
        # The files of /proc claim to be empty, so none is read: reading some of them has effects.
        size = os.fstat(file).st_size
        for offset, held in self._evidence():
            found = os.pread(file, len(held), offset) if offset + len(held) <= size else b""
            if offset == 0 and self._build_id:
                held, found = without_sections(held), without_sections(found)
            if found != held:
                return "is not the file that the process had loaded"
        return "is cut off" if any(each.offset + each.stored > size for each in self._loads) else None

    def _evidence(self) -> Iterator[tuple[int, bytes]]:
        """What the core has of the file, by offset: its first page, less anything writable, and its notes."""
        first = self._loads[0]
        yield 0, self._core.read(self._start, HEADER_SIZE)
        yield self._table[0], self._core.read(self._start + self._table[0], self._table[1])
        if not first.is_writable and (size := min(first.offset + first.stored, PAGE) - HEADER_SIZE) > 0:
            yield HEADER_SIZE, self._core.read(self._start + HEADER_SIZE, size)
        yield from self._held_notes()

    def _held_notes(self) -> Iterator[tuple[int, bytes]]:
        """They are in the first page, unless patchelf has moved them to a segment at the end of the file."""
        for notes in self._notes:
            with suppress(TornRead):
                yield notes.offset, self._core.read(self._bias + notes.start, min(notes.stored, PAGE))

    @cached_property
    def _build_id(self) -> str:
        return build_id_among(notes for _, notes in self._held_notes())
