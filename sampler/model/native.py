"""What views and formats need to know of native frames: their names, and how to count a function's addresses as one."""

import os
import re

from stillframe.sampler.model.data import Native

NOWHERE = Native(0, 0, 0, 0, "")  # says only that a frame is native, which stays true in another build of its library

_OFFSET = re.compile(r"\+0x([0-9a-f]{1,16})\Z")
_TOKEN = re.compile(r"operator ?(?:<=>|<<=?|>>=?|[<>]=?|\(\)|->\*?)|->|[<(>)]")
_DEEPEST = 2  # brackets within more than this many others are never shown in a name that has to be shortened


def library_name(file: str) -> str:
    return os.path.basename(file) or file


def unnamed_start(function: str) -> int | None:
    """The address in a name of the form `libz.so.1+0x1a2b`, which a function with no symbol has. Otherwise None."""
    return int(found[1], 16) if (found := _OFFSET.search(function)) else None


def anywhere_in(function: str, native: tuple[int, int, int, int, str]) -> Native:
    """What stands for all of a function's addresses. One with no name keeps its start, so that it can be symbolized."""
    _, start, end, offset, build_id = native
    address = unnamed_start(function) or 0
    return Native(address if start <= address < end else 0, start, end, offset, build_id)


def abbreviated(name: str, width: int) -> str:
    """Fits a C++ or Rust name by leaving out what is in brackets, the innermost first, and then its outer scopes."""
    for depth in range(_DEEPEST, -1, -1):
        if len(name) > width:
            name = _without_brackets_within(name, depth)
    if len(name) <= width:
        return name
    return "…" + name[1 - width :] if "::" in name or _OFFSET.search(name) else name[: width - 1] + "…"


def _without_brackets_within(name: str, shown: int) -> str:
    parts, depth, kept_from = [], 0, 0
    shown += name.startswith("<") and not shown  # Rust's `<Type as Trait>::method` says little without its type
    for token in _TOKEN.finditer(name):
        if token[0] in ("<", "("):
            depth += 1
            if depth == shown + 1:
                parts.append(name[kept_from : token.end()])
                kept_from = token.end()
        elif token[0] in (">", ")") and depth:
            depth -= 1
            if depth == shown:
                parts.append("…" * (token.start() > kept_from))
                kept_from = token.start()
    return "".join(parts) + name[kept_from:]
