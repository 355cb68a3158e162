"""Finds deadlocks in wall mode's samples.

Threads are read one after another, so one batch can show a cycle that never was. But a sleeper's sample keeps the time
of its reading for as long as the thread does not run. If a later batch has the same readings, the threads have all been
asleep together.
"""

from stillframe.attach.helper.messages import Batch, Sample
from stillframe.attach.waits.deadlocks import cycles
from stillframe.attach.waits.found import blocker_of
from stillframe.sampler.model.hangs import Deadlock, DeadlockedThread
from stillframe.sampler.sources.ticks import ThreadFilter

# Between two looks at a process. The helper can take a few ticks to notice that one of many threads has run.
_LEAST_TICKS, _LEAST_TIME = 5, 200_000_000
_MAX_REMEMBERED = 1000  # deadlocks that are over


class _Process:
    def __init__(self) -> None:
        self.ticks, self.looked_at = _LEAST_TICKS, 0
        self.suspected: dict[Deadlock, list[int]] = {}  # at the last look, with the times of their readings
        self.proved: dict[Deadlock, int] = {}  # and since when


class DeadlockFinder:
    def __init__(self, wanted: ThreadFilter | None = None) -> None:
        self._wanted = wanted
        self._processes: dict[int, _Process] = {}
        self._over: list[tuple[Deadlock, int, int]] = []  # with the time that each is known to have lasted

    def take(self, batch: Batch) -> list[Deadlock]:
        """Returns the deadlocks that this batch has proved."""
        process = self._processes.get(batch.pid) or self._processes.setdefault(batch.pid, _Process())
        news = []
        if batch.ticks and process.ticks >= _LEAST_TICKS and batch.start >= process.looked_at + _LEAST_TIME:
            found = self._cycles_in(batch)
            self._end(process, [each for each in process.proved if each not in found], process.looked_at)
            news = [each for each in found if each not in process.proved and found[each] == process.suspected.get(each)]
            process.proved |= {each: max(found[each]) for each in news}
            process.suspected, process.ticks, process.looked_at = found, 0, batch.end
        else:
            process.ticks += batch.ticks
        if batch.is_last:
            self._end(self._processes.pop(batch.pid), [*process.proved], batch.end)
        return news

    def between(self, since: int, until: int) -> list[Deadlock]:
        lasting = (
            (each, start, until) for process in self._processes.values() for each, start in process.proved.items()
        )
        return [*{each: None for each, start, end in (*self._over, *lasting) if start < until and end > since}]

    def close(self, time: int) -> None:
        """Sampling has stopped, so nothing is known of the time after this."""
        while self._processes:
            _, process = self._processes.popitem()
            self._end(process, [*process.proved], time)

    def _end(self, process: _Process, deadlocks: list[Deadlock], time: int) -> None:
        self._over += [(each, process.proved.pop(each), time) for each in deadlocks]
        del self._over[:-_MAX_REMEMBERED]

    def _cycles_in(self, batch: Batch) -> dict[Deadlock, list[int]]:
        waiting = {each.tid: each for each in batch.samples if each.holder or (each.wait and each.wait.joined)}
        blockers = {tid: blocker for tid, each in waiting.items() if (blocker := blocker_of(each.wait, each.holder))}
        return {
            Deadlock(batch.pid, tuple(_thread_of(waiting[tid]) for tid in cycle)): [waiting[tid].time for tid in cycle]
            for cycle in cycles(blockers)
            if not self._wanted or any(self._wanted(tid, waiting[tid].name) for tid in cycle)
        }


def _thread_of(sample: Sample) -> DeadlockedThread:
    assert sample.wait
    return DeadlockedThread(sample.tid, sample.name or "", sample.wait.kind.name.lower(), sample.wait.on or "")
