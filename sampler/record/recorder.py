"""Keeps the samples of overlapping recordings in one ring, and makes a profile of any of them."""

import time
from collections.abc import Sequence

from stillframe.attach.cpython.stacks import Labels
from stillframe.attach.helper.messages import Batch
from stillframe.sampler.model.data import ProfileData, Timed
from stillframe.sampler.model.facts import Facts
from stillframe.sampler.model.hangs import Stalls, stalls_of
from stillframe.sampler.record.ring import Dropped, Ring
from stillframe.sampler.record.tally import Tally, by_cause
from stillframe.sampler.record.totals import Linked, Totals
from stillframe.sampler.sources.stalls import Stall
from stillframe.sampler.sources.ticks import WeightedSample

_NEVER = 1 << 63
_CLOCK_STEP = 50_000_000  # nanoseconds; a larger change in the clocks' offset means that the wall clock was set


class OpenRecording:
    """The recorder's side of a recording, from its start until it is stopped or cut."""

    def __init__(self, start: int, totals: Totals | None) -> None:
        self.start = start
        self.totals = totals  # the sums of the samples that the ring has evicted, if the recording keeps them
        self.tally = Tally()
        self.stalls: Stalls | None = None  # the sum of those that are over


class Recorder:
    def __init__(self, blank: ProfileData, capacity: int, rate: float | None = None) -> None:
        """Profiles get the value types and period of `blank`. `rate` is the one asked for; a perf event has none."""
        self.recordings: list[OpenRecording] = []
        self.ring = Ring(capacity, self._spill)
        self.tally = Tally()
        self._blank = blank
        self._offset = 0
        self._count_index, self._rate = blank.count_index or 0, rate

    def _clock_offset(self) -> int:
        """The wall clock minus the monotonic one. It changes only if the clock is set, so that cuts meet exactly."""
        if abs((offset := time.time_ns() - time.monotonic_ns()) - self._offset) > _CLOCK_STEP:
            self._offset = offset
        return self._offset

    def open(self, start: int, keep_totals: bool) -> OpenRecording:
        """The caller must have handed in every sample from before `start`, and no later one."""
        self.recordings.append(OpenRecording(start, Totals(self._blank.without_samples()) if keep_totals else None))
        return self.recordings[-1]

    def close(self, *recordings: OpenRecording) -> None:
        self.recordings = [recording for recording in self.recordings if recording not in recordings]
        if self.recordings:
            self.ring.discard_before(self.recordings[0].start)
        else:
            self.ring.purge()

    def take(self, batches: Sequence[Batch], samples: list[WeightedSample]) -> None:
        added = Tally()
        added.count(batches, samples, self._count_index, self._blank.main)
        for tally in (self.tally, *(recording.tally for recording in self.recordings)):
            tally.add(added)
        if self.recordings and self.ring.capacity:
            dropped = (each for batch in batches for each in batch.samples if each.drop)
            self.ring.add_samples(samples, [Dropped(each.time, each.drop, each.ticks) for each in dropped])
            return
        for sample in samples:
            self._spill(sample.time, sample.stack, sample.labels, sample.values)
            self.ring.lost_until = max(self.ring.lost_until, sample.time)

    def mark(self, name: str, start: int, end: int | None, payload: str) -> None:
        if self.recordings and start >= self.recordings[0].start:
            self.ring.add_marker(name, start, end, payload, time.monotonic_ns())

    def add_stalls(self, stalls: Sequence[Stall]) -> None:
        for recording in self.recordings if stalls else ():
            recording.stalls = stalls_of([recording.stalls, *(each.summed(recording.start, _NEVER) for each in stalls)])
        for stall in stalls if self.recordings and self.ring.capacity else ():
            self.ring.add_stall(stall)

    def _spill(self, at: int, stack: Linked, labels: Labels, values: tuple[int, ...]) -> None:
        for recording in self.recordings:
            if recording.totals and at >= recording.start:
                recording.totals.add(stack, labels, values)

    def profile(
        self,
        recording: OpenRecording,
        end: int,
        since: int = 0,
        until: int | None = None,
        pending: Sequence[WeightedSample] = (),
        lasting: Sequence[Stall] | None = None,
    ) -> ProfileData:
        """The whole recording up to `end`, or as much of the window from `since` to `until` as the ring still has.

        `pending` is CPU time that has no sample yet. It is shown as unsampled, though a later sample may stand for it.
        `lasting` are the stalls that are not over, or None if none are looked for.
        """
        start, stop, ring = max(recording.start, since), _NEVER if until is None else until, self.ring
        is_whole = start == recording.start and until is None
        totals = recording.totals if is_whole else None
        profile = totals.profile() if totals else self._blank.without_samples()
        profile.markers, has_lost_start = [], not totals and max(ring.lost_until, ring.marker_lost_at) >= start
        # Batches overlap in time, so the ring may still have a part of what came before the latest loss.
        first = start if totals else max(start, ring.lost_until + 1)
        drops = ring.export(profile, first, start, stop)
        for each in pending if until is None else ():
            stack = profile.stack_of(profile.location(*frame) for frame in reversed([*each.stack]))
            if totals and not profile.timeline:  # the recording keeps only sums
                profile.add(stack, profile.label_set(each.labels), each.values)
            else:
                profile.add_timed(Timed(each.time, 0, stack, profile.label_set(each.labels), each.values))
        profile.clock_start, profile.duration = first, max(min(end, stop) - first, 0)
        profile.start_time = first + self._clock_offset()

        stalls = [] if lasting is None else [*ring.stalls(), *lasting]
        profile.markers += (each.marker(first, stop) for each in stalls if ring.capacity and each.overlaps(first, stop))
        if is_whole and not has_lost_start:
            facts, over, stalls = recording.tally.facts(self._rate), recording.stalls, [*(lasting or ())]
        else:
            facts = Facts(taken=sum(each.values[self._count_index] for each in profile.timeline), drops=by_cause(drops))
            over = None
        profile.facts = facts._replace(
            stalls=stalls_of([over, *(each.summed(first, stop) for each in stalls)]),
            lost_start=first - start if has_lost_start else None,
            lost_markers=bool(totals) and ring.marker_lost_at >= start,
            folded_keys=totals.folded_keys if totals else (),
        )
        return profile
