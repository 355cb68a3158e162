"""The flight recorder: the last seconds, at any time, and when a target runs hot or dies."""

import threading
import time
from collections import deque
from collections.abc import Iterator

from attach.procfs import cpu_time
from sampler.model import ProfileData
from sampler.profiler import Profiler

_MAX_TRIGGERS, _TRIGGER_MEMORY = 10, 60.0


class Flight:
    """Two recordings take turns, so that the buffer lets go of what is older than twice the length."""

    def __init__(self, profiler: Profiler, seconds: float) -> None:
        self.seconds, self._profiler = seconds, profiler
        self._recordings = deque([profiler.start_recording()])
        self._lock = threading.Lock()

    def last(self, seconds: float, until: float | None = None) -> ProfileData:
        """`until` is in seconds since the epoch."""
        now = time.monotonic_ns()
        end = None if until is None else now + round(1e9 * (until - time.time()))
        with self._lock:
            return self._recordings[0].profile(since=now - round(1e9 * seconds), until=end)._data

    def advance(self) -> None:
        with self._lock:
            if time.monotonic_ns() - self._recordings[-1].start_time >= 1e9 * self.seconds:
                self._recordings.append(self._profiler.start_recording())
                if len(self._recordings) > 2:
                    self._recordings.popleft().stop()


class Triggers:
    def __init__(self, threshold: float | None) -> None:
        """`threshold` is a share of a core."""
        self._threshold = threshold
        self._clocks: dict[int, int] = {}
        self._hot: set[int] = set()
        self._since = time.monotonic_ns()
        self._fired: deque[float] = deque(maxlen=_MAX_TRIGGERS)

    def check(self, pids: list[int]) -> Iterator[tuple[str, int]]:
        """Each cause and process since the last call. One that stays hot counts once."""
        now, since, before, was_hot = time.monotonic_ns(), self._since, self._clocks, self._hot
        self._since, self._clocks = now, {pid: cpu_time(pid) if self._threshold else 0 for pid in pids}
        limit = (self._threshold or 0) * (now - since)
        self._hot = {pid for pid, clock in self._clocks.items() if clock - before.get(pid, clock) > limit}
        yield from (("exit", pid) for pid in before.keys() - self._clocks.keys())
        yield from (("cpu", pid) for pid in self._hot - was_hot)

    def may_fire(self) -> bool:
        """A crash loop must not fill the store."""
        if len(self._fired) == _MAX_TRIGGERS and time.monotonic() < self._fired[0] + _TRIGGER_MEMORY:
            return False
        self._fired.append(time.monotonic())
        return True
