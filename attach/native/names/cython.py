"""The Python names of the functions that Cython generates.

After its prefix, a name has each enclosing scope as a length, a name and `_`. Then comes the function's own name. For
a `def` function a counter may stand before that, so `4rank_1d` is either `rank_1d` or the function `d` in `rank`.
"""

import re

_FUSED = r"(?:__pyx_fuse_\d+(?:_\d+)*)*"  # one of the versions of a function with fused types
_PREFIX = re.compile(rf"{_FUSED}__pyx_(f|pf|pw|gb)_")
_SCOPE = re.compile(r"([1-9]\d{0,2})(?=[A-Za-z_])")
_FUNCTION = re.compile(rf"(\d*){_FUSED}([A-Za-z]\w*|_+[A-Za-z0-9]\w*)")
_CLASS = re.compile(r"_*[A-Z]\w*")
_GENERATED = re.compile(r"__\w+__|generator\d*|genexpr\d*|lambda\d*")


def decode(name: str, module: str) -> str | None:
    if not (prefix := _PREFIX.match(name)):
        return None
    kind, at, scopes = prefix[1], prefix.end(), []
    while (length := _SCOPE.match(name, at)) and name.startswith("_", end := length.end() + int(length[0])):
        if not (rest := _FUNCTION.fullmatch(name, end + 1)) or (kind in ("pw", "gb") and not rest[1]):
            break  # these two kinds always have a counter
        scopes.append(name[length.end() : end])
        at = end + 1
    if not scopes or not (function := _FUNCTION.fullmatch(name, at)):
        return None
    if kind == "f":
        is_certain = not function[1]
    else:
        is_certain = scopes[-1] == module or bool(_CLASS.fullmatch(scopes[-1]) or _GENERATED.fullmatch(function[2]))
    return ".".join([*scopes, function[2]]) if is_certain else None
