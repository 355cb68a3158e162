"""Copies frames' variables, and values for an extractor, as attach/helper/copies.py describes."""

from collections.abc import Iterator
from contextlib import suppress
from itertools import islice

from stillframe.attach.cpython.limits import (
    MAX_COPIED_ITEMS,
    MAX_COPIED_VALUES,
    MAX_ITEMS,
    MAX_LABEL,
    MAX_LOCAL_TEXT,
    MAX_LOCAL_VALUES,
    MAX_LOCALS,
    MAX_NESTING,
    MAX_SCAN,
)
from stillframe.attach.cpython.objects.core import Flag, Objects
from stillframe.attach.cpython.objects.dicts import Entries
from stillframe.attach.cpython.objects.variables import value_in, variables_of
from stillframe.attach.errors import TornRead
from stillframe.attach.helper.wire import Tag, Value
from stillframe.attach.reference.scalars import mark, scalar

_MAX_TYPE_NAME = 64


def copy_locals(objects: Objects, frames: list[int]) -> Iterator[Value]:
    return _Copier(objects, MAX_LOCAL_VALUES, MAX_ITEMS, MAX_LOCAL_TEXT).variables(frames)


def copy_value(objects: Objects, value: int) -> Value:
    parts = _Copier(objects, MAX_COPIED_VALUES, MAX_COPIED_ITEMS, MAX_LABEL).copy(value, 0)
    return Value(Tag.COPY, False, b"".join(map(Value.encode, parts)))


class _Copier:
    def __init__(self, objects: Objects, max_values: int, max_items: int, max_text: int) -> None:
        self._objects = objects
        self._left, self._max_items, self._max_text = max_values, max_items, max_text

    def variables(self, frames: list[int]) -> Iterator[Value]:
        for frame in frames:
            if not self._left:
                return
            yield mark("f")
            shown = 0
            with suppress(TornRead):
                for name, slot in variables_of(self._objects, frame):
                    with suppress(TornRead):  # another thread is changing it
                        if self._left and shown < MAX_LOCALS and (value := value_in(self._objects, slot)):
                            shown += 1
                            yield from [Value.of(self._objects.text(name, MAX_LOCAL_TEXT)), *self.copy(value, 0)]

    def copy(self, value: int, nesting: int) -> Iterator[Value]:
        objects, layout = self._objects, self._objects.layout
        self._left = max(self._left - 1, 0)
        type_ = objects.type_of(value)
        items: Iterator[tuple[int, ...]]
        if copied := scalar(objects, value, self._max_text):
            yield copied
            return
        if entries := Entries.of(objects, value):
            bracket, size, items = "{", objects.word(value + layout.dict_used), entries.items()
        elif objects.is_a(value, Flag.LIST | Flag.TUPLE):
            bracket, size = "[" if objects.is_a(value, Flag.LIST) else "(", objects.size_of(value)
            items = ((objects.item(value, i),) for i in range(size))
        elif type_ == layout.set_type or objects.type_is_named(type_, "frozenset"):
            bracket, size = "s", objects.word(value + layout.set_used)
            items = ((item,) for item in objects.set_items(value, MAX_SCAN))
        else:
            name = objects.memory.c_string(objects.word(type_ + layout.type_name), _MAX_TYPE_NAME)
            yield from (mark("<"), Value(Tag.BYTES, False, name))
            return
        yield mark(bracket)
        shown = 0
        for item in islice(items, self._max_items if nesting < MAX_NESTING else 0):
            if not self._left:
                break
            shown += 1
            for part in item:
                yield from self.copy(part, nesting + 1)
        yield mark("+" if shown < size else ")")
