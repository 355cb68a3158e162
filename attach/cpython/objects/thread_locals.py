"""threading.local, which keeps a dict of values for each thread."""

from stillframe.attach.cpython.objects.core import Objects
from stillframe.attach.cpython.objects.dicts import Entries

_READABLE = "_thread._local"
# gevent, eventlet and _threading_local each have a class `local` whose values we cannot tell apart by thread.
_CLASSES = (_READABLE, "gevent._gevent_clocal.local", "local")


def is_local(objects: Objects, type_: int) -> bool:
    if objects.word(type_ + objects.layout.type_getattr) == objects.layout.generic_getattr:
        return False
    return any(objects.type_is_named(base, name) for base in objects.bases(type_) for name in _CLASSES)


def values_in(objects: Objects, local: int, thread_state: int) -> int:
    """The dict of one thread's values, or 0 if that thread has none or they cannot be read."""
    layout = objects.layout
    if not thread_state or not objects.derives_from(local, _READABLE):
        return 0
    own = objects.word(local + layout.local_values)
    if layout.thread_local_key is not None:
        return _by_identity(objects, own, objects.word(thread_state + layout.thread_local_key))
    holder = _by_identity(objects, objects.word(thread_state + layout.thread_dict), own)
    return holder and objects.word(holder + layout.holder_values)


def _by_identity(objects: Objects, mapping: int, key: int) -> int:
    entries = Entries.of(objects, mapping)
    return entries.by_identity(key) if entries else 0
