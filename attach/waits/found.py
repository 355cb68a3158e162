"""What a reader finds out about a thread or task that waits. `words` adds what its stack says."""

from enum import IntEnum
from typing import NamedTuple


class Kind(IntEnum):
    UNKNOWN = 0
    CALL = 1  # only the system call is known
    GIL = 2
    LOCK = 3
    SOCKET = 4
    LISTENER = 5  # a socket that accepts connections
    FILE = 6
    PIPE = 7
    SLEEP = 8
    THREAD = 9
    PROCESS = 10
    TASK = 11  # another asyncio task, or several


class Wait(NamedTuple):
    kind: Kind
    on: str | None = None  # a peer's address, a path, a lock's or a thread's name, or a PID
    call: str = ""  # the name of the system call, if that is known
    is_endless: bool = False  # it is for a lock or a thread, and has no timeout
    joined: int = 0  # the id of the thread that is waited for


class Holder(NamedTuple):
    """The thread that has the GIL or a lock for which another waits."""

    tid: int
    name: str | None  # its endpoint, or else its own name
    function: str | None  # its innermost Python function, or the collector


def blocker_of(wait: Wait | None, holder: Holder | None) -> int | None:
    """The one thread that must act before this wait can end, if there is such a thread."""
    return (holder.tid if holder else wait.joined or None) if wait and wait.is_endless else None
