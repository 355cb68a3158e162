"""Turns the helper's records into messages. This decodes only what the helper has copied, and never reads the target.

Named tuples are made by `tuple.__new__`, as their own constructors are Python code and too slow for each sample.
"""

import os
from collections.abc import Callable, Iterable, Iterator, Mapping
from itertools import repeat
from types import MappingProxyType
from typing import TYPE_CHECKING, Protocol, TypeVar

from stillframe.attach.cpython.objects.lines import LineTable
from stillframe.attach.cpython.stacks import COLLECTING, STAND_INS, Frame, Stack
from stillframe.attach.helper import messages, wire
from stillframe.attach.helper.copies import decode_copy, decode_locals
from stillframe.attach.helper.label_runs import LabelDecoder
from stillframe.attach.helper.messages import NO_CONTEXT, Batch, Message, Round, Sample, struct_of
from stillframe.attach.helper.wire import Record, Tag, Value
from stillframe.attach.labels.resolve import Resolver
from stillframe.attach.waits.found import Holder, Kind, Wait

if TYPE_CHECKING:
    from stillframe.attach.helper.native_nodes import NativeNodes

_VALUES, _COPY = Record.VALUES.value, Tag.COPY.value
_ENDED, _NAMED = struct_of(messages.Ended), struct_of(messages.Named)
_MAX_DECODED = 500  # runs of one kind; most runs of labels belong to one request, and are never used again
_Decoded = TypeVar("_Decoded")


class Strings(Protocol):
    """The table in which functions' names and files are interned, so that the code of all processes shares them."""

    def intern_all(self, texts: Iterable[str], /) -> list[int]: ...
    def unintern_all(self, ids: Iterable[int], /) -> None: ...
    def advance_generation(self) -> int: ...
    def get(self, id_: int, /) -> str: ...


def values_in(body: bytes, at: int = 0) -> Iterator[Value]:
    while at < len(body):
        tag, cut, size = wire.VALUE_HEAD.unpack_from(body, at)
        at += wire.VALUE_HEAD.size + size
        yield tuple.__new__(Value, (tag, cut, body[at - size : at]))


def _decode_context(body: bytes) -> Mapping[str, object]:
    copies: dict[str, object] = {}
    values = values_in(body)
    for key, value in zip(values, values, strict=True):
        if value.tag == _COPY and key.text not in copies:
            copies[key.text] = decode_copy(values_in(value.data))
    return MappingProxyType(copies)


def _decode_wait(body: bytes) -> Wait | None:
    if not body:
        return None
    kind, is_endless, joined, call = wire.WAIT_HEAD.unpack_from(body)
    on = "".join(part.text for part in values_in(body, wire.WAIT_HEAD.size))
    return Wait(Kind(kind), on or None, call.partition(b"\0")[0].decode(), is_endless, joined)


class _Runs(dict[int, _Decoded]):
    """A run of values does not say what it is a run of, so it is decoded at its first use."""

    def __init__(self, bodies: list[bytes], decode: Callable[[bytes], _Decoded]) -> None:
        self._bodies, self._decode = bodies, decode

    def __missing__(self, number: int) -> _Decoded:
        if len(self) == _MAX_DECODED:
            self.clear()
        decoded = self[number] = self._decode(self._bodies[number])
        return decoded


class Code(dict[int, Frame]):
    """A code object of the target, which maps the offset of an instruction to a frame."""

    __slots__ = ("_file", "_first_line", "_lines", "_name", "ids")

    def __init__(self, body: bytes, strings: Strings | None) -> None:
        self._first_line, line_format = wire.CODE_HEAD.unpack_from(body)
        name, file, lines = values_in(body, wire.CODE_HEAD.size)
        texts = name.text, file.text
        self.ids = () if strings is None else strings.intern_all(texts)
        self._name, self._file = texts if strings is None else map(strings.get, self.ids)
        self._lines = LineTable(line_format, self._first_line, lines.data)

    def __missing__(self, offset: int) -> Frame:
        line = 0 if offset == wire.NO_LINE else self._lines.line_at(offset)
        frame = self[offset] = tuple.__new__(Frame, (self._name, self._file, line, self._first_line, None))
        return frame


