"""CPU, wall and GIL time: from a helper's batches of ticks to weighted samples."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

from stillframe.attach.cpython.stacks import Labels, Stack
from stillframe.attach.helper.messages import Batch, Sample
from stillframe.attach.helper.wire import STATE_NAMES, Mode, Role, State
from stillframe.attach.waits.words import IDLE, labelled
from stillframe.sampler.model.data import SAMPLES, ValueType
from stillframe.sampler.sources.origin import START_UP, UNSAMPLED, Gap, Origin
from stillframe.sampler.sources.weights import Account, CpuLedger, WallClock

_MAX_CACHED_THREADS = 10_000
# Looking up an enum's member for each sample would be slow.
_UNREAD, _WALL_MODE, _CPU_MODE = Role.UNREAD.value, Mode.WALL, Mode.CPU
_WALL, _CPU = ValueType("wall", "nanoseconds"), ValueType("cpu", "nanoseconds")

ThreadFilter = Callable[[int, str | None], bool]
Extract = Callable[[Mapping[str, object]], tuple[Any, Labels]]


class WeightedSample(NamedTuple):
    """A sample with its values, as a source hands it to the recorder."""

    time: int
    thread: int
    stack: Stack
    labels: Labels
    values: tuple[int, ...]
    context: Any = None
    gap: Gap | None = None  # set if this is not a real sample, but time for which no sample stands


class _ThreadLabels:
    """Adds a thread's own labels to a sample's. The last result is cached, as most samples repeat the labels."""

    def __init__(self, own: dict[str, str]) -> None:
        self._own = own
        self.latest: Labels | None = None
        self.all: Labels = ()

    def add(self, labels: Labels) -> None:
        merged = self._own.copy()
        merged.update(labels)
        self.latest, self.all = labels, tuple(merged.items())


class _Parked(NamedTuple):
    """What a sleeper's reading has become. The same reading comes again in every batch, and has the same time."""

    time: int
    of_process: Labels
    place: tuple[Stack, Labels]


