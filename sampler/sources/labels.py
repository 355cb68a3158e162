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
        for key, value in labels.items():
            known = self._values.get(key)
            if known is None and len(self._values) < MAX_KEYS:
                known = self._values[key] = set()
            if known is not None and len(known) <= MAX_VALUES:
                known.add(value)
        profile = self._profile
        if len(profile.label_sets) > MAX_LABEL_SETS and not profile.has_label_set(labels.items()):
            labels = {key: self._fold(key, value) for key, value in labels.items() if key in self._values}
            if len(profile.label_sets) > 2 * MAX_LABEL_SETS and not profile.has_label_set(labels.items()):
                self.folded_keys.update(labels)
                labels = {"labels": OTHER}
        return profile.label_set(labels.items())

    def _fold(self, key: str, value: str) -> str:
        if len(self._values[key]) <= MAX_VALUES:
            return value
        self.folded_keys.add(key)
        return OTHER
