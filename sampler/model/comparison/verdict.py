"""What grew by more than a threshold allows."""

from collections.abc import Iterator
from typing import NamedTuple

from stillframe.sampler.model.analysis import Function
from stillframe.sampler.model.comparison.changes import GroupChange

_CAUSE_SHARE = 0.6  # a function is the cause of a group's growth if it has this much of it


class Excess(NamedTuple):
    function: Function | None  # None for the group's total
    growth: float
    cause: Function | None = None  # for a group's total: the function that, with its callees, has most of the growth


def excesses_in(group: GroupChange, allowed: float) -> Iterator[Excess]:
    if not group.total.is_noise and group.total.growth > allowed:
        yield Excess(None, group.total.growth, None if group.moved_together else _cause(group))
    for each in group.functions:
        if not each.own.is_noise and each.own.growth > allowed:
            yield Excess(each.function, each.own.growth)


def _cause(group: GroupChange) -> Function | None:
    """The cause's callers show its growth too, so the cause is the candidate that was smallest before."""
    least = _CAUSE_SHARE * group.total.growth
    candidates = [each for each in group.functions if each.total.growth >= least and not each.total.is_noise]
    found = min(candidates, key=lambda each: (each.total.before, each.total.after, -each.own.growth), default=None)
    return found and found.function
