"""C++ names, without return types and parameters.

LLVM's demangler bounds neither its recursion nor its output, and each back-reference (`S0_`, `T_`) can double the
output: 300 characters are enough to exhaust any memory. So it is given only short names, and none with a
back-reference. We lose little, because a reference repeats something, and so is nearly always in a list of arguments.
"""

import re
from contextlib import suppress

from stillframe.attach.native.names.brackets import HIDDEN, fold, short_arguments

MAX_LENGTH = 2048  # the deepest nesting that fits takes under 512 KB of stack
_MAX_LOCAL = 64  # each `Z` can open a function inside a function, which takes several times as much as other nesting

# A reference becomes an identifier of the same length: `S3_` becomes `2`, HIDDEN and a stand-in for `3`. The length
# is kept because the same text can occur inside an identifier, as in `7MAT_MUL`, where it is put back afterwards.
_REFERENCE = re.compile(r"S[0-9A-Z]{0,2}_|T[0-9]{0,2}_")
# After a digit the text is more likely to begin an identifier, as in `6T_dct1`, whose length a digit would change.
_LIKELY_REFERENCE = re.compile(rf"(?<![0-9])(?:{_REFERENCE.pattern})")
_DISGUISED = re.compile(r"1[\1\2]|2[\1\2].|3[\1\2]..")
_MARKS = {"S": HIDDEN, "T": "\2"}
_ANY_REFERENCE = re.compile(r"(S[0-9A-Z]*|TL?[0-9]*)_")
_UNDERSCORE = "\3"

_OPERATOR = re.compile(r"\boperator(?:\(\)|<=>|<<=?(?![\w(])|>>=?|->\*?|[<>]=?|(?: \w+)+)")
_PROTECT = str.maketrans("<>() ", "\x10\x11\x12\x13\x14")
_RESTORE = str.maketrans("\x10\x11\x12\x13\x14", "<>() ")
_NOISE = re.compile(r"\(anonymous namespace\)::|\[abi:\w+\]|(?<=\))(?: (?:const|volatile|restrict|&&|&(?!&)))+(?=::|$)")
_SPECIAL = re.compile(r"[\w -]+ (?:to|for) ")  # as in `virtual thunk to` and `TLS init function for`


def demangle(name: str) -> str | None:
    if len(name) > MAX_LENGTH or name.count("Z") > _MAX_LOCAL or not (name.isascii() and name.isprintable()):
        return None
    import pycxxfilt

    for references in _LIKELY_REFERENCE, _REFERENCE:
        # The second step leaves no reference, however it was written. If it breaks one, the demangler refuses the name.
        harmless = _ANY_REFERENCE.sub(rf"\1{_UNDERSCORE}", references.sub(_disguised, name))
        with suppress(ValueError):
            text = _DISGUISED.sub(_undisguised, pycxxfilt.itanium_demangle(harmless) or "")
            short = shorten(text.replace(_UNDERSCORE, "_").replace(_MARKS["T"], HIDDEN))
            return short if HIDDEN not in short else None
    return None


def _disguised(reference: re.Match[str]) -> str:
    text = reference[0]
    return f"{len(text) - 1}{_MARKS[text[0]]}{text[1:-1]}"


def _undisguised(found: re.Match[str]) -> str:
    text = found[0]
    return f"{'S' if text[1] == HIDDEN else 'T'}{text[2:]}_"


def shorten(text: str) -> str:
    """Of `void ns::Sort<long, ...>::run(long*) const`, keeps `ns::Sort<...>::run`."""
    special = found[0] if (found := _SPECIAL.match(text)) else ""
    text = _OPERATOR.sub(lambda found: found[0].translate(_PROTECT), _NOISE.sub("", text[len(special) :]))
    text = fold(text, lambda _, group: short_arguments(group).translate(_PROTECT) if group[0] == "<" else "")
    return special + text.partition(" requires ")[0].rpartition(" ")[2].translate(_RESTORE)
