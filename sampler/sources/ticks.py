"""CPU, wall and GIL time: from a helper's batches of ticks to a profile."""

from attach.events import Batch, Labels, Sample, Stack
from attach.wire import Mode, State
from sampler.model import Profile, ValueType
from sampler.sources.labels import LabelBudget
from sampler.sources.tally import Tally
from sampler.sources.weights import CpuWeights, WallWeights

STATE_NAMES = {
    State.RUNNING: "running",
    State.WAITING_FOR_GIL: "waiting for the GIL",
    State.BLOCKED: "blocked",
    State.SUSPENDED: "suspended",
}
NATIVE = "[native]"

_MAX_REMEMBERED = 60_000


class TickSource:
    def __init__(self, mode: Mode, period: int) -> None:
        time = ValueType("cpu" if mode == Mode.CPU else "wall", "nanoseconds")
        self.profile = Profile([ValueType("samples", "count"), time], period)
        self.tally = Tally()
        self.labels = LabelBudget(self.profile)
        self._mode = mode
        self._weights: dict[int, WallWeights] = {}
        self._stacks: dict[Stack, int] = {}
        self._label_sets: dict[tuple[Labels, int, str | None, int, int | None], int] = {}

    def add(self, batch: Batch, pid: int | None) -> None:
        """With a `pid`, the samples are labelled with it."""
        self.tally.count(batch)
        if batch.target not in self._weights:
            self._weights[batch.target] = CpuWeights() if self._mode == Mode.CPU else WallWeights()
        if len(self._stacks) + len(self._label_sets) > _MAX_REMEMBERED:
            self._stacks.clear()
            self._label_sets.clear()
        # A dropped sample takes its weight with it, so that its time is not charged to another.
        samples = [sample for sample in batch.samples if sample.ticks]
        for sample, weight in zip(samples, self._weights[batch.target].weigh(batch, samples), strict=True):
            if not sample.drop and (sample.stack or sample.state == State.RUNNING):
                self.tally.taken += sample.ticks
                self.profile.add(self._stack(sample.stack), self._labels(sample, pid), (sample.ticks, weight))

    def forget(self, target: int) -> None:
        self._weights.pop(target, None)

    def _stack(self, stack: Stack | None) -> int:
        if stack is None:
            return self.profile.call(0, NATIVE, "", 0, 0)
        new = []
        while stack is not None and stack not in self._stacks:
            new.append(stack)
            stack = stack.caller
        number = 0 if stack is None else self._stacks[stack]
        for stack in reversed(new):
            number = self._stacks[stack] = self.profile.call(number, *stack.frame)
        return number

    def _labels(self, sample: Sample, pid: int | None) -> int:
        key = (sample.labels, sample.tid, sample.name, sample.state, pid)
        number = self._label_sets.get(key)
        if number is None:
            labels = {"thread_id": str(sample.tid)} if sample.tid else {}
            if sample.name is not None:
                labels["thread_name" if sample.tid else "task_name"] = sample.name
            if pid is not None:
                labels["pid"] = str(pid)
            if self._mode == Mode.WALL:
                labels["state"] = STATE_NAMES[State(sample.state)]
            number = self._label_sets[key] = self.labels.label_set(labels | dict(sample.labels))
        return number
