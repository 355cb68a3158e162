"""The reference reader for a core file, which has threads' registers, and in which trying again cannot help."""

from collections.abc import Sequence
from contextlib import suppress

from ptrace.syscall.linux.x86_64 import SYSCALL_NAMES

from stillframe.attach.cpython.objects.states import ThreadState, thread_states
from stillframe.attach.errors import TornRead
from stillframe.attach.helper.client import Notify
from stillframe.attach.helper.wire import Settings
from stillframe.attach.labels.plans import Plan
from stillframe.attach.process.core.process import CoreProcess
from stillframe.attach.process.memory import PAGE
from stillframe.attach.reference import threads
from stillframe.attach.reference.core.bare import BareThreads
from stillframe.attach.reference.core.salvage import salvaged
from stillframe.attach.reference.reader import Reader, Seen, seen_as
from stillframe.attach.reference.waits import sleepers
from stillframe.attach.reference.waits.calls import Call
from stillframe.attach.reference.waits.sleepers import Status
from stillframe.attach.target.dump import Look
from stillframe.attach.waits.calls import Tells
from stillframe.attach.waits.found import Kind


class CoreReader(Reader):
    _process: CoreProcess

    def __init__(
        self,
        process: CoreProcess,
        facts: list[tuple[str, int]],
        plans: Sequence[Plan],
        settings: Settings,
        warn: Notify,
    ) -> None:
        super().__init__(process, facts, plans, settings)
        self._warn, self._bare = warn, BareThreads(process, settings.native)
        self._torn: list[int] = []

    def look(self) -> Look:
        """The thread that took the signal is listed even if it has no Python."""
        found, signal = super().look(), self._process.signal
        if torn := ", ".join(map(str, sorted(self._torn + found.unread_threads))):
            cause = "are cut off or damaged" if self._process.file.is_cut_off else "were being changed, or are damaged"
            self._warn(f"some frames or labels {cause}, in thread{'s' * (',' in torn)} {torn}")
        if unread := found.unread_tasks:
            self._warn(f"{unread} of {len(found.tasks) + unread} tasks are left out: they cannot be read")
        wanted = {*found.unread_threads, *([signal.thread] if signal else [])} - {each.id for each in found.threads}
        return Look(found.threads + [self._bare.activity_of(tid or 0) for tid in wanted], found.tasks, [], 0)

    def _states(self) -> dict[int, list[ThreadState]]:
        """A thread whose descriptor is cut off has no id in memory, but its registers say where the descriptor was."""
        process, objects = self._process, self._objects()
        found: dict[int, list[ThreadState]] = {}
        with suppress(TornRead):
            found = threads.states_by_inner_tid(objects)
        unmatched = {
            process.registers_of(tid).thread_pointer: inner
            for inner, tid in process.tids_by_inner_id().items()
            if inner not in found
        }
        try:
            for state in thread_states(objects):
                if state.pthread in unmatched and not threads.can_be_borrowed(objects, state):
                    found.setdefault(unmatched[state.pthread], []).append(state)
        except TornRead:
            self._warn("Python's list of threads is broken, so its older threads are missing")
        return found

    def _thread(self, tid: int, states: list[ThreadState]) -> Seen:
        name = self._name(states)
        try:
            reading = self._read(states)
            self._capture_still(tid, states)
            return seen_as(tid, name, self._status(tid, states, reading), reading, self._native)
        except TornRead:
            if not states:
                raise
        reading = salvaged(self._objects(), states, self._plans, self._settings.locals, self._process.file)
        self._torn.append(tid)
        # The lost frames may be a request's, so what is left cannot show that the thread is idle.
        status = Status(self._status(tid, states, reading).state)
        return seen_as(
            tid, name, status, reading, beneath=self._bare.frames_beneath_python(tid, self._layout.eval_function)
        )

    def _status(self, tid: int, states: list[ThreadState], reading: threads.Reading) -> Status:
        registers = self._process.registers_of(tid)
        if not registers.was_asleep:
            return sleepers.RUNNING
        call = Call.numbered(registers.system_call, registers.arguments, SYSCALL_NAMES)
        if call.tells != Tells.RESTART:
            return self._asleep(states, reading, call)
        # An earlier stop has hidden which call this is. Its arguments may still prove it a wait for a lock or a thread.
        status = self._asleep(states, reading, call._replace(name="futex")) if call.arguments[0] >= PAGE else None
        return (
            status if status and status.wait and status.wait.kind != Kind.CALL else self._asleep(states, reading, None)
        )
