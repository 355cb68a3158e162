"""The reference reader for a live process: it stops running threads, and asks /proc about the others.

This runs as a process of its own, which takes a request from stdin and writes what it has read to stdout.
"""

import pickle
import sys
from collections.abc import Callable, Sequence
from contextlib import suppress

from ptrace.error import PtraceError
from ptrace.syscall import SYSCALL_NAMES

from stillframe.attach.cpython.objects.states import ThreadState
from stillframe.attach.errors import AccessDenied, AttachError, TargetGone, TornRead
from stillframe.attach.helper.wire import Settings
from stillframe.attach.labels.plans import Plan
from stillframe.attach.process.procfs import Process
from stillframe.attach.reference import threads
from stillframe.attach.reference.reader import ATTEMPTS, Reader
from stillframe.attach.reference.stop import StillTraced, registers_of, stopped
from stillframe.attach.reference.waits import sleepers
from stillframe.attach.reference.waits.calls import Call
from stillframe.attach.reference.waits.descriptors import Descriptors
from stillframe.attach.reference.waits.sleepers import Status
from stillframe.attach.waits.calls import Tells

_RESTARTED = "futex", "nanosleep", "poll"


class _LiveReader(Reader):
    _process: Process
    _may_stop = True

    def __init__(self, process: Process, facts: list[tuple[str, int]], plans: Sequence[Plan], settings: Settings):
        super().__init__(process, facts, plans, settings)
        self._descriptors = Descriptors(process)

    def _observe(self, tid: int, states: list[ThreadState]) -> tuple[threads.Reading, Status]:
        for _ in range(ATTEMPTS if self._may_stop else 0):
            try:
                before = self._switches(tid)
                # Job control stops a thread at any instruction, where unwinding may need any register.
                needs_stop = before[0] == "R" or (before[0] == "T" and self._native and not self._settings.nonblocking)
                if not needs_stop:
                    reading = self._read_twice(states)
                    call = None if before[0] in ("T", "t") else self._call_of(tid)  # a stopped thread is in none
                    status = self._asleep(states, reading, call)
                    self._capture(states, lambda: self._sleeps_at(tid))
                    if self._switches(tid) == before:  # it has not run meanwhile
                        return reading, status
                elif self._settings.nonblocking:
                    self._capture(states, lambda: None)
                    return self._read(states), sleepers.RUNNING
                else:
                    with stopped(self._process, tid):
                        self._capture(states, lambda: registers_of(tid))
                        reading = self._read_twice(states)
                        return reading, sleepers.RUNNING if before[0] == "R" else self._asleep(states, reading, None)
            except (TornRead, PtraceError):
                continue
            except StillTraced:
                self._may_stop = False
                break
        raise TornRead(0)

    def _capture(self, states: list[ThreadState], registers: Callable[[], bytes | tuple[int, int] | None]) -> None:
        if self._native:
            self._native.capture(self._objects(), states, registers())

    def _capture_still(self, tid: int, states: list[ThreadState]) -> None:
        """A live thread has moved on by now, so `_observe` has captured it."""

    def _sleeps_at(self, tid: int) -> tuple[int, int] | None:
        with suppress(AccessDenied, TargetGone, ValueError):
            stack_pointer, program_counter = self._process.read(f"task/{tid}/syscall").split()[-2:]
            return int(stack_pointer, 16), int(program_counter, 16)
        return None

    def _read_twice(self, states: list[ThreadState]) -> threads.Reading:
        """Even while a thread is still, others may change its labels or borrow its frames."""
        states = states and threads.current_states(self._objects(), states)
        if not (reading := self._read(states)).agrees_with(self._read(states)):
            raise TornRead(0)
        return reading

    def _switches(self, tid: int) -> tuple[str | None, ...]:
        status = self._process.status(tid)
        return status["State"][0], status.get("voluntary_ctxt_switches"), status.get("nonvoluntary_ctxt_switches")

    def _call_of(self, tid: int) -> Call | None:
        try:
            number, *registers = self._process.read(f"task/{tid}/syscall").split()
            if int(number) < 0:
                return None
            call = Call.numbered(int(number), [int(each, 16) for each in registers[:6]], SYSCALL_NAMES)
        except (AccessDenied, TargetGone, ValueError):  # it says `running`
            return None
        if call.tells == Tells.RESTART:  # the kernel function in which it sleeps tells which of three calls that is
            with suppress(AccessDenied, TargetGone):
                function = self._process.read(f"task/{tid}/wchan")
                return next((call._replace(name=name) for name in _RESTARTED if name in function), call)
        return call


def main() -> None:
    pid, *request = pickle.load(sys.stdin.buffer)
    try:
        pickle.dump(_LiveReader(Process(pid), *request).look(), sys.stdout.buffer)
    except AttachError as error:
        pickle.dump(error, sys.stdout.buffer)
