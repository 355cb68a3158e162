"""Line tables: from an offset into a code object's bytecode to its line."""

from bisect import bisect_right
from collections.abc import Iterator

# Each parser gives the offset at which a line starts, and the line counted from the code's first.
# Instructions that have no line give nothing, and so take the line before them.
_Starts = Iterator[tuple[int, int]]


def _signed(byte: int) -> int:
    return byte - 256 if byte > 127 else byte


def _parse_3_9(table: bytes) -> _Starts:
    offset = line = 0
    for advance, change in zip(table[::2], table[1::2], strict=False):
        offset += advance
        line += _signed(change)
        yield offset, line


def _parse_3_10(table: bytes) -> _Starts:
    offset = line = 0
    for length, change in zip(table[::2], table[1::2], strict=False):
        if change != 128:
            line += _signed(change)
            if length:
                yield offset, line
        offset += length


def _parse_3_11(table: bytes) -> _Starts:
    offset = line = 0
    for at, byte in enumerate(table):
        if byte < 128:  # only an entry's first byte has the top bit
            continue
        kind = byte >> 3 & 15
        if kind in (13, 14):
            line += _signed_varint(table[at + 1 : at + 7])
        elif kind in (11, 12):
            line += kind - 10
        if kind != 15:
            yield offset, line
        offset += 2 * ((byte & 7) + 1)


def _signed_varint(data: bytes) -> int:
    value = 0
    for place, byte in enumerate(data):
        value |= (byte & 63) << 6 * place
        if not byte & 64:
            break
    return -(value >> 1) if value & 1 else value >> 1


_PARSERS = {9: _parse_3_9, 10: _parse_3_10, 11: _parse_3_11}


class LineTable:
    def __init__(self, line_format: int, first_line: int, table: bytes) -> None:
        self._offsets: list[int] = []
        self._lines = [first_line]
        for offset, change in _PARSERS[line_format](table):
            # A module's first instruction is on line 0, which no file has.
            line = first_line + change if first_line + change > 0 else first_line
            if line != self._lines[-1]:
                self._offsets.append(offset)
                self._lines.append(line)

    def line_at(self, offset: int) -> int:
        return self._lines[bisect_right(self._offsets, offset)]
