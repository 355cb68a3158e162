"""Turns a helper's records into events. Only copies are decoded here: the target is never read."""

import os
from collections.abc import Callable, Iterable, Iterator, Mapping
from types import MappingProxyType
from typing import Protocol, TypeVar

from attach import automatic, wire
from attach.automatic import Resolver, merge
from attach.copies import decode_copy, decode_locals
from attach.events import (
    NO_CONTEXT,
    TRUNCATED,
    Batch,
    Ended,
    Event,
    Exited,
    Failed,
    Finished,
    Flushed,
    Found,
    Frame,
    Labels,
    Launched,
    Lost,
    Named,
    Round,
    Sample,
    Stack,
)
from attach.objects.lines import LineTable
from attach.wire import Record, Tag, Value

_MARK, _COPY = Tag.MARK.value, Tag.COPY.value
_Decoded = TypeVar("_Decoded")


class Strings(Protocol):
    """Where the code cache holds its names and files, so that all processes' code shares them."""

    def intern_all(self, texts: Iterable[str], /) -> list[int]: ...
    def unintern_all(self, ids: Iterable[int], /) -> None: ...
    def advance_generation(self) -> int: ...
    def get(self, id_: int, /) -> str: ...


def values_in(body: bytes, at: int = 0) -> Iterator[Value]:
    while at < len(body):
        tag, cut, size = wire.VALUE_HEAD.unpack_from(body, at)
        at += wire.VALUE_HEAD.size + size
        yield Value(tag, cut, body[at - size : at])


def _decode_context(body: bytes) -> Mapping[str, object]:
    copies: dict[str, object] = {}
    values = values_in(body)
    for key, value in zip(values, values, strict=True):
        if value.tag == _COPY and key.text not in copies:
            copies[key.text] = decode_copy(values_in(value.data))
    return MappingProxyType(copies)


class _Runs(dict[int, _Decoded]):
    """Only a sample tells what a run of values is, so each is decoded when one first names it."""

    def __init__(self, bodies: list[bytes], decode: Callable[[bytes], _Decoded]) -> None:
        self._bodies, self._decode = bodies, decode

    def __missing__(self, number: int) -> _Decoded:
        decoded = self[number] = self._decode(self._bodies[number])
        return decoded


class Code:
    def __init__(self, body: bytes, strings: Strings | None) -> None:
        self._first_line, line_format = wire.CODE_HEAD.unpack_from(body)
        name, file, lines = values_in(body, wire.CODE_HEAD.size)
        texts = name.text, file.text
        self.ids = () if strings is None else strings.intern_all(texts)
        self._name, self._file = texts if strings is None else map(strings.get, self.ids)
        self._lines = LineTable(line_format, self._first_line, lines.data)
        self._frames: dict[int, Frame] = {}

    def frame_at(self, offset: int) -> Frame:
        line = 0 if offset == wire.NO_LINE else self._lines.line_at(offset)
        if line not in self._frames:
            self._frames[line] = Frame(self._name, self._file, line, self._first_line)
        return self._frames[line]


