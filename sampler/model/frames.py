"""Tells the application's frames from those of packages, the standard library and native code, alike in every view."""

import re
from enum import IntEnum

NO_FRAMES = "[no frames]"  # other profilers write samples with an empty stack
# The samplers put these frames in a stack. They stand for no function.
COLLECTING, NATIVE_GAP, GENERATED = "[garbage collection]", "[missing native frames]", "[generated code]"
NO_PYTHON = "[native]"  # what folding leaves of a stack that has no Python frame
COLLECTION_MARKER = "garbage collection"

_PACKAGE = re.compile(r"[/\\](?:site|dist)-packages[/\\]|/pkg/mod/")
_STANDARD = re.compile(r"^<frozen |^<built-in>$|/lib(?:64)?/python[23]\.?\d+t?(?:/|\.zip/)|/go/src/")
_LIBRARY = re.compile(r"\.so(?:\.[0-9]+)*\Z")


class Category(IntEnum):
    APPLICATION = 0
    PACKAGE = 1
    STANDARD_LIBRARY = 2
    OTHER = 3  # the frame has no source file: a label's root frame, `[native]`, or another profiler's library
    NATIVE = 4  # with the frames that stand for native code
    COLLECTOR = 5


_STAND_INS = {COLLECTING: Category.COLLECTOR, NATIVE_GAP: Category.NATIVE, GENERATED: Category.NATIVE}


def category_of(function: str, file: str, is_native: bool) -> Category:
    if is_native:
        return Category.NATIVE
    if not file:
        return _STAND_INS.get(function, Category.OTHER)
    if _PACKAGE.search(file):
        return Category.PACKAGE
    if _STANDARD.search(file):
        return Category.STANDARD_LIBRARY
    return Category.OTHER if _LIBRARY.search(file) else Category.APPLICATION


def short_path(file: str) -> str:
    """The path below site-packages or the standard library's directory. Any other path stays whole."""
    ends = [found.end() for pattern in (_PACKAGE, _STANDARD) for found in pattern.finditer(file) if found[0][0] != "<"]
    return file[max(ends, default=0) :]
