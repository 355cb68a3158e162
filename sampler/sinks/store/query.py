"""Chooses a store's profiles by kind and time."""

import os
from collections.abc import Sequence
from typing import NamedTuple

from stillframe.sampler.errors import ProfileError
from stillframe.sampler.model.times import utc_text
from stillframe.sampler.sinks.store.names import PROFILE, Name, kind_for, names_in, text_of_kind

HEAP, LIVE = "heap", "live:"  # the kind of heap profiles, and the prefix of the kinds of an application's live things
TIME_KINDS = {"cpu", "wall", "gil"}
HEAP_TYPES = {HEAP, "alloc_objects", "alloc_space", "inuse_objects", "inuse_space"}


class Window(NamedTuple):
    """A range of time, in seconds since the epoch. None leaves an end open."""

    since: float | None = None
    until: float | None = None

    def overlaps(self, start: float, end: float) -> bool:
        return (self.since is None or end > self.since) and (self.until is None or start < self.until)

    def touches(self, name: Name) -> bool:
        return self.overlaps(name.start / 1000, name.end / 1000)

    def __str__(self) -> str:
        ends = [f"{word} {utc_text(end)}" for word, end in zip(("from", "until"), self, strict=True) if end is not None]
        return " ".join(ends) or "at any time"


def profiles_in(directory: str) -> list[Name]:
    return [each for each in names_in(directory, refuse_newer=True) if each.extension == PROFILE]


class Catalogue:
    def __init__(self, directory: str, wanted: str | None) -> None:
        """Lists the profiles that `wanted`, a --type, selects. None selects the only kind, or only kind of time."""
        self.directory = os.path.expanduser(directory)
        try:
            names = profiles_in(self.directory)
        except PermissionError:
            raise ProfileError(f"{directory} is private. Read it as the user who writes it, or as root.") from None
        self.kind = kind_among({each.kind for each in names}, wanted, directory)
        self._is_state = is_state(self.kind, wanted)
        self._names = [each for each in names if each.kind == self.kind]

    def within(self, window: Window) -> list[Name]:
        """Returns the files that overlap the window. Live amounts do not add up over time, so for them it returns
        only the latest file of each writer that was still running."""
        names = [each for each in self._names if window.touches(each)]
        return latest(names) if self._is_state else names

    def require(self, names: Sequence[Name], window: Window) -> Sequence[Name]:
        if not names:
            covered = Window(self._names[0].start / 1000, self._names[-1].end / 1000)
            raise ProfileError(f"{self.directory} has no profile {window}. Choose a time {covered}.")
        return names

    def paths(self, names: Sequence[Name]) -> list[str]:
        return [os.path.join(self.directory, str(name)) for name in names]


def is_state(kind: str, wanted: str | None) -> bool:
    """Whether a --type asks for live amounts, which do not add up over time."""
    return kind.startswith(kind_for(LIVE)) or (kind == HEAP and "alloc_" not in str(wanted))


def latest(names: Sequence[Name]) -> list[Name]:
    """Takes files of one kind, the oldest first, and returns the last of each writer that was still running."""
    return [each for each in {each.writer: each for each in names}.values() if each.end >= names[-1].start]


def kind_among(kinds: set[str], wanted: str | None, directory: str) -> str:
    if not kinds:
        raise ProfileError(
            f"{directory} holds no stored profile. Give the --store of an agent or a snapshot, or files."
        )
    if wanted in HEAP_TYPES:
        fitting = kinds & {HEAP}
    elif wanted in (None, "samples"):
        fitting = kinds & TIME_KINDS or kinds
    else:
        spellings = {kind_for(f"{prefix}{wanted}") for prefix in ("", "app:", LIVE)}
        fitting = {kind for kind in kinds if kind.lower() in spellings}
        fitting = fitting or kinds & {"wall"} if wanted == "cpu" else fitting  # wall profiles have CPU time
    if len(fitting) != 1:
        listed = ", ".join(sorted(map(text_of_kind, kinds)))
        raise ProfileError(f"{directory} has profiles of these types: {listed}. Choose one with --type.")
    return fitting.pop()
