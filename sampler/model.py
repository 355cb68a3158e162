"""The profile that every source feeds and every format reads.

Strings, frames, stacks and label sets are each stored once and known by number, so a profile grows
with what is distinct in it, not with the number of samples.
"""

from collections.abc import Hashable, Iterable, Iterator, Sequence
from typing import Generic, NamedTuple, TypeVar

_Item = TypeVar("_Item", bound=Hashable)


class Table(Generic[_Item]):
    """Numbers items in the order they are first seen. Number 0 is the empty one."""

    def __init__(self, empty: _Item) -> None:
        self._items = [empty]
        self._numbers = {empty: 0}

    def intern(self, item: _Item) -> int:
        number = self._numbers.get(item)
        if number is None:
            number = self._numbers[item] = len(self._items)
            self._items.append(item)
        return number

    def find(self, item: _Item) -> int:
        """Its number, or -1."""
        return self._numbers.get(item, -1)

    def __getitem__(self, number: int) -> _Item:
        return self._items[number]

    def __iter__(self) -> Iterator[_Item]:
        return iter(self._items)

    def __len__(self) -> int:
        return len(self._items)


class ValueType(NamedTuple):
    name: str
    unit: str


class Location(NamedTuple):
    function: int  # a string
    file: int  # a string
    line: int
    first_line: int


class Profile:
    def __init__(self, value_types: Sequence[ValueType], period: int = 0) -> None:
        """The last value type is the main one, and `period` is in its unit."""
        self.value_types = tuple(value_types)
        self.period = period
        self.start_time = 0  # nanoseconds since the epoch
        self.duration = 0
        self.comments: list[str] = []
        self.strings = Table("")
        self.locations = Table(Location(0, 0, 0, 0))
        self.stacks = Table((0, 0))  # the caller's stack, and a location
        self.label_sets: Table[tuple[tuple[int, int], ...]] = Table(())
        self.totals: dict[tuple[int, int], list[int]] = {}  # by stack and label set

    def call(self, caller: int, function: str, file: str, line: int, first_line: int) -> int:
        """The stack that is `caller` with one more frame."""
        location = Location(self.strings.intern(function), self.strings.intern(file), line, first_line)
        return self.stacks.intern((caller, self.locations.intern(location)))

    def label_set(self, labels: Iterable[tuple[str, str]]) -> int:
        intern = self.strings.intern
        return self.label_sets.intern(tuple(sorted([(intern(key), intern(value)) for key, value in labels])))

    def has_label_set(self, labels: Iterable[tuple[str, str]]) -> bool:
        find = self.strings.find
        return self.label_sets.find(tuple(sorted((find(key), find(value)) for key, value in labels))) >= 0

    def add(self, stack: int, label_set: int, values: Sequence[int]) -> None:
        totals = self.totals.get((stack, label_set))
        if totals is None:
            self.totals[stack, label_set] = list(values)
            return
        for index, value in enumerate(values):
            totals[index] += value

    def locations_of(self, stack: int) -> Iterator[int]:
        """Innermost first."""
        while stack:
            stack, location = self.stacks[stack]
            yield location

    def labels_of(self, label_set: int) -> dict[str, str]:
        return {self.strings[key]: self.strings[value] for key, value in self.label_sets[label_set]}
