"""Splits the wall time of a request, an endpoint or any other group into its own CPU time and each of its waits.

Times are those of threads and tasks, so work that is done side by side adds up.
"""

from collections import Counter
from collections.abc import Mapping, Sequence
from enum import StrEnum
from heapq import nlargest
from typing import NamedTuple

from stillframe.sampler.model.awaited import waiting
from stillframe.sampler.model.data import OTHER, ProfileData, Values
from stillframe.sampler.model.frames import COLLECTING
from stillframe.sampler.model.idle import WAITS_FOR
from stillframe.sampler.model.text import shortened

TASK_KEYS = frozenset({"task_name", "awaited_by"})  # of these, a split needs to know only whether a sample has them
KEYS = TASK_KEYS | {"endpoint", "state", WAITS_FOR, "waits_on", "held_by", "held_in"}
_MAX_CAUSES, _KEPT_CAUSES = 2_000, 500
_WIDTH = 60
# Where an event loop or a hub of greenlets runs. uvloop's own frames are not Python's, but its caller's are.
_LOOPS = {
    "run_forever": ("asyncio/base_events.py",),
    "run": ("asyncio/runners.py", "uvloop/__init__.py", "gevent/hub.py", "eventlet/hubs/hub.py"),
    "_handle_and_close_when_done": ("gevent/baseserver.py",),
}


class Kind(StrEnum):
    CPU = "cpu"
    COLLECTOR = "collector"
    GIL = "gil"
    CPU_WAIT = "cpu_wait"
    WAIT = "wait"  # for what `waits_for` says
    BLOCKED = "blocked"  # on something unknown
    SUSPENDED = "suspended"  # a task that is ready to run, or awaits something unknown
    UNKNOWN = "unknown"  # unsampled time, or an application's own label has replaced `state`


_KINDS = {
    "running": Kind.CPU,
    "waiting for the GIL": Kind.GIL,
    "waiting for a CPU": Kind.CPU_WAIT,
    "blocked": Kind.BLOCKED,
    "suspended": Kind.SUSPENDED,
}

_WORDS = {
    Kind.CPU: "its own CPU",
    Kind.COLLECTOR: "collecting garbage",
    Kind.GIL: "waiting for the GIL",
    Kind.CPU_WAIT: "waiting for a CPU",
    Kind.BLOCKED: "blocked on something unknown",
    Kind.SUSPENDED: "waiting for its event loop or an unknown await",
    Kind.UNKNOWN: "unknown",
}


class Cause(NamedTuple):
    kind: Kind
    waits_for: str | None = None
    waits_on: str | None = None  # [other] stands for several

    @property
    def words(self) -> str:
        on = self.waits_on or ""
        name = on if len(on) <= _WIDTH else "…" + on[1 - _WIDTH :]  # a path says most at its end
        return _WORDS.get(self.kind) or waiting(shortened(self.waits_for or "", _WIDTH), shortened(name))


class Holder(NamedTuple):
    """Who was in the way for longest, and the function in which it was so for longest."""

    name: str | None
    time: int
    function: str | None
    function_time: int


class Part(NamedTuple):
    cause: Cause
    time: int
    holder: Holder | None = None


class Entry(NamedTuple):
    cause: Cause
    delegate: str | None = None  # "thread" or "task", if a suspended task waits for one that may have samples too
    held_by: str | None = None
    held_in: str | None = None


_COLLECTING = Entry(Cause(Kind.COLLECTOR))


class Split:
    __slots__ = ("_delegated", "_limit", "_times", "endpoints")

    def __init__(self) -> None:
        self.endpoints: Counter[str] = Counter()
        self._times: Counter[Entry] = Counter()
        self._limit = _MAX_CAUSES
        self._delegated = {"thread": 0, "task": 0}  # the time of the threads, and of the tasks that another awaits

    def add(self, labels: Mapping[str, str], time: int, collecting: int) -> None:
        """`collecting` is the part of `time` that is under the collector's frame."""
        entry = entry_of(labels)
        if entry.cause.kind == Kind.CPU and collecting:
            self._times[_COLLECTING] += collecting
            self._times[entry] -= collecting
        self._times[entry] += time
        if "endpoint" in labels:
            self.endpoints[labels["endpoint"]] += time
        if worker := worker_of(labels):
            self._delegated[worker] += time
        if len(self._times) > self._limit:
            self._fold()
            self._limit = max(_MAX_CAUSES, 2 * len(self._times))

    def _fold(self) -> None:
        """Paths, PIDs and threads' names have no limit, so the lightest entries lose their most particular detail."""
        for entry, _ in self._times.most_common()[_KEPT_CAUSES:]:
            cause = entry.cause
            if not (entry.held_by or entry.held_in):
                cause = cause._replace(waits_on=cause.waits_on and OTHER)
            time = self._times.pop(entry)
            self._times[Entry(cause, entry.delegate)] += time

    def _counted_once(self) -> Mapping[Entry, int]:
        """A task's wait for a thread or for other tasks counts only as far as their own samples do not cover it."""
        waits: dict[str | None, int] = {}
        for entry, time in self._times.items():
            if entry.delegate:
                waits[entry.delegate] = waits.get(entry.delegate, 0) + time
        if not waits:
            return self._times
        left = {key: max(1 - done / (waits.get(key) or 1), 0) for key, done in self._delegated.items()}
        return {at: round(time * left[at.delegate]) if at.delegate else time for at, time in self._times.items()}

    @property
    def total(self) -> int:
        return sum(self._counted_once().values())

    def parts(self) -> list[Part]:
        """Its own CPU time comes first, and then the others, longest first."""
        holders: dict[Cause, Counter[tuple[str | None, str | None]]] = {}
        for entry, time in self._counted_once().items():
            if time > 0:
                holders.setdefault(entry.cause, Counter())[entry.held_by, entry.held_in] += time
        return _in_order([Part(cause, times.total(), _main_holder(times)) for cause, times in holders.items()])


