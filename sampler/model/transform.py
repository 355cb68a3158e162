"""New profiles from old ones. Each operation takes time in proportion to what it copies."""

from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Mapping, Sequence
from functools import cache
from itertools import islice

from stillframe.sampler.model.data import OTHER, Block, Native, ProfileData
from stillframe.sampler.model.frames import COLLECTING, NO_PYTHON, Category, category_of
from stillframe.sampler.model.native import anywhere_in

Place = tuple[str, str, int, int, Native | None]  # a Location with text in place of its string numbers


class Copier:
    """Copies stacks and label sets from one profile to another, each only once. `move` may rewrite each location."""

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
        strings = self._source.strings
        function, file, line, first_line, native = self._source.locations[number]
        place = strings[function], strings[file], line, first_line, native
        copy = self._locations[number] = self.target.location(*(self._move(place) if self._move else place))
        return copy

    def label_set(self, label_set: int) -> int:
        if label_set not in self._label_sets:
            self._label_sets[label_set] = self.target.label_set(self._source.labels_of(label_set).items())
        return self._label_sets[label_set]


def _distribute(source: ProfileData, route: Callable[[int], tuple[Copier, int] | None]) -> None:
    """Copies each sample. For its label set, `route` gives the copier and the root stack, or None to leave it out."""
    routes = [route(label_set) for label_set in range(len(source.label_sets))]
    for (stack, label_set), values in source.totals.items():
        if found := routes[label_set]:
            copier, root = found
            copier.target.add(copier.stack(stack, root), copier.label_set(label_set), values)
    for timed in source.timeline:
        if found := routes[timed.label_set]:
            copier, root = found
            copy = timed._replace(stack=copier.stack(timed.stack, root), label_set=copier.label_set(timed.label_set))
            copier.target.timeline.append(copy)
    for stack, label_set, *rest in source.blocks:
        if found := routes[label_set]:
            copier, root = found
            copier.target.blocks.append(Block(copier.stack(stack, root), copier.label_set(label_set), *rest))


def copy_into(target: ProfileData, source: ProfileData) -> None:
    copier = Copier(source, target)
    _distribute(source, lambda _: (copier, 0))


def without_addresses(source: ProfileData) -> ProfileData:
    """Counts each native function's addresses as one. Few samples share an address, so this can be far smaller."""
    if not source.has_native:
        return source
    copier = Copier(source, source.without_samples(), lambda at: (*at[:4], at[4] and anywhere_in(at[0], at[4])))
    _distribute(source, lambda _: (copier, 0))
    return copier.target


def without_native(source: ProfileData) -> ProfileData:
    """The profile as if it had been recorded without native frames. The timeline is left out."""
    target, strings, folded = source.copy(), source.strings, [0]
    is_kept = [
        category_of(strings[at[0]], strings[at[1]], bool(at.native)) != Category.NATIVE for at in source.locations
    ]
    no_python = target.call(0, NO_PYTHON, "", 0, 0)
    for caller, location in source.stacks[1:]:
        stack = folded[caller] or no_python * (strings[source.locations[location].function] == COLLECTING)
        folded.append(target.stacks.intern((stack, location)) if is_kept[location] else stack)
    return restacked(source, target, [each or no_python for each in folded])


def restacked(source: ProfileData, target: ProfileData, homes: Sequence[int]) -> ProfileData:
    """`target` is a copy of `source`, and `homes` gives its stack for each of the source's. It keeps no timeline."""
    target.totals, target.timeline = {}, []
    for (stack, label_set), values in source.totals.items():
        target.add(homes[stack], label_set, values)
    target.blocks = [each._replace(stack=homes[each.stack]) for each in source.blocks]
    return target


def select(source: ProfileData, wanted: Mapping[str, Collection[str | None]]) -> ProfileData:
    """The samples that have, for each of these keys, one of its values. None stands for being without the key."""
    return where(source, lambda labels: all(labels.get(key) in values for key, values in wanted.items()))


