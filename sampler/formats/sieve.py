"""Tells a reader which samples, labels and lines to build. Most of a traced service's profile is unwanted ids."""

from collections import Counter
from collections.abc import Callable, Collection, Iterable, Mapping

from stillframe.sampler.model.conditions import Conditions, spellings_of
from stillframe.sampler.model.data import ProfileData


class Sieve:
    def __init__(
        self,
        where: Conditions | None = None,
        keeps: Callable[[str], bool] = lambda key: True,
        has_lines: bool = True,
        blanked: Collection[str] = (),
        has_stacks: bool = True,
    ) -> None:
        """`keeps` says which labels stay. Those that are `blanked` stay without their values.
        Without `has_stacks`, a reader may give every sample the empty stack."""
        self.where, self.keeps, self.has_lines = where or Conditions(), keeps, has_lines
        self._blanked, self.has_stacks = blanked, has_stacks
        self.has_suspended = False  # whether a suspended task was seen, which takes reading the label `state`
        self.keys: set[str] = set()  # every label key that was seen
        self.unseen = set(self.where.all)  # those that no sample has matched, so that a mistyped one can be reported
        self.sums: Counter[str] = Counter()  # the sums of all samples, whether they passed or not, by value type

    def needs(self, key: str) -> bool:
        return key in self.where.keys or self.keeps(key)

    def label_set(self, profile: ProfileData, labels: Mapping[str, str]) -> int | None:
        """The profile's label set for the labels that are kept, or None if a sample with these labels does not pass."""
        self.keys.update(labels)
        self.has_suspended |= labels.get("state") == "suspended"
        if self.unseen:
            self.unseen = {each for each in self.unseen if not each.matches(labels)}
        if self.where and not self.where.admit(labels):
            return None
        kept = [each for each in labels.items() if self.keeps(each[0])]
        return profile.label_set(
            [(key, "" if key in self._blanked else text) for key, text in kept] if self._blanked else kept
        )

    def rules_out(self, may_have: Callable[[str, str], bool]) -> bool:
        """Whether a file's samples can be skipped: none can pass, and none can have a label that is still `unseen`."""
        if not self.keys.issuperset(self.where.keys):
            return False
        present = {
            each
            for each in self.where.all
            if not each.is_exact or any(may_have(each.key, x) for x in spellings_of(each))
        }
        return any(map(present.isdisjoint, self.where.choices.values())) and present.isdisjoint(self.unseen)

    def count(self, profile: ProfileData, columns: Iterable[Iterable[int]]) -> None:
        for (name, _), column in zip(profile.value_types, columns, strict=True):
            self.sums[name] += sum(column)
