"""Attributes, read from where they are stored: no property or other code is ever run."""

from collections.abc import Iterator

from attach.objects.dicts import Entries, lookup
from attach.objects.heap import Flag, Heap
from attach.plans import Kind, Step

_MAX_BASES = 64
_MAX_MEMBERS = 64
_OBJECT_MEMBERS = (6, 16)
_TUPLE_GETTERS = ("_collections._tuplegetter", "collections._tuplegetter")


def attribute(heap: Heap, value: int, step: Step) -> int:
    layout, type_ = heap.layout, heap.type_of(value)
    if (own := _own(heap, value, type_)) and (found := own.by_name(step)):
        return found
    if not heap.word(type_ + layout.type_flags) & Flag.HEAP_TYPE.value:
        return _c_member(heap, value, type_, step)
    bases = heap.word(type_ + layout.type_mro)
    for index in range(min(heap.size_of(bases), _MAX_BASES) if bases else 0):
        base = heap.item(bases, index)
        is_class = heap.word(base + layout.type_flags) & Flag.HEAP_TYPE.value
        if is_class and (found := lookup(heap, heap.word(base + layout.type_dict), step)):
            return _bind(heap, found, value)
    return 0


def own_attributes(heap: Heap, value: int) -> Iterator[tuple[int, int]]:
    """A dict's items, or those of an instance's dict."""
    entries = Entries.of(heap, value) or _own(heap, value, heap.type_of(value))
    return entries.items() if entries else iter(())


def _own(heap: Heap, value: int, type_: int) -> Entries | None:
    layout = heap.layout
    flags = heap.word(type_ + layout.type_flags)
    if flags & (layout.flag_managed_dict or 0):
        return _managed(heap, value, type_, flags)
    offset = heap.memory.signed(type_ + layout.type_dictoffset)
    if not offset:
        return None
    if offset < 0:  # counted from the end of an object of variable size
        count = abs(heap.signed_digit_count(value)) if flags & Flag.INT.value else heap.size_of(value)
        size = heap.word(type_ + layout.type_basicsize) + count * heap.word(type_ + layout.type_itemsize)
        offset += (size + 7) // 8 * 8
    return Entries.of(heap, heap.word(value + offset))


def _managed(heap: Heap, value: int, type_: int, flags: int) -> Entries | None:
    layout = heap.layout
    mapping, values = heap.word(value - layout.managed_dict), 0
    if mapping & 1:  # 3.12 keeps the values' address, less one, in the dict's place
        values = mapping + 1
    elif mapping:
        return Entries.of(heap, mapping)
    elif layout.managed_values is not None:
        values = heap.word(value - layout.managed_values)
    elif flags & (layout.flag_inline_values or 0):
        inline = value + heap.word(type_ + layout.type_basicsize)
        values = inline if heap.memory.byte(inline + layout.values_valid) else 0
    return Entries(heap, heap.word(type_ + layout.type_shared_keys), values) if values else None


def _member_value(heap: Heap, member: int, value: int) -> int:
    if heap.memory.signed(member + heap.layout.member_type, 4) not in _OBJECT_MEMBERS:
        return 0
    return heap.word(value + heap.word(member + heap.layout.member_offset))


def _c_member(heap: Heap, value: int, type_: int, step: Step) -> int:
    """A field that a type written in C exposes, such as a method's __self__."""
    member = heap.word(type_ + heap.layout.type_members)
    for _ in range(_MAX_MEMBERS):
        if not member or not (text := heap.word(member)):
            break
        if heap.memory.c_string(text, len(step.text) + (step.kind != Kind.PREFIX)).decode("latin-1") == step.text:
            return _member_value(heap, member, value)
        member += heap.layout.member_size
    return 0


def _bind(heap: Heap, entry: int, value: int) -> int:
    """What a class's entry means for an instance: a slot, a namedtuple's field, or itself."""
    layout, type_ = heap.layout, heap.type_of(entry)
    if type_ == layout.member_descriptor_type:
        return _member_value(heap, heap.word(entry + layout.descriptor_member), value)
    if heap.is_a(value, Flag.TUPLE) and any(heap.type_is_named(type_, name) for name in _TUPLE_GETTERS):
        return heap.item(value, heap.length(entry + layout.object_header))
    return entry
