"""The chart of the store: its files' totals by endpoint, over time.

A week is 10,000 files, and the agent may share a CPU with its target. So a request reads for only a moment, and
remembers each file's totals. Files are read evenly across the chart, so that its shape is there after the first few
requests. Until all of a column's files are read, those that are stand for the rest, and the column is marked.
"""

import sys
import threading
import time
from array import array
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from heapq import nlargest
from itertools import chain, islice, zip_longest
from typing import Any, NamedTuple

from stillframe.sampler.agent.daemon import Agent
from stillframe.sampler.agent.http.profile_types import Type, type_of
from stillframe.sampler.agent.http.reading import paths_of
from stillframe.sampler.errors import ProfileError
from stillframe.sampler.formats.loading import load
from stillframe.sampler.formats.sieve import Sieve
from stillframe.sampler.model.data import ProfileData
from stillframe.sampler.model.idle import WAITS_FOR, without_idle
from stillframe.sampler.model.text import printable, shortened
from stillframe.sampler.model.units import base_of
from stillframe.sampler.sinks.store.names import Name
from stillframe.sampler.sinks.store.query import Window, profiles_in

COLUMNS, SERIES = 240, 5
MAX_REMEMBERED = 25_000  # files
_KEY, _PER_FILE = "endpoint", 8
_READING_TIME = 0.25  # seconds, in one request
_FIRST_SHARE, _SHARE = 0.5, 0.1  # the most of the time that is spent reading: until each column has a file, and then
_FRESH = 5.0  # seconds for which the current period's totals are reused
_MAX_GAPS = 500
_GOLDEN_RATIO = 1.618034


class _Totals(NamedTuple):
    endpoints: tuple[str, ...]  # the heaviest; "" stands for the samples that have none
    amounts: Sequence[float]  # one for each of those, and then one for all the others
    unit: str


_UNREADABLE = _Totals((), (), "")


