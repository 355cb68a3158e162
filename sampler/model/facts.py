"""What a profile knows of how it was taken. The facts of several profiles add up, as their samples do."""

from collections import Counter
from collections.abc import Mapping
from typing import Any, NamedTuple

MAX_LISTED = 256  # of methods, keys and notes, however many profiles were merged


class Method(NamedTuple):
    version: str  # of stillframe
    kind: str  # cpu, wall, gil, heap or event
    event: str = ""
    interval: float = 0  # of the heap or an application's events: the weight for each sample
    is_unstopped: bool = False


class Facts(NamedTuple):
    """Times are in nanoseconds, and None stands for what is not known. Files hold the fields under these names."""

    methods: tuple[Method, ...] = ()
    parts: int = 1  # the profiles that it is the sum of
    whole_runs: int = 0  # those of them that cover a command from our launch until it ended by itself
    unreadable_parts: int = 0  # stored files that belong in it, and were left out

    taken: int | None = None
    drops: Mapping[str, int] = {}  # samples, by cause
    total: int = 0  # of the main value, before any filter
    unsampled: Mapping[str, int] = {}  # a part of that, by cause
    late: int = 0  # samples
    counted: int | None = None  # events, by the kernel
    is_inexact: bool = False  # the kernel does not say exactly who is on a CPU

    rates_asked: tuple[float, ...] = ()  # the lowest and the highest
    rate: float = 0  # achieved
    ticked_time: int = 0  # over which it was, added up over processes
    skipped_ticks: int = 0

    stops: int | None = None
    held: int = 0
    longest_hold: int = 0
    hold_percentiles: tuple[int, ...] = ()  # the median and the 99th; a sum has none

    lost_start: int | None = None  # by how long it begins late
    lost_markers: bool = False
    folded_keys: tuple[str, ...] = ()  # labels of which some values became [other]

    endings: tuple[str, ...] = ()  # of a process that crashed or was killed: as `SIGKILL`, `status 1` or `unknown`

    live: int | None = None  # this and what follows are samples of the heap
    unrecorded: int = 0  # the table was full
    unread: int = 0
    has_probe_failed: bool = False
    has_ended_abruptly: bool = False

    notes: tuple[str, ...] = ()  # other producers' comments, and those of older files that no field can hold

    @property
    def dropped(self) -> int:
        return sum(self.drops.values()) + self.unrecorded

    @property
    def is_whole_run(self) -> bool:
        return self.whole_runs == self.parts

    def plus(self, other: "Facts") -> "Facts":
        asked, ticked = self.rates_asked + other.rates_asked, self.ticked_time + other.ticked_time
        return Facts(*map(_sum, self, other))._replace(
            rates_asked=asked and tuple(sorted({min(asked), max(asked)})),
            rate=(self.rate * self.ticked_time + other.rate * other.ticked_time) / (ticked or 1),
            longest_hold=max(self.longest_hold, other.longest_hold),
            hold_percentiles=(),
        )

    def as_json(self) -> dict[str, Any]:
        """Without the fields that have their defaults."""
        fields = self._replace(methods=tuple(map(_changed_fields, self.methods)))  # type: ignore[arg-type]
        return _changed_fields(fields)


def _sum(one: Any, other: Any) -> Any:
    if one is None or other is None:
        return other if one is None else one
    if isinstance(one, bool):
        return one or other
    if isinstance(one, Mapping):
        return dict(Counter(one) + Counter(other))
    return tuple(dict.fromkeys(one + other))[:MAX_LISTED] if isinstance(one, tuple) else one + other


def _changed_fields(record: Facts | Method) -> dict[str, Any]:
    defaults = record._field_defaults
    return {name: value for name, value in record._asdict().items() if name not in defaults or value != defaults[name]}
