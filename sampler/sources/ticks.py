"""CPU, wall and GIL time: from a helper's batches of ticks to weighted samples."""

from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

from attach.events import Batch, Frame, Labels, Sample, Stack
from attach.wire import STATE_NAMES, Mode, State
from sampler.model import ValueType
from sampler.sources.weights import CpuWeights, WallWeights

NATIVE = Stack(Frame("[native]"), None)
_MAX_REMEMBERED = 10_000

ThreadFilter = Callable[[int, str | None], bool]
Extract = Callable[[Mapping[str, object]], tuple[Any, Labels]]


class Weighed(NamedTuple):
    """What every source emits."""

    time: int
    thread: int
    stack: Stack
    labels: Labels
    values: tuple[int, ...]
    context: Any = None


class TickSource:
    def __init__(self, mode: Mode, wanted: ThreadFilter | None = None) -> None:
        time = ValueType("cpu" if mode == Mode.CPU else "wall", "nanoseconds")
        self.value_types, self.main = (ValueType("samples", "count"), time), 1
        self.extract: Extract | None = None
        self._mode, self._wanted = mode, wanted
        self._weights: dict[int, WallWeights] = {}
        self._labels: dict[tuple[Labels, int, str | None, int, Labels], Labels] = {}

    def weigh(self, batch: Batch, of_process: Labels, not_before: int) -> list[Weighed]:
        """A parked thread's sample keeps the time of its reading, but stands for this batch's ticks."""
        if batch.target not in self._weights:
            self._weights[batch.target] = CpuWeights() if self._mode == Mode.CPU else WallWeights()
        if len(self._labels) > _MAX_REMEMBERED:
            self._labels.clear()
        earliest, weighed = max(batch.start, not_before), []
        # A dropped sample takes its weight with it, so that its time is not charged to another.
        samples = [sample for sample in batch.samples if sample.ticks]
        for sample, weight in zip(samples, self._weights[batch.target].weigh(batch, samples), strict=True):
            if sample.drop or not (sample.stack or sample.state == State.RUNNING):
                continue
            if self._is_wanted(sample):
                time, stack = max(sample.time, earliest), sample.stack or NATIVE
                weighed.append(self._weighed(sample, time, stack, of_process, (sample.ticks, weight)))
        return weighed

    def _is_wanted(self, sample: Sample) -> bool:
        return not (self._wanted and sample.tid) or self._wanted(sample.tid, sample.name)

    def _weighed(self, sample: Sample, time: int, stack: Stack, of_process: Labels, values: tuple[int, int]) -> Weighed:
        context, labels = None, self._labels_of(sample, of_process)
        if self.extract:
            context, more = self.extract(sample.context)
            labels = tuple((dict(labels) | dict(more)).items()) if more else labels
        return Weighed(time, sample.tid, stack, labels, values, context)

    def forget(self, target: int) -> None:
        self._weights.pop(target, None)

    def forget_all(self) -> None:
        """Time that no sample has taken yet must not be charged to those after a pause."""
        self._weights.clear()
        self._labels.clear()

    def _labels_of(self, sample: Sample, of_process: Labels) -> Labels:
        key = (sample.labels, sample.tid, sample.name, sample.state, of_process)
        found = self._labels.get(key)
        if found is None:
            labels = {"thread_id": str(sample.tid)} if sample.tid else {}
            if sample.name is not None:
                labels["thread_name" if sample.tid else "task_name"] = sample.name
            if self._mode == Mode.WALL:
                labels["state"] = STATE_NAMES[sample.state]
            labels.update(of_process)
            labels.update(sample.labels)
            found = self._labels[key] = tuple(labels.items())
        return found
