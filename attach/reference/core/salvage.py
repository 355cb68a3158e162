"""Reads what is certain of a thread that cannot be read whole. The one that crashed is the likeliest to be such."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from itertools import groupby, islice

from stillframe.attach.cpython.limits import MAX_DEPTH
from stillframe.attach.cpython.objects.core import Objects
from stillframe.attach.cpython.objects.coroutines import running_task
from stillframe.attach.cpython.objects.states import ThreadState, context_of
from stillframe.attach.errors import TornRead
from stillframe.attach.helper.wire import NO_LINE
from stillframe.attach.labels.plans import Plan
from stillframe.attach.process.core.file import CoreFile
from stillframe.attach.reference import threads
from stillframe.attach.reference.frames import Code, Place, Subject, chain_of_thread, places_of

_UNREADABLE = Place(0, Code("[unreadable frames]", "", 0, 0, b""), NO_LINE)


def salvaged(
    objects: Objects, states: list[ThreadState], plans: Sequence[Plan], with_locals: bool, core: CoreFile
) -> threads.Reading:
    """Most labels are in the thread's context, and so name its request even if none of its frames can be read."""
    state = states[0]
    places = [place for place, _ in groupby(_places(objects, state, core))]
    context = task = 0
    with suppress(TornRead):
        context = context_of(objects, state.address)
        task = running_task(objects, state.address, context)
    try:
        subject = Subject(places, context, task, state.pthread, state.address)
        reading = threads.read_subject(objects, subject, plans, with_locals)
    except TornRead:
        reading = threads.read_subject(objects, Subject(places, 0), (), with_locals)
    with suppress(TornRead):
        if threads.has_gil(objects, state, states):
            return reading._replace(holds_gil=True, held=frozenset([state.interpreter.gil]))
    return reading


def _places(objects: Objects, state: ThreadState, core: CoreFile) -> Iterator[Place]:
    frames, is_whole = [], True
    try:
        for frame in islice(chain_of_thread(objects, state.address), 2 * MAX_DEPTH):
            frames.append(frame)
    except TornRead as error:
        # A chain that runs into what is cut off is right as far as it goes. One that is broken in another way may have
        # begun at a frame that had already returned.
        frames, is_whole = frames if core.has_lost(error.address) else [], False
    for frame in frames:
        try:
            yield from places_of(objects, [frame])
        except TornRead:
            yield _UNREADABLE
    if not is_whole:
        yield _UNREADABLE
