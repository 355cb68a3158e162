"""The runtime's interpreters and their thread states."""

from collections.abc import Iterator
from typing import NamedTuple

from attach.errors import TornRead
from attach.limits import MAX_INTERPRETERS, MAX_OLDER_THREADS, MAX_THREAD_STATES
from attach.objects.heap import Heap


class Interpreter(NamedTuple):
    address: int
    id: int
    gil: int


class ThreadState(NamedTuple):
    address: int
    interpreter: Interpreter
    pthread: int
    serial: int


def _chain(heap: Heap, head: int, link: int, limit: int) -> Iterator[int]:
    seen: set[int] = set()
    address = heap.word(head)
    while address and len(seen) < limit:
        if address in seen:
            raise TornRead(address)
        seen.add(address)
        yield address
        address = heap.word(address + link)


def interpreters(heap: Heap) -> list[Interpreter]:
    """Newest first, so the main one is last."""
    layout = heap.layout
    head = layout.runtime + layout.runtime_interpreters
    return [
        Interpreter(
            address,
            heap.word(address + layout.interp_id),
            heap.word(address + layout.interp_gil) if layout.interp_gil else layout.runtime + (layout.runtime_gil or 0),
        )
        for address in _chain(heap, head, layout.interp_next, MAX_INTERPRETERS)
    ]


def older_states(heap: Heap, state: int) -> Iterator[int]:
    return _chain(heap, state + heap.layout.thread_next, heap.layout.thread_next, MAX_OLDER_THREADS)


def thread_states(heap: Heap) -> Iterator[ThreadState]:
    """Those that are bound to a thread, of every interpreter, newest first."""
    layout = heap.layout
    for interpreter in interpreters(heap):
        head = interpreter.address + layout.interp_threads
        for address in _chain(heap, head, layout.thread_next, MAX_THREAD_STATES):
            if heap.word(address + layout.thread_interp) != interpreter.address:
                raise TornRead(address)
            pthread = heap.word(address + layout.thread_pthread)
            if pthread and heap.memory.signed(address + layout.thread_bound, 4) > 0:
                yield ThreadState(address, interpreter, pthread, heap.word(address + layout.thread_serial))
