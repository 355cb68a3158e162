"""From a heap probe's table to a profile. Live samples hold their strings in a store from one snapshot to the next."""

import time
from collections.abc import Iterator, Mapping
from contextlib import suppress
from itertools import chain
from typing import Any, NamedTuple

from stillframe.attach.cpython.stacks import TRUNCATED, Frame, Labels
from stillframe.attach.errors import AttachError
from stillframe.attach.heap.table import Entry, Header, HeapTable
from stillframe.sampler import __version__
from stillframe.sampler.model.data import Block, ProfileData, ValueType
from stillframe.sampler.model.facts import Facts, Method
from stillframe.sampler.model.strings import StringStore

VALUE_TYPES = [
    ValueType(f"{when}_{what}", unit)
    for when in ("alloc", "inuse")
    for what, unit in (("objects", "count"), ("space", "bytes"))
]
_NO_STACK = Frame("[native]")
_EXITED = ("pid", "exited")
_MAX_EXITED_FRAMES = 100_000


class _Interned(NamedTuple):
    frames: list[tuple[int, int, int, int]]  # the outermost first
    labels: list[tuple[int, int]]

    def ids(self) -> Iterator[int]:
        return chain.from_iterable(each[:2] for each in (*self.frames, *self.labels))


def _id_of(entry: Entry) -> int:
    """An id that is the same in every snapshot and in a fork's copy. Python's hash of numbers is never salted."""
    return hash((entry.time, entry.stamp, entry.thread)) % 2**62


class _ExitedTotals:
    """The summed allocations of exited processes. As room runs out, new entries lose their labels and then stacks."""

    def __init__(self) -> None:
        self.sums: dict[tuple[tuple[Frame, ...], Labels], list[float]] = {}
        self._frames: dict[Frame, Frame] = {}  # so that all processes share them
        self._size = 0

    def add(self, entry: Entry) -> None:
        frames, labels = entry.describe()
        key = tuple(frames[::-1] or [_NO_STACK]), labels
        if key not in self.sums and 4 * self._size > 3 * _MAX_EXITED_FRAMES:
            key = key[0], ()
        if key not in self.sums and self._size > _MAX_EXITED_FRAMES:
            key = (TRUNCATED,), ()
        if key not in self.sums:
            self.sums[tuple(self._frames.setdefault(each, each) for each in key[0]), key[1]] = [0.0, 0.0]
            self._size += len(key[0]) + len(key[1])
        sums = self.sums[key]
        sums[0] += entry.objects
        sums[1] += entry.bytes


