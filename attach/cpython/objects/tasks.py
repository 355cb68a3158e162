"""All of a target's asyncio tasks."""

from collections.abc import Iterator

from stillframe.attach.cpython.limits import MAX_SUSPENDED
from stillframe.attach.cpython.objects.core import Objects
from stillframe.attach.cpython.objects.states import thread_states


def all_tasks(objects: Objects) -> Iterator[int]:
    layout = objects.layout
    if layout.task_coroutine is None:
        return
    if layout.thread_tasks is None:
        for reference in objects.set_items(layout.all_tasks, 16 * MAX_SUSPENDED):
            yield objects.word(reference + layout.weak_object)
        return
    seen = {0}  # if a ring changes while we read it, it can end in 0 or lead back to any of its nodes
    for state in thread_states(objects):
        head = state.address + layout.thread_tasks
        seen.add(head)
        node = objects.word(head)
        while node not in seen:
            seen.add(node)
            yield node - layout.task_node
            node = objects.word(node)