def where(source: ProfileData, admits: Callable[[Mapping[str, str]], bool]) -> ProfileData:
    """The samples whose labels are admitted."""
    copier = Copier(source, source.without_samples())
    _distribute(source, lambda label_set: (copier, 0) if admits(source.labels_of(label_set)) else None)
    return copier.target


def group(source: ProfileData, key: str) -> dict[str | None, ProfileData]:
    """A profile for each value of the label, the largest first. Samples without it are under None."""
    copiers: dict[str | None, Copier] = {}

    def route(label_set: int) -> tuple[Copier, int]:
        value = source.labels_of(label_set).get(key)
        if value not in copiers:
            copiers[value] = Copier(source, source.without_samples())
        return copiers[value], 0

    _distribute(source, route)
    groups = ((value, copier.target) for value, copier in copiers.items() if copier.target.totals)
    return dict(sorted(groups, key=lambda item: -item[1].total()))


def with_root_frames(source: ProfileData, keys: Sequence[str]) -> ProfileData:
    """Puts each stack under a frame `key=value` for each of these labels that it has. The first key is outermost."""
    if not keys:
        return source
    copier = Copier(source, source.without_samples())

    def route(label_set: int) -> tuple[Copier, int]:
        root, labels = 0, source.labels_of(label_set)
        for key in keys:
            if key in labels:
                root = copier.target.call(root, f"{key}={labels[key]}", "", 0, 0)
        return copier, root

    _distribute(source, route)
    return copier.target


def relabelled(source: ProfileData, change: Callable[[dict[str, str]], Mapping[str, str]]) -> ProfileData:
    """A copy in which `change` has rewritten each label set. The timeline and the blocks are left out."""
    copier = Copier(source, source.without_samples())
    label_set_for = cache(lambda number: copier.target.label_set(change(source.labels_of(number)).items()))
    for (stack, label_set), values in source.totals.items():
        copier.target.add(copier.stack(stack), label_set_for(label_set), values)
    return copier.target


def truncated(source: ProfileData, depth: int) -> ProfileData:
    """Cuts deeper stacks to their innermost frames, under `[truncated]`. The timeline and the blocks are left out."""
    target = source.copy()
    target.totals, target.timeline, target.blocks, depths = {}, [], [], [0]
    for caller, _ in source.stacks[1:]:
        depths.append(depths[caller] + 1)
    for (stack, label_set), values in source.totals.items():
        if depths[stack] > depth:
            root = target.location("[truncated]", "", 0, 0)
            stack = target.stack_of([root, *[*islice(source.locations_of(stack), depth - 1)][::-1]])
        target.add(stack, label_set, values)
    return target


def with_heaviest(source: ProfileData, keys: Collection[str], most: int, spared: Collection[int]) -> ProfileData:
    """Each of these keys keeps its heaviest values and those in the `spared` label sets. The others become [other]."""
    weights: defaultdict[int, Counter[int]] = defaultdict(Counter)
    number_of = source.strings.numbers
    numbers, other = {number_of[key] for key in keys if key in number_of}, number_of.get(OTHER)
    for (_, label_set), values in source.totals.items():
        for key, value in source.label_sets[label_set]:
            if key in numbers and value != other:
                weights[key][value] += values[source.main]
    kept = {(key, value) for key, each in weights.items() for value, _ in each.most_common(most)}
    kept.update(pair for label_set in spared for pair in source.label_sets[label_set])
    names = [source.strings[key] for key, each in weights.items() if any((key, value) not in kept for value in each)]
    if not names:
        return source

    def fold(labels: dict[str, str]) -> dict[str, str]:
        return labels | {
            key: OTHER for key in names if key in labels and (number_of[key], number_of[labels[key]]) not in kept
        }

    folded = relabelled(source, fold)
    folded.facts = source.facts._replace(folded_keys=tuple({*source.facts.folded_keys, *names}))
    return folded
