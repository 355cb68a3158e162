"""Finds whether a thread runs a garbage collection. attach/c/walk/collector.h gives the proofs that are accepted."""

from collections.abc import Sequence
from contextlib import suppress
from typing import NamedTuple

from stillframe.attach.cpython.limits import MAX_GC_CALLBACKS, MAX_GC_RIVALS, MAX_ITEMS
from stillframe.attach.cpython.objects.core import REFERENCE_TAGS, Flag, Objects
from stillframe.attach.cpython.objects.dicts import lookup
from stillframe.attach.cpython.objects.instances import attribute
from stillframe.attach.cpython.objects.states import ThreadState
from stillframe.attach.errors import TornRead
from stillframe.attach.reference.frames import Place
from stillframe.attach.reference.garbage import Call, calls_of, ends_are_flagged, find_garbage

_GENERATIONS = range(3)
_MAX_WRAPPERS = 4
_MAX_ARGUMENTS = 4


class Collection(NamedTuple):
    """The garbage collection that a thread is running."""

    inner_frames: int  # how many of the thread's frames run inside it, as finalizers and callbacks do
    anchor: int  # an address in the collector's own C frame, or 0


class Found(NamedTuple):
    """A collection within one thread state."""

    inner_frames: int
    anchor: int
    generation: int | None  # as gc.callbacks would report it


def find_collection(objects: Objects, state: ThreadState, places: Sequence[Place], in_python: bool) -> Found | None:
    """`places` are the state's frames. What cannot be read is no proof."""
    if objects.layout.interp_gc is not None:
        gc = state.interpreter.address + objects.layout.interp_gc
        with suppress(TornRead):
            if objects.memory.signed(gc + objects.layout.gc_collecting, 4) == 1:
                return _Collector(objects, gc).in_thread(state, places, in_python)
    return None


class _Collector:
    """The state of an interpreter's collector, while it runs."""

    def __init__(self, objects: Objects, gc: int) -> None:
        self._objects, self._layout, self._gc = objects, objects.layout, gc
        layout = self._layout
        self._lists = [gc + layout.gc_generations + index * layout.generation_size for index in _GENERATIONS]
        self._allocated, middle, old = (objects.memory.signed(at + layout.generation_count, 4) for at in self._lists)
        self._generation = None if layout.gc_is_incremental else 0 if middle > 0 else 1 if old > 0 else 2

    def in_thread(self, state: ThreadState, places: Sequence[Place], in_python: bool) -> Found | None:
        objects, layout = self._objects, self._layout
        if layout.object_gc_bits is None and any(ends_are_flagged(objects, head) for head in self._lists):
            return Found(0, 0, self._generation) if in_python else None

        calls = calls_of(objects, state.address)
        frames = [call.frame for call in calls]
        began_in = 0 if layout.gc_frame is None else objects.word(self._gc + layout.gc_frame)
        if began_in and began_in not in frames:
            return None
        inside = frames.index(began_in) if began_in else len(calls)

        def shown_among(count: int) -> int:
            inner = set(frames[: inside if began_in else count])
            return sum(place.frame in inner for place in places)

        callbacks = self._callbacks()
        may_be_callbacks = [index for index, call in enumerate(calls) if call.code and call.code in callbacks]
        for index in reversed(may_be_callbacks):
            if index < inside and (told := self._generation_told_to(calls[index])) is not None:
                return Found(shown_among(index + 1), 0, told)
        if garbage := find_garbage(objects, state.address, self._gc, calls):
            return Found(shown_among(garbage.calls_inside), garbage.address, self._generation)
        is_undisturbed = in_python and self._is_nothing_allocated() and not may_be_callbacks
        if began_in:
            return Found(shown_among(inside), 0, self._generation if is_undisturbed and not inside else None)
        return Found(0, 0, self._generation) if is_undisturbed and not self._has_rival(state, callbacks) else None

    def _is_nothing_allocated(self) -> bool:
        is_emptied = self._layout.object_gc_bits is None and self._generation
        return self._allocated <= 0 and (not is_emptied or self._objects.word(self._lists[0]) == self._lists[0])

    def _callbacks(self) -> set[int]:
        """The code of each of gc.callbacks, with a 0 if some are not known to be written in Python."""
        listed = self._objects.word(self._gc + self._layout.gc_callbacks)
        size = self._objects.size_of(listed) if listed else 0
        codes = {self._code_of(self._objects.item(listed, index)) for index in range(min(size, MAX_GC_CALLBACKS))}
        return codes | {0} if size > MAX_GC_CALLBACKS else codes

    def _code_of(self, value: int) -> int:
        for _ in range(_MAX_WRAPPERS):
            if not value:
                break
            if (type_ := self._objects.type_of(value)) == self._layout.function_type:
                return self._objects.word(value + self._layout.function_code)
            name = "func" if self._objects.type_is_named(type_, "functools.partial") else "__func__"
            value = attribute(self._objects, value, name) or attribute(self._objects, value, "__call__")
        return 0

    def _generation_told_to(self, call: Call) -> int | None:
        objects, layout = self._objects, self._layout
        for index in range(min(objects.size_of(objects.word(call.code + layout.code_locals)), _MAX_ARGUMENTS)):
            argument = objects.word(call.frame + layout.frame_locals + 8 * index) & ~REFERENCE_TAGS
            if argument and objects.type_of(argument) == layout.cell_type:
                argument = objects.word(argument + layout.cell_value)
            if argument and objects.is_a(argument, Flag.TUPLE):
                argument = objects.item(argument, -1)
            number = lookup(objects, argument, "generation", MAX_ITEMS)
            if number and (generation := objects.integer(number)) in _GENERATIONS:
                return generation
        return None

    def _has_rival(self, own: ThreadState, callbacks: set[int]) -> bool:
        objects, layout = self._objects, self._layout
        state = objects.word(own.interpreter.address + layout.interp_threads)
        for _ in range(MAX_GC_RIVALS):
            if state and state != own.address and self._is_rival(state, callbacks):
                return True
            if not state or not (state := objects.word(state + layout.thread_next)):
                return False
        return True

    def _is_rival(self, state: int, callbacks: set[int]) -> bool:
        objects, attached = self._objects, self._layout.thread_attached
        may_run = attached is not None and objects.memory.signed(state + attached, 4) < self._layout.state_suspended
        if may_run or 0 in callbacks:
            return True
        calls = calls_of(objects, state)
        return any(call.code in callbacks for call in calls) or bool(find_garbage(objects, state, self._gc, calls))
