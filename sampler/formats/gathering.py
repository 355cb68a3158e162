"""Reads many files as one profile, in memory that does not grow with their number."""

import os
from collections.abc import Callable, Collection, Iterator, Sequence
from typing import NamedTuple

from stillframe.sampler.errors import ProfileError
from stillframe.sampler.formats.loading import load
from stillframe.sampler.formats.sieve import Sieve
from stillframe.sampler.model import transform
from stillframe.sampler.model.data import ProfileData
from stillframe.sampler.model.merging import Sum, require_same_types

_PIECE_SIZE = 120_000  # this many stacks and sums take about 30 MB
_MAX_LABEL_SETS, _KEPT_VALUES = 30_000, 2_000
_MAX_WARNINGS = 5


class Input(NamedTuple):
    name: str
    paths: Sequence[str]
    is_store: bool = False
    is_needed: bool = True  # if so, at least one of its files must be readable


class Gathering:
    def __init__(
        self,
        inputs: Sequence[Input],
        sieve: Sieve,
        warn: Callable[[str], None],
        main: str | None = None,
        thinned: Collection[str] = (),
    ) -> None:
        """`main` names the value to show. A `thinned` label with too many values keeps only its heaviest."""
        self.inputs, self.sieve = inputs, sieve
        self._warn, self._main, self._thinned = warn, main, thinned
        self._sum, self._limit, self._unreadable = Sum(), _MAX_LABEL_SETS, 0

    def whole(self, more: Sequence[ProfileData] = ()) -> ProfileData:
        """All inputs as one profile. `more` are further parts, which are already in memory."""
        (profile,) = self.pieces(None, more)
        return profile

    def pieces(self, size: int | None = _PIECE_SIZE, more: Sequence[ProfileData] = ()) -> Iterator[ProfileData]:
        """The profile in pieces of bounded size. The last piece has the duration and the facts of the whole."""
        for source in self.inputs:
            for part in self._parts_of(source):
                self._add(part, source)
                profile = self._sum.profile
                if size and len(profile.stacks) + len(profile.totals) > size and not profile.is_live:
                    yield self._take()
        for part in more:
            self._add(part, self.inputs[-1])
        if (largest := max(self.sieve.sums.values(), key=abs, default=0)) not in range(-(2**63), 2**63):
            raise ProfileError(f"the values add up to {largest:.3g}, past the limit of 2^63. Check who wrote them.")
        yield self._take()

    def _parts_of(self, source: Input) -> Iterator[ProfileData]:
        """A store's damaged file is skipped and counted. One that is gone was deleted by retention, and is no loss."""
        failure, has_any = None, False
        for path in source.paths:
            try:
                part = load(path, self.sieve, self._sum.profile)
            except ProfileError as error:
                failure = error
                if source.is_store and os.path.lexists(path):
                    self._unreadable += 1
                    if self._unreadable <= _MAX_WARNINGS and (source.paths[1:] or not source.is_needed):
                        self._warn(str(error))
                continue
            has_any = True
            yield part
        if failure and source.is_needed and not has_any:
            raise failure

    def _add(self, part: ProfileData, source: Input) -> None:
        may_name_a_kind = source.is_store and self._main != "cpu"  # in a store, the name also selects a kind of file
        if self._main and not part.choose_main(self._main) and not may_name_a_kind:
            names = ", ".join(each.name.lower() for each in part.value_types)
            raise ProfileError(f"{source.name} has no values of type {self._main}. Give one of {names}.")
        if self._sum.profile.value_types:
            require_same_types([self._sum.profile, part], [self.inputs[0].name, source.name])
        self._sum.add(part)
        profile = self._sum.profile
        if len(profile.label_sets) > self._limit:  # spare the latest file's requests, which may go on in the next
            self._thin({label_set for _, label_set in part.totals} if part.stacks is profile.stacks else ())
            self._limit = max(_MAX_LABEL_SETS, 2 * len(self._sum.profile.label_sets))

    def _thin(self, spared: Collection[int]) -> None:
        if self._thinned and not self._sum.profile.is_live:
            self._sum.profile = transform.with_heaviest(self._sum.profile, self._thinned, _KEPT_VALUES, spared)

    def _take(self) -> ProfileData:
        if len(self._sum.profile.label_sets) > 2 * _KEPT_VALUES and self._sum.profile.facts.folded_keys:
            self._thin(())
        profile = self._sum.take()
        profile.facts = profile.facts._replace(unreadable_parts=profile.facts.unreadable_parts + self._unreadable)
        return profile
