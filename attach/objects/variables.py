"""The variables of frames and closures."""

from collections.abc import Iterator

from attach.limits import MAX_SCAN
from attach.objects.dicts import matches
from attach.objects.heap import REFERENCE_TAGS, Heap
from attach.plans import Step


def _names(heap: Heap, code: int) -> list[int]:
    """In the order of the frame's slots. Before 3.11 an argument that is also a cell has two."""
    fields = (heap.layout.code_locals, heap.layout.code_cells, heap.layout.code_free)
    tuples = [heap.word(code + field) for field in fields if field is not None]
    return [heap.item(names, i) for names in tuples for i in range(min(heap.size_of(names), MAX_SCAN))]


def _content(heap: Heap, value: int) -> int:
    is_cell = value and heap.type_of(value) == heap.layout.cell_type
    return heap.word(value + heap.layout.cell_value) if is_cell else value


def variables_of(heap: Heap, frame: int) -> Iterator[tuple[int, int]]:
    """Each one's name, and its slot's address."""
    code = heap.word(frame + heap.layout.frame_code) & ~REFERENCE_TAGS
    for index, name in enumerate(_names(heap, code)):
        yield name, frame + heap.layout.frame_locals + 8 * index


def value_in(heap: Heap, slot: int) -> int:
    return _content(heap, heap.word(slot) & ~REFERENCE_TAGS)


def local_named(heap: Heap, frame: int, step: Step) -> int | None:
    """0 while it is unbound, and None if there is no such variable."""
    values = [value_in(heap, slot) for name, slot in variables_of(heap, frame) if matches(heap, name, step)]
    return next(filter(None, values), 0) if values else None


def closure_value(heap: Heap, function: int, step: Step) -> int:
    layout = heap.layout
    cells = heap.word(function + layout.function_closure) if heap.type_of(function) == layout.function_type else 0
    if not cells:
        return 0
    names = _names(heap, heap.word(function + layout.function_code))
    for back in range(1, min(heap.size_of(cells), len(names)) + 1):  # free variables come last
        if matches(heap, names[-back], step):
            return _content(heap, heap.item(cells, -back))
    return 0
