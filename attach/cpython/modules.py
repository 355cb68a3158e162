"""Watches what a target imports, for facts that only exist from then on. Nothing is stopped for this."""

from collections.abc import Callable, Iterable
from contextlib import suppress

from stillframe.attach.cpython.code_counter import find_code_counter
from stillframe.attach.cpython.greenlets import GreenletSearch
from stillframe.attach.cpython.layout.fields import BORROWERS
from stillframe.attach.cpython.objects.core import Flag, Objects
from stillframe.attach.cpython.objects.dicts import Entries
from stillframe.attach.cpython.objects.instances import attribute
from stillframe.attach.cpython.objects.states import interpreters
from stillframe.attach.cpython.runtime import Runtime
from stillframe.attach.errors import AttachError, TornRead
from stillframe.attach.process.elf import Image
from stillframe.attach.process.memory import ProcessMemory, Snapshot
from stillframe.attach.process.procfs import Process

_MAX_MODULES = 65_536
_MAX_NAME = 32
_WITH_FACTS = ("_asyncio", "greenlet._greenlet", "ddtrace.internal.native._native", *BORROWERS)
_RECORD = "otel_thread_ctx_v1"


class Modules:
    def __init__(
        self,
        runtime: Runtime,
        greenlets: bool = False,
        event: Callable[[Process], dict[str, int]] | None = None,
        also: Iterable[str] = (),
    ) -> None:
        """`event` gives the facts of an event that is to be counted, once it can."""
        self._event = event
        self._wanted = {*_WITH_FACTS, *also}
        self._lengths = {len(name) for name in self._wanted}
        self.loaded: dict[str, int] = {}
        self._runtime = runtime
        self._memory = ProcessMemory(runtime.process)
        self._entries_seen = self._keys = 0
        self._size: tuple[int, int] | None = None  # where sys.modules has its size, and that size
        self._settled: tuple[int, int] | None = None  # the same, if nothing was left to find out then
        self._known: dict[str, int] = {}
        self._wants_greenlets = greenlets
        self._greenlets: GreenletSearch | None = None

    def news(self) -> list[tuple[str, int]]:
        """What has become known since the last call, as facts for the helper."""
        if self._is_unchanged():
            return []
        facts: dict[str, int] = {}
        pages: list[tuple[str, int]] = []
        with suppress(AttachError):  # caught in the middle of an import: the next call will do
            if self._event and "event_is_known" not in self._known:
                facts |= self._event(self._runtime.process)
            objects = Objects(Snapshot(self._memory), self._runtime.layout)
            imported = self._list_modules(objects)
            if any(module in self.loaded for module in BORROWERS):
                facts["borrowing"] = 1
            if imported and "interp_code_generation" not in self._known:
                facts |= self._code_counter(objects)
            if "_asyncio" in self.loaded and "task_coroutine" not in self._known:
                facts |= self._asyncio(objects)
            if imported and "record_offset" not in self._known:
                facts |= self._trace_record()
            if self._wants_greenlets and "greenlet._greenlet" in self.loaded:
                self._greenlets = self._greenlets or GreenletSearch(self._runtime, self._image("/_greenlet."))
                facts |= self._greenlets.facts
                pages = self._greenlets.news()
            is_waiting = ("_asyncio" in self.loaded, bool(self._event)) != (
                "task_coroutine" in self._known | facts,
                "event_is_known" in self._known | facts,
            )
            self._settled = None if is_waiting or self._greenlets else self._size
        news = [(key, value) for key, value in facts.items() if self._known.get(key) != value]
        self._known |= facts
        return news + pages

    def _is_unchanged(self) -> bool:
        settled, self._settled = self._settled, None
        with suppress(AttachError):
            if settled and self._memory.word(settled[0]) == settled[1]:
                self._settled = settled
        return bool(self._settled)

    def _list_modules(self, objects: Objects) -> bool:
        """Looks at the entries that sys.modules has gained, and says whether there were any."""
        offset, running = objects.layout.interp_modules, interpreters(objects)
        modules = objects.word(running[-1].address + offset) if offset and running else 0
        entries = Entries.of(objects, modules)
        self._size = (at := modules + objects.layout.dict_used, objects.word(at)) if entries else None
        if not entries or entries.count == self._entries_seen:
            return False
        # Growing closes the gaps that removed modules left, which moves later entries down.
        start = self._entries_seen if entries.keys == self._keys else 0
        for key, module in entries.items(_MAX_MODULES, start):
            likely = objects.word(key + objects.layout.str_length) in self._lengths and objects.is_a(key, Flag.STR)
            if likely and (name := objects.text(key, _MAX_NAME)) in self._wanted:
                self.loaded[name] = module
        self._entries_seen, self._keys = entries.count, entries.keys
        return True

    def _code_counter(self, objects: Objects) -> dict[str, int]:
        offset = find_code_counter(objects, interpreters(objects)[-1].address)
        return {} if offset is None else {"interp_code_generation": offset}

    def _asyncio(self, objects: Objects) -> dict[str, int]:
        def follow(value: int, *names: str) -> int:
            for name in names:
                value = value and attribute(objects, value, name)
            return value

        layout, module = objects.layout, self.loaded["_asyncio"]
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
        for mapping in self._runtime.process.file_mappings():
            if mapping.offset == 0 and part_of_path in mapping.path:
                return Image(Snapshot(self._memory), mapping.start)
        raise TornRead(0)

    def _trace_record(self) -> dict[str, int]:
        """Where threads keep OpenTelemetry's context record, which ddtrace's native module exports."""
        if "ddtrace.internal.native._native" not in self.loaded:
            return {}
        place = self._image("ddtrace/internal/native/_native").thread_local(_RECORD)
        return {"record_module": place[0], "record_offset": place[1]} if place else {}
