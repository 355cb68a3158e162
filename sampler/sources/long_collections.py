"""Markers for long garbage collections, from the samples that were taken in them."""

from stillframe.attach.helper.messages import Batch, Sample
from stillframe.sampler.model.data import Marker
from stillframe.sampler.model.frames import COLLECTION_MARKER
from stillframe.sampler.sources.ticks import ThreadFilter

# A collection is long if its first and last samples are this many nanoseconds apart. Its marker runs between the two,
# so it never claims more time than the collection took.
LONG = 50_000_000
_FORGOTTEN_AFTER = 10_000_000_000  # nanoseconds without a sample; its thread may have ended


class LongCollections:
    def __init__(self, wanted: ThreadFilter | None = None) -> None:
        self._wanted = wanted
        # By thread: the number of the collection that its last sample was in, and the marker so far.
        self._open: dict[int, tuple[int, Marker]] = {}

    def take(self, batch: Batch, not_before: int) -> list[Marker]:
        """Returns the long collections that are over."""
        over: list[Marker] = []
        for sample in batch.samples:
            if (sample.collection or sample.tid in self._open) and sample.ticks and not sample.drop:
                number, marker = self._open.pop(sample.tid, (0, None))
                if marker and number != sample.collection:
                    over.append(marker)
                    marker = None
                if sample.collection and (not self._wanted or self._wanted(sample.tid, sample.name)):
                    first = max(sample.time, not_before)
                    last = max(first, sample.seen_at)
                    marker = marker or Marker(COLLECTION_MARKER, first, last, _payload(sample, batch))
                    self._open[sample.tid] = sample.collection, marker._replace(end=last)
        silent = [tid for tid, (_, marker) in self._open.items() if _end(marker) < batch.end - _FORGOTTEN_AFTER]
        return _long([*over, *(self._open.pop(tid)[1] for tid in silent)])

    def pending(self) -> list[Marker]:
        """The long collections that may still be running, as far as they have been seen."""
        return _long([marker for _, marker in self._open.values()])

    def close(self) -> list[Marker]:
        """Like `pending`, but later samples of these collections start new markers."""
        markers, self._open = self.pending(), {}
        return markers


def _payload(sample: Sample, batch: Batch) -> dict[str, object]:
    generation = {"0": 0, "1": 1, "2": 2}.get(dict(sample.labels).get("gc_generation", ""))
    facts = {"generation": generation, "thread": sample.name, "thread_id": sample.tid, "pid": batch.pid}
    return {key: value for key, value in facts.items() if value is not None}


def _end(marker: Marker) -> int:
    return marker.end or marker.start


def _long(markers: list[Marker]) -> list[Marker]:
    return [marker for marker in markers if _end(marker) - marker.start >= LONG]
