"""The helper's unwinder, as a library that reads any ProcessView. The reference reader uses it, also for core files."""

import ctypes
import os
import weakref
from collections.abc import Sequence
from typing import NamedTuple

from stillframe.attach.cpython.stacks import STAND_INS, TRUNCATED, Frame, Stack
from stillframe.attach.errors import AttachError
from stillframe.attach.native.merging import Function, with_python_frame
from stillframe.attach.native.symbols import Symbols
from stillframe.attach.process.memory import PAGE
from stillframe.attach.process.view import ProcessView

_PATH = os.path.join(os.path.dirname(os.path.dirname(__file__)), "_unwinder.so")
_Word = ctypes.c_uint64
_Reader = ctypes.CFUNCTYPE(ctypes.c_size_t, _Word, ctypes.c_void_p, ctypes.c_size_t)
_PYTHON, _NATIVE = 0, 1  # of `enum strand`

Registers = bytes | tuple[int, int] | None  # a `user_regs_struct`, or only the stack pointer and the program counter


class PythonSide(NamedTuple):
    """See `struct python_side` in attach/c/walk/unwind/weave.h."""

    frames: Sequence[Frame]  # innermost first, without TRUNCATED
    is_truncated: bool
    anchors: Sequence[int] | None
    eval_function: int
    collection: tuple[int, int] | None  # the number of frames inside it, and its anchor


class Unwinder:
    def __init__(self, process: ProcessView) -> None:
        self._process, self._memory = process, process.memory()
        self._library = ctypes.CDLL(_PATH)
        self._library.open_session.restype = ctypes.c_void_p
        self._reader = _Reader(self._read)  # the C keeps only its address
        self._session = ctypes.c_void_p(self._library.open_session(self._reader))
        weakref.finalize(self, self._library.close_session, self._session)
        self._mappings = {each.start: each for each in process.mappings()}
        self._symbols: dict[int, Symbols] = {}
        for each in self._mappings.values():
            numbers = map(_Word, (each.start, each.end, each.offset, each.is_executable))
            self._library.add_mapping(self._session, *numbers, os.fsencode(each.path))

    def _read(self, address: int, into: int, size: int) -> int:
        try:
            ctypes.memmove(into, self._memory.read(address, size), size)
        except AttachError:
            return 0
        return size

    def unwind(self, registers: Registers) -> None:
        """The thread must be still meanwhile."""
        pointers = registers if isinstance(registers, tuple) else (0, 0)
        whole = registers if isinstance(registers, bytes) else None
        self._library.unwind_thread(self._session, whole, _Word(len(whole or b"")), *map(_Word, pointers))

    def woven_with(self, python: PythonSide) -> list[Frame]:
        """The frames of the last thread that was unwound, together with these. Innermost first."""
        anchors = None if python.anchors is None else (_Word * len(python.anchors))(*python.anchors)
        numbers = python.eval_function, python.collection is not None, *(python.collection or (0, 0))
        depth, is_truncated = _Word(len(python.frames)), _Word(python.is_truncated)
        count = self._library.weave_thread(self._session, depth, is_truncated, anchors, *map(_Word, numbers))
        stack, described = Stack(TRUNCATED, None) if python.is_truncated else None, (_Word * 5)()
        for at in reversed(range(count)):
            self._library.describe_frame(self._session, _Word(at), described)
            strand, index, start, address, header = described
            if strand == _NATIVE:
                stack = Function(self._symbols_at(header), start, address).called_by(stack, address - start)
            else:
                stack = with_python_frame(python.frames[index] if strand == _PYTHON else STAND_INS[index], stack)
        return list(stack or ())

    def _symbols_at(self, header: int) -> Symbols:
        if header not in self._symbols:
            self._symbols[header] = Symbols(self._mappings[header], self._memory.read(header, PAGE), [self._process])
        return self._symbols[header]
