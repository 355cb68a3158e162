"""What a recording took, dropped and cost the target."""

from collections import Counter

from attach.events import Batch
from attach.wire import Drop

_CAUSES = {
    Drop.TORN: "stopped in the middle of an update",
    Drop.UNSTEADY: "changed while it was read without a stop",
    Drop.REFUSED: "could not be stopped, as under another tracer",
    Drop.LATE: "did not stop in time",
    Drop.MOVED: "had moved on from the event",
}


def describe_counts(taken: int, drops: Counter[int]) -> list[str]:
    causes = [f"dropped: {count} {_CAUSES[Drop(cause)]}" for cause, count in drops.most_common() if count]
    return [f"samples: {taken} taken, {drops.total()} dropped", *causes]


class Tally:
    """Times are in nanoseconds."""

    def __init__(self) -> None:
        self.taken = 0
        self.drops: Counter[int] = Counter()
        self.held = self.longest_hold = 0
        self._holds: Counter[int] = Counter()  # by microsecond, to two digits from 100 up
        self.ticks = self.gil_ticks = self._ticked_time = self._counted = 0

    def count(self, batch: Batch, taken: int) -> None:
        self.taken += taken
        self.ticks += batch.ticks
        self._counted += batch.cpu or 0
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

    def describe(self, rate_asked: float | None) -> list[str]:
        """The same lines stand in the closing summary and in the profile's comments. Events have no rate."""
        lines = describe_counts(self.taken, self.drops)
        if rate_asked is None:
            lines.append(f"counted: {self._counted} events by the kernel")
        else:
            lines.append(f"rate: {self.rate:.1f} Hz achieved, {rate_asked:g} Hz asked")
        if not self._holds:
            return [*lines, "held: never, no thread was stopped"]
        median, high = self.hold_percentile(0.5), self.hold_percentile(0.99)
        return [
            *lines,
            f"held: {self.held / 1e6:.1f} ms in {self._holds.total()} stops (median {median // 1000} us, "
            f"99th percentile {high // 1000} us, longest {self.longest_hold // 1000} us)",
        ]
