"""Searches a thread's C stack for the garbage that the collector holds. attach/c/walk/garbage.c explains the search."""

from collections.abc import Iterator
from contextlib import suppress
from typing import NamedTuple

from stillframe.attach.cpython.limits import MAX_GC_FRAMES, MAX_GC_STACK
from stillframe.attach.cpython.objects.core import Objects
from stillframe.attach.cpython.objects.variables import code_of
from stillframe.attach.errors import TornRead
from stillframe.attach.process.memory import PAGE
from stillframe.attach.reference.frames import innermost_of

_LINKS, _LINK_FLAGS = 16, 3
_BELOW, _ABOVE, _NEARBY = 16 << 10, 2 << 10, 512
_MAX_LANDMARKS = 64
_STATE_WORDS = 10
_DOUBTFUL_CALLS = 4
_FIRST_SERIAL = 1


class Call(NamedTuple):
    frame: int
    code: int  # 0 for a frame of the evaluation loop itself
    anchor: int  # 0 if it has none


class Garbage(NamedTuple):
    address: int  # of the collector's list
    calls_inside: int  # how many of the thread's calls began after it


def calls_of(objects: Objects, state: int) -> list[Call]:
    """A thread state's innermost frames, with the evaluation loop's own."""
    layout, calls, anchored = objects.layout, list[Call](), 0
    frame, cframe = innermost_of(objects, state)
    while frame and len(calls) < MAX_GC_FRAMES:
        code = code_of(objects, frame)
        if layout.owner_shim is None or layout.frame_owner is None:
            calls.append(Call(frame, code, cframe))
            if cframe and (layout.frame_is_entry is None or objects.memory.byte(frame + layout.frame_is_entry)):
                cframe = objects.word(cframe + layout.cframe_previous)
                cframe = 0 if cframe == state + layout.thread_root_cframe else cframe
        else:
            is_shim = objects.memory.byte(frame + layout.frame_owner) >= layout.owner_shim
            calls.append(Call(frame, 0 if is_shim else code, 0))
            if is_shim and not 0 <= frame - state < PAGE:  # the base frame of 3.15 is in the thread state
                calls[anchored:], anchored = (call._replace(anchor=frame) for call in calls[anchored:]), len(calls)
        frame = objects.word(frame + layout.frame_previous)
    if layout.thread_cframe is not None and layout.frame_lasti is not None and calls and not calls[-1].anchor:
        anchors = [0, *(call.anchor for call in calls)]  # on 3.10 a call that ends unlinks its _PyCFrame first
        return [call._replace(anchor=anchor) for call, anchor in zip(calls, anchors, strict=False)]
    return calls


def ends_are_flagged(objects: Objects, head: int) -> bool:
    """Whether the list's first or last object is being collected."""
    ends = (objects.word(head + link) & ~_LINK_FLAGS for link in (0, 8))
    return any(objects.word(end + 8) & objects.layout.flag_collected for end in ends)


def find_garbage(objects: Objects, state: int, gc: int, calls: list[Call]) -> Garbage | None:
    """Raises TornRead if it cannot search the whole stack."""
    if objects.layout.main_stack is not None and calls:
        calls = _with_anchors(objects, state, calls)
    if not (anchors := [call.anchor for call in calls if call.anchor]):
        return None
    start, end = min(anchors) - _BELOW, max(anchors) + _ABOVE
    is_free_threaded = objects.layout.object_gc_bits is not None
    words = _words(objects, start, min(end, start + MAX_GC_STACK))
    for count, landmark in enumerate(at for at, word in words if word == (gc if is_free_threaded else at)):
        if count == _MAX_LANDMARKS:
            raise TornRead(landmark)
        if found := _worklist_after(objects, landmark, gc) if is_free_threaded else _list_near(objects, landmark):
            return Garbage(found, _calls_inside(objects, calls, found))
    if end > start + MAX_GC_STACK:
        raise TornRead(end)
    return None


def _peek(objects: Objects, address: int) -> int:
    """A word of a C stack may be anything, so a failure to follow it means nothing."""
    try:
        return objects.word(address)
    except TornRead:
        return 0


def _words(objects: Objects, start: int, end: int) -> Iterator[tuple[int, int]]:
    """Each word that can be read, after its address."""
    for page in range(start // PAGE * PAGE, end, PAGE):
        with suppress(TornRead):
            words = zip(range(page, page + PAGE, 8), memoryview(objects.memory.read(page, PAGE)).cast("Q"), strict=True)
            yield from ((at, word) for at, word in words if start <= at < end)


def _with_anchors(objects: Objects, state: int, calls: list[Call]) -> list[Call]:
    """On 3.9 the call that runs a frame keeps the frame's address, so that serves as its anchor."""
    layout = objects.layout
    may_be_first = objects.word(state + layout.thread_serial) == _FIRST_SERIAL
    for top in [layout.main_stack or 0] * may_be_first + [objects.word(state + layout.thread_pthread)]:
        anchored: list[Call] = []
        with suppress(TornRead):
            for at in range(top // 8 * 8 - 8, top - MAX_GC_STACK - 1, -8):
                if objects.word(at) == (call := calls[-1 - len(anchored)]).frame:
                    anchored.append(call._replace(anchor=at))
                    if len(anchored) == len(calls):
                        return anchored[::-1]
    raise TornRead(state)


def _list_near(objects: Objects, landmark: int) -> int:
    for head in range(landmark - _NEARBY, landmark + _NEARBY, 8):
        first, last = _peek(objects, head) & ~_LINK_FLAGS, _peek(objects, head + 8)
        if min(first, last) >= PAGE and not (first | last) % _LINKS and abs(last - head) > PAGE:
            with suppress(TornRead):
                if objects.word(last) & ~_LINK_FLAGS == head and ends_are_flagged(objects, head):
                    return head
    return 0


def _worklist_after(objects: Objects, landmark: int, gc: int) -> int:
    layout = objects.layout
    if _peek(objects, landmark - 8) != gc - (layout.interp_gc or 0):
        return 0
    for head in range(landmark + 32, landmark + 8 * _STATE_WORDS, 8):
        survivors, first, following = (_peek(objects, at) for at in (head - 8, head, head + 8))
        fits = 0 < survivors < 1 << 32 and first and not following
        if fits and _peek(objects, first + (layout.object_gc_bits or 0)) & layout.flag_collected:
            return head
    return 0


def _calls_inside(objects: Objects, calls: list[Call], head: int) -> int:
    layout = objects.layout
    inside = next((index for index, call in enumerate(calls) if call.anchor >= head), len(calls))
    doubtful = calls[inside : inside + _DOUBTFUL_CALLS] if layout.main_stack is not None else []
    for count, call in reversed([*enumerate(doubtful, inside + 1)]):
        has_locals = objects.size_of(objects.word(call.code + layout.code_locals))
        first = objects.word(call.frame + layout.frame_locals) if has_locals else 0
        if first and abs(_peek(objects, first - _LINKS) - head) <= _NEARBY:  # it is the object being finalized
            return count
    return inside
