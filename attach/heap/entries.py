"""From the rows of the heap probe's table to the blocks that were live at one moment, and the totals."""

from collections.abc import Callable, Iterable, Mapping
from functools import partial
from typing import NamedTuple

from stillframe.attach.cpython.stacks import Frame, Labels
from stillframe.attach.heap.layout import BLOCK, IN_POOL, MAPPING, Header, Row
from stillframe.attach.heap.stacks import Stacks

_UNUSED_POOL = Frame("[unused in Arrow's pool]")


class Entry(NamedTuple):
    """A sampled block or mapping, or the sum of all that one stack has allocated. The amounts are estimates."""

    is_block: bool
    stamp: int  # unique within its process, for good
    objects: float
    bytes: float
    address: int
    size: int  # a mapping's is that of its resident pages
    time: int
    thread: int
    is_mapping: bool
    describe: Callable[[], tuple[list[Frame], Labels]]  # innermost first


def sum_of(blocks: Iterable[Row]) -> float:
    """Adds blocks up as the probe does."""
    sums = [0.0] * 4
    for each in blocks:
        sums[each.flags & 3] += each.bytes
    return sums[0] + sums[MAPPING] + max(sums[IN_POOL], sums[IN_POOL | MAPPING])


def entries_of(
    rows: list[tuple[Row, bytes]], stacks: Stacks, is_wanted: Callable[[Row], bool], recounts: Mapping[int, int]
) -> list[Entry]:
    """What the pool's mappings hold beyond its blocks becomes one entry."""
    entries, unused, since = [], 0.0, 2**64
    for row, contents in (each for each in rows if is_wanted(each[0])):
        size, estimate = row.block_size, row.bytes
        if row.stamp in recounts:
            size, estimate = recounts[row.stamp], row.objects * recounts[row.stamp]
        if row.kind == BLOCK and row.flags & IN_POOL:
            unused += estimate if row.flags & MAPPING else -estimate
            since = min(since, row.time)
        if estimate and row.flags != IN_POOL | MAPPING:
            head = row.kind == BLOCK, row.stamp, row.objects, estimate, row.key, size, row.time, row.tid
            entries.append(Entry(*head, row.flags == MAPPING, partial(stacks.describe, contents, row.depth)))
    if unused >= 1:
        entries.append(Entry(True, 0, 1, unused, 0, round(unused), since, 0, False, lambda: ([_UNUSED_POOL], ())))
    return entries


def is_sound(row: Row) -> bool:
    return bool(row.stamp) and 0 <= row.objects < 2**50 and 0 <= row.bytes < 2**62


def is_at_peak(header: Header, row: Row) -> bool:
    return row.kind == BLOCK and row.since <= header.peak_moment and not 0 < row.until <= header.peak_moment
