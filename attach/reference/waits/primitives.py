"""Says what a thread or task waits for inside one of the standard library's *primitives*: a condition, an event, a
semaphore, a queue, a future or a thread. What matters is the outermost of them, which the program knows by a name."""

from collections.abc import Sequence
from contextlib import suppress

from stillframe.attach.cpython.limits import MAX_LABEL
from stillframe.attach.cpython.objects.core import Objects
from stillframe.attach.cpython.objects.instances import attribute
from stillframe.attach.cpython.objects.variables import local_named
from stillframe.attach.errors import TornRead
from stillframe.attach.reference.frames import Place
from stillframe.attach.reference.waits.naming import name_of
from stillframe.attach.waits.found import Kind, Wait

_MAX_INNER_FRAMES = 8
_FILES = (
    "threading.py",
    "queue.py",
    "concurrent/futures/_base.py",
    "multiprocessing/synchronize.py",
    "asyncio/locks.py",
    "asyncio/queues.py",
)


def is_in_primitive(place: Place) -> bool:
    return any(map(place.is_in, _FILES))


def polled_child(objects: Objects, innermost: Place) -> int:
    """Popen.wait with a timeout sleeps between looks at its child. Gives that child's PID, or 0 in any other place."""
    with suppress(TornRead):
        if innermost.runs("_wait") and innermost.is_in("subprocess.py"):
            return objects.integer(attribute(objects, local_named(objects, innermost.frame, "self"), "pid")) or 0
    return 0


def describe(objects: Objects, places: Sequence[Place], lock: int) -> tuple[Wait, int]:
    """`lock` is what the innermost frame is known to wait for, or 0. Also gives a joined thread's pthread_t, or 0."""
    with suppress(TornRead):
        for at, place in enumerate(places):
            if at < _MAX_INNER_FRAMES and is_in_primitive(place):
                # A thread's own methods are in threading.py too. Apart from `join` they are like the program's code.
                own = local_named(objects, place.frame, "self")
                identity = own and attribute(objects, own, "_ident")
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
