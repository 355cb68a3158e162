"""Types, strings, numbers and sequences."""

from collections.abc import Iterator
from enum import IntFlag

from stillframe.attach.cpython.layout import Layout
from stillframe.attach.cpython.limits import MAX_DIGITS
from stillframe.attach.cpython.objects import render
from stillframe.attach.errors import TornRead
from stillframe.attach.process.memory import Memory

REFERENCE_TAGS = 3  # from 3.14 on, a frame keeps flags in its references' low bits
MAX_BASES = 64
_MAX_LENGTH = 1 << 40


class Flag(IntFlag):
    """Bits of tp_flags that are part of the stable ABI."""

    HEAP_TYPE = 1 << 9
    INT = 1 << 24
    LIST = 1 << 25
    TUPLE = 1 << 26
    BYTES = 1 << 27
    STR = 1 << 28
    DICT = 1 << 29
    TYPE = 1 << 31


class Objects:
    def __init__(self, memory: Memory, layout: Layout) -> None:
        self.memory = memory
        self.layout = layout
        self.word = memory.word

    def type_of(self, value: int) -> int:
        return self.word(value + self.layout.object_type)

    def is_a(self, value: int, kind: Flag) -> bool:
        layout = self.layout  # this is called for every key of a dict, and `kind.value` would double its cost
        return bool(self.word(self.word(value + layout.object_type) + layout.type_flags) & kind._value_)

    def type_is_named(self, type_: int, name: str) -> bool:
        return self.memory.holds_c_string(self.word(type_ + self.layout.type_name), name)

    def has_type(self, value: int, name: str) -> bool:
        return self.type_is_named(self.type_of(value), name)

    def derives_from(self, value: int, name: str) -> bool:
        return any(self.type_is_named(base, name) for base in self.bases(self.type_of(value)))

    def type_name(self, value: int, limit: int = 100) -> bytes:
        return self.memory.c_string(self.word(self.type_of(value) + self.layout.type_name), limit)

    def bases(self, type_: int) -> Iterator[int]:
        """The type's method resolution order, which starts with the type itself."""
        mro = self.word(type_ + self.layout.type_mro)
        return (self.item(mro, i) for i in range(min(self.size_of(mro), MAX_BASES) if mro else 0))

    def expect_type(self, value: int, type_: int) -> None:
        if self.type_of(value) != type_:
            raise TornRead(value)

    def length(self, address: int) -> int:
        length = self.word(address)
        if length > _MAX_LENGTH:
            raise TornRead(address)
        return length

    def size_of(self, value: int) -> int:
        return self.length(value + self.layout.object_size)

    def text(self, value: int, limit: int) -> str:
        layout = self.layout
        state = self.memory.signed(value + layout.str_state, 4)
        width, length = state >> layout.str_kind_bit & 7, self.length(value + layout.str_length)
        if width not in (1, 2, 4) or not self.is_a(value, Flag.STR):
            raise TornRead(value)
        if not state >> layout.str_compact_bit & 1:
            data = self.word(value + layout.str_data_pointer)
        else:
            data = value + (layout.str_ascii_data if state >> layout.str_ascii_bit & 1 else layout.str_compact_data)
        return render.text(width, self.memory.read(data, min(length, limit) * width), length > limit)

    def data(self, value: int, limit: int) -> bytes:
        return self.memory.read(value + self.layout.bytes_data, min(self.size_of(value), limit))

    def signed_digit_count(self, value: int) -> int:
        if self.layout.int_tag is None:
            return self.memory.signed(value + self.layout.object_size)
        tag = self.word(value + self.layout.int_tag)
        return -(tag >> 3) if tag & 3 == 2 else tag >> 3

    def integer(self, value: int) -> int | None:
        """None if the value is not an int, or is too large to be a label."""
        if not self.is_a(value, Flag.INT) or abs(count := self.signed_digit_count(value)) > MAX_DIGITS:
            return None
        size = render.magnitude(self.memory.read(value + self.layout.int_digits, 4 * abs(count)))
        return -size if count < 0 else size

    def item(self, sequence: int, index: int) -> int:
        size = self.size_of(sequence)
        if not -size <= index < size:
            return 0
        if self.is_a(sequence, Flag.TUPLE):
            return self.word(sequence + self.layout.tuple_items + 8 * (index % size))
        return self.word(self.word(sequence + self.layout.list_items) + 8 * (index % size))

    def set_items(self, value: int, limit: int) -> Iterator[int]:
        table = self.word(value + self.layout.set_table)
        for entry in range(table, table + 16 * min(self.word(value + self.layout.set_mask) + 1, limit), 16):
            if (item := self.word(entry)) and self.memory.signed(entry + 8) != -1:  # a removed item has the hash -1
                yield item
