"""Starts a command with the heap probe, and keeps each probe told of its interpreter's layout."""

import os
import threading
import time
from collections.abc import Sequence
from contextlib import suppress
from typing import NamedTuple

from attach import wire
from attach.automatic import keys_of
from attach.errors import AttachError, Unsupported
from attach.heap_table import PROBE, HeapTable
from attach.helper import Notify
from attach.modules import Modules
from attach.plans import Plan
from attach.procfs import Process
from attach.rendezvous import PROBE_VARIABLE, Launch, SharedMemory
from attach.runtime import find_runtime

# New for each request, so the totals of all allocations go without them.
_FLEETING = ("trace_id", "span_id", "span_name", "trace_and_span_id", "task_name")
_FORK_SETTLING = 0.3  # seconds: most forks exec at once
_AFTERLIFE = 30.0


class ProbeSettings(NamedTuple):
    interval: int
    depth: int
    capacity: int
    subprocesses: bool


class _Probe:
    def __init__(self, pid: int, table: HeapTable, is_fork: bool) -> None:
        self.pid, self.table, self.is_fork = pid, table, is_fork
        self.since, self.is_wanted, self.is_tended = time.monotonic(), True, True
        self.modules: Modules | None = None
        self.process: Process | None = None
        with suppress(AttachError):
            self.process = Process(pid)


class HeapLaunch:
    def __init__(
        self, command: Sequence[str], settings: ProbeSettings, plans: Sequence[Plan], warn: Notify, inform: Notify
    ) -> None:
        self._settings, self._plans, self._warn, self._inform = settings, plans, warn, inform
        self._probes: dict[int, _Probe] = {}
        self._lock = threading.Lock()
        try:
            self._file = open(PROBE, "rb")  # noqa: SIM115
        except OSError:
            raise Unsupported(
                "the heap probe was not built. Install stillframe from a wheel, or with a C compiler."
            ) from None
        self.launch = Launch(command, self._variables, self._greet, self._tend)

    def tables(self) -> dict[int, HeapTable]:
        with self._lock:
            return {
                pid: each.table for pid, each in self._probes.items() if self._settings.subprocesses or not each.is_fork
            }

    def _variables(self, address: str) -> dict[str, str]:
        # LD_PRELOAD has no way to quote.
        path = f"/proc/{os.getpid()}/fd/{self._file.fileno()}" if set(PROBE) & set(" :$") else PROBE
        preload = f"{path}:{os.environ['LD_PRELOAD']}" if "LD_PRELOAD" in os.environ else path
        return {
            "LD_PRELOAD": preload,
            PROBE_VARIABLE: " ".join([address, *(str(int(each)) for each in self._settings)]),
        }

    def _greet(self, pid: int, memory: SharedMemory, is_fork: bool) -> None:
        probe = _Probe(pid, HeapTable(memory, 0, memory.write), is_fork)
        if not is_fork:
            try:
                runtime = find_runtime(Process(pid))
                fleeting = ["fleeting " + " ".join(str(ord(each)) for each in key) for key in keys_of(_FLEETING)]
                probe.table.tell([*map(wire.plan_command, self._plans), *fleeting, wire.target_command(runtime)])
            except AttachError as error:
                self._warn(f"{error} It runs without the probe.")
                return
            probe.modules = Modules(runtime)
            self._inform(f"Sampling the heap of process {pid}. `stillframe heap --pid {pid}` takes a snapshot.")
        with self._lock:
            self._probes[pid] = probe

    def _tend(self) -> None:
        now = time.monotonic()
        for probe in [*self._probes.values()]:
            if probe.is_tended:
                probe.is_wanted = self._keep_told(probe)
            # Workers end just before their parent, and count. One that was replaced long ago does not.
            is_stale = not probe.is_tended and now > probe.since + _AFTERLIFE and len(self._probes) > 1
            if is_stale or not probe.is_wanted:
                with self._lock:
                    del self._probes[probe.pid]

    def _keep_told(self, probe: _Probe) -> bool:
        """Returns whether its table is still of use."""
        with suppress(AttachError):
            if (process := probe.process) and process.is_alive():
                if not probe.modules and time.monotonic() > probe.since + _FORK_SETTLING:
                    if not HeapTable.of(process):  # it has called exec, so this is a stale copy of its parent's
                        return False
                    probe.modules = Modules(find_runtime(process))
                if news := probe.modules and probe.modules.news():
                    probe.table.tell([wire.update_command(probe.pid, news)])
                return True
        probe.process, probe.is_tended, probe.since = None, False, time.monotonic()
        with suppress(AttachError):
            header = probe.table.header()
            has_worked = bool(probe.modules) or header.taken > header.unrecorded
            return not probe.is_fork or (self._settings.subprocesses and has_worked)
        return False
