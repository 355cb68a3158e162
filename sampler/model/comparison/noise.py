"""The sampling error of a profile's amounts. It is kept as variances, because those add up."""

from collections import Counter
from collections.abc import Collection, Hashable
from math import inf, sqrt

from stillframe.sampler.model.data import Block, ProfileData
from stillframe.sampler.model.holders import Held, is_holders, paths_by, samples_of

NOISE = 3  # standard deviations: of a thousand unchanged functions, about three pass it by chance


def variances_of(
    profile: ProfileData, other: ProfileData | None, keys: Collection[str]
) -> dict[tuple[int, int], float]:
    """Each stack and label set's variance, for a comparison with `other` in which samples are grouped by `keys`.

    Sample counts are taken to be Poisson. That overstates the noise of what is sampled at every tick. A heap block
    that both profiles hold has the same error in both, which cancels.
    """
    if is_holders(profile):
        return _of_holders(profile, other, [*keys])
    amounts = {key: float(values[profile.main]) for key, values in profile.totals.items()}
    of_blocks: Counter[tuple[int, int]] = Counter()
    if profile.is_live:
        ours, theirs = _block_weights(profile, keys), _block_weights(other, keys) if other else Counter()
        for block in profile.blocks:
            weight, identity = _weight(profile, block), _identity(profile, block, keys)
            amounts[block[:2]] -= weight
            # Forks hold copies of one sample, so its error counts as many times over as it has copies.
            unshared, chance = max(ours[identity] - theirs[identity], 0), block.size / block.bytes
            of_blocks[block[:2]] += unshared**2 * (1 - chance) * weight / ours[identity]  # type: ignore[assignment]
    return {
        key: of_blocks[key] + (amount**2 / count if (count := _samples_in(profile, profile.totals[key], amount)) else 0)
        for key, amount in amounts.items()
    }


def resolution_of(profile: ProfileData) -> float:
    """The least change that a holders profile can show: a smaller path is listed on one side, and not on the other."""
    smallest = profile.facts.reach.smallest if profile.facts.reach else 0
    return smallest if profile.value_types[profile.main].unit == "bytes" else 0


def _of_holders(profile: ProfileData, other: ProfileData | None, keys: list[str]) -> dict[tuple[int, int], float]:
    """The paths beneath one sampled object err together. So each deviation is multiplied by the sum of them all, which
    makes any sum of these variances at least the true one. A path that both profiles have gets half from each."""
    ours, theirs = paths_by(profile, keys), paths_by(other, keys) if other else {}
    deviations = {
        (group, path): sqrt(
            ours.get(group, {}).get(path, Held()).plus(theirs.get(group, {}).get(path, Held()), -1).variance
        )
        for side in (ours, theirs)
        for group, paths in side.items()
        for path, held in paths.items()
        if held.lots
    }
    every, floor, variances = sum(deviations.values()), (resolution_of(profile) / NOISE) ** 2, {}
    for key, (path, held) in samples_of(profile).items():
        group = tuple(map(profile.labels_of(key[1]).get, keys))
        variance = every * deviations.get((group, path), 0)
        twin = theirs.get(group, {}).get(path)
        variance += floor * (not twin or twin.amount != ours[group][path].amount)
        variance /= 2 if twin else 1
        variances[key] = variance * held.amount / (ours[group][path].amount or 1)
    return variances


def are_one_heap(before: ProfileData, after: ProfileData) -> bool:
    return after.is_live and not {each.id for each in before.blocks}.isdisjoint(each.id for each in after.blocks)


def _weight(profile: ProfileData, block: Block) -> float:
    return block.bytes if profile.value_types[profile.main].unit == "bytes" else block.bytes / block.size


def _identity(profile: ProfileData, block: Block, keys: Collection[str]) -> Hashable:
    return block.id, *map(profile.labels_of(block.label_set).get, keys)


def _block_weights(profile: ProfileData, keys: Collection[str]) -> Counter[Hashable]:
    weights: Counter[Hashable] = Counter()
    for block in profile.blocks:
        weights[_identity(profile, block, keys)] += _weight(profile, block)  # type: ignore[assignment]
    return weights


def _samples_in(profile: ProfileData, values: list[int], amount: float) -> float:
    """The number of samples behind `amount` of these values, or 0 if unknown. Unsampled time counts in periods."""
    if profile.has_extra_cpu and profile.main == 2:  # most samples of a wall profile are of threads that use no CPU
        return max(min(values[0] or inf, abs(amount) / (profile.period or 1)), 1)
    if profile.value_types[profile.main].name.endswith("_objects") and profile.main + 1 < len(values):
        interval = max((each.interval for each in profile.facts.methods if each.kind == "heap"), default=0)
        return max(values[profile.main + 1] / interval, 1) if interval else 0
    if (index := profile.count_index) is not None and (values[index] or not profile.period):
        return max(values[index], 0)
    if profile.value_types[0] == ("events", "count") and not profile.period:  # every event was kept as a sample
        return max(values[0], 0)
    return max(abs(amount) / profile.period, 1) if profile.period else 0
