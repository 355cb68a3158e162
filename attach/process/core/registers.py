"""What a thread's registers say of it, on x86-64."""

import errno
import struct
from typing import NamedTuple

_USED = struct.Struct("<56x3Qq8x3Qq24xQ8xQ40x")  # of user_regs_struct: r10 to rax, rdx to orig_rax, rsp and fs_base
_INTERRUPTED = errno.EINTR, 512, 513, 514, 516  # the others are the kernel's own codes for a call to be restarted


class Registers(NamedTuple):
    result: int
    arguments: tuple[int, ...]
    system_call: int  # negative if the thread entered the kernel in another way
    stack_pointer: int
    thread_pointer: int  # the C library's descriptor of the thread, which is also its pthread_t

    @classmethod
    def parse(cls, data: bytes) -> "Registers":
        r10, r9, r8, rax, rdx, rsi, rdi, *rest = _USED.unpack(data)
        return cls(rax, (rdi, rsi, rdx, r10, r8, r9), *rest)

    @property
    def was_asleep(self) -> bool:
        """Taking a core interrupts each call in which a thread sleeps. A call that ran to its end has a result."""
        return self.system_call >= 0 and -self.result in _INTERRUPTED
