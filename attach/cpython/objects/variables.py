"""The variables of frames and closures, and frames' value stacks."""

from collections.abc import Iterator

from stillframe.attach.cpython.limits import MAX_NAME, MAX_SCAN
from stillframe.attach.cpython.objects.core import REFERENCE_TAGS, Objects
from stillframe.attach.cpython.objects.dicts import matches


def _names(objects: Objects, code: int) -> list[int]:
    """The name of each of a frame's slots. Before 3.11, an argument that is also a cell has two slots."""
    fields = (objects.layout.code_locals, objects.layout.code_cells, objects.layout.code_free)
    tuples = [objects.word(code + field) for field in fields if field is not None]
    return [objects.item(names, i) for names in tuples for i in range(min(objects.size_of(names), MAX_SCAN))]


def code_of(objects: Objects, frame: int) -> int:
    return objects.word(frame + objects.layout.frame_code) & ~REFERENCE_TAGS


def mentioned_by(objects: Objects, frame: int) -> Iterator[int]:
    """The names of the globals and attributes that the frame's code uses."""
    names = objects.word(code_of(objects, frame) + objects.layout.code_names)
    return (objects.item(names, i) for i in range(min(objects.size_of(names), MAX_SCAN)))


def stack_base(objects: Objects, frame: int) -> int:
    layout = objects.layout
    if layout.frame_stack_base is not None:
        return objects.word(frame + layout.frame_stack_base)
    return frame + layout.frame_locals + 8 * objects.memory.signed(code_of(objects, frame) + layout.code_local_count, 4)


def saved_depth(objects: Objects, frame: int) -> int:
    """The depth of a suspended frame's value stack. A frame that is running does not keep it up to date."""
    layout, base = objects.layout, stack_base(objects, frame)
    if layout.frame_stack_top is not None:
        return (objects.word(frame + layout.frame_stack_top) - base) // 8
    origin = frame + layout.frame_locals if layout.frame_stack_base is None else base
    return (origin - base) // 8 + objects.memory.signed(frame + layout.frame_stack_count, 4)


def value_stack(objects: Objects, frame: int, depth: int) -> list[int]:
    """The lowest slots of a frame's value stack."""
    if depth <= 0:
        return []
    base = stack_base(objects, frame)
    size = objects.memory.signed(code_of(objects, frame) + objects.layout.code_stack_size, 4)
    return [objects.word(base + 8 * at) & ~REFERENCE_TAGS for at in range(min(depth, size))]


def value_in(objects: Objects, slot: int) -> int:
    """The object in a slot or, if that is a cell, the object in the cell."""
    value = objects.word(slot) & ~REFERENCE_TAGS
    is_cell = value and objects.type_of(value) == objects.layout.cell_type
    return objects.word(value + objects.layout.cell_value) if is_cell else value


def variables_of(objects: Objects, frame: int) -> Iterator[tuple[int, int]]:
    """Each variable's name, and the address of its slot."""
    for index, name in enumerate(_names(objects, code_of(objects, frame))):
        yield name, frame + objects.layout.frame_locals + 8 * index


def local_named(objects: Objects, frame: int, name: str) -> int:
    values = (value_in(objects, slot) for key, slot in variables_of(objects, frame) if matches(objects, key, name))
    return next(filter(None, values), 0)


def local_name_at(objects: Objects, frame: int, index: int) -> str:
    """The name of the variable in this slot, or nothing if there is none. A function's arguments come first."""
    names = _names(objects, code_of(objects, frame))
    return objects.text(names[index], MAX_NAME) if index < len(names) else ""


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
