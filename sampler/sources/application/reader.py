"""Makes profiles from the tables of an application's events, whether in our process or in another."""

import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress

from stillframe.attach.errors import TornRead, Unsupported
from stillframe.attach.process.memory import Memory
from stillframe.attach.process.view import ProcessView
from stillframe.sampler import __version__
from stillframe.sampler.model.data import ProfileData, ValueType
from stillframe.sampler.model.facts import Facts, Method
from stillframe.sampler.sources.application import table

_NANOSECONDS = {"s": 10**9, "second": 10**9, "seconds": 10**9, "ms": 10**6, "millisecond": 10**6, "milliseconds": 10**6}
_NANOSECONDS |= {"us": 1000, "microsecond": 1000, "microseconds": 1000}
MAX_VALUE = 2**62


def scale_of(unit: str) -> int:
    """A profile's values are whole numbers, so times are converted to nanoseconds."""
    return _NANOSECONDS.get(unit.lower(), 1)


@contextmanager
def _distrust() -> Iterator[None]:
    try:
        yield
    except (KeyError, ValueError, TypeError, OverflowError, RecursionError, StopIteration):
        raise Unsupported("an event profile is damaged. Check whether the program writes past its buffers.") from None


class EventTable:
    def __init__(self, memory: Memory, at: int = 0) -> None:
        self._memory, self._at = memory, at
        with _distrust():
            self.head = table.read(memory, at, head_only=True)[0]
        self._baseline: dict[int, list[int]] = {}  # each site's count and weight when we last started again
        self._since = self.head.started

    @_distrust()
    def profile(self, of_process: Mapping[str, str] | None = None, start_again: bool = False) -> ProfileData:
        """The events since the last call with `start_again`, or the things that are live."""
        self.head, records = table.read(self._memory, self._at)
        common = of_process or {}
        (name, unit, _, rate, is_live), now = self.head, time.monotonic_ns()
        factor = scale_of(unit)
        counted, weighed = ("inuse_objects", f"inuse_{name}") if is_live else ("events", name)
        weights = ValueType(weighed + "_weight" * (weighed == counted), "nanoseconds" if factor > 1 else unit)
        profile = ProfileData([ValueType(counted, "count"), weights], min(round(rate * factor), MAX_VALUE))
        profile.duration = max(now - self._since, 0)
        profile.start_time = time.time_ns() - profile.duration
        profile.facts = Facts(methods=(Method(__version__, "event", f"app:{name}", rate),))
        stacks, label_sets, remainders = {0: 0}, {0: profile.label_set(common.items())}, [0.0, 0.0]
        baseline = {}
        for at, contents, count, weight in records:
            if isinstance(contents, dict):
                labels = {**common, **{key: str(each) for key, each in contents.items()}}
                label_sets[at] = profile.label_set(labels.items())
            elif len(contents) == 5:
                caller, function, file, *lines = contents
                stacks[at] = profile.call(stacks[caller], str(function), str(file), *(int(x) % 2**31 for x in lines))
            else:
                # What rounding takes from one site goes to the next, so that the totals are right.
                exact = count + remainders[0], weight * factor + remainders[1]
                remainders = [each - round(each) for each in exact]
                before = self._baseline.get(at, (0, 0))
                baseline[at] = [max(min(round(new), MAX_VALUE), old) for new, old in zip(exact, before, strict=True)]
                if any(values := [new - old for new, old in zip(baseline[at], before, strict=True)]):
                    profile.add(stacks[contents[0]], label_sets[contents[1]], values)
        if start_again and not is_live:
            self._baseline, self._since = baseline, now
        return profile


def tables_in(process: ProcessView) -> dict[int, EventTable]:
    """The process's tables, by their addresses."""
    memory, found = process.memory(), {}
    for mapping in process.file_starts():
        with suppress(TornRead, Unsupported):  # the table is just being made, or unmapped
            if mapping.path.startswith(f"/memfd:{table.FILE_NAME} "):
                found[mapping.start] = EventTable(memory, mapping.start)
    return found
