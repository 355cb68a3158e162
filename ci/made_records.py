"""Records as the helper would send them, for tests and benchmarks of the decoder and all that follows it."""

from stillframe.attach.helper import wire
from stillframe.attach.helper.wire import Record, Tag, Value


class MadeRecords:
    def __init__(self) -> None:
        self._numbered = 0

    def round(self, first: int, count: int) -> bytes:
        """A batch of samples from number `first` on, each with a new code object and a new trace id."""
        records, rows = [], b""
        for n in range(first, first + count):
            number = self._numbered = self._numbered + 1
            code = Value.of(f"made{n}"), Value.of("made.py"), Value(Tag.BYTES, False, b"")
            records += [
                (Record.CODE, wire.CODE_HEAD.pack(1, 11) + b"".join(map(Value.encode, code))),
                (Record.NODES, wire.NODE.pack(0, number, 0)),
                (Record.VALUES, Value.of("trace_id").encode() + Value.of(f"{n:032x}").encode()),
            ]
            rows += wire.SAMPLE.pack(n, 0, 0, 7, number, number, 0, 0, 0, 0, 1, 0, 0, True, 0, 0, 0, 0, 0)
        head = wire.BATCH_HEAD.pack(first, first + count, 0, 0, 0, 0, 1, 1, count, 0, 0, 0, False, False, b"python")
        records += [(Record.BATCH, head + rows), (Record.ROUND_END, b"")]
        return b"".join(wire.HEADER.pack(kind, len(body)) + body for kind, body in records)

    def reset(self) -> bytes:
        self._numbered = 0
        return wire.HEADER.pack(Record.RESET, 0)
