"""Dicts, and the keys that instances share."""

from collections.abc import Iterator

from attach.errors import TornRead
from attach.limits import MAX_SCAN
from attach.objects.heap import Flag, Heap
from attach.plans import Kind, Step


class Entries:
    def __init__(self, heap: Heap, keys: int, values: int, used: int | None = None) -> None:
        layout = heap.layout
        if layout.keys_slots is None:
            slots = 1 << (heap.memory.byte(keys + layout.keys_log2_slots) & 63)
        else:
            slots = heap.length(keys + layout.keys_slots)
        width = next((width for width in (1, 2, 4) if slots < 1 << 8 * width), 8)
        hashed = layout.keys_kind is None or not heap.memory.byte(keys + layout.keys_kind)
        self._heap, self.keys = heap, keys
        self._stride = 24 if hashed else 16
        self._first_key = keys + layout.keys_indices + slots * width + self._stride - 16
        self._values = values and values + layout.values_items
        self.count = heap.word(keys + layout.keys_count)
        self._used = used
        if not (used or 0) <= self.count <= slots:  # caught in a resize or an insertion
            raise TornRead(keys)

    @classmethod
    def of(cls, heap: Heap, value: int) -> "Entries | None":
        if not value or not heap.is_a(value, Flag.DICT):
            return None
        layout = heap.layout
        keys, values = heap.word(value + layout.dict_keys), heap.word(value + layout.dict_values)
        return cls(heap, keys, values, heap.word(value + layout.dict_used))

    def items(self, limit: int = MAX_SCAN, start: int = 0) -> Iterator[tuple[int, int]]:
        live = 0
        for index in range(start, min(self.count, limit)):
            entry = self._first_key + index * self._stride
            key = self._heap.word(entry)
            value = self._heap.word(self._values + 8 * index if self._values else entry + 8)
            if key and value:
                live += 1
                yield key, value
        if not start and self.count <= limit and self._used not in (None, live):
            raise TornRead(self._first_key)

    def by_name(self, step: Step, limit: int = MAX_SCAN) -> int:
        return next((value for key, value in self.items(limit) if matches(self._heap, key, step)), 0)

    def by_number(self, number: int, limit: int = 1 << 17) -> int:
        return next((value for key, value in self.items(limit) if self._heap.integer(key) == number), 0)


def matches(heap: Heap, value: int, step: Step) -> bool:
    if not heap.is_a(value, Flag.STR):
        return False
    length, wanted = heap.length(value + heap.layout.str_length), len(step.text)
    return (length >= wanted if step.kind == Kind.PREFIX else length == wanted) and (
        heap.text(value, wanted)[:wanted] == step.text
    )


def lookup(heap: Heap, mapping: int, step: Step, limit: int = MAX_SCAN) -> int:
    entries = Entries.of(heap, mapping)
    return entries.by_name(step, limit) if entries else 0
