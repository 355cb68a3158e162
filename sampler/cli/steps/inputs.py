"""Finds the files that `report` and `diff` are to read, and warns of labels that they do not have."""

import os
import time
from argparse import Namespace
from collections import Counter
from collections.abc import Callable, Sequence
from contextlib import suppress

from stillframe.sampler.cli.display import console
from stillframe.sampler.errors import ProfileError
from stillframe.sampler.formats.gathering import Gathering, Input
from stillframe.sampler.formats.loading import load
from stillframe.sampler.formats.sieve import Sieve
from stillframe.sampler.model.data import REQUEST_KEYS
from stillframe.sampler.model.idle import WAITS_FOR
from stillframe.sampler.model.text import shortened
from stillframe.sampler.sinks.store.query import Catalogue, Window, profiles_in

NEEDS_WALL = "--requests needs the time that threads wait: record with --mode wall."
_SUGGESTIONS = 8


def inputs_of(paths: Sequence[str], arguments: Namespace, needs_wall: bool = False) -> list[Input]:
    window = Window(arguments.since, arguments.until)
    if window != Window() and not any(map(_is_store, paths)):
        raise ProfileError("--since and --until choose among a store's files. Give its directory.")
    wanted = "wall" if needs_wall else arguments.type
    for store in filter(_is_store, paths if needs_wall else ()):
        with suppress(OSError):  # the catalogue explains that
            if (kinds := {each.kind for each in profiles_in(os.path.expanduser(store))}) and wanted not in kinds:
                raise ProfileError(f"{store} has no wall profiles. {NEEDS_WALL}")
    return [_stored(path, wanted, window) if _is_store(path) else Input(path, [path]) for path in paths]


def _stored(directory: str, wanted: str | None, window: Window) -> Input:
    catalogue = Catalogue(directory, wanted)
    return Input(directory, catalogue.paths(catalogue.require(catalogue.within(window), window)), True)


def sides_of(before: str, after: str | None, arguments: Namespace) -> list[Input]:
    """Returns both sides of a diff. With one store, these are the time after --since and as long a time before it."""
    if after and not (_is_store(before) and os.path.realpath(before) == os.path.realpath(after) and arguments.since):
        return inputs_of([before, after], arguments)
    if not _is_store(before) or arguments.since is None:
        raise ProfileError("there is nothing to compare with. Give BEFORE and AFTER, or one store and --since.")
    catalogue, since, until = Catalogue(before, arguments.type), arguments.since, arguments.until or time.time()
    early, late = Window(since - (until - since), since), Window(since, until)
    later = catalogue.require(catalogue.within(late), late)
    earlier = catalogue.require(sorted({*catalogue.within(early)} - {*later}), early)
    return [
        Input(f"{before} {Window(names[0].start / 1000, names[-1].end / 1000)}", catalogue.paths(names), True)
        for names in (earlier, later)
    ]


def _is_store(path: str) -> bool:
    return os.path.isdir(os.path.expanduser(path))


def names_idle(arguments: Namespace) -> bool:
    """Whether --by or --where asks about waits, so that idle time is not to be set aside."""
    return WAITS_FOR in (*arguments.by, *arguments.where.choices)


def gathering_of(
    inputs: Sequence[Input], arguments: Namespace, keeps: Callable[[str], bool], has_lines: bool, may_thin: bool = True
) -> Gathering:
    """Reads only the labels of --by and those that `keeps` accepts. With --by trace_id or another ID of a request,
    light groups are merged to bound memory, unless all groups are to be printed."""
    sieve = Sieve(arguments.where, lambda key: key in arguments.by or keeps(key), has_lines)
    prints_all = arguments.limit == 0 or arguments.json
    thinned = REQUEST_KEYS.intersection(arguments.by) if may_thin and not prints_all else ()
    return Gathering(inputs, sieve, console.warn, arguments.type, thinned)


def warn_of_missing_labels(gatherings: Sequence[Gathering], arguments: Namespace) -> bool:
    """Call this after reading. Returns whether --by or --where names a key that no sample has."""
    keys = set().union(*(each.sieve.keys for each in gatherings))
    for key in (missing := sorted({*arguments.where.keys, *arguments.by} - keys)):
        known = f"There are {some(sorted(keys))}" if keys else "There are no labels"
        console.warn(f"no sample has the label {shortened(key)}. {known}.")
    for unseen in sorted(set.intersection(*(each.sieve.unseen for each in gatherings))):
        if (key := unseen.key) in keys:
            verb = "The latest are" if any(each.paths[1:] for one in gatherings for each in one.inputs) else "There are"
            known = f" {verb} {some(values)}." if (values := _latest_values(gatherings, key)) else ""
            is_mistyped = unseen.is_exact and ("*" in unseen.value or unseen.value.startswith(("=", "~")))
            forms = " The forms are K=V, K!=V and, for a pattern, K~GLOB." * is_mistyped
            console.warn(f"no sample has {unseen._replace(operator=unseen.operator[-1])}.{known}{forms}")
    return bool(missing)


def _latest_values(gatherings: Sequence[Gathering], key: str) -> list[str]:
    """Returns the key's values in each input's last file, heaviest first. A pipe is skipped, as it cannot be reread."""
    amounts: Counter[str] = Counter()
    for path in filter(os.path.isfile, (each.paths[-1] for one in gatherings for each in one.inputs)):
        with suppress(ProfileError):
            profile = load(path, Sieve(keeps=key.__eq__, has_lines=False))
            for (_, label_set), values in profile.totals.items():
                amounts.update(dict.fromkeys(profile.labels_of(label_set).values(), values[profile.main]))
    return [value for value, _ in amounts.most_common()]


def some(texts: Sequence[str]) -> str:
    more = len(texts) - _SUGGESTIONS
    return ", ".join(map(shortened, texts[:_SUGGESTIONS])) + f" and {more} more" * (more > 0)
