"""Finds the lock for which a thread sleeps, and the locks that it can be proved to hold.

An RLock records its owner. A plain Lock does not, but a `with` block keeps the lock's `__exit__` on its frame's value
stack. That proves it held, unless the thread is in Condition.wait on it, or some function of that block mentions
`release` and can reach the lock.
"""

from collections.abc import Iterator, Sequence
from contextlib import suppress

from stillframe.attach.cpython.limits import MAX_GENERATORS, MAX_HANDLER_TABLE, MAX_STACK_SLOTS
from stillframe.attach.cpython.objects.core import Objects
from stillframe.attach.cpython.objects.coroutines import suspended_frame
from stillframe.attach.cpython.objects.dicts import matches
from stillframe.attach.cpython.objects.instances import attribute
from stillframe.attach.cpython.objects.variables import code_of, local_named, mentioned_by, saved_depth, value_stack
from stillframe.attach.errors import TornRead
from stillframe.attach.reference.frames import CODE_UNIT, Place
from stillframe.attach.reference.waits.naming import name_of

_MORE_BITS = 64  # in a number of an exception table


def slept_on(objects: Objects, innermost: Place, futex: int) -> int:
    """The lock, semaphore or queue that the frame is acquiring, if it sleeps on this futex.

    Each such object begins with a pointer to its semaphore, or else with a byte on which its waiters are parked. A
    parked thread's semaphore follows that byte's address. Slots above the stack's top are stale, so the lowest wins."""
    slots, parked_on = [], 0
    with suppress(TornRead):
        slots = value_stack(objects, innermost.frame, MAX_STACK_SLOTS)
        parked_on = objects.word(futex - 8)
    for at, slot in enumerate(slots):
        for value in filter(None, (slot, _object_of_method(objects, slots[at : at + 2]))):
            with suppress(TornRead):
                if (start := value + objects.layout.object_header) == parked_on or objects.word(start) == futex:
                    return value
    return 0


def mark_of_owner(objects: Objects, innermost: Place, lock: int) -> int:
    """What the lock's owner is known by: its pthread_t for an RLock, and the lock itself for a Lock. Or else 0."""
    with suppress(TornRead):
        # Condition.wait sleeps on a lock of its own making, which stands for a notification.
        if _is_in_condition_wait(innermost) and local_named(objects, innermost.frame, "waiter") == lock:
            return 0
        if objects.has_type(lock, "_thread.lock"):
            # A function that calls `acquire` inside its own block for the lock expects another thread to release it.
            acquires = any(matches(objects, name, "acquire") for name in mentioned_by(objects, innermost.frame))
            return 0 if acquires and lock in held_in(objects, [innermost]) else lock
        if objects.derives_from(lock, "_thread.RLock"):
            return objects.word(lock + objects.layout.object_header + 8)
    return 0


def held_in(objects: Objects, places: Sequence[Place]) -> set[int]:
    held: set[int] = set()
    seen: set[int] = set()
    for place in reversed(places):
        try:
            _enter(objects, place.frame, _guarded_depth(objects, place), held, seen)
            if held and _is_in_condition_wait(place) and (own := local_named(objects, place.frame, "self")):
                held.discard(attribute(objects, own, "_lock"))
        except TornRead:
            held.clear()
    return held


def _is_in_condition_wait(place: Place) -> bool:
    return place.runs("wait") and place.is_in("threading.py")


def _object_of_method(objects: Objects, slots: Sequence[int]) -> int:
    """Of the method in the first slot. From Python 3.14 on, `with` keeps the two in two slots, as calls do."""
    layout = objects.layout
    with suppress(TornRead):
        type_ = slots[0] and objects.type_of(slots[0])
        if type_ in (layout.builtin_type, layout.builtin_method_type, layout.method_type):
            return objects.word(slots[0] + (layout.method_self if type_ == layout.method_type else layout.builtin_self))
        if type_ in (layout.method_descriptor_type, layout.function_type) and slots[1:]:
            return slots[1]
    return 0


def _is_exit(objects: Objects, method: int) -> bool:
    """A comprehension's handler also keeps the operands of the call around it, which may be a lock's other methods."""
    layout, type_ = objects.layout, objects.type_of(method)
    if type_ == layout.function_type:
        name = objects.word(objects.word(method + layout.function_code) + layout.code_name)
        return objects.text(name, 200).rpartition(".")[2] == "__exit__"
    if type_ == layout.method_type:
        function = objects.word(method + layout.method_function)
        return objects.type_of(function) == layout.function_type and _is_exit(objects, function)
    definition = layout.descriptor_method if type_ == layout.method_descriptor_type else layout.builtin_method
    return objects.memory.holds_c_string(objects.word(objects.word(method + definition)), "__exit__")


def _enter(objects: Objects, frame: int, depth: int, held: set[int], seen: set[int]) -> None:
    """Adds the locks of the frame's blocks, and drops those that it may have released.

    A `contextmanager` is suspended inside its own `with` blocks for as long as its user is in the outer one."""
    before, slots = held.copy(), value_stack(objects, frame, min(depth, MAX_STACK_SLOTS))
    for at, slot in enumerate(slots):
        with suppress(TornRead):
            if not (manager := _object_of_method(objects, slots[at : at + 2])) or not _is_exit(objects, slot):
                continue
            if objects.has_type(manager, "Condition"):
                manager = attribute(objects, manager, "_lock")
            if objects.has_type(manager, "_thread.lock"):
                held.add(manager)
            elif len(seen) < MAX_GENERATORS and objects.has_type(manager, "_GeneratorContextManager"):
                inner = suspended_frame(objects, attribute(objects, manager, "gen"))
                if inner and inner not in seen:
                    seen.add(inner)
                    _enter(objects, inner, saved_depth(objects, inner), held, seen)
    if held and any(matches(objects, name, "release") for name in mentioned_by(objects, frame)):
        held -= {lock for lock in held if lock not in before or name_of(objects, frame, lock)}


def _guarded_depth(objects: Objects, place: Place) -> int:
    """How many slots of its value stack the frame would keep if an exception came now. Each `with` block that has been
    entered, and not left, has its slots among those."""
    layout = objects.layout
    if layout.code_handlers is None:
        count = objects.memory.signed(place.frame + layout.frame_block_count, 4)
        return count and objects.memory.signed(
            place.frame + layout.frame_block_level + (count - 1) * layout.block_size, 4
        )
    table = objects.word(code_of(objects, place.frame) + layout.code_handlers)
    numbers = _numbers_in(objects.data(table, MAX_HANDLER_TABLE))
    # An entry is a range of instructions, its handler, and twice the depth that the handler keeps.
    entries = zip(numbers, numbers, numbers, numbers, strict=False)
    return next((depth >> 1 for start, size, _, depth in entries if 0 <= place.offset // CODE_UNIT - start < size), 0)


def _numbers_in(table: bytes) -> Iterator[int]:
    number = 0
    for byte in table:
        number = (number << 6 | byte % _MORE_BITS) % 2**64
        if not byte & _MORE_BITS:
            yield number
            number = 0
