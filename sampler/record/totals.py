"""Adds samples up in bounded memory, however many trace ids or threads go by.

Past a limit on label sets, a key keeps its heaviest values and the others become `[other]`. Keys that name one
request are folded first. Any other key stays exact up to MAX_VALUES values.

Most samples of native code are at a new address. Past MAX_ADDRESSES of those, an innermost frame keeps only its
function.
"""

from collections import Counter, defaultdict
from collections.abc import Sequence
from itertools import islice
from typing import Protocol

from stillframe.attach.cpython.stacks import Frame, Labels
from stillframe.sampler.model.data import OTHER, REQUEST_KEYS, ProfileData
from stillframe.sampler.model.native import anywhere_in

MAX_LABEL_SETS = 20_000
MAX_VALUES = 10_000
MAX_COMBINATIONS = 200_000
MAX_KEYS = 256
MAX_ADDRESSES = 30_000
_KEPT_REQUESTS = 2_000
_MAX_CACHED_STACKS = 60_000

_Sums = dict[int, list[int]]  # by stack


class Linked(Protocol):
    """A stack that shares its callers with others, and compares by identity."""

    @property
    def frame(self) -> Frame: ...
    @property
    def caller(self) -> "Linked | None": ...


def _add(sums: _Sums, stack: int, values: Sequence[int]) -> None:
    if (totals := sums.get(stack)) is None:
        sums[stack] = list(values)
        return
    for index, value in enumerate(values):
        totals[index] += value


class Totals:
    def __init__(self, blank: ProfileData) -> None:
        self._stacks_only = blank
        self._stacks: dict[Linked | None, int] = {None: 0}
        self._locations: dict[Frame, int] = {}
        self._sums: dict[Labels, _Sums] = {}  # ordered by when each was last added to
        self._limit = MAX_LABEL_SETS
        self._folded_keys: set[str] = set()
        self._addresses = 0  # the number of stacks that were added for an innermost native frame

    def add(self, stack: Linked, labels: Labels, values: Sequence[int]) -> None:
        sums = self._sums[labels] = self._sums.pop(labels, {})
        _add(sums, self._stacks.get(stack) or self._number(stack), values)
        if len(self._sums) > self._limit:
            self._fold()

    def profile(self) -> ProfileData:
        profile = self._stacks_only.copy()
        for labels, sums in self._sums.items():
            label_set = profile.label_set(labels)
            for stack, values in sums.items():
                profile.add(stack, label_set, values)
        return profile

    @property
    def folded_keys(self) -> tuple[str, ...]:
        return tuple(sorted(self._folded_keys)[:MAX_KEYS])

    def _number(self, stack: Linked | None) -> int:
        if len(self._stacks) > _MAX_CACHED_STACKS:
            self._stacks, self._locations = {None: 0}, {}
        if stack and (frame := stack.frame).native:
            return self._native_number(stack, frame)
        return self._exact_number(stack)

    def _native_number(self, stack: Linked, frame: Frame) -> int:
        """The innermost frame is not cached, because it seldom comes again."""
        profile, (function, file, line, first_line, native) = self._stacks_only, frame
        caller = self._stacks.get(stack.caller) or self._exact_number(stack.caller)
        if self._addresses >= MAX_ADDRESSES and native:
            return profile.call(caller, function, file, line, first_line, native=anywhere_in(function, native))
        known = len(profile.stacks)
        number = profile.call(caller, function, file, line, first_line, native=native)
        self._addresses += number == known
        return number

    def _exact_number(self, stack: Linked | None) -> int:
        new, known, locations, intern = [], self._stacks, self._locations, self._stacks_only.stacks.intern
        while stack not in known:
            assert stack
            new.append(stack)
            stack = stack.caller
        number = known[stack]
        for stack in reversed(new):
            if (location := locations.get(frame := stack.frame)) is None:
                location = locations[frame] = self._stacks_only.location(*frame)
            number = known[stack] = intern((number, location))
        return number

    def _fold(self) -> None:
        """Folds each key to its limit. While there are still too many label sets, it halves the most varied key."""
        weights = self._weights()
        keys = sorted(weights, key=lambda key: -weights[key].total())[:MAX_KEYS]
        room = {key: _KEPT_REQUESTS if key in REQUEST_KEYS else MAX_VALUES for key in keys}
        self._keep_heaviest(weights, room)
        while len(self._sums) > MAX_COMBINATIONS:
            weights = self._weights()
            key = max(room, key=lambda key: min(room[key], len(weights[key])))
            room[key] = min(room[key], len(weights[key])) // 2
            self._keep_heaviest(weights, room)
        self._limit = max(MAX_LABEL_SETS, 3 * len(self._sums) // 2)

    def _weights(self) -> defaultdict[str, Counter[str]]:
        """The weight of each key's values, with the most recently seen value first."""
        weights: defaultdict[str, Counter[str]] = defaultdict(Counter)
        main = self._stacks_only.main
        for labels, sums in reversed(self._sums.items()):
            weight = sum([values[main] for values in sums.values()])
            for key, value in labels:
                if value != OTHER:
                    weights[key][value] += weight
        return weights

    def _keep_heaviest(self, weights: dict[str, Counter[str]], room: dict[str, int]) -> None:
        """Keeps the latest values too, because a request that has just begun may yet become one of the heaviest."""
        kept = {
            key: {*dict(weights[key].most_common(most)), *islice(weights[key], most // 2)} for key, most in room.items()
        }
        self._folded_keys.update(key for key, values in kept.items() if len(values) < len(weights[key]))
        before, self._sums = self._sums, {}
        for labels, sums in before.items():
            folded = tuple((key, value if value in kept[key] else OTHER) for key, value in labels if key in kept)
            if len(folded) < len(labels):
                self._folded_keys.add("labels")
                folded = tuple((dict(folded) | {"labels": OTHER}).items())
            if (into := self._sums.setdefault(labels if folded == labels else folded, sums)) is not sums:
                for stack, values in sums.items():
                    _add(into, stack, values)
