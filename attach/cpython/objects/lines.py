"""Line tables: from an offset into a code object's bytecode to its line."""

import re
import struct
from array import array
from bisect import bisect_right
from itertools import accumulate


class _ParsedLines:
    """Before 3.11 a table has pairs of a length and a change of line. An instruction with no line takes the last."""

    def __init__(self, line_format: int, table: bytes) -> None:
        self._offsets, self._lines = array("q"), array("q", [0])
        end = line = 0
        for length, change in struct.iter_unpack("Bb", table[: len(table) // 2 * 2]):
            start, end = end, end + length
            if line_format == 9 or change != -128:  # in 3.10 that change means "no line"
                line += change
                if line_format == 9 or length:
                    self._offsets.append(end if line_format == 9 else start)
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
        self._lines = _CountedLines(table) if line_format == 11 else _ParsedLines(line_format, table)

    def line_at(self, offset: int) -> int:
        """CPython puts a module's first instruction on line 0, which no file has. That becomes the first line."""
        line = self._first_line + self._lines[offset]
        return line if line > 0 else self._first_line
