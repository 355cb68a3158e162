"""Where libraries suspend a task, and what it awaits there.

The readers find out the rest from objects: asyncio's locks and queues, other tasks, and work given to an executor.
"""

from collections.abc import Sequence
from typing import NamedTuple

from stillframe.attach.cpython.stacks import Frame
from stillframe.attach.labels.plans import Action, Plan, parse_path
from stillframe.attach.waits.found import Kind
from stillframe.attach.waits.places import Places

_INNER_FRAMES = 4  # a library may wait for its socket through a few frames of locks and timeouts


class Await(NamedTuple):
    kind: Kind
    paths: tuple[str, ...] = ()  # from the frame's locals to the descriptor, or for a process to its PID


def _through_transport(path: str) -> Await:
    """asyncio's own transports: a socket, TLS over one, or a pipe. uvloop's show no descriptor."""
    ends = "_sock_fd", "_ssl_protocol _transport _sock_fd", "_fileno"
    return Await(Kind.SOCKET, tuple(f"{path} {end}" for end in ends))


_AWAITS = Places(
    ("asyncio/tasks.py:sleep", Await(Kind.SLEEP)),
    ("asyncio/threads.py:to_thread", Await(Kind.THREAD)),
    ("asyncio/streams.py:_wait_for_data", _through_transport("self _transport")),
    ("asyncio/base_subprocess.py:_wait", Await(Kind.PROCESS, ("self _pid",))),
)


def awaited_in(frames: Sequence[Frame]) -> Kind | None:
    """`frames` are a suspended task's, innermost first."""
    return next((each.kind for frame in frames[:_INNER_FRAMES] for each in _AWAITS.of(frame)), None)


def plans() -> list[Plan]:
    """The plans that find the descriptor or the child that a suspended task awaits."""
    made = []
    for place, (kind, paths) in _AWAITS.rows:
        file, _, function = place.rpartition(":")
        for path in paths:
            steps = " ".join(f"{word}?" for word in f"local:{path} int:".split())
            action = Action.AWAITS_CHILD if kind == Kind.PROCESS else Action.AWAITS_DESCRIPTOR
            made.append(Plan(action, "", parse_path(f"frame:{function} file:{file} {steps}")))
    return made
