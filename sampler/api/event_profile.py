"""`EventProfile`, with which an application records events of its own."""

import math
import os
import random
import sys
import threading
import weakref
from collections.abc import Hashable
from types import FrameType

from stillframe.attach.cpython.limits import MAX_DEPTH, MAX_LABEL, MAX_NAME
from stillframe.attach.cpython.stacks import TRUNCATED, Labels
from stillframe.attach.process.rendezvous import EVENTS_VARIABLE, hand_over
from stillframe.sampler.api.profile import Profile
from stillframe.sampler.model.data import OTHER
from stillframe.sampler.record.totals import MAX_KEYS, MAX_LABEL_SETS
from stillframe.sampler.sources.application.labels import own_labels
from stillframe.sampler.sources.application.objects import plain
from stillframe.sampler.sources.application.reader import MAX_VALUE, EventTable, scale_of
from stillframe.sampler.sources.application.table import Writer

MAX_VALUES = 1000
_chance = random.Random()  # our own generator, so that the application's random sequence is not disturbed
_draw = _chance.random
_Frame = tuple[str, str, int, int]  # the fields of a Frame, which is slower to make
_Frames = tuple[_Frame, ...]


class EventProfile:
    """Weighted events, or live things, by the stack and labels of whoever reports them. Any thread may use it."""

    def __init__(self, name: str, unit: str = "count") -> None:
        if not all(isinstance(x, str) and 0 < len(x) <= MAX_LABEL and x == x.strip() for x in (name, unit)):
            raise ValueError(
                f"a name and a unit are texts of 1 to {MAX_LABEL} characters, as in ('queries', 'seconds')"
            )
        self._name, self._unit = name, unit
        self._rate, self._use, self._greatest = 0.0, "", MAX_VALUE / scale_of(unit)
        self._per_weight = math.inf  # samples for each unit of weight; infinity keeps `event` off its fast path
        self._live: dict[Hashable, tuple[_Frames, Labels, float] | None] = {}
        self._begin()
        _profiles.add(self)

    def _begin(self) -> None:
        self._lock = threading.RLock()  # a finalizer may report an event while its own thread holds the lock
        self._sites = _Sites(self._name, self._unit)
        self._sites.table.describe(self._rate, self._use == "add")
        for frames, labels, count in filter(None, self._live.values()):
            self._sites.add(frames, labels, count, count)

    @property
    def name(self) -> str:
        return self._name

    @property
    def unit(self) -> str:
        return self._unit

    def set_sample_rate(self, rate: float) -> None:
        """Keeps one sample for this much weight, on average. 0, the default, keeps every event."""
        if not 0 <= rate < math.inf:
            raise ValueError(
                f"a sample rate cannot be {rate}. Give 0 to keep every event, or the weight for each sample"
            )
        with self._lock:
            if self._use:
                raise RuntimeError(f"the profile {self._name} is in use. Set its sample rate before its first event")
            self._rate = float(rate)

    def event(self, weight: float = 1.0, skip: int = 0) -> None:
        """`skip` leaves that many of the innermost frames out."""
        if (draw := _draw()) >= weight * self._per_weight and weight >= 0:
            return
        if not 0 <= weight < math.inf:
            raise ValueError(f"an event's weight cannot be {weight}. Give a finite number that is not negative")
        if weight > self._greatest:
            raise ValueError(
                f"a profile cannot hold a weight of {weight} {self._unit}. Give at most {self._greatest:g}"
            )
        self._use_for("event", skip)
        if count := self._count_for(weight, draw):
            frames, labels = _stack_and_labels(skip)
            with self._lock:
                self._sites.add(frames, labels, count, count * weight)

    def add(self, key: Hashable, skip: int = 0) -> None:
        """Counts a thing as live until it is removed. The key is kept until then."""
        self._use_for("add", skip)
        count = self._count_for(1.0, _draw())
        entry = (*_stack_and_labels(skip), count) if count else None
        with self._lock:
            if key in self._live:
                raise ValueError(f"that key is in the profile {self._name} already. Remove it first")
            self._live[key] = entry
            if entry:
                self._sites.add(*entry, count)

    def remove(self, key: Hashable) -> None:
        """Does nothing for a key that is not there."""
        self._use_for("add")
        with self._lock:
            if entry := self._live.pop(key, None):
                self._sites.add(entry[0], entry[1], -entry[2], -entry[2])

    def profile(self) -> Profile:
        """Each stack has an estimated count and an estimated total weight."""
        return Profile._of(EventTable(self._sites.table).profile())

    def _use_for(self, use: str, skip: int = 0) -> None:
        if skip < 0:
            raise ValueError(f"skip cannot be {skip}. Give the number of frames to leave out")
        if self._use == use:
            return
        with self._lock:
            if self._use not in ("", use):
                raise RuntimeError(
                    f"the profile {self._name} takes events, or add and remove, never both. Make a second one"
                )
            self._use = use
            self._per_weight = 1 / self._rate if self._rate and use == "event" else math.inf
            self._sites.table.describe(self._rate, use == "add")

    def _count_for(self, weight: float, draw: float) -> float:
        """How many events this one stands for, or 0 if it is not sampled. Samples are a Poisson process over weight,
        so each event is an independent draw: there is no countdown for threads to share, or a huge event to use up."""
        chance = -math.expm1(-weight / self._rate) if self._rate else 1.0
        return 1 / chance if draw < chance else 0.0


