"""Two profiles laid over each other, stack by stack, for the page."""

from collections import defaultdict
from collections.abc import Collection

from stillframe.sampler.model.comparison.moves import mover
from stillframe.sampler.model.comparison.noise import variances_of
from stillframe.sampler.model.data import ProfileData
from stillframe.sampler.model.native import NOWHERE
from stillframe.sampler.model.transform import Copier


def overlay(
    before: ProfileData, after: ProfileData, scale: float, keys: Collection[str]
) -> tuple[ProfileData, dict[tuple[int, int], list[float]]]:
    """Returns a profile with the stacks and label sets of both, and for each such pair [before, after, variance]."""
    both = after.without_samples()
    changes: defaultdict[tuple[int, int], list[float]] = defaultdict(lambda: [0, 0, 0])
    sample_weight = sum(variances_of(after, None, ()).values()) / (after.total() or 1)
    copiers = (
        Copier(before, both, mover(before, after, scale, sample_weight)),
        Copier(after, both, lambda place: (*place[:3], 0, place[4] and NOWHERE)),
    )
    for side, (source, other, factor) in enumerate(((before, after, scale), (after, before, 1.0))):
        copier, variances = copiers[side], variances_of(source, other if scale == 1 else None, keys)
        for (stack, label_set), values in source.totals.items():
            change = changes[copier.stack(stack), copier.label_set(label_set)]
            change[side] += factor * values[source.main]
            change[2] += factor**2 * variances[stack, label_set]
    return both, changes
