"""What a live process's descriptors lead to. None of them is ever opened or copied."""

import ctypes
import os
import re
import stat
from collections.abc import Sequence
from contextlib import suppress

from stillframe.attach.cpython.limits import MAX_LISTABLE_DESCRIPTORS, MAX_WATCHED
from stillframe.attach.errors import AccessDenied, TargetGone
from stillframe.attach.process.procfs import Process
from stillframe.attach.reference.waits.calls import as_text
from stillframe.attach.reference.waits.sockets import Sockets
from stillframe.attach.waits.found import Kind, Wait

_FROM_CACHE, _ONLY_TYPE = 0x4000, 1  # AT_STATX_DONT_SYNC and STATX_TYPE
_STATX_WORDS, _STATX_MODE = 128, 14  # of `struct statx`, in units of 16 bits
_statx = getattr(ctypes.CDLL(None), "statx", None)


class Descriptors:
    def __init__(self, process: Process) -> None:
        self._process, self._task = process, f"task/{process.living_thread()}"
        self._sockets = Sockets(process)

    def wait_on(self, numbers: Sequence[int], is_epoll: bool = False) -> Wait | None:
        """As much as they have in common. In an event loop's set, those that only wake it do not count."""
        found = [*map(self._identify, numbers)]
        is_several = is_epoll or len(numbers) > 1
        if is_several and any(only_wakes is None for _, only_wakes in found):
            return None
        is_of_loop = is_several and any(only_wakes for _, only_wakes in found)
        waits = {wait for wait, only_wakes in found if not (is_of_loop and (only_wakes or wait == Wait(Kind.PIPE)))}
        kinds = {wait.kind for wait in waits}
        if len(kinds) != 1 or Kind.UNKNOWN in kinds:
            return None
        return waits.pop() if len(waits) == 1 else Wait(kinds.pop())

    def path_of(self, number: int) -> str | None:
        return as_text(link) if (link := self._link(number)).startswith(b"/") else None

    def in_epoll(self, epoll: int, most_events: int) -> list[int] | None:
        """The kernel locks an epoll set while it lists it, so only one that looks small is listed."""
        with suppress(AccessDenied, TargetGone):
            if most_events <= MAX_WATCHED or int(self._process.status().get("FDSize") or 0) <= MAX_LISTABLE_DESCRIPTORS:
                numbers = re.findall(r"\ntfd: *(\d+)", self._process.read(f"{self._task}/fdinfo/{epoll}"))
                return [*map(int, numbers)] if len(numbers) <= MAX_WATCHED else None
        return None

    def _link(self, number: int) -> bytes:
        with suppress(OSError):
            return os.readlink(f"{self._task}/fd/{number}".encode(), dir_fd=self._process.descriptor)
        return b""

    def _identify(self, number: int) -> tuple[Wait, bool | None]:
        """The wait for this descriptor, and whether it is of a sort that is used only to wake a thread."""
        link = self._link(number)
        if link.startswith(b"/"):
            return Wait(Kind.PIPE if self._is_named_pipe(number) else Kind.FILE, as_text(link)), False
        if found := re.fullmatch(rb"socket:\[(\d+)]", link):
            return self._sockets.identify(int(found[1]))
        return Wait(Kind.PIPE if link.startswith(b"pipe:") else Kind.UNKNOWN), link.startswith(b"anon_inode:")

    def _is_named_pipe(self, number: int) -> bool:
        """The thread may be waiting for a file server that has hung, and `os.stat` would ask that server."""
        status, link = (ctypes.c_uint16 * _STATX_WORDS)(), f"{self._task}/fd/{number}".encode()
        if _statx:
            _statx(self._process.descriptor, link, _FROM_CACHE, _ONLY_TYPE, status)
        return stat.S_ISFIFO(status[_STATX_MODE])
