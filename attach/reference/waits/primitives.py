"""Says what a thread or task waits for inside one of the standard library's *primitives*: a condition, an event, a
semaphore, a queue or a thread. What matters is the outermost of them, which the program knows by a name."""

from collections.abc import Sequence
from contextlib import suppress

from stillframe.attach.cpython.limits import MAX_INNER_FRAMES, MAX_LABEL, MAX_POLLING_FRAMES
from stillframe.attach.cpython.objects.core import Objects
from stillframe.attach.cpython.objects.dicts import matches
from stillframe.attach.cpython.objects.instances import attribute, own_attributes
from stillframe.attach.cpython.objects.variables import local_named
from stillframe.attach.errors import TornRead
from stillframe.attach.reference.frames import Place
from stillframe.attach.reference.waits.naming import name_of
from stillframe.attach.waits.found import Kind, Wait

_POLLING = {
    "subprocess.py": "_wait",
    "multiprocessing/popen_fork.py": "wait",
    "multiprocessing/popen_forkserver.py": "poll",
}
_FILES = (
    "threading.py",
    "queue.py",
    "multiprocessing/synchronize.py",
    "asyncio/locks.py",
    "asyncio/queues.py",
)


def is_in_primitive(place: Place) -> bool:
    return any(map(place.is_in, _FILES))


def polled_child(objects: Objects, places: Sequence[Place]) -> int:
    """Some waits for a child sleep between looks at it, or poll a pipe that it has. Gives its PID, or else 0."""
    with suppress(TornRead):
        for place in places[:MAX_POLLING_FRAMES]:
            if any(place.runs(function) and place.is_in(file) for file, function in _POLLING.items()):
                return objects.integer(attribute(objects, local_named(objects, place.frame, "self"), "pid")) or 0
    return 0


def describe(objects: Objects, places: Sequence[Place], lock: int) -> tuple[Wait, int]:
    """`lock` is what the innermost frame is known to wait for, or 0. Also gives a joined thread's pthread_t, or 0."""
    with suppress(TornRead):
        for at, place in enumerate(places):
            own = local_named(objects, place.frame, "self")
            if at < MAX_INNER_FRAMES and (is_in_primitive(place) or (own and own == lock)):
                # A thread's own methods are in threading.py too. Apart from `join` they are like the program's code.
                attributes = own_attributes(objects, own) if own else ()
                identity = next((value for key, value in attributes if matches(objects, key, "_ident")), 0)
                if identity and any(each.runs("join") for each in places[at : at + 2]):
                    name = objects.text(attribute(objects, own, "_name"), MAX_LABEL)
                    return Wait(Kind.THREAD, name or None), objects.integer(identity) or 0
                if not own and place.runs("_shutdown"):
                    return Wait(Kind.THREAD), 0
                if lock and not identity:
                    lock = own or lock
                    continue
            if lock:
                return Wait(Kind.LOCK, name_of(objects, place.frame, lock)), 0
            break
    return Wait(Kind.LOCK if lock else Kind.UNKNOWN), 0
