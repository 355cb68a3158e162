"""A core file, laid over the binaries that it names, as a ProcessView."""

import errno
import os
from bisect import bisect_right
from collections.abc import Iterator
from contextlib import suppress
from functools import cached_property

from stillframe.attach.errors import AttachError, TornRead
from stillframe.attach.process.core.binaries import Binary
from stillframe.attach.process.core.file import CoreFile
from stillframe.attach.process.core.notes import MappedFile, Notes
from stillframe.attach.process.core.registers import Registers
from stillframe.attach.process.core.signals import fatal_signal
from stillframe.attach.process.memory import Descriptor, Memory
from stillframe.attach.process.rooted import open_beneath
from stillframe.attach.process.view import DELETED, Identity, Mapping, ProcessView

# In the C library's thread descriptor: musl's links in its ring of threads, and where each library has the thread's id.
_MUSL_PREVIOUS, _MUSL_NEXT, _MUSL_TID, _GLIBC_TID = 16, 24, 48, 720
_MAX_TID = 1 << 22


class CoreProcess(ProcessView, Memory):
    def __init__(self, path: str, sysroot: str | None = None) -> None:
        self.file, self.sysroot = CoreFile(path), sysroot
        self.notes = Notes(self.file)
        if not self.notes.registers:
            raise self._without_threads()
        try:
            self._root = Descriptor(os.open(sysroot or "/", os.O_PATH | os.O_DIRECTORY))
        except OSError as error:
            raise AttachError(f"cannot use {sysroot} as the sysroot: {error.strerror}. Give a directory.") from None
        self.pid = self.notes.pid or min(self.notes.registers)
        self.signal = fatal_signal(self.notes, self.file)
        self._starts = [each.start for each in self.notes.files]
        self._binaries = dict(self._binary_of_each_mapping())

    def _without_threads(self) -> AttachError:
        file = self.file
        if not file.is_cut_off:
            return file.damaged("it lists no threads")
        is_gcore = file.notes and file.loads and file.notes[0].offset > file.loads[0].offset
        return AttachError(
            f"{file.path} is cut off after {file.size:,} of {file.full_size:,} bytes, before its lists of threads and "
            f"binaries{', which gcore writes last' * bool(is_gcore)}. Its memory cannot be understood without them. "
            "Copy it again, or take another core where there is room."
        )

    def _binary_of_each_mapping(self) -> Iterator[tuple[MappedFile, Binary]]:
        """A file may be loaded twice, and a small one has its first page mapped again as the start of its data."""
        latest: dict[str, Binary] = {}
        for mapped in self.notes.files:
            binary = latest.get(mapped.path)
            if mapped.offset == 0 and not (binary and binary.segment_at(mapped.start, 0)):
                latest.pop(mapped.path, None)
                with suppress(TornRead):
                    latest[mapped.path] = Binary(self.file, mapped, self.open_file)
            if mapped.path in latest:
                yield mapped, latest[mapped.path]

    @property
    def has_essentials(self) -> bool:
        """False if the process's coredump_filter has kept its private memory or its binaries' headers out."""
        return bool(self._binaries) and any(each.is_writable and each.stored for each in self.file.loads)

    def unusable_files(self) -> dict[str, str]:
        """What is wrong with each binary that has been needed so far, by its path."""
        return {each.path.removesuffix(DELETED): each.problem for each in self._binaries.values() if each.problem}

    def _mapped_at(self, address: int) -> MappedFile | None:
        index = bisect_right(self._starts, address) - 1
        return self.notes.files[index] if index >= 0 and address < self.notes.files[index].end else None

    def memory(self) -> Memory:
        return self

    def read(self, address: int, size: int) -> bytes:
        pieces = []
        while size > 0:
            if not (piece := self.file.piece(address, size) or self._from_binary(address, size)):
                raise TornRead(address)
            pieces.append(piece)
            address, size = address + len(piece), size - len(piece)
        return b"".join(pieces)

    def _from_binary(self, address: int, size: int) -> bytes:
        mapped, segment = self._mapped_at(address), self.file.segment_at(address)
        if not mapped or mapped not in self._binaries or (segment and segment.is_writable):
            return b""
        offset = mapped.offset + address - mapped.start
        return self._binaries[mapped].constants(address, offset, min(size, mapped.end - address))

    def mappings(self) -> list[Mapping]:
        return list(self._mappings)

    @cached_property
    def _mappings(self) -> list[Mapping]:
        found = []
        for each in self.file.loads:
            if each.is_readable and not self._mapped_at(each.start):
                name = "[vdso]" * (each.start == self.notes.vdso)
                found.append(Mapping(each.start, each.end, 0, name, each.is_executable, each.is_writable))
        for mapped in self.notes.files:
            # gcore has no segment for a mapping that it leaves out, so the binary's own header gives the permissions.
            segment, binary = self.file.segment_at(mapped.start), self._binaries.get(mapped)
            segment = segment or (binary.segment_at(mapped.start, mapped.offset) if binary else None)
            if segment and segment.is_readable:
                found.append(Mapping(*mapped, segment.is_executable, segment.is_writable))
            elif not segment and not binary:
                found.append(Mapping(*mapped, False, False))
        return sorted(found)

    def touched_ranges(self) -> Iterator[tuple[int, int]]:
        for segment in self.file.loads:
            if segment.is_writable and not self._mapped_at(segment.start):
                yield from self.file.filled_ranges(segment)

    def executable(self) -> str:
        mapped = self._mapped_at(self.notes.entry_point)
        return mapped.path if mapped else super().executable()

    def identity(self) -> Identity:
        is_namespaced = any(inner != tid for inner, tid in self.tids_by_inner_id().items())
        return Identity(self.notes.name, namespaced=is_namespaced)

    def tids_by_inner_id(self) -> dict[int, int]:
        return self._tids

    @cached_property
    def _tids(self) -> dict[int, int]:
        """The kernel writes the ids of the process's own namespace. gcore writes those of the one that it runs in."""
        own = {tid: tid for tid in self.notes.registers}
        inner = {} if self.signal else {found: tid for tid in own if (found := self._id_in_descriptor(tid))}
        return inner if any(found != tid for found, tid in inner.items()) and 2 * len(inner) > len(own) else own

    def _id_in_descriptor(self, tid: int) -> int | None:
        descriptor, place = self.registers_of(tid).thread_pointer, _GLIBC_TID
        with suppress(TornRead):
            if self.file.word(self.file.word(descriptor + _MUSL_NEXT) + _MUSL_PREVIOUS) == descriptor:
                place = _MUSL_TID
        with suppress(TornRead):
            if 0 < (found := self.file.signed(descriptor + place, 4)) <= _MAX_TID:
                return found
        return None

    def registers(self, tid: int) -> bytes | None:
        return self.notes.registers.get(tid)

    def registers_of(self, tid: int) -> Registers:
        return Registers.parse(self.notes.registers[tid])

    def thread_name(self, tid: int) -> str | None:
        """A core has only the process's name, which is that of its main thread."""
        return self.notes.name or None if tid == self.pid else None

    def open_file(self, path: str) -> Descriptor:
        return open_beneath(self._root, path)

    def open_mapped(self, mapping: Mapping) -> Descriptor:
        """Unlike a live process, this gives only a file that has been checked."""
        mapped = self._mapped_at(mapping.start)
        binary = self._binaries.get(mapped) if mapped else None
        if not binary or binary.descriptor is None:
            raise FileNotFoundError(errno.ENOENT, os.strerror(errno.ENOENT), mapping.path)
        return binary.descriptor
