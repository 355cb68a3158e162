"""Tells the application's frames from those of packages and the standard library, in the same way for every view."""

import re
from enum import IntEnum

NO_FRAMES = "[no frames]"  # other profilers write samples with an empty stack

_PACKAGE = re.compile(r"[/\\](?:site|dist)-packages[/\\]|/pkg/mod/")
_STANDARD = re.compile(r"^<frozen |/lib(?:64)?/python[23]\.?\d+t?(?:/|\.zip/)|/go/src/")


class Category(IntEnum):
    APPLICATION = 0
    PACKAGE = 1
    STANDARD_LIBRARY = 2
    OTHER = 3  # the frame has no file: a label's root frame, or `[native]`


def category_of(file: str) -> Category:
    if _PACKAGE.search(file):
        return Category.PACKAGE
    if _STANDARD.search(file):
        return Category.STANDARD_LIBRARY
    return Category.APPLICATION if file else Category.OTHER


def short_path(file: str) -> str:
    """The path below site-packages or the standard library's directory. Any other path stays whole."""
    ends = [found.end() for pattern in (_PACKAGE, _STANDARD) for found in pattern.finditer(file) if found[0][0] != "<"]
    return file[max(ends, default=0) :]
