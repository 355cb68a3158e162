"""A contextvars.Context: an immutable hash array mapped trie from variables to values."""

from typing import NamedTuple

from stillframe.attach.cpython.limits import MAX_VARIABLES
from stillframe.attach.cpython.objects.core import Objects
from stillframe.attach.errors import TornRead

_MAX_NODES = 4096
_FAN_OUT = 32


class Variable(NamedTuple):
    address: int
    name: int
    value: int


def variables(objects: Objects, context: int) -> list[Variable]:
    """The variables that are set, in the trie's order."""
    layout = objects.layout
    objects.expect_type(context, layout.context_type)
    found: list[Variable] = []
    # Pairs of a variable and its value. As in the trie itself, a pair with no variable holds a node instead.
    todo = [(0, objects.word(objects.word(context + layout.context_vars) + layout.hamt_root))]
    nodes = 0
    while todo and len(found) < MAX_VARIABLES:
        variable, value = todo.pop()
        if variable:
            objects.expect_type(variable, layout.var_type)
            found.append(Variable(variable, objects.word(variable + layout.var_name), value))
            continue
        if (nodes := nodes + 1) > _MAX_NODES:
            raise TornRead(value)
        todo += reversed(_pairs(objects, value))
    return found


def _pairs(objects: Objects, node: int) -> list[tuple[int, int]]:
    type_ = objects.type_of(node)
    if objects.type_is_named(type_, "hamt_array_node"):
        children = memoryview(objects.memory.read(node + objects.layout.object_header, 8 * _FAN_OUT)).cast("Q")
        return [(0, child) for child in children if child]
    size = objects.size_of(node)
    if size > 2 * _FAN_OUT or not any(objects.type_is_named(type_, f"hamt_{k}_node") for k in ("bitmap", "collision")):
        raise TornRead(node)
    start = node + objects.word(type_ + objects.layout.type_basicsize)
    words = memoryview(objects.memory.read(start, 8 * size)).cast("Q")
    return list(zip(words[::2], words[1::2], strict=False))
