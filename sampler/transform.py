"""New profiles from old ones. Each operation takes time in proportion to what it copies."""

import re
from collections import Counter
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from functools import cache
from itertools import islice

from sampler.errors import ProfileError
from sampler.model import Location, ProfileData


class Copier:
    """Takes one profile's stacks and label sets into another, each once."""

    def __init__(self, source: ProfileData, target: ProfileData, new_paths: Mapping[str, str] | None = None) -> None:
        self._source, self.target, self._new_paths = source, target, new_paths or {}
        self._locations: dict[int, int] = {}
        self._stacks: dict[tuple[int, int], int] = {}
        self._label_sets: dict[int, int] = {}

    def stack(self, stack: int, root: int = 0) -> int:
        source, new = self._source, []
        while stack and (root, stack) not in self._stacks:
            new.append(stack)
            stack = source.stacks[stack][0]
        copy = self._stacks[root, stack] if stack else root
        for stack in reversed(new):
            location = source.stacks[stack][1]
            location = self._locations.get(location) or self._location(location)
            copy = self._stacks[root, stack] = self.target.stacks.intern((copy, location))
        return copy

    def _location(self, number: int) -> int:
        strings, intern = self._source.strings, self.target.strings.intern
        function, file, line, first_line = self._source.locations[number]
        path = self._new_paths.get(strings[file], strings[file])
        copy = self.target.locations.intern(Location(intern(strings[function]), intern(path), line, first_line))
        self._locations[number] = copy
        return copy

    def label_set(self, label_set: int) -> int:
        if label_set not in self._label_sets:
            self._label_sets[label_set] = self.target.label_set(self._source.labels_of(label_set).items())
        return self._label_sets[label_set]


def _distribute(source: ProfileData, place: Callable[[int], tuple[Copier, int] | None]) -> None:
    """Copies each sample with the copier that its label set is given, and under that root."""
    places = [place(label_set) for label_set in range(len(source.label_sets))]
    for (stack, label_set), values in source.totals.items():
        if found := places[label_set]:
            copier, root = found
            copier.target.add(copier.stack(stack, root), copier.label_set(label_set), values)
    for timed in source.timeline:
        if found := places[timed.label_set]:
            copier, root = found
            copy = timed._replace(stack=copier.stack(timed.stack, root), label_set=copier.label_set(timed.label_set))
            copier.target.timeline.append(copy)


def select(source: ProfileData, wanted: Mapping[str, Collection[str | None]]) -> ProfileData:
    """The samples that have, for each of these keys, one of its values. None stands for being without the key."""
    copier = Copier(source, source.without_samples())

    def place(label_set: int) -> tuple[Copier, int] | None:
        labels = source.labels_of(label_set)
        return (copier, 0) if all(labels.get(key) in values for key, values in wanted.items()) else None

    _distribute(source, place)
    return copier.target


def group(source: ProfileData, key: str) -> dict[str | None, ProfileData]:
    """A profile for each value of the label, the largest first. Samples without it are under None."""
    copiers: dict[str | None, Copier] = {}

    def place(label_set: int) -> tuple[Copier, int]:
        value = source.labels_of(label_set).get(key)
        if value not in copiers:
            copiers[value] = Copier(source, source.without_samples())
        return copiers[value], 0

    _distribute(source, place)
    groups = ((value, copier.target) for value, copier in copiers.items() if copier.target.totals)
    return dict(sorted(groups, key=lambda item: -item[1].total()))


def with_root_frames(source: ProfileData, keys: Sequence[str]) -> ProfileData:
    """Each stack under a frame `key=value` for each of these labels that it has, the first outermost."""
    if not keys:
        return source
    copier = Copier(source, source.without_samples())

    def place(label_set: int) -> tuple[Copier, int]:
        root, labels = 0, source.labels_of(label_set)
        for key in keys:
            if key in labels:
                root = copier.target.call(root, f"{key}={labels[key]}", "", 0, 0)
        return copier, root

    _distribute(source, place)
    return copier.target


def relabelled(source: ProfileData, change: Callable[[dict[str, str]], Mapping[str, str]]) -> ProfileData:
    """Without its timeline."""
    copier = Copier(source, source.without_samples())
    label_set_for = cache(lambda number: copier.target.label_set(change(source.labels_of(number)).items()))
    for (stack, label_set), values in source.totals.items():
        copier.target.add(copier.stack(stack), label_set_for(label_set), values)
    return copier.target


