"""Estimates, without native frames, how many samples were in C code. It only decides whether to suggest --native."""

from collections import Counter, defaultdict

from stillframe.attach.cpython.stacks import Frame
from stillframe.attach.helper.messages import Sample

_ENOUGH, _NEARLY_ALL = 8, 0.95
_MAX_INSTRUCTIONS = 2_000


class TimeInC:
    """A thread that runs without the GIL is in C. So is one that keeps to a single instruction of its line, as
    Python's own work is spread over several."""

    def __init__(self) -> None:
        self._settled = 0
        # Each instruction has one frame object, and those of a line are equal. The key keeps the object alive.
        self._instructions: Counter[tuple[Frame, int]] = Counter()

    def count(self, sample: Sample) -> None:
        """The sample is of a thread that is on a CPU."""
        if not sample.holds_gil:
            self._settled += sample.ticks
        elif sample.stack and (frame := sample.stack.frame).file:
            self._instructions[frame, id(frame)] += sample.ticks

    def __iadd__(self, other: "TimeInC") -> "TimeInC":
        self._settled += other._settled
        self._instructions.update(other._instructions)
        if len(self._instructions) > _MAX_INSTRUCTIONS:
            self._settled, self._instructions = self.samples, Counter()
        return self

    @property
    def samples(self) -> int:
        lines: defaultdict[Frame, list[int]] = defaultdict(list)
        for (frame, _), count in self._instructions.items():
            lines[frame].append(count)
        steady = (most for each in lines.values() if (most := max(each)) >= max(_ENOUGH, _NEARLY_ALL * sum(each)))
        return self._settled + sum(steady)
