"""Reads every thread and suspended task of a process whose threads do not move. live.py adds to it for the others."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import partial
from typing import TYPE_CHECKING, NamedTuple

from stillframe.attach.cpython.layout import Layout
from stillframe.attach.cpython.limits import MAX_DEPTH
from stillframe.attach.cpython.objects.core import Objects
from stillframe.attach.cpython.objects.lines import LineTable
from stillframe.attach.cpython.objects.states import ThreadState
from stillframe.attach.cpython.stacks import COLLECTING, TRUNCATED, Frame, Labels
from stillframe.attach.errors import AttachError, TargetGone, TornRead
from stillframe.attach.helper.copies import decode_locals
from stillframe.attach.helper.wire import NO_LINE, Settings, State, Tag
from stillframe.attach.labels.plans import Plan
from stillframe.attach.labels.resolve import Resolver, merge
from stillframe.attach.process.memory import Snapshot
from stillframe.attach.process.view import ProcessView
from stillframe.attach.reference import suspended, threads
from stillframe.attach.reference.frames import Subject
from stillframe.attach.reference.threads import Reading
from stillframe.attach.reference.waits import sleepers
from stillframe.attach.reference.waits.calls import Call
from stillframe.attach.reference.waits.holders import Holders
from stillframe.attach.reference.waits.sleepers import Status
from stillframe.attach.target.dump import Activity, Look, activity
from stillframe.attach.waits.calls import Tells
from stillframe.attach.waits.found import Holder, Wait

if TYPE_CHECKING:
    from stillframe.attach.reference.native import NativeFrames
    from stillframe.attach.reference.waits.descriptors import Descriptors

ATTEMPTS = 20


class Seen(NamedTuple):
    """A thread that has been read, before it is known who is in its way."""

    status: Status
    reading: Reading
    as_holder: Holder
    activity: Callable[[Wait | None, Holder | None], Activity]


class Reader:
    _descriptors: "Descriptors | None" = None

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
        seen, holders = {}, Holders()
        for inner_tid, states in (without_python | self._states()).items():
            if tid := tids.get(inner_tid):
                try:
                    seen[tid] = thread = self._thread(tid, states)
                    holders.add(thread.as_holder, states[0].pthread if states else 0, thread.reading.held)
                except TargetGone:
                    continue
                except TornRead:
                    found.unread_threads.append(tid)
        found.threads.extend(each.activity(*holders.in_the_way_of(tid, each.status)) for tid, each in seen.items())
        return found

    def _thread(self, tid: int, states: list[ThreadState]) -> Seen:
        reading, status = self._observe(tid, states)
        self._capture_still(tid, states)
        return seen_as(tid, self._name(states), status, reading, self._native)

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

    def _observe(self, tid: int, states: list[ThreadState]) -> tuple[Reading, Status]:
        """With only memory to go by, a thread counts as running if it is in Python."""
        if (reading := self._read(states)).in_python:
            return reading, sleepers.RUNNING
        return reading, self._asleep(states, reading, None)

    def _asleep(self, states: list[ThreadState], reading: Reading, call: Call | None) -> Status:
        """Only glibc's thread descriptor shows a wait for the GIL. With another C library, the futex does."""
        objects = self._objects()
        if call and call.tells == Tells.FUTEX and self._layout.pthread_cleanup is None:
            gil = threads.gil_of_futex(objects, states, call.arguments[0])
        else:
            gil = threads.awaited_gil(objects, states)
        if gil:
            return sleepers.for_gil(gil)
        return sleepers.in_call(objects, reading.places, call, self._descriptors) if call else sleepers.BLOCKED

    def _capture_still(self, tid: int, states: list[ThreadState]) -> None:
        if self._native:
            self._native.capture(self._objects(), states, self._process.registers(tid))

    def _task(self, listed: suspended.Listed) -> list[Activity]:
        """The list is empty if the task or greenlet is not suspended."""

        def read() -> tuple[Reading, Subject, str | None]:
            subject, name = suspended.subject_of(objects := self._objects(), *listed)
            return threads.read_subject(objects, subject, self._plans, self._settings.locals), subject, name

        for _ in range(ATTEMPTS):
            with suppress(TornRead):
                reading, subject, name = read()
                wait = sleepers.of_suspended(self._objects(), subject, self._plans, self._descriptors)
                if reading.agrees_with(read()[0]):
                    described = _labels_of(reading), _frames_of(reading), decode_locals(reading.locals)
                    return [activity(0, name, State.SUSPENDED, False, *described, wait)] * bool(reading.places)
        raise TornRead(listed[0])


def seen_as(
    tid: int,
    name: str | None,
    status: Status,
    reading: Reading,
    native: "NativeFrames | None" = None,
    beneath: Sequence[Frame] = (),
) -> Seen:
    """`beneath` are native frames that go inside all the others."""
    labels, frames = _labels_of(reading), [*beneath, *_frames_of(reading, native)]
    is_collecting = reading.collection and not reading.collection.inner_frames
    function = COLLECTING.function if is_collecting else reading.places[0].code.name if reading.places else None
    made = partial(activity, tid, name, status.state, reading.holds_gil, labels, frames, decode_locals(reading.locals))
    return Seen(status, reading, Holder(tid, dict(labels).get("endpoint") or name, function), made)


def _frames_of(reading: Reading, native: "NativeFrames | None" = None) -> list[Frame]:
    codes = {place.code for place in reading.places}
    tables = {code: LineTable(code.line_format, code.first_line, code.lines) for code in codes}
    lines = ((code, 0 if at == NO_LINE else tables[code].line_at(at)) for _, code, at in reading.places)
    frames = [Frame(code.name, code.file, line, code.first_line) for code, line in lines]
    if native:
        return native.woven_with(frames, reading)
    frames[MAX_DEPTH:] = [TRUNCATED] * (len(frames) > MAX_DEPTH or reading.lacks_callers)
    if reading.collection:
        frames.insert(reading.collection.inner_frames, COLLECTING)
    return frames


def _labels_of(reading: Reading) -> Labels:
    pairs, interpret = zip(reading.labels[::2], reading.labels[1::2], strict=True), Resolver().interpret
    return merge(interpret(key.text, None if value.tag == Tag.MARK else value.text) for key, value in pairs)
