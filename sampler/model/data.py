"""The profile that every source feeds and every format reads.

Strings, frames, stacks and label sets are each stored once and known by number, so a profile grows
with what is distinct in it, not with the number of samples.
"""

from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple, TypeVar

from stillframe.sampler.model.facts import Facts
from stillframe.sampler.model.strings import StringStore, entry_of

OTHER = "[other]"  # replaces the lesser values of a label that has too many
REQUEST_KEYS = frozenset({"trace_id", "span_id", "task_name", "awaited_by"})  # labels that name one request
Values = tuple[str | None, ...]  # of the labels by which samples are grouped; None where a sample lacks one
_Item = TypeVar("_Item", bound=Hashable)


class Table(list[_Item]):
    """Numbers items in the order they are first seen. Number 0 is the empty one. Add to it only by `intern`."""

    __slots__ = ("numbers",)  # without this, a list's subclass is slow to look attributes up

    def __init__(self, empty: _Item) -> None:
        super().__init__([empty])
        self.numbers = {empty: 0}

    def intern(self, item: _Item) -> int:
        number = self.numbers.get(item)
        if number is None:
            number = self.numbers[item] = len(self)
            self.append(item)
        return number

    def copy(self) -> "Table[_Item]":
        copy = Table(self[0])
        copy[:], copy.numbers = self, self.numbers.copy()
        return copy


class ValueType(NamedTuple):
    name: str
    unit: str


SAMPLES = ValueType("samples", "count")


class Native(NamedTuple):
    """Where a native frame's instruction is. Addresses are the library's own, and so the same in every process."""

    address: int  # 0 if it is not known, as when a function's addresses are counted together
    start: int  # this and the next two describe the library's executable segment that has the address
    end: int
    offset: int  # the position in the file that is loaded at `start`
    build_id: str  # in hex; empty if the library has none


AnyNative = tuple[int, int, int, int, str] | None  # the samplers have their own type, which has the same fields


class Location(NamedTuple):
    function: int  # this and `file` are numbers in the profile's strings
    file: int
    line: int
    first_line: int
    native: Native | None = None  # if it is set, `file` is a library


class Timed(NamedTuple):
    """A sample with a timestamp. A parked thread's sample stands for several ticks, which begin at that time."""

    time: int
    thread: int  # 0 for a suspended task
    stack: int
    label_set: int
    values: tuple[int, ...]
    context: Any = None  # an extractor's value, which no format may write


class Block(NamedTuple):
    """One of a heap's live samples. Two snapshots that have the same block share its sampling error.

    In a profile of holders it is a lot: see holders.py.
    """

    stack: int
    label_set: int
    id: int
    size: int
    bytes: int  # the estimated live bytes that the sample stands for


class Marker(NamedTuple):
    """A named instant or interval in a recording. Its times are on the clock of time.monotonic_ns()."""

    name: str
    start: int
    end: int | None  # None for an instant
    payload: Mapping[str, Any]  # holds only what JSON can hold


class Library(NamedTuple):
    """An ELF image that a process has loaded."""

    path: str
    start: int
    end: int
    offset: int  # the position in the file that is mapped at `start`
    build_id: str  # in hex; empty if it has none


