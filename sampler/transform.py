"""New profiles from old ones. Each operation takes time in proportion to what it copies."""

from collections.abc import Callable, Iterable, Mapping, Sequence

from sampler.errors import ProfileError
from sampler.model import ProfileData


class _Copier:
    """Takes one profile's stacks and label sets into another, each once."""

    def __init__(self, source: ProfileData, target: ProfileData) -> None:
        self._source, self.target = source, target
        self._stacks: dict[tuple[int, int], int] = {}
        self._label_sets: dict[int, int] = {}

    def stack(self, stack: int, root: int = 0) -> int:
        source, new = self._source, []
        while stack and (root, stack) not in self._stacks:
            new.append(stack)
            stack = source.stacks[stack][0]
        copy = self._stacks[root, stack] if stack else root
        for stack in reversed(new):
            function, file, line, first_line = source.locations[source.stacks[stack][1]]
            copy = self.target.call(copy, source.strings[function], source.strings[file], line, first_line)
            self._stacks[root, stack] = copy
        return copy

    def label_set(self, label_set: int) -> int:
        if label_set not in self._label_sets:
            self._label_sets[label_set] = self.target.label_set(self._source.labels_of(label_set).items())
        return self._label_sets[label_set]


def _distribute(source: ProfileData, place: Callable[[int], tuple[_Copier, int] | None]) -> None:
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


def select(source: ProfileData, wanted: Mapping[str, str | None]) -> ProfileData:
    """The samples that have all of these labels. A value of None asks for those without the key."""
    copier = _Copier(source, source.without_samples())

    def place(label_set: int) -> tuple[_Copier, int] | None:
        labels = source.labels_of(label_set)
        return (copier, 0) if all(labels.get(key) == value for key, value in wanted.items()) else None

    _distribute(source, place)
    return copier.target


def group(source: ProfileData, key: str) -> dict[str | None, ProfileData]:
    """A profile for each value of the label, the largest first. Samples without it are under None."""
    copiers: dict[str | None, _Copier] = {}

    def place(label_set: int) -> tuple[_Copier, int]:
        value = source.labels_of(label_set).get(key)
        if value not in copiers:
            copiers[value] = _Copier(source, source.without_samples())
        return copiers[value], 0

    _distribute(source, place)
    groups = ((value, copier.target) for value, copier in copiers.items() if copier.target.totals)
    return dict(sorted(groups, key=lambda item: -item[1].total()))


def with_root_frames(source: ProfileData, keys: Sequence[str]) -> ProfileData:
    """Each stack under a frame `key=value` for each of these labels that it has, the first outermost."""
    copier = _Copier(source, source.without_samples())

    def place(label_set: int) -> tuple[_Copier, int]:
        root, labels = 0, source.labels_of(label_set)
        for key in keys:
            if key in labels:
                root = copier.target.call(root, f"{key}={labels[key]}", "", 0, 0)
        return copier, root

    _distribute(source, place)
    return copier.target


def merge(sources: Sequence[ProfileData]) -> ProfileData:
    """Their sum. Its duration is the time that any of them covers, so profiles taken side by side count once."""
    first = sources[0]
    for source in sources:
        if (source.value_types, source.main) != (first.value_types, first.main):
            raise ProfileError(
                f"profiles of different types cannot be added: {first.describe_types()} and "
                f"{source.describe_types()}. Look at each by itself."
            )
    earliest = min(sources, key=lambda each: (not each.start_time, each.start_time))
    merged = earliest.without_samples()
    merged.duration = _covered((each.start_time, each.duration) for each in sources)
    merged.comments = first.comments[:] if len(sources) == 1 else [f"merged from {len(sources)} profiles"]
    merged.clock_start = min((each.clock_start for each in sources if each.clock_start), default=0)
    merged.lost_start = any(each.lost_start for each in sources)
    markers = {(*marker[:3], repr(marker.payload)): marker for each in sources for marker in each.markers}
    merged.markers = sorted(markers.values(), key=lambda marker: marker.start)
    merged.libraries = list(dict.fromkeys(library for each in sources for library in each.libraries))
    for source in sources:
        place = _Copier(source, merged), 0
        _distribute(source, lambda _: place)  # noqa: B023
    merged.timeline.sort(key=lambda timed: timed.time)
    return merged


def _covered(spans: Iterable[tuple[int, int]]) -> int:
    """A span whose start is unknown is taken to overlap no other."""
    covered = reached = 0
    for start, duration in sorted(spans):
        covered += max(start + duration - max(start, reached), 0) if start else duration
        reached = max(reached, start + duration) if start else 0
    return covered
