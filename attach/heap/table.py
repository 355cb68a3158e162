"""The heap probe's table, read from outside with no stop."""

import ctypes
import os
import time
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from struct import Struct
from typing import NamedTuple

from stillframe.attach.errors import AccessDenied, AttachError, TornRead, Unsupported
from stillframe.attach.heap import history
from stillframe.attach.heap.entries import Entry, entries_of, is_at_peak, is_sound, sum_of
from stillframe.attach.heap.layout import (
    BLOCK,
    CODE_TEXT,
    COMMANDS_AT,
    ENTRIES_AT,
    FUNCTION,
    HEADER,
    HISTORY_AT,
    IMAGE,
    MAGIC,
    MAPPING,
    ROW,
    TOTAL,
    Header,
    Row,
    rows_in,
)
from stillframe.attach.heap.stacks import Stacks
from stillframe.attach.labels.resolve import Resolver
from stillframe.attach.process.elf import Image
from stillframe.attach.process.memory import Memory, ProcessMemory, Snapshot
from stillframe.attach.process.procfs import Process

PROBE = os.path.join(os.path.dirname(os.path.dirname(__file__)), "_probe.so")
MAX_CAPACITY = 1 << 30
_CONTROL, _CONTROL_AT, _COMMANDS_SIZE_AT = Struct("QQQ"), 8, 32  # in the header: interval, depth and epoch
_MAX_MAPPED_SIZE = 256 << 30
_ATTEMPTS, _TOLERANCE = 4, 0.01  # a reading is repeated if its blocks are this far from the header's sums
STALE = 100_000_000  # nanoseconds after which the probe's count of its mappings' pages is not trusted


class Sizes(NamedTuple):
    """A process's resident size, in bytes."""

    resident: int
    peak: int
    files: int = 0  # the part of `resident` that is mapped files, such as code
    live_then: int | None = None  # set if the process ended some time after these were read: its heap's size then


class Reading(NamedTuple):
    header: Header
    entries: list[Entry]  # the totals, and the blocks that are live
    at_peak: list[Entry]
    peak_time: int
    time: int  # the latest at which the process is known to have been like this
    has_ended_abruptly: bool
    sizes: Sizes | None
    history: list[history.Point]

    @property
    def live(self) -> int:
        return sum(round(each.bytes) for each in self.entries if each.is_block)

    @property
    def peak(self) -> int:
        return sum(round(each.bytes) for each in self.at_peak)


