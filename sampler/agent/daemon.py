"""The agent: one profiler, cut into periods for the archive, beside a flight recorder."""

import os
import signal
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from typing import NamedTuple

from stillframe.attach.errors import TargetGone
from stillframe.sampler.agent.budget import Budget
from stillframe.sampler.agent.extras import Extras
from stillframe.sampler.agent.flight import Flight, HotProcesses, Incidents
from stillframe.sampler.api.profiler import Profiler
from stillframe.sampler.record.session import Session
from stillframe.sampler.sinks.archive import Archive
from stillframe.sampler.sinks.store.directory import FLIGHT
from stillframe.sampler.sinks.store.names import names_in
from stillframe.sampler.sinks.store.query import HEAP

ENDING = {signal.SIGINT, signal.SIGTERM, signal.SIGHUP}
SAVE_FLIGHT = {signal.SIGUSR1, signal.SIGUSR2}
_CHECK_PERIOD = 1.0


class Settings(NamedTuple):
    kind: str  # the mode
    period: float
    rate: float
    budget: float
    flight: float
    trigger_cpu: float | None


class Agent:
    def __init__(
        self, profiler: Profiler, archive: Archive, settings: Settings, extras: Extras, warn: Callable[[str], None]
    ) -> None:
        self.extras = extras
        self.profiler, self.archive, self.settings, self.warn = profiler, archive, settings, warn
        profiler._call(Session.watch_endings, None)
        self.recording = profiler.start_recording(keep_totals=True)
        self.flight = Flight(profiler, settings.flight)
        self.budget = Budget(profiler, settings.budget, settings.rate, warn)
        self.is_ending = threading.Event()
        self.cutting = threading.Lock()  # while it is held, a period is neither in the recording nor in the store
        self._hot, self._incidents = HotProcesses(settings.trigger_cpu), Incidents(self.flight, archive, settings.kind)
        self._ticks = 0
        for _ in extras.collect(profiler.pids):  # events from before our start belong to no period
            pass
        extras.store_shows_heap = extras.has_heap and any(
            each.kind == HEAP for each in names_in(archive.store.directory)
        )

    def run(self, signals: set[signal.Signals]) -> None:
        """Until an ending one among these blocked signals comes, or the sampling ends."""
        period = self.settings.period
        next_cut, next_check = self.recording.start_time / 1e9 + period, 0.0
        while self.profiler.is_active:
            if time.monotonic() >= next_check:
                self._check()
                next_check = time.monotonic() + _CHECK_PERIOD
            if time.monotonic() >= next_cut:
                self._cut()
                next_cut += period * (1 + (time.monotonic() - next_cut) // period)
            info = signal.sigtimedwait(signals, max(min(next_cut, next_check) - time.monotonic(), 0))
            if info and info.si_signo in ENDING:
                break
            if info and info.si_signo in SAVE_FLIGHT:
                self.archive.keep(self.flight.last(self.settings.flight), f"{self.settings.kind}-signal", FLIGHT)
        self.is_ending.set()
        self.profiler.pause()
        self._cut()
        self._save_triggered()

    def _cut(self) -> None:
        """A period in which there was no target leaves no file; an idle one does, as it counts in a comparison."""
        with self.cutting:
            ticks, self._ticks = self._ticks, self.profiler.statistics.ticks
            profile = self.recording.cut()._data
            if self.profiler.statistics.ticks > ticks or profile.totals:
                profile.timeline = []
                self.archive.keep(profile, self.settings.kind)
        for kind, extra in self.extras.collect(self.profiler.pids):
            extra.start_time, extra.duration = profile.start_time, profile.duration
            self.archive.keep(extra, kind)

    def _check(self) -> None:
        self._save_triggered()
        self.budget.check()
        with suppress(TargetGone):  # the loop is about to see that
            self.flight.advance()
        # As PID 1 we inherit every orphan. They are collected by id, so that no stop of a thread is taken.
        with suppress(ChildProcessError):
            while os.getpid() == 1 and (ended := os.waitid(os.P_ALL, 0, os.WEXITED | os.WNOHANG | os.WNOWAIT)):
                os.waitpid(ended.si_pid, 0)

    def _save_triggered(self) -> None:
        self._incidents.save(self.profiler._call(Session.take_endings, []), self._hot.check(self.profiler.pids))