class ProfileData:
    def __init__(self, value_types: Sequence[ValueType], period: int = 0) -> None:
        self.value_types = tuple(value_types)
        self.main = len(self.value_types) - 1  # the index of the value that views show; `period` is in its unit
        self.period = period
        self.start_time = 0  # nanoseconds since the epoch; this and the duration are 0 if unknown
        self.duration = 0
        self.clock_start = 0  # the start time, on the clock of the timeline and the markers
        self.facts = Facts()
        self.markers: list[Marker] = []
        self.libraries: list[Library] = []
        # The text of functions, by name and file, and then by line. Only a page has it, and only with --source.
        self.sources: Mapping[tuple[str, str], Mapping[int, str]] = {}
        self.strings = Table("")
        self.locations = Table(Location(0, 0, 0, 0))
        self.stacks = Table((0, 0))  # the caller's stack, which has a lower number, and a location
        self.label_sets: Table[tuple[tuple[int, int], ...]] = Table(())
        self.totals: dict[tuple[int, int], list[int]] = {}  # the sums of all samples, by stack and label set
        self.timeline: list[Timed] = []  # the samples in `totals` that have a timestamp, oldest first
        self.blocks: list[Block] = []  # the samples in `totals` that are live heap blocks
        self._token = object()  # identifies this profile to a StringStore, without keeping it alive

    def without_samples(self) -> "ProfileData":
        copy = ProfileData(self.value_types, self.period)
        copy.main, copy.facts = self.main, self.facts
        copy.start_time, copy.duration, copy.clock_start = self.start_time, self.duration, self.clock_start
        copy.markers, copy.libraries, copy.sources = self.markers, self.libraries, self.sources
        return copy

    def copy(self) -> "ProfileData":
        copy = self.without_samples()
        copy.strings, copy.locations = self.strings.copy(), self.locations.copy()
        copy.stacks, copy.label_sets = self.stacks.copy(), self.label_sets.copy()
        copy.totals, copy.timeline = {key: values[:] for key, values in self.totals.items()}, self.timeline[:]
        copy.blocks = self.blocks[:]
        return copy

    def share_tables(self, owner: "ProfileData") -> None:
        """Uses the owner's tables, so that a number means the same in both. This profile must still be empty."""
        self.strings, self.locations = owner.strings, owner.locations
        self.stacks, self.label_sets = owner.stacks, owner.label_sets

    def call(
        self, caller: int, function: str, file: str, line: int, first_line: int, *, native: AnyNative = None
    ) -> int:
        """The stack that is `caller` with one more frame."""
        known, intern = self.strings.numbers.get, self.strings.intern
        place = known(function) or intern(function), known(file) or intern(file), line, first_line, native
        return self._call(caller, place)

    def location(self, function: str, file: str, line: int, first_line: int, native: AnyNative = None) -> int:
        intern = self.strings.intern
        return self.location_at((intern(function), intern(file), line, first_line, native))

    def location_at(self, place: tuple[int, int, int, int, AnyNative]) -> int:
        """Like `location`, with numbers in the profile's strings."""
        if place[4]:
            place = *place[:4], tuple.__new__(Native, place[4])
        return self.locations.intern(tuple.__new__(Location, place))

    def _call(self, caller: int, place: tuple[int, int, int, int, AnyNative]) -> int:
        key = caller, self.locations.numbers.get(place) or self.location_at(place)  # type: ignore[call-overload]
        return self.stacks.numbers.get(key) or self.stacks.intern(key)

    def stack_of(self, locations: Iterable[int]) -> int:
        """The stack that consists of these locations, which are given outermost first."""
        stack, known = 0, self.stacks.numbers.get
        for location in locations:
            stack = known((stack, location)) or self.stacks.intern((stack, location))
        return stack

    def label_set(self, labels: Iterable[tuple[str, str]]) -> int:
        intern = self.strings.intern
        return self.label_sets.intern(tuple(sorted([(intern(key), intern(value)) for key, value in labels])))

    def _string_index(self, store: StringStore, id_: int) -> int:
        entry = entry_of(store, id_)
        owner, index = entry.index
        if owner is not self._token:
            index = self.strings.intern(entry.text)
            entry.index = self._token, index
        return index

    def call_by_ids(
        self, store: StringStore, caller: int, function: int, file: int, line: int, first: int, native: AnyNative = None
    ) -> int:
        """Like `call`, with the store's ids for strings. Entries cache their index here, so no text is hashed twice."""
        entry, token = store._by_id.get, self._token
        name, path = entry(function), entry(file)
        if name and path and (at_name := name.index)[0] is token and (at_path := path.index)[0] is token:
            return self._call(caller, (at_name[1], at_path[1], line, first, native))
        index = self._string_index
        return self._call(caller, (index(store, function), index(store, file), line, first, native))

    def label_set_by_ids(self, store: StringStore, labels: Iterable[tuple[int, int]]) -> int:
        index = self._string_index
        return self.label_sets.intern(tuple(sorted([(index(store, key), index(store, text)) for key, text in labels])))

    def relabel(self, change: Callable[[dict[str, str]], dict[str, str]]) -> None:
        sets, totals = [self.labels_of(each) for each in range(len(self.label_sets))], self.totals
        self.label_sets, self.totals = Table(()), {}
        numbers = [self.label_set(change(labels).items()) for labels in sets]
        for (stack, label_set), values in totals.items():
            self.add(stack, numbers[label_set], values)
        self.timeline = [each._replace(label_set=numbers[each.label_set]) for each in self.timeline]
        self.blocks = [each._replace(label_set=numbers[each.label_set]) for each in self.blocks]

    def add(self, stack: int, label_set: int, values: Sequence[int]) -> None:
        totals = self.totals.get((stack, label_set))
        if totals is None:
            self.totals[stack, label_set] = list(values)
            return
        for index, value in enumerate(values):
            totals[index] += value

    def add_columns(self, keys: Iterable[tuple[int, int]], columns: Iterable[Iterable[int]]) -> None:
        """Adds many samples at once. `keys` are their stacks and label sets, and each column is one value type."""
        known, add, width = self.totals.get, self.totals.setdefault, len(self.value_types)
        rows = [known(key) or add(key, [0] * width) for key in keys]
        for index, column in enumerate(columns):
            for row, value in zip(rows, column, strict=True):
                row[index] += value

    def add_timed(self, sample: Timed) -> None:
        self.add(sample.stack, sample.label_set, sample.values)
        self.timeline.append(sample)

    @property
    def count_index(self) -> int | None:
        """The index of the value that counts samples, if there is one."""
        return self.value_types.index(SAMPLES) if SAMPLES in self.value_types else None

    @property
    def is_live(self) -> bool:
        """Whether the main value is an amount in use at one moment, which cannot be added up over time."""
        return self.value_types[self.main].name.startswith(("inuse_", "peak_", "held_"))

    def choose_main(self, name: str | None) -> bool:
        """Makes the value with this lower-case name the main one. Returns False if there is no such value."""
        for at, each in enumerate(self.value_types):
            if each.name.lower() == name:
                self.period *= each.unit == self.value_types[self.main].unit
                self.main = at
                return True
        return False

    def total(self) -> int:
        return sum(values[self.main] for values in self.totals.values())

    def ticks_of(self, values: Sequence[int]) -> int:
        """A sample's count, for formats that have no weights. Unsampled time has none, so it is counted in periods."""
        return values[0] or (round(values[self.main] / self.period) if self.period else 0)

    @property
    def has_extra_cpu(self) -> bool:
        """Whether this is a wall profile that also has CPU time. The first release's wall profiles do not."""
        return [each.name for each in self.value_types] == ["samples", "wall", "cpu"]

    @property
    def has_native(self) -> bool:
        return any(each.native for each in self.locations)

    def tick_length(self, sample: Timed) -> int | None:
        """The time between the ticks of a parked thread's sample. It differs from `period` if the rate was changed."""
        is_parked = self.count_index == 0 and sample.values[0] > 1 and self.value_types[self.main].name == "wall"
        return sample.values[self.main] // sample.values[0] if is_parked else None

    def untimed(self) -> dict[tuple[int, int], list[int]]:
        """The sums of the samples that have no timestamp: all of a file's, and the oldest of a long recording's."""
        left = {key: values[:] for key, values in self.totals.items()}
        for sample in self.timeline:
            values = left[sample.stack, sample.label_set]
            for index, value in enumerate(sample.values):
                values[index] -= value
        return {key: values for key, values in left.items() if any(values)}

    def describe_types(self) -> str:
        """The value types as text. A GIL profile has the types of a wall profile, so the text tells them apart."""
        of_gil = any(method.kind == "gil" for method in self.facts.methods)
        return ", ".join(f"{name}/{unit}" for name, unit in self.value_types) + " of the GIL's holder" * of_gil

    def locations_of(self, stack: int) -> Iterator[int]:
        """The stack's locations, innermost first."""
        while stack:
            stack, location = self.stacks[stack]
            yield location

    def python_location(self, stack: int) -> int:
        """The stack's innermost location that is in a source file, or 0 if it has none."""
        places = self.locations
        return next((at for at in self.locations_of(stack) if places[at].file and not places[at].native), 0)

    def python_files(self) -> set[str]:
        return {self.strings[file] for file in {at.file for at in self.locations if not at.native}}

    def label_keys(self) -> set[str]:
        return {self.strings[key] for labels in self.label_sets for key, _ in labels}

    def values_of(self, keys: Sequence[str]) -> list[Values]:
        """For each label set."""
        return [tuple(map(self.labels_of(each).get, keys)) if keys else () for each in range(len(self.label_sets))]

    def labels_of(self, label_set: int) -> dict[str, str]:
        return {self.strings[key]: self.strings[value] for key, value in self.label_sets[label_set]}