class Decoder:
    def __init__(self, strings: Strings | None = None) -> None:
        self.resolver = Resolver()
        self.has_copies = False
        self._unread = b""
        self._strings = strings
        self._codes: list[Code] = []
        self._batches: list[Batch] = []
        self._threads_cpu: dict[int, int] = {}
        self._native: NativeNodes | None = None  # made at the first image, so that only --native imports its code
        self._reset()

    def _reset(self) -> None:
        if self._strings is not None:
            self._strings.unintern_all(id_ for code in self._codes for id_ in code.ids)
            self._strings.advance_generation()
        if self._native:
            self._native.reset()
        self._codes = []
        self._stacks: list[Stack | None] = [None]
        self._runs = [b""]
        self._names = _Runs(self._runs, lambda body: next(values_in(body)).text if body else None)
        self._labels = _Runs(self._runs, LabelDecoder(self.resolver).decode)
        self._locals = _Runs(self._runs, lambda body: decode_locals(values_in(body)))
        self._contexts = _Runs(self._runs, _decode_context)
        self._waits, self._holders = _Runs(self._runs, _decode_wait), _Runs(self._runs, self._decode_holder)

    def _decode_holder(self, body: bytes) -> Holder | None:
        if not body:
            return None
        tid, labels, name, code, is_collecting = wire.HOLDER_RUN.unpack(body)
        frame = COLLECTING if is_collecting else self._codes[code - 1][wire.NO_LINE] if code else None
        return Holder(tid, dict(self._labels[labels]).get("endpoint") or self._names[name], frame and frame.function)

    def feed(self, data: bytes) -> list[Message]:
        data, decoded, at = self._unread + data, [], 0
        header, unpack = wire.HEADER.size, wire.HEADER.unpack_from
        while at + header <= len(data):
            kind, size = unpack(data, at)
            if (end := at + header + size) > len(data):
                break
            body, at = data[end - size : end], end
            if kind == _VALUES:  # first, as a traced application has one of these for each sample
                self._runs.append(body)
            elif (message := self._decode(kind, body)) is not None:
                decoded.append(message)
        self._unread = data[at:]
        return decoded

    def _decode(self, kind: int, body: bytes) -> Message | None:
        match kind:
            case Record.CODE:
                self._codes.append(Code(body, self._strings))
            case Record.IMAGE:
                from stillframe.attach.helper.native_nodes import NativeNodes

                self._native = self._native or NativeNodes()
                self._native.add_image(body)
            case Record.FUNCTION if self._native:
                self._native.add_function(body)
            case Record.NODES if self._native:
                self._native.add_nodes(body, self._codes, self._stacks)
            case Record.NODES:
                codes, stacks = self._codes, self._stacks
                for caller, code, offset in wire.NODE.iter_unpack(body):
                    stacks.append(Stack(codes[code - 1][offset] if code else STAND_INS[offset], stacks[caller]))
            case Record.BATCH:
                self._batches.append(self._batch(body))
            case Record.THREADS_CPU:
                self._threads_cpu = dict(wire.THREAD_CPU.iter_unpack(body))
            case Record.ROUND_END:
                batches, self._batches = self._batches, []
                return Round(batches)
            case Record.RESET:
                self._reset()
            case Record.ENDED:
                pid, status = _ENDED.unpack(body)
                return messages.Ended(pid, None if status < 0 else status)
            case Record.NAMED:
                tid, placeholder = _NAMED.unpack_from(body)
                name = next(values_in(body, _NAMED.size))
                return messages.Named(tid, Value(Tag.BYTES, False, placeholder.partition(b"\0")[0]).text, name.text)
            case _:
                plain = getattr(messages, Record(kind).name.title())
                message: Message = plain(*struct_of(plain).unpack(body))
                return message
        return None

    def _batch(self, body: bytes) -> Batch:
        *head, name = wire.BATCH_HEAD.unpack_from(body)
        threads_cpu, self._threads_cpu = self._threads_cpu, {}
        samples: list[Sample] = []
        if rows := body[wire.BATCH_HEAD.size :]:  # a column at a time, so that no Python code runs for each sample
            time, duration, events, tid, stack, labels, thread, variables, wait, holder, *rest = zip(
                *wire.SAMPLE.iter_unpack(rows), strict=True
            )
            named = (self._stacks, stack), (self._labels, labels), (self._names, thread), (self._locals, variables)
            waiting = (self._waits, wait), (self._holders, holder)
            contexts = map(self._contexts.__getitem__, labels) if self.has_copies else repeat(NO_CONTEXT)
            decoded = (map(table.__getitem__, numbers) for table, numbers in (*named, *waiting))
            columns = time, duration, events, tid, *decoded, *rest, contexts
            samples += map(tuple.__new__, repeat(Sample), zip(*columns, strict=False))
        return tuple.__new__(Batch, (*head, os.fsdecode(name.partition(b"\0")[0]), samples, threads_cpu))
