"""Runs label plans against a thread state's context."""

from collections.abc import Iterable, Iterator

from attach.limits import MAX_LABEL
from attach.objects import context, render
from attach.objects.dicts import Entries, matches
from attach.objects.heap import Flag, Heap
from attach.objects.instances import attribute
from attach.plans import Plan, Step


def labels_of(heap: Heap, thread_state: int, plans: Iterable[Plan]) -> Iterator[tuple[str, str]]:
    offset = heap.layout.thread_context
    current = offset and heap.word(thread_state + offset)
    variables = context.variables(heap, current) if current else []
    for plan in plans:
        for name, value in variables:
            if not matches(heap, name, Step(plan.variable)):
                continue
            for step in plan.steps:
                value = value and _follow(heap, value, step)
            for key, found in [(plan.key, value)] if plan.key else _spread(heap, value):
                if found and (text := _scalar(heap, found)) is not None:
                    yield key, text


def _follow(heap: Heap, value: int, step: Step) -> int:
    if step.number is not None and heap.is_a(value, Flag.TUPLE | Flag.LIST):
        return heap.item(value, step.number)
    if entries := Entries.of(heap, value):
        found = (step.number is not None and entries.by_number(step.number)) or entries.by_name(step)
        if found or heap.type_of(value) == heap.layout.dict_type:
            return found
    return attribute(heap, value, step)


def _spread(heap: Heap, mapping: int) -> list[tuple[str, int]]:
    entries = Entries.of(heap, mapping)
    items = entries.items() if entries else ()
    return [(heap.text(key, MAX_LABEL), value) for key, value in items if heap.is_a(key, Flag.STR)]


def _scalar(heap: Heap, value: int) -> str | None:
    layout, type_ = heap.layout, heap.type_of(value)
    if value == layout.none:
        return "None"
    if type_ == layout.bool_type:
        return str(value == layout.true_object)
    if type_ == layout.float_type:
        return render.real(heap.memory.read(value + layout.float_value, 8))
    if heap.is_a(value, Flag.STR):
        return heap.text(value, MAX_LABEL)
    if heap.is_a(value, Flag.BYTES):
        return render.binary(heap.data(value, MAX_LABEL), heap.size_of(value) > MAX_LABEL)
    if heap.is_a(value, Flag.INT):
        number = heap.integer(value)
        return None if number is None else str(number)
    if heap.type_is_named(type_, "UUID") and (inner := attribute(heap, value, Step("int"))):
        number = heap.integer(inner)
        return None if number is None or number < 0 else render.uuid(number)
    return None
