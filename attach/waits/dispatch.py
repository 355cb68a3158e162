"""Tells from its stack whether a thread or task waits for work: in a known dispatch loop, and for no request.

A place in the code is written `FILE:FUNCTION`: how the file's path ends, and the function's name without its class.
"""

from collections.abc import Sequence
from typing import NamedTuple

from stillframe.attach.cpython.stacks import Frame
from stillframe.attach.waits.found import Kind, Wait
from stillframe.attach.waits.places import Places


class Loop(NamedTuple):
    """A loop waits for work while it is in this call. Its other calls are the work."""

    callee: str = ""  # a place; if empty, the loop calls C, and has the innermost Python frame
    calls: str = ""  # if the work can be in C too, the system calls in which the loop waits


_LOOPS = Places(
    ("concurrent/futures/thread.py:_worker", Loop()),
    ("asyncio/base_events.py:_run_once", Loop("selectors.py:select")),
    ("socketserver.py:serve_forever", Loop("selectors.py:select")),
)
# These frames serve one request or job. A loop that runs inside one works for it.
_REQUESTS = Places(
    ("concurrent/futures/thread.py:run", True),
    ("flask/app.py:wsgi_app", True),
)


def is_idle(frames: Sequence[Frame], wait: Wait) -> bool:
    """`frames` are Python's alone, innermost first."""
    at = 0 if wait.kind == Kind.LISTENER else _find_loop(frames, wait)
    return at is not None and not any(_REQUESTS.of(frame) for frame in frames[at:])


def _find_loop(frames: Sequence[Frame], wait: Wait) -> int | None:
    for at, frame in enumerate(frames):
        for loop in _LOOPS.of(frame):
            is_in_call = Places.matches(loop.callee, frames[at - 1]) if at else not loop.callee
            if is_in_call and (not loop.calls or wait.call in loop.calls.split()):
                return at
    return None