def entry_of(labels: Mapping[str, str]) -> Entry:
    kind, waits_for = _KINDS.get(labels.get("state", ""), Kind.UNKNOWN), labels.get(WAITS_FOR)
    cause = Cause(Kind.WAIT, waits_for, labels.get("waits_on")) if waits_for else Cause(kind)
    delegate = waits_for if kind == Kind.SUSPENDED and waits_for in ("thread", "task") else None
    return Entry(cause, delegate, labels.get("held_by"), labels.get("held_in"))


def worker_of(labels: Mapping[str, str]) -> str | None:
    """Whether these samples are of a "thread" or a "task" that a suspended task may be waiting for."""
    if "task_name" not in labels and labels.get("state") != "suspended":
        return "thread"
    return "task" if "awaited_by" in labels else None


def _main_holder(times: Mapping[tuple[str | None, str | None], int]) -> Holder | None:
    functions: dict[str | None, Counter[str | None]] = {}
    for (name, function), time in times.items():
        if name or function:
            functions.setdefault(name, Counter())[function] += time
    if not functions:
        return None
    name = max(functions, key=lambda name: functions[name].total())
    return Holder(name, functions[name].total(), *functions[name].most_common(1)[0])


def _in_order(parts: list[Part]) -> list[Part]:
    return sorted(parts, key=lambda part: (part.cause.kind != Kind.CPU, -part.time))


def main_parts(parts: list[Part], most: int, least_share: float) -> list[Part]:
    """The longest parts. Lesser waits of one sort are first added up, as a hundred files may matter together."""
    least = least_share * sum(part.time for part in parts)

    def longest(parts: list[Part]) -> list[Part]:
        return nlargest(most, (part for part in parts if part.time >= least), key=lambda part: part.time)

    named = [part for part in longest(parts) if part.cause.waits_on != OTHER]
    lesser: dict[Cause, list[Part]] = {}
    for part in parts:
        if part not in named:
            lesser.setdefault(part.cause._replace(waits_on=OTHER), []).append(part)
    sums = [Part(cause, sum(part.time for part in each)) if each[1:] else each[0] for cause, each in lesser.items()]
    return _in_order(longest(named + sums))


class Splits:
    """A split for each combination of some labels' values."""

    def __init__(self, keys: Sequence[str], kept: int | None = None) -> None:
        """With `kept`, memory is bounded: once there are ten times as many values, all but the slowest are let go."""
        self.by_value: dict[Values, Split] = {}
        self.is_thinned = False
        self._keys, self._kept = keys, kept

    def add(self, profile: ProfileData) -> None:
        """Adds another piece of the same profile."""
        times, collecting, in_collector = Counter[int](), Counter[int](), _in_collector(profile)
        for (stack, label_set), values in profile.totals.items():
            times[label_set] += values[profile.main]
            if stack in in_collector:
                collecting[label_set] += values[profile.main]
        latest = {values for values in self.by_value if not _is_named(values)}
        for label_set, time in (+times).items():
            labels = profile.labels_of(label_set)
            latest.add(value := tuple(map(labels.get, self._keys)))
            if not TASK_KEYS.isdisjoint(self._keys):  # a task's group does not have the tasks that it awaits
                labels.pop("awaited_by", None)
            split = self.by_value.get(value) or self.by_value.setdefault(value, Split())
            split.add(labels, time, collecting[label_set])
        if self._kept and len(self.by_value) - len(latest) > 10 * self._kept:
            kept = latest.union(value for value, _ in self.slowest(self._kept))  # the latest may go on in the next
            self.by_value, self.is_thinned = {key: each for key, each in self.by_value.items() if key in kept}, True

    def slowest(self, count: int | None = None) -> list[tuple[Values, Split]]:
        named = [(value, split) for value, split in self.by_value.items() if _is_named(value)]
        return sorted(named, key=lambda item: (-item[1].total, str(item[0])))[:count]


def _is_named(values: Values) -> bool:
    """Samples without the labels are no request, and `[other]` stands for many."""
    return OTHER not in values and any(each is not None for each in values)


def _in_collector(profile: ProfileData) -> set[int]:
    """The stacks that have the collector's frame."""
    found: set[int] = set()
    if name := profile.strings.numbers.get(COLLECTING):
        places = {at for at, place in enumerate(profile.locations) if place.function == name}
        for stack, (caller, location) in enumerate(profile.stacks):
            if location in places or caller in found:
                found.add(stack)
    return found


def has_event_loop(profile: ProfileData) -> bool:
    """Whether the program has tasks or greenlets, which are on no thread's stack while they wait."""
    strings = profile.strings
    return "task_name" in profile.label_keys() or any(
        strings[place.file].endswith(_LOOPS.get(strings[place.function].rpartition(".")[2], ()))
        for place in profile.locations
    )


def lacks_awaits(profile: ProfileData) -> bool:
    """Whether the program has tasks or greenlets, and none was sampled while it was suspended."""
    label = profile.strings.numbers.get("state"), profile.strings.numbers.get("suspended")
    return has_event_loop(profile) and not any(label in labels for labels in profile.label_sets)
