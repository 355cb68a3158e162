"""One tick of one target, by the rules that attach/walk/tick.c and sample.c explain. Every thread is looked at."""

import ctypes
import random
import signal
import time
from collections.abc import Callable
from contextlib import suppress

from attach import wire
from attach.errors import AccessDenied, TargetGone, TornRead
from attach.layout import Layout
from attach.memory import ProcessMemory, Snapshot
from attach.objects.heap import Heap
from attach.objects.states import ThreadState
from attach.plans import Plan
from attach.procfs import Process, cpu_time
from attach.slow import suspended, threads
from attach.slow.encode import Encoder
from attach.slow.stop import Stop
from attach.slow.threads import Reading
from attach.wire import Drop, Mode, Settings, State, Value

_LIBC = ctypes.CDLL(None)
_STOP_PATIENCE = 50_000_000
_ATTEMPTS = 3
_MOVING_PASSES = 5
_PROVING_PASSES, _PROVEN_READINGS = 12, 4096
_LONG_HOLDS, _LONG_HOLD_MEMORY = 5, 10_000_000_000
_PID_MEMORY = 1_000_000
_NAME_LIFE = 100_000_000
_NATIVE = Reading([], (), ())
_SUSPENDED_PER_TICK = 4


class Shared:
    """What all of a helper's targets have in common."""

    def __init__(self, reap: Callable[[int], None]) -> None:
        self.encoder = Encoder()
        self.plans: list[Plan] = []
        self.settings = Settings()
        self.late_stops: dict[int, Stop] = {}
        self.reap = reap

    def release_late_stops(self) -> None:
        for tid, stop in list(self.late_stops.items()):
            if stop.has_arrived():
                stop.release()
            if stop.is_over:
                del self.late_stops[tid]


