"""The profiles that `report` and `diff` are given."""

import os
import time
from argparse import Namespace
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence

from sampler import transform
from sampler.cli import console
from sampler.cli.tables import shortened
from sampler.errors import ProfileError
from sampler.model import ProfileData
from sampler.readers import load
from sampler.sinks.query import Catalogue, Window, load_remaining

_SUGGESTIONS = 8


def load_all(paths: Sequence[str], arguments: Namespace) -> ProfileData:
    """Files and stores, merged."""
    window = Window(arguments.since, arguments.until)
    profile = _merged([(path, _files(path, window, arguments)) for path in paths], arguments)
    if paths[1:] and profile.value_types[profile.main].name.startswith("inuse_"):
        console.warn(
            "what is live in each is added up, which is right only for different processes. `diff` compares two."
        )
    return profile


def require_store(paths: Sequence[str], arguments: Namespace) -> None:
    if (arguments.since, arguments.until) != (None, None) and not any(map(_is_store, paths)):
        raise ProfileError("--since and --until choose among a store's files. Give its directory.")


def load_sides(before: str, after: str | None, arguments: Namespace) -> dict[str, ProfileData]:
    """By a name for each. One store is compared with itself, over as long a time before --since."""
    if after and not (_is_store(before) and os.path.realpath(before) == os.path.realpath(after) and arguments.since):
        return {f"{side}: {path}": load_all([path], arguments) for side, path in (("before", before), ("after", after))}
    if not _is_store(before) or arguments.since is None:
        raise ProfileError("there is nothing to compare with. Give BEFORE and AFTER, or one store and --since.")
    catalogue, since, until = Catalogue(before, arguments.type), arguments.since, arguments.until or time.time()
    early, late = Window(since - (until - since), since), Window(since, until)
    later = catalogue.require(catalogue.within(late), late)
    earlier = catalogue.require(sorted({*catalogue.within(early)} - {*later}), early)
    return {
        f"{side}: {before} {Window(names[0].start / 1000, names[-1].end / 1000)}": _merged(
            [(before, catalogue.paths(names))], arguments
        )
        for side, names in (("before", earlier), ("after", later))
    }


def _is_store(path: str) -> bool:
    return os.path.isdir(os.path.expanduser(path))


def _files(path: str, window: Window, arguments: Namespace) -> list[str]:
    if not _is_store(path):
        return [path]
    catalogue = Catalogue(path, arguments.type)
    return catalogue.paths(catalogue.require(catalogue.within(window), window))


def _merged(inputs: Sequence[tuple[str, list[str]]], arguments: Namespace) -> ProfileData:
    """Each input is a name and its files. The value that --type names becomes the main one."""
    (name, files), *others = inputs
    profile = transform.merge(_each(inputs)) if others or files[1:] else load(files[0])
    names = [each.name.lower() for each in profile.value_types]
    if arguments.type in names:
        return transform.with_main(profile, names.index(arguments.type))
    if arguments.type and not _is_store(name):
        raise ProfileError(f"{name} has no values of type {arguments.type}. Give one of {', '.join(names)}.")
    return profile


def _each(inputs: Sequence[tuple[str, list[str]]]) -> Iterator[ProfileData]:
    first = None
    for name, files in inputs:
        for profile in load_remaining(files):
            first = first or profile.without_samples()
            transform.require_same_types([first, profile], [inputs[0][0], name])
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
