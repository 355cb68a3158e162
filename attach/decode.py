"""Turns a helper's records into events. Only copies are decoded here: the target is never read."""

from collections.abc import Callable, Iterator
from typing import TypeVar

from attach import wire
from attach.automatic import Found, Resolver, merge
from attach.events import (
    TRUNCATED,
    Batch,
    Event,
    Exited,
    Finished,
    Frame,
    Labels,
    Launched,
    Lost,
    Sample,
    Stack,
)
from attach.locals import decode_locals
from attach.objects.lines import LineTable
from attach.wire import Record, Tag, Value

_MARK = Tag.MARK.value
_Decoded = TypeVar("_Decoded")


def _values(body: bytes, at: int = 0) -> Iterator[Value]:
    while at < len(body):
        tag, cut, size = wire.VALUE_HEAD.unpack_from(body, at)
        at += wire.VALUE_HEAD.size + size
        yield Value(tag, cut, body[at - size : at])


class _Runs(dict[int, _Decoded]):
    """Only a sample tells what a run of values is, so each is decoded when one first names it."""

    def __init__(self, bodies: list[bytes], decode: Callable[[bytes], _Decoded]) -> None:
        self._bodies, self._decode = bodies, decode

    def __missing__(self, number: int) -> _Decoded:
        decoded = self[number] = self._decode(self._bodies[number])
        return decoded


class _Code:
    def __init__(self, body: bytes) -> None:
        self._first_line, line_format = wire.CODE_HEAD.unpack_from(body)
        name, file, lines = _values(body, wire.CODE_HEAD.size)
        self._name, self._file = name.text, file.text
        self._lines = LineTable(line_format, self._first_line, lines.data)
        self._frames: dict[int, Frame] = {}

    def frame_at(self, offset: int) -> Frame:
        line = self._lines.line_at(offset)
        if line not in self._frames:
            self._frames[line] = Frame(self._name, self._file, line, self._first_line)
        return self._frames[line]


class Decoder:
    def __init__(self) -> None:
        self._unread = bytearray()
        self.resolver = Resolver()
        self._reset()

    def _reset(self) -> None:
        self._codes: list[_Code] = []
        self._stacks: list[Stack | None] = [None]
        self._runs = [b""]
        self._names = _Runs(self._runs, lambda body: next(_values(body)).text if body else None)
        self._labels = _Runs(self._runs, self._decode_labels)
        self._locals = _Runs(self._runs, lambda body: decode_locals(_values(body)))
        self._keys: dict[bytes, str] = {}
        self._pairs: dict[bytes, Found | None] = {}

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
                self._codes.append(_Code(body))
            case Record.NODES:
                for caller, code, offset in wire.NODE.iter_unpack(body):
                    frame = self._codes[code - 1].frame_at(offset) if code else TRUNCATED
                    self._stacks.append(Stack(frame, self._stacks[caller]))
            case Record.VALUES:
                self._runs.append(body)
            case Record.BATCH:
                return self._batch(body)
            case Record.RESET:
                self._reset()
            case Record.LOST:
                return Lost(*wire.NUMBER.unpack(body))
            case Record.LAUNCHED:
                return Launched(*memoryview(body).cast("i"))
            case Record.EXITED:
                return Exited(*wire.NUMBER.unpack(body))
            case Record.FINISHED:
                return Finished()
        return None

    def _decode_labels(self, body: bytes) -> Labels:
        """With traces nearly every run is new, but most of its pairs are not."""
        found, at, head, unpack = [], 0, wire.VALUE_HEAD.size, wire.VALUE_HEAD.unpack_from
        while at < len(body):
            middle = at + head + unpack(body, at)[2]
            tag, cut, size = unpack(body, middle)
            pair = body[at : (at := middle + head + size)]
            if pair not in self._pairs:
                key = pair[: -head - size]
                if key not in self._keys:
                    self._keys[key] = next(_values(key)).text
                text = None if tag == _MARK else Value(tag, cut, body[middle + head : at]).text
                self._pairs[pair] = self.resolver.interpret(self._keys[key], text)
            found.append(self._pairs[pair])
        return merge(found)

    def _batch(self, body: bytes) -> Batch:
        start, end, cpu, target, ticks, stops_given_up = wire.BATCH_HEAD.unpack_from(body)
        stacks, runs, names, variables = self._stacks, self._labels, self._names, self._locals
        samples = [
            Sample._make((*row[:3], stacks[row[3]], runs[row[4]], names[row[5]], variables[row[6]], *row[7:]))
            for row in wire.SAMPLE.iter_unpack(body[wire.BATCH_HEAD.size :])
        ]
        return Batch(target, start, end, ticks, None if cpu < 0 else cpu, bool(stops_given_up), samples)
