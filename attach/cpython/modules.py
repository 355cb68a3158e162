"""Watches a target's imports, without stopping it. Some fields of its layout exist only once a module is loaded."""

from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from functools import partial
from typing import NamedTuple

from stillframe.attach.cpython.code_counter import find_code_counter
from stillframe.attach.cpython.greenlets import GreenletSearch
from stillframe.attach.cpython.limits import MAX_LABEL
from stillframe.attach.cpython.objects.core import Flag, Objects
from stillframe.attach.cpython.objects.dicts import Entries
from stillframe.attach.cpython.objects.instances import attribute
from stillframe.attach.cpython.objects.states import interpreters, modules_of
from stillframe.attach.cpython.runtime import AnyProcess, Runtime
from stillframe.attach.errors import AttachError, TornRead
from stillframe.attach.process.elf import Image
from stillframe.attach.process.memory import Snapshot

MAX_IMPORTED = 65_536
_ASYNCIO, _GREENLET, _DDTRACE = "_asyncio", "greenlet._greenlet", "ddtrace.internal.native._native"


class Watched(NamedTuple):
    """The imports that label plans depend on."""

    slots: Mapping[str, int] = {}  # each of these modules' address becomes the fact `module_N`
    borrowers: frozenset[str] = frozenset()  # any one of these sets the fact `borrowing`


class Modules:
    def __init__(
        self,
        runtime: Runtime[AnyProcess],
        watched: Watched = Watched(),  # noqa: B008
        greenlets: bool = False,
        perf_facts: Callable[[AnyProcess], dict[str, int]] | None = None,
        also: Iterable[str] = (),
    ) -> None:
        """`perf_facts` is asked until it can describe a perf event. `also` names more modules for `loaded`."""
        self.loaded: dict[str, int] = {}  # the addresses of the wanted modules that have been imported
        self._wanted = {_ASYNCIO, _GREENLET, "greenlet", _DDTRACE, *watched.slots, *watched.borrowers, *also}
        self._watched = watched
        self.warnings: list[str] = []
        self._lengths = {len(name) for name in self._wanted}
        self._runtime, self._memory = runtime, runtime.process.memory()
        self._perf_facts = perf_facts and partial(perf_facts, runtime.process)
        self._entries_seen = self._keys = 0
        self._size: tuple[int, int] | None = None  # the address of the length of sys.modules, and that length
        self._is_complete = False  # nothing more can be found out until that length changes
        self._known: dict[str, int] = {}
        self._wants_greenlets = greenlets
        self._greenlets: GreenletSearch | None = None

    def news(self) -> list[tuple[str, int]]:
        """The facts that have become known, or have changed, since the last call."""
        with suppress(AttachError):
            if self._is_complete and self._size and self._memory.word(self._size[0]) == self._size[1]:
                return []
        facts, pages, self._is_complete = dict(self._known), [], False
        with suppress(AttachError):  # the target is in the middle of an import, so the next call tries again
            if self._perf_facts and "event_is_known" not in facts:
                facts |= self._perf_facts()
            objects = Objects(Snapshot(self._memory), self._runtime.layout)
            has_imported = self._list_modules(objects)
            facts |= {
                f"module_{n}": self.loaded[name] for name, n in self._watched.slots.items() if name in self.loaded
            }
            if not self._watched.borrowers.isdisjoint(self.loaded):
                facts["borrowing"] = 1
            if has_imported and "interp_code_generation" not in facts:
                offset = find_code_counter(objects, interpreters(objects)[-1].address)
                facts |= {} if offset is None else {"interp_code_generation": offset}
            if _ASYNCIO in self.loaded and "task_coroutine" not in facts:
                facts |= self._asyncio(objects)
            if has_imported and _DDTRACE in self.loaded and "record_offset" not in facts:
                # ddtrace's native module exports the thread-local variable with OpenTelemetry's context record.
                place = self._image("ddtrace/internal/native/_native").thread_local("otel_thread_ctx_v1")
                facts |= {"record_module": place[0], "record_offset": place[1]} if place else {}
            if self._wants_greenlets and _GREENLET in self.loaded:
                self._greenlets = self._greenlets or self._search_for_greenlets(objects)
                facts |= self._greenlets.facts if self._greenlets else {}
                pages = self._greenlets.news() if self._greenlets else []
            lacks_asyncio = _ASYNCIO in self.loaded and "task_coroutine" not in facts
            lacks_perf_event = self._perf_facts and "event_is_known" not in facts
            self._is_complete = not (lacks_asyncio or lacks_perf_event or self._greenlets)
        before, self._known = self._known, facts
        return [(key, value) for key, value in facts.items() if before.get(key) != value] + pages

    def greenlets(self) -> "GreenletSearch | None":
        """A search that has not yet been run, if the program has greenlets that can be read. Call `news` first."""
        with suppress(TornRead):
            if _GREENLET in self.loaded:
                return self._search_for_greenlets(Objects(Snapshot(self._memory), self._runtime.layout))
        return None

    def _list_modules(self, objects: Objects) -> bool:
        """Looks at the entries that sys.modules has gained, and says whether there were any."""
        running = interpreters(objects)
        modules = modules_of(objects, running[-1].address) if running else 0
        entries = Entries.of(objects, modules)
        self._size = (at := modules + objects.layout.dict_used, objects.word(at)) if entries else None
        if not entries or entries.count == self._entries_seen:
            return False
        # When a dict grows it gets new keys and closes the gaps of removed entries, so we must start again.
        start = self._entries_seen if entries.keys == self._keys else 0
        for key, module in entries.items(MAX_IMPORTED, start):
            likely = objects.word(key + objects.layout.str_length) in self._lengths and objects.is_a(key, Flag.STR)
            if likely and (name := objects.text(key, MAX_LABEL)) in self._wanted:
                self.loaded[name] = module
        self._entries_seen, self._keys = entries.count, entries.keys
        return True

    def _search_for_greenlets(self, objects: Objects) -> GreenletSearch | None:
        version = "greenlet" in self.loaded and attribute(objects, self.loaded["greenlet"], "__version__")
        if not version:
            raise TornRead(0)
        search = GreenletSearch(self._runtime, self._image("/_greenlet."), objects.text(version, MAX_LABEL))
        if search.obstacle:
            self.warnings.append(search.obstacle)
            self._wants_greenlets = False
        return None if search.obstacle else search

    def _asyncio(self, objects: Objects) -> dict[str, int]:
        def follow(value: int, *names: str) -> int:
            for name in names:
                value = value and attribute(objects, value, name)
            return value

        layout, module = objects.layout, self.loaded[_ASYNCIO]
        future = follow(module, "Future")
        if not future:
            return {}
        # A task's coroutine is followed by its name, its context and, from 3.14, its place in a ring.
        coroutine = objects.word(future + layout.type_basicsize) + layout.task_past_future
        facts = {f"task_{field}": coroutine + 8 * i for i, field in enumerate(("coroutine", "name", "context", "node"))}
        if layout.thread_task is None:
            facts["current_tasks"] = follow(module, "_current_tasks")
            facts["all_tasks"] = follow(module, "_scheduled_tasks", "data") or follow(module, "_all_tasks", "data")
        return facts if all(facts.values()) else {}

    def _image(self, part_of_path: str) -> Image:
        for mapping in self._runtime.process.file_starts():
            if part_of_path in mapping.path:
                return Image(Snapshot(self._memory), mapping.start)
        raise TornRead(0)
