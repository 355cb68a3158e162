"""Matches thread states to threads, and reads one thread."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from itertools import chain, compress, islice
from typing import NamedTuple

from stillframe.attach.cpython.limits import MAX_DEPTH, MAX_LABEL
from stillframe.attach.cpython.objects.core import Objects
from stillframe.attach.cpython.objects.coroutines import running_task, task_frames
from stillframe.attach.cpython.objects.dicts import Entries, lookup
from stillframe.attach.cpython.objects.instances import attribute
from stillframe.attach.cpython.objects.states import ThreadState, context_of, interpreters, modules_of, thread_states
from stillframe.attach.errors import TornRead
from stillframe.attach.helper.wire import Value
from stillframe.attach.labels.plans import Plan
from stillframe.attach.reference.collector import Collection, find_collection
from stillframe.attach.reference.copies import copy_locals
from stillframe.attach.reference.frames import Place, Subject, is_thrown_through, places_of, places_of_thread
from stillframe.attach.reference.labels import labels_of
from stillframe.attach.reference.waits.locks import held_in

_ATTACHED = 1
_FIRST_SERIAL = 1
_MAX_WAITERS = 4096
_MUSL_WAITER_FUTEX = 20
_MAX_MODULES = 65_536


class Reading(NamedTuple):
    places: list[Place]  # innermost first; one more than MAX_DEPTH if there are more
    labels: tuple[Value, ...]
    locals: tuple[Value, ...]
    holds_gil: bool = False
    in_python: bool = False
    collection: Collection | None = None
    held: frozenset[int] = frozenset()  # the addresses of the Locks and the GIL that it holds
    lacks_callers: bool = False

    def agrees_with(self, other: "Reading") -> bool:
        """Locals are not compared, because other threads may keep changing the objects in them."""
        return other._replace(locals=self.locals) == self


def states_by_inner_tid(objects: Objects) -> dict[int, list[ThreadState]]:
    """Each thread's states, innermost first."""
    states = list(thread_states(objects))
    tids = {}
    for state in states:
        with suppress(TornRead):  # its thread has ended
            if (tid := objects.memory.signed(state.pthread + objects.layout.pthread_tid, 4)) > 0:
                tids[state.pthread] = tid
    found: dict[int, list[ThreadState]] = {}
    for state in states:
        if can_be_borrowed(objects, state) and (cframe := _running_cframe(objects, state)):
            owner = min((pthread for pthread in tids if pthread > cframe), default=states[-1].pthread)
            state = state._replace(pthread=owner)
        if state.pthread in tids:
            found.setdefault(tids[state.pthread], []).append(state)
    return found


def current_states(objects: Objects, states: list[ThreadState]) -> list[ThreadState]:
    """Lists a thread's states again, as it may have entered or left a subinterpreter since they were listed."""
    with suppress(TornRead):
        if len(interpreters(objects)) > 1:
            every = chain(*states_by_inner_tid(objects).values())
            return [state for state in every if state.pthread == states[0].pthread] or states
    return states


def can_be_borrowed(objects: Objects, state: ThreadState) -> bool:
    """Before 3.13, any thread may run a subinterpreter's first state. The C frame's address shows which does."""
    return objects.layout.thread_cframe is not None and state.interpreter.id != 0 and state.serial == _FIRST_SERIAL


def _running_cframe(objects: Objects, state: ThreadState) -> int:
    cframe = objects.word(state.address + (objects.layout.thread_cframe or 0))
    return 0 if cframe == state.address + objects.layout.thread_root_cframe else cframe


def _still_its_own(objects: Objects, states: list[ThreadState]) -> Iterator[ThreadState]:
    """Since a thread's states were listed, one may have been freed, made anew, or borrowed by another thread."""
    for state in states:
        interpreter = objects.word(state.address + objects.layout.thread_interp)
        serial = objects.word(state.address + objects.layout.thread_serial)
        if interpreter != state.interpreter.address or serial != state.serial:
            raise TornRead(state.address)
        if not can_be_borrowed(objects, state) or state in chain(*states_by_inner_tid(objects).values()):
            yield state


def has_gil(objects: Objects, state: ThreadState, own: list[ThreadState]) -> bool:
    """Interpreters can share a GIL, which the thread may have taken with another of its `own` states."""
    is_locked = objects.memory.signed(state.interpreter.gil + objects.layout.gil_locked, 4) > 0
    holder = objects.word(state.interpreter.gil + objects.layout.gil_holder)
    return is_locked and any(each.address == holder for each in own)


