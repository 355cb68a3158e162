"""Perf events: from a helper's batches of counter overflows to weighted samples."""

from collections.abc import Sequence

from stillframe.attach.cpython.stacks import Frame, Stack
from stillframe.attach.helper.messages import Batch
from stillframe.attach.helper.wire import Mode
from stillframe.sampler.model.data import SAMPLES, ValueType
from stillframe.sampler.sources.origin import Origin
from stillframe.sampler.sources.ticks import ThreadFilter, TickSource, WeightedSample

_UNATTRIBUTED = Stack(Frame("[unattributed]"), None)


class EventSource(TickSource):
    def __init__(self, name: str, wanted: ThreadFilter | None) -> None:
        super().__init__(Mode.EVENTS, wanted)
        self.value_types, self.main = (ValueType(name, "count"), SAMPLES), 0

    def weigh(self, batches: Sequence[tuple[Batch, Origin]], not_before: int) -> list[WeightedSample]:
        """The events of a dropped sample did happen, so they stay in the total, under `[unattributed]`."""
        self.has_descendants |= any(batch.samples and origin.root is not origin for batch, origin in batches)
        return [
            self._weighted(
                sample,
                max(sample.time, not_before),
                _UNATTRIBUTED if sample.drop else origin.stack_of(sample),
                origin.labels,
                (sample.events, int(not sample.drop)),
            )
            for batch, origin in batches
            for sample in batch.samples
            if sample.events and self._is_wanted(sample)
        ]
