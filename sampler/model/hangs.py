"""The facts about event loops that stalled and threads that deadlocked. Files use these field names.

Times are in nanoseconds. They and the counts are lower bounds, as only what the samples prove is counted.
"""

from collections.abc import Iterable
from typing import NamedTuple

STALL_MARKER = "event loop stall"
MAX_PLACES = 32
_MAX_SHARED = 64


class StallSum(NamedTuple):
    count: int  # type: ignore[assignment]  # it hides the tuple's method
    total: int  # only the time that lies within the profile
    longest: int  # from that stall's beginning, which may lie before the profile
    shared: tuple[int, ...] = ()  # the start times of stalls that may reach into other profiles, so they count once

    def plus(self, other: "StallSum") -> "StallSum":
        count = max(self.count + other.count - len({*self.shared} & {*other.shared}), self.count, other.count)
        shared = tuple(sorted({*self.shared, *other.shared})[-_MAX_SHARED:])
        return StallSum(count, self.total + other.total, max(self.longest, other.longest), shared)


class StallPlace(NamedTuple):
    """Where most of a stall's time went. The fields from `state` on are its labels. What is not known is empty."""

    function: str = ""  # the application's innermost, or else a library's
    file: str = ""
    line: int = 0
    callee: str = ""  # the library's function that the line had called
    callee_file: str = ""
    state: str = ""
    waits_for: str = ""
    endpoint: str = ""
    waits_on: str = ""
    held_by: str = ""
    task_name: str = ""

    @property
    def key(self) -> "StallPlace":
        """What stalls must agree in to be summed up. The rest can differ with each request."""
        return self._replace(callee="", callee_file="", waits_on="", held_by="", task_name="")


class StallsAt(NamedTuple):
    place: StallPlace  # of the longest
    sum: StallSum


class Stalls(NamedTuple):
    sum: StallSum
    places: tuple[StallsAt, ...] = ()  # those with the most time, the worst first

    def plus(self, other: "Stalls") -> "Stalls":
        return stalls_of((self, other)) or self


def stalls_of(parts: Iterable[Stalls | None]) -> Stalls | None:
    """Adds them up. None stands for no stall."""
    whole, places = None, dict[StallPlace, StallsAt]()
    for part in filter(None, parts):
        whole = whole.plus(part.sum) if whole else part.sum
        for each in part.places:
            if known := places.get(key := each.place.key):
                each = StallsAt(max(known, each, key=lambda at: at.sum.longest).place, known.sum.plus(each.sum))
            places[key] = each
    return whole and Stalls(whole, tuple(sorted(places.values(), key=lambda at: -at.sum.total)[:MAX_PLACES]))


class DeadlockedThread(NamedTuple):
    id: int
    name: str = ""
    waits_for: str = ""  # `lock` or `thread`
    waits_on: str = ""


class Deadlock(NamedTuple):
    pid: int
    threads: tuple[DeadlockedThread, ...]  # each waits for the next, and the last for the first
