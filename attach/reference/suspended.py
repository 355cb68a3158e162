"""Lists and reads suspended asyncio tasks and parked greenlets."""

from collections.abc import Iterable
from contextlib import suppress
from itertools import islice

from attach.errors import TornRead
from attach.limits import MAX_SUSPENDED
from attach.memory import PAGE
from attach.objects import coroutines
from attach.objects.heap import Heap
from attach.objects.tasks import all_tasks
from attach.reference.frames import chain_from, places_of
from attach.reference.labels import Subject

Listed = tuple[int, bool]  # an address, and whether it is a greenlet's


def list_all(heap: Heap, greenlet_pages: Iterable[int]) -> list[Listed]:
    listed: list[Listed] = []
    with suppress(TornRead):  # keep what was listed until then
        listed.extend((task, False) for task in islice(all_tasks(heap), MAX_SUSPENDED))
    vtables = (heap.layout.greenlet_vtable, heap.layout.main_greenlet_vtable)
    for page in greenlet_pages:
        with suppress(TornRead):
            words = memoryview(heap.memory.read(page, PAGE)).cast("Q")
            listed += ((page + 8 * i, True) for i, word in enumerate(words) if word in vtables)
    return listed[:MAX_SUSPENDED]


def subject_of(heap: Heap, address: int, is_greenlet: bool) -> tuple[Subject, str | None]:
    """With no places if it is not suspended; and a greenlet's name."""
    layout = heap.layout
    if not is_greenlet:
        places = list(places_of(heap, coroutines.task_frames(heap, address)))
        return Subject(places, heap.word(address + layout.task_context) if places else 0, address), None
    try:
        greenlet, frame = heap.word(address + 8), heap.word(address + layout.greenlet_frame)
        if not frame or heap.word(greenlet + layout.greenlet_state) != address:
            raise TornRead(address)
    except TornRead:  # only a copy of the vtable's address, or not parked
        return Subject([], 0), None
    heap.expect_type(frame, layout.frame_type)
    frame = frame if layout.frame_of_object is None else heap.word(frame + layout.frame_of_object)
    places = list(places_of(heap, chain_from(heap, frame)))
    name = f"{'Main' * (heap.word(address) == layout.main_greenlet_vtable)}Greenlet-{greenlet:x}"
    return Subject(places, heap.word(address + layout.greenlet_context)), name
