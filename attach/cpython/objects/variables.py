"""The variables of frames and closures."""

from collections.abc import Iterator

from stillframe.attach.cpython.limits import MAX_SCAN
from stillframe.attach.cpython.objects.core import REFERENCE_TAGS, Objects
from stillframe.attach.cpython.objects.dicts import matches


def _names(objects: Objects, code: int) -> list[int]:
    """The name of each of a frame's slots. Before 3.11, an argument that is also a cell has two slots."""
    fields = (objects.layout.code_locals, objects.layout.code_cells, objects.layout.code_free)
    tuples = [objects.word(code + field) for field in fields if field is not None]
    return [objects.item(names, i) for names in tuples for i in range(min(objects.size_of(names), MAX_SCAN))]


def value_in(objects: Objects, slot: int) -> int:
    """The object in a slot or, if that is a cell, the object in the cell."""
    value = objects.word(slot) & ~REFERENCE_TAGS
    is_cell = value and objects.type_of(value) == objects.layout.cell_type
    return objects.word(value + objects.layout.cell_value) if is_cell else value


def variables_of(objects: Objects, frame: int) -> Iterator[tuple[int, int]]:
    """Each variable's name, and the address of its slot."""
    code = objects.word(frame + objects.layout.frame_code) & ~REFERENCE_TAGS
    for index, name in enumerate(_names(objects, code)):
        yield name, frame + objects.layout.frame_locals + 8 * index


def local_named(objects: Objects, frame: int, name: str) -> int:
    values = (value_in(objects, slot) for key, slot in variables_of(objects, frame) if matches(objects, key, name))
    return next(filter(None, values), 0)


def closure_value(objects: Objects, function: int, name: str) -> int:
    layout = objects.layout
    cells = objects.word(function + layout.function_closure) if objects.type_of(function) == layout.function_type else 0
    if not cells:
        return 0
    names = _names(objects, objects.word(function + layout.function_code))
    for back in range(1, min(objects.size_of(cells), len(names)) + 1):  # free variables come last
        if matches(objects, names[-back], name):
            return objects.word(objects.item(cells, -back) + layout.cell_value)
    return 0
