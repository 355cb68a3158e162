"""Keeps the number of label sets in a profile bounded, however many trace ids or threads go by."""

from sampler.model import Profile

MAX_LABEL_SETS = 20_000
MAX_VALUES = 200
MAX_KEYS = 256
OTHER = "[other]"


class LabelBudget:
    def __init__(self, profile: Profile) -> None:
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
