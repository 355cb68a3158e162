"""`HeapProfiler`, which launches a program with the heap probe and takes snapshots of its live memory."""

import io
import json
import os
import threading
import time
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from typing import IO, Any, NamedTuple, Self

from stillframe.attach.errors import AccessDenied, AttachError, TargetGone, Unsupported
from stillframe.attach.heap.launch import Departure, HeapLaunch, ProbeSettings
from stillframe.attach.heap.table import MAX_CAPACITY, HeapTable, Reading
from stillframe.attach.helper.client import Notify
from stillframe.attach.native import machine
from stillframe.attach.process.procfs import Process
from stillframe.attach.target.attaching import denied, open_process
from stillframe.sampler.api.profile import Profile
from stillframe.sampler.formats.output import Output
from stillframe.sampler.model.data import ProfileData
from stillframe.sampler.record import options
from stillframe.sampler.record.command import Command
from stillframe.sampler.sources.heap import HeapSource

INTERVAL, DEPTH, TABLE_SIZE = 512 << 10, 16, 128 << 20
MIN_INTERVAL, MAX_DEPTH, MIN_TABLE_SIZE = 1, 1000, 64 << 10
_START_TIMEOUT = 10.0
_KEPT_KILLED, _KEPT_UNKNOWN = 10, 3
_WORTH_READING = 1.02  # every table is read for a new highest peak, so it must be higher by this factor
_BRIEF = 1.0  # seconds; a fork that ends sooner than this has nearly always called os._exit


class NoProbe(Unsupported):
    """Neither the process nor a descendant was launched with the heap probe."""


class LastHeap(NamedTuple):
    """The final heap of a descendant that was killed, or that may have been."""

    pid: int
    cause: str  # such as "SIGKILL"; or "unknown" if it ended with no shutdown, and the kernel did not say how
    profile: Profile
    peak: Profile