class HeapTable:
    def __init__(self, pid: int, memory: Memory, at: int, write: Callable[[int, bytes], None]) -> None:
        self.process: Process | None = None  # set while the table is that of a running process
        self._pid, self._memory, self._at, self._write = pid, memory, at, write
        self._resolver = Resolver()
        self._recounted, self._recounts, self._correction = 0, dict[int, int](), 0

    @classmethod
    def of(cls, process: Process) -> "HeapTable | None":
        """The table of a running process, or None if it was not launched with the probe."""
        memory = ProcessMemory(process)
        for mapping in process.file_mappings():
            with suppress(TornRead):
                if mapping.offset == 0 and os.path.basename(PROBE) in mapping.path:
                    symbol = Image(Snapshot(memory), mapping.start).symbol("stillframe_heap")
                    if at := symbol and memory.word(symbol):
                        table = cls(process.pid, memory, at, partial(_write_into, process))
                        table.process = process
                        return table
        return None

    def header(self) -> Header:
        header = Header(*HEADER.unpack(self._memory.read(self._at, HEADER.size)))
        if header.magic != MAGIC or not header.used <= header.capacity <= MAX_CAPACITY:
            raise Unsupported(
                "its heap probe is another release's, or is damaged. Use the stillframe that launched it."
            )
        return header

    def switch(self, interval: int, depth: int) -> None:
        """Turns sampling off if it is on, and on if it is off. Either change empties the table."""
        self._write(self._at + _CONTROL_AT, _CONTROL.pack(interval, depth, self.header().epoch + 1))

    def tell(self, lines: list[str]) -> None:
        size, text = self.header().commands_size, "".join(f"{line}\n" for line in lines).encode()
        if COMMANDS_AT + size + len(text) <= ENTRIES_AT:
            self._write(self._at + COMMANDS_AT + size, text)
            self._write(self._at + _COMMANDS_SIZE_AT, (size + len(text)).to_bytes(8, "little"))

    def write_history(self, data: bytes) -> None:
        self._write(self._at + HISTORY_AT, data)

    def live(self, header: Header) -> int:
        """The sum of the live blocks, without reading them."""
        return max(header.live + self._correction * (self._recounted > header.measured), 0)

    def peak(self) -> int:
        """The sum of the blocks at the peak, without reading them."""
        return max((header := self.header()).peak, self.live(header))

    def recount(self, header: Header) -> None:
        """Counts the mappings' pages from outside, as the probe does that only when the program allocates or frees."""
        if not self.process or not header.mapped_size or header.is_final:
            return
        began = time.monotonic_ns()
        rows = rows_in(self._memory.read(self._at + ENTRIES_AT, header.used))
        mappings = [
            row for _, row in rows if row.flags & MAPPING and row.kind == BLOCK and is_sound(row) and not row.until
        ]
        if sum(row.extent for row in mappings) > _MAX_MAPPED_SIZE:
            return
        with suppress(AttachError, OSError, OverflowError):
            sizes = self.process.touched_sizes([(row.key, row.key + row.extent) for row in mappings])
            if self.process.stat().resident:  # or else it is ending, and its pages have gone
                pairs = [*zip(mappings, sizes, strict=True)]
                self._recounted, self._recounts = began, {row.stamp: size for row, size in pairs}
                self._correction = round(sum(row.objects * size - row.bytes for row, size in pairs))

    def read(self) -> Reading:
        header = self.header()
        if header.seen_epoch != header.epoch or not header.epoch & 1:  # it has not allocated since it was switched
            header = header._replace(started=0, taken=0, unread=0, unrecorded=0, missed=0)
            return Reading(header, [], [], 0, 0, False, self._sizes(header, []), [])
        if time.monotonic_ns() > header.measured + STALE:
            self.recount(header)
        header, rows, stacks = self._read_rows()
        points = history.points_in(self._memory.read(self._at + HISTORY_AT, history.SIZE))
        recounts = self._recounts if self._recounted > header.measured else {}
        entries = entries_of(rows, stacks, lambda row: not row.until, recounts)
        at_peak = entries_of(rows, stacks, partial(is_at_peak, header), {})
        live, peak_time = [each for each in entries if each.is_block], header.peak_time
        if sum(each.bytes for each in live) > sum(each.bytes for each in at_peak):
            at_peak, peak_time = live, max(peak_time, self._recounted)
        last = time.monotonic_ns() if self.process and not header.is_final else max(header.looked, header.measured)
        is_abrupt, sizes = not self.process and not header.is_final, self._sizes(header, points)
        return Reading(header, entries, at_peak, peak_time, max(last, peak_time), is_abrupt, sizes, points)

    def _read_rows(self) -> tuple[Header, list[tuple[Row, bytes]], Stacks]:
        """The entries are read twice, as the probe may be changing them. One counts if its stamp stayed the same."""
        for _ in range(_ATTEMPTS):
            header = self.header()
            data, again = (self._memory.read(self._at + ENTRIES_AT, header.used) for _ in range(2))
            rows, texts, natives = [], dict[int, bytes](), dict[int, bytes]()
            for at, row in rows_in(data):
                if row.stamp and again[at + 8 : at + 16] == data[at + 8 : at + 16]:
                    contents = data[at + ROW.size : at + min(ROW.size + row.length, row.size)]
                    if row.kind in (CODE_TEXT, IMAGE, FUNCTION):
                        (texts if row.kind == CODE_TEXT else natives)[ENTRIES_AT + at] = contents
                    elif row.kind in (BLOCK, TOTAL) and is_sound(row):
                        rows.append((row, contents))
            peak = sum_of(row for row, _ in rows if is_at_peak(header, row))
            if abs(peak - header.peak) <= _TOLERANCE * header.peak:
                break
        return header, rows, Stacks(self._pid, texts, natives, self._resolver)

    def _sizes(self, header: Header, points: list[history.Point]) -> Sizes | None:
        if header.is_final and header.resident:
            return Sizes(header.resident, max(header.resident, header.peak_resident), header.resident_files)
        peak = max(header.peak_resident, header.resident, *(round(each.resident) for each in points))
        with suppress(AttachError):
            if self.process and "VmRSS" in (sizes := self.process.sizes()):
                return Sizes(sizes["VmRSS"], max(sizes["VmRSS"], sizes.get("VmHWM") or peak), sizes.get("RssFile", 0))
        return Sizes(round(points[-1].resident), peak, 0, round(points[-1].live)) if points else None


def _write_into(process: Process, address: int, data: bytes) -> None:
    """The only write that we ever make to a target: to the probe's own switch."""
    ranges, source = ctypes.c_uint64 * 2, ctypes.create_string_buffer(data)
    local, remote = ranges(ctypes.addressof(source), len(data)), ranges(address, len(data))
    if not process.is_alive():
        raise process.gone()
    one, none = ctypes.c_ulong(1), ctypes.c_ulong(0)
    if ctypes.CDLL(None).process_vm_writev(process.pid, local, one, remote, one, none) != len(data):
        raise AccessDenied(f"cannot switch the probe of process {process.pid}. Allow process_vm_writev in seccomp.")
