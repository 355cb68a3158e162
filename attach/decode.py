"""Turns a helper's records into events. Only copies are decoded here: the target is never read."""

from collections.abc import Iterator

from attach import wire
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
from attach.objects import render
from attach.objects.lines import LineTable
from attach.wire import Record, Tag

_CONSTANTS = {Tag.NONE.value: "None", Tag.TRUE.value: "True", Tag.FALSE.value: "False"}


def _values(body: bytes, at: int = 0) -> Iterator[tuple[int, bool, bytes]]:
    while at < len(body):
        tag, cut, size = wire.VALUE_HEAD.unpack_from(body, at)
        at += wire.VALUE_HEAD.size + size
        yield tag, cut, body[at - size : at]


def _text(tag: int, cut: bool, data: bytes) -> str:
    if tag <= Tag.UCS4:
        return render.text(tag, data, cut)
    match tag:
        case Tag.BYTES:
            return render.binary(data, cut)
        case Tag.INT:
            return str(render.magnitude(data))
        case Tag.NEGATIVE:
            return str(-render.magnitude(data))
        case Tag.UUID:
            return render.uuid(render.magnitude(data))
        case Tag.FLOAT:
            return render.real(data)
    return _CONSTANTS[tag]


class _Code:
    def __init__(self, body: bytes) -> None:
        self._first_line, line_format = wire.CODE_HEAD.unpack_from(body)
        name, file, lines = _values(body, wire.CODE_HEAD.size)
        self._name, self._file = _text(*name), _text(*file)
        self._lines = LineTable(line_format, self._first_line, lines[2])
        self._frames: dict[int, Frame] = {}

    def frame_at(self, offset: int) -> Frame:
        line = self._lines.line_at(offset)
        if line not in self._frames:
            self._frames[line] = Frame(self._name, self._file, line, self._first_line)
        return self._frames[line]


class Decoder:
    def __init__(self) -> None:
        self._unread = bytearray()
        self._reset()

    def _reset(self) -> None:
        self._codes: list[_Code] = []
        self._stacks: list[Stack | None] = [None]
        # A run of values is a thread's name or its labels, and is decoded as both.
        self._names: list[str | None] = [None]
        self._labels: list[Labels] = [()]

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
                self._define_values([_text(*value) for value in _values(body)])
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

    def _define_values(self, texts: list[str]) -> None:
        labels: dict[str, str] = {}
        for key, value in zip(texts[::2], texts[1::2], strict=False):
            if key:
                labels.setdefault(key, value)  # the first plan to find a key wins
        self._names.append(texts[0])
        self._labels.append(tuple(labels.items()))

    def _batch(self, body: bytes) -> Batch:
        start, end, cpu, target, ticks, stops_given_up = wire.BATCH_HEAD.unpack_from(body)
        stacks, runs, names = self._stacks, self._labels, self._names
        samples = [
            Sample._make((*row[:3], stacks[row[3]], runs[row[4]], names[row[5]], *row[6:]))
            for row in wire.SAMPLE.iter_unpack(body[wire.BATCH_HEAD.size :])
        ]
        return Batch(target, start, end, ticks, None if cpu < 0 else cpu, bool(stops_given_up), samples)
