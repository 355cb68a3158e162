"""Writes the records that attach/wire.py describes."""

from attach import wire
from attach.limits import MAX_DEPTH
from attach.slow.frames import Code
from attach.wire import Record, Tag, Value

_MAX_ENTRIES = 20_000


class Encoder:
    def __init__(self) -> None:
        self.outgoing = bytearray()
        self._codes: dict[Code, int] = {}
        self._nodes: dict[tuple[int, int, int], int] = {}
        self._runs: dict[tuple[Value, ...], int] = {(): 0}

    def record(self, kind: Record, body: bytes = b"") -> None:
        self.outgoing += wire.HEADER.pack(kind, len(body)) + body

    def stack(self, innermost_first: list[tuple[Code, int]]) -> int:
        stack = self._node(0, 0, 0) if len(innermost_first) > MAX_DEPTH else 0
        for code, offset in reversed(innermost_first[:MAX_DEPTH]):
            if code not in self._codes:
                self._codes[code] = len(self._codes) + 1
                head = wire.CODE_HEAD.pack(code.first_line, code.line_format)
                parts = Value.of(code.name), Value.of(code.file), Value(Tag.BYTES, False, code.lines)
                self.record(Record.CODE, head + b"".join(map(Value.encode, parts)))
            stack = self._node(stack, self._codes[code], min(offset, 2**31 - 1))
        return stack

    def _node(self, caller: int, code: int, offset: int) -> int:
        node = (caller, code, offset)
        if node not in self._nodes:
            self._nodes[node] = len(self._nodes) + 1
            self.record(Record.NODES, wire.NODE.pack(*node))
        return self._nodes[node]

    def values(self, run: tuple[Value, ...]) -> int:
        if run not in self._runs:
            self._runs[run] = len(self._runs)
            self.record(Record.VALUES, b"".join(map(Value.encode, run)))
        return self._runs[run]

    def reset_if_full(self) -> None:
        if len(self._nodes) + len(self._runs) > _MAX_ENTRIES:
            self.reset()

    def reset(self) -> None:
        self._codes, self._nodes, self._runs = {}, {}, {(): 0}
        self.record(Record.RESET)
