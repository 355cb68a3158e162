"""What the system call in which a thread sleeps says of its wait."""

import os
import struct
from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import TYPE_CHECKING, NamedTuple

from stillframe.attach.cpython.limits import MAX_LABEL, MAX_SELECTED, MAX_WATCHED
from stillframe.attach.errors import TornRead
from stillframe.attach.helper.wire import Tag, Value
from stillframe.attach.process.memory import Memory
from stillframe.attach.waits.calls import CALLS, Tells
from stillframe.attach.waits.found import Kind, Wait

if TYPE_CHECKING:
    from stillframe.attach.reference.waits.descriptors import Descriptors

_POLLFD = struct.Struct("i4x")
_NEWER = {441: "epoll_pwait2", 449: "futex_waitv"}  # than python-ptrace's tables, and the same on every machine


class Call(NamedTuple):
    name: str
    arguments: Sequence[int]

    @classmethod
    def numbered(cls, number: int, arguments: Sequence[int], names: Mapping[int, str]) -> "Call":
        name = names.get(number) or _NEWER.get(number, "")
        return cls(name if name in CALLS else f"syscall_{number}", arguments)

    @property
    def tells(self) -> Tells:
        return CALLS.get(self.name, Tells.NOTHING)


def wait_in(call: Call, memory: Memory, descriptors: "Descriptors | None") -> Wait:
    """A core has no descriptors, so a wait for one is then known only by its call."""
    first, second = map(_as_int, call.arguments[:2])
    wait = Wait(Kind.CALL)
    match call.tells:
        case Tells.DESCRIPTOR if descriptors:
            wait = descriptors.wait_on([first]) or wait
        case Tells.SOCKET:  # another thread may have closed it, and its number may be a file's by now
            found = descriptors and descriptors.wait_on([first])
            wait = found if found and found.kind in (Kind.SOCKET, Kind.LISTENER) else Wait(Kind.SOCKET)
        case Tells.POLL | Tells.SELECT if (watched := _watched(call, memory)) is not None:
            wait = (descriptors and descriptors.wait_on(watched)) or wait if watched else Wait(Kind.SLEEP)
        case Tells.EPOLL if descriptors and (watched := descriptors.in_epoll(first, call.arguments[2])) is not None:
            wait = descriptors.wait_on(watched, is_epoll=True) or wait if watched else Wait(Kind.SLEEP)
        case Tells.FILE_LOCK:
            wait = Wait(Kind.LOCK, descriptors.path_of(first) if descriptors else None)
        case Tells.PATH | Tells.PATH_AT:
            wait = Wait(Kind.FILE, _path_at(memory, call.arguments[call.tells == Tells.PATH_AT]))
        case Tells.CHILD:
            wait = for_child(first)
        case Tells.CHILD_BY_ID:
            wait = for_child(second if first == os.P_PID else 0)
        case Tells.LISTENER:
            wait = Wait(Kind.LISTENER)
        case Tells.TIME:
            wait = Wait(Kind.SLEEP)
    return wait._replace(call=call.name)


def for_child(pid: int) -> Wait:
    return Wait(Kind.PROCESS, str(pid) if pid > 0 else None)


def as_text(name: bytes) -> str | None:
    return Value(Tag.BYTES, len(name) >= MAX_LABEL, name[:MAX_LABEL]).text or None


def _as_int(register: int) -> int:
    return (register + 2**31) % 2**32 - 2**31


def _path_at(memory: Memory, address: int) -> str | None:
    with suppress(TornRead):
        return as_text(memory.c_string(address, MAX_LABEL))
    return None


def _watched(call: Call, memory: Memory) -> list[int] | None:
    """The descriptors of a call to poll or select, unless there are too many."""
    first, second, *_ = call.arguments
    with suppress(TornRead):
        if call.tells == Tells.POLL and (length := second % 2**32) <= MAX_WATCHED:
            return [each for (each,) in _POLLFD.iter_unpack(memory.read(first, _POLLFD.size * length)) if each >= 0]
        if call.tells == Tells.SELECT and (bits := first % 2**32) <= MAX_SELECTED:
            sets = [int.from_bytes(memory.read(at, (bits + 7) // 8), "little") for at in call.arguments[1:4] if at]
            numbers = [number for number in range(bits) if any(each >> number & 1 for each in sets)]
            return numbers if len(numbers) <= MAX_WATCHED else None
    return None
