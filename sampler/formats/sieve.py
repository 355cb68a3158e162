"""Tells a reader which samples, labels and lines to build. Most of a traced service's profile is unwanted ids."""

from collections import Counter
from collections.abc import Callable, Collection, Iterable, Mapping

from stillframe.sampler.model.data import ProfileData


class Sieve:
    def __init__(
        self,
        where: Mapping[str, Collection[str]] | None = None,
        keeps: Callable[[str], bool] = lambda key: True,
        has_lines: bool = True,
        blanked: Collection[str] = (),
    ) -> None:
        """A sample passes if it has, for each key of `where`, one of its values. `keeps` says which labels stay.
        Those that are `blanked` stay without their values."""
        self.where, self.keeps, self.has_lines = where or {}, keeps, has_lines
        self._blanked = blanked
        self.has_suspended = False  # whether a suspended task was seen, which takes reading the label `state`
        self.keys: set[str] = set()  # every label key that was seen
        # The labels of `where` that no sample has had yet, so that a mistyped one can be reported.
        self.unseen = {(key, value) for key, values in self.where.items() for value in values}
        self.sums: Counter[str] = Counter()  # the sums of all samples, whether they passed or not, by value type

    def needs(self, key: str) -> bool:
        return key in self.where or self.keeps(key)

    def label_set(self, profile: ProfileData, labels: Mapping[str, str]) -> int | None:
        """The profile's label set for the labels that are kept, or None if a sample with these labels does not pass."""
        self.keys.update(labels)
        self.has_suspended |= labels.get("state") == "suspended"
        if self.unseen:
            self.unseen.difference_update(labels.items())
        if any(labels.get(key) not in values for key, values in self.where.items()):
            return None
        kept = [each for each in labels.items() if self.keeps(each[0])]
        return profile.label_set(
            [(key, "" if key in self._blanked else text) for key, text in kept] if self._blanked else kept
        )

    def rules_out(self, may_have: Callable[[str, str], bool]) -> bool:
        """Whether a file's samples can be skipped: none can pass, and none can have a label that is still `unseen`."""
        if not self.where or not self.keys.issuperset(self.where):
            return False
        present = {(key, value) for key, values in self.where.items() for value in values if may_have(key, value)}
        return len({key for key, _ in present}) < len(self.where) and present.isdisjoint(self.unseen)

    def count(self, profile: ProfileData, columns: Iterable[Iterable[int]]) -> None:
        for (name, _), column in zip(profile.value_types, columns, strict=True):
            self.sums[name] += sum(column)