class Decoder:
    def __init__(self, strings: Strings | None = None) -> None:
        self.resolver = Resolver()
        self.has_copies = False
        self._unread = bytearray()
        self._strings = strings
        self._codes: list[Code] = []
        self._batches: list[Batch] = []
        self._threads_cpu: dict[int, int] = {}
        self._reset()

    def _reset(self) -> None:
        if self._strings is not None:
            self._strings.unintern_all(id_ for code in self._codes for id_ in code.ids)
            self._strings.advance_generation()
        self._codes = []
        self._stacks: list[Stack | None] = [None]
        self._runs = [b""]
        self._names = _Runs(self._runs, lambda body: next(values_in(body)).text if body else None)
        self._labels = _Runs(self._runs, self._decode_labels)
        self._locals = _Runs(self._runs, lambda body: decode_locals(values_in(body)))
        self._contexts = _Runs(self._runs, _decode_context)
        self._keys: dict[bytes, str] = {}
        self._pairs: dict[bytes, automatic.Found | None] = {}

    def feed(self, data: bytes) -> list[Event]:
        self._unread += data
        events, at = [], 0
        while at + wire.HEADER.size <= len(self._unread):
            kind, size = wire.HEADER.unpack_from(self._unread, at)
            end = at + wire.HEADER.size + size
            if end > len(self._unread):
                break
            if (event := self._decode(kind, bytes(self._unread[end - size : end]))) is not None:
                events.append(event)
            at = end
        del self._unread[:at]
        return events

    def _decode(self, kind: int, body: bytes) -> Event | None:
        match kind:
            case Record.CODE:
                self._codes.append(Code(body, self._strings))
            case Record.NODES:
                for caller, code, offset in wire.NODE.iter_unpack(body):
                    frame = self._codes[code - 1].frame_at(offset) if code else TRUNCATED
                    self._stacks.append(Stack(frame, self._stacks[caller]))
            case Record.VALUES:
                self._runs.append(body)
            case Record.BATCH:
                self._batches.append(self._batch(body))
            case Record.THREADS_CPU:
                self._threads_cpu = dict(wire.THREAD_CPU.iter_unpack(body))
            case Record.ROUND_END:
                batches, self._batches = self._batches, []
                return Round(batches)
            case Record.FOUND:
                return Found(*memoryview(body).cast("i"))
            case Record.FAILED:
                return Failed(*memoryview(body).cast("i"))
            case Record.RESET:
                self._reset()
            case Record.LOST:
                return Lost(*wire.NUMBER.unpack(body))
            case Record.ENDED:
                pid, status = memoryview(body).cast("i")
                return Ended(pid, None if status < 0 else status)
            case Record.NAMED:
                tid, stand_in = wire.NAMED_HEAD.unpack_from(body)
                name = next(values_in(body, wire.NAMED_HEAD.size))
                return Named(tid, Value(Tag.BYTES, False, stand_in.partition(b"\0")[0]).text, name.text)
            case Record.LAUNCHED:
                return Launched(*memoryview(body).cast("i"))
            case Record.EXITED:
                return Exited(*wire.NUMBER.unpack(body))
            case Record.FINISHED:
                return Finished(*wire.TIME.unpack(body))
            case Record.FLUSHED:
                return Flushed(*wire.TIME.unpack(body))
        return None

    def _decode_labels(self, body: bytes) -> Labels:
        """With traces nearly every run is new, but most of its pairs are not."""
        found, at, head, unpack = [], 0, wire.VALUE_HEAD.size, wire.VALUE_HEAD.unpack_from
        while at < len(body):
            middle = at + head + unpack(body, at)[2]
            tag, cut, size = unpack(body, middle)
            pair = body[at : (at := middle + head + size)]
            if tag == _COPY:
                continue
            if pair not in self._pairs:
                key = pair[: -head - size]
                if key not in self._keys:
                    self._keys[key] = next(values_in(key)).text
                text = None if tag == _MARK else Value(tag, cut, body[middle + head : at]).text
                self._pairs[pair] = self.resolver.interpret(self._keys[key], text)
            found.append(self._pairs[pair])
        return merge(found)

    def _batch(self, body: bytes) -> Batch:
        *head, name = wire.BATCH_HEAD.unpack_from(body)
        threads_cpu, self._threads_cpu = self._threads_cpu, {}
        stacks, runs, names, variables = self._stacks, self._labels, self._names, self._locals
        contexts, make = self._contexts if self.has_copies else None, tuple.__new__
        samples = [
            make(
                Sample,
                (
                    *row[:3],
                    stacks[row[3]],
                    runs[row[4]],
                    names[row[5]],
                    variables[row[6]],
                    *row[7:],
                    NO_CONTEXT if contexts is None else contexts[row[4]],
                ),
            )
            for row in wire.SAMPLE.iter_unpack(body[wire.BATCH_HEAD.size :])
        ]
        return Batch._make((*head, os.fsdecode(name.partition(b"\0")[0]), samples, threads_cpu))
