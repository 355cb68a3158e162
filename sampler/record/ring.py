"""The latest samples and markers, in a bounded number of bytes. Its strings live in a store."""

import json
import sys
from collections import Counter, deque
from collections.abc import Callable, Iterator
from itertools import chain
from operator import itemgetter
from typing import Any, NamedTuple

from stillframe.attach.cpython.stacks import Frame, Labels, Native, Stack
from stillframe.sampler.model.data import Marker, ProfileData, Timed
from stillframe.sampler.model.strings import StringStore, bytes_in_use
from stillframe.sampler.sources.stalls import Stall
from stillframe.sampler.sources.ticks import WeightedSample

# The bytes that CPython spends on each kind of object, including its share of the tables that hold it.
_ENTRY_BYTES = 290
_NODE_BYTES, _NATIVE_NODE_BYTES = 290, 420
_LABELS_BYTES, _LABEL_BYTES = 240, 16
_MAX_KNOWN_STACKS, _MAX_KNOWN_LABELS, _MAX_STALE = 60_000, 500, 500


class _Node:
    """A frame and its callers. `uses` counts the samples that end in it, and the nodes that it calls."""

    __slots__ = ("caller", "key", "store", "uses")

    def __init__(self, store: StringStore, key: "_NodeKey") -> None:
        self.store, self.key, self.caller, self.uses = store, key, key[0], 0

    @property
    def frame(self) -> Frame:
        _, function, file, line, first_line, native = self.key
        return Frame(self.store.get(function), self.store.get(file), line, first_line, native)


_NodeKey = tuple[_Node | None, int, int, int, int, Native | None]


class _Labels:
    __slots__ = ("ids", "uses")

    def __init__(self, ids: tuple[int, ...]) -> None:
        self.ids, self.uses = ids, 0  # keys and values in turn

    def pairs(self) -> Iterator[tuple[int, int]]:
        return zip(self.ids[::2], self.ids[1::2], strict=True)


class _Sample(NamedTuple):
    time: int
    thread: int
    node: _Node
    labels: _Labels
    values: tuple[int, ...]
    context: Any
    size: int


class _Marker(NamedTuple):
    time: int
    end: int | None
    name: int
    payload: int  # the id of its JSON text
    added: int


class Dropped(NamedTuple):
    time: int
    cause: int
    ticks: int


class _Stalled(NamedTuple):
    time: int  # its end, since it is needed by every recording that began before then
    stall: Stall
    size: int


_Entry = _Sample | _Marker | _Stalled | Dropped
Spill = Callable[[int, _Node, Labels, tuple[int, ...]], None]


