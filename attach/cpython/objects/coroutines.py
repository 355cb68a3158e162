"""Coroutines, and the asyncio tasks that drive them."""

from collections.abc import Iterator
from contextlib import suppress

from stillframe.attach.cpython.limits import MAX_SUSPENDED
from stillframe.attach.cpython.objects.core import REFERENCE_TAGS, Objects
from stillframe.attach.cpython.objects.dicts import Entries
from stillframe.attach.cpython.objects.states import thread_states
from stillframe.attach.cpython.objects.variables import saved_depth, stack_base
from stillframe.attach.errors import TornRead

MAX_AWAITS = 1000
MAX_CALLBACKS = 4
_MAX_NESTED_CONTEXTS = 16
# The types of awaitables that hold a coroutine or a generator, as their first field.
WRAPPERS = ("async_generator_asend", "async_generator_athrow", "coroutine_wrapper", "anext_awaitable")


def await_chain(objects: Objects, awaitable: int) -> Iterator[int]:
    """The frames of a suspended coroutine and of what it awaits, outermost first."""
    for _ in range(MAX_AWAITS):
        if frame := suspended_frame(objects, awaitable):
            yield frame
            awaitable = _awaited_in(objects, frame)
        elif awaitable and any(objects.has_type(awaitable, name) for name in WRAPPERS):
            awaitable = objects.word(awaitable + objects.layout.object_header)
        else:
            return


def is_generator_like(objects: Objects, value: int) -> bool:
    layout = objects.layout
    return objects.type_of(value) in (layout.coroutine_type, layout.generator_type, layout.async_generator_type)


def suspended_frame(objects: Objects, generator: int) -> int:
    """0 unless the object is a generator or a coroutine, and is suspended."""
    layout = objects.layout
    if not generator or not is_generator_like(objects, generator):
        return 0
    if layout.generator_state is not None:
        state = objects.memory.signed(generator + layout.generator_state, 1)
        return generator + layout.generator_frame if state < layout.state_executing else 0
    frame = objects.word(generator + layout.generator_frame)
    if frame and layout.frame_state is not None:
        return frame if objects.memory.signed(frame + layout.frame_state, 1) < layout.state_executing else 0
    return frame if frame and objects.word(frame + (layout.frame_stack_top or 0)) else 0


def _awaited_in(objects: Objects, frame: int) -> int:
    """What a frame awaits is on top of its value stack, in some versions under an empty or tagged slot."""
    base, depth = stack_base(objects, frame), saved_depth(objects, frame)
    for slot in (objects.word(base + 8 * at) for at in (depth - 1, depth - 2) if at >= 0):
        if slot > REFERENCE_TAGS and slot & REFERENCE_TAGS != REFERENCE_TAGS:
            return slot & ~REFERENCE_TAGS
    return 0


def is_task(objects: Objects, value: int) -> bool:
    return bool(value and objects.layout.task_coroutine) and objects.derives_from(value, "_asyncio.Task")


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


def task_frames(objects: Objects, task: int) -> list[int]:
    """The frames of a suspended task, innermost first. Any other object has none."""
    coroutine = objects.word(task + (objects.layout.task_coroutine or 0)) if is_task(objects, task) else 0
    return list(await_chain(objects, coroutine))[::-1]


def running_task(objects: Objects, thread_state: int, context: int) -> int:
    layout = objects.layout
    if not context or layout.task_coroutine is None:
        return 0
    with suppress(TornRead):
        if layout.thread_task is not None:
            tasks = [objects.word(thread_state + layout.thread_task)]
        else:
            by_loop = Entries.of(objects, layout.current_tasks)
            tasks = [task for _, task in by_loop.items()] if by_loop else []
        by_context = {objects.word(task + layout.task_context): task for task in tasks if task}
        for _ in range(_MAX_NESTED_CONTEXTS):
            if not context or context in by_context:
                return context and by_context[context]
            context = objects.word(context + layout.context_previous)
    return 0


def future_awaited_by(objects: Objects, task: int) -> int:
    """That is the field before the task's coroutine."""
    return objects.word(task + (objects.layout.task_coroutine or 0) - 8)


def future_callbacks(objects: Objects, future: int) -> list[int]:
    """A future has a field for its first callback, one for that one's context, and a list of further such pairs."""
    if not objects.derives_from(future, "_asyncio.Future"):
        return []
    first, rest = (objects.word(future + objects.layout.future_callback + at) for at in (0, 16))
    pairs = (objects.item(rest, i) for i in range(MAX_CALLBACKS)) if rest else ()
    return [each for each in (first, *(objects.item(pair, 0) for pair in pairs if pair)) if each][:MAX_CALLBACKS]


def task_woken_by(objects: Objects, callback: int) -> int:
    type_, task = objects.type_of(callback), 0
    if type_ == objects.layout.builtin_type:
        task = objects.word(callback + objects.layout.builtin_self)
    elif objects.type_is_named(type_, "TaskWakeupMethWrapper"):
        task = objects.word(callback + objects.layout.object_header)
    return task if is_task(objects, task) else 0
