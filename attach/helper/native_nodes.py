"""Decodes the helper's records of images and native functions, and the stacks that have such frames."""

import os
from collections.abc import Sequence
from contextlib import suppress

from stillframe.attach.cpython.stacks import STAND_INS, Frame, Stack
from stillframe.attach.errors import AttachError
from stillframe.attach.helper import wire
from stillframe.attach.helper.messages import struct_of
from stillframe.attach.native.merging import Function, with_python_frame
from stillframe.attach.native.symbols import Symbols
from stillframe.attach.process.memory import PAGE
from stillframe.attach.process.procfs import Process
from stillframe.attach.process.view import Mapping

_IMAGE, _FUNCTION = struct_of(wire.ImageHead), struct_of(wire.FunctionHead)


def symbols_of(image: bytes, pid: int) -> Symbols:
    """`image` is an ImageHead, the image's first page and its path. It was found in the process `pid`."""
    (start, end, _, _), described, views = _IMAGE.unpack_from(image), image[_IMAGE.size :], []
    for each in pid, os.getpid():  # if the process has ended, the file may still be found in our own root
        with suppress(AttachError):
            views.append(Process(each))
    return Symbols(Mapping(start, end, 0, os.fsdecode(described[PAGE:]), False, False), described[:PAGE], views)


class NativeNodes:
    def __init__(self) -> None:
        self._images: list[Symbols] = []
        self._functions: list[Function | tuple[int, int]] = []  # a FunctionHead, until a node gives an address in it
        # Symbols outlast one reset, so only those of programs that no longer run are given up.
        self._symbols: dict[tuple[int, bytes], Symbols] = {}
        self._earlier: dict[tuple[int, bytes], Symbols] = {}

    def reset(self) -> None:
        self._images, self._functions = [], []
        self._earlier, self._symbols = self._symbols, {}

    def add_image(self, body: bytes) -> None:
        _, _, inode, pid = _IMAGE.unpack_from(body)
        symbols = self._earlier.pop(key := (inode, body[_IMAGE.size :]), None) or symbols_of(body, pid)
        self._images.append(symbols)
        self._symbols[key] = symbols

    def add_function(self, body: bytes) -> None:
        self._functions.append(_FUNCTION.unpack(body))

    def add_nodes(self, body: bytes, codes: Sequence[dict[int, Frame]], stacks: list[Stack | None]) -> None:
        functions, first = self._functions, wire.FIRST_FUNCTION
        for caller, code, offset in wire.NODE.iter_unpack(body):
            if code < first:
                stacks.append(with_python_frame(codes[code - 1][offset] if code else STAND_INS[offset], stacks[caller]))
                continue
            if isinstance(function := functions[code - first], tuple):
                start, image = function
                function = functions[code - first] = Function(self._images[image - 1], start, start + offset)
            stacks.append(function.called_by(stacks[caller], offset))
