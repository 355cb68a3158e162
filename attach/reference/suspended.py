"""Lists and reads suspended asyncio tasks and parked greenlets."""

from collections.abc import Iterable, Iterator
from contextlib import suppress
from itertools import islice

from stillframe.attach.cpython.limits import MAX_SUSPENDED
from stillframe.attach.cpython.objects import coroutines
from stillframe.attach.cpython.objects.core import Objects
from stillframe.attach.errors import TornRead
from stillframe.attach.process.memory import PAGE
from stillframe.attach.reference.frames import Subject, chain_from, places_of

Listed = tuple[int, bool]  # an address, and whether it is a greenlet's


def list_all(objects: Objects, greenlet_pages: Iterable[int]) -> list[Listed]:
    listed: list[Listed] = []
    with suppress(TornRead):  # keep what was listed until then
        listed.extend((task, False) for task in islice(coroutines.all_tasks(objects), MAX_SUSPENDED))
    listed += ((state, True) for state in greenlets_in(objects, greenlet_pages))
    return listed[:MAX_SUSPENDED]


def greenlets_in(objects: Objects, pages: Iterable[int]) -> Iterator[int]:
    """The addresses of their C++ objects, and of any stray copies of their vtables' addresses."""
    vtables = (objects.layout.greenlet_vtable, objects.layout.main_greenlet_vtable)
    for page in pages:
        with suppress(TornRead):
            words = memoryview(objects.memory.read(page, PAGE)).cast("Q")
            yield from (page + 8 * i for i, word in enumerate(words) if word in vtables)


def subject_of(objects: Objects, address: int, is_greenlet: bool) -> tuple[Subject, str | None]:
    """The subject, which has no places unless it is suspended, and its name if it is a greenlet."""
    layout = objects.layout
    if not is_greenlet:
        places = list(places_of(objects, coroutines.task_frames(objects, address)))
        return Subject(places, objects.word(address + layout.task_context) if places else 0, address), None
    try:
        greenlet, frame = objects.word(address + layout.greenlet_object), objects.word(address + layout.greenlet_frame)
        if not frame or objects.word(greenlet + layout.greenlet_state) != address:
            raise TornRead(address)
    except TornRead:  # the search found a stray copy of the vtable's address, or the greenlet is not parked
        return Subject([], 0), None
    objects.expect_type(frame, layout.frame_type)
    frame = frame if layout.frame_of_object is None else objects.word(frame + layout.frame_of_object)
    places = list(places_of(objects, chain_from(objects, frame)))
    name = f"{'Main' * (objects.word(address) == layout.main_greenlet_vtable)}Greenlet-{greenlet:x}"
    return Subject(places, objects.word(address + layout.greenlet_context)), name
