"""Starts a command with the heap probe, tells each probe its interpreter's layout, and sees its process end."""

import os
import threading
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import NamedTuple

from stillframe.attach.cpython.modules import Modules, Watched
from stillframe.attach.cpython.runtime import find_runtime
from stillframe.attach.errors import AttachError, TargetGone, Unsupported
from stillframe.attach.heap.history import History, Point
from stillframe.attach.heap.table import PROBE, STALE, HeapTable
from stillframe.attach.helper import wire
from stillframe.attach.helper.client import Notify
from stillframe.attach.labels.planning import watched_by
from stillframe.attach.labels.plans import Plan
from stillframe.attach.labels.resolve import TRACE_LABELS, label_of
from stillframe.attach.process.endings import Ending, EndWatch
from stillframe.attach.process.procfs import Process, Stat, has_full_stat
from stillframe.attach.process.rendezvous import PROBE_VARIABLE, Launch, SharedMemory

# These labels are new for each request, so the totals of all allocations go without them.
_SHORT_LIVED = (*TRACE_LABELS, "task_name")
_FORK_SETTLING = 0.3  # seconds to wait before looking into a fork, as most forks call exec at once
_CHANGE = 1 / 32  # of the resident size, after which the pages of mappings are counted again
_RECOUNT_SHARE = 50  # that counting takes at most one part in so many of the time


class ProbeSettings(NamedTuple):
    interval: int
    depth: int
    capacity: int
    subprocesses: bool
    native: bool


class Departure(NamedTuple):
    """A process whose heap is no longer part of the total. Its table stays open for as long as this object lives."""

    pid: int
    table: HeapTable
    ending: Ending | None  # None if it has called exec
    lifetime: float  # in seconds


