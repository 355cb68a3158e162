"""Watches a session's batches for stalls and deadlocks, on behalf of its recordings and of the agent."""

from collections import deque
from collections.abc import Iterable

from stillframe.attach.helper.messages import Batch
from stillframe.sampler.model.data import ProfileData
from stillframe.sampler.model.facts import MAX_LISTED
from stillframe.sampler.model.hangs import Deadlock, Stalls, stalls_of
from stillframe.sampler.record.recorder import Recorder
from stillframe.sampler.sources.deadlocks import DeadlockFinder
from stillframe.sampler.sources.stalls import Stall, StallFinder
from stillframe.sampler.sources.ticks import ThreadFilter

_MAX_NEWS = 1000  # only the agent takes them


class Hangs:
    def __init__(self, recorder: Recorder, wanted: ThreadFilter | None) -> None:
        self._recorder, self._stalls, self._deadlocks = recorder, StallFinder(wanted), DeadlockFinder(wanted)
        self._news: deque[int | Deadlock] = deque(maxlen=_MAX_NEWS)

    def take(self, batches: Iterable[Batch]) -> None:
        for batch in batches:
            over, has_new_stall = self._stalls.take(batch)
            self._recorder.add_stalls(over)
            self._news += [batch.pid] * has_new_stall + self._deadlocks.take(batch)

    def close(self, time: int) -> None:
        self._recorder.add_stalls(self._stalls.close())
        self._deadlocks.close(time)

    def take_news(self) -> tuple[list[int], list[Deadlock]]:
        """The processes in which a stall has begun since the last call, and the deadlocks that have been proved."""
        news, self._news = self._news, deque(maxlen=_MAX_NEWS)
        return [each for each in news if isinstance(each, int)], [each for each in news if isinstance(each, Deadlock)]

    def lasting_stalls(self) -> list[Stall]:
        return self._stalls.pending()

    def stalls_in(self, window: ProfileData, pid: int) -> Stalls | None:
        """One process's stalls, in a time that the buffer still covers."""
        stalls = *self._recorder.ring.stalls(), *self._stalls.pending()
        return stalls_of(each.summed(*_time_of(window)) for each in stalls if each.pid == pid)

    def deadlocks_in(self, window: ProfileData) -> tuple[Deadlock, ...]:
        return tuple(self._deadlocks.between(*_time_of(window))[-MAX_LISTED:])


def _time_of(profile: ProfileData) -> tuple[int, int]:
    return profile.clock_start, profile.clock_start + profile.duration
