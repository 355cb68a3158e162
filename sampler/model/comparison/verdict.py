"""What grew by more than a threshold allows."""

from collections.abc import Iterator
from typing import NamedTuple

from stillframe.sampler.model.analysis import Function
from stillframe.sampler.model.comparison.changes import GroupChange

_MOST = 0.6  # of a growth


class Excess(NamedTuple):
    function: Function | None  # None for the group's total
    growth: float
    cause: Function | None = None  # of a total's growth, where most of it is in one function and what that calls


def excesses_in(group: GroupChange, allowed: float) -> Iterator[Excess]:
    if not group.total.is_noise and group.total.growth > allowed:
        yield Excess(None, group.total.growth, None if group.moved_together else _cause(group))
    for each in group.functions:
        if not each.own.is_noise and each.own.growth > allowed:
            yield Excess(each.function, each.own.growth)


def _cause(group: GroupChange) -> Function | None:
    """Every caller of the cause has its growth too, so it is the one that had least before."""
    having_most = [
        each for each in group.functions if each.total.growth >= _MOST * group.total.growth and not each.total.is_noise
    ]
    found = min(having_most, key=lambda each: (each.total.before, each.total.after, -each.own.growth), default=None)
    return found and found.function
