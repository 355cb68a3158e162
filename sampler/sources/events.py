"""Events that the kernel counts: from a helper's batches of overflows to weighted samples."""

from attach.events import Batch, Frame, Labels, Stack
from attach.wire import Mode
from sampler.model import ValueType
from sampler.sources.ticks import NATIVE, ThreadFilter, TickSource, Weighed

_UNATTRIBUTED = Stack(Frame("[unattributed]"), None)


class EventSource(TickSource):
    def __init__(self, name: str, wanted: ThreadFilter | None) -> None:
        super().__init__(Mode.EVENTS, wanted)
        self.value_types, self.main = (ValueType(name, "count"), ValueType("samples", "count")), 0

    def weigh(self, batch: Batch, of_process: Labels, not_before: int) -> list[Weighed]:
        """The events of a dropped sample did happen, so they stay in the total, under no stack."""
        return [
            self._weighed(
                sample,
                max(sample.time, not_before),
                _UNATTRIBUTED if sample.drop else sample.stack or NATIVE,
                of_process,
                (sample.runtime, int(not sample.drop)),
            )
            for sample in batch.samples
            if sample.runtime and self._is_wanted(sample)
        ]
