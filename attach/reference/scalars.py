"""Values of the kinds that we render, copied for the wire."""

from attach.limits import MAX_DIGITS
from attach.objects.heap import Flag, Heap
from attach.objects.instances import attribute
from attach.plans import Step
from attach.wire import Tag, Value


def mark(character: str) -> Value:
    return Value(Tag.MARK, False, character.encode())


def scalar(heap: Heap, value: int, limit: int) -> Value | None:
    layout, type_ = heap.layout, heap.type_of(value)
    if value == layout.none:
        return Value(Tag.NONE, False, b"")
    if type_ == layout.bool_type:
        return Value(Tag.TRUE if value == layout.true_object else Tag.FALSE, False, b"")
    if type_ == layout.float_type:
        return Value(Tag.FLOAT, False, heap.memory.read(value + layout.float_value, 8))
    if heap.is_a(value, Flag.STR):
        return Value.of(heap.text(value, limit))
    if heap.is_a(value, Flag.BYTES):
        return Value(Tag.BYTES, heap.size_of(value) > limit, heap.data(value, limit))
    is_uuid = heap.type_is_named(type_, "UUID")
    number = attribute(heap, value, Step("int")) if is_uuid else value
    if not number or not heap.is_a(number, Flag.INT):
        return None
    count = heap.signed_digit_count(number)
    if abs(count) > MAX_DIGITS or (is_uuid and count < 0):
        return None
    tag = Tag.UUID if is_uuid else Tag.NEGATIVE if count < 0 else Tag.INT
    return Value(tag, False, heap.memory.read(number + layout.int_digits, 4 * abs(count)))
