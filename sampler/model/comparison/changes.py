"""What grew and what shrank, by group and by function."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from math import sqrt
from typing import NamedTuple

from stillframe.sampler.model.analysis import Analysis, Focus, Function, Group, add_up
from stillframe.sampler.model.comparison.moves import moved_files
from stillframe.sampler.model.comparison.noise import NOISE, variances_of
from stillframe.sampler.model.data import ProfileData, Values

_SHARE_DEVIATIONS = 2.5  # a function's share has changed if it moved by more standard deviations than this
_MAX_CALLER_SHARE = 0.75  # a function whose total is more of its group than this says nothing about the group's shape


class Change(NamedTuple):
    before: float  # scaled to be comparable with `after`
    after: float
    variance: float

    @property
    def growth(self) -> float:
        return self.after - self.before

    @property
    def noise(self) -> float:
        return NOISE * sqrt(self.variance)

    @property
    def is_noise(self) -> bool:
        return abs(self.growth) <= self.noise

    @property
    def status(self) -> str | None:
        """Whether it is `new` or `gone`. Within the noise it is neither, as one side may lack it by chance."""
        if self.is_noise:
            return None
        return "new" if not self.before else None if self.after else "gone"


class FunctionChange(NamedTuple):
    function: Function
    own: Change
    total: Change


class GroupChange(NamedTuple):
    values: Values  # empty for the whole
    total: Change
    functions: list[FunctionChange]  # from the one that grew most to the one that shrank most
    neighbours: list[FunctionChange]  # the callers and callees of a focus
    moved_together: bool  # the group grew or shrank, and its functions kept their shares


class Side:
    """One profile's amounts and their variances, by group and function."""

    def __init__(
        self,
        pieces: Iterable[ProfileData],
        keys: Sequence[str],
        pair: ProfileData | None = None,
        focus: Focus | None = None,
    ) -> None:
        """`pair` is the other side, if that is a snapshot of the same heap."""
        self.amounts: dict[Values, Group] = {}
        self.variances: dict[Values, Group] = {}
        for piece in pieces:
            analysis, self.head = Analysis(piece, focus=focus), piece.without_samples()
            add_up(self.amounts, analysis.groups(keys).items())
            add_up(self.variances, analysis.groups(keys, variances_of(piece, pair, keys)).items())

    @property
    def files(self) -> set[str]:
        return {function.file for group in self.amounts.values() for function in group.functions}


class Comparison:
    def __init__(self, before: Side, after: Side, scale: float) -> None:
        self._sides = (before, scale, moved_files(before.files, after.files)), (after, 1.0, dict[str, str]())
        self._is_live = after.head.is_live
        labels = [*{**after.amounts, **before.amounts}]
        self.groups = sorted((self._change(each, [each]) for each in labels), key=lambda each: -abs(each.total.growth))
        self.overall = self.groups[0]._replace(values=()) if len(labels) == 1 else self._change((), labels)

    def _change(self, values: Values, labels: list[Values]) -> GroupChange:
        total = [0.0] * 3
        sums: defaultdict[Function, list[list[float]]] = defaultdict(lambda: [[0.0] * 3, [0.0] * 3])
        for at, (side, scale, files) in enumerate(self._sides):
            for column, groups, factor in (at, side.amounts, scale), (2, side.variances, scale**2):
                for group in filter(None, map(groups.get, labels)):
                    total[column] += factor * group.total
                    for function, times in group.functions.items():
                        own, whole = sums[function._replace(file=files.get(function.file, function.file))]
                        own[column] += factor * times.own
                        whole[column] += factor * times.total
        changes = [
            FunctionChange(function, Change(*own), Change(*whole))
            for function, (own, whole) in sums.items()
            if any(whole[:2])
        ]
        changes.sort(key=lambda each: (-each.own.growth, -each.total.growth, each.function))
        change, functions = Change(*total), [each for each in changes if not each.function.role]
        neighbours = [each for each in changes if each.function.role]
        return GroupChange(
            values, change, functions, neighbours, not self._is_live and _moved_together(change, functions)
        )


def _moved_together(total: Change, functions: list[FunctionChange]) -> bool:
    if total.is_noise or min(total.before, total.after) <= 0:
        return False
    callers = [each.total for each in functions if each.total.before <= _MAX_CALLER_SHARE * total.before]
    return not any(_share_has_changed(part, total) for part in (*(each.own for each in functions), *callers))


def _share_has_changed(part: Change, total: Change) -> bool:
    """Whether the part's share of the total has moved past the noise, and explains a third of the total's growth."""
    share = min(max((part.before + part.after) / (total.before + total.after), 0), 1)
    spread = sqrt(share * (1 - share) * total.variance / (total.before * total.after))
    if abs(part.after / total.after - part.before / total.before) <= _SHARE_DEVIATIONS * spread:
        return False
    rest_before, rest_after = total.before - part.before, total.after - part.after
    return 3 * abs(part.after * rest_before - part.before * rest_after) >= abs(total.growth) * rest_before