class TickSource:
    def __init__(self, mode: Mode, wanted: ThreadFilter | None = None) -> None:
        times = {Mode.CPU: (_CPU,), Mode.WALL: (_WALL, _CPU)}.get(mode, (_WALL,))
        self.value_types: tuple[ValueType, ...] = (SAMPLES, *times)
        self.main = 1
        self.extract: Extract | None = None
        self.has_descendants = False  # some time has been given to one
        self._mode, self._wanted = Mode(mode), wanted
        self._clock, self._ledger = WallClock(), CpuLedger()
        self._labels: dict[tuple[int, str | None, int, Labels], _ThreadLabels] = {}
        self._parked: dict[int, _Parked] = {}  # by thread

    def weigh(self, batches: Sequence[tuple[Batch, Origin]], not_before: int) -> list[WeightedSample]:
        """Weighs the batches of one round. Every nanosecond goes to a sample or under `[unsampled]`."""
        if len(self._labels) > _MAX_CACHED_THREADS:
            self._labels.clear()
            self._parked.clear()
        intervals = [self._clock.interval(batch) for batch, _ in batches]
        shares, unsampled = self._ledger.share(batches, intervals)
        samples: list[WeightedSample] = []
        for (batch, origin), interval, cpus in zip(batches, intervals, shares, strict=True):
            before = len(samples)
            samples += self._of_batch(batch, origin, interval, cpus, max(batch.start, not_before))
            self.has_descendants |= len(samples) > before and origin.root is not origin
        end = max((batch.end - 1 for batch, _ in batches), default=0)
        return samples + self._of_unsampled(unsampled, max(end, not_before))

    def pending(self, time: int) -> list[WeightedSample]:
        """The CPU time that is still waiting for a sample, as unsampled time."""
        return self._of_unsampled(self._ledger.accounts.values(), time)

    def write_off(self, time: int) -> list[WeightedSample]:
        """Gives up the pending time as unsampled for good, so that it is not charged to later samples."""
        samples, self._ledger = self.pending(time), CpuLedger()
        return samples

    def reset(self) -> None:
        self._clock = WallClock()
        self._labels.clear()
        self._parked.clear()

    def _values(self, count: int, wall: int, cpu: int) -> tuple[int, ...]:
        if self._mode is _WALL_MODE:
            return count, wall, cpu
        return count, cpu if self._mode is _CPU_MODE else wall

    def _of_batch(
        self, batch: Batch, origin: Origin, interval: float, cpus: list[int], earliest: int
    ) -> Iterator[WeightedSample]:
        """A parked thread's sample keeps the time of its reading, but stands for this batch's ticks."""
        missed, stall = [0.0, 0.0], batch.stalled / batch.ticks if batch.ticks else 0
        for sample, cpu in zip(batch.samples, cpus, strict=True):
            ticks = sample.ticks
            if not ticks or (self._wanted and not self._is_wanted(sample)):
                continue
            time = sample.time if sample.time > earliest else earliest
            wall = round(ticks * interval) if sample.tid else sample.duration
            if sample.role == _UNREAD and sample.time <= origin.starting_until:
                first = sample._replace(name="MainThread")
                yield self._weighted(first, time, START_UP, origin.labels, self._values(1, wall, cpu))
            elif sample.role == _UNREAD:
                stack, gap = origin.unread(batch)
                yield from self._gap(time, stack, origin, gap, wall * (gap == Gap.NOT_YET_READ), cpu)
            elif sample.drop:
                yield from self._gap(time, UNSAMPLED, origin, Gap.DROPPED, wall, cpu)
            elif sample.stack or sample.state == State.RUNNING:
                values, last = self._values(ticks, wall, cpu), self._parked.get(sample.tid)
                if last and last.time == sample.time and last.of_process is origin.labels:
                    weighted = tuple.__new__(WeightedSample, (time, sample.tid, *last.place, values, None, None))
                else:
                    weighted = self._weighted(sample, time, origin.stack_of(sample), origin.labels, values)
                    if sample.time < batch.start and sample.tid and not self.extract:
                        self._parked[sample.tid] = _Parked(sample.time, origin.labels, weighted[2:4])
                yield weighted
                if stall and sample.tid:
                    missed[IDLE in weighted.labels] += ticks * stall
        # The share of the idle threads is set aside with their samples, or it would drown that of the others.
        end = max(batch.end - 1, earliest)
        for wall_time, more in zip(missed, ((), (IDLE,)), strict=True) if stall else ():
            for each in self._gap(end, UNSAMPLED, origin, Gap.MISSED, round(wall_time), 0):
                yield each._replace(labels=each.labels + more)

    def _of_unsampled(self, unsampled: Iterable[Account], time: int) -> list[WeightedSample]:
        """Unsampled time belongs to no thread, so a filter on threads leaves it out."""
        samples: list[WeightedSample] = []
        for account in () if self._wanted else unsampled:
            origin, batch = account.origin, account.batch
            is_read = origin.is_python and origin.gap in (None, Gap.NOT_YET_READ)
            stack, gap = origin.unread(batch) if batch and not is_read else (UNSAMPLED, Gap.MISSED)
            samples += self._gap(time, stack, origin, gap, 0, account.owed)
            self.has_descendants |= origin.root is not origin
        return samples

    def _gap(self, time: int, stack: Stack, origin: Origin, gap: Gap, wall: int, cpu: int) -> list[WeightedSample]:
        values = self._values(0, wall, cpu)
        return [WeightedSample(time, 0, stack, origin.labels, values, gap=gap)] if any(values) else []

    def _is_wanted(self, sample: Sample) -> bool:
        return not (self._wanted and sample.tid) or self._wanted(sample.tid, sample.name)

    def _weighted(
        self, sample: Sample, time: int, stack: Stack, of_process: Labels, values: tuple[int, ...]
    ) -> WeightedSample:
        key = (sample.tid, sample.name, sample.state, of_process)
        thread = self._labels.get(key) or self._labels.setdefault(key, self._labels_of_thread(*key))
        own = sample.labels
        if sample.wait:
            own = labelled(own, stack, sample.wait, sample.holder, not sample.tid)
        if thread.latest is not own:
            thread.add(own)
        context, labels = None, thread.all
        if self.extract:
            context, more = self.extract(sample.context)
            labels = tuple((dict(labels) | dict(more)).items()) if more else labels
        return tuple.__new__(WeightedSample, (time, sample.tid, stack, labels, values, context, None))

    def _labels_of_thread(self, tid: int, name: str | None, state: int, of_process: Labels) -> _ThreadLabels:
        labels = {"thread_id": str(tid)} if tid else {}
        if name is not None:
            labels["thread_name" if tid else "task_name"] = name
        if self._mode == Mode.WALL:
            labels["state"] = STATE_NAMES[state]
        return _ThreadLabels(labels | dict(of_process))
