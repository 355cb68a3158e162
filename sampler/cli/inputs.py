"""The profiles that `report` and `diff` are given."""

from argparse import Namespace
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence

from sampler import transform
from sampler.cli import console
from sampler.cli.tables import shortened
from sampler.errors import ProfileError
from sampler.model import ProfileData
from sampler.readers import load

_SUGGESTIONS = 8


def load_all(paths: Sequence[str], arguments: Namespace) -> ProfileData:
    """Merged, with the value that --type names as the main one."""
    profile = load(paths[0]) if len(paths) == 1 else transform.merge(_each(paths))
    names = [each.name for each in profile.value_types]
    if arguments.type and arguments.type not in map(str.lower, names):
        raise ProfileError(f"{paths[0]} has no values of type {arguments.type}. Give one of {', '.join(names)}.")
    if arguments.type:
        profile = transform.with_main(profile, [*map(str.lower, names)].index(arguments.type))
    return profile


def _each(paths: Sequence[str]) -> Iterator[ProfileData]:
    first = None
    for path in paths:
        profile = load(path)
        first = first or profile.without_samples()
        transform.require_same_types([first, profile], [paths[0], path])
        yield profile


def narrowed(profiles: Sequence[ProfileData], arguments: Namespace) -> list[ProfileData]:
    """With only the samples that --where asks for. Says so if a label that was named is not there."""
    wanted = defaultdict(set)
    for key, value in arguments.where:
        wanted[key].add(value)
    keys = set().union(*(each.label_keys() for each in profiles))
    for key in sorted({*wanted, arguments.by} - keys - {None}):
        known = f"There are {_some(sorted(keys))}" if keys else "There are no labels"
        console.warn(f"no sample has the label {shortened(key)}. {known}.")
    for key in wanted.keys() & keys:
        values = _values_of(profiles, key)
        for value in sorted(wanted[key] - set(values)):
            console.warn(f"no sample has {shortened(key)}={shortened(value)}. There are {_some(values)}.")
    return [transform.select(each, wanted) if wanted else each for each in profiles]


def _values_of(profiles: Sequence[ProfileData], key: str) -> list[str]:
    labels = (each.labels_of(label_set) for each in profiles for label_set in range(len(each.label_sets)))
    return [value for value, _ in Counter(each[key] for each in labels if key in each).most_common()]


def _some(texts: Sequence[str]) -> str:
    more = len(texts) - _SUGGESTIONS
    return ", ".join(map(shortened, texts[:_SUGGESTIONS])) + f" and {more} more" * (more > 0)