def _runs_python(objects: Objects, state: ThreadState, own: list[ThreadState]) -> bool:
    if (attached := objects.layout.thread_attached) is None:
        return has_gil(objects, state, own)
    return objects.memory.signed(state.address + attached, 4) == _ATTACHED


def awaited_gil(objects: Objects, states: list[ThreadState]) -> int:
    """glibc's pthread_cond_timedwait registers a clean-up handler, whose argument names the awaited condition."""
    with suppress(TornRead):
        if states and objects.layout.pthread_cleanup is not None:
            handler = objects.word(states[0].pthread + objects.layout.pthread_cleanup)
            return _gil_around(objects, states, objects.word(objects.word(handler + 8) + 8))
    return 0


def gil_of_futex(objects: Objects, states: list[ThreadState], futex: int) -> int:
    """In musl, each waiter sleeps on a futex in its own list node, and the condition points to the list's head."""
    if (node := futex - _MUSL_WAITER_FUTEX) % 8:
        return _gil_around(objects, states, futex)
    with suppress(TornRead):
        for _ in range(_MAX_WAITERS):
            if not (newer := objects.word(node)):
                break
            node = newer
        for gil in (state.interpreter.gil for state in states):
            if node in memoryview(objects.memory.read(gil, objects.layout.gil_size)).cast("Q"):
                return gil
    return _gil_around(objects, states, futex)


def _gil_around(objects: Objects, states: list[ThreadState], address: int) -> int:
    gils = (state.interpreter.gil for state in states)
    return next((gil for gil in gils if 0 <= address - gil < objects.layout.gil_size), 0)


def read_thread(objects: Objects, states: list[ThreadState], plans: Sequence[Plan], with_locals: bool) -> Reading:
    states = list(_still_its_own(objects, states))
    active = [state for state in states if not can_be_borrowed(objects, state) or _running_cframe(objects, state)]
    stacks = [list(islice(places_of_thread(objects, each.address), MAX_DEPTH + 1)) for each in active]
    subject = Subject(list(chain(*stacks)), 0)
    innermost = next(compress(active, stacks), None)
    if innermost and objects.layout.thread_context is not None:
        context = context_of(objects, innermost.address)
        task = running_task(objects, innermost.address, context)
        subject = Subject(subject.places, context, task, innermost.pthread, innermost.address)
    gils = {state.interpreter.gil for state in states if has_gil(objects, state, states)}
    reading = read_subject(objects, subject, plans, with_locals)._replace(
        holds_gil=bool(gils),
        held=frozenset(gils | held_in(objects, subject.places)),
        in_python=any(_runs_python(objects, state, states) for state in states),
    )
    first = 0
    for state, places in zip(active, stacks, strict=True):
        if found := find_collection(objects, state, places, _runs_python(objects, state, states)):
            label = () if found.generation is None else map(Value.of, ("gc_generation", str(found.generation)))
            collection = Collection(min(first + found.inner_frames, MAX_DEPTH), found.anchor)
            return reading._replace(collection=collection, labels=(*reading.labels, *label))
        first += len(places)
    return reading


def read_subject(objects: Objects, subject: Subject, plans: Sequence[Plan], with_locals: bool) -> Reading:
    places = subject.places[: MAX_DEPTH + 1]
    variables = tuple(copy_locals(objects, (place.frame for place in places))) if with_locals else ()
    lacks_callers = bool(places and subject.thread_state) and is_thrown_through(objects, places[-1].frame)
    if lacks_callers:  # its task still has them, for labels
        with suppress(TornRead):
            subject = subject._replace(places=[*places, *places_of(objects, task_frames(objects, subject.task))])
    labels = labels_of(objects, subject, plans) if places else ()
    return Reading(places, labels, variables, lacks_callers=lacks_callers)


def thread_names(objects: Objects, interpreter: int) -> dict[int, str]:
    """The names that `threading` has for an interpreter's threads, by their pthread."""
    names = {}
    with suppress(TornRead):
        module = lookup(objects, modules_of(objects, interpreter), "threading", _MAX_MODULES)
        running = Entries.of(objects, attribute(objects, module, "_active") if module else 0)
        for key, thread in running.items(_MAX_MODULES) if running else ():
            if name := attribute(objects, thread, "_name"):
                names[objects.integer(key) or 0] = objects.text(name, MAX_LABEL)
    return names
