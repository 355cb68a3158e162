"""Heap profiles and applications' own events, collected from the agent's targets once a period."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress

from stillframe.attach.errors import AttachError
from stillframe.attach.heap.table import HeapTable
from stillframe.attach.process.procfs import Process
from stillframe.sampler.api.heap import INTERVAL
from stillframe.sampler.errors import ProfileError
from stillframe.sampler.model.data import ProfileData
from stillframe.sampler.model.merging import merge
from stillframe.sampler.sinks.store.query import HEAP, LIVE
from stillframe.sampler.sources.application.reader import EventTable, tables_in
from stillframe.sampler.sources.heap import HeapSource

Describe = Callable[[int], Mapping[str, str]]


def heap_of(pids: Sequence[int], describe: Describe, source: HeapSource) -> ProfileData | None:
    """Of those that were launched with the probe."""
    tables = {}
    for pid in pids:
        with suppress(AttachError):
            if (table := HeapTable.of(Process(pid))) and table.header().epoch & 1:
                tables[pid] = table
    source.update(tables, may_skip=True)
    return source.profile({pid: describe(pid) for pid in tables}) if tables else None


class Extras:
    def __init__(self, heap: bool, events: Sequence[str], describe: Describe, warn: Callable[[str], None]) -> None:
        self.has_heap, self.describe = heap, describe
        self._events, self._warn = events, warn
        self.store_shows_heap = False  # its latest one has processes
        self._heap = HeapSource(INTERVAL)
        self._tables: dict[tuple[int, int, int], EventTable] = {}  # by PID, address and start
        self._live: dict[str, ProfileData] = {}  # an empty profile of each kind, to follow its last process
        self._warned: set[str] = set()

    def collect(self, pids: Sequence[int]) -> Iterator[tuple[str, ProfileData]]:
        """Each kind with its profile. Events and allocations are those since the last call."""
        if self.has_heap and (heap := heap_of(pids, self.describe, self._heap)):
            self._heap.start_again()
            self.store_shows_heap = True
            yield HEAP, heap
        elif self.has_heap:
            if self.store_shows_heap:  # readers take the latest for what is live, so an empty one must follow it
                self.store_shows_heap = False
                yield HEAP, self._heap.profile({})
            if pids:
                self._warn_once("--heap finds no target with the probe. Start one as `stillframe heap -- CMD`.")
        known, self._tables, profiles = self._tables, {}, dict[str, list[ProfileData]]()
        for pid in pids if self._events else ():
            with suppress(AttachError):
                for at, table in tables_in(Process(pid)).items():
                    if table.head.name in self._events:
                        key = pid, at, table.head.started
                        table = self._tables[key] = known.get(key, table)
                        profile = table.profile(self.describe(pid), start_again=True)
                        profiles.setdefault(f"{LIVE if table.head.is_live else 'app:'}{table.head.name}", []).append(
                            profile
                        )
        for name in {*self._events} - {table.head.name for table in self._tables.values()} if pids else ():
            self._warn_once(f"no target has an event profile named {name} so far.")
        gone = {kind: [empty] for kind, empty in self._live.items() if kind not in profiles}
        self._live = {kind: parts[0].without_samples() for kind, parts in profiles.items() if kind.startswith(LIVE)}
        for kind, parts in (profiles | gone).items():
            try:
                yield kind, merge(parts)
            except ProfileError as error:
                self._warn_once(f"{kind}: {error}")

    def _warn_once(self, text: str) -> None:
        if text not in self._warned:
            self._warned.add(text)
            self._warn(text)
