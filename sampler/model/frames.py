"""Tells the application's frames from those of packages, the standard library and native code, alike in every view."""

import os
import re
from collections import Counter
from collections.abc import Iterable
from enum import IntEnum

NO_FRAMES = "[no frames]"  # other profilers write samples with an empty stack
# The samplers put these frames in a stack. They stand for no function.
COLLECTING, NATIVE_GAP, GENERATED = "[garbage collection]", "[missing native frames]", "[generated code]"
NO_PYTHON = "[native]"  # what folding leaves of a stack that has no Python frame
COLLECTION_MARKER = "garbage collection"
_MAX_LENGTHENINGS = 8  # files that still look alike after that get their whole paths

_PACKAGE = re.compile(r"[/\\](?:site|dist)-packages[/\\]|/pkg/mod/")
_STANDARD = re.compile(r"^<frozen |^<built-in>$|/lib(?:64)?/python[23]\.?\d+t?(?:/|\.zip/)|/go/src/")
_LIBRARY = re.compile(r"\.so(?:\.[0-9]+)*\Z")
_LAUNCHER = re.compile(r"/bin/[^/.]+\Z")  # the script that pip writes for a package's command
# Methods of dataclasses and named tuples, as "file function". Other code with no file is the user's, as with -c.
_GENERATED = re.compile(r"<[^>]*> (?:(?:.*\.)?__\w+__|<lambda>)\Z")
# Any application has many files with these names.
_COMMON_NAME = re.compile(r"(__\w+__|admin|api|base|forms|models|routes|serializers|tasks|utils|views)\.py")


class Category(IntEnum):
    APPLICATION = 0
    PACKAGE = 1
    STANDARD_LIBRARY = 2
    OTHER = 3  # the frame has no source file: a label's root frame, `[native]`, generated code, or a library
    NATIVE = 4  # with the frames that stand for native code
    COLLECTOR = 5


_STAND_INS = {COLLECTING: Category.COLLECTOR, NATIVE_GAP: Category.NATIVE, GENERATED: Category.NATIVE}


def category_of(function: str, file: str, is_native: bool) -> Category:
    if is_native:
        return Category.NATIVE
    if not file:
        return _STAND_INS.get(function, Category.OTHER)
    if _PACKAGE.search(file) or (function == "<module>" and _LAUNCHER.search(file)):
        return Category.PACKAGE
    if _STANDARD.search(file):
        return Category.STANDARD_LIBRARY
    return Category.OTHER if _LIBRARY.search(file) or _GENERATED.match(f"{file} {function}") else Category.APPLICATION


def is_foreign(category: Category, file: str) -> bool:
    """Whether a frame is code that is not the application's. One that stands for no function is not."""
    return category == Category.NATIVE or (category != Category.APPLICATION and bool(file))


def library_of(file: str) -> str:
    """The top-level package or module that a library's file belongs to."""
    path = short if (short := short_path(file)) != file else os.path.basename(file)
    return re.split(r"[/\\.]", path.removeprefix("<frozen ").strip("<>"))[0].lstrip("_") or path


def short_path(file: str) -> str:
    """The path below site-packages or the standard library's directory. Any other path stays whole."""
    ends = [found.end() for pattern in (_PACKAGE, _STANDARD) for found in pattern.finditer(file) if found[0][0] != "<"]
    return file[max(ends, default=0) :]


def file_names(files: Iterable[str]) -> dict[str, str]:
    """A short name for each file, which tells it from the others. A library's file is named as it is imported. The
    application's has its directory too, unless they are all in one and its name says enough."""
    parts = {file: file.split("/") for file in files}
    own = {
        file for file in parts if category_of("", file, False) == Category.APPLICATION and not _LAUNCHER.search(file)
    }
    is_spread = len({*map(os.path.dirname, own)} - {""}) > 1
    lengths = {
        file: short.count("/") + 1
        if (short := short_path(file)) != file
        else 1 + (file in own and (is_spread or bool(_COMMON_NAME.fullmatch(each[-1]))))
        for file, each in parts.items()
    }
    for _ in range(_MAX_LENGTHENINGS):
        names = {file: "/".join(each[-lengths[file] :]) for file, each in parts.items()}
        counts = Counter(names.values())
        if len(counts) == len(names):
            return names
        lengths = {file: length + (counts[names[file]] > 1) for file, length in lengths.items()}
    return {file: file if counts[name] > 1 else name for file, name in names.items()}
