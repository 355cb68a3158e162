"""Heap profiles and applications' own events, collected from the agent's targets once a period."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from functools import cache

from stillframe.attach.errors import AttachError
from stillframe.attach.heap.table import HeapTable
from stillframe.attach.process.procfs import Process
from stillframe.sampler.api.heap import INTERVAL
from stillframe.sampler.errors import ProfileError
from stillframe.sampler.model.data import ProfileData
from stillframe.sampler.model.merging import merge
from stillframe.sampler.sinks.store.names import names_in
from stillframe.sampler.sinks.store.query import HEAP, LIVE
from stillframe.sampler.sources.application.reader import EventTable, tables_in
from stillframe.sampler.sources.heap import HeapSource

ProcessLabels = Callable[[int], Mapping[str, str]]


def heap_of(pids: Sequence[int], labels_of: ProcessLabels, source: HeapSource) -> ProfileData | None:
    """Returns the live heap of those processes that have the heap probe, or None if none has."""
    tables = {}
    for pid in pids:
        with suppress(AttachError):
            if (table := HeapTable.of(Process(pid))) and table.header().epoch & 1:
                tables[pid] = table
    source.update(tables, may_skip=True)
    return source.profile({pid: labels_of(pid) for pid in tables}) if tables else None


class Extras:
    def __init__(self, heap: bool, names: Sequence[str], labels_of: ProcessLabels, warn: Callable[[str], None]) -> None:
        """`names` are those of the event profiles to collect."""
        self.labels_of, self._wants_heap, self._names, self._warn_once = labels_of, heap, names, cache(warn)
        self._store_shows_heap = False  # whether the store's latest heap profile may have live memory
        self._heap = HeapSource(INTERVAL)
        self._tables: dict[tuple[int, int, int], EventTable] = {}  # by PID, address and start time
        self._live: dict[str, ProfileData] = {}  # by kind, the empty profile to store when its last process has gone

    def begin(self, pids: Sequence[int], store: str) -> None:
        """Discards the events and allocations from before the agent's start, which belong to no period."""
        list(self.collect(pids))
        self._store_shows_heap = self._wants_heap and any(each.kind == HEAP for each in names_in(store))

    def collect(self, pids: Sequence[int]) -> Iterator[tuple[str, ProfileData]]:
        """Yields each kind with its profile. Events and allocations are those since the last call."""
        if self._wants_heap and (heap := heap_of(pids, self.labels_of, self._heap)):
            self._heap.start_again()
            self._store_shows_heap = True
            if use := heap.facts.heap:  # each period's file would repeat it
                heap.facts = heap.facts._replace(heap=use._replace(history=None))
            yield HEAP, heap
        elif self._wants_heap:
            if self._store_shows_heap:  # readers would take a dead process's last heap for the live one
                self._store_shows_heap = False
                yield HEAP, self._heap.profile({})
            if pids:
                self._warn_once("--heap finds no target with the probe. Start one as `stillframe heap -- CMD`.")
        known, self._tables, profiles = self._tables, {}, dict[str, list[ProfileData]]()
        for pid in pids if self._names else ():
            with suppress(AttachError):
                for at, table in tables_in(Process(pid)).items():
                    if table.head.name in self._names:
                        key = pid, at, table.head.started
                        table = self._tables[key] = known.get(key, table)
                        kind = f"{LIVE if table.head.is_live else 'app:'}{table.head.name}"
                        profile = table.profile(self.labels_of(pid), start_again=True)
                        profiles.setdefault(kind, []).append(profile)
        for name in {*self._names} - {table.head.name for table in self._tables.values()} if pids else ():
            self._warn_once(f"no target has an event profile named {name} so far.")
        gone = {kind: [empty] for kind, empty in self._live.items() if kind not in profiles}
        self._live = {kind: parts[0].without_samples() for kind, parts in profiles.items() if kind.startswith(LIVE)}
        for kind, parts in (profiles | gone).items():
            try:
                yield kind, merge(parts)
            except ProfileError as error:
                self._warn_once(f"{kind}: {error}")
