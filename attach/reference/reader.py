"""Reads every thread and suspended task of a process whose threads do not move. live.py adds to it for the others."""

from collections.abc import Sequence
from contextlib import suppress
from typing import TYPE_CHECKING

from stillframe.attach.cpython.layout import Layout
from stillframe.attach.cpython.limits import MAX_DEPTH
from stillframe.attach.cpython.objects.core import Objects
from stillframe.attach.cpython.objects.lines import LineTable
from stillframe.attach.cpython.objects.states import ThreadState
from stillframe.attach.cpython.stacks import COLLECTING, TRUNCATED, Frame
from stillframe.attach.errors import AttachError, TargetGone, TornRead
from stillframe.attach.helper.copies import decode_locals
from stillframe.attach.helper.wire import NO_LINE, Settings, State, Tag
from stillframe.attach.labels.plans import Plan
from stillframe.attach.labels.resolve import Resolver, merge
from stillframe.attach.process.memory import Snapshot
from stillframe.attach.process.view import ProcessView
from stillframe.attach.reference import suspended, threads
from stillframe.attach.reference.threads import Reading
from stillframe.attach.target.dump import Activity, Look, activity

if TYPE_CHECKING:
    from stillframe.attach.reference.native import NativeFrames

ATTEMPTS = 20


class Reader:
    def __init__(self, process: ProcessView, facts: list[tuple[str, int]], plans: Sequence[Plan], settings: Settings):
        self._process, self._plans, self._settings = process, plans, settings
        self._memory, self._layout = process.memory(), Layout(dict(facts))
        self._greenlet_pages = [page for key, page in facts if key == "greenlet_page"]
        self._names: dict[int, dict[int, str]] = {}  # by interpreter and pthread
        self._native: NativeFrames | None = None
        if settings.native:
            from stillframe.attach.reference import native

            self._native = native.NativeFrames(process, self._layout.eval_function)

    def _objects(self) -> Objects:
        return Objects(Snapshot(self._memory), self._layout)

    def look(self) -> Look:
        found = Look([], [], [], 0)
        for listed in suspended.list_all(self._objects(), self._greenlet_pages) if self._settings.tasks else ():
            try:
                found.tasks.extend(self._task(listed))
            except TornRead:
                found = found._replace(unread_tasks=found.unread_tasks + 1)
        tids = self._process.tids_by_inner_id()
        without_python: dict[int, list[ThreadState]] = {inner_tid: [] for inner_tid in tids if self._native}
        for inner_tid, states in (without_python | self._states()).items():
            if tid := tids.get(inner_tid):
                try:
                    found.threads.append(self._thread(tid, states))
                except TargetGone:
                    continue
                except TornRead:
                    found.unread_threads.append(tid)
        return found

    def _thread(self, tid: int, states: list[ThreadState]) -> Activity:
        reading, state = self._observe(tid, states)
        self._capture_still(tid, states)
        return activity_of(tid, self._name(states), state, reading, self._native)

    def _name(self, states: list[ThreadState]) -> str | None:
        if states and (interpreter := states[-1].interpreter.address) not in self._names:
            self._names[interpreter] = threads.thread_names(self._objects(), interpreter)
        return self._names[interpreter].get(states[0].pthread) if states else None

    def _states(self) -> dict[int, list[ThreadState]]:
        for _ in range(ATTEMPTS):
            with suppress(TornRead):
                return threads.states_by_inner_tid(self._objects())
        raise AttachError("its threads never held still. Try again, or leave out --engine python.")

    def _read(self, states: list[ThreadState]) -> Reading:
        return threads.read_thread(self._objects(), states, self._plans, self._settings.locals)

    def _observe(self, tid: int, states: list[ThreadState]) -> tuple[Reading, State]:
        """With only memory to go by, a thread counts as running if it is in Python."""
        if (reading := self._read(states)).in_python:
            return reading, State.RUNNING
        return reading, State.WAITING_FOR_GIL if threads.waits_for_gil(self._objects(), states) else State.BLOCKED

    def _capture_still(self, tid: int, states: list[ThreadState]) -> None:
        if self._native:
            self._native.capture(self._objects(), states, self._process.registers(tid))

    def _task(self, listed: suspended.Listed) -> list[Activity]:
        """The list is empty if the task or greenlet is not suspended."""

        def read() -> tuple[Reading, str | None]:
            subject, name = suspended.subject_of(objects := self._objects(), *listed)
            return threads.read_subject(objects, subject, self._plans, self._settings.locals), name

        for _ in range(ATTEMPTS):
            with suppress(TornRead):
                reading, name = read()
                if reading.agrees_with(read()[0]):
                    return [activity_of(0, name, State.SUSPENDED, reading)] * bool(reading.frames)
        raise TornRead(listed[0])


def activity_of(
    tid: int, name: str | None, state: State, reading: Reading, native: "NativeFrames | None" = None
) -> Activity:
    tables = {code: LineTable(code.line_format, code.first_line, code.lines) for code in dict(reading.frames)}
    lines = ((code, 0 if at == NO_LINE else tables[code].line_at(at)) for code, at in reading.frames)
    frames = [Frame(code.name, code.file, line, code.first_line) for code, line in lines]
    if native:
        frames = native.woven_with(frames, reading)
    else:
        frames[MAX_DEPTH:] = [TRUNCATED] * (len(frames) > MAX_DEPTH)
        if reading.collection:
            frames.insert(reading.collection.inner_frames, COLLECTING)
    pairs, interpret = zip(reading.labels[::2], reading.labels[1::2], strict=True), Resolver().interpret
    labels = merge(interpret(key.text, None if value.tag == Tag.MARK else value.text) for key, value in pairs)
    return activity(tid, name, state, reading.holds_gil, labels, frames, decode_locals(reading.locals))
