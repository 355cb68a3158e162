"""What every view says of a frame."""

import re
from enum import IntEnum

NO_FRAMES = "[no frames]"  # other profilers write samples with an empty stack

_PACKAGE = re.compile(r"[/\\](?:site|dist)-packages[/\\]|/pkg/mod/")
_STANDARD = re.compile(r"^<frozen |/lib(?:64)?/python[23]\.?\d+t?(?:/|\.zip/)|/go/src/")


class Origin(IntEnum):
    APPLICATION = 0
    PACKAGE = 1
    STANDARD_LIBRARY = 2
    OTHER = 3  # it has no file: a label's root frame, or `[native]`


def origin_of(file: str) -> Origin:
    if _PACKAGE.search(file):
        return Origin.PACKAGE
    return Origin.STANDARD_LIBRARY if _STANDARD.search(file) else Origin.APPLICATION if file else Origin.OTHER


def short_path(file: str) -> str:
    """A library's file, from where it is imported."""
    ends = [found.end() for pattern in (_PACKAGE, _STANDARD) for found in pattern.finditer(file) if found[0][0] != "<"]
    return file[max(ends, default=0) :]
