"""Finds the pages that hold greenlets. greenlet keeps no list of them, so we search memory for their vtables."""

import ctypes
import re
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
# By Python's minor version. The state gains a _PyCFrame with 3.10, and four words about frames with 3.11.
_EARLY_STATE_SIZES = {9: 24, 10: 40, 11: 72}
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
    def __init__(self, runtime: Runtime[ProcessView], module: Image, version: str) -> None:
        self._process, self._memory = runtime.process, runtime.process.memory()
        self._pages: set[int] = set()
        self._next_search = 0.0
        vtables = {field: module.symbol(name) for field, name in _VTABLES.items()}
        self.facts = {field: address + 16 for field, address in vtables.items() if address}
        self._needles = [struct.pack("Q", vtable) for vtable in self.facts.values()]
        release, python = [int(each) for each in re.findall("[0-9]{1,9}", version)], runtime.version.hex >> 16 & 0xFF
        # Until 3.0.3, greenlet on Python 3.12 left a parked greenlet's frames unlinked.
        oldest = "3.0.3" if python >= 12 else "2.0"
        self.obstacle = ""
        if len(self.facts) < len(_VTABLES) or release < [*map(int, oldest.split("."))]:
            self.obstacle = (
                f"greenlet {version} keeps its greenlets where stillframe cannot read them, so parked ones are left "
                f"out. Use a wheel of greenlet {oldest} or later, or look for a newer stillframe."
            )
        # The C++ object has the vtable, the exception state (a pointer and an item), two arguments, five words about
        # the C stack, and the interpreter's state, which begins with the context and the frame. The Python object is
        # after the vtable from 3.1 on, and before that after the interpreter's state. Readers check it and the frame.
        is_early = release < [3, 1]
        context = 8 * (not is_early) + 16 + runtime.layout.exception_item_size + 16 + 40
        self.facts |= {
            "greenlet_state": runtime.layout.object_header + 16,
            "greenlet_object": context + _EARLY_STATE_SIZES[min(python, 11)] if is_early else 8,
            "greenlet_context": context,
            "greenlet_frame": context + 8,
        }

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
