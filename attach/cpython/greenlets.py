"""Finds the pages on which a target's greenlets lie. greenlet keeps no list of them, so the heap is searched."""

import struct
import time
from collections.abc import Iterator
from contextlib import suppress

from stillframe.attach.cpython.runtime import Runtime
from stillframe.attach.errors import TornRead
from stillframe.attach.process.elf import Image
from stillframe.attach.process.memory import PAGE, ProcessMemory
from stillframe.attach.process.touched import touched_ranges

_VTABLES = {"greenlet_vtable": "_ZTVN8greenlet12UserGreenletE", "main_greenlet_vtable": "_ZTVN8greenlet12MainGreenletE"}
_CHUNK = 256 * PAGE
_COST_SHARE = 20  # a search is repeated after this many times its own length
_MAX_PAGES = 50_000


class GreenletSearch:
    def __init__(self, runtime: Runtime, module: Image) -> None:
        self._process = runtime.process
        self._memory = ProcessMemory(runtime.process)
        self._pages: set[int] = set()
        self._next_search = 0.0
        vtables = {field: module.symbol(name) for field, name in _VTABLES.items()}
        self.facts = {field: address + 16 for field, address in vtables.items() if address}
        self._needles = [struct.pack("Q", vtable) for vtable in self.facts.values()]
        # greenlet 2 and 3: the vtable, the Python object, the exception state (a pointer and an item),
        # two arguments, five words on the C stack, and then these two. Each is checked by its type.
        context = 16 + 8 + runtime.layout.exception_item_size + 16 + 40
        state = runtime.layout.object_header + 16
        self.facts |= {"greenlet_state": state, "greenlet_context": context, "greenlet_frame": context + 8}

    def news(self) -> list[tuple[str, int]]:
        """The allocator puts new greenlets beside old ones, so pages that once had one stay listed."""
        start = time.monotonic()
        if start < self._next_search:
            return []
        found = set()
        for address, size in self._chunks():
            with suppress(TornRead):
                data = self._memory.read(address, size)
                for needle in self._needles:
                    at = data.find(needle)
                    while at >= 0:
                        found.add(address + at // PAGE * PAGE)
                        at = data.find(needle, at // PAGE * PAGE + PAGE)
        self._next_search = start + _COST_SHARE * (time.monotonic() - start)
        restart = len(self._pages | found) > _MAX_PAGES
        if restart:
            self._pages.clear()
        new = sorted(found - self._pages)[:_MAX_PAGES]
        self._pages.update(new)
        return [("forget_greenlets", 1)] * restart + [("greenlet_page", page) for page in new]

    def _chunks(self) -> Iterator[tuple[int, int]]:
        for start, end in touched_ranges(self._process):
            for address in range(start, end, _CHUNK):
                yield address, min(_CHUNK, end - address)
