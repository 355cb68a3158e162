"""Which thread has which thread states, and one reading of a thread."""

from collections.abc import Iterable
from contextlib import suppress
from itertools import chain, islice
from typing import NamedTuple

from attach.errors import TornRead
from attach.limits import MAX_DEPTH, MAX_LABEL
from attach.objects.coroutines import running_task
from attach.objects.dicts import Entries, lookup
from attach.objects.heap import Heap
from attach.objects.instances import attribute
from attach.objects.states import ThreadState, thread_states
from attach.plans import Plan, Step
from attach.slow.copies import copy_locals
from attach.slow.frames import Code, chain_of_thread, places_of
from attach.slow.labels import Subject, labels_of
from attach.wire import Value

_ATTACHED = 1
_MAX_WAITERS = 4096
_MUSL_WAITER_FUTEX = 20
_MAX_MODULES = 65_536


class Reading(NamedTuple):
    frames: list[tuple[Code, int]]  # innermost first; one more than MAX_DEPTH if there are more
    labels: tuple[Value, ...]
    locals: tuple[Value, ...]
    holds_gil: bool = False
    in_python: bool = False

    def agrees_with(self, other: "Reading | None") -> bool:
        """Other threads may change what its locals hold."""
        return other is not None and other._replace(locals=self.locals) == self


def states_by_inner_tid(heap: Heap) -> dict[int, list[ThreadState]]:
    """Each thread's states, innermost first."""
    states = list(thread_states(heap))
    pthreads = [state.pthread for state in states if not state.interpreter.id]
    found: dict[int, list[ThreadState]] = {}
    for state in states:
        with suppress(TornRead):  # its thread has ended
            state = state._replace(pthread=_borrower(heap, state, pthreads) or state.pthread)
            found.setdefault(heap.memory.signed(state.pthread + heap.layout.pthread_tid, 4), []).append(state)
    return found


def _borrower(heap: Heap, state: ThreadState, pthreads: list[int]) -> int:
    """Before 3.13 any thread may run a subinterpreter's state: the one whose stack has its C frame."""
    layout = heap.layout
    if not state.interpreter.id or layout.thread_cframe is None or not pthreads:
        return 0
    cframe = heap.word(state.address + layout.thread_cframe)
    if cframe == state.address + layout.thread_root_cframe:
        return 0
    return min((pthread for pthread in pthreads if pthread > cframe), default=pthreads[-1])


def holds_gil(heap: Heap, states: list[ThreadState]) -> bool:
    layout = heap.layout
    return any(
        heap.memory.signed(gil + layout.gil_locked, 4) > 0
        and heap.word(gil + layout.gil_holder) in (state.address for state in states)
        for gil in {state.interpreter.gil for state in states}
    )


def is_in_python(heap: Heap, states: list[ThreadState]) -> bool:
    attached = heap.layout.thread_attached
    if attached is None:
        return holds_gil(heap, states)
    return any(heap.memory.signed(state.address + attached, 4) == _ATTACHED for state in states)


def waits_for_gil(heap: Heap, states: list[ThreadState]) -> bool:
    """By the condition in the clean-up handler that glibc's pthread_cond_timedwait registers."""
    with suppress(TornRead):
        if states and heap.layout.pthread_cleanup is not None:
            handler = heap.word(states[0].pthread + heap.layout.pthread_cleanup)
            return _is_in_gil(heap, states, heap.word(heap.word(handler + 8) + 8))
    return False


def futex_is_gil(heap: Heap, states: list[ThreadState], futex: int) -> bool:
    """On musl a waiter sleeps on a node of its own, in a list whose head the condition holds."""
    node = futex - _MUSL_WAITER_FUTEX
    with suppress(TornRead):
        for _ in range(_MAX_WAITERS):
            if not (newer := heap.word(node)):
                break
            node = newer
        gils = (heap.memory.read(state.interpreter.gil, heap.layout.gil_size) for state in states)
        if any(node in memoryview(gil).cast("Q") for gil in gils):
            return True
    return _is_in_gil(heap, states, futex)


def _is_in_gil(heap: Heap, states: list[ThreadState], address: int) -> bool:
    return any(0 <= address - state.interpreter.gil < heap.layout.gil_size for state in states)


def read_thread(heap: Heap, states: list[ThreadState], plans: Iterable[Plan], with_locals: bool = False) -> Reading:
    for state in states:
        if heap.word(state.address + heap.layout.thread_interp) != state.interpreter.address:
            raise TornRead(state.address)
    stacks = [list(islice(places_of(heap, chain_of_thread(heap, each.address)), MAX_DEPTH + 1)) for each in states]
    subject = Subject(list(chain(*stacks)), 0)
    innermost = next((state for state, stack in zip(states, stacks, strict=True) if stack), None)
    if innermost and heap.layout.thread_context is not None:
        context = heap.word(innermost.address + heap.layout.thread_context)
        task = running_task(heap, innermost.address, context)
        subject = Subject(subject.places, context, task, innermost.pthread, innermost.address)
    reading = read_subject(heap, subject, plans, with_locals)
    return reading._replace(holds_gil=holds_gil(heap, states), in_python=is_in_python(heap, states))


def read_subject(heap: Heap, subject: Subject, plans: Iterable[Plan], with_locals: bool) -> Reading:
    places = subject.places[: MAX_DEPTH + 1]
    variables = tuple(copy_locals(heap, [place.frame for place in places])) if with_locals else ()
    labels = labels_of(heap, subject, plans) if places else ()
    return Reading([(place.code, place.offset) for place in places], labels, variables)


def thread_names(heap: Heap, interpreter: int) -> dict[int, str]:
    """The names that `threading` has for an interpreter's threads, by their pthread."""
    names = {}
    with suppress(TornRead):
        modules = heap.layout.interp_modules and heap.word(interpreter + heap.layout.interp_modules)
        module = modules and lookup(heap, modules, Step("threading"), _MAX_MODULES)
        running = Entries.of(heap, attribute(heap, module, Step("_active")) if module else 0)
        for key, thread in running.items(_MAX_MODULES) if running else ():
            if name := attribute(heap, thread, Step("_name")):
                names[heap.integer(key) or 0] = heap.text(name, MAX_LABEL)
    return names
