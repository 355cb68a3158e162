"""A contextvars.Context: an immutable hash array mapped trie from variables to values."""

from attach.errors import TornRead
from attach.limits import MAX_VARIABLES
from attach.objects.heap import Heap

_MAX_NODES = 4096
_FAN_OUT = 32


def variables(heap: Heap, context: int) -> list[tuple[int, int]]:
    """The name and the value of each variable that is set, in the trie's order."""
    layout = heap.layout
    heap.expect_type(context, layout.context_type)
    found: list[tuple[int, int]] = []
    # As in the trie itself, a pair with no variable holds a node.
    todo = [(0, heap.word(heap.word(context + layout.context_vars) + layout.hamt_root))]
    nodes = 0
    while todo and len(found) < MAX_VARIABLES:
        variable, value = todo.pop()
        if variable:
            heap.expect_type(variable, layout.var_type)
            found.append((heap.word(variable + layout.var_name), value))
            continue
        if (nodes := nodes + 1) > _MAX_NODES:
            raise TornRead(value)
        todo += reversed(_pairs(heap, value))
    return found


def _pairs(heap: Heap, node: int) -> list[tuple[int, int]]:
    type_ = heap.type_of(node)
    if heap.type_is_named(type_, "hamt_array_node"):
        children = memoryview(heap.memory.read(node + heap.layout.object_header, 8 * _FAN_OUT)).cast("Q")
        return [(0, child) for child in children if child]
    size = heap.size_of(node)
    if size > 2 * _FAN_OUT or not any(heap.type_is_named(type_, f"hamt_{k}_node") for k in ("bitmap", "collision")):
        raise TornRead(node)
    start = node + heap.word(type_ + heap.layout.type_basicsize)
    words = memoryview(heap.memory.read(start, 8 * size)).cast("Q")
    return list(zip(words[::2], words[1::2], strict=False))
