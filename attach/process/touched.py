"""Finds the parts of a live process's anonymous memory that it has touched.

A program may reserve terabytes and use little. Reading a page that was never touched costs us time, and makes the
kernel map it, which costs the target memory for page tables.
"""

import fcntl
import os
import re
import struct
from array import array
from collections.abc import Callable, Iterator

from stillframe.attach.errors import AccessDenied
from stillframe.attach.process.memory import PAGE, Descriptor

Range = tuple[int, int]  # its start and its end

# An entry of `smaps` for private, writable memory that no file backs, with its kilobytes in memory and in swap.
_ANONYMOUS = re.compile(
    r"^(\w+)-(\w+) rw-p \w+ \w+:\w+ \d+ *(?:\[heap\]|\[anon.*)?\n(?:.*\n)*?Rss: +(\d+) kB\n(?:.*\n)*?Swap: +(\d+) kB$",
    re.MULTILINE,
)
_PAGEMAP_SCAN, _PRESENT_OR_SWAPPED, _REGIONS = 0xC0606610, 1 << 3 | 1 << 4, 512  # from Linux 6.7
_SCAN_ARGUMENT = struct.Struct("Q8xQQ8xQQ24xQ8x")  # of pm_scan_arg: size, start, end, vec, vec_len, category_anyof_mask
_ENTRIES_AT_ONCE = 1 << 16
_IS_TOUCHED = bytes(bool(top_byte & 0xC0) for top_byte in range(256))  # by the top byte of an entry of `pagemap`
_REACH, _LEAST_REACH = 4, 1 << 20


def touched_ranges(smaps: str, open_pagemap: Callable[[], int]) -> Iterator[Range]:
    areas = [
        (int(start, 16), int(end, 16), used)
        for start, end, rss, swap in _ANONYMOUS.findall(smaps)
        if (used := 1024 * (int(rss) + int(swap)))
    ]
    try:
        pagemap = Descriptor(open_pagemap())
    except AccessDenied:  # the process is another user's
        for area in areas:
            yield from near_the_ends(*area)
        return
    for area in areas:
        yield from by_pagemap(pagemap, *area)


def by_pagemap(pagemap: int, start: int, end: int, used: int) -> Iterator[Range]:
    try:
        yield from by_scan(pagemap, start, end)
    except OSError:
        yield from by_entries(pagemap, start, end, used)


def by_scan(pagemap: int, start: int, end: int) -> Iterator[Range]:
    """Uses the PAGEMAP_SCAN ioctl, which is fast because the kernel skips ranges that have no page tables."""
    regions = array("Q", [0] * 3 * _REGIONS)
    while start < end:
        fields = _SCAN_ARGUMENT.size, start, end, regions.buffer_info()[0], _REGIONS, _PRESENT_OR_SWAPPED
        count = fcntl.ioctl(pagemap, _PAGEMAP_SCAN, bytearray(_SCAN_ARGUMENT.pack(*fields)))
        yield from zip(regions[: 3 * count : 3], regions[1 : 3 * count : 3], strict=True)
        start = regions[3 * count - 2] if count == _REGIONS else end


def by_entries(pagemap: int, start: int, end: int, used: int) -> Iterator[Range]:
    """Reads `pagemap`, which has an entry for every page, from both ends inwards until `used` bytes are found.

    Pages that were only read are listed too, but do not count in `used`. So if we overshoot, all the rest is searched.
    """
    while start < end and used:
        size = min(_ENTRIES_AT_ONCE * PAGE, end - start)
        for at in {start, max(end - size, start + size)}:
            entries = os.pread(pagemap, min(size, end - at) // PAGE * 8, at // PAGE * 8)
            for run in re.finditer(b"\1+", entries[7::8].translate(_IS_TOUCHED)):
                yield at + run.start() * PAGE, at + run.end() * PAGE
                used -= len(run[0]) * PAGE
        start, end = start + size, end - size


def near_the_ends(start: int, end: int, used: int) -> Iterator[Range]:
    """A guess, without `pagemap`: where the kernel has merged used memory with a reservation, it lies at one end."""
    reach = _REACH * used + _LEAST_REACH
    yield from [(start, end)] if end - start <= 2 * reach else [(start, start + reach), (end - reach, end)]
