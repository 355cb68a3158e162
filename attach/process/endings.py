"""Finds out how a process that is not our child has ended, without tracing it, reaping it or guessing.

attach/c/helper/endings.c does the same for the processes that the helper samples.
"""

import fcntl
import os
import resource
import signal
from contextlib import suppress
from struct import Struct
from typing import NamedTuple

from stillframe.attach.errors import AttachError
from stillframe.attach.process.memory import Descriptor
from stillframe.attach.process.procfs import STATE, Process, has_full_stat

_ASKING_TO_END = signal.SIGTERM, signal.SIGINT, signal.SIGHUP
# From <linux/pidfd.h> of Linux 6.15: the mask and exit_code of pidfd_info, PIDFD_GET_INFO and PIDFD_INFO_EXIT.
_INFO, _GET_INFO, _INFO_EXIT = Struct("Q52xi"), 0xC040FF0B, 8
_EXIT_CODE = 52  # a field of `stat`


class Ending(NamedTuple):
    returncode: int | None  # as in subprocess.Popen, or None if it cannot be known

    @classmethod
    def of(cls, wait_status: int | None) -> "Ending":
        return cls(None if wait_status is None else os.waitstatus_to_exitcode(wait_status))

    @property
    def is_routine(self) -> bool:
        """Whether it finished, or was asked to end. Many programs handle such a signal by exiting with 128 + it."""
        return self.returncode == 0 or any(self.returncode in (-each, 128 + each) for each in _ASKING_TO_END)

    @property
    def is_kill(self) -> bool:
        return (self.returncode or 0) < 0 and not self.is_routine

    @property
    def cause(self) -> str:
        if self.returncode is None:
            return "unknown"
        if self.returncode >= 0:
            return f"status {self.returncode}"
        with suppress(ValueError):
            return signal.Signals(-self.returncode).name
        return f"signal {-self.returncode}"


class EndWatch:
    """Must be created while the process lives. It does without a pidfd once half of our descriptors are in use."""

    def __init__(self, process: Process) -> None:
        self._process, self._pidfd = process, -1
        with suppress(OSError, AttributeError):  # not every kernel, sandbox or build of Python has the call
            pidfd = Descriptor(os.pidfd_open(process.pid))
            # The PID may have been reused. The pidfd is the right one if the process is still there afterwards.
            is_same = os.access("stat", os.F_OK, dir_fd=process.descriptor)
            if is_same and 2 * pidfd < resource.getrlimit(resource.RLIMIT_NOFILE)[0]:
                self._pidfd = pidfd

    def ending(self) -> Ending:
        """Call it once the process has ended. The status is in `stat` until it is reaped, and then in the pidfd."""
        status = self._of_zombie()
        return Ending.of(self._of_reaped() if status is None else status)

    def _of_zombie(self) -> int | None:
        with suppress(AttachError, IndexError):
            has_access = self._has_access()
            fields = self._process.stat_fields("stat")
            if fields[STATE] in "ZX" and ((status := int(fields[_EXIT_CODE])) or has_access):
                return status
        return None

    def _has_access(self) -> bool:
        """Without ptrace access, `stat` silently gives a status of 0. Reading `exe` needs the same, but fails."""
        with suppress(AttachError):
            self._process.executable()
            return has_full_stat()
        return False

    def _of_reaped(self) -> int | None:
        with suppress(OSError, ValueError):
            mask, status = _INFO.unpack(fcntl.ioctl(self._pidfd, _GET_INFO, _INFO.pack(_INFO_EXIT, 0)))
            return status if mask & _INFO_EXIT else None
        return None
