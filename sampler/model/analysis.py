"""Self and total time per function, for each value of some labels."""

import re
from collections import Counter, defaultdict
from collections.abc import Hashable, Iterable, Mapping, Sequence
from fnmatch import fnmatchcase
from functools import cache
from typing import NamedTuple

from stillframe.sampler.model.data import ProfileData, Table, Values
from stillframe.sampler.model.frames import NO_FRAMES, Category, category_of

CALLER, CALLEE = "callers", "callees"


class Function(NamedTuple):
    name: str
    file: str
    line: int | None  # None if a function's lines are counted together
    is_native: bool = False  # if so, `file` is a library, and the function's addresses are always counted together
    role: str = ""  # CALLER or CALLEE, if this stands only for its calls to or from a focus

    @property
    def category(self) -> Category:
        return category_of(self.name, self.file, self.is_native)


class Times(NamedTuple):
    own: float  # "self": in the function's own lines, and the C code that they call
    total: float  # with all that it calls; recursion counts once


class Group(NamedTuple):
    total: float
    functions: dict[Function, Times]


class Focus:
    """The functions that a user names, as `FUNCTION`, `FILE:FUNCTION` or, as tables have them, `FUNCTION (FILE)`."""

    def __init__(self, text: str) -> None:
        self.text = text
        forms = r"(?P<name>.+) \((?P<file>.+?)(?::\d+)?\)", r"(?P<file>[^:]+):(?P<name>[^:].*)"
        parts = next(filter(None, (re.fullmatch(form, text) for form in forms)), None)
        file, name = (parts["file"].lstrip("/"), parts["name"]) if parts else ("*", text)
        self.name = name.removesuffix("()")
        # A table writes `…` or `*` for what it has left out.
        self._name, self._file = (each.replace("[", "[[]").replace("…", "*") for each in (self.name, file))
        self._has = cache(self._matches)  # each group of --by asks again

    def __contains__(self, function: Function) -> bool:
        return self._has(function.name, function.file)

    def _matches(self, name: str, file: str) -> bool:
        """A name may lack its first scopes, and a file its first directories."""
        is_named = any(fnmatchcase(name, scopes + self._name) for scopes in ("", "*.", "*::"))
        return name == self.text or (is_named and fnmatchcase(f"/{file}", f"*/{self._file}"))


class Analysis:
    """Adds up time by function. The cost grows with the number of stacks in a group, not with their depth."""

    def __init__(self, profile: ProfileData, lines: bool = False, focus: Focus | None = None) -> None:
        """With a `focus`, its callers and callees are also counted in those roles, for the time of those calls."""
        self._profile = profile
        strings, functions = profile.strings, Table(Function(NO_FRAMES, "", 0 if lines else None))
        numbers = [0] + [
            functions.intern(Function(strings[name], strings[file], line if lines else None, bool(native)))
            for name, file, line, _, native in profile.locations[1:]
        ]
        self._callers = callers = [caller for caller, _ in profile.stacks]
        function_of = [numbers[location] for _, location in profile.stacks]
        columns = [function_of]  # each has a function for each stack, or -1 for none
        if focus:
            is_focal = [each in focus for each in functions]
            as_caller = cache(lambda at: functions.intern(functions[at]._replace(role=CALLER)))
            as_callee = cache(lambda at: functions.intern(functions[at]._replace(line=None, role=CALLEE)))
            calls = [(function_of[caller], called) for caller, called in zip(callers, function_of, strict=True)]
            columns.append([as_caller(one) if one and is_focal[other] else -1 for one, other in calls])
            columns.append([as_callee(other) if one and is_focal[one] else -1 for one, other in calls])
        self._functions = [*functions]
        self._columns = [(each, _outermost(callers, each)) for each in columns]

    def groups(
        self, keys: Sequence[str], weights: Mapping[tuple[int, int], float] | None = None
    ) -> dict[Values, Group]:
        """One group for each combination of the labels' values, largest first. `weights` replace the main values."""
        profile = self._profile
        values = profile.values_of(keys)
        if weights is None:
            weights = {sample: sums[profile.main] for sample, sums in profile.totals.items()}
        stacks: defaultdict[Values, dict[int, float]] = defaultdict(dict)
        for (stack, label_set), weight in weights.items():
            own = stacks[values[label_set]]
            own[stack] = own.get(stack, 0) + weight
        return largest_first(
            {value: self._group(own) for value, own in stacks.items()} or ({} if keys else {(): Group(0, {})})
        )

    def _group(self, own: dict[int, float]) -> Group:
        callers, totals = self._callers, own.copy()
        for stack in own:
            while (stack := callers[stack]) not in totals:
                totals[stack] = 0
        stacks = sorted(totals, reverse=True)[:-1]
        for stack in stacks:
            totals[callers[stack]] += totals[stack]
        sums: defaultdict[int, list[float]] = defaultdict(lambda: [0, 0])
        for function_of, is_outermost in self._columns:
            for stack in stacks:
                times = sums[function_of[stack]]
                times[0] += own.get(stack, 0)
                if is_outermost[stack]:
                    times[1] += totals[stack]
        sums.pop(-1, None)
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


def add_up(groups: dict[Values, Group], more: Iterable[tuple[Values, Group]]) -> None:
    """Adds to `groups` the groups of another piece of the same profile."""
    for label, group in more:
        if known := groups.get(label):
            for function, (own, total) in group.functions.items():
                before = known.functions.get(function, (0, 0))
                known.functions[function] = Times(before[0] + own, before[1] + total)
        groups[label] = Group(known.total + group.total, known.functions) if known else group


def largest_first(groups: Mapping[Values, Group]) -> dict[Values, Group]:
    return dict(sorted(groups.items(), key=lambda item: -item[1].total))


def ranked(
    group: Group, by_total: bool = False, role: str = "", focus: Focus | None = None
) -> list[tuple[Function, Times]]:
    """Callers and callees are always ranked by their total."""
    step = -1 if by_total or role else 1
    listed = (item for item in group.functions.items() if is_listed(item[0], role, focus))
    return sorted(listed, key=lambda item: ((-item[1].own, -item[1].total)[::step], item[0]))


def has_rows(group: Group, focus: Focus | None) -> bool:
    return any(is_listed(function, "", focus) for function in group.functions)


def is_listed(function: Function, role: str, focus: Focus | None) -> bool:
    """With a focus, the list of plain functions has only those that it names."""
    return function.role == role and (bool(role) or focus is None or function in focus)
