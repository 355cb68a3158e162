"""Makes the name of a symbol readable, with a module for each language. What cannot be decoded is left as it is."""

import re

from stillframe.attach.native.names import cpp, cython, rust

# What a compiler adds to the name of a part or a variant of a function.
_SUFFIX = re.compile(r"cold|isra|part|constprop|lto_priv|localalias|llvm|specialized|__uniq|__part|\d+")


def readable(symbol: str, module: str = "") -> str:
    """`module` is the name under which Python imports the library, without its package."""
    parts = symbol.partition("@")[0].split(".")
    while len(parts) > 1 and _SUFFIX.fullmatch(parts[-1]):
        parts.pop()
    name = ".".join(parts)
    if name.startswith("_R"):
        name = rust.from_v0(name) or name
    elif name.startswith("_Z"):
        name = rust.from_legacy(name) or cpp.demangle(name) or name
    return cython.decode(name, module) or name or symbol
