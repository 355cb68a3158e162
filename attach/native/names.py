"""Makes the name of a symbol readable."""

import re

# What a compiler adds to the name of a part or a variant of a function.
_SUFFIXES = re.compile(r"(?:\.(?:cold|isra|part|constprop|lto_priv|llvm|localalias|specialized|__uniq|\d+))+$")


def readable(symbol: str) -> str:
    return _SUFFIXES.sub("", symbol.partition("@")[0]) or symbol
