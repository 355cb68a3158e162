"""Finds the pages that hold greenlets. greenlet keeps no list of them, so we search memory for their vtables."""

import ctypes
import struct
import time
from collections.abc import Iterator
from contextlib import suppress

from stillframe.attach.cpython.runtime import Runtime
from stillframe.attach.errors import TornRead
from stillframe.attach.process.elf import Image
from stillframe.attach.process.memory import PAGE
from stillframe.attach.process.view import ProcessView

_VTABLES = {"greenlet_vtable": "_ZTVN8greenlet12UserGreenletE", "main_greenlet_vtable": "_ZTVN8greenlet12MainGreenletE"}
_CHUNK = 256 * PAGE
_COST_SHARE = 20  # searches take one part in this many of our time
_MAX_PAGES = 50_000

_wmemchr = ctypes.PyDLL(None).wmemchr
_wmemchr.argtypes, _wmemchr.restype = [ctypes.c_void_p, ctypes.c_int32, ctypes.c_size_t], ctypes.c_void_p


def _pages_with(pointer: bytes, data: bytes) -> Iterator[int]:
    """The offsets of the pages that hold it. wmemchr finds its low half many times faster than `find` the whole."""
    base, low = ctypes.cast(ctypes.c_char_p(data), ctypes.c_void_p).value or 0, struct.unpack_from("i", pointer)[0]
    page = 0
    while page < len(data) and (found := _wmemchr(base + page, low, (len(data) - page) // 4)):
        page = (found - base) // PAGE * PAGE
        if data.find(pointer, page, page + PAGE) >= 0:
            yield page
        page += PAGE


class GreenletSearch:
    def __init__(self, runtime: Runtime[ProcessView], module: Image) -> None:
        self._process, self._memory = runtime.process, runtime.process.memory()
        self._pages: set[int] = set()
        self._next_search = 0.0
        vtables = {field: module.symbol(name) for field, name in _VTABLES.items()}
        self.facts = {field: address + 16 for field, address in vtables.items() if address}
        self._needles = [struct.pack("Q", vtable) for vtable in self.facts.values()]
        # The C++ object of greenlet 2 and 3 has the vtable, the Python object, the exception state (a pointer and an
        # item), two arguments, five words about the C stack, the context and the frame. Readers check the last two.
        context = 16 + 8 + runtime.layout.exception_item_size + 16 + 40
        state = runtime.layout.object_header + 16
        self.facts |= {"greenlet_state": state, "greenlet_context": context, "greenlet_frame": context + 8}

    def news(self) -> list[tuple[str, int]]:
        """The pages that are new. Old ones stay listed, as the allocator puts new greenlets beside earlier ones."""
        start = time.monotonic()
        if start < self._next_search:
            return []
        found: set[int] = set()
        ranges = self._process.touched_ranges()
        for address, size in ((at, min(_CHUNK, end - at)) for first, end in ranges for at in range(first, end, _CHUNK)):
            with suppress(TornRead):
                data = self._memory.read(address, size)
                found.update(address + page for needle in self._needles for page in _pages_with(needle, data))
        self._next_search = start + _COST_SHARE * (time.monotonic() - start)
        if restart := len(self._pages | found) > _MAX_PAGES:
            self._pages.clear()
        new = sorted(found - self._pages)[:_MAX_PAGES]
        self._pages.update(new)
        return [("forget_greenlets", 1)] * restart + [("greenlet_page", page) for page in new]
