"""From a heap probe's table to a profile. Live samples hold their strings in a store from one snapshot to the next."""

import time
from collections.abc import Iterator, Mapping
from contextlib import suppress
from itertools import chain
from typing import Any, NamedTuple

from stillframe.attach.cpython.stacks import TRUNCATED, Frame, Labels
from stillframe.attach.errors import AttachError
from stillframe.attach.heap.entries import Entry
from stillframe.attach.heap.table import HeapTable, Reading
from stillframe.sampler.model.data import AnyNative, Block, ProfileData, ValueType
from stillframe.sampler.model.strings import StringStore
from stillframe.sampler.sources.heap_facts import facts_of, id_of

_UNITS = {"objects": "count", "space": "bytes"}
VALUE_TYPES = [ValueType(f"{when}_{what}", unit) for when in ("alloc", "inuse") for what, unit in _UNITS.items()]
PEAK_TYPES = [ValueType(f"peak_{what}", unit) for what, unit in _UNITS.items()]
_MAPPED = {"allocator": "mmap"}
_NO_STACK = Frame("[native]")
_EXITED = ("pid", "exited")
_MAX_EXITED_FRAMES = 100_000


class _Interned(NamedTuple):
    frames: list[tuple[int, int, int, int, AnyNative]]  # the outermost first
    labels: list[tuple[int, int]]

    def ids(self) -> Iterator[int]:
        return chain(*(each[:2] for each in self.frames), *self.labels)


def _described(entry: Entry) -> tuple[list[Frame], Labels]:
    """The frames, outermost first, and the labels."""
    frames, labels = entry.describe()
    return frames[::-1] or [_NO_STACK], tuple((dict(labels) | _MAPPED).items()) if entry.is_mapping else labels