class HeapSource:
    def __init__(self, interval: int = 0) -> None:
        """`interval` is the sampling interval that profiles report until a table has been read."""
        self.strings, self._interval = StringStore(), interval
        self._interned: dict[tuple[int, int], _Interned] = {}  # by PID and stamp
        self._entries: list[tuple[int, Entry]] = []
        self._headers: list[Header] = []
        self._baseline: dict[tuple[int, int], tuple[float, float]] = {}
        self._started: dict[int, int] = {}  # by PID
        self._exited = _ExitedTotals()

    def update(self, tables: Mapping[int, HeapTable], may_skip: bool = False) -> None:
        """Takes a snapshot. Only what is new is decoded, and what was freed lets go of its strings."""
        read = {}
        for pid, table in tables.items():
            with suppress(*[AttachError] * may_skip):  # the process has just ended
                read[pid] = table.read()
        self._headers = [header for header, _ in read.values()]
        self._entries = [(pid, entry) for pid, (_, entries) in read.items() for entry in entries]
        # Stamps start over after an exec or when a PID is reused, so nothing known of that PID still holds.
        started, self._started = self._started, {pid: header.started for pid, (header, _) in read.items()}
        renewed = {pid for pid, since in self._started.items() if started.get(pid, since) != since}
        self._baseline = {key: sums for key, sums in self._baseline.items() if key[0] not in renewed}
        before, self._interned = self._interned, {}
        for pid, entry in self._entries:
            key = pid, entry.stamp
            self._interned[key] = before.pop(key) if key in before and pid not in renewed else self._intern(entry)
        self.strings.unintern_all(id_ for interned in before.values() for id_ in interned.ids())
        self.strings.advance_generation()

    def add_exited(self, table: HeapTable) -> None:
        """Nothing of an exited process is live any more, but what it allocated stays in the totals."""
        for entry in table.read()[1] if table.header().taken else ():
            if not entry.is_live:
                self._exited.add(entry)

    def clear(self) -> None:
        self.update({})
        self._exited = _ExitedTotals()

    def _intern(self, entry: Entry) -> _Interned:
        (frames, labels), intern = entry.describe(), self.strings.intern
        return _Interned(
            [(intern(at.function), intern(at.file), at.line, at.first_line) for at in frames[::-1] or [_NO_STACK]],
            [(intern(key), intern(value)) for key, value in labels],
        )

    def profile(self, of_process: Mapping[int, Mapping[str, str]]) -> ProfileData:
        """The last snapshot, with allocations counted since `start_again`. `of_process` has labels for each PID."""
        profile, store, now = ProfileData(VALUE_TYPES), self.strings, time.monotonic_ns()
        sums: dict[tuple[int, int], list[float]] = {}
        for pid, entry in self._entries:
            interned, stack = self._interned[pid, entry.stamp], 0
            for frame in interned.frames:
                stack = profile.call_by_ids(store, stack, *frame)
            label_set = profile.label_set_by_ids(store, interned.labels)
            if of_process.get(pid):
                label_set = profile.label_set({**of_process[pid], **profile.labels_of(label_set)}.items())
            values = sums.setdefault((stack, label_set), [0.0] * 4)
            before = self._baseline.get((pid, entry.stamp), (0, 0))
            values[2 * entry.is_live] += entry.objects - before[0]
            values[2 * entry.is_live + 1] += round(entry.bytes) if entry.is_live else entry.bytes - before[1]
            if entry.is_live and 0 < entry.size <= round(entry.bytes):
                profile.blocks.append(Block(stack, label_set, _id_of(entry), entry.size, round(entry.bytes)))
        for (frames, labels), (objects, size) in self._exited.sums.items():
            stack = 0
            for each in frames:
                stack = profile.call(stack, each.function, each.file, each.line, each.first_line)
            values = sums.setdefault((stack, profile.label_set(dict([_EXITED, *labels]).items())), [0.0] * 4)
            values[0] += objects
            values[1] += size
        profile.totals = {key: [*map(round, values)] for key, values in sums.items() if any(values)}
        profile.period = self._interval = max((each.interval for each in self._headers), default=self._interval)
        profile.duration = max((now - each.started for each in self._headers if 0 < each.started < now), default=0)
        profile.start_time = time.time_ns() - profile.duration
        profile.facts = self._facts(profile.period)
        return profile

    def start_again(self) -> None:
        self._baseline = {
            (pid, each.stamp): (each.objects, each.bytes) for pid, each in self._entries if not each.is_live
        }

    def _facts(self, interval: int) -> Facts:
        unrecorded = sum(each.unrecorded for each in self._headers)
        return Facts(
            methods=(Method(__version__, "heap", interval=interval),),
            taken=sum(each.taken for each in self._headers) - unrecorded,
            live=sum(entry.is_live for _, entry in self._entries),
            unrecorded=unrecorded,
            unread=sum(each.unread for each in self._headers),
            has_probe_failed=any(each.has_failed for each in self._headers),
        )

    @property
    def has_exited(self) -> bool:
        return bool(self._exited.sums)

    @property
    def is_final(self) -> bool:
        return all(each.is_final for each in self._headers)

    def live_samples(self) -> Iterator[dict[str, Any]]:
        get, now = self.strings.get, time.monotonic_ns()
        for pid, entry in sorted((each for each in self._entries if each[1].is_live), key=lambda each: -each[1].bytes):
            interned = self._interned[pid, entry.stamp]
            yield {
                "pid": pid,
                "thread": entry.thread,
                "address": entry.address,
                "size": entry.size,
                "estimated_objects": round(entry.objects, 3),
                "estimated_bytes": round(entry.bytes),
                "age": round((now - entry.time) / 1e9, 3),
                "labels": {get(key): get(value) for key, value in interned.labels},
                "frames": [
                    {"function": get(name), "file": get(file), "line": line}
                    for name, file, line, _ in interned.frames[::-1]
                ],
            }
