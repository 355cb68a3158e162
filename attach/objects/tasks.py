"""All of a target's asyncio tasks."""

from collections.abc import Iterator

from attach.limits import MAX_SUSPENDED
from attach.objects.heap import Heap
from attach.objects.states import thread_states


def all_tasks(heap: Heap) -> Iterator[int]:
    layout = heap.layout
    if layout.task_coroutine is None:
        return
    if layout.thread_tasks is None:
        for reference in heap.set_items(layout.all_tasks, 16 * MAX_SUSPENDED):
            yield heap.word(reference + layout.weak_object)
        return
    seen = {0}  # a ring that changes as it is read can end, or lead back to any of its nodes
    for state in thread_states(heap):
        head = state.address + layout.thread_tasks
        seen.add(head)
        node = heap.word(head)
        while node not in seen:
            seen.add(node)
            yield node - layout.task_node
            node = heap.word(node)
