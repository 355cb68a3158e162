"""How much time each sample stands for. Weights come from measured time, never the nominal rate."""

from collections import Counter

from attach.events import Batch, Sample

_PRIOR = 10  # samples' worth of trust in the process's average, before a thread's own record counts
_MEMORY = 200  # samples, after which a thread's record fades
_MAX_THREADS = 10_000


class WallWeights:
    """Each tick stands for an equal share of its batch's time. Suspended tasks come with their weights."""

    def __init__(self) -> None:
        self._unticked = 0
        self._interval = 0.0

    def _measure(self, batch: Batch) -> float:
        self._unticked += batch.end - batch.start
        if batch.ticks:
            self._interval = self._unticked / batch.ticks
            self._unticked = 0
        return self._interval

    def weigh(self, batch: Batch, samples: list[Sample]) -> list[int]:
        interval = self._measure(batch)
        return [round(sample.ticks * interval) if sample.tid else sample.runtime for sample in samples]


class _Record:
    """How much CPU time the kernel counted for each of a thread's recent samples."""

    def __init__(self, runtime: int) -> None:
        self.runtime = runtime
        self.cpu = self.samples = 0.0


class CpuWeights(WallWeights):
    """The CPU time that the kernel counted for the process is shared among those caught running.

    A thread that is often preempted is caught more often than it runs, so each thread's share follows
    its own counter. One with few samples, such as a short-lived one, is taken to be average: charging
    it only what its counter showed would lose the time of all those that were never caught.
    """

    def __init__(self) -> None:
        super().__init__()
        self._owed = 0
        self._threads: dict[int, _Record] = {}

    def weigh(self, batch: Batch, samples: list[Sample]) -> list[int]:
        interval = self._measure(batch)
        self._owed += batch.cpu or 0
        if not samples:
            return []
        if batch.cpu is None:  # the process took its clock with it
            return [round(interval)] * len(samples)
        owed, self._owed = self._owed, 0
        counts = Counter(sample.tid for sample in samples)
        latest = {sample.tid: sample.runtime for sample in samples}
        first = {sample.tid: sample.runtime for sample in reversed(samples)}
        if len(self._threads) > _MAX_THREADS:
            self._threads.clear()
        average = owed / len(samples)
        shares = {tid: self._share(tid, counts[tid], first[tid], latest[tid], average) for tid in counts}
        scale = owed / (sum(shares[tid] * count for tid, count in counts.items()) or 1)
        return [round(shares[sample.tid] * scale) for sample in samples]

    def _share(self, tid: int, count: int, first: int, latest: int, average: float) -> float:
        record = self._threads.get(tid)
        if record is None or record.runtime > first:
            record = self._threads[tid] = _Record(first)
            count -= 1
        fade = _MEMORY / (_MEMORY + count)
        record.cpu = record.cpu * fade + latest - record.runtime
        record.samples = record.samples * fade + count
        record.runtime = latest
        return (record.cpu + _PRIOR * average) / (record.samples + _PRIOR)
