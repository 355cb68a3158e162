"""Adds samples up in a profile whose label sets stay bounded, however many trace ids or threads go by."""

from collections.abc import Sequence
from typing import Protocol

from attach.events import Frame, Labels
from sampler.model import ProfileData

MAX_LABEL_SETS = 20_000
MAX_VALUES = 200
MAX_KEYS = 256
OTHER = "[other]"
_MAX_REMEMBERED = 60_000


class Linked(Protocol):
    """A stack that shares its callers with others, and compares by identity."""

    @property
    def frame(self) -> Frame: ...
    @property
    def caller(self) -> "Linked | None": ...


class Totals:
    def __init__(self, profile: ProfileData) -> None:
        self.profile = profile
        self._budget = _LabelBudget(profile)
        self._stacks: dict[Linked | None, int] = {None: 0}
        self._label_sets: dict[Labels, int] = {}

    def add(self, stack: Linked, labels: Labels, values: Sequence[int]) -> None:
        number, label_set = self._stacks.get(stack), self._label_sets.get(labels)
        if number is None or label_set is None:
            if len(self._stacks) + 6 * len(self._label_sets) > _MAX_REMEMBERED:
                self._stacks, self._label_sets = {None: 0}, {}
            number = self._stack(stack)
            label_set = self._label_sets[labels] = self._budget.label_set(dict(labels))
        self.profile.add(number, label_set, values)

    def describe(self) -> list[str]:
        folded = ", ".join(sorted(self._budget.folded_keys))
        return [f"labels: too many, so later values are {OTHER} for {folded}"] if folded else []

    def _stack(self, stack: Linked | None) -> int:
        new = []
        while stack and stack not in self._stacks:
            new.append(stack)
            stack = stack.caller
        number = self._stacks[stack]
        for stack in reversed(new):
            number = self._stacks[stack] = self.profile.call(number, *stack.frame)
        return number


class _LabelBudget:
    def __init__(self, profile: ProfileData) -> None:
        self.folded_keys: set[str] = set()
        self._profile = profile
        self._values: dict[str, set[str]] = {}  # up to one more than MAX_VALUES

    def label_set(self, labels: dict[str, str]) -> int:
        """Past the limit, keys with many values are folded; past twice the limit, all are."""
        profile = self._profile
        if len(profile.label_sets) > MAX_LABEL_SETS and not self._values:
            self._count_values()
        if len(profile.label_sets) > MAX_LABEL_SETS and not profile.has_label_set(labels.items()):
            labels = {key: self._fold(key, value) for key, value in labels.items()}
            if len(profile.label_sets) > 2 * MAX_LABEL_SETS and not profile.has_label_set(labels.items()):
                self.folded_keys.update(labels.keys() & self._values.keys())
                labels = {"labels": OTHER}
        return profile.label_set(labels.items())

    def _count_values(self) -> None:
        for label_set in range(len(self._profile.label_sets)):
            for key, value in self._profile.labels_of(label_set).items():
                self._is_crowded(key, value)

    def _is_crowded(self, key: str, value: str) -> bool:
        if key not in self._values and len(self._values) == MAX_KEYS:
            return True
        known = self._values.setdefault(key, set())
        if len(known) <= MAX_VALUES:
            known.add(value)
        return len(known) > MAX_VALUES

    def _fold(self, key: str, value: str) -> str:
        if not self._is_crowded(key, value):
            return value
        if key in self._values:
            self.folded_keys.add(key)
        return OTHER
