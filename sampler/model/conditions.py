"""The conditions of --where, which choose samples by their labels."""

import re
from collections.abc import Iterable, Mapping
from fnmatch import fnmatchcase
from functools import cache
from typing import NamedTuple

from stillframe.sampler.model.text import shortened

_ID_KEYS = "trace_id", "span_id"


class Condition(NamedTuple):
    key: str
    operator: str  # `=` or `~`, with `!` before it to leave out what matches
    value: str  # after `~`, a pattern with `*`, `?` and `[...]`

    @property
    def excludes(self) -> bool:
        return self.operator.startswith("!")

    @property
    def is_exact(self) -> bool:
        return self.operator.endswith("=")

    def matches(self, labels: Mapping[str, str]) -> bool:
        """Whether the label is there with such a value, which is so also for a condition that excludes it."""
        if (value := labels.get(self.key)) is None:
            return False
        return value in spellings_of(self) if self.is_exact else fnmatchcase(value, self.value)

    def __str__(self) -> str:
        return shortened(self.key) + self.operator + shortened(self.value)


@cache
def spellings_of(condition: Condition) -> tuple[str, ...]:
    """The labels that equal its value. An id may have been given, and recorded, in either case or as a UUID."""
    digits = condition.value.replace("-", "").lower()
    if condition.key not in _ID_KEYS or not re.fullmatch("[0-9a-f]{16}|[0-9a-f]{32}", digits):
        return (condition.value,)
    dashed = re.sub(r"(.{8})(.{4})(.{4})(.{4})(.{12})", r"\1-\2-\3-\4-\5", digits)
    return (*{condition.value, digits, digits.upper(), dashed, dashed.upper()},)


class Conditions:
    """A sample passes if it matches no condition that excludes, and for each key one of the others."""

    def __init__(self, conditions: Iterable[Condition] = ()) -> None:
        self.all = [*dict.fromkeys(conditions)]
        self.keys = {each.key for each in self.all}
        self._excluded = [each for each in self.all if each.excludes]
        self.choices: dict[str, list[Condition]] = {}
        for each in self.all:
            if not each.excludes:
                self.choices.setdefault(each.key, []).append(each)

    def __bool__(self) -> bool:
        return bool(self.all)

    def admit(self, labels: Mapping[str, str]) -> bool:
        is_chosen = all(any(each.matches(labels) for each in choices) for choices in self.choices.values())
        return is_chosen and not any(each.matches(labels) for each in self._excluded)

    def __str__(self) -> str:
        parts = [" or ".join(map(str, choices)) for choices in self.choices.values()]
        return ", and ".join([*parts, *map(str, self._excluded)])

    def as_json(self) -> dict[str, list[str]]:
        """The values by key. Any operator but `=` stays at the end of the key."""
        values: dict[str, list[str]] = {}
        for key, operator, value in self.all:
            values.setdefault(key + operator * (operator != "="), []).append(value)
        return values
