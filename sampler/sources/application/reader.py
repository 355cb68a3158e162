"""From event tables, ours or another process's, to profiles."""

import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress

from stillframe.attach.errors import TornRead, Unsupported
from stillframe.attach.process.memory import Memory, ProcessMemory
from stillframe.attach.process.procfs import Process
from stillframe.sampler import __version__
from stillframe.sampler.model.data import ProfileData, ValueType
from stillframe.sampler.model.facts import Facts, Method
from stillframe.sampler.sources.application import table

# A pprof's values are whole numbers.
_NANOSECONDS = {
    name: factor
    for names, factor in (
        ("s second seconds", 10**9),
        ("ms millisecond milliseconds", 10**6),
        ("us microsecond microseconds", 1000),
    )
    for name in names.split()
}
MAX_VALUE = 2**62


def scale_of(unit: str) -> int:
    return _NANOSECONDS.get(unit.lower(), 1)


@contextmanager
def _distrust() -> Iterator[None]:
    try:
        yield
    except (KeyError, ValueError, TypeError, OverflowError, RecursionError, StopIteration):
        raise Unsupported("an event profile is damaged. Check whether the program writes past its buffers.") from None


class EventTable:
    def __init__(self, memory: Memory | table.Writer, at: int = 0) -> None:
        self._memory, self._at = memory, at
        with _distrust():
            self.head = table.read(memory, at, head_only=True)[0]
        self._baseline: dict[int, tuple[int, int]] = {}
        self._since = self.head.started

    def profile(self, of_process: Mapping[str, str] | None = None, start_again: bool = False) -> ProfileData:
        """The events since it last started again; or the things that are live."""
        with _distrust():
            self.head, records = table.read(self._memory, self._at)
            return self._profile(records, of_process or {}, start_again and not self.head.is_live)

    def _profile(
        self, records: Iterator[table.Record], of_process: Mapping[str, str], start_again: bool
    ) -> ProfileData:
        (name, unit, _, rate, is_live), now = self.head, time.monotonic_ns()
        factor = scale_of(unit)
        counted, weighed = ("inuse_objects", f"inuse_{name}") if is_live else ("events", name)
        types = [
            ValueType(counted, "count"),
            ValueType(weighed + "_weight" * (weighed == counted), "nanoseconds" if factor > 1 else unit),
        ]
        profile = ProfileData(types, min(round(rate * factor), MAX_VALUE))
        profile.duration = max(now - self._since, 0)
        profile.start_time = time.time_ns() - profile.duration
        profile.facts = Facts(methods=(Method(__version__, "event", f"app:{name}", rate),))
        stacks, label_sets, sums, remainders = {0: 0}, {0: profile.label_set(of_process.items())}, {}, [0.0, 0.0]
        for at, contents, count, weight in records:
            if isinstance(contents, dict):
                label_sets[at] = profile.label_set(
                    {**of_process, **{key: str(each) for key, each in contents.items()}}.items()
                )
            elif len(contents) == 5:
                caller, function, file, line, first_line = contents
                stacks[at] = profile.call(
                    stacks[caller], str(function), str(file), int(line) % 2**31, int(first_line) % 2**31
                )
            else:
                # What rounding takes from one site goes to the next, so that the totals are right.
                exact = count + remainders[0], weight * factor + remainders[1]
                sums[at] = whole = min(round(exact[0]), MAX_VALUE), min(round(exact[1]), MAX_VALUE)
                remainders = [each - round(each) for each in exact]
                values = [
                    max(now - before, 0) for now, before in zip(whole, self._baseline.get(at, (0, 0)), strict=True)
                ]
                if any(values):
                    profile.add(stacks[contents[0]], label_sets[contents[1]], values)
        if start_again:
            self._baseline = {
                at: (max(each[0], before[0]), max(each[1], before[1]))
                for at, each in sums.items()
                for before in [self._baseline.get(at, (0, 0))]
            }
            self._since = now
        return profile


def tables_in(process: Process) -> dict[int, EventTable]:
    """By address."""
    memory, found = ProcessMemory(process), {}
    for mapping in process.file_mappings():
        with suppress(TornRead, Unsupported):  # it is being made, or unmapped
            if mapping.path.startswith(f"/memfd:{table.FILE_NAME} ") and mapping.offset == 0:
                found[mapping.start] = EventTable(memory, mapping.start)
    return found
