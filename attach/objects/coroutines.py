"""Coroutines, and the asyncio tasks that drive them."""

from collections.abc import Iterator
from contextlib import suppress

from attach.errors import TornRead
from attach.objects.dicts import Entries
from attach.objects.heap import REFERENCE_TAGS, Heap

_MAX_AWAITS = 1000
_MAX_CALLBACKS = 4
_MAX_BASES = 64
_MAX_NESTED_CONTEXTS = 16
# Each has what it wraps as its first field.
_WRAPPERS = ("async_generator_asend", "async_generator_athrow", "coroutine_wrapper", "anext_awaitable")


def await_chain(heap: Heap, awaitable: int) -> Iterator[int]:
    """The frames of a suspended coroutine and of what it awaits, outermost first."""
    layout = heap.layout
    for _ in range(_MAX_AWAITS):
        type_ = awaitable and heap.type_of(awaitable)
        if type_ in (layout.coroutine_type, layout.generator_type, layout.async_generator_type):
            if not (frame := _suspended_frame(heap, awaitable)):
                return
            yield frame
            awaitable = _awaited_in(heap, frame)
        elif type_ and any(heap.type_is_named(type_, name) for name in _WRAPPERS):
            awaitable = heap.word(awaitable + layout.object_header)
        else:
            return


def _suspended_frame(heap: Heap, generator: int) -> int:
    layout = heap.layout
    if layout.generator_state is not None:
        state = heap.memory.signed(generator + layout.generator_state, 1)
        return generator + layout.generator_frame if state < layout.state_executing else 0
    frame = heap.word(generator + layout.generator_frame)
    if frame and layout.frame_state is not None:
        return frame if heap.memory.signed(frame + layout.frame_state, 1) < layout.state_executing else 0
    return frame if frame and heap.word(frame + (layout.frame_stack_top or 0)) else 0


def _awaited_in(heap: Heap, frame: int) -> int:
    layout = heap.layout
    if layout.frame_stack_base is not None:
        base = origin = heap.word(frame + layout.frame_stack_base)
    else:
        code, origin = heap.word(frame + layout.frame_code) & ~REFERENCE_TAGS, frame + layout.frame_locals
        base = origin + 8 * heap.memory.signed(code + layout.code_local_count, 4)
    if layout.frame_stack_top is not None:
        top = heap.word(frame + layout.frame_stack_top)
    else:
        top = origin + 8 * heap.memory.signed(frame + layout.frame_stack_count, 4)
    for slot in (heap.word(at) for at in (top - 8, top - 16) if at >= base):
        if slot > REFERENCE_TAGS and slot & REFERENCE_TAGS != REFERENCE_TAGS:
            return slot & ~REFERENCE_TAGS
    return 0


def _derives_from(heap: Heap, value: int, name: str) -> bool:
    bases = heap.word(heap.type_of(value) + heap.layout.type_mro)
    return any(heap.type_is_named(heap.item(bases, i), name) for i in range(min(heap.size_of(bases), _MAX_BASES)))


def is_task(heap: Heap, value: int) -> bool:
    return bool(value and heap.layout.task_coroutine) and _derives_from(heap, value, "_asyncio.Task")


def task_frames(heap: Heap, task: int) -> list[int]:
    """Innermost first; none unless it is a suspended task."""
    coroutine = heap.word(task + (heap.layout.task_coroutine or 0)) if is_task(heap, task) else 0
    return list(await_chain(heap, coroutine))[::-1]


def running_task(heap: Heap, thread_state: int, context: int) -> int:
    layout = heap.layout
    if not context or layout.task_coroutine is None:
        return 0
    with suppress(TornRead):
        if layout.thread_task is not None:
            tasks = [heap.word(thread_state + layout.thread_task)]
        else:
            by_loop = Entries.of(heap, layout.current_tasks)
            tasks = [task for _, task in by_loop.items()] if by_loop else []
        by_context = {heap.word(task + layout.task_context): task for task in tasks if task}
        for _ in range(_MAX_NESTED_CONTEXTS):
            if not context or context in by_context:
                return context and by_context[context]
            context = heap.word(context + layout.context_previous)
    return 0


def future_callbacks(heap: Heap, future: int) -> list[int]:
    """The first has a field of its own. After that and its context comes a list of pairs with the rest."""
    if not _derives_from(heap, future, "_asyncio.Future"):
        return []
    first, rest = (heap.word(future + heap.layout.future_callback + at) for at in (0, 16))
    pairs = (heap.item(rest, i) for i in range(_MAX_CALLBACKS)) if rest else ()
    return [each for each in (first, *(heap.item(pair, 0) for pair in pairs if pair)) if each][:_MAX_CALLBACKS]


def task_woken_by(heap: Heap, callback: int) -> int:
    type_, task = heap.type_of(callback), 0
    if type_ == heap.layout.builtin_type:
        task = heap.word(callback + heap.layout.builtin_self)
    elif heap.type_is_named(type_, "TaskWakeupMethWrapper"):
        task = heap.word(callback + heap.layout.object_header)
    return task if is_task(heap, task) else 0
