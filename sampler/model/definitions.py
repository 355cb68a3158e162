"""Finds the functions in a Python file. It works on tokens, as the file's syntax may be newer than ours."""

import codecs
import io
import time
import tokenize
from collections.abc import Iterator
from contextlib import suppress
from typing import NamedTuple

_LAYOUT = tokenize.NL, tokenize.COMMENT
_OPENINGS = ["def"], ["async", "def"]
_SLOW_CODECS = "punycode", "idna"  # these, and tokenizing a line, can take quadratic time
_MAX_LINE = 10_000


class Definition(NamedTuple):
    name: str
    first: int  # the line of its first decorator, or else of its `def`
    last: int


def lines_of(data: bytes) -> list[str]:
    """The lines as Python numbers them, or none if this is not text."""
    with suppress(SyntaxError, ValueError, LookupError):
        encoding, _ = tokenize.detect_encoding(io.BytesIO(data).readline)
        if codecs.lookup(encoding).name not in _SLOW_CODECS:
            return [*io.TextIOWrapper(io.BytesIO(data), encoding)]
    return []


def definitions_in(lines: list[str], until: float) -> Iterator[Definition]:
    """Yields each function when its end is reached. It stops where the file is no longer Python, or at that time."""
    open_: list[tuple[int, str, int]] = []  # the depth, the name and the first line of each function that has not ended
    words: list[str] = []  # the first of the present statement
    depth = first = last = decorated = 0
    with suppress(SyntaxError, tokenize.TokenError):
        for kind, text, (line, _), _, _ in tokenize.generate_tokens(_within_limits(lines, until).__next__):
            if kind in (tokenize.INDENT, tokenize.DEDENT):
                depth += 1 if kind == tokenize.INDENT else -1
            elif kind == tokenize.NEWLINE:
                words, last = [], line
            elif kind not in _LAYOUT and len(words) < 3:
                if not words:
                    while open_ and open_[-1][0] >= depth:
                        yield Definition(*open_.pop()[1:], last)
                    first = decorated or line
                    decorated = first * (text == "@")
                if words in _OPENINGS:
                    open_.append((depth, text, first))
                words.append(text)


def _within_limits(lines: list[str], until: float) -> Iterator[str]:
    for line in lines:
        if len(line) > _MAX_LINE or time.monotonic() > until:
            raise tokenize.TokenError  # an early end would pass for that of the open functions
        yield line