def _stack_and_labels(skip: int) -> tuple[_Frames, Labels]:
    frames: list[FrameType] = []
    shown: list[_Frame] = []
    frame, limit = sys._getframe(1).f_back, MAX_DEPTH + skip
    while frame and len(frames) < limit:
        code = frame.f_code
        function, file = code.co_qualname, code.co_filename
        if type(function) is not str or type(file) is not str:
            function, file = plain(function), plain(file)
        frames.append(frame)
        shown.append((function, file, frame.f_lineno or 0, code.co_firstlineno))
        frame = frame.f_back
    return tuple(shown[skip:]) + (TRUNCATED[:4],) * bool(frame), own_labels(frames)


class _Sites:
    """A site is a stack with a label set. This remembers where in the table each site has its sums."""

    def __init__(self, name: str, unit: str) -> None:
        self.table = Writer(name, unit)
        if address := os.environ.get(EVENTS_VARIABLE):
            hand_over(address, self.table.descriptor)
        os.close(self.table.descriptor)
        self._frames: dict[tuple[int, _Frame], int] = {}
        self._label_sets: dict[Labels, int] = {(): 0}
        self._values: dict[str, set[str]] = {}
        self._sites: dict[tuple[int, int], int] = {}
        self._overflow = 0

    def add(self, frames: _Frames, labels: Labels, count: float, weight: float) -> None:
        try:
            key = self._stack(frames), self._label_set(labels)
            site = self._sites.get(key) or self._sites.setdefault(key, self.table.append(key))
        except MemoryError:
            append = self.table.append
            site = self._overflow = self._overflow or append([append([0, "[table full]", "", 0, 0], True), 0], True)
        self.table.add(site, count, weight)

    def _stack(self, frames: _Frames) -> int:
        caller, known = 0, self._frames
        for frame in reversed(frames):
            key = caller, frame
            caller = known.get(key) or known.setdefault(
                key, self.table.append([caller, frame[0][:MAX_NAME], frame[1][:MAX_NAME], *frame[2:]])
            )
        return caller

    def _label_set(self, labels: Labels) -> int:
        if labels not in self._label_sets:
            labels = tuple([(key, self._bounded(key, value)) for key, value in labels])
            if labels not in self._label_sets and len(self._label_sets) > MAX_LABEL_SETS:
                labels = (("labels", OTHER),)
            if labels not in self._label_sets:
                self._label_sets[labels] = self.table.append(dict(labels))
        return self._label_sets[labels]

    def _bounded(self, key: str, value: str) -> str:
        known = self._values.setdefault(key, set()) if key in self._values or len(self._values) < MAX_KEYS else set()
        if len(known) < MAX_VALUES:
            known.add(value)
        return value if value in known else OTHER


def _after_fork() -> None:
    """A child needs a table of its own. Its event counts start at zero, and it inherits what was added with `add`."""
    _chance.seed()
    for profile in _profiles:
        profile._begin()


_profiles: weakref.WeakSet[EventProfile] = weakref.WeakSet()
os.register_at_fork(after_in_child=_after_fork)
