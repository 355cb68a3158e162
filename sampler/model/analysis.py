"""Self and total time per function, for each value of a label."""

from collections import Counter, defaultdict
from collections.abc import Hashable, Iterable, Mapping, Sequence
from typing import NamedTuple

from stillframe.sampler.model.data import ProfileData, Table
from stillframe.sampler.model.frames import NO_FRAMES


class Function(NamedTuple):
    name: str
    file: str
    line: int | None  # None if a function's lines are counted together
    is_native: bool = False  # if so, `file` is a library, and the function's addresses are always counted together


class Times(NamedTuple):
    own: float  # "self": in the function's own lines, and the C code that they call
    total: float  # with all that it calls; recursion counts once


class Group(NamedTuple):
    total: float
    functions: dict[Function, Times]


class Analysis:
    """Adds up time by function. The cost grows with the number of stacks in a group, not with their depth."""

    def __init__(self, profile: ProfileData, lines: bool = False) -> None:
        self._profile = profile
        strings, functions = profile.strings, Table(Function(NO_FRAMES, "", 0 if lines else None))
        numbers = [0] + [
            functions.intern(Function(strings[name], strings[file], line if lines else None, bool(native)))
            for name, file, line, _, native in profile.locations[1:]
        ]
        self._functions = [*functions]
        self._callers = [caller for caller, _ in profile.stacks]
        self._function_of = [numbers[location] for _, location in profile.stacks]
        self._is_outermost = _outermost(self._callers, self._function_of)

    def groups(
        self, key: str | None, weights: Mapping[tuple[int, int], float] | None = None
    ) -> dict[str | None, Group]:
        """One group for each value of the label, largest first. `weights` replace the samples' main values."""
        profile = self._profile
        values = [profile.labels_of(each).get(key) if key else None for each in range(len(profile.label_sets))]
        if weights is None:
            weights = {sample: sums[profile.main] for sample, sums in profile.totals.items()}
        stacks: defaultdict[str | None, dict[int, float]] = defaultdict(dict)
        for (stack, label_set), weight in weights.items():
            own = stacks[values[label_set]]
            own[stack] = own.get(stack, 0) + weight
        groups = {value: self._group(own) for value, own in stacks.items()} or ({} if key else {None: Group(0, {})})
        return dict(sorted(groups.items(), key=lambda item: -item[1].total))

    def _group(self, own: dict[int, float]) -> Group:
        callers, function_of, totals = self._callers, self._function_of, own.copy()
        for stack in own:
            while (stack := callers[stack]) not in totals:
                totals[stack] = 0
        sums: defaultdict[int, list[float]] = defaultdict(lambda: [0, 0])
        for stack in sorted(totals, reverse=True)[:-1]:
            totals[callers[stack]] += totals[stack]
            times = sums[function_of[stack]]
            times[0] += own.get(stack, 0)
            if self._is_outermost[stack]:
                times[1] += totals[stack]
        if 0 in own:
            sums[0] = [times + own[0] for times in sums[0]]
        return Group(totals[0], {self._functions[function]: Times(*times) for function, times in sums.items()})


def _outermost(callers: Sequence[int], keys: Sequence[Hashable]) -> bytearray:
    """For each stack, whether none of its callers has the same key. Totals use this to count recursion once."""
    first_callee, next_sibling = [0] * len(callers), [0] * len(callers)
    for stack in range(1, len(callers)):
        next_sibling[stack], first_callee[callers[stack]] = first_callee[callers[stack]], stack
    marks, stack = bytearray(len(callers)), first_callee[0]
    open_: Counter[Hashable] = Counter()
    while stack:
        marks[stack] = not open_[keys[stack]]
        open_[keys[stack]] += 1
        following = first_callee[stack]
        while stack and not following:
            open_[keys[stack]] -= 1
            following, stack = next_sibling[stack], callers[stack]
        stack = following
    return marks


def add_up(groups: dict[str | None, Group], more: Iterable[tuple[str | None, Group]]) -> None:
    """Adds to `groups` the groups of another piece of the same profile."""
    for label, group in more:
        if known := groups.get(label):
            for function, (own, total) in group.functions.items():
                before = known.functions.get(function, (0, 0))
                known.functions[function] = Times(before[0] + own, before[1] + total)
        groups[label] = Group(known.total + group.total, known.functions) if known else group


def ranked(group: Group, by_total: bool = False) -> list[tuple[Function, Times]]:
    step = -1 if by_total else 1
    return sorted(group.functions.items(), key=lambda item: ((-item[1].own, -item[1].total)[::step], item[0]))
