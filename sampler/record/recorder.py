"""Overlapping spans of time over one ring: what each recording holds."""

import time
from collections import Counter
from collections.abc import Sequence

from stillframe.attach.cpython.stacks import Labels
from stillframe.attach.helper.messages import Batch
from stillframe.sampler.model.data import ProfileData, Timed
from stillframe.sampler.model.facts import Facts
from stillframe.sampler.record.ring import Dropped, Ring
from stillframe.sampler.record.tally import Tally, by_cause
from stillframe.sampler.record.totals import Linked, Totals
from stillframe.sampler.sources.ticks import Weighed

_NEVER = 1 << 63
_CLOCK_STEP = 50_000_000


class Span:
    """A recording, as the recorder knows it."""

    def __init__(self, start: int, older: Totals | None) -> None:
        self.start = start
        self.older = older  # what the ring has let go, if the recording keeps its totals
        self.tally = Tally()


class Recorder:
    def __init__(self, blank: ProfileData, capacity: int, counts_events: bool = False) -> None:
        """Its profiles have the value types and period of `blank`."""
        self.spans: list[Span] = []
        self.ring = Ring(capacity, self._spill)
        self.tally = Tally()
        self._blank = blank
        self._offset = 0
        self._counted, self._counts_events = blank.count_index or 0, counts_events

    def _epoch(self) -> int:
        """The wall clock less the monotonic one. It is kept unless the clock was set, so that cuts meet exactly."""
        if abs((offset := time.time_ns() - time.monotonic_ns()) - self._offset) > _CLOCK_STEP:
            self._offset = offset
        return self._offset

    def open(self, start: int, keep_totals: bool) -> Span:
        """Every sample before `start` has been taken already, and none from then on."""
        self.spans.append(Span(start, Totals(self._blank.without_samples()) if keep_totals else None))
        return self.spans[-1]

    def close(self, *spans: Span) -> None:
        self.spans = [span for span in self.spans if span not in spans]
        if self.spans:
            self.ring.discard_before(self.spans[0].start)
        else:
            self.ring.purge()

    def take(self, batches: Sequence[Batch], samples: list[Weighed]) -> None:
        news = Tally()
        news.count(batches, samples, self._counted, self._blank.main)
        for tally in (self.tally, *(span.tally for span in self.spans)):
            tally.add(news)
        if self.spans and self.ring.capacity:
            drops = [
                Dropped(each.time, each.drop, each.ticks) for batch in batches for each in batch.samples if each.drop
            ]
            self.ring.add_samples(samples, drops)
            return
        for sample in samples:
            self._spill(sample.time, sample.stack, sample.labels, sample.values)
            self.ring.lost_until = max(self.ring.lost_until, sample.time)

    def mark(self, name: str, start: int, end: int | None, payload: str) -> None:
        if self.spans and start >= self.spans[0].start:
            self.ring.add_marker(name, start, end, payload, time.monotonic_ns())

    def _spill(self, at: int, stack: Linked, labels: Labels, values: tuple[int, ...]) -> None:
        for span in self.spans:
            if span.older and at >= span.start:
                span.older.add(stack, labels, values)

    def profile(
        self,
        span: Span,
        end: int,
        rate: float,
        since: int = 0,
        until: int | None = None,
        waiting: Sequence[Weighed] = (),
    ) -> ProfileData:
        """All of the span, whose samples have come up to `end`; or the part that the ring has of a window in it.

        `waiting` is time that a later sample may yet stand for.
        """
        start, ring = max(span.start, since), self.ring
        is_whole = start == span.start and until is None
        older = span.older if is_whole else None
        profile = older.profile() if older else self._blank.without_samples()
        profile.markers, has_lost_start = [], not older and max(ring.lost_until, ring.marker_lost_at) >= start
        # Batches overlap in time, so the ring may still have a part of what came before the latest loss.
        first = start if older else max(start, ring.lost_until + 1)
        drops = ring.export(profile, first, start, _NEVER if until is None else until)
        for each in waiting if until is None else ():
            stack = 0
            for frame in reversed([*each.stack]):
                stack = profile.call(stack, *frame)
            if older and not profile.timeline:  # it keeps sums only
                profile.add(stack, profile.label_set(each.labels), each.values)
            else:
                profile.add_timed(Timed(each.time, 0, stack, profile.label_set(each.labels), each.values, None))
        profile.clock_start, profile.duration = first, max(min(end, _NEVER if until is None else until) - first, 0)
        profile.start_time = first + self._epoch()

        if is_whole and not has_lost_start:
            facts = span.tally.facts(None if self._counts_events else rate)
        else:
            causes: Counter[int] = Counter()
            for drop in drops:
                causes[drop.cause] += drop.ticks
            facts = Facts(taken=sum(each.values[self._counted] for each in profile.timeline), drops=by_cause(causes))
        profile.facts = facts._replace(
            lost_start=first - start if has_lost_start else None,
            lost_markers=bool(older) and ring.marker_lost_at >= start,
            folded_keys=older.folded_keys if older else (),
        )
        return profile
