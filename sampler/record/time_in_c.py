"""Estimates, without native frames, how many samples were in C code. It only decides whether to suggest --native."""

from collections import Counter

from stillframe.attach.cpython.stacks import Frame
from stillframe.attach.helper.messages import Sample
from stillframe.sampler.model.frames import Category, category_of

_ENOUGH, _NEARLY_ALL = 6, 0.9
_IN_A_SPIN = 0.85  # an empty loop keeps to one instruction too, and so may be a function that has more than this
_MAX_INSTRUCTIONS = 200  # then they are judged and let go, as each keeps a frame alive


class TimeInC:
    """A thread that keeps to a single instruction of its line is in C, as Python's own work is spread over several.
    So is one that runs without the GIL, if other samples show that the interpreter has one."""

    def __init__(self) -> None:
        self._settled = 0
        # Each instruction has one frame object, and those of a line are equal. The key keeps the object alive.
        self._instructions: Counter[tuple[Frame, int, bool]] = Counter()

    def count(self, sample: Sample) -> None:
        """The sample is of a thread that is on a CPU."""
        if not sample.stack:
            self._settled += sample.ticks
        elif (frame := sample.stack.frame).file:
            self._instructions[frame, id(frame), sample.holds_gil] += sample.ticks

    def __iadd__(self, other: "TimeInC") -> "TimeInC":
        self._settled += other._settled
        self._instructions.update(other._instructions)
        if len(self._instructions) > _MAX_INSTRUCTIONS:
            self._settled, self._instructions = self.samples, Counter()
        return self

    @property
    def samples(self) -> int:
        lines, functions = Counter[Frame](), Counter[tuple[str, str]]()
        for (frame, _, _), count in self._instructions.items():
            lines[frame] += count
            functions[frame[:2]] += count
        most = _IN_A_SPIN * (lines.total() + self._settled)
        spinning = [at for at in functions if functions[at] > most and category_of(*at, False) == Category.APPLICATION]
        has_gil = any(holds_gil for _, _, holds_gil in self._instructions)
        return self._settled + sum(
            count
            for (frame, _, holds_gil), count in self._instructions.items()
            if (has_gil and not holds_gil)
            or (count >= max(_ENOUGH, _NEARLY_ALL * lines[frame]) and not (holds_gil and frame[:2] in spinning))
        )
