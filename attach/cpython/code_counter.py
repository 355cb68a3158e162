"""Finds Python 3.13's count of the code objects that it has made. While that is unchanged, no address was reused.

The counter's offset is not published, and varies with the build and the patch release. But a cache of functions and
their code follows it, in which a code object's version decides its slot. So each entry implies the counter's offset.
"""

from collections import Counter
from contextlib import suppress

from stillframe.attach.cpython.objects.core import Objects
from stillframe.attach.errors import TornRead

_SLOTS, _SLOT_SIZE = 4096, 16
_BEFORE, _AFTER = 2048, 16_384  # the bytes around the table's offset that are searched
_AGREEMENTS = 8


def find_code_counter(objects: Objects, interpreter: int) -> int | None:
    """The counter's offset in the interpreter, or None until the target has defined a few functions."""
    layout = objects.layout
    if layout.interp_code_counter is None or layout.code_version is None:
        return None
    start = layout.interp_code_counter - _BEFORE
    votes = Counter[int]()
    for index, word in enumerate(memoryview(objects.memory.read(interpreter + start, _BEFORE + _AFTER)).cast("Q")):
        with suppress(TornRead):
            if word and objects.type_of(word) == layout.code_type:
                version = objects.word(word + layout.code_version) & 0xFFFFFFFF
                votes[offset := start + 8 * index - _SLOT_SIZE * (version % _SLOTS + 1)] += 1
                if votes[offset] == _AGREEMENTS:
                    return offset if objects.word(interpreter + offset) & 0xFFFFFFFF > version else None
    return None
