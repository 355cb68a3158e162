"""The signal that killed a process, as the kernel recorded it in the core."""

import signal
import struct
from contextlib import suppress
from typing import NamedTuple

from stillframe.attach.errors import TornRead
from stillframe.attach.process.core.notes import Notes
from stillframe.attach.process.core.registers import Registers
from stillframe.attach.process.memory import Memory

_DETAILS = struct.Struct("<i4xi4xQ")  # of siginfo_t: the number, the code, and an address or the sender's ids
_BY_KILL, _BY_SIGQUEUE, _BY_TKILL, _BY_KERNEL = 0, -1, -6, 0x80
_FAULTS = signal.SIGSEGV, signal.SIGBUS, signal.SIGILL, signal.SIGFPE

# The frame that the kernel pushes for a handler on x86-64, from its ucontext_t on: uc_link, and then of the sigcontext,
# eflags, cs, trapno, cr2 and fpstate.
_HANDLER_FRAME = struct.Struct("<8xQ160xQH14xQ8xQQ")
_RESUME_FLAG, _USER_CODE, _PAGE_FAULT = 1 << 16, 0x33, 14
_FRAME_BYTES = range(432, 512)  # from there to the saved vector registers, to which fpstate points
_HANDLER_STACK = 16 << 10


class Signal(NamedTuple):
    name: str  # such as SIGSEGV
    number: int
    thread: int  # the id of the one that took it
    address: int | None  # at which the fault was
    sender: int | None  # the PID of another process that sent it; 0 for one outside the PID namespace


def fatal_signal(notes: Notes, memory: Memory) -> Signal | None:
    if not notes.fatal:
        return None
    tid, number = notes.fatal
    name = next((each.name for each in signal.Signals if each == number), f"signal {number}")
    found = Signal(name, number, tid, None, None)
    detailed, code, value = _DETAILS.unpack_from(notes.signal_details.ljust(_DETAILS.size, b"\0"))
    if detailed != number or code == _BY_KERNEL:  # as for an address that no program can have, which it does not record
        return found
    if code > 0:
        return found._replace(address=value if number in _FAULTS else None)
    if code in (_BY_KILL, _BY_SIGQUEUE, _BY_TKILL) and (sender := value & 0xFFFFFFFF) != notes.pid:
        return found._replace(sender=sender)
    if number in (signal.SIGSEGV, signal.SIGBUS):
        return found._replace(address=_handled_fault(memory, Registers.parse(notes.registers[tid]).stack_pointer))
    return found


def _handled_fault(memory: Memory, stack_pointer: int) -> int | None:
    """The address of the page fault in whose handler a thread is, if it is in one.

    faulthandler raises the signal again from its handler, so the notes have no address, but the handler's frame does.
    The kernel copies the thread's last fault into every such frame. Only the CPU's resume flag shows that it is new.
    """
    first = stack_pointer + -stack_pointer % 16
    with suppress(TornRead):
        for at in range(first, first + _HANDLER_STACK, 16):
            link, flags, code, trap, address, vectors = _HANDLER_FRAME.unpack(memory.read(at, _HANDLER_FRAME.size))
            if not link and code == _USER_CODE and vectors - at in _FRAME_BYTES:
                return int(address) if trap == _PAGE_FAULT and flags & _RESUME_FLAG else None
    return None
