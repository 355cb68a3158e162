"""The names of the functions of a loaded program or library."""

import os
from collections.abc import Sequence
from contextlib import suppress
from itertools import product

from stillframe.attach.cpython.stacks import Frame, Native
from stillframe.attach.errors import AttachError
from stillframe.attach.native import elf_file
from stillframe.attach.native.elf_file import BadElf, ElfFile, read_segments
from stillframe.attach.native.loaded import LoadedImage
from stillframe.attach.native.names import readable
from stillframe.attach.native.symbol_table import SymbolTable
from stillframe.attach.process.elf_headers import Segment
from stillframe.attach.process.memory import PAGE
from stillframe.attach.process.view import DELETED, Mapping, ProcessView

DEBUG_ROOT = "/usr/lib/debug"
_UNUSABLE = BadElf, OSError, AttachError


class Symbols:
    """Addresses are link-time ones, so one object serves every process that has the image.

    The constructor copies what it needs and keeps no file open. It never raises: what it cannot read has no names.
    """

    def __init__(self, mapping: Mapping, head: bytes, views: Sequence[ProcessView]) -> None:
        """`head` is the first page of `mapping`. `views[0]` is the process, and the others only lend their files."""
        self.path = mapping.path.removesuffix(DELETED)
        self._basename = os.path.basename(self.path)
        image = LoadedImage(mapping, head, views[0] if views else None)
        self._segments, self._build_id = image.segments, image.build_id()
        self._tables = self._from_file(image, views) or self._debug_tables(views, None)
        if not self._tables:
            with suppress(BadElf):
                self._tables = [image.exports()]
        self._code = [_as_mapped(segment) for segment in self._segments if segment.is_code]
        self._readable: dict[str, str] = {}
        self.is_interpreter = self.address_of("Py_GetVersion") is not None

    def raw_name(self, address: int) -> str | None:
        """The symbol that contains the address, without its version."""
        for table in self._tables:
            if name := table.containing(address):
                return name
        return None

    def address_of(self, name: str) -> int | None:
        return next((found for table in self._tables if (found := table.address_of(name)) is not None), None)

    def frame(self, function: int, address: int) -> Frame:
        """`function` is the start of the unwind entry that has the address, or the address if there is none."""
        if not (raw := self.raw_name(address) or self._sizeless(function)):
            name = f"{self._basename}+{function:#x}"
        elif not (name := self._readable.get(raw, "")):
            name = self._readable[raw] = readable(raw, module=self._basename.partition(".")[0])
        for start, end, offset in self._code:
            if start <= address < end:
                return Frame(name, self.path, 0, 0, Native(address, start, end, offset, self._build_id))
        return Frame(name, self.path, 0, 0, Native(address, 0, 0, 0, self._build_id))

    def _sizeless(self, function: int) -> str | None:
        for table in self._tables:
            if name := table.sizeless(function):
                return name
        return None

    def _from_file(self, image: LoadedImage, views: Sequence[ProcessView]) -> list[SymbolTable]:
        for view in views if self.path.startswith("/") else ():
            with suppress(*_UNUSABLE):
                file = ElfFile.of_descriptor(view.open_mapped(image.mapping))
                if image.came_from(file):
                    self._segments, self._build_id = read_segments(file.read), file.build_id() or self._build_id
                    return self._tables_of(file, views)
        return []

    def _tables_of(self, file: ElfFile, views: Sequence[ProcessView]) -> list[SymbolTable]:
        """A whole `.symtab` has all that `.dynsym` has, but `strip --keep-symbol` and MiniDebugInfo leave a part."""
        full, exported = file.of_kind(elf_file.SYMTAB), file.of_kind(elf_file.DYNSYM)
        if full and full.size >= (exported.size if exported else 0) and (tables := _tables(file, elf_file.SYMTAB)):
            return tables
        if tables := self._debug_tables(views, file):
            return tables
        tables = _tables(file, elf_file.DYNSYM) + _tables(file, elf_file.SYMTAB)
        with suppress(*_UNUSABLE):
            if embedded := file.embedded():
                tables += _tables(embedded, elf_file.SYMTAB)
        return tables

    def _debug_tables(self, views: Sequence[ProcessView], stripped: ElfFile | None) -> list[SymbolTable]:
        """The symbols of a separate debug file, from the places where gdb looks for one."""
        paths, checksum = [], None
        if self._build_id:
            paths.append(f"{DEBUG_ROOT}/.build-id/{self._build_id[:2]}/{self._build_id[2:]}.debug")
        with suppress(*_UNUSABLE):
            if stripped and (link := stripped.debug_link()):
                (name, checksum), directory = link, os.path.dirname(self.path)
                paths += [f"{place}/{name}" for place in (directory, f"{directory}/.debug", DEBUG_ROOT + directory)]
        for view, path in product(views, paths):
            with suppress(*_UNUSABLE):
                file = ElfFile.of_descriptor(view.open_file(path))
                matches = file.build_id() == self._build_id if self._build_id else file.checksum() == checksum
                if matches and (tables := _tables(file, elf_file.SYMTAB)):
                    return tables
        return []


def _as_mapped(segment: Segment) -> tuple[int, int, int]:
    """Its start, end and offset. `go tool pprof` takes the start to be that of a page, though lld's are not."""
    slack = min(segment.start % PAGE, segment.offset)
    return segment.start - slack, min(segment.start + segment.size, 2**64 - 1), segment.offset - slack


def _tables(file: ElfFile, kind: int) -> list[SymbolTable]:
    """The file's table of that kind, if it has a sound one with a function in it."""
    with suppress(*_UNUSABLE):
        if (section := file.of_kind(kind)) and (table := SymbolTable.of_section(file, section)):
            return [table]
    return []
