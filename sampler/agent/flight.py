"""The flight recorder: it keeps the latest samples, and saves them when a target dies or uses too much CPU."""

import re
import threading
import time
from collections import deque
from collections.abc import Iterable, Sequence
from functools import cache

from stillframe.attach.process.endings import Ending
from stillframe.attach.process.procfs import cpu_time
from stillframe.sampler.api.profiler import Profiler
from stillframe.sampler.model import transform
from stillframe.sampler.model.data import ProfileData
from stillframe.sampler.sinks.archive import Archive
from stillframe.sampler.sinks.store.directory import FLIGHT, Store

_MAX_TRIGGERS, _TRIGGER_WINDOW = 10, 60.0
_UNKNOWN, _KEPT_UNKNOWN = "unknown-exit", 5
_OF_UNKNOWN = re.compile(rf"[a-z]+-{_UNKNOWN}-[0-9]+")


class FlightRecorder:
    """Keeps two overlapping recordings, so that the buffer can free samples that are older than twice `seconds`."""

    def __init__(self, profiler: Profiler, seconds: float) -> None:
        self.seconds, self._profiler = seconds, profiler
        self._recordings = deque([profiler.start_recording()])
        self._lock = threading.Lock()

    def last(self, seconds: float, until: float | None = None) -> ProfileData:
        """Returns the profile of the last `seconds`, cut off at `until`, which is in seconds since the epoch."""
        now = time.monotonic_ns()
        end = None if until is None else now + round(1e9 * (until - time.time()))
        with self._lock:
            return self._recordings[0].profile(since=now - round(1e9 * seconds), until=end)._data

    def of_process(self, recent: ProfileData, pid: int) -> ProfileData:
        """That process's part of what `last` has returned. A filter alone would keep the hangs of the others."""
        profile = transform.select(recent, {"pid": [str(pid)]})
        stalls = self._profiler._call(lambda each: each.hangs.stalls_in(recent, pid) if each.hangs else None, None)
        deadlocks = tuple(each for each in recent.facts.deadlocks if each.pid == pid)
        profile.facts = profile.facts._replace(stalls=stalls, deadlocks=deadlocks)
        profile.markers = [x for x in recent.markers if x.payload.get("pid") == pid]
        return profile

    def advance(self) -> None:
        with self._lock:
            if time.monotonic_ns() - self._recordings[-1].start_time >= 1e9 * self.seconds:
                self._recordings.append(self._profiler.start_recording())
                if len(self._recordings) > 2:
                    self._recordings.popleft().stop()


class HotProcesses:
    def __init__(self, threshold: float | None) -> None:
        """`threshold` is a share of a core."""
        self._threshold = threshold
        self._clocks: dict[int, int] = {}
        self._hot: set[int] = set()
        self._since = time.monotonic_ns()

    def check(self, pids: list[int]) -> set[int]:
        """Returns the processes that have gone over the threshold since the last call, and were not over it before."""
        now, since, before, was_hot = time.monotonic_ns(), self._since, self._clocks, self._hot
        self._since, self._clocks = now, {pid: cpu_time(pid) for pid in pids if self._threshold}
        limit = (self._threshold or 0) * (now - since)
        self._hot = {pid for pid, clock in self._clocks.items() if clock - before.get(pid, clock) > limit}
        return self._hot - was_hot


class RateLimit:
    """Limits the saves in each minute, so that a crash loop cannot fill the store."""

    def __init__(self, most: int = _MAX_TRIGGERS) -> None:
        self._most = most
        self._spent: deque[float] = deque(maxlen=most)

    @property
    def has_room(self) -> bool:
        return len(self._spent) < self._most or time.monotonic() >= self._spent[0] + _TRIGGER_WINDOW

    def spend(self) -> None:
        self._spent.append(time.monotonic())


class Incidents:
    """Saves the last seconds of a process that has crashed, used too much CPU, or ended in an unknown way."""

    def __init__(self, flight: FlightRecorder, archive: Archive, mode: str) -> None:
        self._flight, self._archive, self._mode = flight, archive, mode
        # Most unknown endings are routine, and must not keep a crash from being saved.
        self._for_known, self._for_unknown = RateLimit(), RateLimit()

    def save(self, endings: Sequence[tuple[int, Ending]], hot: Iterable[int]) -> None:
        recent = cache(lambda: self._flight.last(self._flight.seconds))

        def keep(pid: int, what: str, limit: RateLimit, ending: Ending | None = None) -> None:
            if not limit.has_room:
                return
            profile = self._flight.of_process(recent(), pid)
            profile.facts = profile.facts._replace(endings=(ending.cause,) if ending else ())
            if profile.totals or (ending and ending.returncode is not None):  # a crash is saved even with no sample
                limit.spend()
                self._archive.keep(profile, f"{self._mode}-{what}-{pid}", FLIGHT)

        for pid, ending in endings:
            if ending.returncode is not None and not ending.is_routine:
                keep(pid, "exit", self._for_known, ending)
        for pid in hot:
            keep(pid, "cpu", self._for_known)
        if unknown := [pid for pid, ending in endings if ending.returncode is None]:
            for pid in unknown[-_MAX_TRIGGERS:]:
                keep(pid, _UNKNOWN, self._for_unknown, Ending(None))
            keep_latest(self._archive.store, _OF_UNKNOWN, _KEPT_UNKNOWN)


def keep_latest(store: Store, kinds: re.Pattern[str], count: int) -> None:
    """Deletes the flight recorder's older files of these kinds, counting those of the agent's earlier runs too."""
    names = [each for each in store.names(FLIGHT) if kinds.fullmatch(each.kind)]
    for name in sorted(names, key=lambda each: (each.end, each.serial))[:-count]:
        store.delete(name, FLIGHT)
