"""The layout of the heap probe's table. A test holds it to attach/c/probe/table.h."""

from collections.abc import Iterator
from enum import IntFlag
from typing import Annotated, NamedTuple

from stillframe.attach.helper.messages import U32, U64, struct_of

MAGIC = b"stfheap2"
_PLACES = {"HISTORY_AT": 1024, "COMMANDS_AT": 4096, "ENTRIES_AT": 1 << 20}
_KINDS = {"BLOCK": 1, "TOTAL": 2, "CODE_TEXT": 3, "IMAGE": 4, "FUNCTION": 5}
_FLAGS = {"MAPPING": 1, "IN_POOL": 2}
MAPPING, IN_POOL = _FLAGS.values()
HISTORY_AT, COMMANDS_AT, ENTRIES_AT = _PLACES.values()
BLOCK, TOTAL, CODE_TEXT, IMAGE, FUNCTION = _KINDS.values()


class Unseen(IntFlag):
    """What the probe could not follow."""

    MALLOC = 1  # the program's malloc is not the probe's
    PAGES = 2  # the kernel does not tell which pages are resident
    MAPPINGS = 4  # there were too many, or they were too large
    FORKS = 8  # a child could not be given a table


CONSTANTS = _PLACES | _KINDS | _FLAGS | {f"UNSEEN_{each.name}": each.value for each in Unseen}


class Header(NamedTuple):
    magic: Annotated[bytes, "8s"]
    interval: U64
    depth: U64
    epoch: U64
    commands_size: U64
    capacity: U64
    has_native: U64
    seen_epoch: U64
    used: U64
    started: U64
    taken: U64
    unread: U64
    unrecorded: U64
    is_final: U64
    has_failed: U64
    unrecorded_bytes: U64
    missed: U64
    unseen: U64
    live: U64
    peak: U64
    peak_moment: U64
    peak_time: U64
    mapped_size: U64
    measured: U64
    looked: U64
    peak_resident: U64
    resident: U64
    resident_files: U64


class Row(NamedTuple):
    """The head of an entry, as it lies in the table."""

    size: U32
    kind: U32
    stamp: U64
    key: U64
    objects: Annotated[float, "d"]
    bytes: Annotated[float, "d"]
    block_size: U64
    time: U64
    extent: U64
    since: U64
    until: U64
    next: U32
    total: U32
    tid: U32
    depth: U32
    length: U32
    flags: U32


HEADER, ROW = struct_of(Header), struct_of(Row)


def rows_in(data: bytes) -> Iterator[tuple[int, Row]]:
    at = 0
    while at + ROW.size <= len(data) and (row := tuple.__new__(Row, ROW.unpack_from(data, at))).size >= ROW.size:
        yield at, row
        at += row.size
