"""Decodes the stacks and labels of the heap probe's entries."""

import re
from collections.abc import Mapping
from functools import lru_cache
from itertools import dropwhile
from struct import Struct, error
from typing import TYPE_CHECKING

from stillframe.attach.cpython.stacks import STAND_INS, Frame, Labels
from stillframe.attach.helper import wire
from stillframe.attach.helper.decode import Code, values_in
from stillframe.attach.helper.messages import struct_of
from stillframe.attach.labels.resolve import Resolver, merge

if TYPE_CHECKING:
    from stillframe.attach.native.merging import Function
    from stillframe.attach.native.symbols import Symbols

_FRAME = Struct("Ii")  # the place of its code's entry, and its offset
_IMAGE, _FUNCTION = struct_of(wire.ImageHead), struct_of(wire.FunctionHead)
_KEPT_IMAGES = 256
# These frames say nothing of the caller.
_ALLOCATOR = re.compile(r"_?Py(Mem|Object)_(Raw)?(Malloc|Calloc|Realloc)|operator new")


class Stacks:
    def __init__(self, pid: int, texts: Mapping[int, bytes], natives: Mapping[int, bytes], resolver: Resolver) -> None:
        """`texts` has the contents of the entries of Python's code, and `natives` of images and functions, by place."""
        self._pid, self._texts, self._natives, self._resolver = pid, texts, natives, resolver
        self._codes: dict[int, Code] = {}
        self._functions: dict[int, Function] = {}

    def describe(self, contents: bytes, depth: int) -> tuple[list[Frame], Labels]:
        """The frames, innermost first, and the labels."""
        try:
            places = [*_FRAME.iter_unpack(contents[: depth * _FRAME.size])]
            frames = self._woven(places) if self._natives else [self._frame(*each) for each in places]
            values = values_in(contents, depth * _FRAME.size)
            pairs = (
                (key.text, None if each.tag == wire.Tag.MARK else each.text)
                for key, each in zip(values, values, strict=True)
            )
            return frames, merge(self._resolver.interpret(*pair) for pair in pairs)
        except (LookupError, ValueError, TypeError, OverflowError, error):  # the program has written over it
            return [], ()

    def _frame(self, place: int, offset: int) -> Frame:
        if not place:
            return STAND_INS[offset]
        if place not in self._codes:
            self._codes[place] = Code(self._texts[place], None)
        return self._codes[place][offset]

    def _woven(self, places: list[tuple[int, int]]) -> list[Frame]:
        from stillframe.attach.native.merging import Function, with_python_frame

        stack = None
        for place, offset in reversed(places):
            if place not in self._natives:
                stack = with_python_frame(self._frame(place, offset), stack)
                continue
            if place not in self._functions:
                start, image = _FUNCTION.unpack_from(self._natives[place])
                self._functions[place] = Function(self._symbols(self._natives[image]), start, start + offset)
            stack = self._functions[place].called_by(stack, offset)
        return [*dropwhile(lambda frame: frame.native and _ALLOCATOR.match(frame.function), stack or ())]

    def _symbols(self, body: bytes) -> "Symbols":
        from stillframe.attach.helper.native_nodes import symbols_of

        _, _, inode, _ = _IMAGE.unpack_from(body)
        if not (slot := _slot_of(inode, body[_IMAGE.size :])):
            slot.append(symbols_of(body, self._pid))
        return slot[0]


@lru_cache(_KEPT_IMAGES)
def _slot_of(inode: int, head_and_path: bytes) -> "list[Symbols]":
    """A place for an image's symbols, which are slow to read and the same in every process and snapshot."""
    return []
