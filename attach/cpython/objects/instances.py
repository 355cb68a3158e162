"""Attributes, read from where they are stored: no property or other code is ever run."""

from collections.abc import Iterator

from stillframe.attach.cpython.objects.core import Flag, Objects
from stillframe.attach.cpython.objects.dicts import Entries, Prefix, lookup

_MAX_MEMBERS = 64
_OBJECT_MEMBERS = (6, 16)  # T_OBJECT and T_OBJECT_EX: the kinds of member that hold an object
_TUPLE_GETTERS = ("_collections._tuplegetter", "collections._tuplegetter")


def attribute(objects: Objects, value: int, name: str) -> int:
    layout, type_ = objects.layout, objects.type_of(value)
    if (own := _own(objects, value, type_)) and (found := own.by_name(name)):
        return found
    if not objects.word(type_ + layout.type_flags) & Flag.HEAP_TYPE.value:
        return _c_member(objects, value, type_, name)
    for base in objects.bases(type_):
        is_class = objects.word(base + layout.type_flags) & Flag.HEAP_TYPE.value
        if is_class and (found := lookup(objects, objects.word(base + layout.type_dict), name)):
            return _bind(objects, found, value)
    return 0


def own_attributes(objects: Objects, value: int) -> Iterator[tuple[int, int]]:
    """A dict's items, or those of an instance's dict."""
    entries = Entries.of(objects, value) or _own(objects, value, objects.type_of(value))
    return entries.items() if entries else iter(())


def _own(objects: Objects, value: int, type_: int) -> Entries | None:
    layout = objects.layout
    flags = objects.word(type_ + layout.type_flags)
    if flags & (layout.flag_managed_dict or 0):
        return _managed(objects, value, type_, flags)
    offset = objects.memory.signed(type_ + layout.type_dictoffset)
    if not offset:
        return None
    if offset < 0:  # counted from the end of an object of variable size
        count = abs(objects.signed_digit_count(value)) if flags & Flag.INT.value else objects.size_of(value)
        size = objects.word(type_ + layout.type_basicsize) + count * objects.word(type_ + layout.type_itemsize)
        offset += (size + 7) // 8 * 8
    return Entries.of(objects, objects.word(value + offset))


def _managed(objects: Objects, value: int, type_: int, flags: int) -> Entries | None:
    layout = objects.layout
    mapping, values = objects.word(value - layout.managed_dict), 0
    if mapping & 1:  # 3.12 keeps the values' address, less one, in the dict's place
        values = mapping + 1
    elif mapping:
        return Entries.of(objects, mapping)
    elif layout.managed_values is not None:
        values = objects.word(value - layout.managed_values)
    elif flags & (layout.flag_inline_values or 0):
        inline = value + objects.word(type_ + layout.type_basicsize)
        values = inline if objects.memory.byte(inline + layout.values_valid) else 0
    return Entries(objects, objects.word(type_ + layout.type_shared_keys), values) if values else None


def _member_value(objects: Objects, member: int, value: int) -> int:
    if objects.memory.signed(member + objects.layout.member_type, 4) not in _OBJECT_MEMBERS:
        return 0
    return objects.word(value + objects.word(member + objects.layout.member_offset))


def _c_member(objects: Objects, value: int, type_: int, name: str) -> int:
    """A field that a type written in C exposes, such as a method's __self__."""
    member = objects.word(type_ + objects.layout.type_members)
    for _ in range(_MAX_MEMBERS):
        if not member or not (text := objects.word(member)):
            break
        if objects.memory.c_string(text, len(name) + (not isinstance(name, Prefix))).decode("latin-1") == name:
            return _member_value(objects, member, value)
        member += objects.layout.member_size
    return 0


def _bind(objects: Objects, entry: int, value: int) -> int:
    """The instance's value, if the class's entry is a slot or a namedtuple's field. Otherwise the entry itself."""
    layout, type_ = objects.layout, objects.type_of(entry)
    if type_ == layout.member_descriptor_type:
        return _member_value(objects, objects.word(entry + layout.descriptor_member), value)
    if objects.is_a(value, Flag.TUPLE) and any(objects.type_is_named(type_, name) for name in _TUPLE_GETTERS):
        return objects.item(value, objects.length(entry + layout.object_header))
    return entry
