"""A core's notes, which list its threads and its mapped files. The layouts are those of x86-64."""

import os
import struct
from collections.abc import Iterator
from typing import NamedTuple

from stillframe.attach.process.core.file import CoreFile

_THREAD, _PROCESS, _AUXILIARY, _SIGNAL, _FILES = 1, 3, 6, 0x53494749, 0x46494C45
_OWNER = b"CORE\0"
_NOTE = struct.Struct("<III")  # the sizes of the owner and the contents, and the type
_THREAD_NOTE = struct.Struct("<12xh18xi76x216s8x")  # elf_prstatus: pr_cursig, pr_pid and pr_reg
_PROCESS_NOTE = struct.Struct("<24xi12x16s80x")  # elf_prpsinfo: pr_pid and pr_fname
_ENTRY_POINT, _VDSO = 9, 33  # AT_ENTRY and AT_SYSINFO_EHDR
_MAX_NOTES = 1 << 21
_MAX_CONTENTS = 64 << 20


class MappedFile(NamedTuple):
    start: int
    end: int
    offset: int
    path: str


class Notes:
    """Takes all that can be read. `is_damaged` says whether something could not be."""

    def __init__(self, core: CoreFile) -> None:
        self.pid = self.entry_point = self.vdso = 0
        self.name = ""
        self.registers: dict[int, bytes] = {}  # by the thread's id
        self.files: list[MappedFile] = []
        self.is_damaged = False
        # The kernel begins with the thread that took the signal. gdb begins with the process, and the signals in its
        # notes are only those at which it stopped the threads.
        self.fatal: tuple[int, int] | None = None  # that thread and its signal
        self.signal_details = b""  # a siginfo_t
        for index, (kind, contents) in enumerate(self._notes(core)):
            try:
                self._take(kind, contents, is_first=index == 0)
            except (struct.error, ValueError):
                self.is_damaged = True

    def _notes(self, core: CoreFile) -> Iterator[tuple[int, bytes]]:
        """Each thread also has some kilobytes of vector registers, which are not read."""
        left = _MAX_NOTES
        for segment in core.notes:
            at, end = segment.offset, segment.offset + segment.stored
            while at < end and len(head := core.bytes_at(at, _NOTE.size + 8)) == _NOTE.size + 8:
                owner_size, size, kind = _NOTE.unpack_from(head)
                start = at + _NOTE.size + owner_size + -owner_size % 4
                at, left = start + size + -size % 4, left - 1
                if not owner_size or start + size > end or size > _MAX_CONTENTS or not left:
                    self.is_damaged = True
                    return
                is_wanted = kind in (_THREAD, _PROCESS, _AUXILIARY, _SIGNAL, _FILES)
                if is_wanted and head.startswith(_OWNER, _NOTE.size) and start + size <= core.size:
                    yield kind, core.bytes_at(start, size)

    def _take(self, kind: int, contents: bytes, is_first: bool) -> None:
        if kind == _THREAD:
            signal, tid, registers = _THREAD_NOTE.unpack(contents)
            if tid <= 0:
                raise ValueError(tid)
            self.registers[tid] = registers
            self.fatal = (tid, signal) if is_first and signal else self.fatal
        elif kind == _PROCESS:
            self.pid, name = _PROCESS_NOTE.unpack(contents)
            self.name = os.fsdecode(name.partition(b"\0")[0])
        elif kind == _AUXILIARY:
            values = dict(struct.iter_unpack("<QQ", contents))
            self.entry_point, self.vdso = values.get(_ENTRY_POINT, 0), values.get(_VDSO, 0)
        elif kind == _SIGNAL:
            self.signal_details = self.signal_details or contents
        else:
            self.files = _mapped_files(contents)


def _mapped_files(contents: bytes) -> list[MappedFile]:
    count, unit = struct.unpack_from("<QQ", contents)
    table, paths = contents[16 : 16 + 24 * count], contents[16 + 24 * count :].split(b"\0", min(count, len(contents)))
    rows = zip(struct.iter_unpack("<QQQ", table), paths[:-1], strict=True)
    return sorted(MappedFile(start, end, offset * unit, os.fsdecode(path)) for (start, end, offset), path in rows)
