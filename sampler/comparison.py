"""Two profiles on one scale, and how far their differences stand out from sampling noise."""

import os
from collections import defaultdict
from itertools import takewhile
from math import sqrt
from typing import NamedTuple

from sampler import transform
from sampler.analysis import Analysis, Function, Group, Times
from sampler.model import ProfileData

NOISE = 3  # standard deviations: of a thousand unchanged functions, about three pass it by chance
_MAX_NAMESAKES = 1000


class Change(NamedTuple):
    before: float  # on the scale of the profile after
    after: float
    variance: float

    @property
    def growth(self) -> float:
        return self.after - self.before

    @property
    def is_noise(self) -> bool:
        return abs(self.growth) <= NOISE * sqrt(self.variance)


class FunctionChange(NamedTuple):
    function: Function
    own: Change
    total: Change


class GroupChange(NamedTuple):
    label: str | None
    total: Change
    functions: list[FunctionChange]  # from the one that grew most to the one that shrank most


class Comparison:
    def __init__(self, before: ProfileData, after: ProfileData, scale_and_basis: tuple[float, str]) -> None:
        self.scale, self.basis = scale_and_basis
        self.profile = after.without_samples()  # has the stacks and label sets of both
        self.changes: defaultdict[tuple[int, int], list[float]] = defaultdict(lambda: [0, 0, 0])
        for side, (source, scale) in enumerate(((before, self.scale), (after, 1.0))):
            copier = transform.Copier(source, self.profile, _moved_files(before, after) if side == 0 else {})
            for (stack, label_set), values in source.totals.items():
                change, weight = self.changes[copier.stack(stack), copier.label_set(label_set)], values[source.main]
                change[side] += scale * weight
                # Samples are counted as Poisson events. That overstates the noise of what is sampled at every tick.
                change[2] += (scale * weight) ** 2 / count if (count := _samples_in(source, values)) else 0
        self._analysis = Analysis(self.profile)

    def groups(self, key: str | None) -> list[GroupChange]:
        """The largest change first."""
        sides = [{sample: change[side] for sample, change in self.changes.items()} for side in range(3)]
        befores, afters, variances = (self._analysis.groups(key, weights) for weights in sides)
        groups = [_group_change(label, (befores[label], afters[label], variances[label])) for label in afters]
        return sorted(groups, key=lambda group: -abs(group.total.growth))


def _group_change(label: str | None, sides: tuple[Group, Group, Group]) -> GroupChange:
    functions = []
    for function in sides[0].functions:
        times: list[Times] = [side.functions[function] for side in sides]
        functions.append(FunctionChange(function, *(Change(*each) for each in zip(*times, strict=True))))
    functions.sort(key=lambda each: (-each.own.growth, -each.total.growth, each.function))
    return GroupChange(label, Change(*(side.total for side in sides)), functions)


def scale_of(before: ProfileData, after: ProfileData) -> tuple[float, str]:
    """What the profile before is multiplied by, and whether that evens out `duration`, `total` or `nothing`."""
    if after.value_types[after.main].name.startswith("inuse_"):  # a state, which does not add up over time
        return 1.0, "nothing"
    if before.duration and after.duration:
        return after.duration / before.duration, "duration"
    return (after.total() / before.total(), "total") if before.total() > 0 < after.total() else (1.0, "nothing")


def _samples_in(profile: ProfileData, values: list[int]) -> float:
    """How many samples are behind these values, or would be behind unsampled time; 0 if that is unknown."""
    if (counted := profile.counted) is not None and (values[counted] or not profile.period):
        return max(values[counted], 0)
    if profile.value_types[0] == ("events", "count") and not profile.period:  # every one was kept
        return max(values[0], 0)
    return max(abs(values[profile.main]) / profile.period, 1) if profile.period else 0


def _moved_files(before: ProfileData, after: ProfileData) -> dict[str, str]:
    """A new release often lives in another directory. Paths that only one side has are paired by how they end."""
    old, new = ({each.strings[location.file] for location in each.locations} for each in (before, after))
    by_name = defaultdict(list)
    for path in new - old:
        by_name[os.path.basename(path)].append(path)
    moved = {}
    for path in old - new:
        likeness = {other: _common_end(path, other) for other in by_name[os.path.basename(path)][:_MAX_NAMESAKES]}
        most = max(likeness.values(), default=0)
        best = [other for other in likeness if likeness[other] == most]
        if len(best) == 1 and (most > 1 or not path.endswith("__init__.py")):
            moved[path] = best[0]
    return moved


def _common_end(path: str, other: str) -> int:
    pairs = zip(reversed(path.split("/")), reversed(other.split("/")), strict=False)
    return len([*takewhile(lambda pair: pair[0] == pair[1], pairs)])
