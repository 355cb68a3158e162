"""The library that follows references and counts objects. Its headers, in attach/c/holders/, explain the terms."""

import ctypes
import math
import os
import time
from array import array
from collections.abc import Callable, Iterator, Sequence
from enum import IntEnum, IntFlag
from typing import NamedTuple

from stillframe.attach.cpython.layout.heap import HeapLayout
from stillframe.attach.cpython.objects import render
from stillframe.attach.errors import TornRead
from stillframe.attach.process.memory import has_process_vm_readv
from stillframe.attach.process.procfs import Process
from stillframe.attach.process.view import ProcessView

LOTS, MAX_FIELDS = 64, 256
_PATH = os.path.join(os.path.dirname(os.path.dirname(__file__)), "_holders.so")
_SURVEY_SHARE, _SURVEY_CREDIT = 10, 2.0  # over this many seconds, one part in that may go to reading the mappings again
_NUMBER_BITS = 30
_Word, _Pointer = ctypes.c_uint64, ctypes.c_void_p
_Fetcher = ctypes.CFUNCTYPE(ctypes.c_bool, _Word, _Pointer, _Word)
_Surveyor = ctypes.CFUNCTYPE(None)
_Describer = ctypes.CFUNCTYPE(ctypes.c_bool, _Word, _Pointer, _Pointer)

Kind = IntEnum(
    "Kind",
    "PLAIN SIZED STR INT TUPLE LIST RING DICT SET DEQUE BYTEARRAY ARRAY NDARRAY PAIRS CELL FUNCTION GENERATOR FRAME "
    "GREENLET CLASS",
    start=0,
)
Form = IntEnum("Form", "UNNAMED NAMED ATTRIBUTE CLOSURE VARIABLE", start=0)
Label = IntEnum("Label", "NONE INNER ITEMS KEYS VALUES THREADS OTHER SMALLER", start=0)


class Mode(IntFlag):
    PLAIN = 0
    GUESS = 1
    SEALED = 2
    NAMESPACE = 4
    GLOBALS = 8
    BY_THREAD = 16


class Field(NamedTuple):
    offset: int
    label: int
    mode: Mode = Mode.PLAIN


class Shape(NamedTuple):
    kind: Kind
    name: int
    before: int
    basic: int
    item: int
    extra: int
    items: int
    allocated: int
    dict_offset: int
    dict_mode: Mode
    is_managed: bool
    has_inline_values: bool
    shared_keys: int
    fields: Sequence[Field]


class Outcome(NamedTuple):
    objects: float  # all of these but the counts and the flags are estimates
    padding: float
    changed: float
    unopened: float
    shared_bytes: float
    objects_read: int
    shared_objects: int
    unsure_giants: int
    has_sampled: int
    is_coarse: int
    is_over: int


class Counted(NamedTuple):
    """What one path holds, without the longer ones."""

    number: int
    parent: int
    label: int
    type: int
    bytes: float
    objects: float
    lots: Sequence[float]


class _Outcome(ctypes.Structure):
    _fields_ = [(name, ctypes.c_double if kind is float else _Word) for name, kind in Outcome.__annotations__.items()]


class _Report(ctypes.Structure):
    _fields_ = [
        *((name, _Word) for name in ("parent", "label", "type")),
        *((name, ctypes.c_double) for name in ("bytes", "objects")),
        ("lots", ctypes.POINTER(ctypes.c_float)),
    ]


def label_of(form: Form, number: int) -> int:
    return form << 2 * _NUMBER_BITS | number


def parts_of(label: int) -> tuple[Form, int, int]:
    """Its form, its number, and the number of its function's name."""
    mask = (1 << _NUMBER_BITS) - 1
    return Form(label >> 2 * _NUMBER_BITS), label & mask, label >> _NUMBER_BITS & mask


def _words(numbers: Sequence[int]) -> ctypes.Array[ctypes.c_uint64]:
    return (_Word * len(numbers))(*numbers)


