"""`--trigger-hang`: saves the flight recorder and a dump of a process whose event loop stalls, or that deadlocks."""

import re
import time
from collections.abc import Callable
from functools import cache

from stillframe.attach.errors import AttachError, TargetGone
from stillframe.sampler.agent.flight import FlightRecorder, RateLimit, keep_latest
from stillframe.sampler.agent.snapshot import store_dump
from stillframe.sampler.api.profiler import Profiler
from stillframe.sampler.api.target import Dump
from stillframe.sampler.model.data import ProfileData
from stillframe.sampler.model.hangs import Deadlock
from stillframe.sampler.record.session import Session
from stillframe.sampler.sinks.archive import Archive
from stillframe.sampler.sinks.store.directory import FLIGHT

_KEPT_STALLS = 20
_OF_STALLS = re.compile(r"wall-stall-[0-9]+"), re.compile(r"stall-dump-[0-9]+")


class HangTrigger:
    """Stalls, deadlocks and crashes each have their own rate limit. A hang that finds no room waits for its turn."""

    def __init__(
        self,
        profiler: Profiler,
        flight: FlightRecorder,
        archive: Archive,
        dump: Callable[[int], Dump],
        warn: Callable[[str], None],
    ) -> None:
        self._profiler, self._flight, self._archive, self._dump, self._warn = profiler, flight, archive, dump, warn
        self._for_stalls, self._for_deadlocks = RateLimit(), RateLimit()
        self._stalled: dict[int, None] = {}  # the processes that wait to be saved, in their order
        self._deadlocked: dict[int, None] = {}
        self._known: set[Deadlock] = set()
        self._resting: dict[int, float] = {}  # by process, until when its stalls are not saved again

    def check(self, is_last: bool = False) -> None:
        stalled, deadlocks = self._profiler._call(_news, (list[int](), list[Deadlock]()))
        now, pids = time.monotonic(), self._profiler.pids
        self._stalled |= dict.fromkeys(stalled)
        self._deadlocked |= dict.fromkeys(each.pid for each in deadlocks if each not in self._known)
        self._known = {each for each in (*self._known, *deadlocks) if each.pid in pids}
        self._resting = {pid: until for pid, until in self._resting.items() if until > now and not is_last}
        recent = cache(lambda: self._flight.last(self._flight.seconds))
        for pid in [*self._deadlocked]:
            if self._for_deadlocks.has_room:
                del self._deadlocked[pid]
                self._save(pid, "deadlock", self._for_deadlocks, recent, pid in pids)
        for pid in [*self._stalled]:
            if self._for_stalls.has_room and pid not in self._resting:
                del self._stalled[pid]
                self._resting[pid] = now + self._flight.seconds / 2  # so the next file still has the stalls meanwhile
                self._save(pid, "stall", self._for_stalls, recent, pid in pids)
                for kinds in _OF_STALLS:
                    keep_latest(self._archive.store, kinds, _KEPT_STALLS)

    def _save(self, pid: int, what: str, limit: RateLimit, recent: Callable[[], ProfileData], is_target: bool) -> None:
        """The dump comes first, while the hang may still last. The PID of a former target may now be a stranger's."""
        try:
            if is_target:
                store_dump(self._archive, self._dump(pid), f"{what}-dump-{pid}", FLIGHT)
        except TargetGone:
            pass
        except AttachError as error:
            self._warn(f"the {what} of process {pid} has no dump: {error}")
        if (profile := self._flight.of_process(recent(), pid)).totals:
            self._archive.keep(profile, f"wall-{what}-{pid}", FLIGHT)
        if is_target or profile.totals:
            limit.spend()


def _news(session: Session) -> tuple[list[int], list[Deadlock]]:
    return session.hangs.take_news() if session.hangs else ([], [])
