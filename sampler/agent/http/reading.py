"""Merges stored files for a request, within what the agent can afford beside its target."""

import os
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from threading import Semaphore

from stillframe.sampler.agent.daemon import Agent
from stillframe.sampler.agent.http.profile_types import Type
from stillframe.sampler.agent.http.server import Denial, Request, slot_of
from stillframe.sampler.formats.gathering import Gathering, Input
from stillframe.sampler.formats.sieve import Sieve
from stillframe.sampler.model.data import REQUEST_KEYS, ProfileData
from stillframe.sampler.model.transform import Copier, without_addresses
from stillframe.sampler.sinks.store.names import Name

MAX_DETAILED_BYTES = 12 << 20  # above this, only the files' digests are read
MAX_FILES, MAX_BYTES = 12_000, 1280 << 20  # a little more than a store holds by default
MAX_ROWS = 300_000  # stacks and sums in a long range's profile
OUTLINE = (
    f"This range has over {MAX_DETAILED_BYTES >> 20} MiB of files, so it has no line numbers and no ids of traces, "
    "spans or tasks. A shorter range has them."
)
_REMEDY = "Ask for less, or use `stillframe report STORE`."
_LONG_READS = Semaphore(1)


class _Paths(list[str]):
    """Stops a long read once nobody waits for its result."""

    is_abandoned: Callable[[], bool]

    def __iter__(self) -> Iterator[str]:
        for path in super().__iter__():
            if self.is_abandoned():
                raise Denial(408, "The client has gone.")
            yield path


def paths_of(agent: Agent, names: Sequence[Name]) -> list[str]:
    return [os.path.join(agent.archive.store.directory, str(name)) for name in names]


def is_long(agent: Agent, names: Sequence[Name]) -> bool:
    """Whether these files are too much to read in detail. Refuses those that are too much to read at all."""
    size = 0
    for path in paths_of(agent, names[:MAX_FILES]):
        with suppress(OSError):
            size += os.path.getsize(path)
    if len(names) > MAX_FILES or size > MAX_BYTES:
        extent = f"{len(names):,} files" if len(names) > MAX_FILES else f"{size >> 20:,} MiB"
        most = f"it reads at most {MAX_FILES:,} files and {MAX_BYTES >> 20:,} MiB"
        raise Denial(413, f"That range of {extent} is too much for the agent: {most}. {_REMEDY}")
    return size > MAX_DETAILED_BYTES


def merged(
    agent: Agent, request: Request, type_: Type, names: Sequence[Name], more: Sequence[ProfileData], is_outline: bool
) -> ProfileData:
    """`more` are parts that are in memory. An outline has neither lines nor the labels that name one request."""
    paths = _Paths(paths_of(agent, names))
    paths.is_abandoned = request.is_abandoned
    inputs = [Input("the store", paths, True, is_needed=not more)]
    if not is_outline:
        return Gathering(inputs, Sieve(), agent.warn, type_.value, REQUEST_KEYS).whole(more)
    sieve = Sieve(keeps=lambda key: key not in REQUEST_KEYS, has_lines=False)
    with slot_of(_LONG_READS):
        profile = next(Gathering(inputs, sieve, agent.warn, type_.value).pieces(MAX_ROWS, [*map(outline_of, more)]))
    if len(profile.stacks) + len(profile.totals) > MAX_ROWS:  # so it is only the first piece
        raise Denial(413, f"That range has over {MAX_ROWS:,} stacks and sums, too much for the agent. {_REMEDY}")
    return profile


def without_requests(profile: ProfileData) -> ProfileData:
    profile.relabel(lambda labels: {key: text for key, text in labels.items() if key not in REQUEST_KEYS})
    return profile


def outline_of(profile: ProfileData) -> ProfileData:
    """A profile from memory, as its file's digest would give it."""
    copier = Copier(without_requests(profile), profile.without_samples(), lambda at: (*at[:2], 0, 0, at[4]))
    for (stack, label_set), values in profile.totals.items():
        copier.target.add(copier.stack(stack), copier.label_set(label_set), values)
    return without_addresses(copier.target)
