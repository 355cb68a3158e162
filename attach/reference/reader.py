"""The reference reader's process: it reads a request from stdin, takes one look, and writes that to stdout."""

import pickle
import sys
from collections.abc import Sequence
from contextlib import suppress

from ptrace.error import PtraceError

from stillframe.attach.cpython.layout import Layout
from stillframe.attach.cpython.limits import MAX_DEPTH
from stillframe.attach.cpython.objects.core import Objects
from stillframe.attach.cpython.objects.lines import LineTable
from stillframe.attach.cpython.objects.states import ThreadState
from stillframe.attach.cpython.stacks import TRUNCATED, Frame
from stillframe.attach.errors import AccessDenied, AttachError, TargetGone, TornRead
from stillframe.attach.helper.copies import decode_locals
from stillframe.attach.helper.wire import NO_LINE, Settings, State, Tag
from stillframe.attach.labels.plans import Plan
from stillframe.attach.labels.resolve import Resolver, merge
from stillframe.attach.process.memory import ProcessMemory, Snapshot
from stillframe.attach.process.procfs import Process
from stillframe.attach.reference import suspended, threads
from stillframe.attach.reference.stop import StillTraced, stopped
from stillframe.attach.reference.threads import Reading
from stillframe.attach.target.dump import Activity, Look, activity

_ATTEMPTS = 20


class _Reader:
    def __init__(self, pid: int, facts: list[tuple[str, int]], plans: Sequence[Plan], settings: Settings) -> None:
        self._process, self._plans, self._settings = Process(pid), plans, settings
        self._memory, self._layout = ProcessMemory(self._process), Layout(dict(facts))
        self._greenlet_pages = [page for key, page in facts if key == "greenlet_page"]

    def _objects(self) -> Objects:
        return Objects(Snapshot(self._memory), self._layout)

    def look(self) -> Look:
        found = Look([], [], [], 0)
        for listed in suspended.list_all(self._objects(), self._greenlet_pages) if self._settings.tasks else ():
            try:
                found.tasks.extend(self._task(listed))
            except TornRead:
                found = found._replace(unread_tasks=found.unread_tasks + 1)
        tids, may_stop = self._process.tids_by_inner_id(), True
        for inner_tid, states in self._states().items():
            if tid := tids.get(inner_tid):
                try:
                    found.threads.append(self._thread(tid, states, may_stop))
                except TargetGone:
                    continue
                except (TornRead, StillTraced) as error:
                    may_stop &= not isinstance(error, StillTraced)
                    found.unread_threads.append(tid)
        return found

    def _states(self) -> dict[int, list[ThreadState]]:
        for _ in range(_ATTEMPTS):
            with suppress(TornRead):
                return threads.states_by_inner_tid(self._objects())
        raise AttachError("its threads never held still. Try again, or leave out --engine python.")

    def _read(self, states: list[ThreadState]) -> Reading:
        """Other threads may be changing its labels, or have borrowed its frames, so two readings must agree."""
        states = threads.states_by_now(self._objects(), states)
        first, second = (threads.read_thread(self._objects(), states, self._plans, self._settings.locals) for _ in "12")
        if not first.agrees_with(second):
            raise TornRead(states[0].address)
        return first

    def _switches(self, tid: int) -> tuple[str | None, ...]:
        status = self._process.status(tid)
        return status["State"][0], status.get("voluntary_ctxt_switches"), status.get("nonvoluntary_ctxt_switches")

    def _thread(self, tid: int, states: list[ThreadState], may_stop: bool) -> Activity:
        for _ in range(_ATTEMPTS if may_stop else 0):
            with suppress(TornRead, PtraceError):
                before, state = self._switches(tid), State.RUNNING
                if before[0] != "R":
                    reading, state = self._read(states), self._sleeping_state(tid, states)
                    if self._switches(tid) != before:
                        continue
                elif self._settings.nonblocking:
                    reading = threads.read_thread(self._objects(), states, self._plans, self._settings.locals)
                else:
                    with stopped(tid):
                        reading = self._read(states)
                name = threads.thread_names(self._objects(), states[-1].interpreter.address).get(states[0].pthread)
                return _activity(tid, name, state, reading)
        raise TornRead(states[0].address)

    def _sleeping_state(self, tid: int, states: list[ThreadState]) -> State:
        waits = threads.waits_for_gil(self._objects(), states)
        if self._layout.pthread_cleanup is None:
            from ptrace.syscall import SYSCALL_NAMES

            with suppress(AccessDenied, ValueError):
                call, address = self._process.read(f"task/{tid}/syscall").split()[:2]
                is_futex = SYSCALL_NAMES.get(int(call)) == "futex"
                waits = is_futex and threads.futex_is_gil(self._objects(), states, int(address, 16))
        return State.WAITING_FOR_GIL if waits else State.BLOCKED

    def _task(self, listed: suspended.Listed) -> list[Activity]:
        """Nothing if it is not suspended."""

        def read() -> tuple[Reading, str | None]:
            subject, name = suspended.subject_of(objects := self._objects(), *listed)
            return threads.read_subject(objects, subject, self._plans, self._settings.locals), name

        for _ in range(_ATTEMPTS):
            with suppress(TornRead):
                reading, name = read()
                if reading.agrees_with(read()[0]):
                    return [_activity(0, name, State.SUSPENDED, reading)] * bool(reading.frames)
        raise TornRead(listed[0])


def _activity(tid: int, name: str | None, state: State, reading: Reading) -> Activity:
    tables = {code: LineTable(code.line_format, code.first_line, code.lines) for code in dict(reading.frames)}
    lines = ((code, 0 if at == NO_LINE else tables[code].line_at(at)) for code, at in reading.frames)
    frames = [Frame(code.name, code.file, line, code.first_line) for code, line in lines]
    frames[MAX_DEPTH:] = [TRUNCATED] * (len(frames) > MAX_DEPTH)
    pairs, interpret = zip(reading.labels[::2], reading.labels[1::2], strict=True), Resolver().interpret
    labels = merge(interpret(key.text, None if value.tag == Tag.MARK else value.text) for key, value in pairs)
    return activity(tid, name, state, reading.holds_gil, labels, frames, decode_locals(reading.locals))


def main() -> None:
    answer: Look | AttachError
    try:
        answer = _Reader(*pickle.load(sys.stdin.buffer)).look()
    except AttachError as error:
        answer = error
    pickle.dump(answer, sys.stdout.buffer)
