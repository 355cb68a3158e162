"""What a recording took, dropped and cost the target."""

from collections import Counter
from collections.abc import Sequence

from stillframe.attach.helper.messages import Batch
from stillframe.attach.helper.wire import Drop, Role, State
from stillframe.sampler.model.facts import Facts
from stillframe.sampler.record.time_in_c import TimeInC
from stillframe.sampler.sources.origin import Gap
from stillframe.sampler.sources.ticks import WeightedSample

_RUNNING, _UNREAD = State.RUNNING.value, Role.UNREAD.value


def by_cause(drops: Counter[int]) -> dict[str, int]:
    return {Drop(cause).name.lower(): count for cause, count in drops.items() if count}


class Tally:
    """Running counts, from which a profile's facts are made. Times are in nanoseconds."""

    def __init__(self) -> None:
        self.taken = self.ticks = self.gil_ticks = self.skipped_ticks = self.held = self.longest_hold = 0
        self._late = self._ticked_time = self._events = self._total = 0
        self.drops: Counter[int] = Counter()
        self.unsampled: Counter[Gap] = Counter()  # in the profile's main value, as `_total` is
        self._in_c = TimeInC()
        self._holds: Counter[int] = Counter()  # a histogram in microseconds, rounded to two significant digits

    def count(self, batches: Sequence[Batch], samples: Sequence[WeightedSample], count_index: int, main: int) -> None:
        """`count_index` and `main` are the indices of a sample's count and of its main value."""
        for each in samples:
            self.taken += each.values[count_index]
            self._total += each.values[main]
            if each.gap:
                self.unsampled[each.gap] += each.values[main]
        for batch in batches:
            self.ticks += batch.ticks
            self.skipped_ticks += batch.skipped_ticks
            self._late += batch.late_samples
            self._events += batch.events
            self._ticked_time += batch.end - batch.start
            for sample in batch.samples:
                if sample.drop:
                    self.drops[sample.drop] += sample.ticks
                elif sample.holds_gil:
                    self.gil_ticks += sample.ticks
                if sample.state == _RUNNING and sample.role != _UNREAD and not sample.drop:
                    self._in_c.count(sample)
                if hold := sample.hold:
                    self.held += hold
                    self.longest_hold = max(self.longest_hold, hold)
                    micros = hold // 1000
                    self._holds[micros if micros < 100 else round(micros, 2 - len(str(micros)))] += 1

    def add(self, other: "Tally") -> None:
        longest = max(self.longest_hold, other.longest_hold)
        for name, value in vars(other).items():
            if isinstance(value, Counter):
                vars(self)[name].update(value)  # a Counter's `+=` would scan all of its own keys
            else:
                vars(self)[name] += value
        self.longest_hold = longest

    def _hold_percentile(self, share: float) -> int:
        rank = share * self._holds.total()
        for micros, count in sorted(self._holds.items()):
            if (rank := rank - count) <= 0:
                return min(1000 * micros, self.longest_hold)
        return 0

    def facts(self, rate_asked: float | None) -> Facts:
        """`rate_asked` is None for a perf event, which has the kernel's count in place of a rate."""
        facts = Facts(
            taken=self.taken,
            drops=by_cause(self.drops),
            total=self._total,
            unsampled={gap.name.lower(): time for gap, time in self.unsampled.items()},
            late=self._late,
            skipped_ticks=self.skipped_ticks,
            stops=self._holds.total(),
            held=self.held,
            longest_hold=self.longest_hold,
            hold_percentiles=(self._hold_percentile(0.5), self._hold_percentile(0.99)),
        )
        if rate_asked is None:
            return facts._replace(counted=self._events)
        rate = 1e9 * self.ticks / self._ticked_time if self._ticked_time else 0.0  # for each process, while attached
        return facts._replace(
            rates_asked=(rate_asked,),
            rate=round(rate, 3),
            ticked_time=self._ticked_time,
            samples_in_c=self._in_c.samples,
        )
