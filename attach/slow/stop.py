"""The only Python code that stops and resumes a thread. attach/walk/stop.c gives the reasons.

python-ptrace's debugger classes attach with SIGSTOP, so only its bare calls are used.
"""

import ctypes
import errno
import os
import platform
import signal
import threading
import time
from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager, nullcontext, suppress

from ptrace.binding.func import ptrace, ptrace_detach, ptrace_getregs, ptrace_setregs
from ptrace.error import PtraceError

_SEIZE, _INTERRUPT = 0x4206, 0x4207
_ANY_CHILD = 0x40000000
_LOOK = os.WEXITED | os.WSTOPPED | os.WNOHANG | os.WNOWAIT | _ANY_CHILD
_RESTART_CODES = range(-516, -511)
_RESTART_UNLESS_HANDLED = -514
_CLOSE = 3  # on x86-64
_REAPING_PAUSE = 0.01


@contextmanager
def _reaping(tids: list[int], reap: Callable[[int], None]) -> Iterator[None]:
    """PTRACE_SEIZE waits for an exec to end, and an exec waits for us to reap the traced threads that it has killed."""
    done = threading.Event()

    def watch() -> None:
        while not done.wait(_REAPING_PAUSE):
            for tid in tids:
                with suppress(ChildProcessError):
                    reap(tid)

    reaper = threading.Thread(target=watch)
    reaper.start()
    try:
        yield
    finally:
        done.set()
        reaper.join()


class Stop:
    """A thread that was asked to stop. It must be polled until it is over."""

    def __init__(self, pid: int, tid: int, reap: Callable[[int], None], others: Collection["Stop"]) -> None:
        """`others` are the stops that are not over. Raises PermissionError if the thread cannot be traced."""
        self._leader, self.tid, self._reap = pid, tid, reap
        self._signal = 0
        self.in_sleep = self.is_over = False
        try:
            with _reaping([other.tid for other in others], reap) if others else nullcontext():
                ptrace(_SEIZE, tid)
        except PtraceError as error:
            if error.errno != errno.ESRCH:
                raise PermissionError from None
        self.since = time.monotonic_ns()
        self._interrupt()

    def _interrupt(self) -> None:
        try:
            ptrace(_INTERRUPT, self.tid)
        except PtraceError:
            self.is_over = self.tid == self._leader  # any other may be ours still, under its leader's id

    def has_arrived(self) -> bool:
        now = time.monotonic_ns()
        try:
            info = os.waitid(os.P_PID, self.tid, _LOOK)
        except ChildProcessError:  # a thread that calls exec takes over its leader's id
            self.tid = self._leader
            self._interrupt()
            return False
        if info is None:
            self.since = now
            self._interrupt()
        elif info.si_code == os.CLD_TRAPPED:
            is_event, number = divmod(info.si_status, 256)
            self._signal = 0 if is_event else number
            self.in_sleep = bool(is_event and number != signal.SIGTRAP) or self._resume_interrupted_call()
            return True
        else:
            self._reap(self.tid)
            self.is_over = True
        return False

    def _resume_interrupted_call(self) -> bool:
        if platform.machine() != "x86_64":
            return False
        with suppress(PtraceError):  # it was killed
            registers = ptrace_getregs(self.tid)
            call, result = (ctypes.c_long(value).value for value in (registers.orig_rax, registers.rax))
            if call >= 0 and call != _CLOSE and result == -errno.EINTR:
                registers.rax = _RESTART_UNLESS_HANDLED
                ptrace_setregs(self.tid, registers)
            return call >= 0 and (result == -errno.EINTR or result in _RESTART_CODES)
        return False

    def release(self) -> None:
        with suppress(PtraceError):  # it was killed, and must still be waited for
            ptrace_detach(self.tid, self._signal)
            self.is_over = True
