"""Builds a time range's profile from the flight recorder, or else from the store and the current period."""

import os
import time
from collections.abc import Sequence

from stillframe.sampler.agent.daemon import Agent
from stillframe.sampler.agent.http.server import Denial
from stillframe.sampler.errors import ProfileError
from stillframe.sampler.formats.gathering import Gathering, Input
from stillframe.sampler.formats.sieve import Sieve
from stillframe.sampler.model.data import REQUEST_KEYS, ProfileData
from stillframe.sampler.sinks.store.names import Name, text_of_kind
from stillframe.sampler.sinks.store.query import Catalogue, Window, profiles_in

MAX_STORED_BYTES = 12 << 20


def profile_of(agent: Agent, window: Window, wanted: str | None) -> ProfileData:
    """`wanted` is a kind or a value's name, as `--type` takes it."""
    profile = _of_kind(agent, window, wanted or agent.settings.mode)
    profile.choose_main(wanted)
    return profile


def _of_kind(agent: Agent, window: Window, wanted: str) -> ProfileData:
    store, kind = agent.archive.store, agent.settings.mode
    if wanted not in (kind, "samples") and (kind, wanted) != ("wall", "cpu"):  # a wall profile has CPU time too
        return _merged(agent, _stored_of_another_kind(store.directory, wanted, kind, window), [], window)
    if window == Window():
        return agent.flight.last(agent.flight.seconds)
    with agent.cutting:
        names = [each for each in profiles_in(store.directory) if each.kind == kind and window.touches(each)]
        if recent := _from_flight(agent, window, names):
            return recent
        current = agent.recording.profile()._data
    current.timeline = []
    return _merged(agent, names, [current] * window.overlaps(current.start_time / 1e9, time.time()), window)


def _from_flight(agent: Agent, window: Window, stored: Sequence[Name]) -> ProfileData | None:
    """The flight recorder is preferred for its timestamps. Returns None if it lacks part of the range: what an earlier
    run or another writer stored, or what a full buffer has dropped."""
    if window.since is None or (seconds := time.time() - window.since) > agent.flight.seconds:
        return None
    if any(each.writer != agent.archive.store.writer for each in stored):
        return None
    recent = agent.flight.last(seconds, until=window.until)
    return recent if recent.duration and recent.facts.lost_start is None else None


def _stored_of_another_kind(directory: str, wanted: str, ours: str, window: Window) -> list[Name]:
    try:
        return Catalogue(directory, wanted).within(window)
    except ProfileError:
        kinds = ", ".join(sorted({ours, *(text_of_kind(each.kind) for each in profiles_in(directory))}))
        raise ValueError(f"the store has no profiles of type {wanted!r}. Give one of {kinds}") from None


def _merged(agent: Agent, names: Sequence[Name], unstored: Sequence[ProfileData], window: Window) -> ProfileData:
    paths = [os.path.join(agent.archive.store.directory, str(name)) for name in names]
    if not paths and not unstored:
        raise Denial(404, f"There is no profile {window}. Ask for another time.")
    if sum(os.path.getsize(path) for path in paths if os.path.exists(path)) > MAX_STORED_BYTES:
        raise Denial(413, "That range is too much for the agent. Ask for less, or use `stillframe report STORE`.")
    stored = Gathering(
        [Input("the store", paths, True, is_needed=not unstored)], Sieve(), agent.warn, thinned=REQUEST_KEYS
    )
    return stored.whole(unstored)
