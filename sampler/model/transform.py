"""New profiles from old ones. Each operation takes time in proportion to what it copies."""

from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Mapping, Sequence
from functools import cache
from itertools import islice

from stillframe.sampler.model.data import OTHER, Block, Location, ProfileData

Place = tuple[str, str, int, int]  # a location, with its strings


class Copier:
    """Takes one profile's stacks and label sets into another, each once."""

    def __init__(self, source: ProfileData, target: ProfileData, move: Callable[[Place], Place] | None = None) -> None:
        self._source, self.target, self._move = source, target, move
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
        place = strings[function], strings[file], line, first_line
        name, path, line, first_line = self._move(place) if self._move else place
        copy = self.target.locations.intern(Location(intern(name), intern(path), line, first_line))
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
    for stack, label_set, *rest in source.blocks:
        if found := places[label_set]:
            copier, root = found
            copier.target.blocks.append(Block(copier.stack(stack, root), copier.label_set(label_set), *rest))


def copy_into(target: ProfileData, source: ProfileData) -> None:
    place = Copier(source, target), 0
    _distribute(source, lambda _: place)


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
    """Without its timeline and its blocks."""
    copier = Copier(source, source.without_samples())
    label_set_for = cache(lambda number: copier.target.label_set(change(source.labels_of(number)).items()))
    for (stack, label_set), values in source.totals.items():
        copier.target.add(copier.stack(stack), label_set_for(label_set), values)
    return copier.target


def truncated(source: ProfileData, depth: int) -> ProfileData:
    """Deeper stacks keep their innermost frames, under a root that says so. Without its timeline and its blocks."""
    target = source.copy()
    target.totals, target.timeline, target.blocks, depths = {}, [], [], [0]
    for caller, _ in [*source.stacks][1:]:
        depths.append(depths[caller] + 1)
    for (stack, label_set), values in source.totals.items():
        if depths[stack] > depth:
            root = target.stacks[target.call(0, "[truncated]", "", 0, 0)][1]
            stack = target.stack_of([root, *[*islice(source.locations_of(stack), depth - 1)][::-1]])
        target.add(stack, label_set, values)
    return target


def with_heaviest(source: ProfileData, keys: Collection[str], most: int, spared: Collection[int]) -> ProfileData:
    """Each of these keys keeps its heaviest values and those in the `spared` label sets. The others become [other]."""
    weights: defaultdict[int, Counter[int]] = defaultdict(Counter)
    numbers = {source.strings.numbers[key] for key in keys if key in source.strings.numbers}
    other = source.strings.numbers.get(OTHER)
    for (_, label_set), values in source.totals.items():
        for key, value in source.label_sets[label_set]:
            if key in numbers and value != other:
                weights[key][value] += values[source.main]
    kept = {(key, value) for key, each in weights.items() for value, _ in each.most_common(most)}
    kept.update(pair for label_set in spared for pair in source.label_sets[label_set])
    names = [source.strings[key] for key, each in weights.items() if any((key, value) not in kept for value in each)]
    if not names:
        return source
    number_of = source.strings.numbers

    def fold(labels: dict[str, str]) -> dict[str, str]:
        return labels | {
            key: OTHER for key in names if key in labels and (number_of[key], number_of[labels[key]]) not in kept
        }

    folded = relabelled(source, fold)
    folded.facts = source.facts._replace(folded_keys=tuple({*source.facts.folded_keys, *names}))
    return folded
