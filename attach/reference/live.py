"""The reference reader for a live process: it stops running threads, and asks /proc about the others.

This runs as a process of its own, which takes a request from stdin and writes what it has read to stdout.
"""

import pickle
import sys
from collections.abc import Callable
from contextlib import suppress

from ptrace.error import PtraceError

from stillframe.attach.cpython.objects.states import ThreadState
from stillframe.attach.errors import AccessDenied, AttachError, TargetGone, TornRead
from stillframe.attach.helper.wire import State
from stillframe.attach.process.procfs import Process
from stillframe.attach.reference import threads
from stillframe.attach.reference.reader import ATTEMPTS, Reader
from stillframe.attach.reference.stop import StillTraced, registers_of, stopped


class _LiveReader(Reader):
    _process: Process
    _may_stop = True

    def _observe(self, tid: int, states: list[ThreadState]) -> tuple[threads.Reading, State]:
        for _ in range(ATTEMPTS if self._may_stop else 0):
            try:
                before = self._switches(tid)
                # Job control stops a thread at any instruction, where unwinding may need any register.
                needs_stop = before[0] == "R" or (before[0] == "T" and self._native and not self._settings.nonblocking)
                if not needs_stop:
                    observed = self._read_twice(states), self._sleeping_state(tid, states)
                    self._capture(states, lambda: self._sleeps_at(tid))
                    if self._switches(tid) == before:  # it has not run meanwhile
                        return observed
                elif self._settings.nonblocking:
                    self._capture(states, lambda: None)
                    return self._read(states), State.RUNNING
                else:
                    with stopped(self._process, tid):
                        self._capture(states, lambda: registers_of(tid))
                        return self._read_twice(states), State.RUNNING if before[0] == "R" else State.BLOCKED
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

    def _sleeping_state(self, tid: int, states: list[ThreadState]) -> State:
        waits = threads.waits_for_gil(self._objects(), states)
        if self._layout.pthread_cleanup is None:  # the C library is not glibc
            from ptrace.syscall import SYSCALL_NAMES

            with suppress(AccessDenied, ValueError):
                call, address = self._process.read(f"task/{tid}/syscall").split()[:2]
                is_futex = SYSCALL_NAMES.get(int(call)) == "futex"
                waits = is_futex and threads.futex_is_gil(self._objects(), states, int(address, 16))
        return State.WAITING_FOR_GIL if waits else State.BLOCKED


def main() -> None:
    pid, *request = pickle.load(sys.stdin.buffer)
    try:
        pickle.dump(_LiveReader(Process(pid), *request).look(), sys.stdout.buffer)
    except AttachError as error:
        pickle.dump(error, sys.stdout.buffer)