class _Probe:
    def __init__(self, pid: int, table: HeapTable, is_fork: bool, is_counted: bool, watched: Watched) -> None:
        self._watched = watched
        self.pid, self.table, self.is_fork, self.is_counted = pid, table, is_fork, is_counted
        self.is_own = False  # whether it is the command's own Python, and not one that another Python has started
        self.departure: Departure | None = None
        self.modules: Modules | None = None
        self._since, self._stack_start = time.monotonic(), 0
        self._history, self._recounted_size, self._next_recount = History(0), 0, 0
        self._watch: EndWatch | None = None

    def tend(self) -> None:
        """Notices an exit or an exec, and sends news. A failed step is tried again at the next call."""
        if self.departure:
            return
        with suppress(AttachError):
            try:
                process = self.table.process = self.table.process or Process(self.pid)
            except TargetGone:
                self.leave(Ending(None))
                return
            if self.is_counted and not self._watch:
                self._watch = EndWatch(process)
            stat = None
            with suppress(TargetGone):
                stat = process.stat()
            if stat and self._has_called_exec(stat):
                self.leave(None)
            elif not process.is_alive():
                self.leave(self._watch.ending() if self._watch else Ending(None))
            else:
                if stat and stat.resident:
                    self._note_sizes(stat.resident)
                self._keep_told(process)

    def leave(self, ending: Ending | None) -> None:
        self.departure = self.departure or Departure(self.pid, self.table, ending, time.monotonic() - self._since)
        self.table.process = self._watch = self.modules = None

    def _has_called_exec(self, stat: Stat) -> bool:
        self._stack_start = self._stack_start or stat.stack_start
        has_new_stack = stat.stack_start not in (0, self._stack_start)  # it is 0 while a process exits
        return has_new_stack or (self.is_fork and not stat.is_fork and has_full_stat())

    def _note_sizes(self, resident: int) -> None:
        """The process may be killed at any time, so its last sizes must be known beforehand."""
        header, now = self.table.header(), time.monotonic_ns()
        if header.is_final or not header.started or not header.seen_epoch & 1:
            return
        has_changed = abs(resident - self._recounted_size) > _CHANGE * resident
        if has_changed and now > max(header.looked + STALE // 2, self._next_recount):
            self.table.recount(header)
            self._recounted_size, self._next_recount = resident, now + _RECOUNT_SHARE * (time.monotonic_ns() - now)
        if self._history.started != header.started:
            self._history = History(header.started)
        point = Point(max(now - header.started, 0) / 1e9, self.table.live(header), resident)
        self.table.write_history(self._history.add(point))

    def _keep_told(self, process: Process) -> None:
        if not self.modules and self.is_fork and time.monotonic() > self._since + _FORK_SETTLING:
            # Under gVisor an exec shows only in that the probe is gone. So does an exit, which leaves no executable.
            if not HeapTable.of(process) and process.executable():
                self.leave(None)
                return
            self.modules = Modules(find_runtime(process), self._watched)
        if news := self.modules and self.modules.news():
            self.table.tell([wire.command("update", news, pid=self.pid)])


class HeapLaunch:
    def __init__(
        self,
        command: Sequence[str],
        settings: ProbeSettings,
        plans: Sequence[Plan],
        listeners: tuple[Notify, Notify],
        depart: Callable[[Departure, dict[int, HeapTable]], None],
        lock: threading.RLock,
    ) -> None:
        """A process is handed to `depart`, with the tables of those that remain, under `lock`. So the lock's holder
        finds it there or in `tables`.
        """
        self._settings, self._plans, self._depart, self._lock = settings, plans, depart, lock
        self._warn, self._inform = listeners
        self._watched = watched_by(plans)
        self._probes: dict[int, _Probe] = {}
        try:
            self._file = open(PROBE, "rb")  # noqa: SIM115
        except OSError:
            raise Unsupported(
                "the heap probe was not built. Install stillframe from a wheel, or with a C compiler."
            ) from None
        self.launch = Launch(command, self._variables, self._greet, self._tend)

    def tables(self) -> dict[int, HeapTable]:
        """The tables of the living processes by PID, and that of the command's own Python even if it has ended."""
        with self._lock:
            self._tend()
            return self._counted()

    def _counted(self) -> dict[int, HeapTable]:
        return {pid: each.table for pid, each in self._probes.items() if each.is_counted}

    def _variables(self, address: str) -> dict[str, str]:
        # LD_PRELOAD has no way to quote, so an awkward path is replaced by that of our descriptor.
        path = f"/proc/{os.getpid()}/fd/{self._file.fileno()}" if set(PROBE) & set(" :$") else PROBE
        preload = f"{path}:{os.environ['LD_PRELOAD']}" if "LD_PRELOAD" in os.environ else path
        return {
            "LD_PRELOAD": preload,
            PROBE_VARIABLE: " ".join([address, *(str(int(each)) for each in self._settings)]),
        }

    def _greet(self, pid: int, memory: SharedMemory, is_fork: bool) -> None:
        is_counted = self._settings.subprocesses or not is_fork
        probe = _Probe(pid, HeapTable(pid, memory, 0, memory.write), is_fork, is_counted, self._watched)
        probe.tend()  # at once, as a fork does not wait for us
        if not is_fork:
            try:
                runtime = find_runtime(Process(pid))
                short = {*_SHORT_LIVED, *(plan.key for plan in self._plans if label_of(plan.key) in _SHORT_LIVED)}
                keys = ["short_lived " + " ".join(str(ord(each)) for each in key) for key in short]
                probe.table.tell([*map(wire.plan_command, self._plans), *keys, wire.target_command(runtime)])
            except AttachError as error:
                self._warn(f"{error} It runs without the probe.")
                return
            probe.modules = Modules(runtime, self._watched)
            self._inform(f"Sampling the heap of process {pid}. `stillframe heap --pid {pid}` takes a snapshot.")
        with self._lock:
            probe.is_own = not is_fork and self._is_own(pid)
            if before := self._probes.get(pid):
                before.tend()
                before.leave(None)
                self._remove(before)
            self._probes[pid] = probe
            # A shell script may run several Pythons in turn. Their heaps never coexisted, so only the last one counts.
            for earlier in [*self._probes.values()] if probe.is_own else ():
                earlier.tend()
                if earlier.departure and earlier is not probe:
                    self._remove(earlier)

    def _is_own(self, pid: int) -> bool:
        """Whether it descends from us through no probed process. Without `subprocesses`, no other gets the probe."""
        if not self._settings.subprocesses:
            return True
        with suppress(AttachError):
            while (pid := int(Process(pid).status()["PPid"])) and pid not in self._probes:
                if pid == os.getpid():
                    return True
        return not self._probes

    def _tend(self) -> None:
        with self._lock:
            for probe in [*self._probes.values()]:
                probe.tend()
                if probe.departure and not probe.is_own:
                    self._remove(probe)

    def _remove(self, probe: _Probe) -> None:
        if self._probes.pop(probe.pid, None) and probe.departure and probe.is_counted:
            self._depart(probe.departure, self._counted())
