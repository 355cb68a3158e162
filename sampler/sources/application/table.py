"""The shared memory that holds an application's events, which another process can read while it grows.

The application and the reader may run different releases of stillframe, so this is a stored format, version 1. A HEAD
is followed by records. Each is a RECORD and JSON, padded to eight bytes, and is written before `used` covers it. The
first is `[name, unit]`. Then come frames as `[caller, function, file, line, first line]`, label sets as objects, and
sites as `[frame, label set]`. Only sites use the count and the weight. A record's id is its offset, and 0 is none.
"""

import ctypes
import json
import mmap
import os
import time
from collections.abc import Iterator
from struct import Struct
from typing import Any, NamedTuple

from stillframe.attach.errors import Unsupported
from stillframe.attach.process.memory import Memory

FILE_NAME = "stillframe-events"
SIZE = 64 << 20
_MAGIC = b"stfevts1"
_HEAD = Struct("8sQQdQ")  # magic, used, started, rate, whether things are added and removed
_RECORD = Struct("Qdd")  # the size of its JSON, count, weight
_USED, _RATE, _IS_LIVE = 1, 3, 4  # indices of those fields, in words
_RESERVE, _MFD_CLOEXEC = 1024, 1


class Writer(Memory):
    def __init__(self, name: str, unit: str) -> None:
        # Builds of Python for an old glibc, such as conda-forge's, have no os.memfd_create.
        self.descriptor = ctypes.CDLL(None, use_errno=True).memfd_create(FILE_NAME.encode(), _MFD_CLOEXEC)
        if self.descriptor < 0:
            raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))
        os.ftruncate(self.descriptor, SIZE)
        self._map = mmap.mmap(self.descriptor, SIZE)
        self._words, self._reals = memoryview(self._map).cast("Q"), memoryview(self._map).cast("d")
        self._used = _HEAD.size
        _HEAD.pack_into(self._map, 0, _MAGIC, self._used, time.monotonic_ns(), 0, 0)
        self.append([name, unit])

    def read(self, address: int, size: int) -> bytes:
        return self._map[address : address + size]

    def describe(self, rate: float, is_live: bool) -> None:
        self._reals[_RATE], self._words[_IS_LIVE] = rate, is_live

    def append(self, contents: object, from_reserve: bool = False) -> int:
        """Returns the record's offset. Raises MemoryError when the table is full."""
        text = json.dumps(contents, separators=(",", ":")).encode()
        record = _RECORD.pack(len(text), 0, 0) + text + bytes(-len(text) % 8)
        size = len(record)
        if self._used + size > SIZE - _RESERVE * (not from_reserve):
            raise MemoryError
        at, self._used = self._used, self._used + size
        self._map[at : at + size] = record
        self._words[_USED] = self._used
        return at

    def add(self, site: int, count: float, weight: float) -> None:
        self._reals[site // 8 + 1] += count
        self._reals[site // 8 + 2] += weight


class Head(NamedTuple):
    name: str
    unit: str
    started: int
    rate: float
    is_live: bool


Record = tuple[int, Any, float, float]  # its offset, contents, count and weight


def read(memory: Memory, at: int = 0, head_only: bool = False) -> tuple[Head, Iterator[Record]]:
    magic, used, started, rate, is_live = _HEAD.unpack(memory.read(at, _HEAD.size))
    if magic != _MAGIC or used > SIZE:
        raise Unsupported("its event profile is of a newer stillframe, or is damaged. Use the stillframe that it uses.")
    records = _records(memory.read(at, min(used, 16 << 10) if head_only else used))
    name, unit = next(records)[1]
    return Head(str(name), str(unit), started, rate, bool(is_live)), records


def _records(data: bytes) -> Iterator[Record]:
    at = _HEAD.size
    while at + _RECORD.size <= len(data):
        size, count, weight = _RECORD.unpack_from(data, at)
        if not size:
            return
        yield at, json.loads(data[at + _RECORD.size : at + _RECORD.size + size]), count, weight
        at += _RECORD.size + size + -size % 8
