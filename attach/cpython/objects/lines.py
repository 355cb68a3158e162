"""Line tables: from an offset into a code object's bytecode to its line."""

import re
from array import array
from bisect import bisect_right
from collections.abc import Iterator
from itertools import accumulate

# Each parser yields the offset at which a line starts, and that line's distance from the code's first line.
# It yields nothing for instructions that have no line, which so take the line before them.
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


_PARSERS = {9: _parse_3_9, 10: _parse_3_10}


class _ParsedLines:
    def __init__(self, starts: _Starts) -> None:
        self._offsets, self._lines = array("q"), array("q", [0])
        for offset, line in starts:
            self._offsets.append(offset)
            self._lines.append(line)

    def __getitem__(self, offset: int) -> int:
        return self._lines[bisect_right(self._offsets, offset)]


def _signed_varint(data: bytes) -> int:
    value = 0
    for byte in reversed(data):
        value = value << 6 | byte & 63
    return -(value >> 1) if value & 1 else value >> 1


# From 3.11 on, only the first byte of an entry has its top bit set. That byte holds the entry's length and its kind.
# The kind says how the line changes: by 0, 1 or 2, or by the number that follows.
_BY_NUMBER = 3
_LATER_BYTES = bytes(range(128))
_LENGTHS = bytes(2 * (byte & 7) + 2 for byte in range(256))
_CHANGES = bytes({11: 1, 12: 2, 13: _BY_NUMBER, 14: _BY_NUMBER}.get(byte >> 3 & 15, 0) for byte in range(256))
_NUMBERS = re.compile(rb"[\xe8-\xf7]([\x40-\x7f]{0,5}[\0-\x7f]?)")
_SHORT_NUMBERS = {bytes([byte]): _signed_varint(bytes([byte])) for byte in range(64)}


class _CountedLines:
    """A table has an entry for nearly every instruction, so this uses bulk operations on bytes instead of a loop."""

    def __init__(self, table: bytes) -> None:
        firsts = table.translate(None, _LATER_BYTES)
        self._starts = array("I", accumulate(firsts[:-1].translate(_LENGTHS), initial=0))
        self._changes = firsts.translate(_CHANGES)
        numbers = [
            _SHORT_NUMBERS[each] if each in _SHORT_NUMBERS else _signed_varint(each) for each in _NUMBERS.findall(table)
        ]
        self._sums = array("q", accumulate(numbers, initial=0))

    def __getitem__(self, offset: int) -> int:
        end, count = bisect_right(self._starts, offset), self._changes.count
        return count(1, 0, end) + 2 * count(2, 0, end) + self._sums[count(_BY_NUMBER, 0, end)]


class LineTable:
    def __init__(self, line_format: int, first_line: int, table: bytes) -> None:
        self._first_line = first_line
        self._lines = _CountedLines(table) if line_format == 11 else _ParsedLines(_PARSERS[line_format](table))

    def line_at(self, offset: int) -> int:
        """CPython puts a module's first instruction on line 0, which no file has. That becomes the first line."""
        line = self._first_line + self._lines[offset]
        return line if line > 0 else self._first_line
