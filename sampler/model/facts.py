"""How a profile was taken, and what it lacks. The facts of several profiles add up, as their samples do."""

from collections import Counter
from collections.abc import Mapping
from typing import Any, NamedTuple

from stillframe.sampler.model.hangs import Deadlock, Stalls
from stillframe.sampler.model.heap_use import HeapUse
from stillframe.sampler.model.reach import Reach

MAX_LISTED = 256  # the most methods, keys or notes that are kept, however many profiles are merged


class Method(NamedTuple):
    version: str  # of stillframe
    kind: str  # cpu, wall, gil, heap, holders or event
    event: str = ""
    interval: float = 0  # for the heap or an application's events: the mean weight between two samples
    is_unstopped: bool = False  # threads were read without being stopped


class Facts(NamedTuple):
    """How a profile was taken. Times are in nanoseconds, and None means unknown. Files use these field names."""

    methods: tuple[Method, ...] = ()
    parts: int = 1  # the number of profiles that were merged into this one
    whole_runs: int = 0  # how many of those cover a launched command from its start until it ended by itself
    unreadable_parts: int = 0  # stored files that were left out because they could not be read

    taken: int | None = None  # the number of samples
    drops: Mapping[str, int] = {}  # dropped samples, by cause
    total: int = 0  # the sum of the main value, before any filter
    unsampled: Mapping[str, int] = {}  # the part of `total` that no sample stands for, by cause
    late: int = 0  # samples that were taken after their tick's instant
    counted: int | None = None  # the kernel's own count of the perf event
    is_inexact: bool = False  # the kernel does not say exactly who is on a CPU

    rates_asked: tuple[float, ...] = ()  # the lowest and the highest
    rate: float = 0  # the rate that was achieved, in Hz
    ticked_time: int = 0  # the time over which `rate` was measured, added up over processes
    skipped_ticks: int = 0

    stops: int | None = None
    held: int = 0
    longest_hold: int = 0
    hold_percentiles: tuple[int, ...] = ()  # the median and the 99th; a merged profile has none

    lost_start: int | None = None  # the time that is missing at the start, because the buffer was full
    lost_markers: bool = False
    folded_keys: tuple[str, ...] = ()  # labels of which some values became [other]

    endings: tuple[str, ...] = ()  # how a process crashed or was killed: `SIGKILL`, `status 1` or `unknown`

    live: int | None = None  # live samples; this group of fields is the heap profiler's
    unrecorded: int = 0  # samples that found the probe's table full
    unread: int = 0  # samples whose stack could not be read
    has_probe_failed: bool = False
    has_ended_abruptly: bool = False

    resident: int | None = None  # the resident size in bytes, added up over processes
    peak_resident: int | None = None  # the sum of each process's highest
    heap: HeapUse | None = None  # how the heap probe's estimates compare with those
    reach: Reach | None = None  # what a search for holders has reached

    notes: tuple[str, ...] = ()  # other producers' comments, and those of older files that no field can hold

    stalls: Stalls | None = None  # of event loops, if there were any; this and the next are wall mode's
    deadlocks: tuple[Deadlock, ...] = ()

    samples_in_c: int = 0  # those that seemed to be in C code; a low estimate

    @property
    def dropped(self) -> int:
        return sum(self.drops.values()) + self.unrecorded

    @property
    def is_whole_run(self) -> bool:
        return self.whole_runs == self.parts

    def plus(self, other: "Facts") -> "Facts":
        """The facts of the sum of both profiles."""
        asked, ticked = self.rates_asked + other.rates_asked, self.ticked_time + other.ticked_time
        return Facts(*map(_sum, self, other))._replace(
            rates_asked=asked and tuple(sorted({min(asked), max(asked)})),
            rate=(self.rate * self.ticked_time + other.rate * other.ticked_time) / (ticked or 1),
            longest_hold=max(self.longest_hold, other.longest_hold),
            hold_percentiles=(),
        )

    def as_json(self) -> dict[str, Any]:
        """The facts as files hold them. Fields that have their default value are left out."""
        return _changed_fields(self)


def _sum(one: Any, other: Any) -> Any:
    if one is None or other is None:
        return other if one is None else one
    if isinstance(one, bool):
        return one or other
    if hasattr(one, "plus"):
        return one.plus(other)
    if isinstance(one, Mapping):
        return dict(Counter(one) + Counter(other))
    return tuple(dict.fromkeys(one + other))[:MAX_LISTED] if isinstance(one, tuple) else one + other


def _changed_fields(record: Any) -> dict[str, Any]:
    defaults, fields = record._field_defaults, record._asdict().items()
    return {name: _as_json(value) for name, value in fields if name not in defaults or value != defaults[name]}


def _as_json(value: Any) -> Any:
    if hasattr(value, "_fields"):
        return _changed_fields(value)
    return tuple(map(_as_json, value)) if isinstance(value, tuple) else value