class HeapProfiler:
    """Profiles live memory. Give a `command` to launch with the heap probe, or the `pid` of one launched that way."""

    def __init__(
        self,
        pid: int | None = None,
        *,
        command: Sequence[str | os.PathLike[str]] | None = None,
        interval: int = INTERVAL,
        depth: int = DEPTH,
        table_size: int = TABLE_SIZE,
        features: Iterable[str] = options.DEFAULT_FEATURES,
        labels: options.LabelPaths = (),
        label_files: options.LabelFiles = (),
        subprocesses: bool | None = None,
        on_warning: Notify | None = None,
        on_progress: Notify | None = None,
        on_killed: Callable[[LastHeap], None] | None = None,
    ) -> None:
        if (pid is None) == (not command) or isinstance(command, str):
            raise ValueError("give either a PID, or a command as a list of words")
        if "native" in (wanted := options.checked_features(features)):
            machine.require_support()
        self._settings = ProbeSettings(
            int(options.within("interval", interval, MIN_INTERVAL, 1 << 40, "bytes")),
            int(options.within("depth", depth, 1, MAX_DEPTH, "frames")),
            int(options.within("table_size", table_size, MIN_TABLE_SIZE, MAX_CAPACITY, "bytes")) // 4096 * 4096,
            pid is not None if subprocesses is None else subprocesses,
            "native" in wanted,
        )
        self._plans = options.label_plans(wanted, labels, label_files)
        self._listeners = options.listeners(on_warning, on_progress)
        self._labels_every_pid = bool(subprocesses)
        self._words = [os.fspath(word) for word in command or ()]
        self._process = None if pid is None else open_process(options.checked_pid(pid))
        self._launch: HeapLaunch | None = None
        self._source, self._lock = HeapSource(), threading.RLock()
        self._was_started_here = self._was_switched = False
        self._on_killed = on_killed
        self._killed: list[LastHeap] = []
        self._unknown: list[LastHeap] = []
        self._highest: dict[int, Reading] = {}  # the processes that had the highest peak, read when one of them ended

    def __enter__(self) -> Self:
        self._was_started_here = self.start()
        return self

    def __exit__(self, *_: object) -> None:
        """Stops sampling only if the `with` block started it."""
        if self._was_started_here and (not self._process or self._process.is_alive()):
            self.stop()

    def start(self) -> bool:
        """Launches the command, or starts sampling afresh. Returns False if sampling runs already."""
        with self._lock:
            if self._process or self._launch:
                return self._switch(to=True)
            launch, deadline = self._launch_command(), time.monotonic() + _START_TIMEOUT
        while not launch.tables() and launch.launch.wait(0.005) is None and time.monotonic() < deadline:
            pass
        return True

    def stop(self) -> bool:
        """Stops sampling and discards the samples. Returns False if it was not sampling."""
        with self._lock:
            was_sampling = self._switch(to=False)
            self._source.clear()
            self._highest = {}
            return was_sampling

    @property
    def is_active(self) -> bool:
        return any(map(_is_sampling, self._tables().values()))

    @property
    def pid(self) -> int | None:
        """The PID that was given or, for a command, that of its first Python process."""
        return self._process.pid if self._process else next(iter(self._tables()), None)

    @property
    def command(self) -> Command | None:
        return Command(self._launch.launch) if self._launch else None

    @property
    def killed(self) -> list[LastHeap]:
        """The heaps of the command's descendants that were killed last, and then the largest that may have been."""
        with self._lock:
            return self._killed + self._unknown

    def profile(self) -> Profile:
        """The heap now or, for a command that has ended, as it was before the interpreter shut down."""
        with self._lock:
            self._update()
            return Profile._of(self._data(at_peak=False))

    def peak(self) -> Profile:
        """The heap as it was at its highest, with each process at its own peak."""
        with self._lock:
            self._update()
            return Profile._of(self._data(at_peak=True))

    def write_json(self, destination: str | os.PathLike[str] | IO[str] | IO[bytes], *, peak: bool = False) -> None:
        """Writes the live samples or the peak's as JSON, largest first, to a path or to a stream of text or bytes."""
        with self._lock:
            self._update()
            text = self._json(peak)
        if isinstance(destination, str | os.PathLike):
            Output(os.fspath(destination), as_given=True).write_encoded(text.encode())
            return
        stream: IO[Any] = destination
        is_binary = isinstance(stream, io.RawIOBase | io.BufferedIOBase) or "b" in str(getattr(stream, "mode", ""))
        stream.write(text.encode() if is_binary else text)

    def _launch_command(self) -> HeapLaunch:
        self._launch = HeapLaunch(self._words, self._settings, self._plans, self._listeners, self._on_exit, self._lock)
        return self._launch

    def _on_exit(self, departure: Departure, others: dict[int, HeapTable]) -> None:
        with suppress(AttachError):  # the program has written over its table
            reading = departure.table.read() if departure.table.header().taken else None  # most forks only call exec
            if reading:
                self._source.add_exited(reading)
                if reading.peak + _peak_of(others) > _WORTH_READING * self._highest_peak():
                    self._highest = {**{pid: each.read() for pid, each in others.items()}, departure.pid: reading}
            if (last := self._keep_last_heap(departure, reading)) and self._on_killed:
                try:
                    self._on_killed(last)
                except Exception as error:
                    self._listeners[0](f"on_killed raised {error!r} for process {last.pid}")

    def _keep_last_heap(self, departure: Departure, reading: Reading | None) -> LastHeap | None:
        pid, table, ending, lifetime = departure
        header = table.header()
        is_in_doubt = ending and ending.returncode is None and not header.is_final and lifetime >= _BRIEF
        if not (ending and (ending.is_kill or is_in_doubt) and header.epoch & 1):
            return None
        source = _source_of({pid: reading or table.read()})
        live, peak = (source.profile(_labelled([pid]), at_peak) for at_peak in (False, True))
        live.facts = peak.facts = live.facts._replace(endings=(ending.cause,))
        last = LastHeap(pid, ending.cause, Profile._of(live), Profile._of(peak))
        if ending.is_kill:
            self._killed = [*self._killed, last][-_KEPT_KILLED:]
            return last
        # Most unknown endings are routine. A process that ran out of memory is likely to be among the largest.
        self._unknown = sorted([*self._unknown, last], key=lambda each: -each.profile.total)[:_KEPT_UNKNOWN]
        return last if any(each is last for each in self._unknown) else None

    def _highest_peak(self) -> int:
        return sum(each.peak for each in self._highest.values())

    def _peak_size(self) -> int:
        """The size of the peak, without a snapshot."""
        with self._lock:
            return max(_peak_of(self._tables()), self._highest_peak())

    def _source_for(self, at_peak: bool) -> HeapSource:
        """The peak is that of the processes that ran together when the sum of their own peaks was highest."""
        return _source_of(self._highest) if at_peak and self._highest_peak() > self._source.peak else self._source

    def _data(self, at_peak: bool) -> ProfileData:
        """The last snapshot."""
        source = self._source_for(at_peak)
        has_several = bool(source.pids[1:]) or self._source.has_exited or self._labels_every_pid
        data = source.profile(_labelled(source.pids) if has_several or source is not self._source else {}, at_peak)
        status = self._launch.launch.returncode if self._launch and not self._was_switched else None
        data.facts = data.facts._replace(whole_runs=int(status is not None and status >= 0))
        return data

    def _json(self, at_peak: bool) -> str:
        return json.dumps({"samples": [*self._source_for(at_peak).samples(at_peak)]}) + "\n"

    def _update(self) -> None:
        tables = self._tables()
        if not self._process and not self._launch:
            raise RuntimeError("the command does not run yet. Start the profiler first")
        if self._launch and not tables:
            raise Unsupported(
                "no Python process has started the heap probe. Give a command that runs CPython 3.9 or later, or "
                "starts it; one that is setuid, fully static, clears its environment first, or embeds Python "
                "without its signal handlers cannot be probed."
            )
        if not any(map(_is_sampling, tables.values())):
            raise Unsupported("heap sampling is stopped, and its samples are gone. Call HeapProfiler.start().")
        self._source.update(tables, may_skip=len(tables) > 1)

    def _switch(self, to: bool) -> bool:
        tables = [table for table in self._tables().values() if _is_sampling(table) != to]
        for table in tables:
            table.switch(self._settings.interval, self._settings.depth)
        self._was_switched |= bool(tables)
        return bool(tables)

    def _tables(self) -> dict[int, HeapTable]:
        if not self._process:
            return self._launch.tables() if self._launch else {}
        try:
            own = HeapTable.of(self._process)
        except AccessDenied:
            raise denied(self._process.pid) from None
        if not self._process.is_alive():
            raise self._process.gone()
        if own and not self._settings.subprocesses:
            return {self._process.pid: own}
        others = _probed_descendants(self._process.pid)
        if tables := self._settings.subprocesses and ({self._process.pid: own} if own else {}) | others:
            return tables
        cause = f"process {self._process.pid} was not launched with the heap probe"
        if others:
            pids = ", ".join(map(str, others))
            raise Unsupported(
                f"{cause}. Leave out --no-subprocesses, or give one of its descendants that were: {pids}."
            )
        raise NoProbe(
            f"{cause}, and frees cannot be seen from outside. Start it as `stillframe heap -- python app.py`, "
            "or see who holds its memory now with --holders."
        )


def _peak_of(tables: dict[int, HeapTable]) -> int:
    return sum(each.peak() for each in tables.values())


def _labelled(pids: Iterable[int]) -> dict[int, dict[str, str]]:
    return {pid: {"pid": str(pid)} for pid in pids}


def _source_of(readings: dict[int, Reading]) -> HeapSource:
    source = HeapSource()
    source.use(readings)
    return source


def _is_sampling(table: HeapTable) -> bool:
    return bool(table.header().epoch & 1)


def _probed_descendants(root: int) -> dict[int, HeapTable]:
    from stillframe.attach.process.family import descendants

    found = {}
    for pid in descendants(root):
        with suppress(AccessDenied, TargetGone):
            if table := HeapTable.of(Process(pid)):
                found[pid] = table
    return found
