"""Values of the kinds that we render, copied for the wire."""

from stillframe.attach.cpython.limits import MAX_DIGITS
from stillframe.attach.cpython.objects.core import Flag, Objects
from stillframe.attach.cpython.objects.instances import attribute
from stillframe.attach.helper.wire import Tag, Value


def mark(character: str) -> Value:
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
    if abs(count) > MAX_DIGITS or (is_uuid and count < 0):
        return None
    tag = Tag.UUID if is_uuid else Tag.NEGATIVE if count < 0 else Tag.INT
    return Value(tag, False, objects.memory.read(number + layout.int_digits, 4 * abs(count)))
