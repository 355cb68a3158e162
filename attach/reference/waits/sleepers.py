"""Puts together what one thread or task waits for."""

from collections.abc import Iterable, Sequence
from contextlib import suppress
from typing import TYPE_CHECKING, NamedTuple

from stillframe.attach.cpython.limits import MAX_NAME
from stillframe.attach.cpython.objects import coroutines
from stillframe.attach.cpython.objects.core import Objects
from stillframe.attach.errors import TornRead
from stillframe.attach.helper.wire import State
from stillframe.attach.labels.plans import Action, Plan
from stillframe.attach.reference.frames import Place, Subject
from stillframe.attach.reference.labels import awaited_number
from stillframe.attach.reference.waits import locks, primitives
from stillframe.attach.reference.waits.calls import Call, for_child, wait_in
from stillframe.attach.waits.calls import Tells
from stillframe.attach.waits.found import Kind, Wait

if TYPE_CHECKING:
    from stillframe.attach.reference.waits.descriptors import Descriptors

_UNKNOWN = Wait(Kind.UNKNOWN)


class Status(NamedTuple):
    """A thread's state, and what it waits for."""

    state: State
    wait: Wait | None = None
    mark: int = 0  # what the thread in its way is known by: the address of a Lock or a GIL, or its own pthread_t


RUNNING, BLOCKED = Status(State.RUNNING), Status(State.BLOCKED, _UNKNOWN)


def for_gil(gil: int) -> Status:
    return Status(State.WAITING_FOR_GIL, Wait(Kind.GIL), gil)


def in_call(objects: Objects, places: Sequence[Place], call: Call, descriptors: "Descriptors | None") -> Status:
    if call.tells == Tells.FUTEX and places:
        lock = locks.slept_on(objects, places[0], call.arguments[0])
        wait, joined = primitives.describe(objects, places, lock)
        if wait.kind != Kind.UNKNOWN:
            mark = locks.mark_of_owner(objects, places[0], lock) if wait.kind == Kind.LOCK else joined
            return Status(State.BLOCKED, wait._replace(call=call.name, is_endless=not call.arguments[3]), mark)
    if call.tells in (Tells.TIME, Tells.POLL, Tells.SELECT) and (child := primitives.polled_child(objects, places)):
        return Status(State.BLOCKED, for_child(child)._replace(call=call.name))
    return Status(State.BLOCKED, wait_in(call, objects.memory, descriptors))


def of_suspended(
    objects: Objects, subject: Subject, plans: Iterable[Plan], descriptors: "Descriptors | None"
) -> Wait | None:
    """None for a task that is ready, and waits only for its turn: a future drops its callbacks when it is done."""
    if not subject.task or not subject.places:  # it is a greenlet, or is not suspended
        return _UNKNOWN
    with suppress(TornRead):
        future = coroutines.future_awaited_by(objects, subject.task)
        if callbacks := future and coroutines.future_callbacks(objects, future):
            match awaited_number(objects, subject, plans):
                case Plan(Action.AWAITS_CHILD), pid:
                    return for_child(pid)
                case Plan(), number if descriptors:
                    return descriptors.wait_on([number]) or _UNKNOWN
                case Plan(steps=steps), _:  # only a pipe's transport has this attribute
                    return Wait(Kind.PIPE if any(step.text == "_fileno" for step in steps) else Kind.SOCKET)
            return _for_future(objects, subject.places, future, callbacks[0])
    return None


def _for_future(objects: Objects, places: Sequence[Place], future: int, callback: int) -> Wait:
    layout = objects.layout
    if primitives.is_in_primitive(places[0]):
        return primitives.describe(objects, places, future)[0]
    if coroutines.is_task(objects, future) or objects.has_type(future, "_GatheringFuture"):
        return Wait(Kind.TASK)
    if objects.type_of(callback) == layout.function_type:
        name = objects.text(objects.word(objects.word(callback + layout.function_code) + layout.code_name), MAX_NAME)
        if name.rpartition(".")[2] == "_call_check_cancel":  # it passes a cancellation on to an executor's job
            return Wait(Kind.THREAD)
    return _UNKNOWN
