"""The only Python code that stops and resumes a thread. attach/c/kernel/stop.c explains each step.

python-ptrace's debugger classes attach with SIGSTOP, so only its bare calls are used.
"""

import ctypes
import errno
import os
import platform
import signal
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from ptrace.binding.func import ptrace, ptrace_detach, ptrace_getregs, ptrace_setregs
from ptrace.error import PtraceError

from stillframe.attach.errors import TargetGone
from stillframe.attach.process.procfs import Process

_SEIZE, _INTERRUPT = 0x4206, 0x4207
_ANY_CHILD = 0x40000000
_RESTART_UNLESS_HANDLED = -514
_CLOSE = 3  # on x86-64
_PATIENCE = 1.0


class StillTraced(Exception):
    """The thread did not stop, or could not be released. Only the end of this process frees it."""


@contextmanager
def stopped(process: Process, tid: int) -> Iterator[None]:
    """Raises PtraceError if the thread cannot be traced."""
    ptrace(_SEIZE, tid)
    try:
        if process.stat(tid).may_dump_core:
            raise StillTraced
        ptrace(_INTERRUPT, tid)
        to_pass_on = _await_stop(tid)
        try:
            yield
        finally:
            ptrace_detach(tid, to_pass_on)
    except (PtraceError, ChildProcessError, TargetGone):
        raise StillTraced from None


def registers_of(tid: int) -> bytes:
    """The `user_regs_struct` of a stopped thread."""
    return bytes(ptrace_getregs(tid))


def _await_stop(tid: int) -> int:
    """Returns the signal that the thread was about to take, which must be passed on to it, or 0."""
    patience = time.monotonic() + _PATIENCE
    while not (info := os.waitid(os.P_PID, tid, os.WEXITED | os.WSTOPPED | os.WNOHANG | os.WNOWAIT | _ANY_CHILD)):
        if time.monotonic() > patience:
            raise StillTraced
        time.sleep(0.0001)
    if info.si_code != os.CLD_TRAPPED:
        return 0
    is_event, number = divmod(info.si_status, 256)
    if not is_event or number == signal.SIGTRAP:  # otherwise job control stopped it, and the EINTR is not ours
        _resume_interrupted_call(tid)
    return 0 if is_event or number >= signal.NSIG else number


def _resume_interrupted_call(tid: int) -> None:
    if platform.machine() != "x86_64":
        return
    with suppress(PtraceError):  # it was killed
        registers = ptrace_getregs(tid)
        call, result = (ctypes.c_long(value).value for value in (registers.orig_rax, registers.rax))
        if call >= 0 and call != _CLOSE and result == -errno.EINTR:
            registers.rax = _RESTART_UNLESS_HANDLED
            ptrace_setregs(tid, registers)
