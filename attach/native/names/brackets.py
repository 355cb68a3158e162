"""Shortens the lists of arguments in the name of a C++ template or a generic Rust function."""

import re
from collections.abc import Callable

HIDDEN = "\1"  # stands for a part of a name that was not expanded

_MAX_ARGUMENTS = 40
_NEEDLESS = re.compile(r"(?<![\w\1])[\w\1]+::| (?=,|>$)")  # a namespace, or the space before dropped parameters
# An arrow, or a comparison between spaces, is no bracket.
_TOKENS = re.compile(r"(->| [<>]{1,2}=? |[<>()])")


def fold(text: str, rewrite: Callable[[str, str], str]) -> str:
    """Replaces each bracketed group, innermost first, with `rewrite(the text before it, the group)`."""
    unclosed = [""]
    for token in _TOKENS.split(text):
        if token in ("<", "("):
            unclosed.append(token)
        elif token in (">", ")") and len(unclosed) > 1:
            group = unclosed.pop() + token
            unclosed[-1] += rewrite(unclosed[-1], group)
        else:
            unclosed[-1] += token
    return "".join(unclosed)


def short_arguments(group: str) -> str:
    """The arguments without their namespaces if that is short, as in `<Int64Type, true>`, and else `<...>`."""
    group = _NEEDLESS.sub("", group)
    return group if len(group) <= _MAX_ARGUMENTS and HIDDEN not in group else "<...>"
