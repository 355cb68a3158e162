"""Finds the steps of event loops that provably lasted too long, from wall mode's samples."""

from collections import Counter
from functools import lru_cache
from itertools import takewhile
from typing import NamedTuple

from stillframe.attach.cpython.stacks import COLLECTING, Frame, Stack, is_python
from stillframe.attach.helper.messages import Batch, Sample
from stillframe.attach.helper.wire import STATE_NAMES, State
from stillframe.attach.waits.places import any_of, is_at
from stillframe.attach.waits.words import labelled
from stillframe.sampler.model.data import Marker
from stillframe.sampler.model.frames import category_of
from stillframe.sampler.model.hangs import STALL_MARKER, StallPlace, Stalls, StallsAt, StallSum
from stillframe.sampler.sources.ticks import ThreadFilter

STALL = 100_000_000  # nanoseconds
_OVER_AFTER = 200_000_000  # nanoseconds of ticks with no sample of the step
_MAX_PLACES = 1000  # in one step
_RUNS_CALLBACK = "asyncio/events.py:_run"
_LOOPS = any_of(_RUNS_CALLBACK, "asyncio/runners.py:run")  # uvloop itself has no frame
_LABELS = StallPlace._fields[StallPlace._fields.index("state") + 1 :]


class Stall(NamedTuple):
    """The step ran for at least all the time from `start` to `end`."""

    start: int
    end: int
    pid: int
    tid: int
    thread: str | None
    place: StallPlace
    is_over: bool

    def overlaps(self, since: int, until: int) -> bool:
        return self.end > since and self.start < until

    def summed(self, since: int, until: int) -> Stalls | None:
        """What it adds to the facts of a profile of that time."""
        start, end = max(self.start, since), min(self.end, until)
        is_shared = not self.is_over or (start, end) != (self.start, self.end)
        one = StallSum(1, end - start, end - self.start, (self.start,) * is_shared)
        return Stalls(one, (StallsAt(self.place, one),)) if start < end else None

    def marker(self, since: int, until: int) -> Marker:
        payload = self.place._asdict() | {"thread": self.thread, "thread_id": self.tid, "pid": self.pid}
        known = {key: value for key, value in payload.items() if value}
        return Marker(STALL_MARKER, max(self.start, since), min(self.end, until), known)


class _Step:
    """The samples of one thread that have the same `step`."""

    __slots__ = ("end", "first", "samples", "seen", "ticks")

    def __init__(self, first: Sample) -> None:
        self.first = first
        self.end = self.seen = first.time
        self.samples: list[Sample] = []  # those that are not yet in `ticks`, as most steps never need their places
        self.ticks: dict[StallPlace, int] = {}

    def add(self, sample: Sample, batch: Batch) -> None:
        """The step had begun by its first sample's time, which is taken after the reading."""
        self.end = max(self.end, sample.seen_at)
        self.seen = batch.end
        self.samples.append(sample)

    @property
    def is_stall(self) -> bool:
        return self.end - self.first.time > STALL

    def count_places(self) -> None:
        for sample in self.samples:
            place = _place_of(sample)
            if place in self.ticks or len(self.ticks) < _MAX_PLACES:
                self.ticks[place] = self.ticks.get(place, 0) + sample.ticks
        self.samples.clear()

    def stall(self, pid: int, is_over: bool) -> Stall:
        """Its place has the state in which it spent the most time, then that state's main line, and then the rest."""
        self.count_places()
        places = [*self.ticks]
        for part in (lambda at: at.state, lambda at: (at.file, at.line), lambda at: at):
            ticks: Counter[object] = Counter()
            for place in places:
                ticks[part(place)] += self.ticks[place]
            ((most, _),) = ticks.most_common(1)
            places = [place for place in places if part(place) == most]
        return Stall(self.first.time, self.end, pid, self.first.tid, self.first.name, places[0], is_over)


class StallFinder:
    def __init__(self, wanted: ThreadFilter | None = None) -> None:
        self._wanted = wanted
        self._steps: dict[int, dict[int, _Step]] = {}  # by process and thread, the latest
        self._told: set[_Step] = set()

    def take(self, batch: Batch) -> tuple[list[Stall], bool]:
        """Returns the stalls that are over, and whether this batch has proved a new one."""
        steps, over = self._steps.pop(batch.pid, {}), list[_Step]()
        for sample in [each for each in batch.samples if each.step]:
            if sample.ticks and _is_within_step(sample) and (not self._wanted or self._wanted(sample.tid, sample.name)):
                step = steps.get(sample.tid)
                if not step or step.first.step != sample.step:
                    over += [step] if step else ()
                    step = steps[sample.tid] = _Step(sample)
                step.add(sample, batch)
        for tid, step in [*steps.items()]:
            if batch.is_last or (batch.ticks and step.seen < batch.end - _OVER_AFTER):
                over.append(steps.pop(tid))
        if steps:
            self._steps[batch.pid] = steps
        ended, lasting = ([step for step in each if step.is_stall] for each in (over, steps.values()))
        for step in lasting:
            step.count_places()
        has_news = not self._told.issuperset(ended + lasting)
        self._told.difference_update(ended)
        self._told.update(lasting)
        return [step.stall(batch.pid, True) for step in ended], has_news

    def pending(self) -> list[Stall]:
        """The stalls that may still last, as far as they have been seen."""
        steps = ((pid, step) for pid, of_process in self._steps.items() for step in of_process.values())
        return [step.stall(pid, False) for pid, step in steps if step.is_stall]

    def close(self) -> list[Stall]:
        """Like `pending`, for when sampling stops."""
        stalls, self._steps, self._told = self.pending(), {}, set()
        return [each._replace(is_over=True) for each in stalls]


def _is_within_step(sample: Sample) -> bool:
    """asyncio's `_run` has the same `step` just after one callback as just before the next, however long the loop was
    idle between them. A thread that is blocked there is in a callback that is written in C."""
    stack = sample.stack
    while stack and not is_python(stack.frame):
        stack = stack.caller
    return bool(stack and (sample.state == State.BLOCKED or not is_at(_RUNS_CALLBACK, stack.frame)))


def _place_of(sample: Sample) -> StallPlace:
    assert sample.stack
    (frame, callee), labels = _line_of(sample.stack), dict(sample.labels)
    if sample.wait:
        labels |= labelled((), sample.stack, sample.wait, sample.holder, False)
    code = frame.function, frame.file, frame.line, callee.function, callee.file
    return StallPlace(*code, STATE_NAMES[sample.state], *(labels.get(key, "") for key in _LABELS))


@lru_cache(maxsize=1000)
def _line_of(stack: Stack) -> tuple[Frame, Frame]:
    """The step's innermost frame of the application, else of a package, else of Python's library; and its callee."""
    frames = [*takewhile(lambda frame: frame not in _LOOPS, stack)]
    if not any(map(is_python, frames)):
        frames = [*stack][: len(frames) + 1]
    at = min(range(len(frames)), key=lambda at: category_of(*frames[at][:2], bool(frames[at].native)))
    return frames[at], COLLECTING if COLLECTING in frames[:at] else frames[at - 1] if at else Frame("")
