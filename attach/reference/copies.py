"""Copies labels, frames' variables and an extractor's values, in the form in which the helper sends them."""

from collections.abc import Iterable, Iterator
from contextlib import suppress
from itertools import islice

from stillframe.attach.cpython import limits
from stillframe.attach.cpython.objects.core import Flag, Objects
from stillframe.attach.cpython.objects.dicts import Entries
from stillframe.attach.cpython.objects.instances import attribute
from stillframe.attach.cpython.objects.variables import value_in, variables_of
from stillframe.attach.errors import TornRead
from stillframe.attach.helper.wire import Tag, Value

_MAX_TYPE_NAME = 64


def _mark(character: str) -> Value:
    return Value(Tag.MARK, False, character.encode())


def scalar(objects: Objects, value: int, limit: int) -> Value | None:
    layout, type_ = objects.layout, objects.type_of(value)
    if value == layout.none:
        return Value(Tag.NONE, False, b"")
    if type_ == layout.bool_type:
        return Value(Tag.TRUE if value == layout.true_object else Tag.FALSE, False, b"")
    if type_ == layout.float_type:
        return Value(Tag.FLOAT, False, objects.memory.read(value + layout.float_value, 8))
    if objects.is_a(value, Flag.STR):
        return Value.of(objects.text(value, limit))
    if objects.is_a(value, Flag.BYTES):
        return Value(Tag.BYTES, objects.size_of(value) > limit, objects.data(value, limit))
    is_uuid = objects.type_is_named(type_, "UUID")
    number = attribute(objects, value, "int") if is_uuid else value
    if not number or not objects.is_a(number, Flag.INT):
        return None
    count = objects.signed_digit_count(number)
    if abs(count) > limits.MAX_DIGITS or (is_uuid and count < 0):
        return None
    tag = Tag.UUID if is_uuid else Tag.NEGATIVE if count < 0 else Tag.INT
    return Value(tag, False, objects.memory.read(number + layout.int_digits, 4 * abs(count)))


def copy_locals(objects: Objects, frames: Iterable[int]) -> Iterator[Value]:
    return _Copier(objects, limits.MAX_LOCAL_VALUES, limits.MAX_ITEMS, limits.MAX_LOCAL_TEXT).variables(frames)


def copy_value(objects: Objects, value: int) -> Value:
    parts = _Copier(objects, limits.MAX_COPIED_VALUES, limits.MAX_COPIED_ITEMS, limits.MAX_LABEL).copy(value, 0)
    return Value(Tag.COPY, False, b"".join(map(Value.encode, parts)))


class _Copier:
    def __init__(self, objects: Objects, max_values: int, max_items: int, max_text: int) -> None:
        self._objects, self._left, self._max_items, self._max_text = objects, max_values, max_items, max_text

    def variables(self, frames: Iterable[int]) -> Iterator[Value]:
        for frame in frames:
            if not self._left:
                return
            yield _mark("f")
            shown = 0
            with suppress(TornRead):
                for name, slot in variables_of(self._objects, frame):
                    with suppress(TornRead):  # another thread is changing it
                        if self._left and shown < limits.MAX_LOCALS and (value := value_in(self._objects, slot)):
                            shown += 1
                            yield from [Value.of(self._objects.text(name, self._max_text)), *self.copy(value, 0)]

    def copy(self, value: int, nesting: int) -> Iterator[Value]:
        objects, layout, type_ = self._objects, self._objects.layout, self._objects.type_of(value)
        self._left = max(self._left - 1, 0)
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
            items = ((item,) for item in objects.set_items(value, limits.MAX_SCAN))
        else:
            yield from (_mark("<"), Value(Tag.BYTES, False, objects.type_name(value, _MAX_TYPE_NAME)))
            return
        yield _mark(bracket)
        shown = 0
        for item in islice(items, self._max_items if nesting < limits.MAX_NESTING else 0):
            if not self._left:
                break
            shown += 1
            for part in item:
                yield from self.copy(part, nesting + 1)
        yield _mark("+" if shown < size else ")")
