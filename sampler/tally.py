"""What a recording took, dropped and cost the target."""

from collections import Counter
from collections.abc import Sequence

from attach.events import Batch
from attach.wire import Drop
from sampler.sources.origin import Gap
from sampler.sources.ticks import Weighed

_TOO_MUCH = 0.1
# What happened, and what to do if it happens much.
_DROPS = {
    Drop.TORN: ("stopped in the middle of an update", "Report this, unless a compiler such as Nuitka made that code"),
    Drop.UNSTEADY: ("changed while it was read without a stop", "Leave out --nonblocking, if you gave it"),
    Drop.REFUSED: ("could not be stopped, as under another tracer", "`stillframe doctor --pid PID` names the obstacle"),
    Drop.LATE: ("did not stop in time", "Record for longer, or give the target more CPU"),
    Drop.MOVED: ("had moved on from the event", "A higher --every leaves more time for each"),
    Drop.OUT_OF_REACH: (
        "could not be held without risking a descendant's setuid privileges",
        "Give stillframe CAP_SYS_PTRACE, or the target's CPUs",
    ),
}
_GAPS = {
    Gap.MISSED: ("no tick fell on it", "Raise --rate or --duration, and give stillframe CPU time of its own"),
    Gap.DROPPED: ("its samples were dropped", ""),
    Gap.NOT_YET_READ: (
        "new Python processes used it before they could be attached to",
        "Profile a longer run of them, or start them by fork",
    ),
    Gap.UNREADABLE: ("processes that could not be read used it", "See the warnings about them"),
    Gap.NOT_PYTHON: ("programs that are not Python used it", "--no-subprocesses leaves them out"),
}


def describe_counts(taken: int, drops: Counter[int]) -> list[str]:
    causes = [f"dropped: {count} {_DROPS[Drop(cause)][0]}" for cause, count in drops.most_common() if count]
    return [f"samples: {taken} taken, {drops.total()} dropped", *causes]


class Tally:
    """Times are in nanoseconds."""

    def __init__(self) -> None:
        self.taken = self.ticks = self.gil_ticks = self.skipped_ticks = self.held = self.longest_hold = 0
        self._late = self._ticked_time = self._counted = self._total = 0
        self.drops: Counter[int] = Counter()
        self.unsampled: Counter[Gap] = Counter()  # in the profile's main value, as `_total` is
        self._holds: Counter[int] = Counter()  # by microsecond, to two digits from 100 up

    def count(self, batches: Sequence[Batch], weighed: Sequence[Weighed], counted: int, main: int) -> None:
        """`counted` and `main` say which of a sample's values those are."""
        for each in weighed:
            self.taken += each.values[counted]
            self._total += each.values[main]
            if each.gap:
                self.unsampled[each.gap] += each.values[main]
        for batch in batches:
            self.ticks += batch.ticks
            self.skipped_ticks += batch.skipped_ticks
            self._late += batch.late_samples
            self._counted += batch.counted
            self._ticked_time += batch.end - batch.start
            for sample in batch.samples:
                if sample.drop:
                    self.drops[sample.drop] += sample.ticks
                elif sample.holds_gil:
                    self.gil_ticks += sample.ticks
                if hold := sample.hold:
                    self.held += hold
                    self.longest_hold = max(self.longest_hold, hold)
                    micros = hold // 1000
                    self._holds[micros if micros < 100 else round(micros, 2 - len(str(micros)))] += 1

    def add(self, other: "Tally") -> None:
        longest = max(self.longest_hold, other.longest_hold)
        for name, value in vars(other).items():
            vars(self)[name] += value
        self.longest_hold = longest

    @property
    def dropped(self) -> int:
        return self.drops.total()

    @property
    def rate(self) -> float:
        """Ticks a second, for each process while it was attached."""
        return 1e9 * self.ticks / self._ticked_time if self._ticked_time else 0.0

    def hold_percentile(self, share: float) -> int:
        rank = share * self._holds.total()
        for micros, count in sorted(self._holds.items()):
            if (rank := rank - count) <= 0:
                return min(1000 * micros, self.longest_hold)
        return 0

    def _shortfall(self, has_times: bool) -> list[str]:
        """The largest cause and its remedy, if over a tenth is missing."""
        dropped = self.dropped / (self.dropped + self.taken or 1)
        unsampled = self.unsampled.total() / (self._total or 1) if has_times else 0
        if max(dropped, unsampled) <= _TOO_MUCH:
            return []
        if unsampled > _TOO_MUCH and (gap := self.unsampled.most_common(1)[0][0]) != Gap.DROPPED:
            cause, remedy = _GAPS[gap]
            return [f"incomplete: {unsampled:.0%} of the time is [unsampled], mostly because {cause}. {remedy}."]
        cause, remedy = _DROPS[Drop(self.drops.most_common(1)[0][0])]
        return [f"incomplete: {dropped:.0%} of the samples were dropped, mostly because the thread {cause}. {remedy}."]

    def describe(self, rate_asked: float | None) -> list[str]:
        """The same lines stand in the closing summary and in the profile's comments. Events have no rate."""
        lines = [*self._shortfall(rate_asked is not None), *describe_counts(self.taken, self.drops)]
        for gap, time in self.unsampled.most_common():
            if 1000 * time >= self._total > 0:
                lines.append(f"unsampled: {time / self._total:.1%} of the time, as {_GAPS[gap][0]}")
        if rate_asked is None:
            lines.append(f"counted: {self._counted} events by the kernel")
        else:
            lines.append(f"rate: {self.rate:.1f} Hz achieved, {rate_asked:g} Hz asked")
        if self.skipped_ticks:
            lines.append(f"slowed: {self.skipped_ticks} ticks were skipped, as holds were longer than --max-hold")
        if (late := min(self._late / (self.taken or 1), 1)) > _TOO_MUCH:
            lines.append(
                f"late: {late:.0%} of the samples were taken late, so shares may be far off. Let stillframe run on "
                "the target's CPUs, with at least a quarter of its CPU request or weight."
            )
        if not self._holds:
            return [*lines, "held: never, no thread was stopped"]
        median, high = self.hold_percentile(0.5), self.hold_percentile(0.99)
        return [
            *lines,
            f"held: {self.held / 1e6:.1f} ms in {self._holds.total()} stops (median {median // 1000} us, "
            f"99th percentile {high // 1000} us, longest {self.longest_hold // 1000} us)",
        ]