def truncated(source: ProfileData, depth: int) -> ProfileData:
    """Deeper stacks keep their innermost frames, under a root that says so. Without its timeline."""
    target = source.copy()
    target.totals, target.timeline, depths = {}, [], [0]
    for caller, _ in [*source.stacks][1:]:
        depths.append(depths[caller] + 1)
    for (stack, label_set), values in source.totals.items():
        if depths[stack] > depth:
            root = target.stacks[target.call(0, "[truncated]", "", 0, 0)][1]
            stack = target.stack_of([root, *[*islice(source.locations_of(stack), depth - 1)][::-1]])
        target.add(stack, label_set, values)
    return target


def with_main(source: ProfileData, main: int) -> ProfileData:
    copy = source.copy()
    copy.main = main
    copy.period *= source.value_types[main].unit == source.value_types[source.main].unit
    return copy


def _without_extra_cpu(source: ProfileData) -> ProfileData:
    if not source.has_extra_cpu or source.main == 2:
        return source
    copy = source.copy()
    copy.value_types = copy.value_types[:2]
    copy.totals = {key: values[:2] for key, values in copy.totals.items() if any(values[:2])}
    copy.timeline = [each._replace(values=each.values[:2]) for each in copy.timeline if any(each.values[:2])]
    return copy


def require_same_types(profiles: Sequence[ProfileData], names: Sequence[str] = ("one", "another")) -> None:
    first, second = (each.describe_types() for each in profiles)
    if first != second and len({_without_extra_cpu(each.without_samples()).describe_types() for each in profiles}) > 1:
        raise ProfileError(
            f"profiles of different types cannot be combined: {names[0]} has {first}, and {names[1]} has {second}. "
            "Look at each by itself."
        )


def merge(sources: Iterable[ProfileData]) -> ProfileData:
    """Their sum. Its duration is the time that any of them covers, so profiles taken side by side count once."""
    heads: list[ProfileData] = []
    for source in sources:  # one at a time, so that each can be freed
        if not heads:
            merged = source.without_samples()
        heads.append(source.without_samples())
        require_same_types([heads[0], source])
        if source.value_types != merged.value_types:  # CPU time that only some have would not be the sum's
            source, merged = _without_extra_cpu(source), _without_extra_cpu(merged)
        place = Copier(source, merged), 0
        _distribute(source, lambda _: place)  # noqa: B023
    merged.start_time = min((each.start_time for each in heads if each.start_time), default=0)
    merged.clock_start = min((each.clock_start for each in heads if each.clock_start), default=0)
    merged.duration = _covered((each.start_time, each.duration) for each in heads)
    merged.comments = _merged_comments(heads) if len(heads) > 1 else merged.comments
    merged.lost_start = any(each.lost_start for each in heads)
    markers = {(*marker[:3], repr(marker.payload)): marker for each in heads for marker in each.markers}
    merged.markers = sorted(markers.values(), key=lambda marker: marker.start)
    merged.libraries = list(dict.fromkeys(library for each in heads for library in each.libraries))
    merged.timeline.sort(key=lambda timed: timed.time)
    return merged


def _merged_comments(heads: Sequence[ProfileData]) -> list[str]:
    """How they were taken, and the sums of their counts."""
    lines = [line for each in heads for line in each.comments]
    counts: Counter[int] = Counter()
    for found in filter(None, (re.fullmatch(r"samples: (\d{1,18}) taken, (\d{1,18}) dropped", each) for each in lines)):
        counts.update({1: int(found[1]), 2: int(found[2])})
    return [
        *dict.fromkeys(line for line in lines if line.startswith(("stillframe ", "labels: "))),
        *[f"samples: {counts[1]} taken, {counts[2]} dropped"] * bool(counts),
        f"merged from {len(heads)} profiles",
    ]


def _covered(spans: Iterable[tuple[int, int]]) -> int:
    """A span whose start is unknown is taken to overlap no other."""
    covered = reached = 0
    for start, duration in sorted(spans):
        covered += max(start + duration - max(start, reached), 0) if start else duration
        reached = max(reached, start + duration) if start else 0
    return covered
