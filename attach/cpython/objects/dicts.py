"""Dicts, and the keys that instances share."""

from collections.abc import Iterator

from stillframe.attach.cpython.limits import MAX_SCAN
from stillframe.attach.cpython.objects.core import Flag, Objects
from stillframe.attach.errors import TornRead

MAX_NUMBERED = 1 << 17  # the entries that are searched for a key that is no str


class Prefix(str):
    """A name to look for that matches every name which starts with it."""


class Entries:
    def __init__(self, objects: Objects, keys: int, values: int, used: int | None = None) -> None:
        layout = objects.layout
        if layout.keys_slots is None:
            slots = 1 << (objects.memory.byte(keys + layout.keys_log2_slots) & 63)
        else:
            slots = objects.length(keys + layout.keys_slots)
        width = next((width for width in (1, 2, 4) if slots < 1 << 8 * width), 8)
        hashed = layout.keys_kind is None or not objects.memory.byte(keys + layout.keys_kind)
        self._objects, self.keys, self._used = objects, keys, used
        self._stride = 24 if hashed else 16
        self._first_key = keys + layout.keys_indices + slots * width + self._stride - 16
        self._values = values and values + layout.values_items
        self.count = objects.word(keys + layout.keys_count)
        if not (used or 0) <= self.count <= slots:  # the dict is in the middle of a resize or an insertion
            raise TornRead(keys)

    @classmethod
    def of(cls, objects: Objects, value: int) -> "Entries | None":
        if not value or not objects.is_a(value, Flag.DICT):
            return None
        layout = objects.layout
        keys, values = objects.word(value + layout.dict_keys), objects.word(value + layout.dict_values)
        return cls(objects, keys, values, objects.word(value + layout.dict_used))

    def items(self, limit: int = MAX_SCAN, start: int = 0) -> Iterator[tuple[int, int]]:
        live = 0
        for index in range(start, min(self.count, limit)):
            entry = self._first_key + index * self._stride
            key = self._objects.word(entry)
            value = self._objects.word(self._values + 8 * index if self._values else entry + 8)
            if key and value:
                live += 1
                yield key, value
        if not start and self.count <= limit and self._used not in (None, live):
            raise TornRead(self._first_key)

    def by_name(self, name: str, limit: int = MAX_SCAN) -> int:
        return next((value for key, value in self.items(limit) if matches(self._objects, key, name)), 0)

    def by_number(self, number: int) -> int:
        return next((value for key, value in self.items(MAX_NUMBERED) if self._objects.integer(key) == number), 0)

    def by_identity(self, wanted: int) -> int:
        return next((value for key, value in self.items(MAX_NUMBERED) if key == wanted), 0)


def matches(objects: Objects, value: int, name: str) -> bool:
    if not objects.is_a(value, Flag.STR):
        return False
    length = objects.length(value + objects.layout.str_length)
    fits = length >= len(name) if isinstance(name, Prefix) else length == len(name)
    return fits and objects.text(value, len(name))[: len(name)] == name


def lookup(objects: Objects, mapping: int, name: str, limit: int = MAX_SCAN) -> int:
    entries = Entries.of(objects, mapping)
    return entries.by_name(name, limit) if entries else 0
