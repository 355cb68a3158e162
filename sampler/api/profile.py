"""`Profile`, the public wrapper around the profile model."""

import os
from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import cache
from typing import TYPE_CHECKING, Any, NamedTuple, Self

from stillframe.attach.cpython.stacks import Frame, Native
from stillframe.sampler import formats
from stillframe.sampler.formats.output import Output
from stillframe.sampler.model import transform
from stillframe.sampler.model.comments import comments_of
from stillframe.sampler.model.data import Library, Marker, ProfileData, ValueType
from stillframe.sampler.model.facts import Facts
from stillframe.sampler.model.merging import merge
from stillframe.sampler.model.strings import StringStore

if TYPE_CHECKING:
    from datetime import datetime


class Sample(NamedTuple):
    timestamp: int | None  # on the clock of time.monotonic_ns(); None for a sum of samples, as in a file
    thread: int | None  # the thread's id; None for a suspended task
    stack: tuple[Frame, ...]  # innermost first
    labels: Mapping[str, str]
    values: tuple[int, ...]  # one for each of the profile's value types
    context: Any  # what the extractor returned, or None


class Profile:
    """Samples with stacks and labels, from a recording, a file or your own code. One thread at a time may add to it."""

    def __init__(self, value_types: Iterable[tuple[str, str]] = (("samples", "count"),)) -> None:
        """An empty profile. Each value type is a name and a unit, and the last is the main one."""
        self._data = ProfileData([ValueType(*each) for each in value_types])
        if not self._data.value_types:
            raise ValueError("a profile needs a value type, such as ('cpu', 'nanoseconds')")

    @classmethod
    def _of(cls, data: ProfileData) -> Self:
        profile = cls.__new__(cls)
        profile._data = data
        return profile

    @classmethod
    def load(cls, path: str | os.PathLike[str]) -> Self:
        """Reads pprof, gzipped or not, or folded text."""
        from stillframe.sampler.formats.loading import load

        return cls._of(load(os.fspath(path)))

    def merge(self, *others: "Profile") -> Self:
        """A new profile with the samples of this one and the others, which must have the same value types."""
        return self._of(merge([self._data, *(each._data for each in others)]))

    def filter(self, labels: Mapping[str, str | None] | None = None, /, **more: str | None) -> Self:
        """A new profile with the samples that have all these labels. None asks for those without the key."""
        wanted = {**(labels or {}), **more}
        choices = {key: [None if value is None else str(value)] for key, value in wanted.items()}
        return self._of(transform.select(self._data, choices))

    def group_by(self, key: str) -> dict[str | None, Self]:
        """A profile for each value of the label, the largest first. Samples without it are under None."""
        return {value: self._of(data) for value, data in transform.group(self._data, key).items()}

    def write(self, path: str | os.PathLike[str], *, root_labels: Sequence[str] = ()) -> None:
        """Writes the file atomically, in the format that its extension names. `root_labels` also become root frames."""
        Output(os.fspath(path)).write(self._rooted(root_labels))

    def text(self, format: str = "gecko", *, root_labels: Sequence[str] = ()) -> str:
        """The profile in a text format: `gecko`, `speedscope`, `folded` or `html`."""
        known = {each.name: each for each in formats.FORMATS if each.is_text}
        if format.lower() not in known:
            raise ValueError(f"{format!r} is not a text format. Give one of {', '.join(known)}, or use write()")
        return known[format.lower()].encode(self._rooted(root_labels)).decode()

    def _rooted(self, keys: Sequence[str]) -> ProfileData:
        return transform.with_root_frames(self._data, [keys] if isinstance(keys, str) else keys)

    def add(
        self,
        stack: Sequence[tuple[str, str, int] | Frame],
        values: Sequence[int] = (1,),
        labels: Mapping[str, str] | None = None,
    ) -> None:
        """Adds a sample. Each frame is a function, a file and a line, and the innermost comes first.

        A native `Frame` stays native.
        """
        data, number = self._data, 0
        self._check(values)
        for frame in reversed(stack):
            number = data.call(number, frame[0], frame[1], frame[2], 0, native=getattr(frame, "native", None))
        data.add(number, data.label_set(labels.items()) if labels else 0, values)

    def add_ids(
        self,
        store: StringStore,
        stack: Sequence[tuple[int, int, int]],
        values: Sequence[int] = (1,),
        labels: Mapping[int, int] | None = None,
    ) -> None:
        """As `add`, with the store's ids in place of all strings. The profile does not depend on them afterwards."""
        data, number = self._data, 0
        self._check(values)
        for function, file, line in reversed(stack):
            number = data.call_by_ids(store, number, function, file, line, 0)
        data.add(number, data.label_set_by_ids(store, labels.items()) if labels else 0, values)

    def _check(self, values: Sequence[int]) -> None:
        if len(values) != len(self._data.value_types):
            raise ValueError(f"a sample needs one value for each of {self._data.describe_types()}")
        for value in values:
            if not isinstance(value, int):
                raise TypeError(f"a sample's values are ints, not {type(value).__name__}. Use a smaller unit")

    def samples(self) -> Iterator[Sample]:
        """All samples: first those that have no timestamp, and then the others, oldest first."""
        data = self._data
        frames = [
            Frame(data.strings[function], data.strings[file], line, first_line, native and Native(*native))
            for function, file, line, first_line, native in data.locations
        ]

        @cache
        def frames_of(stack: int) -> tuple[Frame, ...]:
            return tuple(frames[location] for location in data.locations_of(stack))

        for (stack, label_set), sums in data.untimed().items():
            labels = data.labels_of(label_set)
            thread = int(labels["thread_id"]) if labels.get("thread_id", "").isdecimal() else None
            yield Sample(None, thread, frames_of(stack), labels, tuple(sums), None)
        for time, thread, stack, label_set, values, context in data.timeline:
            yield Sample(time, thread or None, frames_of(stack), data.labels_of(label_set), values, context)

    @property
    def value_types(self) -> tuple[tuple[str, str], ...]:
        """The name and unit of each of a sample's values."""
        return self._data.value_types

    @property
    def total(self) -> int:
        """The sum of the main value: for a recording, nanoseconds of CPU or wall time."""
        return self._data.total()

    @property
    def started(self) -> "datetime | None":
        from datetime import UTC, datetime

        return datetime.fromtimestamp(self._data.start_time / 1e9, UTC) if self._data.start_time else None

    @property
    def duration(self) -> int:
        """The time that the profile covers, in nanoseconds; 0 if it is unknown."""
        return self._data.duration

    @property
    def lost_start(self) -> bool:
        """Whether the oldest samples are missing, because the profiler's buffer was full."""
        return self._data.facts.lost_start is not None

    @property
    def facts(self) -> Facts:
        """How the profile was taken, and what it lacks."""
        return self._data.facts

    @property
    def markers(self) -> tuple[Marker, ...]:
        return tuple(self._data.markers)

    @property
    def libraries(self) -> tuple[Library, ...]:
        return tuple(self._data.libraries)

    @property
    def comments(self) -> tuple[str, ...]:
        """The profile's facts, as lines of English."""
        return tuple(comments_of(self._data.facts))

    def __repr__(self) -> str:
        name, unit = self._data.value_types[self._data.main]
        return f"<Profile: {self.total} {unit} of {name} in {self.duration / 1e9:g} s>"
