"""The heap probe's table, read from outside with no stop. A test holds it to the layout in attach/c/probe/table.h."""

import ctypes
import os
from collections.abc import Callable, Iterator
from contextlib import suppress
from struct import Struct, error
from typing import Annotated, NamedTuple

from stillframe.attach.cpython.stacks import TRUNCATED, Frame, Labels
from stillframe.attach.errors import AccessDenied, TornRead, Unsupported
from stillframe.attach.helper.decode import Code, values_in
from stillframe.attach.helper.messages import U32, U64, struct_of
from stillframe.attach.helper.wire import Tag
from stillframe.attach.labels.resolve import Resolver, merge
from stillframe.attach.process.elf import Image
from stillframe.attach.process.memory import Memory, ProcessMemory, Snapshot
from stillframe.attach.process.procfs import Process

PROBE = os.path.join(os.path.dirname(os.path.dirname(__file__)), "_probe.so")
MAX_CAPACITY = 1 << 30
_MAGIC = b"stfheap1"
CONSTANTS = {"COMMANDS_AT": 4096, "ENTRIES_AT": 1 << 20, "BLOCK": 1, "TOTAL": 2, "CODE_TEXT": 3}
_COMMANDS_AT, _ENTRIES_AT, _BLOCK, _TOTAL, _CODE_TEXT = CONSTANTS.values()
_CONTROL, _CONTROL_AT, _COMMANDS_SIZE_AT = Struct("QQQ"), 8, 32  # in the header: interval, depth and epoch
_FRAME = Struct("Ii")  # the place of its code's entry, and its offset


class Header(NamedTuple):
    magic: Annotated[bytes, "8s"]
    interval: U64
    depth: U64
    epoch: U64
    commands_size: U64
    capacity: U64
    seen_epoch: U64
    used: U64
    started: U64
    taken: U64
    unread: U64
    unrecorded: U64
    is_final: U64
    has_failed: U64


class Row(NamedTuple):
    """The head of an entry, as it lies in the table."""

    size: U32
    kind: U32
    stamp: U64
    key: U64
    objects: Annotated[float, "d"]
    bytes: Annotated[float, "d"]
    block_size: U64
    walked_size: U64
    time: U64
    next: U32
    total: U32
    tid: U32
    depth: U32
    length: U32
    padding: U32


_HEADER, _ROW = struct_of(Header), struct_of(Row)


class Entry(NamedTuple):
    """A sampled block that is live, or the sum of all that one stack has allocated. The amounts are estimates."""

    is_live: bool
    stamp: int  # unique within its process, for good
    objects: float
    bytes: float
    address: int
    size: int
    time: int
    thread: int
    describe: Callable[[], tuple[list[Frame], Labels]]  # innermost first


class HeapTable:
    def __init__(self, memory: Memory, at: int, write: Callable[[int, bytes], None]) -> None:
        self._memory, self._at, self._write = memory, at, write
        self._resolver = Resolver()

    @classmethod
    def of(cls, process: Process) -> "HeapTable | None":
        """The table of a running process, or None if it was not launched with the probe."""
        memory = ProcessMemory(process)
        for mapping in process.file_mappings():
            with suppress(TornRead):
                if mapping.offset == 0 and os.path.basename(PROBE) in mapping.path:
                    symbol = Image(Snapshot(memory), mapping.start).symbol("stillframe_heap")
                    if at := symbol and memory.word(symbol):
                        return cls(memory, at, lambda address, data: _write_into(process, address, data))
        return None

    def header(self) -> Header:
        header = Header(*_HEADER.unpack(self._memory.read(self._at, _HEADER.size)))
        if header.magic != _MAGIC or not header.used <= header.capacity <= MAX_CAPACITY:
            raise Unsupported(
                "its heap probe is another release's, or is damaged. Use the stillframe that launched it."
            )
        return header

    def switch(self, interval: int, depth: int) -> None:
        """Turns sampling off if it is on, and on if it is off. Either change empties the table."""
        self._write(self._at + _CONTROL_AT, _CONTROL.pack(interval, depth, self.header().epoch + 1))

    def tell(self, lines: list[str]) -> None:
        size, text = self.header().commands_size, "".join(f"{line}\n" for line in lines).encode()
        if _COMMANDS_AT + size + len(text) <= _ENTRIES_AT:
            self._write(self._at + _COMMANDS_AT + size, text)
            self._write(self._at + _COMMANDS_SIZE_AT, (size + len(text)).to_bytes(8, "little"))

    def read(self) -> tuple[Header, list[Entry]]:
        """The entries are read twice, as the probe may be changing them. One counts if its stamp stayed the same."""
        header = self.header()
        if header.seen_epoch != header.epoch or not header.epoch & 1:  # it has not allocated since it was switched
            return header._replace(started=0, taken=0, unread=0, unrecorded=0), []
        data, again = (self._memory.read(self._at + _ENTRIES_AT, header.used) for _ in range(2))
        rows, texts = [], dict[int, bytes]()
        for at, row in _rows(data):
            if row.stamp and again[at + 8 : at + 16] == data[at + 8 : at + 16]:
                contents = data[at + _ROW.size : at + min(_ROW.size + row.length, row.size)]
                if row.kind == _CODE_TEXT:
                    texts[_ENTRIES_AT + at] = contents
                elif row.kind in (_BLOCK, _TOTAL) and 0 < row.objects + row.bytes < 2**62:
                    rows.append((row, contents))
        codes = _Codes(texts)
        return header, [self._entry(row, contents, codes) for row, contents in rows]

    def _entry(self, row: Row, contents: bytes, codes: "_Codes") -> Entry:
        _, kind, stamp, address, objects, estimate, size, _, time, _, _, thread, depth, _, _ = row

        def describe() -> tuple[list[Frame], Labels]:
            try:
                frames = [
                    codes[code][offset] if code else TRUNCATED
                    for code, offset in _FRAME.iter_unpack(contents[: depth * _FRAME.size])
                ]
                values = values_in(contents, depth * _FRAME.size)
                pairs = (
                    (key.text, None if each.tag == Tag.MARK else each.text)
                    for key, each in zip(values, values, strict=True)
                )
                return frames, merge(self._resolver.interpret(*pair) for pair in pairs)
            except (KeyError, ValueError, TypeError, OverflowError, error):  # the program has written over it
                return [], ()

        return Entry(kind == _BLOCK, stamp, objects, estimate, address, size, time, thread, describe)


class _Codes(dict[int, Code]):
    def __init__(self, texts: dict[int, bytes]) -> None:
        self._texts = texts

    def __missing__(self, place: int) -> Code:
        code = self[place] = Code(self._texts[place], None)
        return code


def _rows(data: bytes) -> Iterator[tuple[int, Row]]:
    at = 0
    while at + _ROW.size <= len(data) and (row := tuple.__new__(Row, _ROW.unpack_from(data, at))).size >= _ROW.size:
        yield at, row
        at += row.size


def _write_into(process: Process, address: int, data: bytes) -> None:
    """The only write that we ever make to a target: to the probe's own switch."""
    ranges, source = ctypes.c_uint64 * 2, ctypes.create_string_buffer(data)
    local, remote = ranges(ctypes.addressof(source), len(data)), ranges(address, len(data))
    if not process.is_alive():
        raise process.gone()
    one, none = ctypes.c_ulong(1), ctypes.c_ulong(0)
    if ctypes.CDLL(None).process_vm_writev(process.pid, local, one, remote, one, none) != len(data):
        raise AccessDenied(f"cannot switch the probe of process {process.pid}. Allow process_vm_writev in seccomp.")