class Ring:
    def __init__(self, capacity: int, spill: Spill) -> None:
        """`spill` is called with the time, stack, labels and values of each sample that is evicted to make room."""
        self.capacity = capacity
        self.strings = StringStore()
        self.lost_until = self.marker_lost_at = 0  # the times of the latest sample and marker that were evicted
        self._spill = spill
        self._entries: deque[_Entry] = deque()
        self._nodes: dict[_NodeKey, _Node] = {}
        self._label_sets: dict[tuple[int, ...], _Labels] = {}
        # These caches add no use to what they find, so an entry is valid only while its `uses` is above zero.
        self._known_stacks: dict[Stack, _Node] = {}
        self._known_labels: dict[Labels, _Labels] = {}
        self._released_nodes = self._bytes = 0

    @property
    def size(self) -> int:
        return self._bytes + bytes_in_use(self.strings)

    def add_samples(self, samples: list[WeightedSample], drops: list[Dropped]) -> None:
        if len(self._known_stacks) > _MAX_KNOWN_STACKS or self._released_nodes > _MAX_STALE:
            self._known_stacks, self._released_nodes = {}, 0
        if len(self._known_labels) > _MAX_KNOWN_LABELS:
            self._known_labels = {}
        for time, thread, stack, labels, values, context, _ in samples:
            size = _ENTRY_BYTES if context is None else _ENTRY_BYTES + sys.getsizeof(context)
            self._entries.append(_Sample(time, thread, self._node(stack), self._labels(labels), values, context, size))
            self._bytes += size
        self._entries += drops
        self._bytes += _ENTRY_BYTES * len(drops)
        self._make_room()

    def add_marker(self, name: str, start: int, end: int | None, payload: str, now: int) -> None:
        self._entries.append(_Marker(start, end, self.strings.intern(name), self.strings.intern(payload), now))
        self._bytes += _ENTRY_BYTES
        self._make_room()

    def add_stall(self, stall: Stall) -> None:
        size = 2 * _ENTRY_BYTES + sum(map(sys.getsizeof, stall.place))
        self._entries.append(_Stalled(stall.end, stall, size))
        self._bytes += size
        self._make_room()

    def stalls(self) -> list[Stall]:
        return [each.stall for each in self._entries if type(each) is _Stalled]

    def discard_before(self, time: int) -> None:
        while self._entries and self._entries[0].time < time:
            self._release(self._entries.popleft())
        self.strings.advance_generation()

    def purge(self) -> None:
        while self._entries:
            self._release(self._entries.pop())
        self.strings.advance_generation()
        self._nodes, self._label_sets, self._known_stacks, self._known_labels = {}, {}, {}, {}

    def export(self, profile: ProfileData, samples_from: int, markers_from: int, until: int) -> Counter[int]:
        """Adds the samples and markers between these times to the profile, and counts the dropped ones by cause."""
        store, drops = self.strings, Counter[int]()
        stacks: dict[_Node | None, int] = {None: 0}
        label_sets: dict[_Labels, int] = {}
        earliest = min(samples_from, markers_from)
        for entry in sorted((each for each in self._entries if earliest <= each.time < until), key=itemgetter(0)):
            match entry:
                case _Marker(time, end, name, payload) if time >= markers_from:
                    profile.markers.append(Marker(store.get(name), time, end, json.loads(store.get(payload))))
                case _Sample(time, thread, node, labels, values, context) if time >= samples_from:
                    if labels not in label_sets:
                        label_sets[labels] = profile.label_set_by_ids(store, labels.pairs())
                    stack = self._copy(node, profile, stacks)
                    profile.add_timed(Timed(time, thread, stack, label_sets[labels], values, context))
                case Dropped(time, cause, ticks) if time >= samples_from:
                    drops[cause] += ticks
        return drops

    def _copy(self, node: _Node | None, profile: ProfileData, copies: dict[_Node | None, int]) -> int:
        new = []
        while node and node not in copies:
            new.append(node)
            node = node.caller
        copy = copies[node]
        for node in reversed(new):
            copy = copies[node] = profile.call_by_ids(self.strings, copy, *node.key[1:])
        return copy

    def _node(self, stack: Stack) -> _Node:
        new, node = [], None
        at: Stack | None = stack
        while at and not ((node := self._known_stacks.get(at)) and node.uses):
            new.append(at)
            at, node = at.caller, None
        for at in reversed(new):
            name, path, line, first_line, native = at.frame
            function, file = self.strings.intern_all((name, path))
            key = node, function, file, line, first_line, native
            if key in self._nodes:
                self.strings.unintern_all((function, file))
            else:
                self._nodes[key] = _Node(self.strings, key)
                self._bytes += _NATIVE_NODE_BYTES if native else _NODE_BYTES
                if node:
                    node.uses += 1
            node = self._known_stacks[at] = self._nodes[key]
        assert node
        node.uses += 1
        return node

    def _labels(self, pairs: Labels) -> _Labels:
        labels = self._known_labels.get(pairs)
        if not (labels and labels.uses):
            ids = tuple(self.strings.intern_all(chain.from_iterable(pairs)))
            if ids in self._label_sets:
                self.strings.unintern_all(ids)
            else:
                self._label_sets[ids] = _Labels(ids)
                self._bytes += _LABELS_BYTES + _LABEL_BYTES * len(pairs)
            labels = self._known_labels[pairs] = self._label_sets[ids]
        labels.uses += 1
        return labels

    def _make_room(self) -> None:
        get = self.strings.get
        while self._entries and self.size > self.capacity:
            entry = self._entries.popleft()
            if isinstance(entry, _Marker):
                self.marker_lost_at = max(self.marker_lost_at, min(entry.time, entry.added))
            elif isinstance(entry, _Stalled):
                self.marker_lost_at = max(self.marker_lost_at, entry.time)
            else:
                self.lost_until = max(self.lost_until, entry.time)
            if isinstance(entry, _Sample):
                labels = tuple([(get(key), get(value)) for key, value in entry.labels.pairs()])
                self._spill(entry.time, entry.node, labels, entry.values)
            self._release(entry)
        self.strings.advance_generation()

    def _release(self, entry: _Entry) -> None:
        if not isinstance(entry, _Sample):
            self._bytes -= entry.size if isinstance(entry, _Stalled) else _ENTRY_BYTES
            self.strings.unintern_all((entry.name, entry.payload) if isinstance(entry, _Marker) else ())
            return
        self._bytes -= entry.size
        ids: list[int] = []
        entry.labels.uses -= 1
        if not entry.labels.uses:
            ids += self._label_sets.pop(entry.labels.ids).ids
            self._bytes -= _LABELS_BYTES + _LABEL_BYTES * (len(ids) // 2)
        node: _Node | None = entry.node
        while node:
            node.uses -= 1
            if node.uses:
                break
            ids += self._nodes.pop(node.key).key[1:3]
            self._bytes -= _NATIVE_NODE_BYTES if node.key[5] else _NODE_BYTES
            self._released_nodes += 1
            node = node.caller
        if ids:
            self.strings.unintern_all(ids)