class _ExitedTotals:
    """The summed allocations of exited processes. As room runs out, new entries lose their labels and then stacks."""

    def __init__(self) -> None:
        self.sums: dict[tuple[tuple[Frame, ...], Labels], list[float]] = {}
        self._frames: dict[Frame, Frame] = {}  # so that all processes share them
        self._size = 0

    def add(self, entry: Entry) -> None:
        frames, labels = _described(entry)
        key = tuple(frames), labels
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
        self._readings: dict[int, Reading] = {}  # by PID
        self._baseline: dict[tuple[int, int], tuple[float, float]] = {}
        self._exited = _ExitedTotals()

    def update(self, tables: Mapping[int, HeapTable], may_skip: bool = False) -> None:
        """Takes a snapshot."""
        readings = {}
        for pid, table in tables.items():
            with suppress(*[AttachError] * may_skip):  # the process has just ended
                readings[pid] = table.read()
        self.use(readings)

    def use(self, readings: dict[int, Reading]) -> None:
        """Only what is new is decoded, and what was freed lets go of its strings."""
        # Stamps start over after an exec or when a PID is reused, so nothing known of that PID still holds.
        earlier, self._readings = self._readings, readings
        renewed = {
            pid for pid, each in readings.items() if earlier.get(pid, each).header.started != each.header.started
        }
        self._baseline = {key: sums for key, sums in self._baseline.items() if key[0] not in renewed}
        before, self._interned = self._interned, {}
        for pid, entry in self._entries(at_peak=False):
            key = pid, entry.stamp
            self._interned[key] = before.pop(key) if key in before and pid not in renewed else self._intern(entry)
        self.strings.unintern_all(id_ for interned in before.values() for id_ in interned.ids())
        self.strings.advance_generation()

    def add_exited(self, reading: Reading) -> None:
        """Nothing of an exited process is live any more, but what it allocated stays in the totals."""
        for entry in reading.entries:
            if not entry.is_block:
                self._exited.add(entry)

    def clear(self) -> None:
        self.update({})
        self._exited = _ExitedTotals()

    def _entries(self, at_peak: bool) -> Iterator[tuple[int, Entry]]:
        for pid, reading in self._readings.items():
            yield from ((pid, each) for each in (reading.at_peak if at_peak else reading.entries))

    def _intern(self, entry: Entry) -> _Interned:
        (frames, labels), intern = _described(entry), self.strings.intern
        return _Interned(
            [(intern(at.function), intern(at.file), at.line, at.first_line, at.native) for at in frames],
            [(intern(key), intern(value)) for key, value in labels],
        )

    def _interned_of(self, pid: int, entry: Entry) -> _Interned:
        """The peak's blocks are decoded only if they are asked for."""
        if (pid, entry.stamp) not in self._interned:
            self._interned[pid, entry.stamp] = self._intern(entry)
        return self._interned[pid, entry.stamp]

    def profile(self, of_process: Mapping[int, Mapping[str, str]], at_peak: bool = False) -> ProfileData:
        """The last snapshot, with allocations counted since `start_again`. `of_process` has labels for each PID."""
        profile, store, now = ProfileData(PEAK_TYPES if at_peak else VALUE_TYPES), self.strings, time.monotonic_ns()
        sums: dict[tuple[int, int], list[float]] = {}
        for pid, entry in self._entries(at_peak):
            interned, stack = self._interned_of(pid, entry), 0
            for frame in interned.frames:
                stack = profile.call_by_ids(store, stack, *frame)
            label_set = profile.label_set_by_ids(store, interned.labels)
            if of_process.get(pid):
                label_set = profile.label_set({**of_process[pid], **profile.labels_of(label_set)}.items())
            values = sums.setdefault((stack, label_set), [0.0] * len(profile.value_types))
            before, first = self._baseline.get((pid, entry.stamp), (0, 0)), -2 if entry.is_block else 0
            values[first] += entry.objects - before[0]
            values[first + 1] += round(entry.bytes) if entry.is_block else entry.bytes - before[1]
            if entry.is_block and 0 < entry.size <= round(entry.bytes):
                profile.blocks.append(Block(stack, label_set, id_of(entry), entry.size, round(entry.bytes)))
        for (frames, labels), (objects, size) in () if at_peak else self._exited.sums.items():
            stack = 0
            for each in frames:
                stack = profile.call(stack, each.function, each.file, each.line, each.first_line, native=each.native)
            values = sums.setdefault((stack, profile.label_set(dict([_EXITED, *labels]).items())), [0.0] * 4)
            values[0] += objects
            values[1] += size
        headers = [each.header for each in self._readings.values()]
        profile.totals = {key: [*map(round, values)] for key, values in sums.items() if any(values)}
        profile.period = self._interval = max((each.interval for each in headers), default=self._interval)
        profile.duration = max((now - each.started for each in headers if 0 < each.started < now), default=0)
        profile.start_time = time.time_ns() - profile.duration
        profile.facts = facts_of([*self._readings.values()], profile.period, now - profile.duration)
        return profile

    def start_again(self) -> None:
        totals = ((pid, each) for pid, each in self._entries(at_peak=False) if not each.is_block)
        self._baseline = {(pid, each.stamp): (each.objects, each.bytes) for pid, each in totals}

    @property
    def pids(self) -> list[int]:
        return [*self._readings]

    @property
    def peak(self) -> int:
        return sum(each.peak for each in self._readings.values())

    @property
    def has_exited(self) -> bool:
        return bool(self._exited.sums)

    @property
    def has_ended_abruptly(self) -> bool:
        return any(each.has_ended_abruptly for each in self._readings.values())

    def samples(self, at_peak: bool) -> Iterator[dict[str, Any]]:
        get, now = self.strings.get, time.monotonic_ns()
        blocks = (each for each in self._entries(at_peak) if each[1].is_block)
        for pid, entry in sorted(blocks, key=lambda each: -each[1].bytes):
            interned = self._interned_of(pid, entry)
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
                    for name, file, line, _, _ in interned.frames[::-1]
                ],
            }
