"""The agent's main loop: it stores a profile for each period, and saves the flight recorder when it is triggered."""

import os
import signal
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from typing import NamedTuple

from stillframe.attach.errors import TargetGone
from stillframe.attach.process.endings import Ending
from stillframe.sampler.agent.budget import Budget
from stillframe.sampler.agent.extras import Extras
from stillframe.sampler.agent.flight import FlightRecorder, HotProcesses, Incidents, RateLimit
from stillframe.sampler.agent.hangs import HangTrigger
from stillframe.sampler.api.profiler import Profiler
from stillframe.sampler.api.target import Dump
from stillframe.sampler.model.data import ProfileData
from stillframe.sampler.record.session import Session
from stillframe.sampler.sinks.archive import Archive
from stillframe.sampler.sinks.store.directory import FLIGHT

SAVE_FLIGHT = {signal.SIGUSR1, signal.SIGUSR2}
_CHECK_PERIOD = 1.0
_MAX_EARLY_CUTS = 30  # in a minute


class Settings(NamedTuple):
    mode: str  # it is also the kind of the stored profiles
    period: float
    rate: float
    budget: float
    flight: float
    trigger_cpu: float | None
    trigger_hang: bool


class Agent:
    def __init__(
        self,
        profiler: Profiler,
        archive: Archive,
        settings: Settings,
        extras: Extras,
        dump: Callable[[int], Dump],
        warn: Callable[[str], None],
    ) -> None:
        self.extras = extras
        self.profiler, self.archive, self.settings, self.warn = profiler, archive, settings, warn
        profiler._call(Session.watch_endings, None)
        self.recording = profiler.start_recording(keep_totals=True)
        self.flight = FlightRecorder(profiler, settings.flight)
        self.budget = Budget(profiler, settings.budget, settings.rate, warn)
        self.is_ending = threading.Event()
        self.cutting = threading.Lock()  # held while a period is in neither the recording nor the store
        self._hot, self._incidents = HotProcesses(settings.trigger_cpu), Incidents(self.flight, archive, settings.mode)
        self._hangs = HangTrigger(profiler, self.flight, archive, dump, warn) if settings.trigger_hang else None
        self._ticks = 0
        self.started = self.stored_until = time.time()  # the second is when the samples that are not yet stored begin
        self.watched = dict.fromkeys(profiler.pids, self.started)  # since when, to within a second
        self._period_start: int | None = None  # if a part of the period has been stored early
        self._early_cuts = RateLimit(_MAX_EARLY_CUTS)
        extras.begin(profiler.pids, archive.store.directory)

    def run(self, signals: set[signal.Signals]) -> None:
        """Runs until sampling ends, or one of `signals` arrives that is not in SAVE_FLIGHT. They must be blocked."""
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
            # If we were suspended past the timeout, Python returns an uninitialized `info` in place of None.
            if info and info.si_signo in signals - SAVE_FLIGHT:
                break
            if info and info.si_signo in SAVE_FLIGHT:
                self.archive.keep(self.flight.last(self.settings.flight), f"{self.settings.mode}-signal", FLIGHT)
        self.is_ending.set()
        self.profiler.pause()
        self._cut()
        self._save_triggered()

    def store_early(self) -> bool:
        """Stores the period so far, whose rest will be another file. Returns False if that was asked for too often."""
        with self.cutting:
            if self.is_ending.is_set() or not self._early_cuts.has_room:
                return False
            self._early_cuts.spend()
            self._store_samples()
            return True

    def unstored(self) -> ProfileData | None:
        """What the period's file would hold if it ended now, or None if there would be none. Hold `cutting`."""
        return self._as_stored(self.recording.profile()._data, self._ticks)

    def _as_stored(self, profile: ProfileData, earlier_ticks: int) -> ProfileData | None:
        """A period with no target is not stored. An idle one is, as its time counts in a comparison."""
        profile.timeline = []
        return profile if self.profiler.statistics.ticks > earlier_ticks or profile.totals else None

    def _store_samples(self) -> tuple[int, int]:
        """Returns when the period began, and the time up to which it is now stored."""
        ticks, self._ticks = self._ticks, self.profiler.statistics.ticks
        profile = self.recording.cut()._data
        if self._as_stored(profile, ticks):
            self.archive.keep(profile, self.settings.mode)
        end = profile.start_time + profile.duration
        self._period_start, self.stored_until = self._period_start or profile.start_time, end // 10**6 / 1000
        return self._period_start, end

    def _cut(self) -> None:
        with self.cutting:
            (start, end), self._period_start = self._store_samples(), None
        for kind, extra in self.extras.collect(self.profiler.pids):
            extra.start_time, extra.duration = start, end - start
            self.archive.keep(extra, kind)

    def _check(self) -> None:
        self._save_triggered()
        self.budget.check()
        with suppress(TargetGone):  # `run` is about to see that sampling has ended
            self.flight.advance()
        # As PID 1 we must reap every orphan. We wait for each by its PID, as waitpid(-1) could swallow a ptrace stop.
        with suppress(ChildProcessError):
            while os.getpid() == 1 and (ended := os.waitid(os.P_ALL, 0, os.WEXITED | os.WNOHANG | os.WNOWAIT)):
                os.waitpid(ended.si_pid, 0)

    def _save_triggered(self) -> None:
        endings: list[tuple[int, Ending]] = self.profiler._call(Session.take_endings, [])
        pids, now = self.profiler.pids, time.time()
        self.watched = {pid: self.watched.get(pid, now) for pid in pids}
        self._incidents.save(endings, self._hot.check(pids))
        if self._hangs:
            self._hangs.check(is_last=self.is_ending.is_set())