class Target:
    def __init__(self, facts: dict[str, int], shared: Shared) -> None:
        self.id, self._stack_start = facts["id"], facts["stack_start"]
        self.lost = False
        self._shared = shared
        self._process = Process(facts["pid"])
        self._live = Heap(ProcessMemory(self._process), Layout(facts))
        self._samples = bytearray()
        self._parked: dict[int, tuple[tuple[int, int], list[ThreadState], Reading, State]] = {}
        self._switches: dict[int, tuple[tuple[int, int], bool]] = {}  # and whether the thread was using a CPU
        self._names: dict[int, tuple[int, dict[int, str]]] = {}
        self._tasks_sampled_at = time.monotonic_ns()
        self._greenlet_pages: list[int] = []
        self._proven: set[int] = set()
        self._long_holds: list[int] = []
        self._confirmed_at = 0
        self._stops_given_up, self._is_first_tick = False, True
        self.begin()

    def update(self, facts: list[tuple[str, int]]) -> None:
        for key, value in facts:
            if key == "forget_greenlets":
                self._greenlet_pages.clear()
            elif key == "greenlet_page":
                self._greenlet_pages.append(value)
            else:
                setattr(self._live.layout, key, value)
                self._parked.clear()

    def resume(self) -> None:
        self._parked.clear()
        self._tasks_sampled_at = time.monotonic_ns()
        self.begin()

    def begin(self) -> None:
        self._ticks, self._start, self._cpu = 0, time.monotonic_ns(), cpu_time(self._process.pid)

    def flush(self) -> None:
        ticks, start, cpu = self._ticks, self._start, self._cpu
        self.begin()
        used = -1 if self.lost else max(self._cpu - cpu, -1)
        head = wire.BATCH_HEAD.pack(start, self._start, used, self.id, ticks, self._stops_given_up)
        self._shared.encoder.record(wire.Record.BATCH, head + self._samples)
        self._samples.clear()

    def _snapshot(self) -> Heap:
        return Heap(Snapshot(self._live.memory), self._live.layout)

    def _confirm(self) -> None:
        """Raises TargetGone if the PID may be another program's, by the rule that attach/walk/threads.c explains."""
        if (now := time.monotonic_ns()) > self._confirmed_at + _PID_MEMORY:
            if self._process.stat().stack_start != self._stack_start:
                raise self._process.gone()
            self._confirmed_at = now

    def tick(self) -> None:
        try:
            self._confirm()
            tids = self._process.tids_by_inner_id()
            states = threads.states_by_inner_tid(self._snapshot())
        except TornRead:
            return
        except (TargetGone, AccessDenied):
            self.lost = True
            return
        self._ticks += 1
        self._parked = {tid: self._parked[tid] for tid in tids.values() if tid in self._parked}
        self._switches = {tid: self._switches[tid] for tid in tids.values() if tid in self._switches}
        for inner, tid in tids.items():
            with suppress(TargetGone, AccessDenied, TornRead):  # the thread has ended
                self._visit(tid, states.get(inner, []))
            self._shared.release_late_stops()
        self._is_first_tick = False
        if self._shared.settings.tasks:
            with suppress(TargetGone, AccessDenied):
                self._sample_suspended()

    def _counters(self, tid: int) -> tuple[int, int]:
        """The thread's CPU time, and how often it has been given a CPU."""
        runtime, _, switches = map(int, self._process.read(f"task/{tid}/schedstat").split())
        return runtime, switches

    def _visit(self, tid: int, states: list[ThreadState]) -> None:
        mode = self._shared.settings.mode
        if mode == Mode.CPU and self._is_first_tick:  # or a preemption of long ago would be taken for ours
            self._uses_cpu(tid, self._counters(tid), None)
        for _ in range(_ATTEMPTS):
            counters = self._counters(tid)
            if tid in self._parked and self._parked[tid][:2] == (counters, states):
                return self._keep(tid, states, counters, *self._parked[tid][2:])
            stat = self._process.stat(tid)
            asleep = stat.state != "R"
            if stat.stack_start != self._stack_start or (asleep and (mode == Mode.CPU or not states)):
                return None
            in_python = threads.is_in_python(self._live, states)
            if not in_python and mode == Mode.GIL:
                return None
            if not in_python and mode == Mode.CPU and not self._uses_cpu(tid, counters, stat.processor):
                return None
            if not states:
                return self._keep(tid, states, counters, _NATIVE, State.RUNNING, name=stat.name)
            if not asleep and (self._shared.settings.nonblocking or self._stops_given_up):
                return self._sample_on_the_move(tid, states, counters)
            if not asleep:  # passes are too slow here to spare it the stop
                return self._sample_stopped(tid, states, counters)
            reading, state = self._read(states), self._sleeping_state(tid, states)
            if reading and reading.agrees_with(self._read(states)) and self._counters(tid) == counters:
                self._parked[tid] = counters, states, reading, state
                return self._keep(tid, states, counters, reading, state)
        return self._drop(tid, counters, Drop.UNSTEADY)

    def _uses_cpu(self, tid: int, counters: tuple[int, int], processor: int | None) -> bool:
        status = self._process.status(tid)
        sleeps, preemptions = int(status["voluntary_ctxt_switches"]), int(status["nonvoluntary_ctxt_switches"])
        before, uses_cpu = self._switches.get(tid, ((0, 0), True))
        if counters[1] > sleeps + preemptions:
            uses_cpu = True
        elif (sleeps, preemptions) != before:  # otherwise it is still in the same wait for a CPU
            uses_cpu = sleeps == before[0] or (preemptions != before[1] and processor == _LIBC.sched_getcpu())
        self._switches[tid] = (sleeps, preemptions), uses_cpu
        return uses_cpu

    def _sleeping_state(self, tid: int, states: list[ThreadState]) -> State:
        waits = threads.waits_for_gil(self._live, states)
        if self._live.layout.pthread_cleanup is None:
            from ptrace.syscall import SYSCALL_NAMES

            with suppress(AccessDenied, ValueError):
                call, address = self._process.read(f"task/{tid}/syscall").split()[:2]
                waits = SYSCALL_NAMES.get(int(call)) == "futex" and threads.futex_is_gil(
                    self._live, states, int(address, 16)
                )
        return State.WAITING_FOR_GIL if waits else State.BLOCKED

    def _read(self, states: list[ThreadState]) -> Reading | None:
        try:
            return threads.read_thread(self._snapshot(), states, self._shared.plans, self._shared.settings.locals)
        except TornRead:
            return None

    def _sample_on_the_move(self, tid: int, states: list[ThreadState], counters: tuple[int, int]) -> None:
        previous = None
        for _ in range(_MOVING_PASSES):
            reading = self._read(states)
            seen = reading and (reading.labels, [code for code, _ in reading.frames[:1]], reading.frames[1:])
            if reading and seen == previous:
                return self._keep(tid, states, counters, reading, State.RUNNING)
            previous = seen
        return self._drop(tid, counters, Drop.UNSTEADY)

    def _sample_stopped(self, tid: int, states: list[ThreadState], counters: tuple[int, int]) -> None:
        late = self._shared.late_stops
        if tid in late:
            return self._drop(tid, counters, Drop.LATE)
        try:
            stop = late[tid] = Stop(self._process.pid, tid, self._shared.reap, late.values())
        except PermissionError:
            return self._drop(tid, counters, Drop.REFUSED) if self._process.stat(tid).stack_start else None
        patience = stop.since + _STOP_PATIENCE
        while not stop.has_arrived():
            if stop.is_over or stop.tid != tid:
                return None
            if stop.since > patience:
                return self._drop(tid, counters, Drop.LATE)
            signal.sigtimedwait([signal.SIGCHLD], 0.002)
        try:
            states = threads.states_by_now(self._snapshot(), states)
            reading, waits = self._read(states), threads.waits_for_gil(self._live, states)
            may_borrow = any(threads.can_be_borrowed(self._live, state) for state in states)
            in_doubt = reading and (may_borrow or (reading.labels and not reading.holds_gil))
            if reading and in_doubt and not reading.agrees_with(self._read(states)):
                reading = None  # another thread is changing its labels, or has those frames
        finally:
            now = time.monotonic_ns()
            stop.release()
            if stop.is_over:
                del late[tid]
        hold, mode = now - stop.since, self._shared.settings.mode
        if hold > self._shared.settings.max_hold:
            self._long_holds = [at for at in self._long_holds if at > now - _LONG_HOLD_MEMORY] + [now]
            self._stops_given_up |= len(self._long_holds) >= _LONG_HOLDS
        if not reading:
            return self._drop(tid, counters, Drop.TORN, hold)
        if (mode == Mode.CPU and stop.in_sleep) or (mode == Mode.GIL and not reading.in_python):
            return self._drop(tid, counters, Drop.KEPT, hold)
        state = State.WAITING_FOR_GIL if waits else State.BLOCKED if stop.in_sleep else State.RUNNING
        return self._keep(tid, states, counters, reading, state, hold)

    def _name(self, state: ThreadState) -> str | None:
        interpreter, now = state.interpreter.address, time.monotonic_ns()
        if interpreter not in self._names or now > self._names[interpreter][0] + _NAME_LIFE:
            self._names[interpreter] = now, threads.thread_names(self._snapshot(), interpreter)
        return self._names[interpreter][1].get(state.pthread)

    def _keep(
        self,
        tid: int,
        states: list[ThreadState],
        counters: tuple[int, int],
        reading: Reading,
        state: State,
        hold: int = 0,
        name: str | None = None,
    ) -> None:
        if self._shared.settings.mode == Mode.GIL and not reading.in_python:
            return
        numbers = self._numbers(reading, self._name(states[-1]) if states else name)
        self._confirm()
        self._append(tid, counters, *numbers, 1, min(hold, 2**32 - 1), state, reading.holds_gil, bool(states), 0)

    def _numbers(self, reading: Reading, name: str | None) -> tuple[int, ...]:
        encoder = self._shared.encoder
        runs = (reading.labels, () if name is None else (Value.of(name),), reading.locals)
        return encoder.stack(reading.frames), *map(encoder.values, runs)

    def _sample_suspended(self) -> None:
        listed = suspended.list_all(self._snapshot(), self._greenlet_pages)
        every = 1 if self._shared.settings.once else len(listed) // _SUSPENDED_PER_TICK + 1
        now = time.monotonic_ns()
        weight, self._tasks_sampled_at = (every * (now - self._tasks_sampled_at), 0), now
        for each in listed[random.randrange(every) :: every]:
            for _ in range(_ATTEMPTS):
                with suppress(TornRead):
                    reading, name = self._read_suspended(*each)
                    if self._holds_still(reading, each):
                        self._confirm()
                        numbers = self._numbers(reading, name)
                        self._append(0, weight, *numbers, bool(reading.frames), 0, State.SUSPENDED, 0, 1, 0)
                        break
            else:
                self._append(0, weight, 0, 0, 0, 0, 1, 0, State.SUSPENDED, 0, 1, Drop.UNSTEADY)
            self._shared.release_late_stops()

    def _holds_still(self, reading: Reading, task: suspended.Listed) -> bool:
        """By the rule that attach/walk/passes.h explains."""
        digest = hash((*reading.frames, reading.labels))
        passes = 2 if digest in self._proven else _PROVING_PASSES
        if not all(reading.agrees_with(self._read_suspended(*task)[0]) for _ in range(passes - 1)):
            return False
        if len(self._proven) == _PROVEN_READINGS:
            self._proven.clear()
        self._proven.add(digest)
        return True

    def _read_suspended(self, address: int, is_greenlet: bool) -> tuple[Reading, str | None]:
        heap = self._snapshot()
        subject, name = suspended.subject_of(heap, address, is_greenlet)
        return threads.read_subject(heap, subject, self._shared.plans, self._shared.settings.locals), name

    def _drop(self, tid: int, counters: tuple[int, int], cause: Drop, hold: int = 0) -> None:
        self._append(tid, counters, 0, 0, 0, 0, cause != Drop.KEPT, min(hold, 2**32 - 1), 0, False, False, cause)

    def _append(self, tid: int, counters: tuple[int, int], *rest: int) -> None:
        self._samples += wire.SAMPLE.pack(time.monotonic_ns(), counters[0], tid, *rest)
