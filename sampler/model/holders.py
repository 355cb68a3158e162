"""A holders profile as paths, each under the holder that a user would name: `shop.views → CACHE`.

The blocks of such a profile are not objects. Each is one of 64 lots, into which the sampled objects were dealt by their
addresses. The spread of the lots gives the error of any sum of paths, and of a difference between two snapshots.
"""

from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping, Sequence
from itertools import zip_longest
from math import sqrt
from typing import NamedTuple

from stillframe.sampler.model.data import ProfileData, Values, ValueType

VALUE_TYPES = ValueType("held_objects", "count"), ValueType("held_space", "bytes")
LOTS = 64
DEVIATIONS = 3  # an error is this many standard deviations
FEW = 16  # a path with more objects than this, in each process, has passed through a collection


class Step(NamedTuple):
    text: str
    file: str  # where its path begins, if the step is a name in the program; not for a type, or for `[values]`


Path = tuple[Step, ...]
SMALLER = (Step("[smaller]", ""),)  # the paths that hold too little to be listed


class Held(NamedTuple):
    amount: float = 0  # of the profile's main value
    objects: float = 0
    lots: Sequence[float] = ()

    def plus(self, other: "Held", factor: float = 1) -> "Held":
        lots = self.lots
        if other.lots:
            lots = [one + factor * two for one, two in zip_longest(self.lots, other.lots, fillvalue=0.0)]
        return Held(self.amount + factor * other.amount, self.objects + factor * other.objects, lots)

    @property
    def variance(self) -> float:
        mean = sum(self.lots) / LOTS
        return LOTS / (LOTS - 1) * sum((each - mean) ** 2 for each in self.lots)

    @property
    def error(self) -> float:
        return DEVIATIONS * sqrt(self.variance)


class Holder(NamedTuple):
    path: Path
    total: Held
    parts: list[tuple[Path, Held]]  # how its paths go on, and what each holds at its end; the largest first


def is_holders(profile: ProfileData) -> bool:
    return profile.value_types == VALUE_TYPES


def sum_of(parts: Iterable[Held]) -> Held:
    total = Held()
    for each in parts:
        total = total.plus(each)
    return total


def samples_of(profile: ProfileData) -> dict[tuple[int, int], tuple[Path, Held]]:
    """By stack and label set. Lots are in bytes, so those of a count are taken to be in proportion."""
    paths: list[Path] = [()]
    for caller, location in profile.stacks[1:]:
        function, file, *_ = profile.locations[location]
        paths.append((*paths[caller], Step(profile.strings[function], profile.strings[file])))
    lots: defaultdict[tuple[int, int], list[float]] = defaultdict(lambda: [0.0] * LOTS)
    for block in profile.blocks:
        values = profile.totals[block[:2]]
        lots[block[:2]][block.id % LOTS] += block.bytes * values[profile.main] / (values[1] or 1)
    return {
        key: (paths[key[0]], Held(values[profile.main], values[0], lots.get(key, ())))
        for key, values in profile.totals.items()
    }


def paths_by(profile: ProfileData, keys: Sequence[str]) -> dict[Values, dict[Path, Held]]:
    """What each path holds at its end, for each combination of these labels' values."""
    groups: defaultdict[Values, dict[Path, Held]] = defaultdict(dict)
    values = profile.values_of(keys)
    for (_, label_set), (path, held) in samples_of(profile).items():
        group = groups[values[label_set]]
        group[path] = group[path].plus(held) if path in group else held
    return groups


def crowded(paths: Mapping[Path, Held], processes: int) -> set[Path]:
    return {path for path, held in paths.items() if path and held.objects > FEW * processes}


def processes_in(profile: ProfileData) -> int:
    return max(profile.facts.reach.processes if profile.facts.reach else 0, 1)


def holder_of(path: Path, crowds: Collection[Path]) -> Path:
    """A path up to its last name before it fans out into many objects, or else up to its first name."""
    end = 0
    for length, step in enumerate(path, 1):
        if end and path[:length] in crowds:
            break
        end = length if step.file else end
    return path[: end or 1]


def holders_of(paths: Mapping[Path, Held], crowds: Collection[Path]) -> list[Holder]:
    """The largest first. Each path is under one holder, so they add up to the whole."""
    parts: defaultdict[Path, list[tuple[Path, Held]]] = defaultdict(list)
    for path, held in sorted(paths.items(), key=lambda item: (-item[1].amount, item[0])):
        holder = holder_of(path, crowds)
        parts[holder].append((path[len(holder) :], held))
    holders = (Holder(path, sum_of(held for _, held in each), each) for path, each in parts.items())
    return sorted(holders, key=lambda each: (each.path == SMALLER, -each.total.amount, each.path))


def grouped_holders(profile: ProfileData, keys: Sequence[str]) -> dict[Values, list[Holder]]:
    """For each combination of these labels' values, the largest first."""
    groups = {
        values: holders_of(paths, crowded(paths, 1 if "pid" in keys else processes_in(profile)))
        for values, paths in paths_by(profile, keys).items()
    }
    return dict(sorted(groups.items(), key=lambda item: -sum(each.total.amount for each in item[1])))
