"""What grew and what shrank between two holders profiles, by holder."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from stillframe.sampler.model.comparison.changes import Change, Comparison, GroupChange, Side
from stillframe.sampler.model.comparison.noise import NOISE, resolution_of
from stillframe.sampler.model.data import ProfileData, Values
from stillframe.sampler.model.holders import (
    FEW,
    Held,
    Path,
    Step,
    crowded,
    holder_of,
    paths_by,
    processes_in,
)

_LEAST_EXPLAINED = 0.25
_MANY_UNKNOWN = 256  # references; a busy server has fewer, and more mean that a large container kept changing


class HolderChange(NamedTuple):
    path: Path
    total: Change
    parts: list[tuple[Path, Change]]  # how its paths go on; the one that changed most comes first


class HolderComparison(Comparison):
    """Adds the holders to each group. Their noise, and that of the totals, comes from the lots of both sides."""

    def __init__(self, before: ProfileData, after: ProfileData, keys: Sequence[str], scale: float) -> None:
        pairs = (before, after), (after, before)
        first, second = (Side([one], keys, other if scale == 1 else None) for one, other in pairs)
        super().__init__(first, second, scale)
        self._scale, self._floor = scale, (max(map(resolution_of, (before, after))) / NOISE) ** 2
        self._unknown = max(each.facts.reach.changed if each.facts.reach else 0 for each in (before, after))
        processes = max(map(processes_in, (before, after)))
        old, new = (paths_by(each, []).get((), {}) for each in (before, after))
        self.overall, self.all_holders = self._compare(self.overall, old, new, processes)
        self._by_label: dict[Values, list[HolderChange]] = {}
        if not keys:
            self.groups = [self.overall][: len(self.groups)]
            return
        olds, news = (paths_by(each, keys) for each in (before, after))
        for at, group in enumerate(self.groups):
            sides = olds.get(group.values, {}), news.get(group.values, {})
            copies = 1 if "pid" in keys else processes
            self.groups[at], self._by_label[group.values] = self._compare(group, *sides, copies)

    def holders_in(self, group: GroupChange) -> list[HolderChange]:
        """From the one that grew most to the one that shrank most."""
        return self.all_holders if group is self.overall else self._by_label[group.values]

    def _compare(
        self, group: GroupChange, before: Mapping[Path, Held], after: Mapping[Path, Held], processes: int
    ) -> tuple[GroupChange, list[HolderChange]]:
        sides = [_without_files(each) for each in (before, after)]
        crowds = _changed_among(crowded(sides[0], processes) | crowded(sides[1], processes), *sides)
        members: defaultdict[Path, list[Path]] = defaultdict(list)
        for path in sorted({*sides[0], *sides[1]}):
            members[holder_of(path, crowds)].append(path)

        def change(*paths: Path) -> Change:
            old = new = Held()
            for path in paths:
                old, new = old.plus(sides[0].get(path, Held()), self._scale), new.plus(sides[1].get(path, Held()))
            # Which holder the unknown references belong to is not known, so they may be any large one's.
            larger = max(old, new, key=lambda each: each.objects)
            is_in_doubt = _MANY_UNKNOWN <= self._unknown <= larger.objects
            doubt = self._unknown * larger.amount / larger.objects if is_in_doubt else 0
            variance = new.plus(old, -1).variance + (doubt / NOISE) ** 2
            return Change(old.amount, new.amount, max(variance, self._floor))

        holders = []
        for holder, paths in members.items():
            parts = sorted(((each[len(holder) :], change(each)) for each in paths), key=lambda x: -abs(x[1].growth))
            holders.append(HolderChange(holder, change(*paths), parts))
        holders.sort(key=lambda each: (-each.total.growth, each.path))
        # What is at the end of a path says little, so the functions that are named after what grew come first.
        grown = [each.path[-1].text for each in holders if each.path and each.total.growth > each.total.noise]
        ranks = {text: rank for rank, text in reversed([*enumerate(grown)])}
        functions = sorted(
            group.functions,
            key=lambda each: (ranks.get(each.function.name, len(grown)), -each.total.growth * (each[0].name in ranks)),
        )
        total = change(*{*sides[0], *sides[1]})
        if self._unknown >= _MANY_UNKNOWN:  # the objects of one holder may be far larger than the average
            total = total._replace(variance=max(each.variance for each in (total, *(x.total for x in holders))))
        return group._replace(total=total, functions=functions), holders


def _changed_among(crowds: set[Path], before: Mapping[Path, Held], after: Mapping[Path, Held]) -> set[Path]:
    """The collections whose own growth, or shrinking, explains that of what they hold. One that keeps its size, such
    as a server's routes, is not what leaks: that lies further along."""
    totals = {path: [0.0, 0.0] for path in crowds}
    for at, side in enumerate((before, after)):
        for path, held in side.items():
            for start in filter(crowds.__contains__, (path[:length] for length in range(1, len(path) + 1))):
                totals[start][at] += held.amount

    def has_changed(path: Path) -> bool:
        old, new = (side.get(path, Held()).objects for side in (before, after))
        above = max(side.get(path[:length], Held()).objects for side in (before, after) for length in range(len(path)))
        if path[-1].file and max(old, new) <= above:  # an attribute, which one side may have among its smaller paths
            return False
        share = abs(totals[path][1] - totals[path][0]) / (max(totals[path]) or 1)
        return abs(new - old) > min(FEW, _LEAST_EXPLAINED * share * max(old, new))

    return set(filter(has_changed, crowds))


def _without_files(paths: Mapping[Path, Held]) -> dict[Path, Held]:
    """A path's first step names its module, so it is the same path in a release that lives in another directory."""
    merged: dict[Path, Held] = {}
    for path, held in paths.items():
        key = tuple(Step(text, file and "*") for text, file in path)
        merged[key] = merged[key].plus(held) if key in merged else held
    return merged
