"""The runtime's interpreters and their thread states."""

from collections.abc import Iterator
from typing import NamedTuple

from stillframe.attach.cpython.limits import MAX_INTERPRETERS, MAX_OLDER_THREADS, MAX_THREAD_STATES
from stillframe.attach.cpython.objects.core import Objects
from stillframe.attach.errors import TornRead


class Interpreter(NamedTuple):
    address: int
    id: int
    gil: int


class ThreadState(NamedTuple):
    address: int
    interpreter: Interpreter
    pthread: int
    serial: int


def _chain(objects: Objects, head: int, link: int, limit: int) -> Iterator[int]:
    seen: set[int] = set()
    address = objects.word(head)
    while address and len(seen) < limit:
        if address in seen:
            raise TornRead(address)
        seen.add(address)
        yield address
        address = objects.word(address + link)


def interpreters(objects: Objects) -> list[Interpreter]:
    """Newest first, so the main one is last."""
    layout, found = objects.layout, []
    for address in _chain(objects, layout.runtime + layout.runtime_interpreters, layout.interp_next, MAX_INTERPRETERS):
        gil = objects.word(address + at) if (at := layout.interp_gil) else layout.runtime + (layout.runtime_gil or 0)
        found.append(Interpreter(address, objects.word(address + layout.interp_id), gil))
    return found


def modules_of(objects: Objects, interpreter: int) -> int:
    """The interpreter's sys.modules, or 0 if that cannot be read in this build."""
    return objects.word(interpreter + at) if (at := objects.layout.interp_modules) else 0


def context_of(objects: Objects, state: int) -> int:
    """The thread state's contextvars.Context, or 0 if it has none or that cannot be read in this build."""
    return objects.word(state + at) if (at := objects.layout.thread_context) else 0


def older_states(objects: Objects, state: int) -> Iterator[int]:
    return _chain(objects, state + objects.layout.thread_next, objects.layout.thread_next, MAX_OLDER_THREADS)


def thread_states(objects: Objects) -> Iterator[ThreadState]:
    """Every interpreter's states that are bound to a thread, newest first."""
    layout = objects.layout
    for interpreter in interpreters(objects):
        head = interpreter.address + layout.interp_threads
        for address in _chain(objects, head, layout.thread_next, MAX_THREAD_STATES):
            if objects.word(address + layout.thread_interp) != interpreter.address:
                raise TornRead(address)
            pthread = objects.word(address + layout.thread_pthread)
            if pthread and objects.memory.signed(address + layout.thread_bound, 4) > 0:
                yield ThreadState(address, interpreter, pthread, objects.word(address + layout.thread_serial))