class Chart:
    def __init__(self, agent: Agent) -> None:
        self._agent = agent
        self._known: dict[Type, dict[Name, _Totals]] = {}
        self._current: tuple[object, dict[Name, _Totals]] = None, {}
        self._lock, self._resting_until = threading.Lock(), 0.0

    def as_json(self, spelled: str | None, window: Window) -> dict[str, Any]:
        """Times are in seconds since the epoch. `wait` is the seconds after which it is worth asking again."""
        with self._lock:
            began, agent = time.monotonic(), self._agent
            with agent.cutting:
                stored, unstored_from = profiles_in(agent.archive.store.directory), agent.stored_until
            type_ = type_of(spelled, agent.settings.mode, {each.kind for each in stored})
            names = [each for each in stored if each.kind == type_.kind]
            old = self._known.get(type_, {})
            known = self._known[type_] = {x: old[x] for x in names if x in old}  # deleted files are forgotten
            current, now = self._unstored(type_), time.time()
            since = window.since or min([agent.started, *(each.start / 1000 for each in stored[:1])])
            columns = _Columns(since, max(min(window.until or now, now), since + 0.001))
            is_charted = Window(columns.since, columns.until).touches
            names = [*filter(is_charted, names)]
            may_read = began >= self._resting_until
            has_more = self._read(type_, turns := _turns(names, known, columns), may_read)
            chart = columns.as_json([*names, *filter(is_charted, current)], known | current, type_.is_state)
            spent = time.monotonic() - began
            if may_read and has_more:
                has_shape = all(each in known for each in turns[0])
                self._resting_until = began + spent / (_SHARE if has_shape else _FIRST_SHARE)
            unreadable = sum(known.get(each) is _UNREADABLE for each in names)
            return chart | {
                "is_state": type_.is_state,
                "pending_from": max([unstored_from, *(each.end / 1000 for each in current)]),
                "files": len(names),
                "unread": sum(each not in known for each in names),
                "unreadable": unreadable,
                "wait": max(self._resting_until - time.monotonic(), 0) if has_more else max(_FRESH, 200 * spent),
                "is_reading": has_more,
            }

    def _read(self, type_: Type, turns: list[list[Name]], may_read: bool) -> bool:
        """Reads some of the files that are not known yet. Returns whether there are more to read."""
        known, wanted = self._known[type_], [*islice(chain.from_iterable(turns), MAX_REMEMBERED)]
        unread, until = [each for each in wanted if each not in known], time.monotonic() + _READING_TIME
        self._make_room(type_, wanted, len(unread))
        for at, name in enumerate(unread):
            if not may_read or (at and time.monotonic() > until):
                return True
            try:
                sieve = Sieve(keeps=(_KEY, WAITS_FOR).__contains__, has_lines=False, has_stacks=False)
                known[name] = _totals_of(load(paths_of(self._agent, [name])[0], sieve), type_)
            except ProfileError:
                known[name] = _UNREADABLE
        return False

    def _make_room(self, type_: Type, wanted: list[Name], needed: int) -> None:
        if (excess := sum(map(len, self._known.values())) + needed - MAX_REMEMBERED) > 0:
            kept = set(wanted)
            spare = [(known, x) for of, known in self._known.items() for x in known if of != type_ or x not in kept]
            for known, name in spare[:excess]:
                del known[name]

    def _unstored(self, type_: Type) -> dict[Name, _Totals]:
        """The current period, as if it were a file."""
        agent = self._agent
        if type_.kind != agent.settings.mode:
            return {}
        if self._current[0] != (key := (type_, agent.stored_until, time.monotonic() // _FRESH)):
            with agent.cutting:
                profile = agent.unstored()
            self._current = key, {}
            if profile:
                name = Name(profile.start_time // 10**6, profile.duration // 10**6, type_.kind, "", 0)
                self._current[1][name] = _totals_of(profile, type_)
        return self._current[1]


def _turns(names: list[Name], known: dict[Name, _Totals], columns: "_Columns") -> list[list[Name]]:
    """The order of reading: each turn has one file of each column, the latest column first. Files that are known take
    their column's first turns, as the columns move with time. The others are taken from all over the column."""
    by_column = [list[Name]() for _ in range(COLUMNS)]
    for name in sorted(names, key=lambda each: (each not in known, each.serial * _GOLDEN_RATIO % 1)):
        by_column[columns.at(name.start / 1000)].append(name)
    return [[*filter(None, turn)] for turn in zip_longest(*reversed(by_column))]


def _totals_of(profile: ProfileData, type_: Type) -> _Totals:
    """Idle time is left out, as the page sets it aside too."""
    if type_.value and not profile.choose_main(type_.value):
        return _UNREADABLE
    by_labels, sums, main = Counter[int](), Counter[str](), profile.main
    for (_, label_set), values in without_idle(profile).totals.items():
        by_labels[label_set] += values[main]
    for label_set, amount in by_labels.items():
        sums[shortened(profile.labels_of(label_set).get(_KEY, ""))] += amount
    heaviest, (unit, factor) = dict(sums.most_common(_PER_FILE)), base_of(profile.value_types[main].unit)
    amounts = array("d", [factor * each for each in (*heaviest.values(), sums.total() - sum(heaviest.values()))])
    return _Totals(tuple(map(sys.intern, heaviest)), amounts, sys.intern(printable(unit)))


class _Columns:
    def __init__(self, since: float, until: float) -> None:
        self.since, self.until, self._width = since, until, (until - since) / COLUMNS

    def at(self, moment: float) -> int:
        return min(max(int((moment - self.since) / self._width), 0), COLUMNS - 1)

    def _spread(self, start: float, end: float) -> Iterator[tuple[int, float]]:
        """The columns that an interval overlaps, each with the seconds that it has in it."""
        for column in range(self.at(start), self.at(end) + 1):
            left = self.since + column * self._width
            if (seconds := min(end, left + self._width) - max(start, left)) > 0:
                yield column, seconds

    def as_json(self, names: list[Name], known: dict[Name, _Totals], is_state: bool) -> dict[str, Any]:
        """A column has the amount per second of each series, or for live things their mean amount. That is over the
        time which files cover, so a gap does not pass for idle time."""
        weights, read = (
            defaultdict[str, float](float),
            {x: known[x] for x in names if known.get(x, _UNREADABLE) is not _UNREADABLE},
        )
        for totals in read.values():
            for endpoint, amount in zip(totals.endpoints, totals.amounts, strict=False):
                weights[endpoint] += amount
        heaviest = nlargest(SERIES, filter(None, weights), weights.__getitem__)
        series = {endpoint: at for at, endpoint in enumerate([*heaviest, *[""] * ("" in weights)])}
        sums = [[0.0] * (len(series) + 1) for _ in range(COLUMNS)]
        covered, filed, seen = ([0.0] * COLUMNS for _ in range(3))
        for name in names:
            totals, per = read.get(name, _UNREADABLE), 1 if is_state else 1000 / (name.duration or 1)
            for column, seconds in self._spread(name.start / 1000, name.end / 1000):
                filed[column] += seconds
                seen[column] += seconds * (totals is not _UNREADABLE)
                for endpoint, amount in zip_longest(totals.endpoints, totals.amounts):
                    sums[column][series.get(endpoint, -1)] += amount * per * seconds
        for start, end in (spans := _spans(names)):
            for column, seconds in self._spread(start, end):
                covered[column] += seconds
        ends = [self.since, *chain.from_iterable(spans), self.until]
        gaps = [gap for gap in zip(ends[::2], ends[1::2], strict=True) if gap[1] > gap[0]]
        return {
            "since": self.since,
            "until": self.until,
            "unit": next((each.unit for each in read.values()), "count"),
            "series": [*series],
            "columns": [
                [float(f"{each * all_ / part / time_:.4g}") for each in row] if part and time_ else None
                for row, all_, part, time_ in zip(sums, filed, seen, covered, strict=True)
            ],
            "estimated": [at for at in range(COLUMNS) if seen[at] < filed[at]],
            "gaps": sorted(sorted(gaps, key=lambda gap: gap[0] - gap[1])[:_MAX_GAPS]),
        }


def _spans(names: list[Name]) -> list[list[float]]:
    """The stretches of time that files cover. Their names round to milliseconds, which is no gap."""
    spans: list[list[float]] = []
    for name in sorted(names):
        if spans and name.start / 1000 <= spans[-1][1] + 0.02:
            spans[-1][1] = max(spans[-1][1], name.end / 1000)
        else:
            spans.append([name.start / 1000, name.end / 1000])
    return spans