class Library:
    """One search's state. `close` must be called, and only `stop` may be called from a second thread."""

    def __init__(self, process: ProcessView, layout: HeapLayout, describe: Callable[[int], Shape]) -> None:
        self._process, self._memory, self._describe = process, process.memory(), describe
        self._failure: BaseException | None = None
        self._next_survey = 0.0
        self._c = library = ctypes.CDLL(_PATH)
        library.layout_fields.restype = ctypes.c_char_p
        library.open_search.restype = library.name_at.restype = _Pointer
        fields = (getattr(layout, name, None) for name in library.layout_fields().decode().split())
        tid = process.living_thread() if isinstance(process, Process) and has_process_vm_readv() else 0
        # The C keeps only the addresses of these.
        self._callbacks = (
            _Fetcher(self._guarded(self._fetch)),
            _Surveyor(self._guarded(self._survey)),
            _Describer(self._guarded(self._write_shape)),
        )
        numbers = _words([-1 if each is None else each for each in fields])
        self._search = _Pointer(library.open_search(numbers, _Word(tid), *self._callbacks))

    def close(self) -> None:
        self._c.close_search(self._search)

    def stop(self, reason: BaseException) -> None:
        """Ends the call in progress. That one and all later ones raise `reason`."""
        self._failure = self._failure or reason
        self._c.set_deadline(self._search, _Word(0))

    def _guarded(self, callback: Callable[..., None]) -> Callable[..., bool]:
        """An exception cannot pass through the C."""

        def guarded(*arguments: int) -> bool:
            try:
                callback(*arguments)
            except TornRead:
                return False
            except BaseException as error:
                self.stop(error)
                return False
            return True

        return guarded

    def _fetch(self, address: int, into: int, size: int) -> None:
        ctypes.memmove(into, self._memory.read(address, size), size)

    def _survey(self) -> None:
        if (start := time.monotonic()) < self._next_survey:
            return
        bounds: list[int] = []
        for each in self._process.mappings():
            if each.is_writable:
                bounds[-1:] = [each.end] if bounds[-1:] == [each.start] else [*bounds[-1:], each.start, each.end]
        self._c.set_mappings(self._search, _words(bounds), _Word(len(bounds) // 2))
        self._next_survey = max(self._next_survey, start - _SURVEY_CREDIT) + _SURVEY_SHARE * (time.monotonic() - start)

    def _write_shape(self, type_: int, shape_at: int, fields_at: int) -> None:
        shape = self._describe(type_)
        fields = [number for field in shape.fields[:MAX_FIELDS] for number in field]
        for place, words in (shape_at, [*shape[:-1], len(fields) // len(Field._fields)]), (fields_at, fields):
            ctypes.memmove(place, _words(words), 8 * len(words))

    def _call(self, function: str, *numbers: int) -> int:
        result: int = 0 if self._failure else getattr(self._c, function)(self._search, *map(_Word, numbers))
        if self._failure:
            raise self._failure
        return result

    def begin(self, sample_size: int, is_informed: bool, is_scouting: bool, deadline: int) -> None:
        self._next_survey = -math.inf
        self._survey()
        self._call("set_deadline", deadline)
        self._call("begin", sample_size, is_informed, is_scouting)

    def spare_contested(self, least: int, most: int) -> bool:
        return bool(self._call("spare_contested", least, most))

    def set_aside(self, addresses: "array[int]") -> "array[int]":
        """Returns what `put_back` needs."""
        kept = addresses[:]
        self._call("set_aside", *kept.buffer_info())
        return kept

    def put_back(self, kept: "array[int]", label: int) -> None:
        self._call("put_back", *kept.buffer_info(), label)

    def add_root(self, address: int, label: int, mode: Mode = Mode.PLAIN) -> None:
        self._call("add_root", address, label, mode)

    def explore(self) -> None:
        self._call("explore")

    def outcome(self) -> Outcome:
        self._c.get_outcome(self._search, ctypes.byref(outcome := _Outcome()))
        return Outcome(*(getattr(outcome, name) for name in Outcome._fields))

    def prune(self, smallest: int) -> int:
        self._c.prune.restype = _Word
        return self._call("prune", smallest)

    def paths(self) -> Iterator[Counted]:
        """Each comes after its parent."""
        index, at = 0, _Report()
        while index := self._c.next_path(self._search, _Word(index), ctypes.byref(at)):
            yield Counted(index, at.parent, at.label, at.type, at.bytes, at.objects, at.lots[:LOTS] if at.lots else ())

    def name(self, number: int) -> str:
        place = self._c.name_at(self._search, _Word(number))
        return render.text(4, ctypes.string_at(place + 4, 4 * ctypes.c_uint32.from_address(place).value), False)
