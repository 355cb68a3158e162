"""The parts of a target's heap that it has touched.

A program may reserve terabytes and use little. Reading a page that was never touched takes our time, and has the
kernel map it, which takes the target's memory for page tables.
"""

import fcntl
import os
import re
import struct
from array import array
from collections.abc import Iterator

from stillframe.attach.errors import AccessDenied
from stillframe.attach.process.memory import PAGE
from stillframe.attach.process.procfs import Process

Range = tuple[int, int]  # its start and its end

# Private, writable memory that no file backs, and the kilobytes of it that are in memory and in swap.
_HEAP = re.compile(
    r"^(\w+)-(\w+) rw-p \w+ \w+:\w+ \d+ *(?:\[heap\]|\[anon.*)?\n(?:.*\n)*?Rss: +(\d+) kB\n(?:.*\n)*?Swap: +(\d+) kB$",
    re.MULTILINE,
)
_PAGEMAP_SCAN, _PRESENT_OR_SWAPPED, _REGIONS = 0xC0606610, 1 << 3 | 1 << 4, 512  # from Linux 6.7
_SCAN_ARGUMENT = struct.Struct("12Q")
_ENTRIES_AT_ONCE = 1 << 16
_IS_THERE = bytes(bool(top_byte & 0xC0) for top_byte in range(256))  # of an entry of `pagemap`
_REACH, _LEAST_REACH = 4, 1 << 20


def touched_ranges(process: Process) -> Iterator[Range]:
    smaps = process.read(process.of_memory("smaps"))
    heaps = [
        (int(start, 16), int(end, 16), 1024 * (int(rss) + int(swap))) for start, end, rss, swap in _HEAP.findall(smaps)
    ]
    heaps = [heap for heap in heaps if heap[2]]
    try:
        pagemap = process.open(process.of_memory("pagemap"))
    except AccessDenied:  # another user's
        for heap in heaps:
            yield from near_the_ends(*heap)
        return
    try:
        for start, end, used in heaps:
            try:
                yield from by_scan(pagemap, start, end)
            except OSError:
                yield from by_entries(pagemap, start, end, used)
    finally:
        os.close(pagemap)


def by_scan(pagemap: int, start: int, end: int) -> Iterator[Range]:
    """The kernel passes over what has no page tables."""
    regions = array("Q", [0] * 3 * _REGIONS)
    while start < end:
        wanted = (
            _SCAN_ARGUMENT.size,
            0,
            start,
            end,
            0,
            regions.buffer_info()[0],
            _REGIONS,
            0,
            0,
            0,
            _PRESENT_OR_SWAPPED,
            0,
        )
        argument = bytearray(_SCAN_ARGUMENT.pack(*wanted))
        count = fcntl.ioctl(pagemap, _PAGEMAP_SCAN, argument)
        yield from zip(regions[: 3 * count : 3], regions[1 : 3 * count : 3], strict=True)
        start = regions[3 * count - 2] if count == _REGIONS else end


def by_entries(pagemap: int, start: int, end: int, used: int) -> Iterator[Range]:
    """There is an entry for each page, so they are read from both ends in turn, until `used` bytes are found.

    Pages that were only read are there too, and are not in `used`. So if more is found, all the rest is searched.
    """
    while start < end and used:
        size = min(_ENTRIES_AT_ONCE * PAGE, end - start)
        for at in {start, max(end - size, start + size)}:
            entries = os.pread(pagemap, min(size, end - at) // PAGE * 8, at // PAGE * 8)
            for run in re.finditer(b"\1+", entries[7::8].translate(_IS_THERE)):
                yield at + run.start() * PAGE, at + run.end() * PAGE
                used -= len(run[0]) * PAGE
        start, end = start + size, end - size


def near_the_ends(start: int, end: int, used: int) -> Iterator[Range]:
    """Without `pagemap` only the amount is known. A heap that the kernel has joined to a reservation is at its end."""
    reach = _REACH * used + _LEAST_REACH
    yield from [(start, end)] if end - start <= 2 * reach else [(start, start + reach), (end - reach, end)]
